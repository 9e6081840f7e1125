-- Folds a scope's row changes in one table into one record for each row.

-- The row changes that took a row from one key to another. A move between partitions is recorded
-- as a delete and an insert, so it leaves at one seq and arrives at the next.
create or replace function basalt_guard.undo_moves(table_id integer, changes uuid[], undone int8multirange)
returns table (leave_seq bigint, arrive_seq bigint) language sql stable as $$
  select r.seq, r.seq from basalt_guard.row_changes r
  where r.change_id = any (changes) and r.table_id = undo_moves.table_id
    and r.old_key is not null and not r.seq <@ undone
  union all
  select r.seq, r.next_seq
  from (
    select r.seq, r.change_id, r.op, lead(r.seq) over in_change next_seq, lead(r.op) over in_change next_op
    from basalt_guard.row_changes r
    where r.change_id = any (changes) and r.table_id = undo_moves.table_id and not r.seq <@ undone
      and (select c.relkind = 'p' from pg_class c where c.oid = basalt_guard.relation_of(undo_moves.table_id))
    window in_change as (partition by r.change_id order by r.seq)
  ) r
  where r.op = 'DELETE' and r.next_op = 'INSERT' and basalt_guard.undo_of_change(r.change_id) is null
$$;

-- A stay is one row's time at one key. Gives the stay before and after each row change.
create or replace function basalt_guard.undo_stays(table_id integer, changes uuid[], undone int8multirange)
returns table (seq bigint, from_stay bigint, to_stay bigint) language sql stable set enable_nestloop = off as $$
  with events as materialized (
    select r.seq, r.change_id, r.key, r.old_key, r.before, r.after, max(r.seq) over (partition by r.change_id) last_seq
    from basalt_guard.row_changes r where r.change_id = any (changes) and r.table_id = undo_stays.table_id
  ), moves as materialized (
    select * from basalt_guard.undo_moves(table_id, changes, undone)
  ), visits as (
    select coalesce(m.arrive_seq, e.seq) seq, coalesce(e.old_key, e.key) as key, 2 * e.seq as turn,
      case when m.leave_seq is null then 'touch' else 'leave' end as kind
    from events e left join moves m on m.leave_seq = e.seq
    where not exists (select from moves m where m.arrive_seq = e.seq and m.leave_seq <> e.seq)
    union all
    -- Under a deferred key a row can arrive before the last one has left. So it counts as arriving
    -- just before its own next change, or else at the end of the statement.
    select e.seq, e.key, coalesce(2 * min(later.seq) - 1, 2 * e.last_seq + 1), 'arrive'
    from moves m join events e on e.seq = m.arrive_seq
    left join events later on later.change_id = e.change_id and later.before = e.after and later.seq > e.seq
    group by e.seq, e.key, e.last_seq
  ), stays as (
    select v.seq, v.kind, count(*) filter (where v.starts) over (order by v.key collate "C", v.turn, v.seq) stay
    from (
      select *, kind = 'arrive' or lag(kind, 1, 'leave')
        over (partition by key collate "C" order by turn, seq) = 'leave' starts
      from visits
    ) v
  ), spans as (
    select s.seq, max(s.stay) filter (where s.kind <> 'arrive') from_stay,
      max(s.stay) filter (where s.kind <> 'leave') to_stay
    from stays s group by s.seq
  )
  select * from spans
  union all
  select m.leave_seq, s.from_stay, s.from_stay from moves m join spans s on s.seq = m.arrive_seq
  where m.leave_seq <> m.arrive_seq
$$;

-- Follows rows through changes of key. Gives nothing when keys alone tell the rows apart.
create or replace function basalt_guard.undo_row_ids(table_id integer, changes uuid[], undone int8multirange, keyless boolean)
returns table (seq bigint, row_id bigint) language plpgsql stable as $$
declare
  event record;
  first_stay bigint[];
