-- BEFORE triggers can put values of their own into a row that the undo writes. Stamps may differ from what
-- was signed. A row in which anything else would, a password that is hashed again say, is not restored.

-- 3 is the bits of BEFORE and FOR EACH ROW, 4 is INSERT and 16 UPDATE.
create or replace function basalt_guard.undo_has_before_trigger(shape basalt_guard.shapes, events integer) returns boolean
language sql stable as $$
  select exists (select from basalt_guard.application_triggers(shape.relid) t where t.tgtype & 3 = 3 and t.tgtype & events <> 0)
$$;

create or replace function basalt_guard.undo_rewritable_shapes(shape_ids integer[]) returns setof basalt_guard.shapes
language sql stable as $$
  select s.* from (select * from basalt_guard.shapes where id = any (shape_ids) offset 0) s
  where basalt_guard.undo_has_before_trigger(s::basalt_guard.shapes, 4 | 16)
$$;

-- The columns that the database fills in, which are nobody's own. Those in which a trigger seems to note
-- each update are among them.
create or replace function basalt_guard.undo_automatic_places(shape basalt_guard.shapes) returns integer[]
language sql stable as $$
  select basalt_guard.database_places(shape.id, 'UPDATE') || array(
    select c.place::integer from unnest(shape.columns, shape.base_types) with ordinality c (name, base_type, place)
    where (select basalt_guard.undo_has_before_trigger(shape, 16)) and (
      c.base_type in ('timestamp with time zone', 'timestamp without time zone', 'tsvector')
      or regexp_split_to_array(lower(regexp_replace(c.name, '([a-z])([A-Z])', '\1_\2', 'g')), '[^a-z]+')
        && '{updated,modified,changed,edited,version,revision}'))
$$;

-- The lines whose row was not written as planned. `correctable`: it was inserted, so an update may put it
-- right. `spoilt`: more than its stamps differ.
create or replace function basalt_guard.undo_rewritten(revert_id uuid, change_id uuid, lines int4multirange)
returns table (line integer, correctable boolean, spoilt boolean) language plpgsql stable set enable_nestloop = off as $$
declare
  shape basalt_guard.shapes;
  unsigned integer[];
  automatic integer[];
  naming integer[];
begin
  for shape in
    select * from basalt_guard.undo_rewritable_shapes(array(select distinct l.shape_id from basalt_guard.undo_lines(revert_id, lines) l))
  loop
    unsigned := basalt_guard.database_places(shape.id, 'UPDATE');
    automatic := basalt_guard.undo_automatic_places(shape);
    -- A row with no key is recognised by all but its stamps.
    naming := array(select place from generate_subscripts(shape.columns, 1) place where place <> all (automatic));
    return query
    select d.line, d.correctable is true, (d.places <@ automatic) is not true
    from (
      select l.line, r.op = 'INSERT' and r.key <> '{}' correctable,
        case when r.after is not null then basalt_guard.differing_places(l.target, r.after) end places
      from basalt_guard.undo_lines(revert_id, lines) l
      left join (
        select distinct on (address) case when c.key = '{}' then basalt_guard.pick(c.after, naming) else c.key end address,
          c.op, c.key, c.after
        from basalt_guard.row_changes c
        where c.change_id = undo_rewritten.change_id and c.shape_id = shape.id and c.origin = 'STATEMENT' and c.op <> 'DELETE'
        order by address, c.seq desc
      ) r on r.address = case when l.target_key = '{}' then basalt_guard.pick(l.target, naming) else l.target_key end
      where l.shape_id = shape.id and l.target_key is not null and r.after is distinct from l.target offset 0
    ) d
    where (d.places <@ unsigned) is not true;
  end loop;
end
$$;
