-- Runs, and what each did.

create or replace function basalt_guard.has_run(me text, run uuid) returns boolean
language sql stable set search_path = pg_catalog, pg_temp as $$
  select run <> '00000000-0000-0000-0000-000000000000'
     and (exists (select from basalt_guard.runs r where r.agent = me and r.id = run)
          or exists (select from basalt_guard.changes c where c.agent = me and c.run_id = run))
$$;

create or replace function basalt_guard.task_of(me text, run uuid) returns uuid
language plpgsql stable set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
begin
  return coalesce((select r.task_id from basalt_guard.runs r where r.agent = me and r.id = run), run);
end $$;

create or replace function basalt_guard.task_runs(task uuid) returns table (agent text, run_id uuid)
language sql stable set search_path = pg_catalog, pg_temp as $$
  select r.agent, r.id from basalt_guard.runs r where r.task_id = task
  union
  select a.name, task from basalt_guard.agents a
  where basalt_guard.has_run(a.name, task) and basalt_guard.task_of(a.name, task) = task
$$;

-- The run's own, or else that of its first write.
create or replace function basalt_guard.intent_of(me text, run uuid) returns text
language plpgsql stable as $$
begin
  return coalesce(
    (select r.intent from basalt_guard.runs r where r.agent = me and r.id = run),
    (select c.intent from basalt_guard.changes c where c.agent = me and c.run_id = run and c.intent is not null order by c.id limit 1));
end $$;

-- An undo is filed under the run that it takes back, but is the person's write and not counted as the run's.
create or replace function basalt_guard.show_run(me text, run uuid, kept basalt_guard.span) returns jsonb
language plpgsql stable set plan_cache_mode = force_generic_plan as $$
declare
  max_tables constant integer := 10;
  started basalt_guard.runs;
  counted record;
begin
  select * into started from basalt_guard.runs r where r.agent = me and r.id = run;
  with minutes as (
    select * from (select * from basalt_guard.run_tallies t where t.agent = me and t.run_id = run offset 0) t
    where t.minute >= kept.since and t.minute < kept.until
    union all
    select c.*
    from (values ('00000000-0000-0000-0000-000000000000', kept.low), (kept.high, basalt_guard.last_id())) rest (low, high),
      basalt_guard.count_records(me, rest.low, rest.high, true) c
    where c.run_id = run
  ), written as (
    select basalt_guard.table_name(t.id) as name, sum(t.rows) as rows
    from minutes m, unnest(m.table_ids, m.table_rows) t (id, rows) where t.rows > 0 group by t.id
  )
  select coalesce(sum(m.reads), 0) as reads, coalesce(sum(m.writes), 0) as writes, coalesce(sum(m.holds), 0) as holds,
    coalesce(sum(m.refusals), 0) as refusals, min(m.first_at) as first_at, max(m.last_at) as last_at,
    (select coalesce(sum(w.rows), 0) from written w) as rows, array(select w.name from written w order by w.name) as tables
  into counted from minutes m;
  return jsonb_build_object(
    'runId', run,
    'taskId', coalesce(started.task_id, run),
    'intent', basalt_guard.intent_of(me, run),
    'startedAt', basalt_guard.json_time(coalesce(started.started_at, counted.first_at)),
    'lastChangeAt', basalt_guard.json_time(counted.last_at),
    'applied', counted.writes, 'held', counted.holds, 'refused', counted.refusals,
    'reverted', basalt_guard.reverted_in_run(me, run, counted.writes + counted.holds + counted.refusals),
    'reads', counted.reads, 'rowsWritten', counted.rows,
    'tables', counted.tables[1:max_tables], 'tablesTruncated', cardinality(counted.tables) > max_tables);
end $$;

-- Starts from a short run's own records, and for a long one from what was undone of all that its time saw.
create or replace function basalt_guard.reverted_in_run(me text, run uuid, records numeric) returns bigint
language plpgsql stable as $$
declare
  few_records constant integer := 1000;
  candidates uuid[];
begin
  if records <= few_records then
    candidates := array(select c.id from basalt_guard.changes c where c.agent = me and c.run_id = run);
  else
    candidates := array(
      select distinct u.change_id from basalt_guard.reverted_changes u
      where u.change_id between
        (select c.id from basalt_guard.changes c where c.agent = me and c.run_id = run order by c.id limit 1) and
        (select c.id from basalt_guard.changes c where c.agent = me and c.run_id = run order by c.id desc limit 1));
  end if;
  return (
    select count(*) from unnest(candidates) candidate (id)
    where case when exists (
      select from basalt_guard.reverted_changes u
      where u.change_id = candidate.id and u.lines && (select r.in_force from basalt_guard.reverts r where r.id = u.revert_id) offset 0)
    then (select c.agent = me and c.run_id = run and c.op <> 'REVERT' from basalt_guard.changes c where c.id = candidate.id) end);
end $$;

create or replace function basalt.run(run uuid) returns jsonb
language sql stable security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
  select basalt_guard.show_run(me, run, basalt_guard.tallied_span(me))
  from basalt_guard.current_agent() me where basalt_guard.has_run(me, run)
$$;

create or replace function basalt.run_intent(run uuid) returns jsonb
language sql stable security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
  select jsonb_build_object('intent', basalt_guard.intent_of(me, run))
  from basalt_guard.current_agent() me where basalt_guard.has_run(me, run)
$$;

-- Steps from run to run through both indexes, so that a run which was never announced is listed too.
create or replace function basalt.runs(since timestamptz, until timestamptz, after uuid, ascending boolean, max integer)
returns jsonb language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  me constant text := basalt_guard.current_agent();
  kept constant basalt_guard.span := basalt_guard.tallied_span(me);
  low uuid;
  high uuid;
  run uuid;
  shown jsonb[] := '{}'::jsonb[];
begin
  select r.low, r.high into low, high from basalt_guard.id_range(after, ascending, since, until) r;
  while cardinality(shown) < least(max, 1000) loop
    if ascending then
      low := least(
        (select r.id from basalt_guard.runs r where r.agent = me and r.id > low and r.id < high order by r.id limit 1),
        (select c.run_id from basalt_guard.changes c where c.agent = me and c.run_id > low and c.run_id < high order by c.run_id limit 1));
      run := low;
    else
      high := greatest(
        (select r.id from basalt_guard.runs r where r.agent = me and r.id > low and r.id < high order by r.id desc limit 1),
        (select c.run_id from basalt_guard.changes c where c.agent = me and c.run_id > low and c.run_id < high order by c.run_id desc limit 1));
      run := high;
    end if;
    exit when run is null;
    shown := shown || basalt_guard.show_run(me, run, kept);
  end loop;
  return to_jsonb(shown);
end $$;
