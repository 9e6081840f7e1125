-- Takes a batch of runs, reads and refusals from an engine's spool.

-- Returns how far the segment is delivered. A batch that does not start there is left out, so each
-- entry is stored once however often, and by however many processes, it is sent.
create or replace function basalt.record(segment uuid, from_byte bigint, to_byte bigint, contents jsonb, payload bytea)
returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  me constant text := basalt_guard.current_agent();
  delivered bigint;
begin
  if segment is not null then
    insert into basalt_guard.spool_segments as s (agent, id) values (me, segment)
    on conflict (agent, id) do update set delivered_bytes = s.delivered_bytes
    returning s.delivered_bytes into delivered;
    if delivered <> from_byte then
      return delivered;
    end if;
    update basalt_guard.spool_segments s set delivered_bytes = to_byte where s.agent = me and s.id = segment;
  end if;
  perform basalt_guard.record_runs(me, contents -> 'runs') where contents -> 'runs' <> '[]';
  perform basalt_guard.record_reads(me, contents, payload) where payload <> '' or contents -> 'read_ends' <> '[]';
  perform basalt_guard.record_refusals(me, contents -> 'refusals') where contents -> 'refusals' <> '[]';
  return to_byte;
end $$;

create or replace function basalt_guard.record_runs(me text, runs jsonb) returns void
language sql set search_path = pg_catalog, pg_temp as $$
  insert into basalt_guard.runs (agent, id, task_id, intent, started_at)
  select me, r."runId", r."taskId", left(r.intent, 500), basalt_guard.id_time(r."runId")
  from jsonb_to_recordset(runs) r("runId" uuid, "taskId" uuid, intent text)
  on conflict do nothing
$$;

create or replace function basalt_guard.record_reads(me text, contents jsonb, payload bytea) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  insert into basalt_guard.read_packs (agent, run_id, first_id, last_id, reads, lines)
  select me, p.run_id, p.first_id, p.last_id, p.reads, convert_from(substr(payload, p.start + 1, p.bytes), 'UTF8')
  from jsonb_to_recordset(contents -> 'packs') p(run_id uuid, first_id uuid, last_id uuid, reads int, start int, bytes int)
  on conflict do nothing;

  insert into basalt_guard.table_mentions
  select m.* from jsonb_to_recordset(contents -> 'packs') p(last_id uuid, tables text[]), basalt_guard.mentions(me, true, p.last_id, p.tables) m
  on conflict do nothing;

  insert into basalt_guard.version_batches (agent, run_id, versions)
  select me, v.run_id, convert_from(substr(payload, v.start + 1, v.bytes), 'UTF8')
  from jsonb_to_recordset(contents -> 'versions') v(run_id uuid, start int, bytes int);

  insert into basalt_guard.read_ends (agent, id, rows, duration_ms)
  select me, e.id, e.rows, e.duration_ms
  from jsonb_to_recordset(contents -> 'read_ends') e(id uuid, rows bigint, duration_ms bigint)
  on conflict do nothing;
end $$;

-- A refusal never replaces a record: when a write's outcome was in doubt, the guard's own stands.
create or replace function basalt_guard.record_refusals(me text, refusals jsonb) returns void
language sql set search_path = pg_catalog, pg_temp as $$
  with stored as (
    insert into basalt_guard.changes (id, agent, run_id, at, op, status, intent, statement, params, stamped, tables, reason)
    select r.id, me, r.run_id, least(basalt_guard.id_time(r.id), now()),
           case when r.op in ('SELECT', 'INSERT', 'UPDATE', 'DELETE') then r.op else 'OTHER' end,
           'REFUSED', left(r.intent, 500), r.statement, to_jsonb(r.params), true, array_remove(r.tables, null),
           jsonb_build_object('code', coalesce(r.code, ''), 'reason', r.reason, 'message', coalesce(r.message, ''))
    from jsonb_to_recordset(refusals)
      r(id uuid, run_id uuid, op text, intent text, statement text, params text[], tables text[], code text, reason text, message text)
    on conflict do nothing
    returning id, tables
  )
  insert into basalt_guard.table_mentions select m.* from stored s, basalt_guard.mentions(me, false, s.id, s.tables) m
  on conflict do nothing
$$;

-- A search may call a table `schema.table`, or the table alone with or without its quotes.
create or replace function basalt_guard.mentions(me text, packed boolean, id uuid, tables text[])
returns setof basalt_guard.table_mentions language sql immutable as $$
  select distinct me, name collate "C", packed, id
  from unnest(tables) qualified, substring(qualified from '^(?:"(?:[^"]|"")*"|[^."]*)[.](.*)$') quoted,
    unnest(array[qualified, quoted, replace(substring(quoted from '^"(.*)"$'), '""', '"')]) name
  -- No real name is this long, and one too long for the index would hold up the whole spool.
  where octet_length(name) <= 1000
$$;
