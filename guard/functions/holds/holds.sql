-- Storing, finding and showing held writes.

create or replace function basalt_guard.hold_status(hold basalt_guard.holds) returns text
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  status constant text := (select basalt_guard.request_status(r) from basalt_guard.requests r where r.id = hold.id);
begin
  return case
    when status = 'SPENT' then 'APPLIED'
    when status in ('REJECTED', 'EXPIRED') then status
    when hold.closed_at is not null then 'ABANDONED'
    when status = 'SIGNED' then 'APPROVED'
    else 'PENDING'
  end;
end
$$;

create or replace function basalt_guard.show_hold(hold basalt_guard.holds, with_lines boolean default false) returns jsonb
language sql set search_path = pg_catalog, pg_temp as $$
  select hold.effect - 'lines' - 'digest' || jsonb_build_object(
    'approvalId', hold.id, 'taskId', basalt_guard.task_of(hold.agent, hold.run_id), 'status', basalt_guard.hold_status(hold),
    'intent', c.intent, 'op', c.op, 'statement', c.statement, 'params', c.params,
    'createdAt', request -> 'createdAt', 'expiresAt', request -> 'expiresAt', 'note', request -> 'note', 'request', request,
    'changeId', hold.change_id, 'method', hold.method, 'engine', hold.engine)
    || case when with_lines then jsonb_build_object('lines', array(
      select l - '{digest,times,write,tableId}'::text[] from jsonb_array_elements(hold.effect -> 'lines') l)) else '{}' end
  from basalt_guard.request_json(hold.id) request left join basalt_guard.changes c on c.id = hold.id
$$;

-- What the person signs. Null once it is pruned.
create or replace function basalt_guard.hold_subject(hold basalt_guard.holds) returns jsonb
language sql immutable as $$
  select case when hold.effect ? 'lines' then hold.effect end
$$;

create or replace function basalt_guard.own_hold(id uuid) returns basalt_guard.holds
language plpgsql as $$
begin
  perform basalt_guard.own_request(id, 'HOLD');
  return (select h from basalt_guard.holds h where h.id = own_hold.id);
end
$$;

create or replace function basalt_guard.holds_with_effect(effect jsonb) returns setof basalt_guard.holds
language sql stable as $$
  select * from basalt_guard.holds h
  where h.agent = holds_with_effect.effect ->> 'agent' and h.effect_digest = holds_with_effect.effect ->> 'digest'
    and h.closed_at is null and basalt_guard.same_lines(h.effect -> 'lines', holds_with_effect.effect -> 'lines')
$$;

-- The same write with the same effect is not held twice: the answer is then the earlier hold, with `again`.
create or replace function basalt.store_hold(effect text, method text, write_key text default null, engine jsonb default null)
returns jsonb language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
  opened constant jsonb := basalt_guard.unseal_effect(effect);
  hold basalt_guard.holds;
begin
  if method is null or method not in ('RERUN', 'REPLAY') or length(write_key) > 200 then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'a hold is applied by RERUN or REPLAY, and its key has at most 200 characters');
  end if;
  perform pg_advisory_xact_lock(hashtextextended(basalt_guard.keyed_hash(opened ->> 'digest', 'lock'), 0));
  select h.* into hold from basalt_guard.holds_with_effect(opened) h
  where h.write_key is not distinct from write_key and basalt_guard.hold_status(h) in ('PENDING', 'APPROVED')
  order by h.id limit 1;
  if found then
    return basalt_guard.show_hold(hold) || '{"again": true}';
  end if;
  insert into basalt_guard.holds as h (id, agent, run_id, rows, effect, effect_digest, method, write_key, engine)
  values (basalt_guard.request_approval(opened), opened ->> 'agent', (opened ->> 'runId')::uuid, (opened ->> 'rows')::integer,
    opened, opened ->> 'digest', method, write_key, engine)
  returning h.* into hold;
  return basalt_guard.show_hold(hold) || '{"again": false}';
end
$$;

-- Opens the request that a person signs, and records in the ledger that the write was held.
create or replace function basalt_guard.request_approval(effect jsonb) returns uuid
language plpgsql as $$
declare
  lifetime constant interval := interval '24 hours';
  id constant uuid := basalt_guard.new_id();
  held_tables text[];
