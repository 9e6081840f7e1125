-- Applies a signed plan.

-- Locks the lines' rows, and gives the lines whose row is no longer as planned. A line that
-- restores only some columns takes the others as they are by now.
create or replace function basalt_guard.undo_lock_rows(revert_id uuid, shape basalt_guard.shapes, lines int4multirange)
returns setof basalt_guard.undo_skip language plpgsql as $$
declare
  moved basalt_guard.revert_lines;
  planned text[];
begin
  if shape.key_positions = '{}' then
    return query select * from basalt_guard.undo_lock_keyless_rows(revert_id, shape, lines);
    return;
  end if;
  for moved.line, moved.own_places, planned, moved.live in execute format($sql$
    select l.line, l.own_places, l.live, found.live
    from (select * from basalt_guard.undo_lines($1, $2) l where l.shape_id = $3 and l.key is not null) l
    left join lateral (%s for no key update) found (live) on true
    where found.live is distinct from l.live
    $sql$, basalt_guard.live_image_sql(shape, 'l.key')) using revert_id, lines, shape.id
  loop
    if basalt_guard.pick(moved.live, moved.own_places) = basalt_guard.pick(planned, moved.own_places) then
      update basalt_guard.revert_lines l
      set live = moved.live, target = basalt_guard.overlay_cells(moved.live, l.target, l.own_places)
      where l.revert_id = undo_lock_rows.revert_id and l.line = moved.line;
    else
      return next (moved.line, case when moved.live is null then 'ROW_GONE' else 'CHANGED_AFTER' end, null::text);
    end if;
  end loop;
end
$$;

-- The lines that cannot be applied as they were planned. The others' rows are locked.
create or replace function basalt_guard.undo_recheck(revert basalt_guard.reverts, lines int4multirange)
returns basalt_guard.undo_skip[] language plpgsql as $$
declare
  planned record;
  today basalt_guard.shapes;
  skips basalt_guard.undo_skip[] := array[]::basalt_guard.undo_skip[];
  fitting int4multirange := lines;
  misfits integer[];
begin
  for planned in
    select (select s from basalt_guard.shapes s where s.id = l.shape_id) shape, l.table_id,
      lines * int4multirange(int4range(min(l.line), max(l.line) + 1)) span
    from basalt_guard.undo_lines(revert.id, undo_recheck.lines) l
    group by l.shape_id, l.table_id order by l.table_id
  loop
    if basalt_guard.relation_of(planned.table_id) is not null then
      execute format('lock table %s in row exclusive mode', basalt_guard.table_sql(planned.table_id));
    end if;
    today := basalt_guard.current_shape(planned.table_id);
    if (today.relid, today.layout, today.key_attnums)
        = ((planned.shape).relid, (planned.shape).layout, (planned.shape).key_attnums) then
      skips := skips || array(select s from basalt_guard.undo_lock_rows(revert.id, planned.shape, planned.span) s);
    else
      misfits := array(select l.line from basalt_guard.undo_lines(revert.id, planned.span) l
        where l.table_id = planned.table_id);
      skips := skips || array(select (line, 'SCHEMA_CHANGED', null)::basalt_guard.undo_skip from unnest(misfits) line);
      fitting := fitting - basalt_guard.line_set(misfits);
    end if;
  end loop;
  return skips || array(select s from basalt_guard.undo_taken_keys(revert, fitting) s);
end
$$;

create or replace function basalt_guard.undo_record_drift(revert_id uuid, change_id uuid, lines int4multirange) returns void
language sql set enable_nestloop = off as $$
  insert into basalt_guard.revert_drift (revert_id, seq, table_id, key, written, meant)
  select revert_id, d.seq, d.table_id, d.key, d.after, d.target
  from (
    select r.seq, r.table_id, r.key, r.after, l.target
    from basalt_guard.row_changes r
    join basalt_guard.undo_lines(revert_id, lines) l on l.table_id = r.table_id and l.target_key = r.key
    where r.change_id = undo_record_drift.change_id and r.key <> '{}' and r.after <> l.target offset 0
  ) d
  where d.seq = (select max(r.seq) from basalt_guard.row_changes r where r.table_id = d.table_id and r.key = d.key)
$$;

-- Moves the rows of other agents' work to changes of those agents, so that none sees another's.
-- Gives all the changes.
create or replace function basalt_guard.undo_share_change(revert basalt_guard.reverts, change_id uuid) returns uuid[]
language plpgsql set enable_nestloop = off as $$
declare
  other text;
  others_change uuid;
  change_ids uuid[] := array[change_id];
begin
  foreach other in array revert.agents[2:] loop
    others_change := basalt_guard.new_id();
    update basalt_guard.row_changes r set change_id = others_change
    where r.change_id = undo_share_change.change_id
      and (r.table_id, basalt_guard.undo_address(r.key, coalesce(r.before, r.after))) in (
        select l.table_id, basalt_guard.undo_address(coalesce(l.target_key, l.key), coalesce(l.live, l.target))
        from basalt_guard.revert_lines l where l.revert_id = revert.id and basalt_guard.undo_line_agent(l) = other);
    continue when not found;
    insert into basalt_guard.changes (id, run_id, action_id, agent, op, intent, revert_id)
    values (others_change, basalt_guard.undo_filing_run(revert, other), basalt_guard.action_id(), other, 'REVERT',
      revert.intent, revert.id);
    change_ids := change_ids || others_change;
  end loop;
  return change_ids;
