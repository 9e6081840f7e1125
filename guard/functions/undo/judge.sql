-- The rows that are not simply as the agent left them: someone else wrote to them, an earlier undo
-- did, or the table has other columns by now.

create or replace function basalt_guard.differing_places(one text[], other text[]) returns integer[]
language plpgsql immutable as $$
declare
  places integer[] := array[]::integer[];
begin
  for place in 1..coalesce(cardinality(one), 0) loop
    if one[place] is distinct from other[place] then
      places := places || place;
    end if;
  end loop;
  return places;
end
$$;

-- `base`, with the cells of `source` at `places`.
create or replace function basalt_guard.overlay_cells(base text[], source text[], places integer[]) returns text[]
language plpgsql immutable as $$
declare
  place integer;
begin
  foreach place in array places loop
    base[place] := source[place];
  end loop;
  return base;
end
$$;

-- An old image in today's shape. `fill` has the columns that it never had.
create or replace function basalt_guard.carry_image(image text[], map integer[], fill text[]) returns text[]
language sql immutable as $$
  select array(
    select case when m.place is null then fill[m.turn] else image[m.place] end
    from unnest(map) with ordinality m (place, turn) order by m.turn)
  where image is not null
$$;

-- What a row inserted now would hold in the columns that `map` lacks. Null if a default fails.
create or replace function basalt_guard.undo_defaults(shape basalt_guard.shapes, map integer[]) returns text[]
language plpgsql as $$
declare
  cells text[] := array_fill(null::text, array[cardinality(map)]);
  cell text;
  added record;
begin
  for added in
    select place, basalt_guard.type_sql(shape, place) as type, coalesce(
      pg_get_expr(d.adbin, d.adrelid),
      pg_get_expr(t.typdefaultbin, 0),
      'nextval(' || quote_literal(pg_get_serial_sequence(a.attrelid::regclass::text, a.attname)) || ')') expression
    from unnest(array_positions(map, null)) place
    join pg_attribute a on a.attrelid = shape.relid and a.attnum = shape.attnums[place] and a.attgenerated = ''
    join pg_type t on t.oid = a.atttypid
    left join pg_attrdef d on d.adrelid = a.attrelid and d.adnum = a.attnum
  loop
    continue when added.expression is null;
    execute format('select basalt.exact_text((%s)::%s)', added.expression, added.type) into cell;
    cells[added.place] := cell;
  end loop;
  return cells;
exception when others then
  return null;
end
$$;

-- A row change in today's shape, given the row that followed it. `usable` is false when it has a
-- value that no longer fits its column.
create or replace function basalt_guard.undo_reshape(
  event basalt_guard.row_changes, shape basalt_guard.shapes, following text[],
  out before text[], out after text[], out usable boolean
) language plpgsql as $$
declare
  map constant integer[] := basalt_guard.shape_map(event.shape_id, shape.id);
  fill text[] := following;
begin
  usable := not exists (
    select from basalt_guard.column_facts(event.shape_id) c
    where c.attnum is not null and array_position(map, c.place) is null
      and (event.op <> 'UPDATE' or event.before[c.place] is distinct from event.after[c.place]));
  -- A row that is to be deleted must hold nothing in a new column but its default.
  if event.op <> 'UPDATE' then
    fill := basalt_guard.undo_defaults(shape, map);
    usable := usable and fill is not null;
    fill := basalt_guard.overlay_cells(fill, following, array(
      select place from unnest(array_positions(map, null)) place
      join pg_attribute a on a.attrelid = shape.relid and a.attnum = shape.attnums[place] and a.attgenerated <> ''));
  end if;
  before := basalt_guard.carry_image(event.before, map, fill);
  after := basalt_guard.carry_image(event.after, map, fill);
end
$$;

-- Whether undos since `since_seq`, meaning to write `meant`, are all that made the row `written`.
create or replace function basalt_guard.undo_drifted(
  table_id integer, key text[], written text[], meant text[], since_seq bigint
) returns boolean language plpgsql stable as $$
declare
  drift record;
begin
  for drift in
    select d.written, d.meant from basalt_guard.revert_drift d
    where d.table_id = undo_drifted.table_id and d.key = undo_drifted.key and d.seq > since_seq
    order by d.seq desc
  loop
    if drift.written = written then
      written := drift.meant;
      exit when written = meant;
    end if;
  end loop;
  return written is not distinct from meant;
end
$$;

