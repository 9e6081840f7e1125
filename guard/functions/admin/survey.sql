-- What `basalt init` needs to know about the application's tables before it grants anything.

create or replace function basalt_guard.is_application_schema(schema_name name) returns boolean
language sql immutable as $$
  select schema_name not in ('basalt', 'basalt_guard', 'information_schema')
    and not pg_catalog.starts_with(schema_name, 'pg_')
$$;

-- Plans are made once and pinned to indexes: right after a big migration the catalogue's statistics are stale.
create or replace function basalt_guard.survey(agent_role regrole) returns json
language sql stable
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
  select coalesce(json_agg(json_build_object(
    'oid', c.oid::bigint,
    'schema', n.nspname,
    'name', c.relname,
    'quoted', format('%I.%I', n.nspname, c.relname),
    'kind', case c.relkind when 'r' then 'TABLE' when 'p' then 'TABLE' when 'v' then 'VIEW' else 'OTHER' end,
    'partitionOf', case when c.relispartition then pg_partition_root(c.oid)::oid::bigint end,
    'parents', array(select inhparent::bigint from pg_inherits where inhrelid = c.oid),
    'owner', c.relowner::regrole::text,
    'owned', pg_has_role(guard.nspowner, c.relowner, 'usage'),
    'grantable', has_table_privilege(c.oid, 'select with grant option'),
    'inExtension', exists (
      select from pg_depend
      where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e'),
    'rowSecurity', c.relrowsecurity,
    'agentPolicy', exists (
      select from pg_policy
      where polrelid = c.oid and polname = pg_get_userbyid(agent_role)),
    'granted', array(select privilege_type from aclexplode(c.relacl) where grantee = agent_role),
    'columns', basalt_guard.survey_columns(c.oid, agent_role),
    'sequences', basalt_guard.survey_sequences(c.oid),
    'sources', case when c.relkind in ('v', 'm') then basalt_guard.survey_sources(c.oid) else '[]' end
  ) order by n.nspname, c.relname), '[]')
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  join pg_namespace guard on guard.nspname = 'basalt_guard'
  where c.relkind in ('r', 'p', 'v', 'm', 'f') and basalt_guard.is_application_schema(n.nspname)
$$;

create or replace function basalt_guard.survey_columns(relation oid, agent_role regrole) returns json
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  key_columns smallint[] := (select conkey from pg_constraint where conrelid = relation and contype = 'p');
begin
  return (
    select coalesce(json_agg(json_build_object(
      'name', a.attname,
      'quoted', quote_ident(a.attname),
      'typeName', format_type(a.atttypid, null),
      'typeSchema', (
        select nspname from pg_type t join pg_namespace n on n.oid = t.typnamespace
        where t.oid = a.atttypid),
      'key', coalesce(a.attnum = any (key_columns), false),
      'required', a.attnotnull and not a.atthasdef and a.attidentity = '',
      'granted', array(select privilege_type from aclexplode(a.attacl) where grantee = agent_role),
      'generatedFrom', case when a.attgenerated = '' then '{}' else array(
        -- Postgres 14 hangs these dependencies on the column, later versions on its expression.
        select source.attname
        from pg_attrdef expression
        join pg_depend d on (d.classid, d.objid, d.objsubid) in (
          ('pg_attrdef'::regclass::oid, expression.oid, 0), ('pg_class'::regclass::oid, relation, a.attnum))
        join pg_attribute source on (source.attrelid, source.attnum) = (d.refobjid, d.refobjsubid)
        where (expression.adrelid, expression.adnum) = (relation, a.attnum)
          and d.refclassid = 'pg_class'::regclass and d.refobjid = relation
          and source.attnum <> a.attnum) end
    ) order by a.attnum), '[]')
    from pg_attribute a
    where a.attrelid = relation and a.attnum > 0 and not a.attisdropped);
end
$$;

-- The sequences that a table's defaults draw from. An identity column's is needed only for currval.
create or replace function basalt_guard.survey_sequences(relation oid) returns json
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  return (
    select coalesce(json_agg(json_build_object(
      'quoted', s.oid::regclass::text,
      'grantable', has_sequence_privilege(s.oid, 'usage with grant option'))), '[]')
    from pg_class s
    where s.relkind = 'S' and s.oid = any (array(
      select d.relation_id
      from pg_attrdef expression
      cross join basalt_guard.relations_used_by('pg_attrdef', expression.oid) d
      where expression.adrelid = relation
      union all
      select own::regclass from pg_attribute a, pg_get_serial_sequence(relation::regclass::text, a.attname) own
      where a.attrelid = relation and a.attidentity <> '' and not a.attisdropped
        and has_sequence_privilege(own, 'usage with grant option'))));
end
$$;

-- The relations and columns that a view reads, through other views too. A view reads with its
-- owner's rights, so it would show a column that is hidden in the table.
create or replace function basalt_guard.survey_sources(view_id oid) returns json
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  return (
    with recursive source (relation, attnum, whole_row) as (
      select view_id, 0, false
      union
      -- Postgres records no dependency for a whole-row reference; only the stored tree shows it.
      select d.relation_id, d.column_number, r.ev_action::text like '%:varattno 0 %'
      from source
      join pg_rewrite r on r.ev_class = source.relation and r.ev_type = '1'
      cross join basalt_guard.relations_used_by('pg_rewrite', r.oid) d
      where d.relation_id <> source.relation
    )
    select coalesce(json_agg(json_build_object(
      'oid', relation::bigint, 'column', a.attname, 'wholeRow', whole_row)), '[]')
    from source
    left join pg_attribute a on a.attrelid = relation and a.attnum = source.attnum
    where relation <> view_id);
end
$$;

-- Schemas that the role cannot use yet, and whether the caller can change that.
create or replace function basalt_guard.closed_schemas(agent_role regrole) returns json
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(json_object_agg(nspname, json_build_object(
    'quoted', quote_ident(nspname),
    'owner', nspowner::regrole::text,
    'grantable', has_schema_privilege(oid, 'usage with grant option'))), '{}')
  from pg_namespace
  where basalt_guard.is_application_schema(nspname)
    and not has_schema_privilege(agent_role, oid, 'usage')
$$;
