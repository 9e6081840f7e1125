-- Builds an undo's plan: one line for each row, checked against the table and tried.

-- Whether keys taken under an old shape still address rows.
create or replace function basalt_guard.undo_same_key_shapes(shape basalt_guard.shapes) returns integer[]
language sql stable as $$
  select array(
    select old.id from basalt_guard.shapes old
    where old.table_id = shape.table_id and old.key_positions::text[] is not distinct from
      basalt_guard.pick(basalt_guard.shape_map(old.id, shape.id)::text[], shape.key_positions))
$$;

-- One table's lines, without their numbers. `rows_sql` gives its folded rows, each with its `live` image. Only a row
-- that is not exactly as the agent left it is judged alone; the rest are settled set-wise.
create or replace function basalt_guard.undo_lines_from(
  rows_sql text, table_id integer, changes uuid[], undone int8multirange, own_columns boolean,
  shape basalt_guard.shapes, same_key_shapes integer[]
) returns setof basalt_guard.revert_lines language plpgsql as $$
begin
  return query execute format($sql$
    with found as materialized (
      select *, unbroken and not undone and not pruned and shape_ids = array[$8, $8] and shape_ids <@ $6
        and live is not distinct from after plain
      from (%s offset 0) r
    )
    select null::uuid, null::integer, $1, $8,
      case when last_key is null then 'INSERT' when first_key is null then 'DELETE' else 'UPDATE' end,
      last_key, first_key, live, before, null::integer[], null::integer[], false,
      cascaded, by_trigger, only_by_trigger, concealed, change_ids, seqs, null::text, null::text
    from found where plain
    union all
    select line.* from (select * from found where plain is not true offset 0) odd, basalt_guard.undo_judged_line(
      (first_key, last_key, before, after, shape_ids, unbroken, undone, pruned, concealed, cascaded, by_trigger,
        only_by_trigger, change_ids, seqs), live, $1, $5, $6, $7, $4) line
    where line.op is not null
    $sql$, rows_sql)
  using table_id, changes, undone, own_columns, shape, same_key_shapes, basalt_guard.undo_automatic_places(shape), shape.id;
end
$$;

-- A table whose rows cannot be looked up keeps them, and does not stop the undo of the others: an old key
-- may no longer fit its type, or a policy that is forced on the guard's owner may fail.
create or replace function basalt_guard.undo_table_lines(
  table_id integer, changes uuid[], undone int8multirange, own_columns boolean
) returns setof basalt_guard.revert_lines language plpgsql as $$
declare
  shape constant basalt_guard.shapes := basalt_guard.current_shape(table_id);
  unseen constant text := 'select r.*, null::text[] live from basalt_guard.undo_rows($1, $2, $3, false) r';
  line basalt_guard.revert_lines;
begin
  return query select * from basalt_guard.undo_lines_from(case
      when shape.id is null then unseen
      when shape.key_positions = '{}' then 'select (r.folded).*, r.live from basalt_guard.undo_keyless_rows($5, $2, $3, $6) r'
      else format('select r.*, case when r.shape_ids <@ $6 then (%s) end live from basalt_guard.undo_rows($1, $2, $3, false) r',
        basalt_guard.live_image_sql(shape, 'r.last_key')) end,
    table_id, changes, undone, own_columns, shape, basalt_guard.undo_same_key_shapes(shape));
exception when data_exception or undefined_object or insufficient_privilege or plpgsql_error then
  for line in select * from basalt_guard.undo_lines_from(unseen, table_id, changes, undone, false, shape, '{}') loop
    line.conflict := 'CONSTRAINT';
    line.sql_state := sqlstate;
    return next line;
  end loop;
end
$$;

-- How many tables lie above this one by foreign keys. A parent has fewer than its child.
create or replace function basalt_guard.undo_depth(relation regclass) returns integer
language sql stable as $$
  with recursive above (relid) as (
    select relation::oid
    union
    select fk.confrelid from above join pg_constraint fk on fk.conrelid = above.relid and fk.contype = 'f'
  )
  select count(*)::integer from above
$$;

-- Names a row from one plan to the next without giving away its key.
create or replace function basalt_guard.undo_row_id(line basalt_guard.revert_lines) returns text
language plpgsql immutable as $$
begin
  return (select max(seq) from unnest(line.seqs) seq)::text;
end
$$;

-- Numbers the lines so that foreign keys are met batch by batch: inserts from the parents down,
-- updates, deletes from the children up, and last the rows that only triggers had changed.
create or replace function basalt_guard.undo_insert_lines(revert basalt_guard.reverts) returns integer
language plpgsql as $$
declare
  changes constant uuid[] := basalt_guard.undo_change_ids(revert);
  undone constant int8multirange := basalt_guard.undone_seqs(changes);
  inserted integer;
