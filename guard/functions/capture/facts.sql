-- What the capture trigger knows about its table.
--
-- Without a superuser there are no event triggers, so nothing tells the guard of a migration, and reading
-- the catalogue for each row costs more than recording it. Postgres's plan cache does the watching instead:
-- the planned_ functions claim to be immutable, so their results become constants in the trigger's plan;
-- each trigger has plans of its own; and a plan that holds a table's oid is dropped when that table is altered.

create or replace function basalt_guard.find_facts(table_id integer, relid oid) returns basalt_guard.capture_facts
language plpgsql as $$
declare
  shape constant basalt_guard.shapes := basalt_guard.current_shape(table_id);
  names constant text[] := array(select c.name::text from basalt_guard.layout_of(relid) t, unnest(t.layout) c);
  top constant oid := pg_partition_root(relid);
  actions constant oid[] := array(select t.tgfoid from pg_trigger t where t.tgrelid = relid);
  on_update constant boolean := actions && basalt_guard.cascade_functions('UPDATE');
  facts basalt_guard.capture_facts;
begin
  if table_id is null then
    return null;
  elsif shape.id is null then
    perform basalt_guard.refuse_stale_schema();
  end if;
  facts := (
    table_id, shape.relid, shape.id, shape.key_positions,
    case when names <> shape.columns then array(select array_position(names, name) from unnest(shape.columns) name) end,
    (select c.relrowsecurity from pg_class c where c.oid = shape.relid),
    array_remove(array[
      case when on_update then 'UPDATE' end,
      -- A row that moves to another partition looks deleted to the trigger, and updated to a foreign key.
      case when actions && basalt_guard.cascade_functions('DELETE') or on_update and top is not null then 'DELETE' end], null),
    (top <> shape.relid) is true and basalt_guard.has_working_trigger(top), top is not null,
    case when cardinality(shape.key_positions) = 1 then shape.key_positions[1] end, null);
  facts.checked := case when facts.row_security or cardinality(facts.key_positions) = 0
    then '{INSERT,UPDATE,DELETE}'::text[] else facts.cascading || 'DELETE'::text end;
  return facts;
end
$$;

-- `sample` is a null of the table's row type. Each of these has plans of its own for each type.
create or replace function basalt_guard.planned_relation(sample anyelement) returns oid
language plpgsql immutable as $$
begin
  return (select t.typrelid from pg_type t where t.oid = pg_typeof(sample));
end
$$;

create or replace function basalt_guard.planned_root(sample anyelement) returns oid
language plpgsql immutable as $$
begin
  return coalesce(pg_partition_root(basalt_guard.planned_relation(sample)), basalt_guard.planned_relation(sample));
end
$$;

-- Null for a shape that is not older than this transaction: a rollback could take it away from under the plan.
create or replace function basalt_guard.planned_facts(sample anyelement) returns basalt_guard.capture_facts
language plpgsql immutable as $$
declare
  relid constant oid := basalt_guard.planned_relation(sample);
  facts constant basalt_guard.capture_facts := basalt_guard.find_facts(basalt_guard.table_id_of(relid), relid);
begin
  return case when exists (select from basalt_guard.shapes s where s.id = facts.shape_id and age(s.xmin) > 0) then facts end;
end
$$;
