-- Finds set-wise the lines that a row outside the plan is sure to block. The trial would find them
-- too, but at the price of several statements for each.

-- The constraints through which other rows bear on a table's. REFERS: rows of `other` refer to it.
-- NEEDS: it refers to rows of `other`. UNIQUE: `other` is the table itself.
create or replace function basalt_guard.undo_bearings(relation regclass)
returns table (kind text, other regclass, own_attnums smallint[], other_attnums smallint[], operators oid[], failure text)
language sql stable as $$
  select 'REFERS', c.conrelid::regclass, c.confkey, c.conkey, c.conpfeqop,
    case when c.confdeltype in ('a', 'r') then '23503' else 'CASCADE' end
  from pg_constraint c where c.contype = 'f' and c.confrelid = relation and c.conparentid = 0
  union all
  select 'NEEDS', c.confrelid::regclass, c.conkey, c.confkey, c.conpfeqop, '23503'
  from pg_constraint c where c.contype = 'f' and c.conrelid = relation and c.conparentid = 0
  union all
  select 'UNIQUE', relation, key.attnums, key.attnums, key.operators, '23505'
  from pg_index i, lateral (
    select array_agg(i.indkey[nth] order by nth) attnums, array_agg(m.amopopr order by nth) operators
    from generate_series(0, i.indnkeyatts - 1) nth
    join pg_opclass c on c.oid = i.indclass[nth]
    join pg_amop m on m.amopfamily = c.opcfamily and m.amopstrategy = 3
      and m.amoplefttype = c.opcintype and m.amoprighttype = c.opcintype
    join pg_attribute a on a.attrelid = relation and a.attnum = i.indkey[nth] and a.attcollation = i.indcollation[nth]
  ) key
  where i.indrelid = relation and i.indisunique and i.indisvalid and not i.indisprimary and i.indpred is null
    and cardinality(key.attnums) = i.indnkeyatts
$$;

-- A query for the rows `o` of `other` that match the image `l.live` or `l.target`.
create or replace function basalt_guard.undo_matching_sql(
  shape basalt_guard.shapes, places integer[], kind text, other regclass, other_attnums smallint[], operators oid[]
) returns text language sql stable as $$
  select format('select from %s %s o where %s',
    (select case when c.relkind <> 'p' then 'only' end from pg_class c where c.oid = other),
      basalt_guard.qualified_name(other),
    -- A foreign key's operator takes the parent's value on the left.
    string_agg(basalt_guard.comparison_sql('o', other, k.attnum, k.operator,
      format('l.%s[%s]', case when kind = 'REFERS' then 'live' else 'target' end, k.place), (shape.layout[k.place]).type,
      cell_first => kind = 'REFERS'), ' and '))
  from unnest(places, other_attnums, operators) k (place, attnum, operator)
$$;

-- Lines of one shape that one constraint blocks. Wherever the plan itself might remove the
-- obstacle, the line is left to the trial.
create or replace function basalt_guard.undo_blocked(
  revert_id uuid, shape basalt_guard.shapes, other_shape basalt_guard.shapes, kind text, places integer[], matching text
) returns setof integer language plpgsql as $$
declare
  now constant text := basalt_guard.undo_reference_sql('l.live', places);
  next constant text := basalt_guard.undo_reference_sql('l.target', places);
  open_lines constant text := 'from basalt_guard.revert_lines l where l.revert_id = $1 and l.conflict is null and l.shape_id';
  outside constant text := case when other_shape.id is not null then format(
    'and basalt_guard.pick(%s, $4) collate "C" not in (select l.key %s = $3 and l.key is not null)',
    basalt_guard.image_sql(other_shape, 'o'), open_lines) end;
begin
  return query execute format('select l.line %s = $2 and case when %s then %s end', open_lines,
    case kind
      when 'REFERS' then format('l.op = ''DELETE'' and %s not in (select %s %s = $2 and %2$s is not null)', now, next,
        open_lines)
      when 'NEEDS' then format('%1$s is not null and %1$s is distinct from %2$s and not exists (select %3$s = $3 and l.op <> ''DELETE'')',
        next, now, open_lines)
      else format('%1$s is not null and %1$s is distinct from %2$s', next, now) end,
    case when kind = 'NEEDS' then format('not exists (%s offset 0)', matching)
      else format('exists (%s %s offset 0)', matching, outside) end)
  using revert_id, shape.id, other_shape.id, other_shape.key_positions;
exception when data_exception or integrity_constraint_violation or indeterminate_collation then
  -- An old value no longer fits its type. The trial will say which.
  return;
end
$$;

create or replace function basalt_guard.undo_foresee(revert_id uuid) returns setof basalt_guard.undo_skip
language plpgsql as $$
declare
  shape_ids constant integer[] := array(
    select distinct l.shape_id from basalt_guard.revert_lines l
      where l.revert_id = undo_foresee.revert_id and l.conflict is null);
  bearing record;
begin
  for bearing in
    select s shape, b.*, array(select array_position(s.attnums, attnum) from unnest(b.own_attnums) attnum) places,
      (select o from basalt_guard.shapes o
        where o.id = any (shape_ids) and o.relid = coalesce(pg_partition_root(b.other), b.other)) other_shape
    from basalt_guard.shapes s, basalt_guard.undo_bearings(s.relid) b
    where s.id = any (shape_ids) and has_table_privilege(b.other, 'SELECT') and not row_security_active(b.other)
      -- An application's trigger on INSERT (4) or DELETE (8) may clear the way.
      and not exists (select from basalt_guard.application_triggers(s.relid) t where t.tgtype & 12 <> 0)
  loop
    return query
    select skip.* from basalt_guard.undo_blocked(revert_id, bearing.shape, bearing.other_shape, bearing.kind, bearing.places,
        basalt_guard.undo_matching_sql(
          bearing.shape, bearing.places, bearing.kind, bearing.other, bearing.other_attnums,
            bearing.operators)) blocked (line),
      basalt_guard.undo_skip_for(blocked.line, bearing.failure) skip;
  end loop;
end
$$;
