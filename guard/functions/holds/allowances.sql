-- An allowance: one signature for a big job.

-- `tables` null means every table that the agent can change. Cascades are added either way.
create or replace function basalt.request_allowance(
  run_id uuid, intent text, max_rows integer, tables text[] default null, valid_for interval default '24 hours'
) returns jsonb language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
  max_lifetime constant interval := interval '24 hours';
  allowance basalt_guard.allowances;
begin
  if (run_id is not null and max_rows > 0 and valid_for > '0' and valid_for <= max_lifetime) is not true then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'an allowance needs a run and at least one row, and lasts at most 24 hours');
  end if;
  perform basalt_guard.require_room_for_request();
  allowance.id := basalt_guard.new_id();
  allowance.agent := basalt_guard.current_agent();
  allowance.run_id := run_id;
  allowance.intent := basalt_guard.checked_intent(intent);
  allowance.table_ids := basalt_guard.allowance_tables(tables);
  allowance.max_rows := max_rows;
  allowance.used_rows := 0;
  perform basalt_guard.open_request(allowance.id, 'ALLOWANCE', allowance.agent, basalt_guard.allowance_subject(allowance),
    clock_timestamp() + valid_for);
  insert into basalt_guard.allowances select allowance.*;
  return basalt.allowance(allowance.id);
end
$$;

-- What the person signs.
create or replace function basalt_guard.allowance_subject(allowance basalt_guard.allowances) returns jsonb
language sql stable as $$
  select jsonb_build_object(
    'runId', allowance.run_id, 'intent', allowance.intent, 'maxRows', allowance.max_rows, 'tableIds', allowance.table_ids)
$$;

-- A name is `schema.table`, or `table` when only one that the agent can change is called that.
create or replace function basalt_guard.allowance_tables(names text[]) returns integer[]
language plpgsql stable as $$
declare
  chosen oid[] := array(select basalt_guard.changeable_tables(basalt_guard.agent_role()));
  changeable constant oid[] := chosen;
  matches oid[];
  name text;
begin
  if names is not null then
    chosen := '{}'::oid[];
    foreach name in array names loop
      matches := array(
        select c.oid from pg_class c
        where c.oid = any (changeable) and name in (c.relname::text, basalt_guard.qualified_name(c.oid)));
      if cardinality(matches) <> 1 then
        perform basalt_guard.refuse('INVALID_ARGUMENT', format('%s is not one table that this agent can change', name),
          jsonb_build_object('table', name));
      end if;
      chosen := chosen || matches;
    end loop;
  end if;
  return array(
    select distinct table_id from basalt_guard.tables_behind(chosen, true) relid, basalt_guard.table_id_of(relid) table_id
    where table_id is not null order by 1);
end
$$;

create or replace function basalt.allowance(id uuid) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select jsonb_build_object(
    'allowanceId', l.id, 'agent', l.agent, 'runId', l.run_id, 'intent', l.intent, 'maxRows', l.max_rows, 'usedRows', l.used_rows,
    'tables', t.names,
    'headline', format('Change or delete up to %s in %s', basalt_guard.count_of(l.max_rows, 'row'),
      case when cardinality(t.names) between 1 and 3 then array_to_string(t.names, ', ') else basalt_guard.count_of(cardinality(t.names), 'table') end),
    'status', case when l.ended_at is not null then 'ENDED' else replace(basalt_guard.request_status(r), 'SIGNED', 'APPROVED') end,
    'createdAt', r.created_at, 'expiresAt', r.expires_at, 'note', r.note, 'request', basalt_guard.request_json(r.id))
  from basalt_guard.own_request(allowance.id, 'ALLOWANCE') r
  join basalt_guard.allowances l on l.id = r.id,
  lateral (select array(select basalt_guard.table_name(table_id) from unnest(l.table_ids) table_id order by 1)) t (names)
$$;

create or replace function basalt.list_allowances() returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select to_jsonb(array(
    select basalt.allowance(l.id) from basalt_guard.requests r join basalt_guard.allowances l on l.id = r.id
    where r.agent = (select basalt_guard.current_agent()) and r.purpose = 'ALLOWANCE' and r.expires_at > now()
      and r.spent_at is null and r.rejected_at is null and l.ended_at is null
    order by l.id))
$$;

create or replace function basalt.end_allowance(id uuid) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.allowances l set ended_at = clock_timestamp()
  where l.id = (select r.id from basalt_guard.own_request(end_allowance.id, 'ALLOWANCE') r) and l.ended_at is null
$$;

-- Puts the current transaction under the run's signed allowance, if it has one with rows left.
create or replace function basalt_guard.use_allowance(run_id uuid) returns void
language plpgsql as $$
begin
  insert into basalt_guard.actions as a (id, allowance_id)
  select basalt_guard.action_id(), l.id from basalt_guard.allowances l join basalt_guard.requests r on r.id = l.id
  where l.agent = (select basalt_guard.current_agent()) and l.run_id = use_allowance.run_id and l.ended_at is null
    and l.used_rows < l.max_rows and basalt_guard.request_status(r) = 'SIGNED'
  order by l.max_rows - l.used_rows desc limit 1
  on conflict (id) do update set allowance_id = excluded.allowance_id where a.allowance_id is null and a.passed_rows = 0;
end
$$;

-- False when the allowance does not cover all of the transaction, which the ordinary rules then judge.
create or replace function basalt_guard.charge_allowance(id uuid, new_rows integer) returns boolean
language plpgsql as $$
begin
  if id is null then
    return false;
  end if;
  update basalt_guard.allowances l set used_rows = l.used_rows + new_rows
  where l.id = charge_allowance.id and l.ended_at is null and new_rows <= l.max_rows - l.used_rows
    and (select basalt_guard.request_status(r) from basalt_guard.requests r where r.id = l.id) = 'SIGNED'
    and l.table_ids @> array(select distinct r.table_id from basalt_guard.action_rows() r)
    and l.run_id = all (select c.run_id from basalt_guard.action_changes() n join basalt_guard.changes c on c.id = n.id);
  if not found then
    return false;
  end if;
  perform basalt_guard.require_signed(id, 'ALLOWANCE');
  update basalt_guard.changes c set allowance_id = charge_allowance.id
  where c.id in (select n.id from basalt_guard.action_changes() n) and c.allowance_id is null;
  return true;
end
$$;
