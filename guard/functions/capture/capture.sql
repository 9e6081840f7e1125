-- The trigger on every guarded table. Its WHEN clause counts each row as it changes; the trigger itself,
-- which fires when the statement ends, records it.
--
-- These settings are local to the transaction. Forging one can fail a write or mislabel a row, and no more:
--   basalt.change     the address of the open change record
--   basalt.cascaded   rows that foreign keys and triggers have changed so far
--   basalt.ceiling    the count at which to look at the limit again
--   basalt.pending    rows that the statement itself changed and that are not recorded yet
--   basalt.leaving    the partitioned table that the last of those rows was deleted from
--   basalt.overtaken  the first position that a trigger's write took ahead of those
--   basalt.rows       rows recorded so far
--   basalt.deleted    whether any of them was a DELETE
--   basalt.versions   the row versions that the stamp carried; empty if the run has read nothing
--   basalt.reverting  the change id of the undo in progress, which basalt.revert_token proves

-- PL/pgSQL prepares each statement and each call in it anew in every transaction, and that is most of what
-- a small write costs. So these functions run few statements, and keep what is rare behind an IF.

-- Stops a runaway statement near the limit, and not after its last row. It stops at twice the limit,
-- because a guarded table that became a partition of another has two triggers that each count.
create or replace function basalt_guard.count_row() returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  -- Only here does the depth tell a statement's own row from a cascaded one.
  if pg_trigger_depth() > 0 then
    return basalt_guard.add_one('basalt.cascaded') <= 2 * basalt_guard.unchecked_rows() or basalt_guard.check_count();
  elsif current_setting('basalt.revert_token', true) <> '' then
    if basalt_guard.is_reverting() then
      return false;
    end if;
  end if;
  return basalt_guard.add_one('basalt.pending') <= 2 * basalt_guard.unchecked_rows() or basalt_guard.check_count();
end
$$;

-- Up to this many rows, the limit is left to the gate.
create or replace function basalt_guard.unchecked_rows() returns integer
language sql immutable as $$
  select 10
$$;

-- True, unless it refuses.
create or replace function basalt_guard.check_count() returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  counted constant integer := greatest(basalt_guard.counter('basalt.pending'), basalt_guard.counter('basalt.cascaded'));
begin
  if counted <= basalt_guard.counter('basalt.ceiling') or basalt_guard.is_reverting() then
    return true;
  end if;
  -- A missing intent is the first thing to report, and the run decides whether there is an allowance.
  perform basalt_guard.change_in_progress(
    coalesce(upper(substring(current_query() from '(?i)[[:<:]](insert|update|delete)[[:>:]]')), 'OTHER'));
  return basalt_guard.set_counter('basalt.ceiling', 2 * basalt_guard.require_room((counted + 1) / 2)) > 0;
end
$$;

-- Returns the most rows that this transaction could be allowed. The judge applies each table's own limit.
create or replace function basalt_guard.require_room(row_count integer) returns integer
language plpgsql stable as $$
declare
  ceiling integer;
begin
  select least(1000000000, greatest(
    a.refuse_over + (
      select coalesce(sum(p.refuse_over), 0) from basalt_guard.table_policies p
      where p.agent = a.name and p.refuse_over > a.refuse_over),
    (select l.max_rows - l.used_rows + t.passed_rows from basalt_guard.actions t
      join basalt_guard.allowances l on l.id = t.allowance_id where t.id = basalt_guard.action_id())))
  into ceiling from basalt_guard.agents a where a.role_name = basalt_guard.agent_role();
  if (row_count between 1 and ceiling) is not true then
    perform basalt_guard.refuse_size(ceiling, null);
  end if;
  return ceiling;
end
$$;

create or replace function basalt_guard.refuse_size(max_rows integer, table_name text) returns void
language sql as $$
  select basalt_guard.refuse('ROW_LIMIT_EXCEEDED',
    format('one transaction may change at most %s%s, cascades included',
      basalt_guard.count_of(max_rows, 'row'), ' of ' || table_name),
    jsonb_build_object('limit', max_rows, 'table', table_name))
$$;

-- Plans are pinned to indexes because one made while the ledger was nearly empty would scan it ever after.
-- The other settings are those of basalt.exact_text.
create or replace function basalt_guard.capture() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C'
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_variable
declare
  origin constant text := basalt_guard.next_origin();
  before text[] := basalt_guard.cells(concat(old));
  after text[] := basalt_guard.cells(concat(new));
  facts basalt_guard.capture_facts;
  filed basalt_guard.filing;
  change basalt_guard.row_changes;
