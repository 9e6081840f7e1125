-- Which tables are guarded, and which tables a write can reach.
--
-- Plans are pinned to indexes. After a big migration, and while `init` adds its triggers, the catalogue's
-- statistics say that it is small, and a plan that believes them reads all of it for each table.

-- Triggers fire in the order of their names. This one sorts before foreign keys' and the application's,
-- and differs from table to table so that ATTACH PARTITION finds no clash.
create or replace function basalt_guard.trigger_name(table_id integer) returns name
language sql immutable as $$
  select ('!basalt_guard_' || table_id::text)::name
$$;

create or replace function basalt_guard.qualified_name(relation regclass) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp set quote_all_identifiers = off set enable_seqscan = off set jit = off as $$
begin
  return (
    select format('%I.%I', n.nspname, c.relname)
    from pg_class c join pg_namespace n on n.oid = c.relnamespace where c.oid = relation);
end
$$;

-- The trigger is the proof: the number of a dropped table may have gone to another.
create or replace function basalt_guard.relation_of(table_id integer) returns regclass
language plpgsql stable set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
begin
  return (
    select g.relation from basalt_guard.guarded_tables g
    where g.id = table_id and exists (
      select from pg_trigger t where t.tgrelid = g.relation and t.tgname = basalt_guard.trigger_name(g.id) offset 0));
end
$$;

create or replace function basalt_guard.table_name(table_id integer) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  return coalesce(
    basalt_guard.qualified_name(basalt_guard.relation_of(table_id)),
    (select g.name from basalt_guard.guarded_tables g where g.id = table_id));
end
$$;

create or replace function basalt_guard.table_id_of(relation regclass) returns integer
language plpgsql stable set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
begin
  return (
    select substring(t.tgname from '[0-9]+$')::integer from pg_trigger t
    where t.tgrelid in (relation, pg_partition_root(relation)) and t.tgfoid = 'basalt_guard.capture'::regproc
    order by t.tgrelid = relation limit 1);
end
$$;

create or replace function basalt_guard.require_table_id(relation regclass) returns integer
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  table_id constant integer := basalt_guard.table_id_of(relation);
begin
  if table_id is null then
    perform basalt_guard.refuse('INVALID_ARGUMENT', format('%s is not a table that an agent can change', relation),
      jsonb_build_object('table', relation::text));
  end if;
  return table_id;
end
$$;

-- The tables and partitions whose rows a statement on these relations can change by itself.
-- With `cascading`, also all that foreign keys carry the change on to.
create or replace function basalt_guard.tables_behind(relations oid[], cascading boolean) returns setof oid
language plpgsql stable
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  cascades constant oid[] := basalt_guard.cascade_functions('UPDATE') || basalt_guard.cascade_functions('DELETE');
begin
  -- Each OFFSET keeps a look-up for one relation from becoming a join with the whole catalogue.
  return query
  with recursive reached (relid, kind, has_heirs) as (
    select c.* from unnest(relations) named (relid),
      lateral (select c.oid, c.relkind, c.relhassubclass from pg_class c where c.oid = named.relid offset 0) c
    union
    select c.* from reached, lateral (
      select i.inhrelid from pg_inherits i where reached.has_heirs and i.inhparent = reached.relid
      union all
      select d.relation_id from pg_rewrite w, basalt_guard.relations_used_by('pg_rewrite', w.oid) d
      where reached.kind = 'v' and w.ev_class = reached.relid
      union all
      select t.tgconstrrelid from pg_trigger t where cascading and t.tgrelid = reached.relid and t.tgfoid = any (cascades)
      offset 0
    ) next (relid),
      lateral (select c.oid, c.relkind, c.relhassubclass from pg_class c where c.oid = next.relid offset 0) c
  )
  select reached.relid from reached where reached.kind in ('r', 'p', 'f');
end
$$;

create or replace function basalt_guard.relations_used_by(catalogue regclass, object_id oid)
returns table (relation_id oid, column_number integer)
language sql stable as $$
  select refobjid, refobjsubid
  from (select * from pg_depend where classid = catalogue and objid = object_id offset 0) used
  where refclassid = 'pg_class'::regclass
$$;

-- The functions with which Postgres changes the rows that refer to an updated or deleted one.
create or replace function basalt_guard.cascade_functions(op text) returns oid[]
language sql immutable as $$
  select case op
    when 'UPDATE' then array['"RI_FKey_cascade_upd"'::regproc, '"RI_FKey_setnull_upd"'::regproc, '"RI_FKey_setdefault_upd"'::regproc]::oid[]
    when 'DELETE' then array['"RI_FKey_cascade_del"'::regproc, '"RI_FKey_setnull_del"'::regproc, '"RI_FKey_setdefault_del"'::regproc]::oid[]
  end
$$;

-- The tables to guard so that an agent may write to these relations.
create or replace function basalt_guard.reach(relations regclass[]) returns setof regclass
language sql stable set search_path = pg_catalog, pg_temp as $$
  select distinct coalesce(pg_partition_root(relid), relid::regclass)
  from basalt_guard.tables_behind(relations::oid[], true) relid
$$;

-- Whether a trigger fires. ENABLE TRIGGER ALL leaves it on, but no longer ALWAYS.
-- `ended_by` is its xmax, which shows a change that the snapshot does not.
create or replace function basalt_guard.fires(enabled "char", ended_by xid) returns boolean
language sql stable as $$
  select (enabled = 'A' or enabled = 'O' and current_setting('session_replication_role') <> 'replica')
    and (ended_by = '0' or basalt_guard.was_rolled_back(ended_by))