begin
  perform basalt_guard.require_room_for_request();
  perform basalt_guard.open_request(id, 'HOLD', effect ->> 'agent', effect, clock_timestamp() + lifetime);
  insert into basalt_guard.changes (id, run_id, agent, op, status, intent, statement, params, approval_id, tables)
  select id, (effect ->> 'runId')::uuid, effect ->> 'agent',
    case when count(distinct s ->> 'op') = 1 then min(s ->> 'op') else 'OTHER' end, 'APPROVAL_PENDING',
    effect #>> '{statements,0,intent}', string_agg(s ->> 'statement', E';\n' order by nth),
    case when count(*) = 1 then nullif(effect #> '{statements,0,params}', 'null') end, id,
    array(select distinct t ->> 'table' from jsonb_array_elements(effect -> 'tables') t order by 1)
  from jsonb_array_elements(effect -> 'statements') with ordinality e (s, nth)
  returning tables into held_tables;
  insert into basalt_guard.table_mentions select * from basalt_guard.mentions(effect ->> 'agent', false, id, held_tables);
  return id;
end
$$;

create or replace function basalt_guard.require_room_for_request() returns void
language plpgsql as $$
declare
  max_open constant integer := 1000;
  asking constant text := basalt_guard.current_agent();
begin
  if (select a.paused_at from basalt_guard.agents a where a.name = asking) is not null then
    perform basalt_guard.refuse_paused();
  end if;
  if (
    select count(*) from basalt_guard.requests r left join basalt_guard.holds h on h.id = r.id
    where r.agent = asking and r.purpose in ('HOLD', 'ALLOWANCE') and r.expires_at > now()
      and r.spent_at is null and r.rejected_at is null and r.signed_at is null and h.closed_at is null
  ) >= max_open then
    perform basalt_guard.refuse('STATEMENT_REFUSED/NOT_ALLOWED',
      format('%s writes of this agent already wait for approval', max_open), jsonb_build_object('limit', max_open));
  end if;
end
$$;

create or replace function basalt.hold(id uuid, with_lines boolean default false) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select basalt_guard.show_hold(hold, with_lines) from basalt_guard.own_hold(id) hold
$$;

-- A rejected hold is found until it is abandoned or its time is up, so that the person's note reaches the agent.
create or replace function basalt_guard.hold_for_write(write_key text) returns setof basalt_guard.holds
language sql as $$
  select h.* from basalt_guard.holds h join basalt_guard.requests r on r.id = h.id
  where h.agent = (select basalt_guard.current_agent()) and h.write_key = hold_for_write.write_key
    and h.closed_at is null and r.expires_at > clock_timestamp()
  order by h.id desc limit 1
$$;

create or replace function basalt.find_hold(write_key text) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select basalt_guard.show_hold(h) from basalt_guard.hold_for_write(write_key) h
$$;

-- Keeps a write that is sent again from running beside its hold, unless this is the hold being applied.
create or replace function basalt_guard.refuse_if_held(write_key text) returns void
language sql as $$
  select basalt_guard.refuse('APPROVAL_REQUIRED/HELD', 'this write is already held', jsonb_build_object('id', h.id))
  from basalt_guard.hold_for_write(write_key) h where not basalt_guard.is_applying()
$$;

create or replace function basalt.abandon_hold(id uuid) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.holds h set closed_at = clock_timestamp()
  where h.id = (select own.id from basalt_guard.own_hold(abandon_hold.id) own) and h.closed_at is null
$$;

-- The holds that can still be approved or applied. A null filter lets all through.
create or replace function basalt.list_holds(run_id uuid, status text, after uuid, newest_first boolean, max_items integer)
returns jsonb language sql security definer set search_path = pg_catalog, pg_temp as $$
  select to_jsonb(array(
    select basalt_guard.show_hold(h) - 'engine'
    from basalt_guard.requests r join basalt_guard.holds h on h.id = r.id
    where r.agent = (select basalt_guard.current_agent()) and r.purpose = 'HOLD' and r.expires_at > now()
      and r.spent_at is null and r.rejected_at is null and h.closed_at is null
      and h.run_id = coalesce(list_holds.run_id, h.run_id)
      and (status is null or basalt_guard.hold_status(h) = status)
      and (after is null or case when newest_first then h.id < after else h.id > after end)
    order by case when newest_first then h.id end desc, h.id limit max_items))
$$;

create or replace function basalt_guard.prune_holds(agent text, values_before timestamptz, records_before timestamptz)
returns void language sql set search_path = pg_catalog, pg_temp as $$
  delete from basalt_guard.requests r
  where r.agent = prune_holds.agent and r.purpose in ('HOLD', 'ALLOWANCE') and r.expires_at < records_before;
  update basalt_guard.holds h set
    effect = h.effect - 'lines' || jsonb_build_object('statements', array(
      select s || '{"params": null}' from jsonb_array_elements(h.effect -> 'statements') s)),
    engine = null, closed_at = coalesce(h.closed_at, r.expires_at)
  from basalt_guard.requests r
  where r.id = h.id and h.agent = prune_holds.agent and r.created_at < values_before and r.expires_at < now() and h.effect ? 'lines';
  delete from basalt_guard.actions a where a.at < now() - interval '1 day';
  delete from basalt_guard.budget_marks m where m.agent = prune_holds.agent and m.lapses_at < (
    select max(later.lapses_at) from basalt_guard.budget_marks later where later.agent = prune_holds.agent and later.lapses_at <= now());
$$;
