-- The state in which an undo writes: recorded, but free of limits, holds and a pause.

-- Code of the agent's that an application trigger could find by name, and so run with its owner's rights.
-- Another connection's temporary objects are out of reach.
create or replace function basalt_guard.agent_object() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  owned text;
begin
  select concat(o.type, ' ', o.identity) into owned
  from pg_shdepend d, pg_identify_object(d.classid, d.objid, 0) o
  where d.refclassid = 'pg_authid'::regclass and d.deptype = 'o'
    and d.refobjid in (select r.oid from pg_roles r where r.rolname in (session_user, basalt_guard.agent_role()))
    and d.dbid = (select b.oid from pg_database b where b.datname = current_database())
    and (o.schema !~ '^"?pg_temp_' or btrim(o.schema, '"') = (select n.nspname from pg_namespace n where n.oid = pg_my_temp_schema()))
  limit 1;
  return owned;
end
$$;

create or replace function basalt_guard.require_no_agent_objects(doing text) returns void
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  owned constant text := basalt_guard.agent_object();
begin
  if owned is not null then
    perform basalt_guard.refuse('STATEMENT_REFUSED/NOT_ALLOWED',
      format('%s runs triggers with their owner''s rights, so the agent may own no object; drop %s', doing, owned));
  end if;
end
$$;

-- The token is random, and is in the setting only while no code of the agent's can run. This is asked for
-- every row of an undo, so it runs no query.
create or replace function basalt_guard.is_reverting() returns boolean
language sql as $$
  select case when current_setting('basalt.revert_token', true) <> ''
    then current_setting('basalt.revert_token') = currval('basalt_guard.revert_token')::text else false end
$$;

-- Until end_revert, the rows that a statement writes by itself skip the trigger: the caller records them
-- set-wise, as write_rows does. Cascades and triggers' writes are captured under `change_id`.
create or replace function basalt_guard.begin_revert(change_id uuid, run_id uuid, intent text, revert_id uuid)
returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
  change tid;
begin
  perform basalt_guard.require_no_agent_objects('an undo');
  -- The deferred triggers of the agent's own writes would fire inside the undo, with its rights and freedoms.
  if basalt_guard.last_position() is not null then
    perform basalt_guard.refuse('STATEMENT_REFUSED/NOT_ALLOWED', 'an undo cannot follow a write in one transaction');
  end if;
  -- A large undo comes back with the same change for each batch.
  insert into basalt_guard.changes (id, run_id, action_id, agent, op, intent, revert_id)
  values (change_id, run_id, basalt_guard.action_id(), basalt_guard.current_agent(), 'REVERT', intent, revert_id)
  on conflict (id) do nothing;
  select c.ctid into change from basalt_guard.changes c where c.id = change_id and c.op = 'REVERT' and c.revert_id is not distinct from revert_id;
  if not found then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'that change id is taken');
  end if;
  perform set_config('basalt.change', change::text, true), set_config('basalt.reverting', change_id::text, true),
    set_config('basalt.pending', '', true),
    set_config('basalt.revert_token',
      setval('basalt_guard.revert_token', uuid_hash_extended(gen_random_uuid(), 0))::text, true);
end
$$;

-- Gives the application's triggers the search path and the time zone that they expect, until the caller,
-- which must have a SET clause for both, returns. A null value is the session's default.
create or replace function basalt_guard.act_as_application() returns void
language plpgsql as $$
begin
  perform set_config('timezone', null, true), set_config('search_path', concat_ws(', ', nullif(i.app_search_path, ''), 'pg_temp'), true)
  from basalt_guard.install i where i.only_row;
end
$$;

-- The application's deferred triggers fire here, while their writes still belong to the undo.
create or replace function basalt_guard.end_revert() returns void
language plpgsql set search_path = pg_catalog, pg_temp set timezone = 'UTC' as $$
begin
  perform basalt_guard.act_as_application();
  set constraints all immediate;
  set local search_path = pg_catalog, pg_temp;
  perform set_config('basalt.change', '', true), set_config('basalt.reverting', '', true), set_config('basalt.revert_token', '', true);
end
$$;

-- The application's triggers on a table and its partitions, where they are switched on.
create or replace function basalt_guard.application_triggers(relid oid) returns setof pg_trigger
language sql stable as $$
  select t.* from (select relid union select p.relid from pg_partition_tree(application_triggers.relid) p) part (oid)
  join pg_trigger t on t.tgrelid = part.oid
  where not t.tgisinternal and t.tgenabled <> 'D' and t.tgfoid <> 'basalt_guard.capture'::regproc
$$;

-- Gives a keyless table's updates and deletes the addresses of their rows, in place of the rows' images.
create or replace function basalt_guard.with_addresses(shape basalt_guard.shapes, writes basalt_guard.row_write[])
returns basalt_guard.row_write[] language sql as $$
  select array(
    select (w.shape_id, w.op, coalesce(found.address, w.key), w.image, w.spared)::basalt_guard.row_write
    from unnest(writes) with ordinality w
    left join basalt_guard.locate_rows(shape, array(
      select case when u.shape_id = shape.id then u.key::text end from unnest(writes) u)) found on found.turn = w.ordinality
    where found.turn is not null or w.shape_id <> shape.id or w.op = 'INSERT'
    order by w.ordinality)
$$;

