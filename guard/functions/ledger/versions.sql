-- Which version of a row a run last read: what the stale-read check compares with.

-- Null if the run never read the row. The setting is what the write's stamp carried: versions still
-- in the spool, a newline, then those that the transaction's snapshot may not show.
-- Only the guard's own functions call this, under their search path; a SET clause would slow each write.
create or replace function basalt_guard.read_version(agent text, run_id uuid, relid oid, key text[], ignoring text[] default '{}')
returns text language plpgsql stable as $$
declare
  versions constant text := current_setting('basalt.versions');
  needle constant text := concat(E'\t', relid, array_to_json(key), '=');
  version text;
begin
  if versions <> E'\n' then
    version := basalt_guard.find_version(
      case current_setting('transaction_isolation') when 'read committed' then split_part(versions, E'\n', 1) else versions end,
      needle, ignoring);
    if version is not null then
      return version;
    end if;
  end if;
  return coalesce(
    (select basalt_guard.find_version(b.versions, needle, ignoring) from basalt_guard.version_batches b
     where b.agent = read_version.agent and b.run_id = read_version.run_id and strpos(b.versions collate "C", needle) > 0
       and (ignoring = '{}' or basalt_guard.find_version(b.versions, needle, ignoring) is not null)
     order by b.seq desc limit 1),
    (select i.version from basalt_guard.version_index i
     where i.agent = read_version.agent and i.run_id = read_version.run_id
       and i.row_hash = hashtextextended(needle collate "C", 0) and i.version <> all (ignoring)
     order by i.seq desc limit 1));
end $$;

create or replace function basalt_guard.find_version(versions text, needle text, ignoring text[]) returns text
language plpgsql immutable as $$
declare
  ignored text;
begin
  foreach ignored in array ignoring loop
    versions := replace(versions collate "C", needle || ignored || ';', '');
  end loop;
  return nullif(split_part(split_part(versions collate "C", needle, 2), ';', 1), '');
end $$;

-- How much text `read_version` would search for this run, each batch counting as `batch_weight` more;
-- null if the agent has no such run.
create or replace function basalt.run_backlog(run uuid, batch_weight integer) returns bigint
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off as $$
declare
  me constant text := basalt_guard.current_agent();
begin
  if not basalt_guard.has_run(me, run) then
    return null;
  end if;
  return (select coalesce(sum(octet_length(b.versions) + batch_weight), 0)
          from basalt_guard.version_batches b where b.agent = me and b.run_id = run);
end $$;

create or replace function basalt.index_versions(run uuid) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set work_mem = '64MB' as $$
declare
  me constant text := basalt_guard.current_agent();
  -- More than a batch can hold, so that a place within one orders below the batch's number.
  places constant bigint := 1 << 24;
begin
  with taken as (
    delete from basalt_guard.version_batches b where b.agent = me and b.run_id = run returning b.seq, b.versions
  ), seen as (
    select t.seq * places - v.place as seq, v.entry, split_part(v.entry, '=', -1) as tail
    from taken t, string_to_table(t.versions collate "C", E'\t') with ordinality v(entry, place)
    where v.entry <> ''
  )
  insert into basalt_guard.version_index (agent, run_id, row_hash, seq, version)
  select me, run, hashtextextended(E'\t' || left(s.entry, -length(s.tail)) collate "C", 0), max(s.seq), rtrim(s.tail, ';')
  from seen s
  group by s.entry, s.tail
  order by 3;
  insert into basalt_guard.version_batches (agent, run_id, versions) values (me, run, '');
end $$;
