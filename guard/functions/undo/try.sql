-- One transaction's worth of an undo, with the application's triggers running beside it.

create or replace function basalt_guard.undo_triggered_tables(change_id uuid) returns integer[]
language sql stable as $$
  select array(
    select distinct r.table_id from basalt_guard.row_changes r
    where r.change_id = undo_triggered_tables.change_id and r.origin = 'TRIGGER')
$$;

-- Of `lines`, those whose row a trigger has since moved off its target.
create or replace function basalt_guard.undo_disturbed(revert_id uuid, change_id uuid, lines int4multirange,
  since_seq bigint)
returns int4multirange language sql stable set enable_nestloop = off as $$
  select basalt_guard.line_set(array(
    select l.line
    from (
      select distinct on (r.table_id, r.key) r.table_id, r.key, r.after from basalt_guard.row_changes r
      where r.change_id = undo_disturbed.change_id and r.seq > since_seq and r.origin = 'TRIGGER'
      order by r.table_id, r.key, r.seq desc
    ) latest
    join basalt_guard.undo_lines(revert_id, lines) l on l.table_id = latest.table_id and l.target_key = latest.key
    where l.own_places is null and latest.key <> '{}' and latest.after <> l.target))
$$;

-- Where the undo's own triggers add rows to a table (an audit trail, stock movements), they have
-- answered for the rows that triggers added or removed there before. Restoring those as well
-- would count the same thing twice.
create or replace function basalt_guard.undo_left_to_triggers(revert_id uuid, change_id uuid, lines int4multirange)
returns basalt_guard.undo_skip[] language sql stable set enable_nestloop = off as $$
  select array(
    select (l.line, 'LEFT_TO_TRIGGERS', null)::basalt_guard.undo_skip
      from basalt_guard.undo_lines(undo_left_to_triggers.revert_id, lines) l
    where l.only_by_trigger and l.op <> 'UPDATE'
      and l.table_id = any (array(
        select distinct r.table_id from basalt_guard.row_changes r
        where r.change_id = undo_left_to_triggers.change_id and r.origin = 'TRIGGER' and r.op = 'INSERT' and not exists (
          select from basalt_guard.revert_lines m
          where m.revert_id = undo_left_to_triggers.revert_id and m.table_id = r.table_id
            and m.target_key = r.key and r.key <> '{}')))
      and l.line not in (
        select n.needed from basalt_guard.undo_key_needs(undo_left_to_triggers.revert_id, lines) n where not n.is_cause))
$$;

-- Rows that only triggers had updated come last: the same triggers may already have put them
-- right, and writing them first would have them corrected twice. Then whatever the triggers
-- moved or filled in is set to its target again, a few times over, since that sets off triggers too.
create or replace function basalt_guard.undo_write_and_settle(revert_id uuid, change_id uuid, lines int4multirange)
returns basalt_guard.undo_skip[] language plpgsql as $$
declare
  max_rounds constant integer := 4;
  derived int4multirange := basalt_guard.line_set(array(
    select l.line from basalt_guard.undo_lines(undo_write_and_settle.revert_id, lines) l
    where l.only_by_trigger and l.key = l.target_key));
  skips basalt_guard.undo_skip[] := basalt_guard.undo_write(revert_id, change_id, lines - derived, false);
  since_seq bigint := 0;
begin
  derived := derived + basalt_guard.line_set(array(
    select r.line from basalt_guard.undo_rewritten(revert_id, change_id, lines) r where r.correctable));
  for _ in 1..max_rounds loop
    exit when skips <> '{}' or derived = '{}' and basalt_guard.undo_triggered_tables(change_id) = '{}';
    derived := derived + basalt_guard.undo_disturbed(revert_id, change_id, lines, since_seq);
    exit when derived = '{}';
    since_seq := basalt_guard.undo_last_seq(change_id);
    skips := basalt_guard.undo_write(revert_id, change_id, derived, true);
    derived := '{}';
  end loop;
  -- 09000 is triggered_action_exception.
  return case when skips <> '{}' then skips else array(
    select basalt_guard.undo_skip_for(r.line, '09000') from basalt_guard.undo_rewritten(revert_id, change_id, lines) r where r.spoilt) end;
end
$$;

-- The run that an undo is filed under: the agent's newest in the scope.
create or replace function basalt_guard.undo_filing_run(revert basalt_guard.reverts, agent text) returns uuid
language sql stable as $$
  select case when revert.scope = 'RUN' then revert.scope_id else (
    select (r ->> 'runId')::uuid from jsonb_array_elements(revert.overview -> 'runs') with ordinality e (r, turn)
    where r ->> 'agent' = agent order by turn desc limit 1) end
$$;

-- Writes the lines under `change_id`. They stay written only if none is skipped and `purpose` is
-- not TRIAL. For a PART of a plan it gives up at the first failure or trigger's write, since
-- the other parts may bear on those.
-- `triggered` tells whether the application's triggers wrote to the plan's tables.
create or replace function basalt_guard.undo_try(
  revert basalt_guard.reverts, lines int4multirange, change_id uuid, purpose text,
  out skips basalt_guard.undo_skip[], out triggered boolean
) language plpgsql as $$
declare
  written_by_triggers integer[];
begin
  perform basalt_guard.begin_revert(change_id, coalesce(basalt_guard.undo_filing_run(revert, revert.agent), revert.id),
    revert.intent, case when purpose <> 'TRIAL' then revert.id end);
  -- A deferred constraint must fail with the lines that break it, not at the commit.
  set constraints all immediate;
  if purpose <> 'PART' then
    skips := basalt_guard.undo_write_and_settle(revert.id, change_id, lines);
  else
    skips := array(
      select basalt_guard.undo_skip_for(lower(lines), failure)
      from basalt_guard.undo_attempt_lines(revert.id, change_id, lines, false) failure
      where failure is not null);
  end if;

  written_by_triggers := basalt_guard.undo_triggered_tables(change_id);
  triggered := written_by_triggers <> '{}' and exists (
    select from basalt_guard.revert_lines l where l.revert_id = revert.id and l.table_id = any (written_by_triggers));
  if purpose = 'PART' and (triggered or exists (
    select from basalt_guard.undo_rewritten(revert.id, change_id, lines) r where r.correctable or r.spoilt))
  then
    skips := array[basalt_guard.undo_skip_for(lower(lines), 'CASCADE')];
  elsif triggered and skips = '{}' then
    skips := basalt_guard.undo_left_to_triggers(revert.id, change_id, lines);
  end if;

  perform basalt_guard.end_revert();
  if purpose = 'TRIAL' or skips <> '{}' then
    raise exception 'roll back' using errcode = 'BS099';
  end if;
exception when sqlstate 'BS099' then
  return;
end
$$;
