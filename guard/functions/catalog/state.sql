-- What the engine's rules keep in memory, and how they learn that it has changed.

-- A digest of the catalogue rows that describe the user's objects. DDL and GRANT write new row
-- versions, so it changes with them; VACUUM, ANALYZE and temporary tables leave it alone.
create or replace function basalt_guard.schema_digest() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp set jit = off as $$
declare
  first_user_oid constant oid := 16384;
begin
  return (
    with temporary_relations as (
      select oid from pg_class where oid >= first_user_oid and relpersistence = 't'
    )
    select count(*) || ':' || coalesce(sum(version::text::bigint), 0)
    from (
      select xmin from pg_class where oid >= first_user_oid and relpersistence <> 't'
      union all
      select xmin from pg_attribute
      where attrelid >= first_user_oid and (attnum > 0 or attacl is not null)
        and attrelid not in (table temporary_relations)
      union all
      select xmin from pg_trigger where tgrelid not in (table temporary_relations)
      union all
      select xmin from pg_constraint
      where oid >= first_user_oid and conrelid not in (table temporary_relations)
      union all select xmin from pg_inherits
      union all select xmin from pg_rewrite where oid >= first_user_oid
      union all select xmin from pg_proc where oid >= first_user_oid
      union all select xmin from pg_operator where oid >= first_user_oid
      union all select xmin from pg_namespace where nspname !~ '^pg_(toast_)?temp_'
      union all select xmin from pg_auth_members
    ) as versions (version)
  );
end
$$;

-- Polled. The digest costs time in proportion to the schema, so the caller says when it is due.
create or replace function basalt.catalog_state(with_digest boolean) returns json
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  agent_name constant text := basalt_guard.current_agent();
  started constant timestamptz := clock_timestamp();
  digest constant text := case when with_digest then basalt_guard.schema_digest() end;
begin
  return (
    select json_build_object(
      'paused', a.paused_at is not null,
      'allowedFunctions', a.allowed_functions,
      'digest', digest,
      'digestMicroseconds', (extract(epoch from clock_timestamp() - started) * 1e6)::bigint)
    from basalt_guard.agents a
    where a.name = agent_name
  );
end
$$;

-- `guarded` has the relations that the agent may change and whose changes would be recorded. Asking
-- about each table in turn would take seconds in a large schema.
create or replace function basalt.catalog_policy() returns json
language sql security definer set search_path = pg_catalog, pg_temp set jit = off as $$
  with recursive agent as (
    select a.role_name, a.allowed_functions from basalt_guard.agents a
    where a.name = (select basalt_guard.current_agent())
  ),
  -- A write to a table also reaches those that inherit from it.
  exposed (oid) as (
    select unguarded::oid from agent, basalt_guard.unguarded_tables(agent.role_name) as unguarded
    union
    select i.inhparent from exposed join pg_inherits i on i.inhrelid = exposed.oid
  )
  select json_build_object(
    'allowedFunctions', agent.allowed_functions,
    'guarded', array(
      select c.oid::bigint
      from pg_class c
      where case
        when c.relkind = 'f' or not basalt_guard.may_change(agent.role_name, c.oid, c.relkind, c.relpersistence, c.relnamespace) then false
        when c.relkind = 'v' then basalt_guard.is_guarded(c.oid)
        else coalesce(pg_partition_root(c.oid)::oid, c.oid) not in (table exposed)
      end),
    'writtenThrough', array(
      select basalt_guard.tables_behind(array(
        select c.oid from pg_class c
        where case when c.relkind = 'v' or c.relkind = 'r' and c.relhassubclass
          then basalt_guard.may_change(agent.role_name, c.oid, c.relkind, c.relpersistence, c.relnamespace) end), false)::bigint))
  from agent
$$;

-- The same for the relations of these names alone.
create or replace function basalt.catalog_policy_of(names name[]) returns json
language sql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
  select json_build_object(
    'allowedFunctions', a.allowed_functions,
    'guarded', array(
      select c.oid::bigint from pg_class c
      where c.relname = any (names) and case when c.relkind <> 'f' and basalt_guard.may_change(a.role_name, c.oid, c.relkind, c.relpersistence, c.relnamespace)
        then basalt_guard.is_guarded(coalesce(pg_partition_root(c.oid)::oid, c.oid)) end))
  from basalt_guard.agents a where a.name = (select basalt_guard.current_agent())
$$;
