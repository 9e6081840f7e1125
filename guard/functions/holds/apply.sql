-- Trying and applying a held write. Both make the judge compare the transaction's effect with a given one.

create or replace function basalt_guard.is_applying() returns boolean
language sql stable as $$
  select exists (
    select from basalt_guard.actions a where a.id = basalt_guard.action_id() and (a.hold_id is not null or a.trial is not null))
$$;

create or replace function basalt_guard.expect_effect(hold_id uuid, trial jsonb) returns void
language plpgsql as $$
begin
  if basalt_guard.is_applying() then
    perform basalt_guard.refuse('APPROVAL_INVALID/DIFFERENT_WRITE', 'a transaction can apply only one held write',
      jsonb_build_object('id', hold_id));
  end if;
  perform basalt_guard.queue_judge();
  update basalt_guard.actions a set hold_id = expect_effect.hold_id, trial = expect_effect.trial where a.id = basalt_guard.action_id();
end
$$;

-- After this the transaction cannot commit. The error that it ends with says whether the effect came again.
create or replace function basalt.trial(effect text) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select basalt_guard.expect_effect(null, basalt_guard.unseal_effect(effect))
$$;

create or replace function basalt_guard.end_trial(effect jsonb) returns void
language plpgsql as $$
begin
  if basalt_guard.has_effect(effect) then
    raise sqlstate 'BS010' using message = 'the trial had the same effect, and is rolled back';
  end if;
  perform basalt_guard.refuse('STATEMENT_REFUSED/NOT_REPEATABLE',
    'this write needs approval, but it writes other values each time, so it could not be applied as it would be shown');
end
$$;

-- After this the transaction commits with the signed effect or not at all, however few rows it changes.
create or replace function basalt.claim(id uuid) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  perform basalt_guard.lock_request(id, 'HOLD');
  perform basalt_guard.require_signed(id, 'HOLD');
  if (basalt_guard.own_hold(id)).closed_at is not null then
    perform basalt_guard.refuse_changed_rows(id);
  end if;
  perform basalt_guard.expect_effect(id, null);
end
$$;

create or replace function basalt_guard.refuse_changed_rows(hold_id uuid) returns void
language sql as $$
  select basalt_guard.refuse('APPROVAL_INVALID/ROWS_CHANGED', 'the rows are no longer the ones that were approved',
    jsonb_build_object('id', hold_id))
$$;

create or replace function basalt_guard.settle_claim(hold_id uuid, row_count integer) returns void
language plpgsql as $$
declare
  hold constant basalt_guard.holds := basalt_guard.own_hold(hold_id);
begin
  perform basalt_guard.require_signed(hold_id, 'HOLD');
  if row_count = 0 then
    perform basalt_guard.refuse('SQL_ERROR/NO_ROWS_NOW', 'the approved write no longer finds any row', jsonb_build_object('id', hold_id));
  elsif row_count <> hold.rows or not basalt_guard.has_effect(hold.effect) then
    perform basalt_guard.refuse_changed_rows(hold_id);
  end if;
  perform basalt_guard.spend_hold(hold);
end
$$;

-- The ledger files the write under the run and an intent that the person signed, whatever it was sent with.
create or replace function basalt_guard.spend_hold(hold basalt_guard.holds) returns void
language plpgsql as $$
begin
  perform basalt_guard.spend_request(hold.id, 'HOLD');
  update basalt_guard.changes c set approval_id = hold.id, run_id = hold.run_id, intent = case
    when hold.effect -> 'statements' @> jsonb_build_array(jsonb_build_object('intent', c.intent)) then c.intent
    else hold.effect #>> '{statements,0,intent}' end
  where c.id in (select n.id from basalt_guard.action_changes() n);
  update basalt_guard.holds h set closed_at = clock_timestamp(), change_id = (select n.id from basalt_guard.action_changes() n where n.nth = 0)
  where h.id = hold.id;
  update basalt_guard.actions a set hold_id = hold.id, hold_spent = true where a.id = basalt_guard.action_id();
  if hold.effect ->> 'why' = 'BUDGET' then
    perform basalt_guard.renew_budget(hold.agent);
  end if;
end
$$;

-- The statements that write the claimed or tried effect's own rows again. Cascades and triggers do the rest.
-- Rows that one statement wrote alike are written together, since a constraint may hold only for all of them.
create or replace function basalt.replay_script() returns text[]
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  effect constant jsonb := (
    select coalesce(a.trial, h.effect) from basalt_guard.actions a left join basalt_guard.holds h on h.id = a.hold_id
    where a.id = basalt_guard.action_id());
  script text[] := '{}'::text[];
  batch record;
  stamped integer;
