-- The users' tables and views that the current role can read, with their comments; those of their
-- readable columns too if $1. Given oids in $2, it looks only at those. A partition is listed only if its
-- root cannot be read. It uses nothing of the guard, since the read-only mode runs it too.
with recursive chosen (oid) as (
  -- Not `pg_partition_tree`, which would lock every partition.
  select pg_catalog.unnest($2::oid[])
  union
  select pg_catalog.unnest(array(select i.inhrelid from pg_catalog.pg_inherits i where i.inhparent = chosen.oid))
  from chosen where (select c.relkind = 'p' from pg_catalog.pg_class c where c.oid = chosen.oid)
),
relations as materialized (
  select c.oid, c.relispartition,
    case when c.relkind in ('r', 'm')
      then coalesce(nullif(c.reltuples, -1)::bigint, pg_catalog.pg_stat_get_live_tuples(c.oid)) end as row_count,
    pg_catalog.has_schema_privilege(s.oid, 'usage')
      and pg_catalog.has_any_column_privilege(c.oid, 'select') as readable,
    case when c.relispartition then pg_catalog.pg_partition_root(c.oid)::oid else c.oid end as root
  from pg_catalog.pg_class c
  join pg_catalog.pg_namespace s on s.oid = c.relnamespace
  where c.relkind in ('r', 'p', 'v', 'm', 'f')
    and s.nspname !~ '^pg_' and s.nspname not in ('information_schema', 'basalt', 'basalt_guard')
    and ($2 is null or c.oid = any (array(table chosen)))
),
trees as (
  select root, pg_catalog.sum(row_count) as row_count,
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
    and ($2 is null or d.objoid = any ($2))
  group by objoid
)
select pg_catalog.json_build_object(
  'unreadable', (select pg_catalog.count(*) from relations where not readable and not relispartition),
  'entries', array(
    select pg_catalog.json_build_array(
      r.oid::bigint,
      case when r.relispartition then r.row_count else trees.row_count end,
      comments.own,
      coalesce(comments.of_columns, '{}'))
    from relations r
    join trees on trees.root = r.root
    left join comments on comments.objoid = r.oid
    where r.readable and not (r.relispartition and trees.readable)))
