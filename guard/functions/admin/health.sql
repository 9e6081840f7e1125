-- What an agent's role can do beyond what `basalt init` gave it, and how to stop that.

create or replace function basalt.health() returns jsonb
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set jit = off as $$
declare
  me basalt_guard.agents;
begin
  select * into me from basalt_guard.agents where name = basalt_guard.current_agent();
  return jsonb_build_object(
    'paused', me.paused_at is not null,
    'gaps', basalt_guard.gaps(me.role_name),
    'excesses', basalt_guard.excesses(me.role_name));
end
$$;

-- Tables that the role can change with no working trigger. `init` mends those that were granted
-- to the role, or that its writes reach; a table that is open to PUBLIC needs closing.
create or replace function basalt_guard.gaps(role_name name) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(jsonb_build_object(
    'table', t::text,
    'fix', case when has_any_column_privilege('public', t, 'insert, update')
                  or has_table_privilege('public', t, 'delete')
           then format('REVOKE INSERT, UPDATE, DELETE ON %s FROM PUBLIC;', t) end
  ) order by t::text), '[]')
  from basalt_guard.unguarded_tables(role_name) t
$$;

-- `fatal` marks what gets round the guard outright, where the rest might.
create or replace function basalt_guard.excesses(role_name name) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(to_jsonb(found) order by found.fatal desc, found.what), '[]')
  from (
    select * from basalt_guard.role_excesses(role_name)
    union all select * from basalt_guard.table_excesses(role_name)
    union all select * from basalt_guard.code_excesses(role_name)
  ) found
$$;

create or replace function basalt_guard.role_excesses(role_name name)
returns table (what text, fix text, fatal boolean)
language sql stable set search_path = pg_catalog, pg_temp as $$
  select format('has the %s attribute', attribute),
    format('ALTER ROLE %I NO%s;', role_name, attribute), attribute <> 'CREATEDB'
  from pg_roles r, lateral (values
    ('SUPERUSER', r.rolsuper), ('CREATEROLE', r.rolcreaterole), ('CREATEDB', r.rolcreatedb),
    ('REPLICATION', r.rolreplication), ('BYPASSRLS', r.rolbypassrls)) attributes (attribute, held)
  where r.rolname = role_name and held
  union all
  select format('is a member of %s', m.roleid::regrole),
    format('REVOKE %s FROM %I;', m.roleid::regrole, role_name), true
  from pg_auth_members m join pg_roles r on r.oid = m.member
  where r.rolname = role_name
$$;

create or replace function basalt_guard.table_excesses(role_name name)
returns table (what text, fix text, fatal boolean)
language sql stable set search_path = pg_catalog, pg_temp as $$
  with agent as (select oid from pg_roles where rolname = role_name),
  relation as (
    select c.oid::regclass, c.relkind, c.relowner, c.relacl
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where c.relkind in ('r', 'p', 'v', 'm', 'f') and basalt_guard.is_application_schema(n.nspname)
      and has_schema_privilege(role_name, n.oid, 'usage')
  )
  select format('owns %s', relation.oid),
    format('ALTER TABLE %s OWNER TO CURRENT_USER;', relation.oid), true
  from relation, agent where relowner = agent.oid
  union all
  select format('has %s on %s', acl.privilege_type, relation.oid),
    format('REVOKE %s ON %s FROM %s;', acl.privilege_type, relation.oid,
      case when acl.grantee = 0 then 'PUBLIC' else quote_ident(role_name) end), true
  from relation, agent, aclexplode(relacl) acl
  where acl.grantee in (0, agent.oid) and relowner <> agent.oid
    and (acl.privilege_type = 'TRIGGER' or acl.privilege_type = 'TRUNCATE' and relkind in ('r', 'p', 'f'))
  union all
  -- Extensions open their own reference tables to everyone.
  select format('can read all of %s through PUBLIC', relation.oid),
    format('REVOKE SELECT ON %s FROM PUBLIC;', relation.oid), false
  from relation, agent
  where has_table_privilege('public', relation.oid, 'select')
    and not exists (
      select from aclexplode(relacl) where grantee = agent.oid and privilege_type = 'SELECT')
    and not exists (
      select from pg_depend
      where classid = 'pg_class'::regclass and objid = relation.oid and deptype = 'e')
