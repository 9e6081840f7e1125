-- Change records, for the agent that made them.

-- `filter` has the fields of `Filter` in src/guard/ledger. Reads come apart, as lines for the engine
-- to parse; the first `max` of both lists, merged by id, are the page.
create or replace function basalt.changes(filter jsonb, after uuid, ascending boolean, max integer) returns jsonb
language plpgsql security definer
set search_path = pg_catalog, pg_temp set client_min_messages = warning set enable_seqscan = off set jit = off as $$
declare
  me constant text := basalt_guard.current_agent();
  wanted basalt_guard.change_filter := jsonb_populate_record(null::basalt_guard.change_filter, filter);
  found_changes jsonb;
begin
  max := least(max, 1000);
  select r.low, r.high into wanted.low, wanted.high from basalt_guard.id_range(after, ascending, wanted.since, wanted.until) r;
  found_changes := basalt_guard.find_changes(me, wanted, ascending, max);
  -- A full page of changes leaves room only for the reads that lie between them.
  if jsonb_array_length(found_changes) = max and ascending then
    wanted.high := (found_changes -> -1 ->> 'changeId')::uuid;
  elsif jsonb_array_length(found_changes) = max then
    wanted.low := (found_changes -> -1 ->> 'changeId')::uuid;
  end if;
  return jsonb_build_object('changes', found_changes, 'reads', basalt_guard.find_reads(me, wanted, ascending, max));
end $$;

create or replace function basalt_guard.show_actor(me text, run uuid, kind text default 'AGENT') returns jsonb
language sql stable as $$
  select jsonb_build_object('kind', kind, 'name', me, 'runId', named, 'taskId', basalt_guard.task_of(me, named))
  from nullif(run, '00000000-0000-0000-0000-000000000000') named
$$;

-- With a key, only that row's changes are shown, and only if the agent may read the key.
create or replace function basalt_guard.show_change(change basalt_guard.changes, table_ids integer[], key text[], all_rows boolean)
returns jsonb language plpgsql as $$
declare
  max_rows constant integer := case when not coalesce(all_rows, false) then 100 end;
  shown constant jsonb := jsonb_build_object(
    'changeId', change.id, 'at', basalt_guard.json_time(change.at),
    'actor', basalt_guard.show_actor(change.agent, change.run_id, case change.op when 'REVERT' then 'PERSON' else 'AGENT' end),
    'intent', change.intent,
    'op', case when change.op in ('SELECT', 'INSERT', 'UPDATE', 'DELETE', 'REVERT') then change.op else 'OTHER' end,
    'statement', change.statement,
    'params', case jsonb_typeof(change.params) when 'array' then change.params else '[]' end,
    'tables', coalesce(change.tables, '{}'), 'rows', 0, 'cascadedRows', 0, 'durationMs', change.duration_ms,
    'status', change.status, 'reason', change.reason, 'approvalId', change.approval_id, 'revertId', change.revert_id,
    'rowChanges', '[]'::jsonb);
begin
  return shown || case change.status
    when 'APPLIED' then basalt_guard.show_applied(change, table_ids, key, max_rows)
    when 'APPROVAL_PENDING' then basalt_guard.show_held(change.id, max_rows)
    else '{}'
  end;
end $$;

create or replace function basalt_guard.show_applied(change basalt_guard.changes, table_ids integer[], key text[], max_rows integer)
returns jsonb language plpgsql as $$
#variable_conflict use_variable
declare
  request constant uuid := coalesce(change.approval_id, change.allowance_id, change.revert_id);
  undone_by constant uuid := basalt_guard.reverted_by(change.id);
begin
  return (
    select jsonb_build_object(
      'status', case when undone_by is null then 'APPLIED' else 'REVERTED' end, 'revertedBy', undone_by,
      'signedBy', case when request is not null then basalt_guard.signer_label(request) end,
      'tables', coalesce(array_agg(t.name order by t.name), '{}'),
      'rows', coalesce(sum(t.rows), 0), 'cascadedRows', coalesce(sum(t.cascaded), 0),
      'rowChangesTruncated', key is null and coalesce(sum(t.rows) > max_rows, false),
      'rowChanges', array(
        select basalt_guard.show_row_change(r) || jsonb_build_object('columns', (select s.columns from basalt_guard.shapes s where s.id = r.shape_id))
        from basalt_guard.row_changes r
        where r.change_id = change.id and (key is null or case when r.table_id = any (table_ids) and r.key = key
          then basalt_guard.show_key(r.shape_id, r.key, r.concealed) is not null end)
        order by r.seq limit max_rows))
    from (
      select basalt_guard.table_name(r.table_id) as name, count(*) as rows, count(*) filter (where r.origin <> 'STATEMENT') as cascaded
      from basalt_guard.row_changes r where r.change_id = change.id group by r.table_id
    ) t);
end $$;

-- The record of a hold stays when the write is applied, and then points to the record of that.
create or replace function basalt_guard.show_held(id uuid, max_rows integer) returns jsonb
language plpgsql as $$
declare
  stored basalt_guard.holds;
  truncated boolean;
  hold jsonb;
begin
  select * into stored from basalt_guard.holds h where h.id = show_held.id;
  if not found then
    return '{"status": "APPROVAL_EXPIRED"}'::jsonb;
  end if;
  truncated := coalesce(jsonb_array_length(stored.effect -> 'lines') > max_rows, false);
  if truncated then
    stored.effect := jsonb_set(stored.effect, '{lines}',
      jsonb_path_query_array(stored.effect, '$.lines[0 to $last]', jsonb_build_object('last', max_rows - 1)));
  end if;
  hold := basalt_guard.show_hold(stored, true);
  return jsonb_build_object(
    'rows', hold -> 'rows', 'cascadedRows', hold -> 'cascadedRows', 'appliedAs', hold -> 'changeId',
    'rowChanges', hold -> 'lines', 'rowChangesTruncated', truncated)
  || case hold ->> 'status'
    when 'EXPIRED' then '{"status": "APPROVAL_EXPIRED"}'
    when 'REJECTED' then jsonb_build_object('status', 'REFUSED', 'reason', jsonb_build_object(
      'code', 'APPROVAL_INVALID', 'reason', 'REJECTED', 'message', coalesce(hold ->> 'note', 'a person rejected this write')))
    when 'ABANDONED' then jsonb_build_object('status', 'REFUSED', 'reason', jsonb_build_object(
      'code', 'APPROVAL_INVALID', 'reason', 'ROWS_CHANGED', 'message', 'the rows changed before the write could be applied'))
    else jsonb_build_object('reason', jsonb_build_object(
      'code', 'APPROVAL_REQUIRED', 'reason', 'HELD', 'message', concat(hold ->> 'headline')))
  end;
end $$;