begin
  if effect is null then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'there is nothing to replay before a claim or a trial');
  end if;
  for batch in select * from basalt_guard.replay_batches(effect) loop
    if batch.statement is distinct from stamped then
      stamped := batch.statement;
      script := script || (
        select format('select basalt.stamp(%L, %L, %L, %L, %L, %L)',
          basalt_guard.new_id(), effect ->> 'runId', s.intent, s.op, s.statement, s.params)
        from jsonb_to_record(effect -> 'statements' -> stamped) s (intent text, op text, statement text, params jsonb));
    end if;
    script := script || basalt_guard.replay_sql(batch.table_id, batch.op, batch.writes);
  end loop;
  return array_remove(script, null);
end
$$;

-- The rows that the statements wrote by themselves. An UPDATE that deleted a row and inserted the next
-- moved it to another partition, and is replayed as a move: foreign keys and hidden columns tell the two apart.
create or replace function basalt_guard.own_writes(effect jsonb)
returns table (place bigint, statement integer, table_id integer, op text, write jsonb)
language sql immutable as $$
  select l.place, l.statement, l."tableId", case when l.updating then 'UPDATE' else l.op end,
    case when l.updating and l.op = 'INSERT' then l.write || jsonb_build_object('key', l.key_before) else l.write end
  from (
    select e.*, effect -> 'statements' -> e.statement ->> 'op' = 'UPDATE' and 'DELETE INSERT' in (
        lag(e.op) over same || ' ' || e.op, e.op || ' ' || lead(e.op) over same) as updating,
      lag(e.write -> 'key') over same as key_before
    from rows from (jsonb_to_recordset(effect -> 'lines') as (statement integer, "tableId" integer, op text, write jsonb))
      with ordinality e (statement, "tableId", op, write, place)
    where e.write is not null
    window same as (partition by e.statement, e."tableId" order by e.place)
  ) l
  where (l.updating and l.op = 'DELETE') is not true
$$;

create or replace function basalt_guard.replay_batches(effect jsonb)
returns table (statement integer, table_id integer, op text, writes jsonb[])
language sql immutable as $$
  with own as (
    select w.*, jsonb_build_array(w.statement, w.table_id, w.op, array(select jsonb_object_keys(w.write -> 'cells'))) as kind
    from basalt_guard.own_writes(effect) w
  ), marked as (
    -- One statement cannot write the same row twice.
    select own.*, own.kind is distinct from lag(own.kind) over (order by own.place)
      or row_number() over (partition by own.kind, own.write -> 'key' order by own.place) > 1 as starts
    from own
  )
  select b.statement, b.table_id, b.op, array_agg(b.write order by b.place)
  from (select marked.*, count(*) filter (where marked.starts) over (order by marked.place) as batch from marked) b
  group by b.batch, b.statement, b.table_id, b.op order by b.batch
$$;

-- Null when the table or a column is gone; the judge then finds the rows missing.
create or replace function basalt_guard.replay_sql(table_id integer, op text, writes jsonb[]) returns text
language plpgsql as $$
declare
  shape constant basalt_guard.shapes := basalt_guard.current_shape(table_id);
  places integer[] := array(select array_position(shape.columns, name) from jsonb_object_keys(writes[1] -> 'cells') name);
begin
  if shape.id is null or cardinality(shape.key_positions) = 0 or array_position(places, null) is not null then
    return null;
  end if;
  places := array(select unnest(places) intersect select unnest(basalt_guard.settable_places(shape.id, op)));
  return basalt_guard.write_sql(shape, op, places, (
    select format('(values %s) w (key, image)', string_agg(format('(%L::pg_catalog.text[], %L::pg_catalog.text[])',
      array(select jsonb_array_elements_text(write -> 'key')),
      array(select write -> 'cells' ->> name from unnest(shape.columns) name)), ', '))
    from unnest(writes) write));
end
$$;

-- These two run as the agent and on its search path, as the held statements did, so that its privileges,
-- its row policies and the application's triggers all act as they did then.
create or replace procedure basalt.replay()
language plpgsql set intervalstyle = 'postgres' set lc_monetary = 'C' set array_nulls = on set xmloption = content as $$
declare
  statement pg_catalog.text;
begin
  foreach statement in array basalt.replay_script() loop
    execute statement;
  end loop;
end
$$;

create or replace procedure basalt.apply(id uuid)
language plpgsql as $$
begin
  perform basalt.claim(id);
  call basalt.replay();
end
$$;

-- Drivers bind an id as text.
create or replace procedure basalt.apply(id text)
language plpgsql as $$
begin
  call basalt.apply(pg_catalog.substring(id, '^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$')::pg_catalog.uuid);
end
$$;
