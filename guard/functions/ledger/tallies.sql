-- Counts of an agent's records for each minute, so that a summary need not read them all.
--
-- Writers do nothing for them: the engine has them brought up to date now and then. A reader takes the
-- minutes of `tallied_span` from the tallies and counts the rest itself, so its answer is always exact.

create or replace function basalt_guard.minute_of(at timestamptz) returns timestamptz
language sql immutable as $$
  select date_bin('1 minute', at, 'epoch')
$$;

-- Postgres pushes a caller's condition on the run into this. It has no join to plan, since the
-- statistics never know of the newest records.
create or replace function basalt_guard.count_records(me text, low uuid, high uuid, with_rows boolean)
returns setof basalt_guard.run_tallies language sql stable as $$
  select me, t.run_id, t.minute, sum(t.reads)::bigint,
    coalesce(sum(t.count) filter (where t.kind = 'APPLIED'), 0)::bigint,
    coalesce(sum(t.count) filter (where t.kind = 'REVERT'), 0)::bigint,
    coalesce(sum(t.count) filter (where t.kind = 'APPROVAL_PENDING'), 0)::bigint,
    coalesce(sum(t.count) filter (where t.kind = 'REFUSED'), 0)::bigint,
    min(t.first_at), max(t.last_at), array_agg(t.op) filter (where t.op is not null),
    array_agg(t.table_id) filter (where t.table_id is not null),
    array_agg(case t.kind when 'ROW' then t.count else 0 end) filter (where t.table_id is not null)
  from (
    select e.run_id, basalt_guard.minute_of(basalt_guard.id_time(e.id)) as minute, e.kind, e.op, e.table_id,
      count(*), sum(e.reads) as reads, min(e.at) as first_at, max(e.at) as last_at
    from (
      select c.run_id, c.id, c.at, case c.op when 'REVERT' then c.op else c.status end, c.op, null::integer, 0
      from basalt_guard.changes c where c.agent = me and c.id >= low and c.id < high
      union all
      select c.run_id, c.id, c.at, case c.op when 'REVERT' then 'RESTORED ROW' else 'ROW' end, null, r.table_id, 0
      from basalt_guard.changes c, lateral (select r.table_id from basalt_guard.row_changes r where r.change_id = c.id offset 0) r
      where with_rows and c.agent = me and c.id >= low and c.id < high
      union all
      select p.run_id, p.last_id, basalt_guard.id_time(p.last_id), 'READ', null, null, p.reads
      from basalt_guard.read_packs p where p.agent = me and p.last_id >= low and p.last_id < high
    ) e (run_id, id, at, kind, op, table_id, reads)
    group by 1, 2, 3, 4, 5
  ) t group by t.run_id, t.minute
$$;

-- The minutes whose tallies are right. Retention may have taken records from earlier ones.
create or replace function basalt_guard.tallied_span(me text) returns basalt_guard.span
language plpgsql stable as $$
declare
  since constant timestamptz := basalt_guard.minute_of(basalt_guard.records_kept_since()) + interval '1 minute';
  until constant timestamptz := greatest(since, basalt_guard.first_untallied_minute(me));
begin
  return (since, until, basalt_guard.first_id_at(since), basalt_guard.first_id_at(until))::basalt_guard.span;
end $$;

-- A record can arrive long after the time in its id. Null if nothing is tallied, or if a restore into
-- another cluster has made the snapshot meaningless.
create or replace function basalt_guard.first_untallied_minute(me text) returns timestamptz
language plpgsql stable set plan_cache_mode = force_custom_plan set enable_bitmapscan = on as $$
declare
  tallied basalt_guard.tallied_to;
  oldest bigint;
  newest constant bigint := pg_snapshot_xmax(pg_current_snapshot())::text::bigint;
begin
  select * into tallied from basalt_guard.tallied_to t
  where t.agent = me and t.cluster_id = (pg_control_system()).system_identifier and pg_snapshot_xmax(t.snapshot)::text::bigint <= newest;
  if not found then
    return null;
  end if;
  oldest := pg_snapshot_xmin(tallied.snapshot)::text::bigint;
  return least(tallied.minute, (
    with recent as materialized (
      select c.agent, c.id, c.xact, c.xmin as stored_by from basalt_guard.changes c where c.xact between oldest and newest
      union all
      select p.agent, p.last_id, p.xact, p.xmin from basalt_guard.read_packs p where p.xact between oldest and newest
    )
    select basalt_guard.minute_of(basalt_guard.id_time((
      select n.id from recent n
      where n.agent = me and n.id < (select basalt_guard.first_id_at(tallied.minute))
        and not pg_visible_in_snapshot(n.xact::text::xid8, tallied.snapshot)
        -- A restored record names a transaction of the old cluster, which may come after the one that restored it.
        and age(n.stored_by) <= age(n.xact::text::xid8::xid)
      order by n.id limit 1)))));
