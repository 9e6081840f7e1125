-- An effect is what a transaction did to rows, in the form that a person sees and signs.
--
-- Each line has what the agent may read in the clear, and keyed hashes that stand for every cell:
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
        join pg_proc p on p.oid = called[1]::oid where p.provolatile = 'v'))));
end
$$;

-- In a row that this transaction inserted, what the database set then is still its own while it is left alone.
create or replace function basalt_guard.places_set_on_insert(change basalt_guard.row_changes, first_seq bigint) returns integer[]
language plpgsql stable as $$
begin
  return array(
    select place
    from basalt_guard.row_changes r, unnest(basalt_guard.database_places(r.shape_id, 'INSERT')) place
    where r.table_id = change.table_id and r.key = coalesce(change.old_key, change.key) and r.seq >= first_seq and r.seq < change.seq
      and r.action_id = change.action_id and r.op = 'INSERT' and r.shape_id = change.shape_id and cardinality(r.key) > 0
      and r.after[place] = change.before[place] and (change.op = 'DELETE' or r.after[place] = change.after[place]));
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

create or replace function basalt_guard.effect_line(change basalt_guard.row_changes, unsigned integer[], settable integer[])
returns jsonb language plpgsql as $$
declare
  shown constant jsonb := basalt_guard.show_row_change(change) - 'blindWrite' - 'pruned';
  line jsonb;
begin
  with cells as (
    select c.place, c.name, c.type, c.readable and not change.concealed and c.generated <> 'v' as visible,
      change.before[c.place] as before, change.after[c.place] as after, c.place = any (unsigned) as free, kind.timed,
      kind.timed and basalt_guard.is_now(change.before[c.place], c.type, c.base_type) as was_now,
      kind.timed and basalt_guard.is_now(change.after[c.place], c.type, c.base_type) as is_now
    from basalt_guard.column_facts(change.shape_id) c,
      lateral (select c.base_type in ('timestamp with time zone', 'timestamp without time zone') and c.place <> all (unsigned)) kind (timed)
  ), signed as (
    select basalt_guard.keyed_hash(jsonb_build_array(change.table_id, change.op, jsonb_agg(
      case when c.free or c.timed then jsonb_build_array(c.name, c.type) else jsonb_build_array(c.name, c.type, c.before, c.after) end
      order by c.place))::text, 'line') as digest
    from cells c
  )
  select jsonb_build_object(
    'tableId', change.table_id, 'digest', s.digest,
    'columns', array(select c.name from cells c where c.visible order by c.place),
    'databaseColumns', array(select c.name from cells c where c.visible and change.op <> 'DELETE' and (c.free or c.is_now) order by c.place),
    'times', array(
      select basalt_guard.keyed_hash(concat_ws(' ', s.digest, c.place, side.nth, side.cell), 'time') || case when side.is_now then '*' else '' end
      from cells c, lateral (values (1, c.before, c.was_now), (2, c.after, c.is_now)) side (nth, cell, is_now)
      where c.timed order by c.place, side.nth),
    -- What it takes to write the row again. An update that changed nothing still has to set a column.
    'write', case when change.origin = 'STATEMENT' and shown -> 'key' <> 'null' then jsonb_build_object(
      'key', coalesce(change.old_key, change.key),
      'cells', coalesce(
        (select jsonb_object_agg(c.name, c.after) from cells c
          where c.visible and c.place = any (settable) and change.op <> 'DELETE' and (change.op = 'INSERT' or c.before is distinct from c.after)),
        (select jsonb_build_object(c.name, c.after) from cells c
          where c.visible and c.place = any (settable) and change.op = 'UPDATE' order by c.place desc limit 1),
        '{}')) end)
  into line from signed s;
  return shown || line;
end
$$;

-- Locks are the only trace that a write leaves on a table with no trigger. The table may be newer than the snapshot.
create or replace function basalt_guard.unguarded_writes() returns text[]
language sql as $$
  select array(
    select distinct coalesce(pg_partition_root(l.relation), l.relation::regclass)::text
    from pg_locks l, pg_identify_object('pg_class'::regclass, l.relation, 0) o
    where l.pid = pg_backend_pid() and l.locktype = 'relation' and l.mode = 'RowExclusiveLock'
      and o.type in ('table', 'foreign table') and o.schema !~ '^"?(pg_|basalt_guard"?$)'
      and not basalt_guard.has_working_trigger(l.relation)
    order by 1)
