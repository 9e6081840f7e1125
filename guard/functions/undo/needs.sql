-- Lines that stand or fall together, through foreign keys and the application's triggers.

-- The foreign keys between a plan's tables, as places in their images.
create or replace function basalt_guard.undo_foreign_keys(shape_ids integer[])
returns table (child_shape integer, child_places integer[], parent_shape integer, parent_places integer[])
language sql stable as $$
  select distinct child.id, places.of_child, parent.id, places.of_parent
  from basalt_guard.shapes child
  join pg_constraint fk on fk.contype = 'f' and fk.conparentid = 0
    and coalesce(pg_partition_root(fk.conrelid), fk.conrelid) = child.relid
  join basalt_guard.shapes parent on parent.relid = coalesce(pg_partition_root(fk.confrelid), fk.confrelid)
  cross join lateral (
    select array_agg(array_position(child.columns, c.attname::text) order by k.turn) of_child,
      array_agg(array_position(parent.columns, p.attname::text) order by k.turn) of_parent
    from unnest(fk.conkey, fk.confkey) with ordinality k (child_attnum, parent_attnum, turn)
    join pg_attribute c on c.attrelid = fk.conrelid and c.attnum = k.child_attnum
    join pg_attribute p on p.attrelid = fk.confrelid and p.attnum = k.parent_attnum
  ) places
  where child.id = any (shape_ids) and parent.id = any (shape_ids)
$$;

-- One string for the cells at `places`, null if any of them is, as in a foreign key.
create or replace function basalt_guard.undo_reference_sql(image text, places integer[]) returns text
language sql immutable as $$
  select '(' || string_agg(format('quote_literal(%s[%s])', image, place), ' || ') || ') collate "C"'
  from unnest(places) place
$$;

-- A child needs the parent that it will refer to, and a parent needs its children to let go. A row
-- that a cascade or a trigger changed also needs the related row that set it off.
create or replace function basalt_guard.undo_key_needs(revert_id uuid, lines int4multirange)
returns setof basalt_guard.undo_need
language plpgsql stable set enable_nestloop = off as $$
declare
  fk record;
begin
  for fk in
    select * from basalt_guard.undo_foreign_keys(array(
      select distinct l.shape_id from basalt_guard.undo_lines(undo_key_needs.revert_id, lines) l
      where l.conflict is distinct from 'SCHEMA_CHANGED'))
  loop
    return query execute format($sql$
      with side as not materialized (
        select * from basalt_guard.undo_lines($1, $2) where conflict is distinct from 'ALREADY_REVERTED'
      ), child as (select line, cascaded, by_trigger, change_ids, %s as now, %s as next from side where shape_id = $3
      ), parent as (select line, by_trigger, change_ids, %s as now, %s as next from side where shape_id = $4
      ), links as (
        select c.line child, p.line parent, c.cascaded or c.by_trigger child_follows, p.by_trigger parent_follows,
          c.change_ids child_changes, p.change_ids parent_changes, to_come,
          c.now is distinct from c.next and p.now is distinct from p.next both_change
        from (select *, true to_come, next as reference from child union all select *, false, now from child) c
        join (select *, true to_come, next as reference from parent union all select *, false, now from parent) p
          using (to_come, reference)
        where c.line <> p.line
      )
      select need.dependent, need.needed, need.is_cause
      from links, lateral (values
        (child, parent, child_follows and child_changes && parent_changes, both_change and to_come),
        (parent, child, parent_follows and child_changes && parent_changes, both_change and not to_come)
      ) need (dependent, needed, is_cause, waits)
      where need.is_cause or need.waits
      $sql$,
      basalt_guard.undo_reference_sql('live', fk.child_places), basalt_guard.undo_reference_sql('target', fk.child_places),
      basalt_guard.undo_reference_sql('live', fk.parent_places), basalt_guard.undo_reference_sql('target', fk.parent_places))
    using revert_id, lines, fk.child_shape, fk.parent_shape;
  end loop;
end
$$;