-- A trigger on UPDATE OF a column fires whenever the column is assigned, even its own value. So each
-- update spares those of the watched columns that it would not change.
create or replace function basalt_guard.with_spared_columns(shape basalt_guard.shapes, writes basalt_guard.row_write[])
returns basalt_guard.row_write[] language plpgsql as $$
declare
  watched constant integer[] := array(
    select distinct array_position(shape.columns, a.attname::text collate "default")
    from basalt_guard.application_triggers(shape.relid) t
    join pg_attribute a on a.attrelid = t.tgrelid and a.attnum = any (t.tgattr) order by 1);
begin
  if watched <> '{}' then
    execute format($sql$
      select array(
        select (w.shape_id, w.op, w.key, w.image, case when w.live is null then w.spared else
          array(select place from unnest($3) place where w.live[place] is not distinct from w.image[place]) end)::basalt_guard.row_write
        from (select u.*, case when u.shape_id = $2 and u.op = 'UPDATE' then (%s limit 1) end live from unnest($1) u offset 0) w)
      $sql$, basalt_guard.live_image_sql(shape, 'u.key'))
    into writes using writes, shape.id, watched;
  end if;
  return writes;
end
$$;

-- Writes and records all of the rows in one statement, so foreign keys are checked only once all are there.
-- A trial that will be rolled back can do without the record.
create or replace function basalt_guard.write_rows(writes basalt_guard.row_write[], recorded boolean default true) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp set client_min_messages = warning set jit = off
set intervalstyle = 'postgres' set lc_monetary = 'C' set array_nulls = on set xmloption = content set timezone = 'UTC' as $$
declare
  shape basalt_guard.shapes;
  statement text;
  written bigint;
begin
  for shape in
    select * from basalt_guard.shapes s where s.id = any (array(select distinct w.shape_id from unnest(writes) w where w.op <> 'INSERT'))
  loop
    if shape.key_positions = '{}' then
      writes := basalt_guard.with_addresses(shape, writes);
    end if;
    writes := basalt_guard.with_spared_columns(shape, writes);
  end loop;
  select format('with %s select %s',
    string_agg(format('w%s as (%s)', g.nth, basalt_guard.returning_write_sql(s, g.op, g.spared, recorded)), ', ' order by g.nth),
    string_agg(format('(select %s from w%s)', case
      when recorded then format('basalt_guard.record_written(%s, %L, array_agg(before), array_agg(after))', s.id, g.op)
      else 'count(*)' end, g.nth), ' + ' order by g.nth))
  into statement
  from (
    -- Deletes come first and inserts last, because each may free a unique value for the next.
    select w.shape_id, w.op, w.spared,
      row_number() over (order by array_position('{DELETE,UPDATE,INSERT}', w.op), w.shape_id, w.spared) nth
    from unnest(writes) w group by w.shape_id, w.op, w.spared
  ) g join basalt_guard.shapes s on s.id = g.shape_id
  having count(*) > 0;
  if statement is null then
    return 0;
  end if;
  perform basalt_guard.act_as_application();
  execute statement into written using writes;
  return written;
end
$$;

create or replace function basalt_guard.returning_write_sql(shape basalt_guard.shapes, op text, spared integer[], with_rows boolean)
returns text language sql stable set search_path = pg_catalog, pg_temp as $$
  select basalt_guard.write_sql(shape, op,
    -- An update has to assign something.
    coalesce(nullif(array(select place from unnest(settable) place where place <> all (spared)), '{}'), settable),
    format('(select * from unnest($1) u where u.shape_id = %s and u.op = %L and u.spared = %L) w', shape.id, op, spared)
      || case when with_rows and op = 'UPDATE' then format(' join %s o on %s',
        basalt_guard.table_sql(shape.table_id), basalt_guard.key_match_sql(shape, 'o', 'w.key')) else '' end)
    || case when with_rows then format(' returning %2$s.*::%1$s as before, t.*::%1$s as after',
      basalt_guard.qualified_name(shape.relid), case when op = 'UPDATE' then 'o' else 't' end) else ' returning 1' end
  from basalt_guard.settable_places(shape.id, op) settable
$$;

create or replace function basalt_guard.record_written(shape_id integer, op text, befores anyarray, afters anyarray)
returns bigint language plpgsql
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' as $$
declare
  shape basalt_guard.shapes;
  key_sql text;
  recorded bigint;
begin
  select * into shape from basalt_guard.shapes s where s.id = shape_id;
  select format('array[%s]::text[]', string_agg(format('%%1$s[%s]', place), ', ')) into key_sql
  from unnest(shape.key_positions) place;
  execute format(
    'insert into basalt_guard.row_changes '
    '(change_id, action_id, table_id, shape_id, concealed, op, origin, key, old_key, before, after) '
    'select $3, $4, $5, $6, $7, $8, ''STATEMENT'', %1$s, case when $8 = ''UPDATE'' then nullif(%2$s, %1$s) end, before, after '
    'from (select %3$s as before, %4$s as after from (select unnest($1) b, unnest($2) a) r offset 0) images',
    format(key_sql, case when op = 'DELETE' then 'before' else 'after' end), format(key_sql, 'before'),
    case when op = 'INSERT' then 'null::text[]' else basalt_guard.image_sql(shape, '(r.b)') end,
    case when op = 'DELETE' then 'null::text[]' else basalt_guard.image_sql(shape, '(r.a)') end)
  using befores, afters, current_setting('basalt.reverting')::uuid, basalt_guard.action_id(), shape.table_id, shape.id,
    basalt_guard.hides_rows(shape.relid), op;
  get diagnostics recorded = row_count;
  return recorded;
end
$$;
