-- Finds reads in their packs.

-- Walks the packs in the page's order, and stops when no later one can hold a read of the page.
create or replace function basalt_guard.find_reads(me text, wanted basalt_guard.change_filter, ascending boolean, max integer)
returns jsonb language plpgsql set enable_bitmapscan = off as $$
declare
  pack_span constant interval := interval '1.001 s';
  low uuid := wanted.low;
  high uuid := wanted.high;
  pack basalt_guard.read_packs;
  page basalt_guard.packed_read[] := '{}'::basalt_guard.packed_read[];
begin
  if wanted.key is not null or cardinality(wanted.ops) > 0 and 'SELECT' <> all (wanted.ops)
    or cardinality(wanted.statuses) > 0 and 'APPLIED' <> all (wanted.statuses)
  then
    return '[]'::jsonb;
  end if;
  if wanted.change_id is not null then
    low := greatest(low, basalt_guard.first_id_at(basalt_guard.id_time(wanted.change_id) - pack_span));
    high := least(high, basalt_guard.first_id_at(basalt_guard.id_time(wanted.change_id) + pack_span));
  end if;
  for pack in execute format(
    'select p.* from %s walked, lateral (select * from basalt_guard.read_packs p where p.agent = $1 and p.last_id = walked.id offset 0) p
     where walked.id > $3 and walked.id < $4 and ($5 is null or $2 is null or basalt_guard.is_mentioned($1, $5, true, walked.id))
     order by walked.id %s',
    case when wanted."table" is not null and wanted.run_id is null
      then '(select m.id from basalt_guard.table_mentions m where m.agent = $1 and m.name = $5 and m.packed)'
      else '(select p.last_id as id from basalt_guard.read_packs p where p.agent = $1 and ($2 is null or p.run_id = $2))'
    end,
    case when ascending then 'asc' else 'desc' end)
    using me, wanted.run_id, low, basalt_guard.first_id_at(basalt_guard.id_time(high) + pack_span), wanted."table"
  loop
    exit when pack.last_id <= low or basalt_guard.id_time(pack.last_id) > basalt_guard.id_time(high) + pack_span;
    continue when pack.first_id >= high;
    page := array(
      select r from (select * from unnest(page) union all select * from basalt_guard.unpack_reads(pack, wanted, low, high)) u,
        lateral (select (u.id, u.run_id, u.line)::basalt_guard.packed_read) typed (r)
      order by case when ascending then u.id end, u.id desc limit max);
    if cardinality(page) = max and ascending then
      high := (page[max]).id;
    elsif cardinality(page) = max then
      low := (page[max]).id;
    end if;
  end loop;
  return to_jsonb(array(
    select jsonb_build_object(
      'id', r.id, 'at', basalt_guard.json_time(basalt_guard.id_time(r.id)), 'actor', basalt_guard.show_actor(me, r.run_id),
      'line', r.line, 'rows', e.rows, 'durationMs', e.duration_ms)
    from unnest(page) r left join basalt_guard.read_ends e on e.agent = me and e.id = r.id));
end $$;

-- An agent with its database password can store any text as a pack, so nothing here may fail on one.
create or replace function basalt_guard.unpack_reads(pack basalt_guard.read_packs, wanted basalt_guard.change_filter, low uuid, high uuid)
returns setof basalt_guard.packed_read language sql stable as $$
  select case when l.id ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then l.id::uuid else pack.last_id end, pack.run_id, l.line
  from (select substr(line, 3, 36) as id, line from string_to_table(pack.lines collate "C", E'\n') line) l
  where l.id > low::text and l.id < high::text and l.id = coalesce(wanted.change_id::text, l.id)
    -- The tables are the line's last array.
    and (wanted."table" is null or exists (
      select from string_to_table(left(split_part(l.line, '],["', -1), -3), '","') t
      where basalt_guard.is_named(replace(t, E'\\"', '"'), wanted."table")))
$$;
