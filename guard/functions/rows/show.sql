-- The only way that a stored value reaches an agent. What it may see is what Postgres lets it select today.

-- A cell in the JSON form that the tools use. What JSON cannot hold exactly stays text.
create or replace function basalt_guard.show_cell(cell text, base_type text) returns jsonb
language plpgsql immutable as $$
begin
  if cell is null then
    return 'null'::jsonb;
  elsif base_type in ('json', 'jsonb') then
    begin
      return cell::jsonb;
    exception when data_exception or program_limit_exceeded then
      return to_jsonb(cell);
    end;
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

-- Null when the reader may see none of it. A virtual column has no stored value.
create or replace function basalt_guard.show_row(
  shape_id integer, image text[], concealed boolean default false, reader name default session_user
) returns jsonb language plpgsql stable
set search_path = pg_catalog, pg_temp set client_min_messages = warning set array_nulls = on as $$
begin
  if image is null or concealed then
    return null;
  end if;
  return (
    select jsonb_object_agg(c.name, basalt_guard.show_cell(image[c.place], c.base_type))
    from basalt_guard.column_facts(shape_id, reader) c where c.readable and c.generated <> 'v');
end
$$;

-- Null unless the reader may see the whole key.
create or replace function basalt_guard.show_key(
  shape_id integer, key text[], concealed boolean default false, reader name default session_user
) returns jsonb language plpgsql stable
set search_path = pg_catalog, pg_temp set client_min_messages = warning set array_nulls = on as $$
begin
  if key is null or concealed then
    return null;
  end if;
  return (
    select case when bool_and(c.readable) then jsonb_object_agg(c.name, basalt_guard.show_cell(key[k.nth], c.base_type)) end
    from basalt_guard.shapes s
    cross join unnest(s.key_positions) with ordinality k (place, nth)
    join basalt_guard.column_facts(shape_id, reader) c on c.place = k.place
    where s.id = shape_id);
end
$$;

create or replace function basalt_guard.show_row_change(change basalt_guard.row_changes, reader name default session_user)
returns jsonb language plpgsql stable set search_path = pg_catalog, pg_temp set client_min_messages = warning as $$
declare
  key constant jsonb := basalt_guard.show_key(change.shape_id, change.key, change.concealed, reader);
  before constant jsonb := basalt_guard.show_row(change.shape_id, change.before, change.concealed, reader);
  after constant jsonb := basalt_guard.show_row(change.shape_id, change.after, change.concealed, reader);
begin
  return jsonb_build_object(
    'table', basalt_guard.table_name(change.table_id), 'op', change.op, 'key', key, 'before', before, 'after', after,
    'cascaded', change.origin <> 'STATEMENT', 'blindWrite', change.blind,
    'redacted', coalesce(key, before, after) is null, 'pruned', change.pruned);
end
$$;
