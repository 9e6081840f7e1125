-- Writes a plan's lines. All of them in one statement nearly always works; the rest of this file
-- finds an order when it does not, and the lines that no order can restore.

create or replace function basalt_guard.undo_last_seq(change_id uuid) returns bigint
language sql stable as $$
  select coalesce(max(r.seq), 0) from basalt_guard.row_changes r where r.change_id = undo_last_seq.change_id
$$;

-- Whether writes since `since_seq` reached rows that are not the undo's to touch. A trigger may
-- update such a row, to keep a total, say. It may not delete one, and a foreign key may do neither.
create or replace function basalt_guard.undo_strayed(revert_id uuid, change_id uuid, since_seq bigint)
returns boolean language plpgsql stable as $$
declare
  worst constant integer := (
    select max(case when r.origin = 'CASCADE' then 2 when r.op = 'DELETE' then 1 end) from basalt_guard.row_changes r
    where r.change_id = undo_strayed.change_id and r.seq > since_seq and r.origin <> 'STATEMENT');
begin
  if worst is distinct from 1 then
    return worst is not null;
  end if;
  return exists (
    select r.table_id, basalt_guard.undo_address(r.key, r.before) from basalt_guard.row_changes r
    where r.change_id = undo_strayed.change_id and r.seq > since_seq and r.origin = 'TRIGGER' and r.op = 'DELETE'
    except
    select l.table_id, basalt_guard.undo_address(side.key, side.image)
    from basalt_guard.revert_lines l, lateral (values (l.key, l.live), (l.target_key, l.target)) side (key, image)
    where l.revert_id = undo_strayed.revert_id and coalesce(l.conflict, 'LEFT_TO_TRIGGERS') = 'LEFT_TO_TRIGGERS');
end
$$;

-- Makes all of the writes or none. Gives null, 'CASCADE' or a SQLSTATE: an error's text may hold
-- values that the agent must not see.
create or replace function basalt_guard.undo_attempt(revert_id uuid, change_id uuid, writes basalt_guard.row_write[])
returns text language plpgsql as $$
declare
  since_seq constant bigint := basalt_guard.undo_last_seq(change_id);
  -- A trial's change names no revert. Its own rows are worth recording only if a trigger may rewrite them.
  recorded constant boolean := basalt_guard.undo_of_change(change_id) is not null
    or exists (select from basalt_guard.undo_rewritable_shapes(array(select distinct w.shape_id from unnest(writes) w)));
begin
  if basalt_guard.write_rows(writes, recorded) <> cardinality(writes) then
    raise exception 'a trigger or a rule swallowed a write' using errcode = 'triggered_action_exception';
  elsif basalt_guard.undo_strayed(revert_id, change_id, since_seq) then
    raise exception 'the undo reached other rows' using errcode = 'BS007';
  end if;
  return null;
exception
  -- These say nothing about the rows, so they end the whole undo.
  when transaction_rollback or lock_not_available or insufficient_resources or operator_intervention
    or system_error or internal_error or invalid_transaction_state then
    raise exception 'the undo could not write its rows (SQLSTATE %)', sqlstate using errcode = sqlstate;
  when others then
    -- The guard also raises BS007, for a cascade into a table that it does not watch.
    return case when sqlstate = 'BS007' then 'CASCADE' else sqlstate end;
end
$$;

create or replace function basalt_guard.undo_write_for(shape_id integer, key text[], target_key text[], target text[])
returns basalt_guard.row_write language sql immutable as $$
  select (shape_id, case when key is null then 'INSERT' when target_key is null then 'DELETE' else 'UPDATE' end,
    key, target, '{}')::basalt_guard.row_write
$$;

-- `again` is for rows that are already at their target key. Otherwise a write starts from the
-- line's own key, unless a trigger has inserted or deleted that row during this undo.
create or replace function basalt_guard.undo_attempt_lines(revert_id uuid, change_id uuid, lines int4multirange,
  again boolean)
