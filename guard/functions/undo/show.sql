-- Reverts and their lines, as the engine is given them.

create or replace function basalt_guard.own_revert(id uuid) returns basalt_guard.reverts language plpgsql stable as $$
declare
  revert basalt_guard.reverts;
begin
  perform basalt_guard.own_request(id, 'UNDO');
  select * into strict revert from basalt_guard.reverts r where r.id = own_revert.id;
  return revert;
end
$$;

-- What a person must sign along with the request, so that a narrowed plan is the one they saw.
create or replace function basalt_guard.revert_choice(revert basalt_guard.reverts) returns text
language sql immutable as $$
  select nullif(revert.digest, revert.first_digest)
$$;

create or replace function basalt_guard.revert_deadline(request basalt_guard.requests) returns timestamptz
language sql stable as $$
  select request.signed_at + interval '24 hours'
$$;

create or replace function basalt_guard.revert_status(revert basalt_guard.reverts) returns text language sql as $$
  select case
    when revert.finished_at is not null then 'APPLIED'
    when revert.stale_at is not null then 'STALE'
    -- The last batch committed just after `revert` was read.
    when status = 'SPENT' then 'APPLYING'
    when status <> 'SIGNED' then status
    when r.choice is distinct from basalt_guard.revert_choice(revert) then 'STALE'
    when basalt_guard.revert_deadline(r) <= clock_timestamp() then 'EXPIRED'
    else 'APPLYING' end
  from basalt_guard.requests r, basalt_guard.request_status(r) status where r.id = revert.id
$$;

create or replace function basalt_guard.shown_conflict(conflict text) returns text language sql immutable as $$
  select case when conflict = 'LEFT_TO_TRIGGERS' then 'CASCADE' else conflict end
$$;

-- The agent that wrote the row last.
create or replace function basalt_guard.undo_line_agent(line basalt_guard.revert_lines) returns text
language sql stable as $$
  select c.agent from basalt_guard.changes c
  where c.id = (select e.id from unnest(line.change_ids, line.seqs) e (id, seq) order by e.seq desc limit 1)
$$;

create or replace function basalt_guard.undo_totals(revert_id uuid) returns jsonb language sql stable as $$
  select jsonb_build_object(
    'ownColumnRows', coalesce(sum(t.own_column_rows), 0),
    'tables', coalesce(jsonb_agg(
      jsonb_build_object('table', basalt_guard.table_name(t.table_id), 'rows', t.rows, 'skipped', t.lines - t.rows)
      order by t.first_line), '[]'))
  from (
    select l.table_id, min(l.line) first_line, count(*) lines, count(*) filter (where l.conflict is null) as rows,
      count(*) filter (where l.own_columns_possible) own_column_rows
    from basalt_guard.revert_lines l where l.revert_id = undo_totals.revert_id group by l.table_id
  ) t
$$;

-- Lists the runs that a person has narrowed away too, so that they can be taken back in.
create or replace function basalt_guard.undo_overview(revert basalt_guard.reverts) returns jsonb language sql stable as $$
  select basalt_guard.undo_totals(revert.id) || jsonb_build_object('runs', coalesce(jsonb_agg(
    jsonb_build_object('runId', w.run_id, 'agent', w.agent, 'intent', coalesce(
      (select r.intent from basalt_guard.runs r where r.agent = w.agent and r.id = w.run_id), w.intent))
    order by w.at), '[]'))
  from (
    select c.agent, c.run_id, min(c.at) as at, min(c.intent) intent
    from basalt_guard.undo_changes(revert.scope, revert.scope_id, revert.agents) c
    where revert.run_filter is null or c.run_id = any (revert.run_filter) group by c.agent, c.run_id
  ) w
$$;

-- For a preview there is no request, and so no expiry.
create or replace function basalt_guard.show_revert(revert basalt_guard.reverts) returns jsonb language sql as $$
  select jsonb_build_object(
    'revertId', r.id, 'status', coalesce(basalt_guard.revert_status(revert), 'PENDING'),
    'agent', revert.agent, 'spansAgents', cardinality(revert.agents) > 1,
    'scope', revert.scope, 'scopeId', revert.scope_id, 'intent', revert.intent,
    'headline', basalt_guard.count_of(revert.restorable, 'row') || ' restored' || case
      when n.skipped = 0 then '' when n.skipped = 1 then ', 1 kept as it was'
        else ', ' || n.skipped || ' kept as they were' end,
    'rows', revert.restorable, 'skipped', n.skipped, 'lines', revert.lines, 'batched', revert.batched,
    'createdAt', r.created_at, 'expiresAt', r.expires_at, 'rejectedAt', r.rejected_at, 'note', r.note,
    'applyBy', case when revert.batched then basalt_guard.revert_deadline(r) end, 'changeId', revert.change_id,
    'progress', case when revert.batched and r.signed_at is not null then basalt_guard.revert_progress(revert) end,
    'request', basalt_guard.request_json(r.id))
  from (select revert.lines - revert.restorable) n (skipped) left join basalt_guard.requests r on r.id = revert.id
$$;

