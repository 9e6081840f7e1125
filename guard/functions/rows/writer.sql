-- Writes images back into a table: for undo with the guard's rights, for a held transaction with the agent's.

-- ONLY keeps a write out of inheritance children, which are guarded as tables of their own.
create or replace function basalt_guard.table_sql(table_id integer) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
  select case when c.relkind = 'p' then '' else 'only ' end || basalt_guard.qualified_name(c.oid)
  from pg_class c where c.oid = basalt_guard.relation_of(table_id)
$$;

-- The image of the row `alias`. Run it under the settings of basalt.exact_text.
create or replace function basalt_guard.image_sql(shape basalt_guard.shapes, alias text) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
  select format('array[%s]::text[]', string_agg(
    case
      when c.generated = 'v' then 'null'
      when c.base_type in ('smallint', 'integer', 'bigint', 'text', 'character varying', 'uuid', 'numeric')
        then format('%s.%I::text collate "default"', alias, c.name)
      -- IS NULL would also be true of a composite whose fields are all null.
      else format('case when num_nulls(%1$s.%2$I) = 0 then concat(%1$s.%2$I) end collate "default"', alias, c.name)
    end, ', ' order by c.place))
  from basalt_guard.column_facts(shape.id) c
$$;

-- A column's type by the name that it has today, for a shape that is the table's current one.
create or replace function basalt_guard.type_sql(shape basalt_guard.shapes, place integer) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
  select format_type((shape.layout[place]).type, (shape.layout[place]).modifier)
$$;

-- Compares a column of the row `alias` with a cell. Both go without their domains, which an enum's
-- operators do not take, and under the column's collation, which is that of its indexes.
create or replace function basalt_guard.comparison_sql(
  alias text, relid oid, attnum smallint, operator oid, cell_sql text, cell_type oid, cell_first boolean default false
) returns text language sql stable set search_path = pg_catalog, pg_temp as $$
  select format(case when cell_first then '%4$s operator(%2$s.%3$s) %1$s' else '%1$s operator(%2$s.%3$s) %4$s' end,
    format('%s.%I::%s', alias, a.attname, format_type(basalt_guard.base_type(a.atttypid), -1))
      || coalesce(' collate ' || nullif(a.attcollation, 0)::regcollation::text, ''),
    o.oprnamespace::regnamespace, o.oprname, format('%s::%s', cell_sql, format_type(basalt_guard.base_type(cell_type), -1)))
  from pg_attribute a, pg_operator o where a.attrelid = relid and a.attnum = comparison_sql.attnum and o.oid = operator
$$;

-- Compares with the primary key's own operators, so that its index is used whatever the search path.
-- In a table with no key, `key_sql` is an address from locate_rows.
create or replace function basalt_guard.key_match_sql(shape basalt_guard.shapes, alias text, key_sql text) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
  select case when shape.key_positions = '{}' then format(
    '%1$s.tableoid operator(pg_catalog.=) (%2$s)[1]::pg_catalog.oid and %1$s.ctid operator(pg_catalog.=) (%2$s)[2]::pg_catalog.tid',
    alias, key_sql)
  else (
    select string_agg(basalt_guard.comparison_sql(alias, shape.relid, shape.attnums[k.place], o.oid,
      format('(%s)[%s]', key_sql, k.nth), (shape.layout[k.place]).type), ' and ' order by k.nth)
    from unnest(shape.key_positions) with ordinality k (place, nth)
    join pg_index i on i.indrelid = shape.relid and i.indisprimary
    join pg_opclass c on c.oid = i.indclass[k.nth - 1]
    join pg_amop m on m.amopfamily = c.opcfamily and m.amoplefttype = c.opcintype and m.amoprighttype = c.opcintype
    join pg_operator o on o.oid = m.amopopr and o.oprname = '=') end
$$;

-- A query for the image of the row with a given key.
create or replace function basalt_guard.live_image_sql(shape basalt_guard.shapes, key_sql text) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
  select format('select %s from %s t where %s', basalt_guard.image_sql(shape, 't'),
    basalt_guard.table_sql(shape.table_id), basalt_guard.key_match_sql(shape, 't', key_sql))
$$;

-- In a table with no key, finds and locks another row for each of the images, which are given as text.
-- Rows with equal images cannot be told apart, so any of them will do. This reads the whole table.
create or replace function basalt_guard.locate_rows(shape basalt_guard.shapes, images text[])
returns setof basalt_guard.located_row
language plpgsql set search_path = pg_catalog, pg_temp set enable_nestloop = off as $$
begin
  if array_remove(images, null) = '{}' then
    return;
  end if;
  return query execute format($sql$
    with wanted as (
      select turn, image, row_number() over (partition by image collate "C" order by turn) twin
      from unnest($1) with ordinality given (image, turn)
    ), found as (
      select address, image, row_number() over (partition by image collate "C" order by address collate "C") twin
      from (select array[t.tableoid::text, t.ctid::text] address, %s::text image from %s t offset 0) t
      where image in (select unnest($1))
    ), paired as materialized (select turn, address, image from wanted join found using (image, twin))
    select p.turn, p.address from paired p where p.image = (%s for no key update)::text
    $sql$, basalt_guard.image_sql(shape, 't'), basalt_guard.table_sql(shape.table_id), basalt_guard.live_image_sql(shape, 'p.address'))
  using images;
end
$$;

-- The places of the columns that a statement can give a value to.
create or replace function basalt_guard.settable_places(shape_id integer, op text) returns integer[]
language sql stable set search_path = pg_catalog, pg_temp as $$
  select array(
    select c.place from basalt_guard.column_facts(shape_id) c
    where c.generated = '' and (op = 'INSERT' or c.identity <> 'a') order by c.place)
$$;

-- One statement that writes each row of `source`, a FROM item `w` with the columns `key` and `image`.
create or replace function basalt_guard.write_sql(shape basalt_guard.shapes, op text, places integer[], source text)
returns text language sql stable set search_path = pg_catalog, pg_temp as $$
  select case op
    when 'INSERT' then format('insert into %s as t %s overriding system value select %s from %s',
      basalt_guard.qualified_name(shape.relid), '(' || c.names || ')', c.cells, source)
    when 'UPDATE' then format('update %s t set (%s) = row(%s) from %s where %s',
      basalt_guard.table_sql(shape.table_id), c.names, c.cells, source, basalt_guard.key_match_sql(shape, 't', 'w.key'))
    when 'DELETE' then format('delete from %s t using %s where %s',
      basalt_guard.table_sql(shape.table_id), source, basalt_guard.key_match_sql(shape, 't', 'w.key'))
  end
  from (
    select string_agg(quote_ident(shape.columns[place]), ', '),
      string_agg(format('w.image[%s]::%s', place, basalt_guard.type_sql(shape, place)), ', ')
    from unnest(places) place
  ) c (names, cells)
$$;
