-- Sets of a plan's lines. They are multiranges, because nearly all of them are a few long runs.

create or replace function basalt_guard.line_set(numbers integer[]) returns int4multirange
language sql immutable as $$
  select coalesce(range_agg(int4range(number, number + 1)), '{}') from unnest(numbers) number
$$;

create or replace function basalt_guard.line_numbers(lines int4multirange) returns setof integer
language sql immutable as $$
  select generate_series(lower(part), upper(part) - 1) from unnest(lines) part
$$;

create or replace function basalt_guard.line_count(lines int4multirange) returns integer
language sql immutable as $$
  select coalesce(sum(upper(part) - lower(part)), 0)::integer from unnest(lines) part
$$;

-- Written to be inlined: one index scan for each run.
create or replace function basalt_guard.undo_lines(revert_id uuid, lines int4multirange)
returns setof basalt_guard.revert_lines language sql stable as $$
  select l.* from unnest(lines) part, lateral (
    select * from basalt_guard.revert_lines l
    where l.revert_id = undo_lines.revert_id and l.line >= lower(part) and l.line < upper(part) offset 0) l
$$;

-- Those of `lines` that are not skipped.
create or replace function basalt_guard.undo_unskipped(revert_id uuid, lines int4multirange) returns int4multirange
language sql stable as $$
  select lines - basalt_guard.line_set(array(
    select l.line from basalt_guard.undo_lines(revert_id, lines) l where l.conflict is not null))
$$;

create or replace function basalt_guard.undo_skip_for(line integer, failure text) returns basalt_guard.undo_skip
language sql immutable as $$
  select line, case when failure = 'CASCADE' then 'CASCADE' else 'CONSTRAINT' end, nullif(failure, 'CASCADE')
$$;

create or replace function basalt_guard.undo_skip_lines(revert_id uuid, skips basalt_guard.undo_skip[]) returns void
language plpgsql as $$
declare
  skip basalt_guard.undo_skip;
begin
  foreach skip in array skips loop
    update basalt_guard.revert_lines l set conflict = skip.conflict, sql_state = skip.sql_state
    where l.revert_id = undo_skip_lines.revert_id and l.line = skip.line;
  end loop;
end
$$;