create or replace function basalt_guard.revert_progress(revert basalt_guard.reverts) returns jsonb
language sql immutable as $$
  select jsonb_build_object('lines', revert.lines, 'restored', revert.restorable - pending,
    'skipped', revert.lines - revert.restorable, 'pending', pending)
  from basalt_guard.line_count(revert.pending) pending
$$;

create or replace function basalt_guard.revert_summary(id uuid) returns jsonb language sql as $$
  select basalt_guard.show_revert(r) from basalt_guard.reverts r where r.id = revert_summary.id
$$;

create or replace function basalt_guard.show_outcome(revert basalt_guard.reverts, line basalt_guard.revert_lines)
returns jsonb language plpgsql stable as $$
begin
  return jsonb_build_object('line', line.line,
    'conflict', basalt_guard.shown_conflict(line.conflict), 'sqlState', line.sql_state,
    'outcome', case when revert.intent is null then null when line.conflict is not null then 'SKIPPED'
      when line.line <@ revert.pending then 'PENDING' else 'RESTORED' end,
    'batch', case when not line.line <@ revert.pending then
      (select b.batch from basalt_guard.revert_batches b where b.revert_id = revert.id and line.line <@ b.lines) end);
end
$$;

-- Shows only values that the agent itself wrote over or left. What someone else has put in a row
-- since may be hidden from the agent by row-level security, so only its column is named.
create or replace function basalt_guard.show_line(line basalt_guard.revert_lines, visible basalt_guard.shapes, table_name text)
returns jsonb language plpgsql stable as $$
declare
  address constant text[] := coalesce(line.key, line.target_key);
  readable constant text[] := case when line.concealed then '{}' else visible.columns end;
  key constant jsonb := case when not line.concealed then basalt_guard.show_visible_key(visible, address) end;
  shown text[] := readable;
  row_now jsonb;
  row_set jsonb;
begin
  if line.own_places is not null then
    shown := basalt_guard.overlay_cells(array_fill(null::text, array[cardinality(visible.columns)]), readable, line.own_places);
  end if;
  if line.conflict is null or line.conflict in ('KEPT', 'CASCADE', 'CONSTRAINT', 'KEY_TAKEN') then
    row_now := basalt_guard.show_cells(shown, visible.base_types, line.live);
    row_set := basalt_guard.show_cells(shown, visible.base_types, line.target);
  end if;
  return jsonb_build_object(
    'rowId', basalt_guard.undo_row_id(line), 'action', case when line.conflict is null then 'RESTORE' else 'SKIP' end,
    'op', line.op, 'table', table_name, 'key', key, 'now', row_now, 'set', row_set,
    'columns', array(select name from unnest(readable) name where coalesce(row_now, row_set) ? name),
    'changedColumns', array_remove(basalt_guard.pick(readable, coalesce(line.changed_places, '{}')), null),
    'ownColumns', line.own_columns_possible, 'cascaded', line.cascaded,
    'changeIds', array(select distinct id from unnest(line.change_ids) id order by id desc limit 20),
    'redacted', array_remove(readable, null) = '{}',
    'rowHash', case when key is null then basalt_guard.keyed_hash(concat(line.table_id, address, line.target)) end);
end
$$;

-- A page also ends at 8 MiB, since a row can be of any size.
create or replace function basalt_guard.show_review(
  revert basalt_guard.reverts, after_line integer, page_size integer, pending_only boolean
) returns jsonb language plpgsql as $$
declare
  max_lines constant integer := least(greatest(page_size, 1), 1000);
  max_bytes constant integer := 8 << 20;
  line basalt_guard.revert_lines;
  items jsonb[] := array[]::jsonb[];
  bytes bigint := 0;
  next_line integer;
  reader text;
  visible_to text;
  visible basalt_guard.shapes;
  table_name text;
begin
  for line in
    select * from basalt_guard.revert_lines l
    where l.revert_id = revert.id and (not pending_only or l.line <@ revert.pending)
      and l.line > greatest(after_line, case when pending_only then coalesce(lower(revert.pending) - 1, revert.lines) end)
    order by l.line limit max_lines + 1
  loop
    if cardinality(items) = max_lines or bytes > max_bytes then
      next_line := (items[cardinality(items)] -> 'line')::integer;
      exit;
    end if;
    reader := case when cardinality(revert.agents) = 1 then revert.agent else basalt_guard.undo_line_agent(line) end;
    if (visible.id, visible_to) is distinct from (line.shape_id, reader) then
      visible_to := reader;
      visible := basalt_guard.visible_shape(line.shape_id, (select a.role_name from basalt_guard.agents a where a.name = reader));
      table_name := basalt_guard.table_name(line.table_id);
    end if;
    items := array_append(items, basalt_guard.show_outcome(revert, line) || basalt_guard.show_line(line, visible, table_name));
    bytes := bytes + pg_column_size(items[cardinality(items)]);
  end loop;
  return basalt_guard.show_revert(revert) - 'request' || revert.overview || jsonb_build_object(
    'agents', revert.agents, 'narrowing', revert.narrowing, 'choice', basalt_guard.revert_choice(revert),
    'digest', left(revert.digest, 32), 'items', items, 'nextLine', next_line);
end
$$;
