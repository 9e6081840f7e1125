-- The sentences that tell a person what a held write would do, and why it waits.

create or replace function basalt_guard.tally_lines(lines jsonb) returns jsonb
language sql immutable as $$
  select coalesce(jsonb_agg(t.tally order by t.cascaded, t.first), '[]')
  from (
    select jsonb_build_object('table', l."table", 'op', l.op, 'cascaded', l.cascaded, 'redacted', l.redacted, 'rows', count(*)),
      l.cascaded, min(l.place)
    from rows from (jsonb_to_recordset(lines) as ("table" text, op text, cascaded boolean, redacted boolean))
      with ordinality l ("table", op, cascaded, redacted, place)
    group by l."table", l.op, l.cascaded, l.redacted
  ) t (tally, cascaded, first)
$$;

-- "Delete 1 row in public.leads + 2 cascaded rows (public.lead_notes 2)"
create or replace function basalt_guard.headline(tables jsonb) returns text
language sql immutable as $$
  with parts as (
    select t ->> 'table' as name, case when t -> 'cascaded' = 'false' then t ->> 'op' end as op,
      sum((t ->> 'rows')::integer) as rows, min(place) as place
    from jsonb_array_elements(tables) with ordinality e (t, place) group by 1, 2
  )
  select upper(left(sentence, 1)) || substr(sentence, 2) from concat_ws(' + ',
    (select string_agg(lower(p.op) || ' ' || basalt_guard.count_of(p.rows, 'row') || ' in ' || p.name, ', ' order by p.place)
      from parts p where p.op is not null),
    (select basalt_guard.count_of(sum(p.rows)::bigint, 'cascaded row') || ' (' || string_agg(p.name || ' ' || p.rows::text, ', ' order by p.place) || ')'
      from parts p where p.op is null)) sentence
$$;

create or replace function basalt_guard.explain_hold(why text) returns text
language sql stable as $$
  select case why
    when 'DELETE' then 'Every delete needs approval.'
    when 'SIZE' then format('A change to more than %s needs approval.', basalt_guard.count_of(a.hold_over, 'row'))
    when 'POLICY' then 'The policy of a table that it changes asks for approval.'
    when 'BUDGET' then format('The agent has used up its budget of %s an hour. Approving this write renews the budget.',
      basalt_guard.count_of(a.budget, 'unapproved row'))
  end
  from basalt_guard.agents a where a.role_name = basalt_guard.agent_role()
$$;
