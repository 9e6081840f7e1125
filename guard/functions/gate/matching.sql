-- Whether two transactions had the same effect.
--
-- Every cell of a row change, hidden or not, goes into one of its line's keyed hashes:
--   digest  all cells except timestamps and those that the database sets
--   times   one hash for each timestamp, with a star when it is a time from within the transaction

-- The columns whose final value the database decides in a row that `op` writes.
create or replace function basalt_guard.database_places(shape_id integer, op text) returns integer[]
language plpgsql stable as $$
begin
  return array(
    select c.place
    from basalt_guard.shapes s
    join basalt_guard.guarded_tables g on g.id = s.table_id
    cross join basalt_guard.column_facts(shape_id) c
    left join pg_attribute a on a.attrelid = s.relid and a.attnum = c.attnum
    left join pg_type t on t.oid = a.atttypid
    left join pg_attrdef d on d.adrelid = s.relid and d.adnum = c.attnum
    where s.id = shape_id and (c.generated <> '' or c.name = any (g.volatile_columns) or op = 'INSERT' and (
      c.identity <> '' or exists (
        select from regexp_matches(coalesce(d.adbin, t.typdefaultbin)::text, ':(?:op)?funcid ([0-9]+)', 'g') called
        join pg_proc p on p.oid = called[1]::oid where p.provolatile = 'v')))
    order by c.place);
end
$$;

-- In a row that this transaction inserted, what the database set then is still its own while it is left alone.
create or replace function basalt_guard.places_set_on_insert(change basalt_guard.row_changes, places integer[], first_seq bigint)
returns integer[] language plpgsql stable as $$
begin
  return array(
    select place
    from basalt_guard.row_changes r, unnest(places) place
    where r.table_id = change.table_id and r.key = coalesce(change.old_key, change.key) and r.seq >= first_seq and r.seq < change.seq
      and r.action_id = change.action_id and r.op = 'INSERT' and r.shape_id = change.shape_id and cardinality(r.key) > 0
      and r.after[place] = change.before[place] and (change.op = 'DELETE' or r.after[place] = change.after[place])
    order by place);
end
$$;

-- A timestamp without a zone may be in UTC or in the session's zone, which the agent chooses: hence the bound.
create or replace function basalt_guard.is_now(cell text, type text, base_type text) returns boolean
language plpgsql as $$
declare
  rounding constant interval := case when type = base_type then interval '0' else interval '0.5 s' end;
  during constant tstzrange := tstzrange(now() - rounding, clock_timestamp() + rounding, '[]');
begin
  if cell is null or cell !~ '^2[0-9]{3}-.*[0-9]$' then
    return false;
  elsif base_type = 'timestamp with time zone' then
    return during @> cell::timestamptz;
  end if;
  return during @> (cell::timestamp at time zone 'UTC')
    or during @> cell::timestamp::timestamptz and abs(extract(timezone from now())) <= 14 * 3600;
end
$$;

-- `byDatabase` has the places whose final value is not signed.
create or replace function basalt_guard.sign_line(change basalt_guard.row_changes, shape basalt_guard.shapes, unsigned integer[])
returns jsonb language plpgsql as $$
declare
  before text[] := change.before;
  after text[] := change.after;
  timed integer[] := '{}'::integer[];
  digest text;
  times text[] := '{}'::text[];
  by_database integer[] := unsigned;
  is_now boolean;
  place integer;
begin
  for nth in 1..cardinality(shape.columns) loop
    if nth <> all (unsigned) then
      continue when shape.base_types[nth] not in ('timestamp with time zone', 'timestamp without time zone');
      timed := timed || nth;
    end if;
    before[nth] := null;
    after[nth] := null;
  end loop;
  digest := basalt_guard.keyed_hash(jsonb_build_array(change.table_id, change.op, shape.columns, shape.types,
    unsigned, before, after)::text, 'line');
  foreach place in array timed loop
    is_now := basalt_guard.is_now(change.after[place], shape.types[place], shape.base_types[place]);
    by_database := case when is_now then by_database || place else by_database end;
    times := times
      || basalt_guard.sign_time(digest, -place, change.before[place],
        basalt_guard.is_now(change.before[place], shape.types[place], shape.base_types[place]))
      || basalt_guard.sign_time(digest, place, change.after[place], is_now);
  end loop;
  return jsonb_build_object('digest', digest, 'times', times, 'byDatabase', by_database);
end
$$;

create or replace function basalt_guard.sign_time(digest text, place integer, cell text, is_now boolean) returns text
language sql stable as $$
  select basalt_guard.keyed_hash(concat_ws(' ', digest, place, cell), 'time') || case when is_now then '*' else '' end
$$;

-- The rows of the current transaction with their hashes, which are all that a comparison needs.
create or replace function basalt_guard.signed_rows() returns table (change basalt_guard.row_changes, signed jsonb)
language plpgsql as $$
begin
  return query
  with kinds as materialized (
    select k.*, (select s from basalt_guard.shapes s where s.id = k.shape_id) as shape,
      basalt_guard.database_places(k.shape_id, k.op) as unsigned
    from (select r.shape_id, r.op, min(r.seq) as first_seq from basalt_guard.action_rows() r group by 1, 2) k
  )
  select r, basalt_guard.sign_line(r, k.shape, case when inserts.first_seq < r.seq and r.op <> 'INSERT'
    then k.unsigned || basalt_guard.places_set_on_insert(r, inserts.unsigned, inserts.first_seq) else k.unsigned end)
  from basalt_guard.action_rows() r
  join kinds k on (k.shape_id, k.op) = (r.shape_id, r.op)
  left join kinds inserts on (inserts.shape_id, inserts.op) = (r.shape_id, 'INSERT');
end
$$;

create or replace function basalt_guard.has_effect(effect jsonb) returns boolean
language plpgsql as $$
begin
  return basalt_guard.same_lines(effect -> 'lines', (select jsonb_agg(r.signed order by (r.change).seq) from basalt_guard.signed_rows() r));
end
$$;

-- Lines are paired in the order of their digests. A timestamp matches when it is the same,
-- or when it was "now" both times.
create or replace function basalt_guard.same_lines(signed jsonb, actual jsonb) returns boolean
language sql immutable as $$
  select coalesce(bool_and((s.digest = a.digest) is true and not exists (
    select from rows from (jsonb_array_elements_text(s.times), jsonb_array_elements_text(a.times)) t (was, got)
    where (rtrim(t.was, '*') = rtrim(t.got, '*') or t.was like '%*' and t.got like '%*') is not true)), false)
  from basalt_guard.sorted_lines(signed) s full join basalt_guard.sorted_lines(actual) a on a.nth = s.nth
$$;

create or replace function basalt_guard.sorted_lines(lines jsonb) returns table (nth bigint, digest text, times jsonb)
language sql immutable as $$
  select row_number() over (order by l.line ->> 'digest' collate "C", l.place), l.line ->> 'digest', l.line -> 'times'
  from jsonb_array_elements(lines) with ordinality l (line, place)
$$;