$$;

create or replace function basalt_guard.code_excesses(role_name name)
returns table (what text, fix text, fatal boolean)
language sql stable set search_path = pg_catalog, pg_temp as $$
  select format('can create objects in schema %I', nspname),
    format('REVOKE CREATE ON SCHEMA %I FROM PUBLIC, %I;', nspname, role_name), false
  from pg_namespace
  where basalt_guard.is_application_schema(nspname) and has_schema_privilege(role_name, oid, 'create')
  union all
  select 'can create schemas',
    format('REVOKE CREATE ON DATABASE %I FROM PUBLIC, %I;', current_database(), role_name), false
  where has_database_privilege(role_name, current_database(), 'create')
  union all
  select format('can call %s, which runs as %s', p.oid::regprocedure, p.proowner::regrole),
    format('REVOKE EXECUTE ON ROUTINE %s FROM PUBLIC, %I;', p.oid::regprocedure, role_name), false
  from pg_proc p join pg_namespace n on n.oid = p.pronamespace
  where p.prosecdef and p.prorettype <> 'event_trigger'::regtype
    and basalt_guard.is_application_schema(n.nspname)
    and has_schema_privilege(role_name, n.oid, 'usage')
    and has_function_privilege(role_name, p.oid, 'execute')
$$;

-- The application's triggers run as the agent unless they are SECURITY DEFINER. This finds the
-- tables that they appear to write and that the role cannot, by reading their source as text.
create or replace function basalt_guard.trigger_needs(role_name name) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(distinct jsonb_build_object(
    'table', t.tgrelid::regclass::text,
    'function', p.oid::regprocedure::text,
    'writes', target.oid::regclass::text)), '[]')
  from pg_trigger t
  join pg_proc p on p.oid = t.tgfoid and not p.prosecdef
  cross join regexp_matches(p.prosrc,
    '\m(?:insert\s+into|update|delete\s+from)\s+(?:only\s+)?(?:(\w+|"[^"]+")\.)?(\w+|"[^"]+")', 'gi') written
  cross join lateral (
    select array(
      select case when part like '"%' then btrim(part, '"') else lower(part) end
      from unnest(written) part)) named (parts)
  join pg_class target on target.relname = named.parts[2] and target.relkind in ('r', 'p')
  join pg_namespace n on n.oid = target.relnamespace and n.nspname = coalesce(named.parts[1], n.nspname)
  where not t.tgisinternal and t.tgenabled <> 'D' and t.tgparentid = 0
    and basalt_guard.is_application_schema(n.nspname)
    and has_any_column_privilege(role_name, t.tgrelid, 'insert, update')
    and not has_any_column_privilege(role_name, target.oid, 'insert, update')
$$;

-- Tables of the role's on which row-level security lets no row through.
create or replace function basalt_guard.closed_by_row_security(role_name name) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(c.oid::regclass::text order by c.oid::regclass::text), '[]')
  from pg_class c
  where c.relrowsecurity and has_any_column_privilege(role_name, c.oid, 'select')
    and not exists (
      select from pg_policy p
      where p.polrelid = c.oid and p.polpermissive and p.polcmd in ('r', '*')
        and p.polroles && array[0::oid, (select oid from pg_roles where rolname = role_name)])
$$;

-- Tables that the role can change and on which row-level security binds the caller too, as it will an undo.
create or replace function basalt_guard.hidden_from_undo(role_name name) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(relid::regclass::text order by relid::regclass::text), '[]')
  from basalt_guard.changeable_tables(role_name) relid where row_security_active(relid)
$$;
