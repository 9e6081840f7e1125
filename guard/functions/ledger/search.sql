-- Finds the writes, holds and refusals that a filter asks for.

create or replace function basalt_guard.find_changes(me text, wanted basalt_guard.change_filter, ascending boolean, max integer)
returns jsonb language plpgsql as $$
declare
  table_ids constant integer[] := basalt_guard.tables_named(wanted."table");
  stored_key constant text[] := basalt_guard.key_as_stored(table_ids, wanted.key);
  listed constant uuid[] := basalt_guard.list_changes(me, wanted, table_ids, stored_key);
  any_status constant boolean := coalesce(cardinality(wanted.statuses), 0) = 0;
  -- REFUSED takes in every record that was not applied.
  statuses constant text[] := case when any_status then '{APPLIED,REVERTED,REFUSED}' else wanted.statuses end;
  sifts_applied constant boolean := ('APPLIED' = any (statuses)) <> ('REVERTED' = any (statuses));
  undone uuid[];
  kept basalt_guard.span;
  query text;
  change basalt_guard.changes;
  shown jsonb;
  page jsonb[] := '{}'::jsonb[];
begin
  if sifts_applied and 'REVERTED' = any (statuses) then
    undone := array(select u.change_id from basalt_guard.reverted_changes u where u.change_id > wanted.low and u.change_id < wanted.high);
  end if;
  -- With no index to lead to the records, the tallies say which minutes to skip.
  if listed is null and wanted.run_id is null and wanted.change_id is null and 'APPLIED' = any (statuses)
    and (wanted."table" is not null or cardinality(wanted.ops) > 0)
  then
    kept := basalt_guard.tallied_span(me);
  end if;
  <<search>>
  foreach query in array basalt_guard.search_queries(ascending, kept.since is not null) loop
    -- Planned for each call, since each filter calls for another index. The limit keeps a long run from being sorted.
    for change in execute query
      using me, wanted, table_ids, listed, statuses, undone, case when any_status and listed is null then max end, kept
    loop
      -- Showing a record costs far more than this test.
      continue when sifts_applied and change.status = 'APPLIED' and (basalt_guard.reverted_by(change.id) is null) <> ('APPLIED' = any (statuses));
      shown := basalt_guard.show_change(change, table_ids, stored_key, wanted.all_rows);
      continue when not any_status and shown ->> 'status' <> all (statuses);
      continue when wanted.key is not null and shown -> 'rowChanges' = '[]';
      page := page || shown;
      exit search when cardinality(page) >= max;
    end loop;
  end loop;
  return to_jsonb(page);
end $$;

-- The changes of the wanted row or table. Null for a table with so many that it is better to walk the ledger in order.
create or replace function basalt_guard.list_changes(me text, wanted basalt_guard.change_filter, table_ids integer[], stored_key text[])
returns uuid[] language plpgsql stable as $$
declare
  few constant integer := 10000;
  listed uuid[];
begin
  if wanted.key is not null then
    return array(select r.change_id from basalt_guard.row_changes r where r.table_id = any (table_ids) and r.key = stored_key);
  elsif wanted."table" is not null then
    listed := array(
      select r.change_id from basalt_guard.row_changes r
      where r.table_id = any (table_ids) and (coalesce(cardinality(wanted.statuses), 0) = 0 or wanted.statuses && '{APPLIED,REVERTED}')
      union all
      select m.id from basalt_guard.table_mentions m where m.agent = me and m.name = wanted."table" and not m.packed
      limit few + 1);
  end if;
  return case when cardinality(listed) <= few then listed end;
end $$;

-- What `find_changes` runs, in this order. Each query reads ranges of ids, one after another.
create or replace function basalt_guard.search_queries(ascending boolean, by_minute boolean) returns text[]
language sql immutable as $$
  select array(
    select format($query$
      select c.* from (%s) ids (low, high), lateral (
        select * from basalt_guard.changes c
        where c.agent = $1 and c.id >= ids.low and c.id < ids.high and c.id > ($2).low and c.id < ($2).high
          and (($2).run_id is null or c.run_id = ($2).run_id)
          and (($2).change_id is null or c.id = ($2).change_id)
          and (coalesce(cardinality(($2).ops), 0) = 0 or c.op = any (($2).ops))
          and ('APPLIED' = any ($5) and ('REFUSED' = any ($5) or c.status <> 'REFUSED') or $6 is not null and c.id = any ($6)
            or 'REFUSED' = any ($5) and c.status <> 'APPLIED'
            or $5 && '{APPROVAL_PENDING,APPROVAL_EXPIRED}' and c.status = 'APPROVAL_PENDING')
          and case
            when ($2)."table" is null then true
            when $4 is not null then c.id = any ($4)
            when c.status <> 'APPLIED' then basalt_guard.is_mentioned($1, ($2)."table", false, c.id)
            else exists (select from basalt_guard.row_changes r where r.change_id = c.id and r.table_id = any ($3) offset 0)
          end
        order by c.id %s limit $7
      ) c$query$, ranges, direction)
    from (select case when ascending then 'asc' else 'desc' end) sorted (direction),
      unnest(case when by_minute then array[
        'select ($2).low, ($8).low',
        'select m.low, m.high from basalt_guard.minutes_to_search($1, $2, $3, $8) m order by m.minute ' || direction || ' offset 0',
        'select ($8).high, ($2).high']
      else array['select ($2).low, ($2).high'] end) with ordinality part (ranges, nth)
    order by case when ascending then nth else -nth end)
$$;

create or replace function basalt_guard.is_mentioned(me text, table_name text, in_pack boolean, record_id uuid) returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from basalt_guard.table_mentions m where m.agent = me and m.name = table_name and m.packed = in_pack and m.id = record_id);
end $$;

create or replace function basalt_guard.is_named(qualified text, name text) returns boolean
language sql immutable as $$
  select qualified = name or right(qualified, length(name) + 1) = '.' || name
    or right(qualified, length(quote_ident(name)) + 1) = '.' || quote_ident(name)
$$;

create or replace function basalt_guard.tables_named(name text) returns integer[]
language sql stable strict as $$
  select array(
    select g.id from basalt_guard.guarded_tables g
    left join pg_class c on c.oid = g.relation
    where basalt_guard.is_named(g.name, tables_named.name)
      or basalt_guard.is_named(format('%s.%I', c.relnamespace::regnamespace, coalesce(c.relname, '')), tables_named.name))
$$;

-- A key is given as one value, as an array in the key's order, or as an object of its columns.
create or replace function basalt_guard.key_as_stored(table_ids integer[], key jsonb) returns text[]
language sql stable strict as $$
  select case jsonb_typeof(key)
    when 'array' then array(select jsonb_array_elements_text(key))
    when 'object' then (
      select array(select key ->> s.columns[k.place] from unnest(s.key_positions) with ordinality k (place, nth) order by k.nth)
      from basalt_guard.shapes s where s.table_id = any (table_ids) order by s.id desc limit 1)
    else array[key #>> '{}']
  end
$$;
