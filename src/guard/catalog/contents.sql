-- What the rules need from Postgres's catalogues, as the current role sees them. It uses nothing of
-- the guard, since the read-only mode runs it too. Given names in $1, it has only the relations of
-- those names, and nothing about functions, operators and types.
with recursive json_types (oid) as (
  select pg_catalog.unnest('{pg_catalog.json,pg_catalog.jsonb}'::pg_catalog.regtype[])::oid
  union all
  select t.oid from json_types join pg_catalog.pg_type t on t.typbasetype = json_types.oid
  where $1::name[] is null
),
schemas as materialized (
  select oid, nspname
  from pg_catalog.pg_namespace
  where pg_catalog.has_schema_privilege(oid, 'usage') and nspname !~ '^pg_(toast|temp_)'
),
relations as materialized (
  select c.oid, s.nspname, c.relname, c.relkind, c.relrowsecurity, c.relhassubclass,
    case when c.relispartition then pg_catalog.pg_partition_root(c.oid)::oid else c.oid end as root,
    pg_catalog.has_table_privilege(c.oid, 'select') as reads_all,
    pg_catalog.array_remove(array[
      case when pg_catalog.has_any_column_privilege(c.oid, 'select') then 'SELECT' end,
      case when pg_catalog.has_any_column_privilege(c.oid, 'insert') then 'INSERT' end,
      case when pg_catalog.has_any_column_privilege(c.oid, 'update') then 'UPDATE' end,
      case when pg_catalog.has_table_privilege(c.oid, 'delete') then 'DELETE' end
    ], null) as privileges
  from pg_catalog.pg_class c
  join schemas s on s.oid = c.relnamespace
  where c.relkind in ('r', 'p', 'v', 'm', 'f', 'S') and ($1 is null or c.relname = any ($1))
),
columns as (
  select r.oid, pg_catalog.json_agg(pg_catalog.json_build_array(
      a.attname,
      r.reads_all or coalesce(pg_catalog.has_column_privilege(r.oid, a.attnum, 'select'), false),
      -- int8, int2, int4, text, varchar, uuid
      a.atttypid in (20, 21, 23, 25, 1043, 2950),
      a.atttypid in (table json_types),
      case when a.atttypid in (20, 21, 23) then a.attlen else 0 end
    ) order by a.attnum) as list
  from relations r
  join pg_catalog.pg_attribute a on a.attrelid = r.oid and a.attnum > 0 and not a.attisdropped
  where r.privileges <> '{}'
  group by r.oid
),
keys as (
  select k.conrelid as oid, pg_catalog.json_agg(a.attname order by part.place) as list
  from pg_catalog.pg_constraint k
  cross join pg_catalog.unnest(k.conkey) with ordinality as part (attnum, place)
  join pg_catalog.pg_attribute a on a.attrelid = k.conrelid and a.attnum = part.attnum
  where k.contype = 'p' and ($1 is null or k.conrelid = any (array(select root from relations)))
  group by k.conrelid
),
heirs (ancestor, oid) as (
  select r.oid, i.inhrelid from relations r join pg_catalog.pg_inherits i on i.inhparent = r.oid
  where $1 is null and r.relkind = 'r' and r.relhassubclass
    and pg_catalog.has_column_privilege(r.oid, -6::smallint /* tableoid */, 'select')
  union
  select h.ancestor, i.inhrelid from heirs h join pg_catalog.pg_inherits i on i.inhparent = h.oid
),
families as (
  select h.ancestor as oid, pg_catalog.json_agg(pg_catalog.json_build_array(h.oid::bigint, coalesce(keys.list, '[]'))) as list
  from heirs h left join keys on keys.oid = h.oid
  group by h.ancestor
),
functions as materialized (
  select p.oid, s.nspname, p.proname, p.prokind = 'a' as aggregate,
    -- An aggregate is always marked immutable, whatever it calls.
    p.provolatile <> 'v' and not p.prosecdef and p.oid not in (
      select a.aggfnoid::oid from pg_catalog.pg_aggregate a
      join pg_catalog.pg_proc step on step.oid = any (array[
        a.aggtransfn, a.aggfinalfn, a.aggcombinefn, a.aggserialfn, a.aggdeserialfn,
        a.aggmtransfn, a.aggminvtransfn, a.aggmfinalfn]::oid[])
      where a.aggfnoid::oid >= 16384 and (step.provolatile = 'v' or step.prosecdef)) as harmless,
    p.pronargs >= 1 and p.pronargs - p.pronargdefaults <= 1
      and p.proargtypes[0] <> 'pg_catalog.internal'::pg_catalog.regtype as unary,
    -- Objects made after initdb start at this oid.
    case when p.oid < 16384 then 'pg_catalog' else e.extname end as origin
  from pg_catalog.pg_proc p
  join schemas s on s.oid = p.pronamespace
  left join pg_catalog.pg_depend d
    on d.classid = 'pg_catalog.pg_proc'::pg_catalog.regclass and d.objid = p.oid and d.deptype = 'e'
  left join pg_catalog.pg_extension e on e.oid = d.refobjid
  where p.prokind <> 'p' and $1 is null
)
select pg_catalog.json_build_object(
  'role', current_user,
  'searchPath', pg_catalog.current_setting('search_path'),
  'relations', array(
    select pg_catalog.json_build_object(
      'oid', r.oid::bigint,
      'root', r.root::bigint,
      'schema', r.nspname,
      'name', r.relname,
      'qualified', pg_catalog.format('%I.%I', r.nspname, r.relname),
      'kind', r.relkind,
      'columns', coalesce(columns.list, '[]'),
      'key', coalesce(keys.list, '[]'),
      'privileges', r.privileges,
      'rowSecurity', r.relrowsecurity and pg_catalog.row_security_active(r.oid),
      'heirs', coalesce(families.list, '[]'),
      'changeable', (r.privileges || coalesce(root.privileges, '{}')) && '{UPDATE,DELETE}',
      'versioned', r.relkind in ('r', 'p')
        and coalesce(pg_catalog.has_column_privilege(r.oid, -2::smallint /* xmin */, 'select'), false))
    from relations r
    left join relations root on root.oid = r.root
    left join columns on columns.oid = r.oid
    left join keys on keys.oid = r.root
    left join families on families.oid = r.oid
  ),
  'functions', array(
    select pg_catalog.json_build_array(nspname, proname, harmless, aggregate, unary, origin)
    from (select distinct nspname, proname, harmless, aggregate, unary, origin from functions) as f
  ),
  -- A symbol that Postgres itself has stays allowed, or one careless operator would forbid `=`.
  'unsafeOperators', array(
    select o.oprname
    from pg_catalog.pg_operator o
    join pg_catalog.pg_proc p on p.oid = o.oprcode
    where $1 is null
    group by o.oprname
    having pg_catalog.bool_or(p.provolatile = 'v' or p.prosecdef) and pg_catalog.min(o.oid) >= 16384
  ),
  'types', array(select distinct typname from pg_catalog.pg_type where $1 is null and typrelid = 0 and typname !~ '^_')
)
