-- Whether the agent can read all that a report may quote. It is about the table $1.$2, has the context $3,
-- and was worded by the application's own RAISE if $4.
with named as (
  select p.oid, p.prosecdef from pg_catalog.pg_proc p
  where p.pronamespace not in ('basalt'::pg_catalog.regnamespace, 'basalt_guard'::pg_catalog.regnamespace)
    and (p.prosecdef or p.prorettype = 'pg_catalog.trigger'::pg_catalog.regtype)
    and (pg_catalog.strpos($3, pg_catalog.quote_ident(p.proname) || '(') > 0 or pg_catalog.strpos($3, '"' || p.proname || '"') > 0)
),
triggering as (
  select t.tgrelid as oid from pg_catalog.pg_trigger t where not t.tgisinternal and t.tgfoid in (select oid from named)
),
involved as (
  select c.oid, true as any_row from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
  where n.nspname = $1 and c.relname = $2
  union all
  -- A cascade reaches rows whatever the policies say.
  select t.oid, exists (
    select from pg_catalog.pg_constraint k
    where k.conrelid = t.oid and (k.confdeltype in ('c', 'n', 'd') or k.confupdtype in ('c', 'n', 'd')))
  from triggering t
)
select not exists (
    select from involved i, coalesce(pg_catalog.pg_partition_root(i.oid), i.oid) root
    where i.any_row and pg_catalog.row_security_active(root) or exists (
      select from pg_catalog.pg_attribute a
      where a.attrelid = root and a.attnum > 0 and not a.attisdropped
        and not pg_catalog.has_column_privilege(a.attrelid, a.attnum, 'select')))
  -- Code that runs with its owner's rights can trip over a value of any table. So can a trigger inside
  -- the statement of a cascade, which spells out its operators.
  and ($4 or not (
    exists (select from named where prosecdef) or exists (table triggering) and pg_catalog.strpos($3, ' OPERATOR(') > 0))