-- Walks back from the live row through its changes for as long as each left what came next. Where
-- one did not, someone else wrote in between: a whole-row undo stops there, and an undo of the
-- agent's own columns goes on as long as those were left alone.
create or replace function basalt_guard.undo_judge(
  folded basalt_guard.undo_row, live text[], shape basalt_guard.shapes, automatic integer[], own_columns boolean
) returns basalt_guard.undo_verdict language plpgsql as $$
declare
  verdict basalt_guard.undo_verdict;
  event basalt_guard.row_changes;
  state text[] := live;
  usable boolean := true;
  interrupted boolean := false;
  blocked boolean := false;
  changed integer[];
  own integer[];
begin
  for event in select * from basalt_guard.undo_events(folded.change_ids, folded.seqs) e order by e.seq desc loop
    if event.shape_id <> shape.id then
      select * into event.before, event.after, usable from basalt_guard.undo_reshape(event, shape, state);
      exit when not usable;
    end if;
    if not interrupted and (event.after is not distinct from state
        or basalt_guard.undo_drifted(shape.table_id, event.key, state, event.after, event.seq)) then
      state := event.before;
      verdict.target := state;
      verdict.target_key := case when state is not null then coalesce(event.old_key, event.key) end;
      verdict.from_seq := event.seq;
      continue;
    end if;
    interrupted := true;
    changed := case when state is not null then basalt_guard.differing_places(event.after, state) else '{}' end;
    verdict.changed_places := coalesce(verdict.changed_places, changed);
    own := array(
      select place from unnest(basalt_guard.differing_places(event.before, event.after)) place
      where not (place = any (changed) and place = any (automatic)));
    blocked := live is null or state is null or event.op <> 'UPDATE' or event.old_key is not null or own && changed;
    exit when blocked;
    state := basalt_guard.overlay_cells(state, event.before, own);
  end loop;

  verdict.own_columns_possible := usable and interrupted and not blocked
    and state is distinct from coalesce(verdict.target, live)
    and basalt_guard.pick(state, shape.key_positions) = folded.last_key;
  if own_columns and verdict.own_columns_possible then
    return (null::text, folded.last_key, state, basalt_guard.differing_places(live, state),
      verdict.changed_places, true, 0::bigint)::basalt_guard.undo_verdict;
  elsif not usable or verdict.from_seq is null or verdict.target is not distinct from live then
    verdict.conflict := case when not usable or not interrupted then 'SCHEMA_CHANGED'
      -- Without a key, an edited row cannot be told from a deleted one.
      when live is null and folded.last_key <> '{}' then 'ROW_GONE' else 'CHANGED_AFTER' end;
    verdict.target := case when folded.shape_ids = array[shape.id, shape.id] then folded.before end;
    verdict.target_key := folded.first_key;
    verdict.from_seq := 0;
  end if;
  return verdict;
end
$$;

-- The line for such a row, without its number. All null if the row neither was nor is there.
create or replace function basalt_guard.undo_judged_line(
  folded basalt_guard.undo_row, live text[], table_id integer, shape basalt_guard.shapes,
  same_key_shapes integer[], automatic integer[], own_columns boolean
) returns basalt_guard.revert_lines language plpgsql as $$
declare
  addressable constant boolean := folded.shape_ids <@ same_key_shapes;
  barred constant text := case
    when not addressable then 'SCHEMA_CHANGED'
    when folded.undone then 'ALREADY_REVERTED'
    when folded.pruned then 'VALUES_PRUNED' end;
  verdict constant basalt_guard.undo_verdict := case
    when barred is null then basalt_guard.undo_judge(folded, live, shape, automatic, own_columns)
    else (barred, folded.first_key, null, null, null, false, 0)::basalt_guard.undo_verdict end;
begin
  if folded.last_key is null and verdict.target_key is null then
    return null;
  elsif verdict.from_seq > 0 then
    select array_agg(e.change_id), array_agg(e.seq) into folded.change_ids, folded.seqs
    from unnest(folded.change_ids, folded.seqs) e (change_id, seq) where e.seq >= verdict.from_seq;
  end if;
  return (null, null, table_id, case when addressable then shape.id else folded.shape_ids[2] end,
    case when folded.last_key is null then 'INSERT' when verdict.target_key is null then 'DELETE' else 'UPDATE' end,
    folded.last_key, verdict.target_key, live, verdict.target,
    verdict.own_places, verdict.changed_places, verdict.own_columns_possible,
    folded.cascaded, folded.by_trigger, folded.only_by_trigger, folded.concealed,
    folded.change_ids, folded.seqs, verdict.conflict, null)::basalt_guard.revert_lines;
end
$$;
