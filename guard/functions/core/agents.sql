-- Agents and their policy.

create or replace function basalt_guard.add_agent(name text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  login constant text := 'basalt_agent_' || name;
  spent constant text := format('basalt_guard.%I', 'spent_' || name);
  lapsed constant text := format('basalt_guard.%I', 'lapsed_' || name);
begin
  if not exists (select from pg_roles r where r.rolname::text = login) then
    perform basalt_guard.refuse('INVALID_ARGUMENT', format('there is no role %s', login));
  end if;
  update basalt_guard.agents a set removed_at = null where a.name = add_agent.name;
  if not found then
    execute format('create sequence %s; create sequence %s', spent, lapsed);
    insert into basalt_guard.agents (name, role_name, budget_spent, budget_lapsed)
    values (add_agent.name, login, spent::regclass, lapsed::regclass);
    perform basalt_guard.set_rights();
  end if;
  execute format('grant usage on schema basalt to %I', login);
end
$$;

create or replace function basalt_guard.remove_agent(name text) returns void
language sql set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.agents a set removed_at = coalesce(a.removed_at, now()) where a.name = remove_agent.name;
  select basalt_guard.set_rights();
$$;

-- Needs no admin: all that it can do is to stop the caller.
create or replace function basalt.pause() returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.agents a set paused_at = now()
  where a.name = (select basalt_guard.current_agent()) and a.paused_at is null
$$;

create or replace function basalt_guard.resume(agent text) returns void
language sql set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.agents a set paused_at = null where a.name = resume.agent
$$;

create or replace function basalt_guard.refuse_paused() returns void
language sql set search_path = pg_catalog, pg_temp as $$
  select basalt_guard.refuse('PERMISSION_DENIED/PAUSED', format('the agent %s is paused', basalt_guard.current_agent()))
$$;

-- Outside READ COMMITTED an old snapshot hides a pause or a stricter policy. Locking a row that changed
-- since the snapshot fails. The lock is given back at once, or an open transaction would hold up a pause.
create or replace function basalt_guard.require_fresh_policy() returns void
language plpgsql as $$
begin
  perform from basalt_guard.agents a where a.role_name = basalt_guard.agent_role() for share;
  raise sqlstate 'BS0FF';
exception
  when sqlstate 'BS0FF' then
    return;
  when serialization_failure then
    raise serialization_failure using
      message = 'the agent was paused, or its policy changed, after this transaction began',
      hint = 'Run the transaction again.';
end
$$;

-- A null argument keeps what is there. A negative threshold goes back to the agent's own.
create or replace function basalt_guard.set_table_policy(
  agent text, relation regclass, always_hold boolean, never_delete boolean, hold_over integer, refuse_over integer
) returns void language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
  guarded constant integer := basalt_guard.require_table_id(relation);
begin
  insert into basalt_guard.table_policies (agent, table_id) values (agent, guarded) on conflict do nothing;
  update basalt_guard.table_policies p set
    always_hold = coalesce(always_hold, p.always_hold),
    never_delete = coalesce(never_delete, p.never_delete),
    hold_over = case when hold_over < 0 then null else coalesce(hold_over, p.hold_over) end,
    refuse_over = case when refuse_over < 0 then null else coalesce(refuse_over, p.refuse_over) end
  where p.agent = agent and p.table_id = guarded;
  -- A new version of the agent's row is also what require_fresh_policy notices. One is enough for a
  -- transaction, which would otherwise step over thousands of them.
  update basalt_guard.agents a set has_table_policies = true
  where a.name = agent and not (a.has_table_policies and a.xmin = pg_current_xact_id()::xid);
end
$$;

-- With `relations`, it lists the policies of those tables only.
create or replace function basalt.policy(relations oid[] default null) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select jsonb_build_object(
    'agent', a.name, 'installId', basalt_guard.install_id(), 'paused', a.paused_at is not null,
    'holdOver', a.hold_over, 'refuseOver', a.refuse_over,
    'budget', a.budget, 'budgetUsed', basalt_guard.budget_used(a),
    'allowedFunctions', a.allowed_functions,
    'tables', (
      select coalesce(jsonb_agg(jsonb_build_object(
        'table', basalt_guard.table_name(p.table_id), 'relid', relation::oid::bigint,
        'alwaysHold', p.always_hold, 'neverDelete', p.never_delete,
        'holdOver', p.hold_over, 'refuseOver', p.refuse_over) order by p.table_id), '[]')
      from basalt_guard.table_policies p, basalt_guard.relation_of(p.table_id) relation
      where p.agent = a.name and relation is not null and (relations is null or p.table_id in (
        select g.id from basalt_guard.guarded_tables g where g.relation = any (relations::regclass[])))))
  from basalt_guard.agents a where a.name = (select basalt_guard.current_agent())
$$;
