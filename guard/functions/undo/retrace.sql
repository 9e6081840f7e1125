-- Going back the way the agent came. That is how two unique values or keys trade places again.

-- The agent's own writes to these rows, newest first, each turned round, and the change that each
-- was in. A line whose images were put together from several sources has just one step.
create or replace function basalt_guard.undo_way_back(
  revert_id uuid, lines int4multirange, out steps basalt_guard.undo_step[], out changes uuid[]
) language sql stable as $$
  select array_agg(case when e.as_recorded
      then (l.line, l.shape_id, case when e.op <> 'DELETE' then basalt_guard.undo_address(e.key, e.after) end,
        case when e.op <> 'INSERT' then coalesce(e.old_key, e.key) end, e.before)::basalt_guard.undo_step
      else (l.line, l.shape_id, basalt_guard.undo_address(l.key, l.live), l.target_key, l.target)::basalt_guard.undo_step
      end order by e.seq desc),
    array_agg(e.change_id order by e.seq desc)
  from basalt_guard.undo_lines(revert_id, lines) l, lateral (
    select r.*, min(r.seq) over () first_seq, bool_and(r.shape_id = l.shape_id and l.own_places is null) over () as_recorded
    from basalt_guard.undo_events(l.change_ids, l.seqs) r
  ) e
  where e.as_recorded or e.seq = e.first_seq
$$;

-- Joins the steps of each line into one write.
create or replace function basalt_guard.undo_joined(steps basalt_guard.undo_step[]) returns basalt_guard.row_write[]
language sql immutable as $$
  select array(
    select basalt_guard.undo_write_for(j.shape_id, j.key, j.target_key, j.target)
    from (
      select distinct on (s.line) s.shape_id, first_value(s.key) over (partition by s.line order by s.ordinality) as key,
        s.target_key, s.target
      from unnest(steps) with ordinality s order by s.line, s.ordinality desc
    ) j where j.key is not null or j.target_key is not null)
$$;

-- Takes `steps` in strides as long as will work, halving between changes where it can. A step that
-- fails alone is carried into the next stride. Gives what is still carried, or null once that is hopeless.
create or replace function basalt_guard.undo_stride(
  revert_id uuid, change_id uuid, carried basalt_guard.undo_step[], steps basalt_guard.undo_step[], changes uuid[]
) returns basalt_guard.undo_step[] language plpgsql strict as $$
declare
  max_carried constant integer := 32;
  half constant integer := cardinality(steps) / 2;
  cut integer;
begin
  if basalt_guard.undo_attempt(revert_id, change_id, basalt_guard.undo_joined(carried || steps)) is null then
    return array[]::basalt_guard.undo_step[];
  elsif half = 0 then
    return case when cardinality(carried) < max_carried then carried || steps end;
  end if;
  cut := coalesce((
    select i from generate_series(1, cardinality(changes) - 1) i
    where changes[i] <> changes[i + 1] order by abs(i - half) limit 1), half);
  carried := basalt_guard.undo_stride(revert_id, change_id, carried, steps[:cut], changes[:cut]);
  return basalt_guard.undo_stride(revert_id, change_id, carried, steps[cut + 1:], changes[cut + 1:]);
end
$$;

-- Writes all of the lines or none.
create or replace function basalt_guard.undo_retrace(revert_id uuid, change_id uuid, lines int4multirange)
returns boolean language plpgsql as $$
declare
  way record;
begin
  select * into way from basalt_guard.undo_way_back(revert_id, lines);
  if cardinality(basalt_guard.undo_stride(revert_id, change_id, '{}', way.steps, way.changes)) is distinct from 0 then
    raise exception 'roll back' using errcode = 'BS099';
  end if;
  return true;
exception when sqlstate 'BS099' then
  return false;
end
$$;

-- False when one statement changed each of these rows once, so that there is no way to retrace.
create or replace function basalt_guard.undo_took_steps(revert_id uuid, lines int4multirange) returns boolean
language sql stable as $$
  select min(l.change_ids) <> max(l.change_ids) or max(cardinality(l.seqs)) > 1
    or basalt_guard.undo_of_change((min(l.change_ids))[1]) is not null
  from basalt_guard.undo_lines(undo_took_steps.revert_id, lines) l
$$;