$$;

-- The lines of the current transaction. `statement` is the place of a line's change among those that have rows.
create or replace function basalt_guard.effect_lines() returns jsonb
language plpgsql as $$
declare
  max_bytes constant bigint := 16 * 1024 * 1024;
  first_seq constant bigint := (select min(r.seq) from basalt_guard.action_rows() r);
begin
  if (
    select sum(octet_length(concat(r.before, r.after))) from basalt_guard.action_rows() r
  ) > max_bytes then
    perform basalt_guard.refuse('STATEMENT_REFUSED/NOT_ALLOWED',
      format('this write needs approval, and its rows are too large to show: over %s, before and after', pg_size_pretty(max_bytes)));
  end if;
  return (
    with kinds as materialized (
      select k.shape_id, k.op, basalt_guard.database_places(k.shape_id, k.op) as unsigned,
        basalt_guard.settable_places(k.shape_id, k.op) as settable
      from (select distinct r.shape_id, r.op from basalt_guard.action_rows() r) k
    )
    select coalesce(jsonb_agg(
      basalt_guard.effect_line(r, k.unsigned || basalt_guard.places_set_on_insert(r, first_seq), k.settable)
        || jsonb_build_object('statement', c.nth) order by r.seq), '[]')
    from basalt_guard.action_rows() r
    join kinds k on (k.shape_id, k.op) = (r.shape_id, r.op)
    join basalt_guard.action_changes() c on c.id = r.change_id);
end
$$;

create or replace function basalt_guard.action_changes() returns table (id uuid, nth bigint)
language sql stable as $$
  select r.change_id, row_number() over (order by min(r.seq)) - 1 from basalt_guard.action_rows() r group by r.change_id
$$;

create or replace function basalt_guard.effect(why text) returns jsonb
language plpgsql as $$
declare
  lines constant jsonb := basalt_guard.effect_lines();
  tally constant jsonb := basalt_guard.tally_lines(lines);
begin
  return (
    select jsonb_build_object(
      'agent', basalt_guard.current_agent(), 'runId', (array_agg(c.run_id order by n.nth))[1],
      'statements', jsonb_agg(
        jsonb_build_object('intent', c.intent, 'op', c.op, 'statement', c.statement, 'params', c.params) order by n.nth),
      'why', why, 'whyText', basalt_guard.explain_hold(why), 'headline', basalt_guard.headline(tally), 'tables', tally,
      'rows', jsonb_array_length(lines),
      'cascadedRows', (select count(*) from jsonb_array_elements(lines) l where l -> 'cascaded' = 'true'),
      'assignedColumns', array(
        select distinct jsonb_object_keys(l #> '{write,cells}') from jsonb_array_elements(lines) l
        where l ->> 'op' = 'UPDATE' order by 1),
      'unguardedTables', basalt_guard.unguarded_writes(),
      'digest', (select encode(sha256(convert_to(string_agg(l ->> 'digest', '' order by l ->> 'digest' collate "C"), 'UTF8')), 'hex')
        from jsonb_array_elements(lines) l),
      'lines', lines)
    from basalt_guard.action_changes() n join basalt_guard.changes c on c.id = n.id);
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

-- The effect travels through the agent's hands. The seal is how the guard knows it for its own work.
create or replace function basalt_guard.seal_effect(effect jsonb) returns text
language sql stable as $$
  select basalt_guard.keyed_hash(body, 'effect') || body from cast(effect as text) body
$$;

create or replace function basalt_guard.unseal_effect(sealed text) returns jsonb
language plpgsql stable as $$
declare
  body constant text := substr(sealed, 65);
  effect jsonb;
begin
  -- Hashed once more, so that the time taken to compare says nothing about the seal.
  if basalt_guard.keyed_hash(left(sealed, 64)) = basalt_guard.keyed_hash(basalt_guard.keyed_hash(body, 'effect')) then
    effect := body::jsonb;
  end if;
  if effect ->> 'agent' is distinct from basalt_guard.current_agent() then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'that is not an effect that the gate gave this agent');
  end if;
  return effect;
end
$$;
