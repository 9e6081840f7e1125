-- Retention. The periods are fixed here because any agent may call this: it must not choose them.

create or replace function basalt_guard.values_kept_since() returns timestamptz
language sql stable as $$
  select now() - interval '30 days'
$$;

create or replace function basalt_guard.records_kept_since() returns timestamptz
language sql stable as $$
  select now() - interval '1 year'
$$;

-- Works in short transactions, so as to hold up nothing. True when it should be called again.
create or replace function basalt.prune() returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
  me constant text := basalt_guard.current_agent();
  share constant integer := 5000;
  values_before constant timestamptz := basalt_guard.values_kept_since();
  records_before constant timestamptz := basalt_guard.records_kept_since();
begin
  if greatest(
    basalt_guard.prune_values(me, values_before, share),
    basalt_guard.prune_versions(me, values_before, share),
    basalt_guard.prune_changes(me, records_before, share),
    basalt_guard.prune_reads(me, records_before, share)) >= share
  then
    return true;
  end if;
  perform basalt_guard.prune_holds(me, values_before, records_before);
  perform basalt_guard.prune_reverts(me, values_before, records_before);
  perform basalt_guard.prune_requests();
  -- The newest of the old seals stays, for the chain to start from.
  delete from basalt_guard.seals s where s.agent = me and s.number < coalesce(
    (select k.number - 1 from basalt_guard.seals k where k.agent = me and k.sealed_at >= records_before order by k.number limit 1),
    (select max(k.number) from basalt_guard.seals k where k.agent = me));
  delete from basalt_guard.spool_segments s where s.agent = me and s.created_at < records_before;
  return false;
end $$;

-- An id's time is the engine's word and `at` is the server's, so both must be old.
create or replace function basalt_guard.prune_values(me text, before timestamptz, share integer) returns integer
language plpgsql as $$
declare
  ids constant uuid[] := array(
    select c.id from basalt_guard.changes c
    where c.agent = me and c.id < basalt_guard.first_id_at(prune_values.before - interval '1 hour') and c.at < prune_values.before
      and c.id > coalesce((select p.change_id from basalt_guard.pruned_to p where p.agent = me), '00000000-0000-0000-0000-000000000000')
    order by c.id limit share);
begin
  if ids <> '{}' then
    update basalt_guard.row_changes r set before = null, after = null, pruned = true where r.change_id = any (ids);
    update basalt_guard.changes c set params = null where c.id = any (ids) and c.params is not null;
    insert into basalt_guard.pruned_to values (me, ids[cardinality(ids)])
    on conflict (agent) do update set change_id = excluded.change_id;
  end if;
  return cardinality(ids);
end $$;

-- Versions hold keys, so they go with the row values, once their run has not read for as long.
create or replace function basalt_guard.prune_versions(me text, before timestamptz, share integer) returns integer
language plpgsql as $$
declare
  old constant uuid := basalt_guard.first_id_at(before);
  idle constant uuid[] := array(
    select v.run_id from (
      select b.run_id from basalt_guard.version_batches b where b.agent = me and b.run_id < old
      union
      select i.run_id from basalt_guard.version_index i where i.agent = me and i.run_id < old
    ) v
    where not exists (select from basalt_guard.read_packs p where p.agent = me and p.run_id = v.run_id and p.last_id >= old)
    limit share);
begin
  delete from basalt_guard.version_batches b where b.agent = me and b.run_id = any (idle);
  delete from basalt_guard.version_index i where i.agent = me and i.run_id = any (idle);
  return cardinality(idle);
end $$;

create or replace function basalt_guard.prune_changes(me text, before timestamptz, share integer) returns integer
language plpgsql as $$
declare
  ids constant uuid[] := array(
    select c.id from basalt_guard.changes c
    where c.agent = me and c.id < basalt_guard.first_id_at(prune_changes.before) and c.at < prune_changes.before
    order by c.id limit share);
begin
  delete from basalt_guard.row_changes r where r.change_id = any (ids);
  delete from basalt_guard.table_mentions m where m.id = any (ids) and m.agent = me and not m.packed;
  delete from basalt_guard.changes c where c.id = any (ids);
  return cardinality(ids);
end $$;

-- Also the runs that have no record left.
create or replace function basalt_guard.prune_reads(me text, before timestamptz, share integer) returns integer
language plpgsql as $$
declare
  old constant uuid := basalt_guard.first_id_at(before);
  packs constant uuid[] := array(select p.last_id from basalt_guard.read_packs p where p.agent = me and p.last_id < old limit share);
  runs uuid[];
begin
  delete from basalt_guard.read_packs p where p.agent = me and p.last_id = any (packs);
  delete from basalt_guard.table_mentions m where m.id = any (packs) and m.agent = me and m.packed;
  delete from basalt_guard.read_ends e where e.agent = me and e.id < old;
  runs := array(
    select r.id from basalt_guard.runs r
    where r.agent = me and r.id < old
      and not exists (select from basalt_guard.changes c where c.agent = me and c.run_id = r.id)
      and not exists (select from basalt_guard.read_packs p where p.agent = me and p.run_id = r.id)
    limit share);
  delete from basalt_guard.runs r where r.agent = me and r.id = any (runs);
  return greatest(cardinality(packs), cardinality(runs));
end $$;