end $$;

-- Counts the minutes that have ended, and again those that a late record belongs to.
create or replace function basalt.tally() returns void
language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off set plan_cache_mode = force_custom_plan as $$
declare
  me constant text := basalt_guard.current_agent();
  until constant timestamptz := basalt_guard.minute_of(now());
  taken pg_snapshot;
  kept basalt_guard.span;
begin
  -- A snapshot may take its own transaction for ended, and so hide what that goes on to write.
  if pg_current_xact_id_if_assigned() is not null or not pg_try_advisory_xact_lock(hashtextextended('basalt.tally ' || me, 0)) then
    return;
  end if;
  taken := pg_current_snapshot();
  kept := basalt_guard.tallied_span(me);
  insert into basalt_guard.tallied_to values (me, until, taken, (pg_control_system()).system_identifier)
  on conflict (agent) do update set minute = excluded.minute, snapshot = excluded.snapshot, cluster_id = excluded.cluster_id;

  delete from basalt_guard.run_tallies t where t.ctid = any (array(
    select o.ctid from (select ctid, agent from basalt_guard.run_tallies where minute < kept.since or minute >= kept.until offset 0) o
    where o.agent = me));
  delete from basalt_guard.agent_tallies t where t.agent = me and t.minute < kept.since;
  delete from basalt_guard.agent_tallies t where t.agent = me and t.minute >= kept.until;
  with counted as (
    insert into basalt_guard.run_tallies
    select * from basalt_guard.count_records(me, kept.high, basalt_guard.first_id_at(until), true) returning *
  )
  insert into basalt_guard.agent_tallies
  select me, c.minute,
    sum(c.reads) filter (where first), sum(c.writes + c.undos) filter (where first),
    sum(c.holds) filter (where first), sum(c.refusals) filter (where first),
    array_agg(distinct e.op) filter (where e.op is not null), array_agg(distinct e.table_id) filter (where e.table_id is not null)
  from counted c left join lateral unnest(c.ops, c.table_ids) with ordinality e (op, table_id, nth) on true,
    lateral (select coalesce(e.nth, 1) = 1) once (first)
  group by c.minute;
end $$;

-- The tallied minutes that may hold a change of the wanted operations and table.
create or replace function basalt_guard.minutes_to_search(
  me text, wanted basalt_guard.change_filter, table_ids integer[], kept basalt_guard.span
) returns table (minute timestamptz, low uuid, high uuid) language sql stable as $$
  select t.minute, ids.low, ids.high
  from basalt_guard.agent_tallies t,
    lateral (select basalt_guard.first_id_at(t.minute), basalt_guard.first_id_at(t.minute + interval '1 minute')) ids (low, high)
  where t.agent = me and t.minute >= greatest(kept.since, basalt_guard.minute_of(basalt_guard.id_time(wanted.low)))
    and t.minute < kept.until and t.minute <= basalt_guard.id_time(wanted.high)
    and (coalesce(cardinality(wanted.ops), 0) = 0 or t.ops && wanted.ops)
    and (wanted."table" is null or t.table_ids && minutes_to_search.table_ids or t.holds + t.refusals > 0 and exists (
      select from basalt_guard.table_mentions m
      where m.agent = me and m.name = wanted."table" and not m.packed and m.id >= ids.low and m.id < ids.high offset 0))
$$;

-- A bucket is whole minutes, the first of which is the one that `since` falls in.
create or replace function basalt.activity(since timestamptz, bucket_seconds integer) returns jsonb
language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off set plan_cache_mode = force_custom_plan as $$
declare
  me constant text := basalt_guard.current_agent();
  start constant timestamptz := basalt_guard.minute_of(since);
  low constant uuid := basalt_guard.first_id_at(start);
  bucket constant interval := make_interval(mins => greatest(bucket_seconds / 60, 1));
  kept constant basalt_guard.span := basalt_guard.tallied_span(me);
begin
  return to_jsonb(array(
    select jsonb_build_object(
      'at', basalt_guard.json_time(date_bin(bucket, m.minute, start)),
      'reads', sum(m.reads), 'writes', sum(m.writes), 'holds', sum(m.holds), 'refusals', sum(m.refusals))
    from (
      select t.minute, t.reads, t.writes, t.holds, t.refusals from basalt_guard.agent_tallies t
      where t.agent = me and t.minute >= greatest(start, kept.since) and t.minute < kept.until
      union all
      select c.minute, c.reads, c.writes + c.undos, c.holds, c.refusals
      from (values (low, kept.low), (greatest(low, kept.high), basalt_guard.last_id())) rest (low, high),
        basalt_guard.count_records(me, rest.low, rest.high, false) c
    ) m
    group by date_bin(bucket, m.minute, start) order by date_bin(bucket, m.minute, start)));
end $$;
