-- The budget: how many unapproved rows an agent may write in any hour.
--
-- Sequences do the counting, because they take no lock that writers wait for and no snapshot can hide them.
-- Whatever is lost or unseen, a mark that was rolled back say, can only make the budget run out sooner.

create or replace function basalt_guard.count_in(sequence regclass) returns bigint
language sql as $$
  select coalesce(pg_sequence_last_value(sequence), 0)
$$;

create or replace function basalt_guard.lapsed_rows(agent basalt_guard.agents) returns bigint
language sql as $$
  select greatest(basalt_guard.count_in(agent.budget_lapsed), (
    select m.spent from basalt_guard.budget_marks m
    where m.agent = (lapsed_rows.agent).name and m.lapses_at <= clock_timestamp() order by m.lapses_at desc limit 1))
$$;

create or replace function basalt_guard.budget_used(agent basalt_guard.agents) returns bigint
language sql as $$
  select basalt_guard.count_in(agent.budget_spent) - basalt_guard.lapsed_rows(agent)
$$;

-- False, with nothing spent, when the rows do not fit.
create or replace function basalt_guard.spend_budget(agent basalt_guard.agents, row_count integer) returns boolean
language plpgsql as $$
#variable_conflict use_variable
declare
  budget_window constant interval := interval '1 hour';
  rows_per_mark constant integer := least(10, greatest(1, agent.budget / 50));
  must_have_lapsed bigint;
  spent bigint;
begin
  if agent.budget is null then
    return true;
  end if;
  must_have_lapsed := basalt_guard.count_in(agent.budget_spent) + row_count - agent.budget;
  if must_have_lapsed > basalt_guard.count_in(agent.budget_lapsed) then
    if must_have_lapsed > basalt_guard.lapsed_rows(agent) then
      return false;
    end if;
    perform setval(agent.budget_lapsed, basalt_guard.lapsed_rows(agent));
  end if;
  for nth in 1..row_count loop
    spent := nextval(agent.budget_spent);
    if spent % rows_per_mark = 0 then
      insert into basalt_guard.budget_marks (agent, spent, lapses_at) values (agent.name, spent, clock_timestamp() + budget_window);
    end if;
  end loop;
  return true;
end
$$;

create or replace function basalt_guard.renew_budget(agent text) returns void
language sql as $$
  delete from basalt_guard.budget_marks m where m.agent = renew_budget.agent;
  insert into basalt_guard.budget_marks (agent, spent, lapses_at)
  select a.name, basalt_guard.count_in(a.budget_spent), clock_timestamp() from basalt_guard.agents a where a.name = renew_budget.agent;
$$;
