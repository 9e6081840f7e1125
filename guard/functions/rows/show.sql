-- The only way that a stored value reaches an agent. What it may see is what Postgres lets it select today.

-- A cell in the JSON form that the tools use. What JSON cannot hold exactly stays text.
create or replace function basalt_guard.show_cell(cell text, base_type text) returns jsonb
language plpgsql immutable as $$
begin
  if cell is null then
    return 'null'::jsonb;
  elsif base_type in ('json', 'jsonb') then
    return coalesce(basalt_guard.show_document(cell, base_type), to_jsonb(cell));
  elsif base_type like '%[]' and base_type <> 'box[]' and cell like '{%' then
    return basalt_guard.show_elements(to_jsonb(cell::text[]), left(base_type, -2));
  end if;
  return case
    when base_type = 'boolean' then to_jsonb(cell = 't')
    when base_type in ('smallint', 'integer') then cell::jsonb
    when base_type = 'bigint' then
      case when abs(cell::numeric) <= 9007199254740991 then cell::jsonb else to_jsonb(cell) end
    when base_type in ('real', 'double precision') and cell not in ('NaN', 'Infinity', '-Infinity', '-0') then cell::jsonb
    when base_type like 'timestamp with%' and cell ~ '^[0-9]{4}-.*[0-9]$' then
      to_jsonb(replace(replace(cell, ' ', 'T'), '+00', 'Z'))
    else to_jsonb(cell)
  end;
end
$$;

-- Null for a document that would be read as another value, or could not be read at all.
create or replace function basalt_guard.show_document(cell text, base_type text) returns jsonb
language plpgsql immutable as $$
declare
  -- Only json keeps a key that is given twice, and an exponent that stands for any number of digits.
  skeleton constant text := case when base_type = 'json' then basalt_guard.without_strings(cell) end;
  document jsonb;
begin
  if skeleton ~ '[eE][+-]?[0-9]{3}' then
    return null;
  end if;
  document := cell::jsonb;
  return case
    -- These would pass for SQL's NULL, and for a document that is shown as its text.
    when document = 'null' or jsonb_typeof(document) = 'string' and basalt_guard.is_json(document #>> '{}') then null
    -- The engine's parser stops at 128 levels, and takes keys of this form for its own.
    when document @? 'strict $.**{64}' or strpos(document::text, '"$serde_json::private') > 0 then null
    when skeleton is null then document
    when regexp_replace(skeleton, '[^:]+', '', 'g') = regexp_replace(basalt_guard.without_strings(document::text), '[^:]+', '', 'g')
      then document
  end;
exception when data_exception or program_limit_exceeded then
  return null;
end
$$;

create or replace function basalt_guard.without_strings(json_text text) returns text
language sql immutable as $$
  select regexp_replace(replace(replace(json_text, E'\\\\', ''), E'\\"', ''), '"[^"]*"', '', 'g')
$$;

create or replace function basalt_guard.is_json(candidate text) returns boolean
language plpgsql immutable as $$
begin
  return candidate::json is not null;
exception when data_exception then
  return false;
end
$$;

create or replace function basalt_guard.show_elements(elements jsonb, base_type text) returns jsonb
language plpgsql immutable as $$
begin
  return (
    select coalesce(jsonb_agg(
      case jsonb_typeof(e.element)
        when 'array' then basalt_guard.show_elements(e.element, base_type)
        else basalt_guard.show_cell(e.element #>> '{}', base_type)
      end order by e.place), '[]')
    from jsonb_array_elements(elements) with ordinality e (element, place));
end
$$;

-- The shape as the reader may know it: a column that it cannot select has no name. Nor has a virtual one,
-- whose value is not stored.
create or replace function basalt_guard.visible_shape(shape_id integer, reader name) returns basalt_guard.shapes
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  shape basalt_guard.shapes;
begin
  select * into shape from basalt_guard.shapes s where s.id = shape_id;
  shape.columns := array(
    select case when c.readable and c.generated <> 'v' then c.name end from basalt_guard.column_facts(shape_id, reader) c);
  return shape;
end
$$;

-- Null when no cell has a name.
create or replace function basalt_guard.show_cells(names text[], base_types text[], cells text[]) returns jsonb
language plpgsql immutable strict as $$
begin
  return (
    select jsonb_object_agg(c.name, basalt_guard.show_cell(c.cell, c.base_type))
    from unnest(names, base_types, cells) c (name, base_type, cell) where c.name is not null);
end
$$;

create or replace function basalt_guard.show_visible_key(visible basalt_guard.shapes, key text[]) returns jsonb
language plpgsql immutable as $$
declare
  names constant text[] := basalt_guard.pick(visible.columns, visible.key_positions);
begin
  return case when array_position(names, null) is null
    then basalt_guard.show_cells(names, basalt_guard.pick(visible.base_types, visible.key_positions), key) end;
end
$$;

-- Null unless the reader may see the whole key.
create or replace function basalt_guard.show_key(
  shape_id integer, key text[], concealed boolean default false, reader name default session_user
) returns jsonb language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  return case when concealed is not true then basalt_guard.show_visible_key(basalt_guard.visible_shape(shape_id, reader), key) end;
end
$$;

create or replace function basalt_guard.show_row_change(change basalt_guard.row_changes, reader name default session_user)
returns jsonb language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  return basalt_guard.show_visible_change(
    change, basalt_guard.visible_shape(change.shape_id, reader), basalt_guard.table_name(change.table_id));
end
$$;

-- For many rows of one shape, look up the last two arguments once.
create or replace function basalt_guard.show_visible_change(change basalt_guard.row_changes, visible basalt_guard.shapes, table_name text)
returns jsonb language plpgsql immutable as $$
declare
  key jsonb;
  before jsonb;
  after jsonb;
begin
  if not change.concealed then
    key := basalt_guard.show_visible_key(visible, change.key);
    before := basalt_guard.show_cells(visible.columns, visible.base_types, change.before);
    after := basalt_guard.show_cells(visible.columns, visible.base_types, change.after);
  end if;
  return jsonb_build_object(
    'table', table_name, 'op', change.op, 'key', key, 'before', before, 'after', after,
    'cascaded', change.origin <> 'STATEMENT', 'blindWrite', change.blind,
    'redacted', coalesce(key, before, after) is null, 'pruned', change.pruned);
end
$$;
