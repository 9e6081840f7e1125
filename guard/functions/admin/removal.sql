-- What `basalt init` left in the application's own objects, for `basalt uninstall` to take out.

-- For these roles or, given null, for every agent that this database has had.
create or replace function basalt_guard.traces(role_names name[]) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp set jit = off as $$
  with agent as (
    select oid, rolname from pg_roles
    where rolname = any (coalesce(role_names, array(select role_name from basalt_guard.agents)))
  ),
  privilege (target, acl) as (
    select format('table %s', oid::regclass), relacl from pg_class
    union all
    select format('table %s', attrelid::regclass), attacl from pg_attribute where not attisdropped
    union all
    select format('schema %I', nspname), nspacl from pg_namespace where nspname <> 'basalt'
    union all
    select format('database %I', datname), datacl from pg_database where datname = current_database()
  )
  select jsonb_build_object(
    'revokes', array(
      select distinct format('revoke all on %s from %I', target, agent.rolname)
      from privilege, aclexplode(acl) granted
      join agent on agent.oid = granted.grantee and granted.grantee <> granted.grantor
      where acl is not null),
    'policies', array(
      select jsonb_build_array(polrelid::regclass::text, format('drop policy %I on %s', polname, polrelid::regclass))
      from pg_policy
      -- An interrupted first run leaves policies of an agent that the guard never heard of.
      where polname = any (role_names) or role_names is null and starts_with(polname, 'basalt_agent_')),
    'guardedTables', array(
      select live::text
      from basalt_guard.guarded_tables guarded, basalt_guard.relation_of(guarded.id) live
      where live is not null),
    'dependents', basalt_guard.outside_dependents(),
    'records', (select count(*) from basalt_guard.changes))
$$;

-- Views, columns, constraints and the like that the application has built on the guard's objects.
create or replace function basalt_guard.outside_dependents() returns text[]
language sql stable set search_path = pg_catalog, pg_temp as $$
  with ours (class, id) as (
    select classid, objid from pg_depend
    where refclassid = 'pg_namespace'::regclass
      and refobjid in ('basalt'::regnamespace, 'basalt_guard'::regnamespace)
  )
  select array(
    select distinct pg_describe_object(d.classid, d.objid, d.objsubid)
    from pg_depend d
    join ours on (ours.class, ours.id) = (d.refclassid, d.refobjid)
    cross join pg_identify_object_as_address(d.classid, d.objid, 0) dependent
    where d.deptype = 'n' and d.classid <> 'pg_trigger'::regclass
      and dependent.object_names[1] !~ '^(basalt|basalt_guard)(\.|$)')
$$;
