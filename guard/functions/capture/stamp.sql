-- Opens the change record that the rows of a write are filed under.

create or replace function basalt_guard.checked_intent(intent text) returns text
language plpgsql as $$
declare
  max_characters constant integer := 500;
  trimmed constant text := btrim(intent, E' \t\r\n');
begin
  if trimmed is null or trimmed = '' then
    perform basalt_guard.refuse('INTENT_REQUIRED',
      'a write needs a reason: put /* intent: ... */ in the statement, or SET basalt.intent');
  elsif length(trimmed) > max_characters then
    perform basalt_guard.refuse('INVALID_ARGUMENT', format('an intent has at most %s characters', max_characters));
  end if;
  return trimmed;
end
$$;

-- The trigger finds the record again by its address. A scan of an index would take predicate locks that
-- make SERIALIZABLE writers abort one another; reading a row of one's own by address takes none.
-- `versions` is null for a write that no engine stamped. Returns the address.
create or replace function basalt_guard.open_change(
  change_id uuid, run_id uuid, intent text, op text, statement text, params jsonb, versions text, write_key text, target oid
) returns text language plpgsql as $$
#variable_conflict use_variable
declare
  max_statement_characters constant integer := 1048576;
  opened record;
begin
  intent := basalt_guard.checked_intent(intent);
  if current_setting('transaction_isolation') <> 'read committed' then
    perform basalt_guard.require_fresh_policy();
  end if;
  insert into basalt_guard.changes as c (id, run_id, action_id, at, stamped, agent, op, intent, statement, params)
  select change_id, run_id, basalt_guard.action_id(), statement_timestamp(), versions is not null, a.name, op, intent,
    left(statement, max_statement_characters), params
  from basalt_guard.agents a where a.role_name = basalt_guard.agent_role() and a.removed_at is null and a.paused_at is null
  returning set_config('basalt.change', c.ctid::text, true) as address,
    set_config('basalt.versions', versions, true) as versions,
    set_config('basalt.rows', coalesce(nullif(current_setting('basalt.rows', true), ''), '0'), true) as rows,
    exists (select from basalt_guard.allowances l where l.agent = c.agent and l.run_id = c.run_id and l.ended_at is null) as allowed,
    exists (select from basalt_guard.holds h where h.agent = c.agent and h.write_key = write_key and h.closed_at is null) as held,
    exists (
      select from pg_trigger t join pg_class r on r.oid = target and (r.relkind = 'p' or not r.relhassubclass)
      where t.tgrelid = target and t.tgfoid = 'basalt_guard.capture'::regproc and t.tgenabled = 'A') as plainly_guarded
  into opened;
  if not found then
    perform basalt_guard.refuse_paused();
  end if;
  if target is not null and not opened.plainly_guarded then
    perform basalt_guard.require_guarded(target);
  end if;
  if opened.held then
    perform basalt_guard.refuse_if_held(write_key);
  end if;
  if opened.allowed then
    perform basalt_guard.use_allowance(run_id);
  end if;
  return opened.address;
end
$$;

create or replace function basalt_guard.require_guarded(relation regclass) returns void
language sql as $$
  select basalt_guard.refuse_unguarded(relation::text) where not basalt_guard.is_guarded(relation)
$$;

create or replace function basalt_guard.refuse_unguarded(table_name text) returns void
language sql as $$
  select basalt_guard.refuse('STATEMENT_REFUSED/NOT_ALLOWED',
    format('this write would reach %s, where changes are not recorded; run basalt init again to guard it', table_name),
    jsonb_build_object('table', table_name, 'unguarded', true))
$$;

-- The engine sends this before each write. `write_key` names a write that is a transaction by itself,
-- `target` is the relation that it names, and `versions` holds the run's reads that are not in the ledger yet.
create or replace function basalt.stamp(
  change_id uuid, run_id uuid, intent text, op text, statement text,
  params jsonb default null, versions text default null, write_key text default null, target oid default null
) returns void language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
  max_idle constant text := '30s';
  max_skew_ms constant integer := 60 * 60 * 1000;
  id_ms constant bigint := ('x' || left(replace(change_id::text, '-', ''), 12))::bit(48)::bigint;
  address text;
begin
  if change_id is null or run_id is null or op is null or op not in ('INSERT', 'UPDATE', 'DELETE', 'OTHER') then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'a stamp needs a change id, a run id and INSERT, UPDATE, DELETE or OTHER');
  elsif abs(id_ms - date_part('epoch', clock_timestamp()) * 1000) > max_skew_ms then
    -- The log is in the order of its ids, so another would bury the write at its far end.
    perform basalt_guard.refuse('INVALID_ARGUMENT',
      'a change id must be a UUIDv7 from within an hour of the database''s clock; is this computer''s clock right?');
  end if;
  -- An assignment, because PERFORM would cost a query. A write that is a transaction by itself is never idle.
  address := basalt_guard.open_change(change_id, run_id, intent, op, statement, params, coalesce(versions, ''), write_key, target);
  if address is not null and write_key is null then
    perform set_config('idle_in_transaction_session_timeout', max_idle, true)
    where current_setting('idle_in_transaction_session_timeout')::interval not between '1 ms' and max_idle::interval;
  end if;
end
$$;

-- For a write that no engine stamped. Without basalt.run, a connection is one run.
create or replace function basalt_guard.open_direct_change(op text) returns text
language plpgsql as $$
declare
  run constant text := coalesce(
    nullif(current_setting('basalt.run', true), ''), nullif(current_setting('basalt.connection_run', true), ''),
    set_config('basalt.connection_run', basalt_guard.new_id()::text, false));
  intent constant text := coalesce(
    substring(current_query() from '/[*][[:space:]]*intent:((?:[^*]|[*]+[^*/])*)[*]+/'), current_setting('basalt.intent', true));
begin
  if run !~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'basalt.run must be the id of a run');
  end if;
  return basalt_guard.open_change(basalt_guard.new_id(), run::uuid, intent, op, current_query(), null, null, null, null);
end
$$;

-- The change that is open, if the setting points at one that this statement may add rows to.
-- A statement that was not stamped gets a record of its own; a deferred trigger's rows join the last.
create or replace function basalt_guard.change_in_progress()
returns table (id uuid, action_id uuid, run_id uuid, agent text, reverting boolean)
language sql stable as $$
  select c.id, c.action_id, c.run_id, c.agent, c.op = 'REVERT' from basalt_guard.changes c
  where c.ctid = nullif(current_setting('basalt.change', true), '')::tid
    and case
      when c.op = 'REVERT' then basalt_guard.is_reverting()
      else c.action_id = basalt_guard.action_id() and (c.stamped or c.at = statement_timestamp() or pg_trigger_depth() > 1)
    end
$$;

-- What became of a write whose answer was lost. Null if it did not commit.
create or replace function basalt.outcome(change_id uuid) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select jsonb_build_object('changeId', c.id, 'runId', c.run_id, 'op', c.op, 'approvalId', c.approval_id,
    'rows', r.total, 'cascadedRows', r.cascaded)
  from basalt_guard.changes c, lateral (
    select count(*), count(*) filter (where w.origin <> 'STATEMENT') from basalt_guard.row_changes w where w.change_id = c.id
  ) r (total, cascaded)
  where c.id = outcome.change_id and c.agent = basalt_guard.current_agent() and c.status = 'APPLIED'
$$;
