-- The users' tables and views that the current role can read, with their comments; those of their
-- readable columns too if $1. A partition is listed only if its root cannot be read. It uses nothing
-- of the guard, since the read-only mode runs it too.
with relations as materialized (
  select c.oid, c.relkind, c.reltuples, c.relispartition,
    pg_catalog.has_schema_privilege(s.oid, 'usage')
      and pg_catalog.has_any_column_privilege(c.oid, 'select') as readable,
    coalesce(pg_catalog.pg_partition_root(c.oid)::oid, c.oid) as root
  from pg_catalog.pg_class c
  join pg_catalog.pg_namespace s on s.oid = c.relnamespace
  where c.relkind in ('r', 'p', 'v', 'm', 'f')
    and s.nspname !~ '^pg_' and s.nspname not in ('information_schema', 'basalt', 'basalt_guard')
),
trees as (
  select root, pg_catalog.sum(reltuples::bigint) filter (where relkind <> 'p' and reltuples >= 0) as row_count,
    pg_catalog.bool_or(readable and not relispartition) as readable
  from relations
  group by root
),
comments as (
  select objoid, pg_catalog.min(pg_catalog.left(description, 500)) filter (where objsubid = 0) as own,
    pg_catalog.json_object_agg(a.attname, pg_catalog.left(description, 500))
      filter (where a.attname is not null) as of_columns
  from pg_catalog.pg_description d
  left join pg_catalog.pg_attribute a on a.attrelid = d.objoid and a.attnum = d.objsubid
  where d.classoid = 'pg_catalog.pg_class'::pg_catalog.regclass and (d.objsubid = 0 or $1::boolean)
  group by objoid
)
select pg_catalog.json_build_object(
  'unreadable', (select pg_catalog.count(*) from relations where not readable and not relispartition),
  'entries', array(
    select pg_catalog.json_build_array(
      r.oid::bigint,
      case when not r.relispartition then trees.row_count when r.reltuples >= 0 then r.reltuples::bigint end,
      comments.own,
      coalesce(comments.of_columns, '{}'))
    from relations r
    join trees on trees.root = r.root
    left join comments on comments.objoid = r.oid
    where r.readable and not (r.relispartition and trees.readable)))
