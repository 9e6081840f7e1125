-- An effect is what a transaction did to rows, in the form that a person sees and signs.

-- Adds to a signed line what a person sees, and what it takes to write the row again.
create or replace function basalt_guard.show_line_of_effect(
  signed jsonb, change basalt_guard.row_changes, visible basalt_guard.shapes, table_name text, settable integer[]
) returns jsonb language plpgsql immutable as $$
declare
  shown constant jsonb := basalt_guard.show_visible_change(change, visible, table_name) - 'blindWrite' - 'pruned';
begin
  return (
    select signed - 'byDatabase' || shown || jsonb_build_object(
      'tableId', change.table_id, 'columns', coalesce(array_agg(c.name), '{}'),
      'databaseColumns', coalesce(array_agg(c.name) filter (where change.op <> 'DELETE' and signed -> 'byDatabase' @> to_jsonb(c.place)), '{}'),
      'write', case when change.origin = 'STATEMENT' and shown -> 'key' <> 'null' then jsonb_build_object(
        'key', coalesce(change.old_key, change.key),
        'cells', coalesce(
          jsonb_object_agg(c.name, c.after) filter (where c.place = any (settable) and change.op <> 'DELETE'
            and (change.op = 'INSERT' or c.before is distinct from c.after)),
          -- An update that changed nothing still has to set a column.
          (array_agg(jsonb_build_object(c.name, c.after) order by c.place desc)
            filter (where c.place = any (settable) and change.op = 'UPDATE'))[1],
          '{}')) end)
    from unnest(visible.columns, change.before, change.after) with ordinality c (name, before, after, place)
    where c.name is not null and not change.concealed);
end
$$;

-- Locks are the only trace that a write leaves on a table with no trigger. The table may be newer than the snapshot.
create or replace function basalt_guard.unguarded_locks() returns setof oid
language sql as $$
  select l.relation from pg_locks l, pg_identify_object('pg_class'::regclass, l.relation, 0) o
  where l.pid = pg_backend_pid() and l.locktype = 'relation' and l.mode = 'RowExclusiveLock'
    and o.type in ('table', 'foreign table') and o.schema !~ '^"?(pg_|basalt_guard"?$)'
    and not basalt_guard.has_working_trigger(l.relation)
$$;

-- `statement` is the place of a line's change among those that have rows.
create or replace function basalt_guard.effect_lines() returns jsonb
language plpgsql as $$
declare
  max_bytes constant bigint := 16 * 1024 * 1024;
begin
  if (select sum(octet_length(concat(r.before, r.after))) from basalt_guard.action_rows() r) > max_bytes then
    perform basalt_guard.refuse('STATEMENT_REFUSED/NOT_ALLOWED',
      format('this write needs approval, and its rows are too large to show: over %s, before and after', pg_size_pretty(max_bytes)));
  end if;
  return (
    with kinds as materialized (
      select k.shape_id, k.op, basalt_guard.visible_shape(k.shape_id, session_user) as visible,
        basalt_guard.table_name(k.table_id) as table_name, basalt_guard.settable_places(k.shape_id, k.op) as settable
      from (select distinct r.table_id, r.shape_id, r.op from basalt_guard.action_rows() r) k
    )
    select jsonb_agg(
      basalt_guard.show_line_of_effect(r.signed, r.change, k.visible, k.table_name, k.settable) || jsonb_build_object('statement', c.nth)
      order by (r.change).seq)
    from basalt_guard.signed_rows() r
    join kinds k on (k.shape_id, k.op) = ((r.change).shape_id, (r.change).op)
    join basalt_guard.action_changes() c on c.id = (r.change).change_id);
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
      'unguardedTables', array(
        select distinct coalesce(pg_partition_root(relid), relid::regclass)::text from basalt_guard.unguarded_locks() relid order by 1),
      'digest', (select encode(sha256(convert_to(string_agg(l ->> 'digest', '' order by l ->> 'digest' collate "C"), 'UTF8')), 'hex')
        from jsonb_array_elements(lines) l),
      'lines', lines)
    from basalt_guard.action_changes() n join basalt_guard.changes c on c.id = n.id);
end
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
