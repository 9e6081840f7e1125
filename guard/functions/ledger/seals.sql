-- A hash chain over an agent's records. The engine keeps its head outside the database, so that
-- even the owner of these tables cannot edit or remove a sealed record unnoticed.

-- Digests of the changes, packs of reads and runs that have these ids.
create or replace function basalt_guard.record_digests(me text, ids uuid[])
returns table (id uuid, at timestamptz, digest bytea, value_digest bytea, pruned boolean)
language sql stable set timezone = 'UTC' set datestyle = 'ISO, YMD' set bytea_output = 'hex' as $$
  select c.id, c.at,
    sha256(convert_to((c.id, c.run_id, c.at, c.stamped, c.op, c.status, c.intent, c.statement, c.approval_id, c.allowance_id,
      c.revert_id, c.tables, c.reason, w.facts)::text, 'UTF8')),
    sha256(convert_to((c.params, w.images)::text, 'UTF8')),
    c.params is null and w.pruned is not false
  from basalt_guard.changes c, lateral (
    select string_agg((r.seq, r.table_id, r.shape_id, r.op, r.origin, r.key, r.old_key, r.blind)::text, '' order by r.seq) as facts,
      string_agg(sha256(convert_to((r.before, r.after)::text, 'UTF8')), '' order by r.seq) as images,
      bool_and(r.before is null and r.after is null) as pruned
    from basalt_guard.row_changes r where r.change_id = c.id) w
  where c.agent = me and c.id = any (ids)
  union all
  select p.last_id, basalt_guard.id_time(p.last_id), sha256(convert_to(concat(p.run_id, p.first_id, p.reads, p.lines), 'UTF8')), '', false
  from basalt_guard.read_packs p where p.agent = me and p.last_id = any (ids)
  union all
  select r.id, r.started_at, sha256(convert_to((r.id, r.task_id, r.intent, r.started_at)::text, 'UTF8')), '', false
  from basalt_guard.runs r where r.agent = me and r.id = any (ids)
$$;

create or replace function basalt_guard.seal_hash(previous bytea, seal basalt_guard.seals) returns bytea
language sql stable as $$
  select sha256(coalesce(previous, '') || int8send(seal.number) || timestamptz_send(seal.sealed_at) || array_send(seal.record_ids)
    || array_send(seal.record_times) || array_send(seal.record_digests) || array_send(seal.value_digests))
$$;

-- The records that `taken` sees and `previous` did not. After a restore into another cluster the old
-- snapshot lies in the future; then all that this cluster has written counts as new.
create or replace function basalt_guard.unsealed_records(me text, previous pg_snapshot, taken pg_snapshot) returns setof uuid
language plpgsql stable set plan_cache_mode = force_custom_plan as $$
declare
  since constant pg_snapshot := case when pg_snapshot_xmax(previous) <= pg_snapshot_xmax(taken) then previous else '1:1:' end;
  oldest constant bigint := pg_snapshot_xmin(since)::text::bigint;
begin
  return query
    with recent as materialized (
      select c.agent, c.id, c.xact from basalt_guard.changes c where c.xact >= oldest
      union all
      select p.agent, p.last_id, p.xact from basalt_guard.read_packs p where p.xact >= oldest
      union all
      select r.agent, r.id, r.xact from basalt_guard.runs r where r.xact >= oldest
    )
    select distinct n.id from recent n
    where n.agent = me and pg_visible_in_snapshot(n.xact::text::xid8, taken) and not pg_visible_in_snapshot(n.xact::text::xid8, since)
    order by n.id;
end $$;

-- Seals what is new. `known` is the head that the caller kept, as {number, hash}; the result is the
-- head to keep now, which stays `known` if the chain no longer passes through it.
create or replace function basalt.seal(known jsonb) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
  me constant text := basalt_guard.current_agent();
  records_per_seal constant integer := 10000;
  taken pg_snapshot;
  seal basalt_guard.seals;
  ids uuid[];
