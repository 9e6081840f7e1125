-- The gate decides at commit whether a transaction's effect may stand.

-- Fires once for each recorded row. Positions are unique, so a transaction with too many rows has one whose
-- position is too high: a small write passes without a look at the ledger, and all else goes to the judge.
create or replace function basalt_guard.gate() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  facts record;
begin
  select a.name, a.budget, a.budget_spent, a.budget_lapsed, a.has_table_policies, least(a.hold_over, a.refuse_over) as free_rows,
    (select t.waiting from basalt_guard.actions t where t.id = new.action_id) as waiting
  into facts from basalt_guard.agents a where a.role_name = basalt_guard.agent_role() and a.removed_at is null and a.paused_at is null;
  if not found then
    perform basalt_guard.refuse_paused();
  elsif facts.waiting then
    return null;
  elsif current_setting('transaction_isolation') <> 'read committed' then
    perform basalt_guard.require_fresh_policy();
  end if;
  if facts.has_table_policies then
    facts.free_rows := least(facts.free_rows, (
      select case when p.always_hold then 0 else least(p.hold_over, p.refuse_over) end
      from basalt_guard.table_policies p where p.agent = facts.name and p.table_id = new.table_id));
  end if;
  -- The two settings only keep a write that will be held anyway from using up the budget.
  if facts.waiting is null and new.op <> 'DELETE' and (current_setting('basalt.deleted', true) = '1') is not true
    and greatest(new.position, basalt_guard.counter('basalt.rows')) <= facts.free_rows
    and basalt_guard.spend_budget(facts.name, facts.budget, facts.budget_spent, facts.budget_lapsed, 1)
  then
    return null;
  end if;
  perform basalt_guard.queue_judge();
  return null;
end
$$;

create or replace function basalt_guard.last_position() returns integer
language sql stable as $$
  select max(r.position) from basalt_guard.row_changes r where r.action_id = basalt_guard.action_id() and r.position is not null
$$;

create or replace function basalt_guard.queue_judge() returns void
language plpgsql as $$
begin
  set constraints basalt_guard.judge deferred;
  insert into basalt_guard.actions (id, waiting) values (basalt_guard.action_id(), true)
  on conflict (id) do update set waiting = true;
end
$$;

-- The application's deferred triggers may still add rows, and SET CONSTRAINTS fires this before the commit.
-- So it puts itself off until it has fired twice in one statement with no new row in between.
-- Judging early is safe all the same: each later row goes through the gate and queues the judge again.
create or replace function basalt_guard.judge_when_settled() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  last_position constant integer := basalt_guard.last_position();
  action basalt_guard.actions;
begin
  set constraints basalt_guard.judge deferred;
  update basalt_guard.actions a set
    waiting = (a.seen_position, a.seen_at) is distinct from (last_position, statement_timestamp()),
    seen_position = last_position, seen_at = statement_timestamp()
  where a.id = new.id and a.waiting
  returning a.* into action;
  if not action.waiting then
    perform basalt_guard.judge(action);
  end if;
  return null;
end
$$;

-- The row changes of the current transaction, less those of an undo.
create or replace function basalt_guard.action_rows() returns setof basalt_guard.row_changes
language sql stable as $$
  select * from basalt_guard.row_changes r where r.action_id = basalt_guard.action_id() and r.position is not null
$$;

create or replace function basalt_guard.judge(action basalt_guard.actions) returns void
language plpgsql as $$
declare
  row_count constant integer := (select count(*) from basalt_guard.action_rows());
  agent basalt_guard.agents;
  why text;
begin
  if current_setting('transaction_isolation') <> 'read committed' then
    perform basalt_guard.require_fresh_policy();
  end if;
  if action.may_cascade then
    perform basalt_guard.check_unseen_cascades();
  end if;
  select * into agent from basalt_guard.agents a where a.name = (select basalt_guard.current_agent());
  if agent.paused_at is not null then
    perform basalt_guard.refuse_paused();
  elsif action.trial is not null then
    perform basalt_guard.end_trial(action.trial);
  elsif action.hold_spent then
    if row_count <> action.passed_rows then
      perform basalt_guard.refuse_changed_rows(action.hold_id);
    end if;
  elsif action.hold_id is not null then
    perform basalt_guard.settle_claim(action.hold_id, row_count);
  elsif not basalt_guard.charge_allowance(action.allowance_id, row_count - action.passed_rows) then
    why := basalt_guard.why_held(agent);
    if why is null and not basalt_guard.spend_budget(
      agent.name, agent.budget, agent.budget_spent, agent.budget_lapsed, row_count - action.passed_rows)
    then
      why := 'BUDGET';
    end if;
    if why is not null then
      perform basalt_guard.demand_approval(basalt_guard.effect(why));
    end if;
  end if;
  update basalt_guard.actions a set passed_rows = row_count where a.id = action.id;
end
$$;

-- Null when the policy lets the rows pass; refuses when no approval could.
-- A table whose own threshold is above the agent's is counted by itself. All others also count together.
create or replace function basalt_guard.why_held(agent basalt_guard.agents) returns text
language plpgsql stable as $$
declare
  tally record;
begin
  select
    sum(t.rows) filter (where coalesce(p.refuse_over, 0) <= agent.refuse_over) > agent.refuse_over as too_many,
    min(array[t.table_id, p.refuse_over]) filter (where t.rows > p.refuse_over) as overfull,
    case
      when bool_or(t.deletes) then 'DELETE'
      when sum(t.rows) filter (where coalesce(p.hold_over, 0) <= agent.hold_over) > agent.hold_over then 'SIZE'
      when bool_or(p.always_hold or t.rows > p.hold_over) then 'POLICY'
    end as why
  into tally
  from (
    select r.table_id, count(*) as rows, bool_or(r.op = 'DELETE') as deletes from basalt_guard.action_rows() r group by r.table_id
  ) t left join basalt_guard.table_policies p on p.agent = agent.name and p.table_id = t.table_id;
  if tally.too_many then
    perform basalt_guard.refuse_size(agent.refuse_over, null);
  elsif tally.overfull is not null then
    perform basalt_guard.refuse_size(tally.overfull[2], basalt_guard.table_name(tally.overfull[1]));
  end if;
  return tally.why;
end
$$;

-- Spends an approved hold with this very effect, or fails the commit. The failed commit is the preview:
-- the effect goes out as INFO, which a client always gets and the server's log does not.
create or replace function basalt_guard.demand_approval(effect jsonb) returns void
language plpgsql as $$
declare
  approved basalt_guard.holds;
begin
  select h.* into approved from basalt_guard.holds_with_effect(effect) h
  where basalt_guard.hold_status(h) = 'APPROVED' order by h.id limit 1;
  if found then
    perform basalt_guard.spend_hold(approved);
    return;
  end if;
  raise info using errcode = 'BS002', message = 'basalt.effect', detail = basalt_guard.seal_effect(effect);
  perform basalt_guard.refuse('APPROVAL_REQUIRED/HELD',
    format('%s. %s Send it through Basalt to get it approved.', effect ->> 'headline', effect ->> 'whyText'),
    jsonb_build_object('headline', effect -> 'headline', 'rows', effect -> 'rows'));
end
$$;