$$;

create or replace function basalt_guard.working_triggers(relid oid) returns setof oid
language sql stable as $$
  select t.oid from pg_trigger t
  where t.tgrelid = relid and t.tgfoid = 'basalt_guard.capture'::regproc and basalt_guard.fires(t.tgenabled, t.xmax) offset 0
$$;

create or replace function basalt_guard.has_working_trigger(relid oid) returns boolean
language plpgsql stable set enable_seqscan = off as $$
begin
  return exists (select from basalt_guard.working_triggers(relid));
end
$$;

create or replace function basalt_guard.is_guarded(relation regclass) returns boolean
language plpgsql stable
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  many_partitions constant integer := 100;
begin
  -- A partition's copy of the trigger can be turned off but not dropped, and one pass over all
  -- triggers costs less than a look-up for each of many partitions.
  if pg_partition_root(relation) is not null
    and exists (select from pg_inherits i where i.inhparent = relation offset many_partitions)
  then
    if basalt_guard.has_working_trigger(relation) and basalt_guard.all_triggers_fire() then
      return true;
    end if;
  end if;
  return (
    select coalesce(bool_and(exists (select from basalt_guard.working_triggers(relid))), false)
    from basalt_guard.tables_behind(array[relation::oid], false) relid);
end
$$;

create or replace function basalt_guard.all_triggers_fire() returns boolean
language plpgsql stable set enable_seqscan = on as $$
begin
  return not exists (
    select from pg_trigger t where not basalt_guard.fires(t.tgenabled, t.xmax) and t.tgfoid = 'basalt_guard.capture'::regproc);
end
$$;

create or replace function basalt_guard.may_change(role_name name, relid oid, kind "char", persistence "char", namespace oid)
returns boolean language sql stable as $$
  select kind in ('r', 'p', 'v', 'f') and persistence <> 't' and namespace <> 'pg_catalog'::regnamespace
    and (has_any_column_privilege(role_name, relid, 'INSERT, UPDATE') or has_table_privilege(role_name, relid, 'DELETE'))
$$;

-- Every table or partition whose rows the role can change, cascades included.
create or replace function basalt_guard.changeable_tables(role_name name) returns setof oid
language sql stable set search_path = pg_catalog, pg_temp set enable_seqscan = on as $$
  select basalt_guard.tables_behind(array(
    select c.oid from pg_class c where basalt_guard.may_change(role_name, c.oid, c.relkind, c.relpersistence, c.relnamespace)
  ), true)
$$;

create or replace function basalt_guard.unguarded_tables(role_name name) returns setof regclass
language sql stable set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
  select distinct coalesce(pg_partition_root(relid), relid::regclass)
  from basalt_guard.changeable_tables(role_name) relid where not exists (select from basalt_guard.working_triggers(relid))
$$;

-- The application's writes fail the first test and so never call a function.
create or replace function basalt_guard.trigger_sql(table_id integer, root regclass) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
  select format(
    'create trigger %I after insert or update or delete on %s for each row '
    'when (session_user like %L and basalt_guard.count_row()) execute function basalt_guard.capture(%s)',
    basalt_guard.trigger_name(table_id), root, E'basalt\\_agent\\_%', table_id)
$$;

-- Takes no lock on a table that is already guarded.
create or replace function basalt_guard.guard_table(relation regclass) returns integer
language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
  root constant regclass := coalesce(pg_partition_root(relation), relation);
  table_id integer := basalt_guard.table_id_of(root);
  part regclass;
begin
  if table_id is null then
    table_id := basalt_guard.register_table(root);
    execute basalt_guard.trigger_sql(table_id, root);
  end if;
  for part in select root union all select p.relid from pg_partition_tree(root) p loop
    if exists (
      select from pg_trigger t
      where t.tgrelid = part and t.tgname = basalt_guard.trigger_name(table_id) and t.tgenabled <> 'A'
    ) then
      execute format('alter table %s enable always trigger %I', part, basalt_guard.trigger_name(table_id));
    end if;
  end loop;
  perform basalt_guard.current_shape(table_id);
  return table_id;
end
$$;

-- A table whose trigger was dropped gets its id back, and with it its policy and its history.
create or replace function basalt_guard.register_table(relation regclass) returns integer
language plpgsql set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
  name constant text := basalt_guard.qualified_name(relation);
  table_id integer;
begin
  select max(g.id) into table_id from basalt_guard.guarded_tables g where g.relation = relation and g.name = name;
  if table_id is null then
    insert into basalt_guard.guarded_tables as g (relation, name) values (relation, name) returning g.id into table_id;
  end if;
  return table_id;
end
$$;

create or replace function basalt_guard.unguard_table(relation regclass) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  table_id constant integer := basalt_guard.table_id_of(relation);
begin
  if table_id is not null then
    execute format('drop trigger %I on %s', basalt_guard.trigger_name(table_id), basalt_guard.relation_of(table_id));
  end if;
end
$$;

-- Leaves a column's value out of what a person signs, for one that a trigger sets anew each time.
create or replace function basalt_guard.set_volatile(relation regclass, column_name text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  table_id constant integer := basalt_guard.require_table_id(relation);
begin
  if column_name <> all ((basalt_guard.current_shape(table_id)).columns) then
    perform basalt_guard.refuse('INVALID_ARGUMENT', format('%s has no column %I', relation, column_name),
      jsonb_build_object('table', relation::text, 'column', column_name));
  end if;
  update basalt_guard.guarded_tables g set volatile_columns = array_remove(g.volatile_columns, column_name) || column_name
  where g.id = table_id;
end
$$;