begin
  with tables as materialized (
    select t.*, basalt_guard.undo_depth(basalt_guard.relation_of(t.table_id)) depth,
      coalesce(revert.narrowing -> 'keepTables' ? basalt_guard.table_name(t.table_id), false) kept,
      row_security_active(basalt_guard.relation_of(t.table_id)) filtered
    from basalt_guard.undo_tables(changes) t
    where revert.table_filter is null or t.table_id = any (revert.table_filter)
  )
  insert into basalt_guard.revert_lines
  select revert.id,
    row_number() over (order by
      case when l.op = 'INSERT' then 1 when l.op = 'DELETE' then 3 when l.only_by_trigger then 4 else 2 end,
      case when l.op = 'DELETE' then -t.depth else t.depth end, l.table_id,
      case when l.op = 'DELETE' then -l.seqs[1] else l.seqs[1] end),
    l.table_id, l.shape_id, l.op, l.key, l.target_key, l.live, l.target, l.own_places, l.changed_places,
    l.own_columns_possible, l.cascaded, l.by_trigger, l.only_by_trigger, l.concealed, l.change_ids, l.seqs,
    case when hidden then 'CONSTRAINT' else coalesce(l.conflict, case when t.kept then 'KEPT' end) end,
    case when hidden then '42501' else l.sql_state end
  from tables t,
    basalt_guard.undo_table_lines(t.table_id, t.change_ids, undone, revert.narrowing @> '{"ownColumns": true}') l,
    -- Under a policy that is forced on the guard's owner, a row that is not seen may still be there.
    lateral (select t.filtered and l.conflict = 'ROW_GONE') seeming (hidden);
  get diagnostics inserted = row_count;
  return inserted;
end
$$;

-- The rows that the person keeps, and those whose trigger's cause the agent's filter left out.
create or replace function basalt_guard.undo_skip_unwanted(revert basalt_guard.reverts) returns void
language plpgsql set enable_nestloop = off as $$
begin
  if jsonb_array_length(revert.narrowing -> 'keepRows') > 0 then
    update basalt_guard.revert_lines l set conflict = 'KEPT'
    where l.revert_id = revert.id and l.conflict is null
      and basalt_guard.undo_row_id(l) in (select jsonb_array_elements_text(revert.narrowing -> 'keepRows'));
  end if;
  if revert.table_filter is not null then
    update basalt_guard.revert_lines l set conflict = 'CASCADE'
    where l.revert_id = revert.id and l.conflict is null and l.line = any (array(
      select m.line from basalt_guard.revert_lines m, unnest(m.change_ids) c (id)
      where m.revert_id = revert.id and m.by_trigger and c.id in (
        select r.change_id from basalt_guard.row_changes r
        where r.change_id = any (basalt_guard.undo_change_ids(revert))
          and r.origin <> 'TRIGGER' and r.table_id <> all (revert.table_filter))));
  end if;
end
$$;

-- No UPDATE can give a GENERATED ALWAYS identity column its old value, and the writer leaves it out.
create or replace function basalt_guard.undo_skip_renumbered(revert basalt_guard.reverts) returns void
language plpgsql as $$
declare
  identity record;
begin
  for identity in
    select s.shape_id, c.place
    from (select distinct l.shape_id from basalt_guard.revert_lines l where l.revert_id = revert.id) s,
      basalt_guard.column_facts(s.shape_id) c
    where c.identity = 'a'
  loop
    update basalt_guard.revert_lines l set conflict = 'CONSTRAINT', sql_state = '428C9'
    where l.revert_id = revert.id and l.shape_id = identity.shape_id and l.conflict is null
      and l.live[identity.place] <> l.target[identity.place];
  end loop;
end
$$;

-- Lines whose key another row holds and will go on holding.
create or replace function basalt_guard.undo_taken_keys(revert basalt_guard.reverts, lines int4multirange)
returns setof basalt_guard.undo_skip language plpgsql set enable_nestloop = off as $$
declare
  shape basalt_guard.shapes;
begin
  for shape in
    select * from basalt_guard.shapes s where s.key_positions <> '{}' and s.id = any (array(
      select distinct l.shape_id from basalt_guard.undo_lines(revert.id, lines) l
      where l.conflict is null
        and l.target_key is not null and l.target_key is distinct from l.key))
  loop
    return query execute format($sql$
      select l.line, 'KEY_TAKEN', null::text
      from (
        select l.line, basalt_guard.pick((%s), $4) holder from basalt_guard.undo_lines($1, $2) l
        where l.shape_id = $3 and l.conflict is null
          and l.target_key is not null and l.target_key is distinct from l.key offset 0
      ) l
      where l.holder is not null and not exists (
        select from basalt_guard.revert_lines leaving
        where leaving.revert_id = $1 and leaving.shape_id = $3 and leaving.key = l.holder
          and leaving.key is distinct from leaving.target_key and leaving.conflict is null and not leaving.line <@ $5)
      $sql$, basalt_guard.live_image_sql(shape, 'l.target_key'))
    using revert.id, lines, shape.id, shape.key_positions, revert.restored;
  end loop;
exception when data_exception or undefined_object or insufficient_privilege or plpgsql_error then
  -- As in undo_table_lines. Writing the lines will say which cannot return.
  return;
end
$$;

