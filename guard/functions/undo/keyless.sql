-- Tables with no primary key, which only cascades and triggers can change. A row is known by its whole image.

create or replace function basalt_guard.undo_address(key text[], image text[]) returns text[]
language sql immutable as $$
  select case when key = '{}' then image else key end
$$;

-- As undo_stays, where a stay is one row's time with one image. A change continues from the latest
-- one that left its image and has not been continued yet, as a closing bracket pairs with an opening one.
create or replace function basalt_guard.undo_keyless_stays(table_id integer, changes uuid[], undone int8multirange)
returns table (seq bigint, from_stay bigint, to_stay bigint) language sql stable set enable_nestloop = off as $$
  with events as materialized (
    select r.seq, row_number() over (order by r.seq) stay, r.seq <@ undone is_undone, r.before, r.after
    from basalt_guard.row_changes r where r.change_id = any (changes) and r.table_id = undo_keyless_stays.table_id
  ), visits as (
    select v.*, sum(v.step) over (partition by v.is_undone, v.image order by v.stay, v.step) - least(v.step, 0) depth
    from (
      select stay, is_undone, before collate "C" image, -1 step from events where before is not null
      union all
      select stay, is_undone, after collate "C", 1 from events where after is not null
    ) v
  ), paired as (
    select stay, step, lag(stay) over (partition by is_undone, image, depth order by stay, step) earlier from visits
  )
  select e.seq, coalesce(p.earlier, e.stay), e.stay from events e left join paired p on p.stay = e.stay and p.step = -1
$$;

-- Each folded row, with its image in today's shape if the table still has such a row for it.
create or replace function basalt_guard.undo_keyless_rows(
  shape basalt_guard.shapes, changes uuid[], undone int8multirange, same_key_shapes integer[]
) returns table (folded basalt_guard.undo_row, live text[]) language sql set enable_nestloop = off as $$
  with wanted as materialized (
    select r, row_number() over () turn, case
      when r.undone or r.after is null or not r.shape_ids <@ same_key_shapes then null
      when r.shape_ids[2] = shape.id then r.after
      else (select basalt_guard.carry_image(r.after, map, basalt_guard.undo_defaults(shape, map))
        from basalt_guard.shape_map(r.shape_ids[2], shape.id) map) end image
    from basalt_guard.undo_rows(shape.table_id, changes, undone, true) r
  )
  select w.r, case when found.turn is not null then w.image end
  from wanted w left join basalt_guard.locate_rows(shape, array(select image::text from wanted order by turn)) found using (turn)
$$;

-- As undo_lock_rows.
create or replace function basalt_guard.undo_lock_keyless_rows(revert_id uuid, shape basalt_guard.shapes, lines int4multirange)
returns setof basalt_guard.undo_skip language sql set enable_nestloop = off as $$
  with wanted as materialized (
    select l.line, l.live, row_number() over () turn
    from basalt_guard.undo_lines(revert_id, lines) l where l.shape_id = shape.id and l.key is not null
  )
  select w.line, 'CHANGED_AFTER', null::text
  from wanted w left join basalt_guard.locate_rows(shape, array(select live::text from wanted order by turn)) found using (turn)
  where found.turn is null
$$;
