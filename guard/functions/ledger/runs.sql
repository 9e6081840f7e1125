-- Runs, and what each did.

create or replace function basalt_guard.has_run(me text, run uuid) returns boolean
language sql stable set search_path = pg_catalog, pg_temp as $$
  select run <> '00000000-0000-0000-0000-000000000000'
     and (exists (select from basalt_guard.runs r where r.agent = me and r.id = run)
          or exists (select from basalt_guard.changes c where c.agent = me and c.run_id = run))
$$;

create or replace function basalt_guard.task_of(me text, run uuid) returns uuid
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce((select r.task_id from basalt_guard.runs r where r.agent = me and r.id = run), run)
$$;

create or replace function basalt_guard.task_runs(task uuid) returns table (agent text, run_id uuid)
language sql stable set search_path = pg_catalog, pg_temp as $$
  select r.agent, r.id from basalt_guard.runs r where r.task_id = task
  union
  select a.name, task from basalt_guard.agents a
  where basalt_guard.has_run(a.name, task) and basalt_guard.task_of(a.name, task) = task
$$;

-- An undo is filed under the run that it takes back, but is the person's write and not counted as the run's.
create or replace function basalt_guard.show_run(me text, run uuid) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
  max_tables constant integer := 10;
  started basalt_guard.runs;
  counted record;
  written record;
  packed record;
begin
  select * into started from basalt_guard.runs r where r.agent = me and r.id = run;
  select count(*) filter (where c.status = 'APPLIED' and c.op <> 'REVERT') as applied,
         count(*) filter (where c.status = 'APPROVAL_PENDING') as held,
         count(*) filter (where c.status = 'REFUSED') as refused,
         min(c.at) as first_at, max(c.at) as last_at
  into counted from basalt_guard.changes c where c.agent = me and c.run_id = run;
  select coalesce(sum(t.rows), 0) as rows, coalesce(array_agg(t.name order by t.name), '{}') as tables
  into written
  from (select basalt_guard.table_name(w.table_id) as name, count(*) as rows
        from basalt_guard.changes c join basalt_guard.row_changes w on w.change_id = c.id
        where c.agent = me and c.run_id = run and c.op <> 'REVERT' group by w.table_id) t;
  select coalesce(sum(p.reads), 0) as reads, max(p.last_id::text collate "C")::uuid as last_id
  into packed from basalt_guard.read_packs p where p.agent = me and p.run_id = run;
  return jsonb_build_object(
    'runId', run,
    'taskId', coalesce(started.task_id, run),
    'intent', coalesce(started.intent, (
      select c.intent from basalt_guard.changes c
      where c.agent = me and c.run_id = run and c.intent is not null order by c.id limit 1)),
    'startedAt', basalt_guard.json_time(coalesce(started.started_at, counted.first_at)),
    'lastChangeAt', basalt_guard.json_time(greatest(counted.last_at, basalt_guard.id_time(packed.last_id))),
    'applied', counted.applied, 'held', counted.held, 'refused', counted.refused,
    'reverted', basalt_guard.reverted_in_run(me, run),
    'reads', packed.reads, 'rowsWritten', written.rows,
    'tables', written.tables[1:max_tables], 'tablesTruncated', cardinality(written.tables) > max_tables);
end $$;

create or replace function basalt_guard.reverted_in_run(me text, run uuid) returns bigint
language sql stable set search_path = pg_catalog, pg_temp as $$
  select count(basalt_guard.reverted_by(c.id)) from basalt_guard.changes c
  where c.agent = me and c.run_id = run and c.status = 'APPLIED' and c.op <> 'REVERT'
$$;

create or replace function basalt.run(run uuid) returns jsonb
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select basalt_guard.show_run(me, run) from basalt_guard.current_agent() me where basalt_guard.has_run(me, run)
$$;

-- Steps from run to run through both indexes, so that a run which was never announced is listed too.
create or replace function basalt.runs(since timestamptz, until timestamptz, after uuid, ascending boolean, max integer)
returns jsonb language plpgsql stable security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
declare
  me constant text := basalt_guard.current_agent();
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
    shown := shown || basalt_guard.show_run(me, run);
  end loop;
  return to_jsonb(shown);
end $$;

create or replace function basalt.activity(run uuid, since timestamptz, bucket_seconds integer) returns jsonb
language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_custom_plan set jit = off as $$
declare
  me constant text := basalt_guard.current_agent();
  low constant uuid := basalt_guard.first_id_at(since);
  bucket constant interval := make_interval(secs => bucket_seconds);
begin
  return (
    select coalesce(jsonb_agg(jsonb_build_object(
      'at', basalt_guard.json_time(b.at), 'reads', b.reads, 'writes', b.writes, 'holds', b.holds, 'refusals', b.refusals)
      order by b.at), '[]')
    from (
      select e.at,
             coalesce(sum(e.count) filter (where e.kind = 'READ'), 0) as reads,
             coalesce(sum(e.count) filter (where e.kind = 'APPLIED'), 0) as writes,
             coalesce(sum(e.count) filter (where e.kind = 'APPROVAL_PENDING'), 0) as holds,
             coalesce(sum(e.count) filter (where e.kind = 'REFUSED'), 0) as refusals
      from (
        select date_bin(bucket, c.at, since) as at, c.status::text as kind, count(*) as count
        from basalt_guard.changes c where c.agent = me and c.id > low and (run is null or c.run_id = run)
        group by 1, 2
        union all
        select date_bin(bucket, basalt_guard.id_time(p.last_id), since), 'READ', p.reads
        from basalt_guard.read_packs p where p.agent = me and p.last_id > low and (run is null or p.run_id = run)
      ) e group by e.at
    ) b);
end $$;