end
$$;

-- Undoing an undo takes its lines out of force, which puts back in force those of the undo that
-- it had undone, and so on down.
create or replace function basalt_guard.undo_flip_earlier(revert basalt_guard.reverts) returns void
language plpgsql set enable_nestloop = off as $$
declare
  flipped int4multirange := revert.restored;
  reinstates boolean := false;
begin
  while revert.undoes is not null loop
    flipped := basalt_guard.line_set(array(
      select earlier.line from basalt_guard.revert_lines later
      join basalt_guard.revert_lines earlier on earlier.table_id = later.table_id
        and basalt_guard.undo_address(coalesce(earlier.target_key, earlier.key), coalesce(earlier.live, earlier.target))
          = basalt_guard.undo_address(coalesce(later.key, later.target_key), coalesce(later.target, later.live))
        and (earlier.target_key is null) = (later.key is null)
      where later.revert_id = revert.id and later.line <@ flipped and earlier.revert_id = revert.undoes));
    update basalt_guard.reverts r
    set in_force = case when reinstates then r.in_force + flipped * r.restored else r.in_force - flipped end
    where r.id = revert.undoes returning r.* into revert;
    reinstates := not reinstates;
  end loop;
end
$$;

-- Applies one batch, skipping the lines that have come into conflict. Where lines outside the
-- batch may depend on those, or may be what they wait for, it takes all pending lines instead.
-- Gives the lines that it dealt with, or null if a plan that is not batched met a conflict.
create or replace function basalt_guard.undo_apply_lines(revert basalt_guard.reverts, lines int4multirange, change_id uuid)
returns int4multirange language plpgsql as $$
declare
  whole constant boolean := lines = revert.pending;
  writable int4multirange := basalt_guard.undo_unskipped(revert.id, lines);
  skips basalt_guard.undo_skip[] := basalt_guard.undo_recheck(revert, writable);
  trial record;
begin
  if not whole and (revert.indivisible or revert.linked and skips <> '{}') then
    return basalt_guard.undo_apply_lines(revert, revert.pending, change_id);
  end if;
  loop
    if skips <> '{}' then
      if not revert.batched then
        return null;
      end if;
      perform basalt_guard.undo_skip_lines(revert.id, skips);
      if revert.linked then
        perform basalt_guard.undo_spread_skips(revert);
      end if;
      writable := basalt_guard.undo_unskipped(revert.id, writable);
    end if;
    select * into trial from basalt_guard.undo_try(revert, writable, change_id,
      case when whole then 'WHOLE' else 'PART' end);
    skips := trial.skips;
    exit when skips = '{}';
    if not whole then
      return basalt_guard.undo_apply_lines(revert, revert.pending, change_id);
    end if;
  end loop;
  perform basalt_guard.undo_record_drift(revert.id, change_id, writable);
  return lines;
end
$$;

-- Locks the revert's request, so that batches take turns, and refuses unless it may be applied.
create or replace function basalt_guard.undo_claim(id uuid) returns basalt_guard.reverts language plpgsql as $$
declare
  revert basalt_guard.reverts;
begin
  perform basalt_guard.lock_request(id, 'UNDO');
  revert := basalt_guard.own_revert(id);
  if revert.finished_at is null then
    perform basalt_guard.require_signed(id, 'UNDO');
  end if;
  if basalt_guard.revert_status(revert) = 'EXPIRED' then
    perform basalt_guard.refuse('REVERT_EXPIRED/NOT_FINISHED', 'the undo was not finished within 24 hours of its signature');
  end if;
  return revert;
end
$$;

-- Applies pending lines of a claimed revert and books the outcome. Gives the batch's number, or
-- null if the plan turned out stale.
create or replace function basalt_guard.undo_apply(revert basalt_guard.reverts, lines int4multirange) returns integer
language plpgsql as $$
declare
  change constant uuid := basalt_guard.new_id();
  number constant integer := coalesce((select max(b.batch) from basalt_guard.revert_batches b
    where b.revert_id = revert.id), 0) + 1;
  handled constant int4multirange := basalt_guard.undo_apply_lines(revert, lines, change);
  written constant int4multirange := basalt_guard.undo_unskipped(revert.id, handled);
begin
  if handled is null then
    update basalt_guard.reverts r set stale_at = clock_timestamp() where r.id = revert.id;
    return null;
  end if;
  insert into basalt_guard.revert_batches (revert_id, batch, lines, change_ids)
  values (revert.id, number, handled, basalt_guard.undo_share_change(revert, change));
  update basalt_guard.reverts r
  set pending = r.pending - handled, restored = r.restored + written, in_force = r.in_force + written,
    restorable = r.restorable - basalt_guard.line_count(handled - written), change_id = coalesce(r.change_id, change)
  where r.id = revert.id returning r.* into revert;

  if revert.pending = '{}' then
    perform basalt_guard.spend_request(revert.id, 'UNDO');
    perform basalt_guard.undo_flip_earlier(revert);
    update basalt_guard.reverts r
    set finished_at = clock_timestamp(), overview = r.overview || basalt_guard.undo_totals(r.id)
    where r.id = revert.id;
  end if;
  return number;
end
$$;