begin
  if current_setting('transaction_isolation') = 'read committed' then
    -- Worked out when it is planned, and planned again when either table changes: see facts.sql.
    facts := case
      when tg_relid = basalt_guard.planned_relation(case when false then new end)
        or tg_relid = basalt_guard.planned_root(case when false then new end)
      then basalt_guard.planned_facts(case when false then new end) end;
  else
    perform basalt_guard.check_old_snapshot(tg_relid, before, after, row_to_json(coalesce(new, old)));
  end if;
  if facts.table_id is distinct from tg_argv[0]::integer then
    facts := basalt_guard.find_facts(tg_argv[0]::integer, tg_relid);
  end if;
  if facts.partition then
    if facts.superseded then
      return null;
    elsif origin = 'STATEMENT' then
      perform basalt_guard.discount_move(facts.table_id, tg_op);
    end if;
    before := coalesce(basalt_guard.pick(before, facts.places), before);
    after := coalesce(basalt_guard.pick(after, facts.places), after);
  end if;

  select c.id, c.action_id, c.run_id, c.agent, false into filed from basalt_guard.addressed_change() c
  where c.stamped and c.action_id = basalt_guard.action_id() and c.op <> 'REVERT';
  if not found then
    filed := basalt_guard.change_in_progress(tg_op);
  end if;
  change := (
    null::bigint, filed.id, filed.action_id, case when not filed.reverting then basalt_guard.add_one('basalt.rows') end,
    facts.table_id, facts.shape_id, new.xmin, not filed.reverting and before is not null and origin <> 'TRIGGER', false, false,
    tg_op, origin, basalt_guard.key_in(coalesce(after, before), facts), basalt_guard.key_in(before, facts), before, after
  )::basalt_guard.row_changes;
  if tg_op = any (facts.checked) or not change.position <@ int4range(1, basalt_guard.unchecked_rows(), '[]') then
    change.concealed := basalt_guard.check_row(change, facts, tg_relid);
  end if;
  if change.blind and current_setting('basalt.versions', true) <> '' then
    change.blind := not basalt_guard.was_read(change, filed, facts.root, old.xmin);
  end if;
  insert into basalt_guard.row_changes
    (change_id, action_id, position, table_id, shape_id, version, blind, concealed, op, origin, key, old_key, before, after)
  values (filed.id, filed.action_id, change.position, facts.table_id, facts.shape_id, change.version, change.blind,
    change.concealed, tg_op, origin, change.key, nullif(change.old_key, change.key), before, after);
  if origin = 'TRIGGER' or current_setting('basalt.overtaken', true) <> '' then
    perform basalt_guard.keep_order(change, filed.id);
  end if;
  return null;
end
$$;

create or replace function basalt_guard.key_in(image text[], facts basalt_guard.capture_facts) returns text[]
language sql immutable as $$
  select coalesce(image[facts.key_position:facts.key_position], basalt_guard.pick(image, facts.key_positions))
$$;

-- A statement's own rows are recorded first, then the rows of its foreign keys' cascades, at the same depth.
create or replace function basalt_guard.next_origin() returns text
language sql as $$
  select case
    when pg_trigger_depth() > 1 then 'TRIGGER'
    when set_config('basalt.pending', greatest(basalt_guard.counter('basalt.pending') - 1, -1)::text, true) <> '-1' then 'STATEMENT'
    when set_config('basalt.pending', '0', true) is not null then 'CASCADE'
  end
$$;

-- A row that moves to another partition is a DELETE and then an INSERT. From Postgres 15 on it passes
-- the WHEN clause a third time, which would make the statement's first cascaded row look like its own.
create or replace function basalt_guard.discount_move(table_id integer, op text) returns void
language plpgsql as $$
declare
  pending constant integer := basalt_guard.counter('basalt.pending');
begin
  if op = 'INSERT' and basalt_guard.counter('basalt.leaving') = table_id and current_setting('server_version_num')::integer >= 150000 then
    perform basalt_guard.set_counter('basalt.pending', greatest(pending - 1, 0));
  end if;
  perform basalt_guard.set_counter('basalt.leaving', case when op = 'DELETE' and pending > 0 then table_id else 0 end);
end
$$;

-- An application trigger that fires for a statement's first row can change its second row again before
-- the statement's own change to it is recorded. Such records are moved behind the one that came first.
create or replace function basalt_guard.keep_order(change basalt_guard.row_changes, filed_under uuid) returns void
language plpgsql as $$
declare
  overtaken constant integer := basalt_guard.counter('basalt.overtaken');
  waiting constant boolean := basalt_guard.counter('basalt.pending') > 0;
  early record;
  following boolean := false;
begin
  if change.origin = 'TRIGGER' then
    if waiting and overtaken = 0 then
      perform basalt_guard.set_counter('basalt.overtaken', change.position);
    end if;
    return;
  end if;
  for early in
    select r.change_id, r.seq, r.before from basalt_guard.row_changes r
    where r.table_id = change.table_id and r.key = change.key and r.change_id = filed_under
      and r.position >= overtaken and r.origin = 'TRIGGER'
    order by r.seq
  loop
    following := following or early.before is not distinct from change.after;
    if following then
      update basalt_guard.row_changes r set seq = default where r.change_id = early.change_id and r.seq = early.seq;
    end if;
  end loop;
  if not waiting then
    perform set_config('basalt.overtaken', '', true);
  end if;
end
$$;
