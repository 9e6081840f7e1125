-- Who may use the guard's own objects. The admin's default privileges may have given or withheld anything.

-- The application's writes evaluate the WHEN clause, and its new partitions copy the trigger, so anyone may
-- execute those two functions. What keeps an agent from calling them is that it may not use their schema.
create or replace function basalt_guard.set_rights() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  stray record;
  entry regprocedure;
begin
  revoke all on all routines in schema basalt_guard from public;
  for stray in
    with objects (kind, name, owner, acl, namespace) as (
      select 'schema', quote_ident(n.nspname), n.nspowner, n.nspacl, n.oid from pg_namespace n
      union all
      select 'table', c.oid::regclass::text, c.relowner, c.relacl, c.relnamespace from pg_class c
      union all
      select 'routine', p.oid::regprocedure::text, p.proowner, p.proacl, p.pronamespace from pg_proc p
    )
    select distinct o.kind, o.name, case when g.grantee = 0 then 'public' else g.grantee::regrole::text end as grantee
    from objects o, aclexplode(o.acl) g
    where o.namespace in ('basalt'::regnamespace, 'basalt_guard'::regnamespace) and g.grantee <> o.owner
      and not (o.kind = 'schema' and o.name = 'basalt' and g.privilege_type = 'USAGE' and g.grantee in (
        select r.oid from basalt_guard.agents a join pg_roles r on r.rolname = a.role_name where a.removed_at is null))
  loop
    execute format('revoke all on %s %s from %s cascade', stray.kind, stray.name, stray.grantee);
  end loop;
  grant execute on all routines in schema basalt to public;
  grant execute on function basalt_guard.count_row(), basalt_guard.capture() to public;

  -- An agent can ask for every plan to be sent to it as a log message, with the values in it,
  -- and can change how the strings and arrays in a function's body are read.
  for entry in
    select p.oid from pg_proc p
    where p.pronamespace in ('basalt'::regnamespace, 'basalt_guard'::regnamespace) and p.prosecdef
      and not coalesce(p.proconfig, '{}') @> '{client_min_messages=warning,standard_conforming_strings=on,array_nulls=on}'
  loop
    execute format(
      'alter routine %s set client_min_messages = warning set standard_conforming_strings = on set array_nulls = on', entry);
  end loop;
end
$$;
