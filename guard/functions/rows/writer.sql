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

-- Compares with the primary key's own operators, so that its index is used whatever the search path.
create or replace function basalt_guard.key_match_sql(shape basalt_guard.shapes, alias text, key_sql text) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
  select string_agg(
    format('%s.%I operator(%s.%s) (%s)[%s]::%s', alias, shape.columns[k.place],
      o.oprnamespace::regnamespace, o.oprname, key_sql, k.nth, shape.types[k.place]),
    ' and ' order by k.nth)
  from unnest(shape.key_positions) with ordinality k (place, nth)
  join pg_index i on i.indrelid = shape.relid and i.indisprimary
  join pg_opclass c on c.oid = i.indclass[k.nth - 1]
  join pg_amop m on m.amopfamily = c.opcfamily and m.amoplefttype = c.opcintype and m.amoprighttype = c.opcintype
  join pg_operator o on o.oid = m.amopopr and o.oprname = '='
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
      string_agg(format('w.image[%s]::%s', place, shape.types[place]), ', ')
    from unnest(places) place
  ) c (names, cells)
$$;