-- Leaves out what applying may change: a conflict that one of the `planned` lines meets later, and the
-- columns that a line does not restore. Keyed, because it also covers what the agent may not read.
create or replace function basalt_guard.undo_digest(revert_id uuid, planned int4multirange) returns text
language sql stable as $$
  select basalt_guard.keyed_hash(coalesce(encode(string_agg(sha256(record_send((
    l.seqs, l.table_id, l.key, l.target_key, l.own_places, case when l.line <@ planned then '' else l.conflict end,
    case when l.changed_places is not null then coalesce(basalt_guard.pick(l.live, l.own_places), l.live) end,
    coalesce(basalt_guard.pick(l.target, l.own_places), l.target)))), '' order by l.line), 'base64'), ''), 'undo plan')
  from basalt_guard.revert_lines l where l.revert_id = undo_digest.revert_id
$$;

-- What the person signs.
create or replace function basalt_guard.revert_subject(revert basalt_guard.reverts) returns jsonb
language sql immutable as $$
  select jsonb_build_object('intent', revert.intent, 'scope', revert.scope, 'scopeId', revert.scope_id, 'plan', revert.first_digest)
$$;

-- Writes the lines of `revert` and gives it back with their totals. Changes no guarded row.
create or replace function basalt_guard.undo_plan(revert basalt_guard.reverts) returns basalt_guard.reverts
language plpgsql as $$
declare
  trial record;
begin
  perform basalt_guard.require_no_agent_objects('an undo');
  revert.restored := '{}';
  revert.in_force := '{}';
  revert.indivisible := false;
  revert.lines := basalt_guard.undo_insert_lines(revert);
  revert.pending := int4multirange(int4range(1, revert.lines + 1));
  perform basalt_guard.undo_skip_unwanted(revert);
  perform basalt_guard.undo_skip_renumbered(revert);
  perform basalt_guard.undo_skip_lines(revert.id,
    array(select s from basalt_guard.undo_taken_keys(revert, revert.pending) s));
  perform basalt_guard.undo_skip_lines(revert.id, array(select s from basalt_guard.undo_foresee(revert.id) s));

  -- Each round skips at least one line, and the last shows that the rest apply together.
  loop
    perform basalt_guard.undo_spread_skips(revert);
    revert.pending := basalt_guard.undo_unskipped(revert.id, revert.pending);
    exit when revert.pending = '{}';
    select * into trial from basalt_guard.undo_try(revert, revert.pending, basalt_guard.new_id(), 'TRIAL');
    revert.indivisible := trial.triggered;
    exit when trial.skips = '{}';
    perform basalt_guard.undo_skip_lines(revert.id, trial.skips);
  end loop;

  revert.restorable := basalt_guard.line_count(revert.pending);
  revert.batched := revert.lines > 1000;
  revert.digest := basalt_guard.undo_digest(revert.id, revert.pending);
  revert.overview := basalt_guard.undo_overview(revert);
  return revert;
end
$$;

create or replace function basalt_guard.undo_require_work(revert basalt_guard.reverts, offer_own_columns boolean)
returns void language plpgsql as $$
declare
  own_column_rows constant integer := (revert.overview -> 'ownColumnRows')::integer;
  earlier_undo uuid;
  conflicts text;
begin
  if revert.restorable > 0 or offer_own_columns and own_column_rows > 0 then
    return;
  elsif revert.lines = 0 then
    perform basalt_guard.refuse('NOTHING_TO_REVERT/READS_ONLY', 'that work left no row changed');
  end if;
  select basalt_guard.reverted_by(l.change_ids[1]) into earlier_undo from basalt_guard.revert_lines l
  where l.revert_id = revert.id and l.conflict = 'ALREADY_REVERTED' limit 1;
  if found then
    perform basalt_guard.refuse('NOTHING_TO_REVERT/ALREADY_REVERTED', 'that work has already been undone',
      jsonb_build_object('change', earlier_undo));
  end if;
  select string_agg(c.rows || ' ' || c.conflict, ', ' order by c.conflict) into conflicts
  from (
    select basalt_guard.shown_conflict(l.conflict) conflict, count(*) as rows
    from basalt_guard.revert_lines l where l.revert_id = revert.id group by 1
  ) c;
  perform basalt_guard.refuse('NOTHING_TO_REVERT/ALL_CHANGED_BY_PEOPLE', 'every row would be skipped: ' || conflicts,
    jsonb_build_object('rows', nullif(own_column_rows, 0)));
end
$$;

-- Stores a plan's totals, and what later undos need to know of it.
create or replace function basalt_guard.undo_store(revert basalt_guard.reverts) returns void
language plpgsql as $$
begin
  revert.linked := revert.batched and exists (select from basalt_guard.undo_needs(revert.id, revert.lines));
  delete from basalt_guard.reverts r where r.id = revert.id;
  insert into basalt_guard.reverts select revert.*;
  insert into basalt_guard.reverted_changes (change_id, revert_id, lines)
  select c.id, revert.id, range_agg(int4range(l.line, l.line + 1))
  from basalt_guard.revert_lines l, unnest(l.change_ids) c (id)
  where l.revert_id = revert.id and l.conflict is null group by c.id;
end
$$;