begin
  if not keyless and not exists (select from basalt_guard.undo_moves(table_id, changes, undone)) then
    return;
  end if;
  for event in
    select s.*, max(greatest(s.from_stay, s.to_stay)) over ()::integer stays
    from (
      select * from basalt_guard.undo_stays(table_id, changes, undone) where not keyless
      union all
      select * from basalt_guard.undo_keyless_stays(table_id, changes, undone) where keyless
    ) s order by s.seq
  loop
    if first_stay is null then
      first_stay := array_fill(null::bigint, array[event.stays]);
    end if;
    seq := event.seq;
    row_id := coalesce(first_stay[event.from_stay], event.from_stay);
    first_stay[event.to_stay] := row_id;
    return next;
  end loop;
end
$$;

-- Changes that were already undone count only for a row that has no others.
-- Rows that ended as they began are left out.
create or replace function basalt_guard.undo_rows(table_id integer, changes uuid[], undone int8multirange, keyless boolean)
returns setof basalt_guard.undo_row language sql stable set enable_nestloop = off as $$
  with events as materialized (
    select r.seq, r.change_id, r.shape_id, r.origin, r.key, r.old_key, r.before, r.after, r.pruned, r.concealed,
      r.op, r.seq <@ undone is_undone,
      -- A change from before the table had its key is tied to no other.
      case when r.key = '{}' and not keyless then array[r.seq::text, null] when ids.row_id is null then r.key
        else array[ids.row_id::text] end collate "C" row_id
    from basalt_guard.row_changes r
    left join basalt_guard.undo_row_ids(undo_rows.table_id, changes, undone, keyless) ids on ids.seq = r.seq
    where r.change_id = any (changes) and r.table_id = undo_rows.table_id
  ), repeated as materialized (
    select row_id from events group by row_id having count(*) > 1
  ), ordered as (
    select e.*, lag(e.after) over turns previous, first_value(e.is_undone) over turns all_undone,
      lag(e.is_undone) over turns is distinct from e.is_undone is_first,
      lead(e.is_undone) over turns is distinct from e.is_undone is_last
    from events e join repeated using (row_id) window turns as (partition by e.row_id order by e.is_undone, e.seq)
  ), folded as (
    select
      max(coalesce(old_key, key)) filter (where is_first and op <> 'INSERT') first_key,
      max(key) filter (where is_last and op <> 'DELETE') last_key,
      max(before) filter (where is_first) as before,
      max(after) filter (where is_last) as after,
      array[min(shape_id), max(shape_id)] shape_ids,
      bool_and(is_first or before is not distinct from previous) unbroken,
      bool_and(is_undone) undone,
      bool_or(pruned) pruned,
      bool_or(concealed) concealed,
      bool_and(origin <> 'STATEMENT') cascaded,
      bool_or(origin = 'TRIGGER') by_trigger,
      bool_and(origin = 'TRIGGER') only_by_trigger,
      array_agg(change_id) change_ids,
      array_agg(seq) seqs
    from ordered where is_undone = all_undone group by row_id
    union all
    -- Most rows were changed once, and need no sorting.
    select case when op <> 'INSERT' then coalesce(old_key, key) end, case when op <> 'DELETE' then key end,
      before, after, array[shape_id, shape_id], true, is_undone, pruned, concealed,
      origin <> 'STATEMENT', origin = 'TRIGGER', origin = 'TRIGGER', array[change_id], array[seq]
    from events e where not exists (select from repeated m where m.row_id = e.row_id)
  )
  select * from folded f
  where not (f.unbroken and not f.pruned and f.before is not distinct from f.after)
$$;

-- The row changes behind a line or a folded row.
create or replace function basalt_guard.undo_events(change_ids uuid[], seqs bigint[])
returns setof basalt_guard.row_changes language sql stable as $$
  select r.* from unnest(change_ids, seqs) wanted (change_id, seq),
    lateral (select * from basalt_guard.row_changes r where r.change_id = wanted.change_id and r.seq = wanted.seq offset 0) r
$$;