-- A row that a trigger changed, with no foreign key to say for which row, needs every row of those
-- changes. Numbers past the last line stand for changes, which keeps the pairs few.
create or replace function basalt_guard.undo_needs(revert_id uuid, line_count integer)
returns setof basalt_guard.undo_need language sql stable set enable_nestloop = off as $$
  with by_key as materialized (
    select * from basalt_guard.undo_key_needs(revert_id, int4multirange(int4range(1, line_count + 1)))
  ), unexplained as materialized (
    select l.line, c.id change_id, line_count + dense_rank() over (order by c.id)::integer node
    from basalt_guard.revert_lines l, unnest(l.change_ids) c (id)
    where l.revert_id = undo_needs.revert_id and l.by_trigger
      and not exists (select from by_key k where k.dependent = l.line and k.is_cause)
  )
  select * from by_key
  union all
  select line, node, true from unexplained
  union all
  select u.node, l.line, true
  from (select distinct change_id, node from unexplained) u
  join (
    select l.line, unnest(l.change_ids) change_id from basalt_guard.revert_lines l
    where l.revert_id = undo_needs.revert_id and not l.only_by_trigger and l.conflict is distinct from 'ALREADY_REVERTED'
  ) l using (change_id)
$$;

-- All that depends on `fallen`, however indirectly. A recursive query would scan the pairs once
-- for each level, and a chain of rows can be as deep as it is long.
create or replace function basalt_guard.undo_dependents(needs basalt_guard.undo_need[], fallen integer[])
returns integer[] language plpgsql immutable as $$
declare
  nodes constant integer := greatest(
    (select max(greatest(n.dependent, n.needed)) from unnest(needs) n), (select max(f) from unnest(fallen) f));
  first_pair integer[] := array_fill(0, array[nodes]);
  seen boolean[] := array_fill(false, array[nodes]);
  next_pair integer[] := array[]::integer[];
  dependents integer[] := array[]::integer[];
  queue integer[] := fallen;
  need basalt_guard.undo_need;
  pair integer := 0;
  turn integer := 0;
begin
  foreach need in array needs loop
    pair := pair + 1;
    dependents[pair] := need.dependent;
    next_pair[pair] := first_pair[need.needed];
    first_pair[need.needed] := pair;
  end loop;
  while turn < cardinality(queue) loop
    turn := turn + 1;
    continue when seen[queue[turn]];
    seen[queue[turn]] := true;
    pair := first_pair[queue[turn]];
    while pair > 0 loop
      queue := array_append(queue, dependents[pair]);
      pair := next_pair[pair];
    end loop;
  end loop;
  return array_positions(seen, true);
end
$$;

-- Skips every pending line that needs a skipped one.
create or replace function basalt_guard.undo_spread_skips(revert basalt_guard.reverts) returns void
language plpgsql as $$
declare
  skipped constant integer[] := array(
    select l.line from basalt_guard.revert_lines l
    where l.revert_id = revert.id and l.conflict not in ('ALREADY_REVERTED', 'LEFT_TO_TRIGGERS'));
  fallen integer[];
begin
  if skipped <> '{}' then
    fallen := basalt_guard.undo_dependents(
      array(select n from basalt_guard.undo_needs(revert.id, revert.lines) n), skipped);
    update basalt_guard.revert_lines l set conflict = 'CASCADE'
    where l.revert_id = revert.id and l.line = any (fallen) and l.conflict is null and not l.line <@ revert.restored;
  end if;
end
$$;

-- Groups of lines that need one another, so that none can be written before the rest.
create or replace function basalt_guard.undo_families(revert_id uuid, lines int4multirange) returns setof int4multirange
language plpgsql stable as $$
declare
  -- Each line points to another of its family, and the last one to nothing.
  kin integer[] := array_fill(null::integer, array[coalesce(upper(lines), 0)]);
  need record;
  one integer;
  other integer;
begin
  for need in
    with needs as materialized (select * from basalt_guard.undo_key_needs(revert_id, lines))
    select n.dependent, n.needed from needs n
    where n.dependent in (select m.needed from needs m) and n.needed in (select m.dependent from needs m)
  loop
    one := need.dependent;
    other := need.needed;
    while one <> other loop
      if one < other then
        select other, one into one, other;
      end if;
      -- Rem's union: climb from the larger line, and point what is passed at the smaller.
      need.needed := kin[one];
      kin[one] := least(kin[one], other);
      one := coalesce(need.needed, other);
    end loop;
  end loop;
  for one in select basalt_guard.line_numbers(lines) loop
    kin[one] := coalesce(kin[kin[one]], one);
  end loop;
  return query
  select basalt_guard.line_set(array_agg(line)) from basalt_guard.line_numbers(lines) line
    group by kin[line] having count(*) > 1;
end
$$;