begin
  -- A snapshot can count its own transaction as finished, so no seal would take what that wrote later.
  if pg_current_xact_id_if_assigned() is not null or known is not null and not basalt_guard.chain_has(me, known)
    or not pg_try_advisory_xact_lock(hashtextextended('basalt.seal ' || me, 0))
  then
    return known;
  end if;
  taken := pg_current_snapshot();
  select * into seal from basalt_guard.seals s where s.agent = me order by s.number desc limit 1;
  for ids in
    select array_agg(u.id) from basalt_guard.unsealed_records(me, seal.snapshot, taken) with ordinality u (id, nth)
    group by u.nth / records_per_seal order by u.nth / records_per_seal
  loop
    seal := basalt_guard.next_seal(me, seal, taken, ids);
    insert into basalt_guard.seals select (seal).*;
  end loop;
  if ids is not null then
    perform brin_summarize_new_values(index) from unnest(
      '{basalt_guard.changes_by_xact, basalt_guard.read_packs_by_xact, basalt_guard.runs_by_xact}'::regclass[]) index;
  end if;
  return case when seal.number is not null then jsonb_build_object('number', seal.number, 'hash', encode(seal.hash, 'hex')) end;
end $$;

create or replace function basalt_guard.next_seal(me text, previous basalt_guard.seals, taken pg_snapshot, ids uuid[])
returns basalt_guard.seals language plpgsql as $$
declare
  seal basalt_guard.seals;
begin
  select me, coalesce(previous.number, 0) + 1, now(), taken, coalesce(array_agg(d.id), '{}'), coalesce(array_agg(d.at), '{}'),
    coalesce(array_agg(d.digest), '{}'), coalesce(array_agg(d.value_digest), '{}'), ''::bytea
  into seal from basalt_guard.record_digests(me, ids) d;
  seal.hash := basalt_guard.seal_hash(previous.hash, seal);
  return seal;
end $$;

create or replace function basalt_guard.chain_has(me text, head jsonb) returns boolean
language sql stable as $$
  select exists (
    select from basalt_guard.seals s
    where s.agent = me and s.number = (head ->> 'number')::bigint and encode(s.hash, 'hex') = head ->> 'hash')
$$;

-- Checks every seal and record again. Returns how many records are sealed, and the first faults.
create or replace function basalt.verify_seals(known jsonb) returns jsonb
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
  me constant text := basalt_guard.current_agent();
  max_faults constant integer := 100;
  seal basalt_guard.seals;
  previous bytea;
  records bigint := 0;
  faults text[] := '{}'::text[];
begin
  if known is not null and not basalt_guard.chain_has(me, known) then
    faults := array[format('seal %s is gone or differs from the copy that the engine kept', known ->> 'number')];
  end if;
  for seal in select * from basalt_guard.seals s where s.agent = me order by s.number loop
    -- Retention leaves the chain starting at a seal that has itself expired.
    if seal.hash <> basalt_guard.seal_hash(previous, seal)
      and (previous is not null or seal.sealed_at >= basalt_guard.records_kept_since())
    then
      faults := faults || format('seal %s was edited, or the one before it was removed', seal.number);
    end if;
    previous := seal.hash;
    records := records + cardinality(seal.record_ids);
    faults := (faults || array(select basalt_guard.broken_records(seal)))[:max_faults];
  end loop;
  return jsonb_build_object('sealedRecords', records, 'faults', faults);
end $$;

create or replace function basalt_guard.broken_records(seal basalt_guard.seals) returns setof text
language sql stable as $$
  with today as materialized (select * from basalt_guard.record_digests(seal.agent, seal.record_ids))
  select format('record %s was %s', s.id, case when s.id in (select t.id from today t) then 'edited' else 'removed' end)
  from unnest(seal.record_ids, seal.record_times, seal.record_digests, seal.value_digests) s (id, at, digest, value_digest)
  left join today t on t.id = s.id and t.digest = s.digest
  where s.at >= basalt_guard.records_kept_since()
    and (t.value_digest = s.value_digest or t.pruned and s.at < basalt_guard.values_kept_since()) is not true
$$;