returns text language plpgsql as $$
begin
  return basalt_guard.undo_attempt(revert_id, change_id, array(
    select basalt_guard.undo_write_for(w.shape_id, w.key, w.target_key, w.target)
    from (
      select l.shape_id, l.target_key, l.target, case
        when coalesce(l.key, l.target_key) = '{}' then l.live
        when again then l.target_key
        when l.op = 'UPDATE' then l.key
        else case (
          select r.op from basalt_guard.row_changes r
          where r.table_id = l.table_id and r.key = coalesce(l.key, l.target_key)
            and r.change_id = undo_attempt_lines.change_id and r.origin = 'TRIGGER' and r.op <> 'UPDATE'
          order by r.seq desc limit 1)
          when 'INSERT' then coalesce(l.key, l.target_key) when 'DELETE' then null else l.key end
        end as key
      from basalt_guard.undo_lines(undo_attempt_lines.revert_id, lines) l offset 0
    ) w where w.key is not null or w.target_key is not null));
end
$$;

-- `lines` have just failed together. Writes them in ever smaller parts, and gives those that fail alone.
create or replace function basalt_guard.undo_split(
  revert_id uuid, change_id uuid, lines integer[], again boolean, failure text
) returns basalt_guard.undo_skip[] language plpgsql as $$
declare
  part_size constant integer := ceil(cardinality(lines) / 8.0);
  part integer[];
  skips basalt_guard.undo_skip[] := array[]::basalt_guard.undo_skip[];
begin
  if cardinality(lines) = 1 then
    return array[basalt_guard.undo_skip_for(lines[1], failure)];
  end if;
  for start in 1..cardinality(lines) by part_size loop
    part := lines[start:start + part_size - 1];
    failure := basalt_guard.undo_attempt_lines(revert_id, change_id, basalt_guard.line_set(part), again);
    if failure is not null then
      skips := skips || basalt_guard.undo_split(revert_id, change_id, part, again, failure);
    end if;
  end loop;
  return skips;
end
$$;

-- Of lines that failed alone, groups that may work together: those that wait for one another's
-- keys, and those that clash on unique values and were written at the same time.
create or replace function basalt_guard.undo_knots(revert_id uuid, skips basalt_guard.undo_skip[])
returns setof int4multirange language sql stable as $$
  select * from basalt_guard.undo_families(revert_id,
    basalt_guard.line_set(array(select s.line from unnest(skips) s
      where s.conflict = 'CASCADE' or s.sql_state in ('23503', '23001'))))
  union all
  select basalt_guard.line_set(array_agg(line)) from (
    select line, count(*) filter (where starts) over (order by first_seq) knot from (
      select line, first_seq, coalesce(
        first_seq > max(last_seq) over (order by first_seq rows between unbounded preceding and 1 preceding), true) starts
      from basalt_guard.revert_lines l, lateral (select min(seq) first_seq, max(seq) last_seq from unnest(l.seqs) seq) span
      where l.revert_id = undo_knots.revert_id
        and l.line = any (array(select s.line from unnest(skips) s where s.sql_state in ('23505', '23P01')))
    ) spans
  ) knots group by knot having count(*) > 1
$$;

-- Gives the lines that it could not write.
create or replace function basalt_guard.undo_write(revert_id uuid, change_id uuid, lines int4multirange, again boolean)
returns basalt_guard.undo_skip[] language plpgsql as $$
declare
  failure text;
  skips basalt_guard.undo_skip[];
  knot int4multirange;
  untied int4multirange;
  backwards boolean := false;
begin
  while lines <> '{}' loop
    failure := basalt_guard.undo_attempt_lines(revert_id, change_id, lines, again);
    exit when failure is null;
    -- Only before anything is written is every step of the way back sure to be free.
    exit when skips is null and not again and failure in ('CASCADE', '23001', '23503', '23505', '23P01')
      and basalt_guard.undo_took_steps(revert_id, lines) and basalt_guard.undo_retrace(revert_id, change_id, lines);

    skips := basalt_guard.undo_split(revert_id, change_id,
      array(select n from basalt_guard.line_numbers(lines) n order by case when backwards then -n else n end), again,
        failure);
    untied := '{}';
    if cardinality(skips) = basalt_guard.line_count(lines) then
      for knot in select * from basalt_guard.undo_knots(revert_id, skips) where not again loop
        if basalt_guard.undo_retrace(revert_id, change_id, knot) then
          untied := untied + knot;
        end if;
      end loop;
      if untied = '{}' then
        return skips;
      end if;
    end if;
    -- The other way round each time, so that a chain of lines takes two passes and not one for each.
    backwards := not backwards;
    lines := basalt_guard.line_set(array(select s.line from unnest(skips) s)) - untied;
  end loop;
  return array[]::basalt_guard.undo_skip[];
end
$$;
