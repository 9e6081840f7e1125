-- The budget: how many unapproved rows an agent may write in any hour.
--
-- Sequences do the counting, because they take no lock that writers wait for and no snapshot can hide them.
-- Whatever is lost or unseen, a mark that was rolled back say, can only make the budget run out sooner.

create or replace function basalt_guard.count_in(sequence regclass) returns bigint
language sql as $$
  select coalesce(pg_sequence_last_value(sequence), 0)
$$;

create or replace function basalt_guard.lapsed_rows(agent text, lapsed regclass) returns bigint
language sql as $$
  select greatest(basalt_guard.count_in(lapsed), (
    select m.spent from basalt_guard.budget_marks m
    where m.agent = lapsed_rows.agent and m.lapses_at <= clock_timestamp() order by m.lapses_at desc limit 1))
$$;

create or replace function basalt_guard.budget_used(agent basalt_guard.agents) returns bigint
language sql as $$
  select basalt_guard.count_in(agent.budget_spent) - basalt_guard.lapsed_rows(agent.name, agent.budget_lapsed)
$$;

-- False, with nothing spent, when the rows do not fit. Rows lapse in steps of a fiftieth of the budget.
create or replace function basalt_guard.spend_budget(agent text, budget integer, spent regclass, lapsed regclass, row_count integer)
returns boolean language plpgsql as $$
#variable_conflict use_variable
begin
  if budget is null then
    return true;
  elsif basalt_guard.count_in(spent) - basalt_guard.count_in(lapsed) + row_count > budget then
    if basalt_guard.count_in(spent) - basalt_guard.lapsed_rows(agent, lapsed) + row_count > budget then
      return false;
    end if;
    perform setval(lapsed, basalt_guard.lapsed_rows(agent, lapsed));
  end if;
  for nth in 1..row_count loop
    if nextval(spent) % greatest(1, budget / 50) = 0 then
      insert into basalt_guard.budget_marks (agent, spent, lapses_at) values (agent, currval(spent), clock_timestamp() + interval '1 hour');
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
