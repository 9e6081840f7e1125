-- The structure of the relation with oid $1, less all that names a column or table which the current
-- role cannot read. It uses nothing of the guard, since the read-only mode runs it too.
with readable as materialized (
  select * from pg_catalog.pg_attribute
  where attrelid = $1::oid and attnum > 0 and not attisdropped
    and pg_catalog.has_column_privilege(attrelid, attnum, 'select')
),
constraints as materialized (
  select k.*,
    array(
      select a.attname
      from pg_catalog.unnest(k.conkey) with ordinality as part (attnum, place)
      join pg_catalog.pg_attribute a on a.attrelid = k.conrelid and a.attnum = part.attnum
      order by place) as columns,
    array(
      select a.attname
      from pg_catalog.unnest(k.confkey) with ordinality as part (attnum, place)
      join pg_catalog.pg_attribute a on a.attrelid = k.confrelid and a.attnum = part.attnum
      order by place) as referenced_columns,
    not exists (
      select from (
        select k.conrelid, pg_catalog.unnest(k.conkey)
        union all
        select k.confrelid, pg_catalog.unnest(k.confkey)
      ) as used (relation, attnum)
      where not coalesce(pg_catalog.has_column_privilege(used.relation, used.attnum, 'select'), false)
    ) as visible
  from pg_catalog.pg_constraint k
  -- There is no index on the table that a key refers to, but the key depends on that table's columns.
  where k.oid = any (array(
      select oid from pg_catalog.pg_constraint where conrelid = $1::oid
      union all
      select objid from (
        select classid, objid from pg_catalog.pg_depend
        where refclassid = 'pg_catalog.pg_class'::pg_catalog.regclass and refobjid = $1::oid offset 0) dependent
      where classid = 'pg_catalog.pg_constraint'::pg_catalog.regclass))
    and $1::oid in (k.conrelid, k.confrelid) and k.contype in ('p', 'u', 'c', 'f')
    -- A foreign key has a copy for each partition on either side.
    and (k.contype <> 'f' or k.conparentid = 0)
),
foreign_keys as (
  select k.conname, k.conrelid, k.confrelid, pg_catalog.json_build_object(
    'name', k.conname,
    'from', pg_catalog.json_build_array(fs.nspname, f.relname, pg_catalog.format('%I.%I', fs.nspname, f.relname)),
    'columns', k.columns,
    'to', pg_catalog.json_build_array(ts.nspname, t.relname, pg_catalog.format('%I.%I', ts.nspname, t.relname)),
    'referencedColumns', k.referenced_columns,
    'onDelete', case k.confdeltype
      when 'c' then 'CASCADE' when 'n' then 'SET NULL' when 'd' then 'SET DEFAULT'
      when 'r' then 'RESTRICT' else 'NO ACTION' end) as entry
  from constraints k
  join pg_catalog.pg_class f on f.oid = k.conrelid
  join pg_catalog.pg_namespace fs on fs.oid = f.relnamespace
  join pg_catalog.pg_class t on t.oid = k.confrelid
  join pg_catalog.pg_namespace ts on ts.oid = t.relnamespace
  where k.visible
    and pg_catalog.has_schema_privilege(fs.oid, 'usage') and pg_catalog.has_schema_privilege(ts.oid, 'usage')
),
storage as (
  -- Before its first ANALYZE a table has only the running count of the statistics system.
  select c.oid, coalesce(nullif(c.reltuples, -1)::bigint, pg_catalog.pg_stat_get_live_tuples(c.oid)) as row_count
  from pg_catalog.pg_class c
  where c.relkind in ('r', 'm')
    and c.oid = any ($1::oid || array(select relid::oid from pg_catalog.pg_partition_tree($1::oid)))
)
select pg_catalog.json_build_object(
  'comment', pg_catalog.obj_description(c.oid, 'pg_class'),
  'columns', array(
    select pg_catalog.json_build_object(
      'name', a.attname,
      'typeModifier', a.atttypmod,
      'typeName', t.typname,
      'sqlType', pg_catalog.format_type(a.atttypid, a.atttypmod),
      'baseTypeOid', coalesce(nullif(t.typbasetype, 0), t.oid)::bigint,
      'nullable', not (a.attnotnull or t.typnotnull),
      -- A generated column's expression could name a hidden column.
      'default', case when a.attgenerated = '' then pg_catalog.pg_get_expr(d.adbin, d.adrelid) end,
      'generated', case
        when a.attgenerated <> '' then 'EXPRESSION'
        when a.attidentity = 'a' then 'IDENTITY_ALWAYS'
        when a.attidentity = 'd' then 'IDENTITY_BY_DEFAULT' end,
      'labels', array(select enumlabel from pg_catalog.pg_enum where enumtypid = t.oid order by enumsortorder),
      'comment', pg_catalog.col_description(a.attrelid, a.attnum))
    from readable a
    join pg_catalog.pg_type t on t.oid = a.atttypid
    left join pg_catalog.pg_attrdef d on d.adrelid = a.attrelid and d.adnum = a.attnum
    order by a.attnum),
  'unreadableColumns', (
    select pg_catalog.count(*) - (select pg_catalog.count(*) from readable)
    from pg_catalog.pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped),
  'primaryKey', coalesce((select columns from constraints where contype = 'p' and visible), '{}'),
  'uniqueKeys', array(
    select pg_catalog.json_build_object('name', conname, 'columns', columns)
    from constraints where contype = 'u' and visible order by conname),
  'checks', array(
    select pg_catalog.pg_get_constraintdef(oid, true)
    from constraints where contype = 'c' and visible order by conname),
  'foreignKeys', array(select entry from foreign_keys where conrelid = c.oid order by conname),
  'referencedBy', array(select entry from foreign_keys where confrelid = c.oid order by conname, conrelid),
  'unreadableForeignKeys', (select pg_catalog.count(*) from constraints where contype = 'f')
    - (select pg_catalog.count(*) from foreign_keys),
  'indexes', array(
    select pg_catalog.json_build_object(
      'name', x.relname,
      'columns', array(
        select pg_catalog.pg_get_indexdef(i.indexrelid, place, true)
        from pg_catalog.generate_series(1, i.indnkeyatts) as place),
      'unique', i.indisunique,
      'method', m.amname,
      'where', pg_catalog.pg_get_expr(i.indpred, i.indrelid, true))
    from pg_catalog.pg_index i
    join pg_catalog.pg_class x on x.oid = i.indexrelid
    join pg_catalog.pg_am m on m.oid = x.relam
    where i.indrelid = c.oid and i.indisvalid and not exists (
      select pg_catalog.unnest(i.indkey)
      union
      select refobjsubid from pg_catalog.pg_depend
      where classid = 'pg_catalog.pg_class'::pg_catalog.regclass and objid = i.indexrelid and refobjid = c.oid
      except (select attnum from readable union all select 0))
    order by x.relname),
  'estimatedRows', (select pg_catalog.sum(row_count) from storage),
  'estimatedBytes', (select pg_catalog.sum(pg_catalog.pg_total_relation_size(oid)) from storage),
  'partitions', case when c.relkind = 'p' then (select pg_catalog.count(*) from storage) end,
  'partitionKey', case when not exists (
    select pg_catalog.unnest(partattrs) from pg_catalog.pg_partitioned_table where partrelid = c.oid
    except select attnum from readable) then pg_catalog.pg_get_partkeydef(c.oid) end)
from pg_catalog.pg_class c
where c.oid = $1::oid
