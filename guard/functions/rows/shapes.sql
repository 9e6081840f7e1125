-- Shapes say what the cells of an image mean, and which of today's columns they belong to.

create or replace function basalt_guard.layout_of(relid oid)
returns table (layout basalt_guard.column_layout[], key_attnums smallint[])
language sql stable as $$
  select
    array(
      select (a.attnum, a.attname, a.atttypid, a.atttypmod)::basalt_guard.column_layout from pg_attribute a
      where a.attrelid = relid and a.attnum > 0 and not a.attisdropped order by a.attnum),
    coalesce((select k.conkey from pg_constraint k where k.conrelid = relid and k.contypid = 0 and k.contype = 'p'), '{}')
$$;

create or replace function basalt_guard.base_type(type oid) returns oid
language plpgsql stable as $$
declare
  base constant oid := (select t.typbasetype from pg_type t where t.oid = type);
begin
  return case when base = 0 then type else basalt_guard.base_type(base) end;
end
$$;

-- Null when the table is gone.
create or replace function basalt_guard.current_shape(table_id integer) returns basalt_guard.shapes
language plpgsql set search_path = pg_catalog, pg_temp set quote_all_identifiers = off as $$
#variable_conflict use_variable
declare
  relid constant oid := basalt_guard.relation_of(table_id);
  today record;
  shape basalt_guard.shapes;
begin
  if relid is null then
    return null;
  end if;
  select * into today from basalt_guard.layout_of(relid);
  select * into shape from basalt_guard.shapes s
  where s.table_id = table_id and s.relid = relid and s.layout = today.layout and s.key_attnums = today.key_attnums
  order by s.id desc limit 1;
  if not found then
    insert into basalt_guard.shapes as s
      (table_id, columns, types, base_types, key_positions, cluster_id, relid, attnums, key_attnums, layout)
    select table_id, c.names, c.types, c.base_types,
      array(select array_position(c.attnums, k) from unnest(today.key_attnums) k),
      (pg_control_system()).system_identifier, relid, c.attnums, today.key_attnums, today.layout
    from (
      select coalesce(array_agg(l.name::text), '{}'), coalesce(array_agg(format_type(l.type, l.modifier)), '{}'),
        coalesce(array_agg(format_type(basalt_guard.base_type(l.type), null)), '{}'), coalesce(array_agg(l.attnum), '{}')
      from unnest(today.layout) l
    ) c (names, types, base_types, attnums)
    returning s.* into shape;
  end if;
  return shape;
end
$$;

-- Null for any type but text and varchar.
create or replace function basalt_guard.characters_in(type text) returns numeric
language sql immutable as $$
  select case when type in ('text', 'character varying') then 'infinity'
    else substring(type from '^character varying[(]([0-9]+)[)]$')::numeric end
$$;

-- For each column of `to_shape`, its place in `from_shape`; null if it was added or retyped since.
-- Giving a string more room is no retyping.
-- Column numbers follow a rename and tell a new column from a dropped one of the same name.
-- After a restore there are only names to go by.
create or replace function basalt_guard.shape_map(from_shape integer, to_shape integer) returns integer[]
language sql stable set search_path = pg_catalog, pg_temp as $$
  select array(
    select case when f.types[was.place] = t.types[place_now] or f.cluster_id = t.cluster_id and f.relid = t.relid
      and ((f.layout[was.place]).type, (f.layout[was.place]).modifier) = ((t.layout[place_now]).type, (t.layout[place_now]).modifier)
      or basalt_guard.characters_in(t.types[place_now]) >= basalt_guard.characters_in(f.types[was.place])
      then was.place end
    from generate_subscripts(t.columns, 1) place_now, lateral (
      select case
        when (f.cluster_id, f.relid) = (t.cluster_id, t.relid) then array_position(f.attnums, t.attnums[place_now])
        else array_position(f.columns, t.columns[place_now])
      end) was (place)
    order by place_now)
  from basalt_guard.shapes f, basalt_guard.shapes t where f.id = from_shape and t.id = to_shape
$$;

-- What is true today of each column of a shape. A column that was dropped has no attnum and is not readable.
create or replace function basalt_guard.column_facts(shape_id integer, reader name default session_user)
returns table (place integer, name text, type text, base_type text, attnum smallint, readable boolean, generated "char", identity "char")
language plpgsql stable set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan as $$
declare
  shape basalt_guard.shapes;
  relid oid;
  same_numbers boolean;
begin
  select * into shape from basalt_guard.shapes s where s.id = shape_id;
  relid := basalt_guard.relation_of(shape.table_id);
  same_numbers := relid = shape.relid and shape.cluster_id = (pg_control_system()).system_identifier;
  return query
  select c.place::integer, c.name, c.type, c.base_type, a.attnum,
    coalesce(has_column_privilege(reader, relid, a.attnum, 'SELECT'), false), a.attgenerated, a.attidentity
  from unnest(shape.columns, shape.types, shape.base_types, shape.attnums) with ordinality c (name, type, base_type, attnum, place)
  left join lateral (
    select t.attnum, t.attgenerated, t.attidentity from pg_attribute t
    where t.attrelid = relid and not t.attisdropped and t.attnum = case when same_numbers then c.attnum
      else (select n.attnum from pg_attribute n where n.attrelid = relid and n.attname = c.name::name) end
    limit 1
  ) a on true
  order by c.place;
end
$$;

-- Splits the text of a row into the text of each column; no text gives null. A quote inside a quoted cell is
-- doubled, so between quotes the parts are outside and inside a cell by turns.
create or replace function basalt_guard.cells(row_text text) returns text[]
language plpgsql immutable strict as $$
declare
  cells text[];
  pieces text[];
  part text;
  quoted boolean;
begin
  foreach part in array string_to_array(row_text, '"') loop
    if quoted then
      pieces := pieces || part;
    elsif part <> '' then
      if pieces is not null then
        cells := cells || replace(array_to_string(pieces, '"'), E'\\\\', E'\\');
        pieces := null;
      end if;
      cells := cells || trim_array((string_to_array(replace(replace(part, '(', ','), ')', ','), ',', ''))[2:], 1);
    end if;
    quoted := quoted is not true;
  end loop;
  return cells;
end
$$;

-- The cells at the given places, in that order.
create or replace function basalt_guard.pick(image text[], places integer[]) returns text[]
language plpgsql immutable strict as $$
declare
  picked text[] := '{}'::text[];
  place integer;
begin
  foreach place in array places loop
    picked := picked || image[place];
  end loop;
  return picked;
end
$$;
