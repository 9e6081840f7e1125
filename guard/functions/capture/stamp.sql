-- Opens the change record that the rows of a write are filed under.

create or replace function basalt_guard.checked_intent(intent text) returns text
language plpgsql stable as $$
begin
  intent := btrim(intent, E' \t\r\n');
  if length(intent) <@ basalt_guard.intent_characters() then
    return intent;
  elsif intent <> '' then
    perform basalt_guard.refuse('INVALID_ARGUMENT', format('an intent has at most %s characters', upper(basalt_guard.intent_characters()) - 1));
  end if;
  perform basalt_guard.refuse('INTENT_REQUIRED', 'a write needs a reason: put /* intent: ... */ in the statement, or SET basalt.intent');
  return null;
end
$$;

create or replace function basalt_guard.intent_characters() returns int4range
language sql immutable as $$
  select '[1,500]'::int4range
$$;

-- The engine sends this before each write. `write_key` names a write that is a transaction by itself,
-- `target` is the relation that it names, and `versions` holds the run's reads that are not in the ledger yet.
-- `versions` is null for a write that no engine stamped.
--
-- The trigger finds the record again by its address. A scan of an index would take predicate locks that
-- make SERIALIZABLE writers abort one another; reading a row of one's own by address takes none.
create or replace function basalt.stamp(
  change_id uuid, run_id uuid, intent text, op text, statement text,
  params jsonb default null, versions text default '', write_key text default null, target oid default null
) returns void language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_variable
declare
  opened record;
begin
  insert into basalt_guard.changes as c (id, run_id, action_id, at, stamped, agent, op, intent, statement, params)
  select change_id, run_id, basalt_guard.action_id(), statement_timestamp(), versions is not null, a.name, op,
    basalt_guard.checked_intent(intent), basalt_guard.kept_statement(statement), params
  from basalt_guard.agents a
  where a.role_name = basalt_guard.agent_role() and a.removed_at is null and a.paused_at is null
    and basalt_guard.is_valid_stamp(change_id, run_id, op)
  returning set_config('basalt.change', c.ctid::text, true) as address,
    -- A run that has read anything has a batch, if only the empty one that indexing leaves.
    set_config('basalt.versions', case when exists (
      select from basalt_guard.version_batches b where b.agent = c.agent and b.run_id = c.run_id
    ) then concat(versions, E'\n') else versions end, true) as versions,
    exists (select from basalt_guard.allowances l where l.agent = c.agent and l.run_id = c.run_id and l.ended_at is null) as allowed,
    exists (select from basalt_guard.holds h where h.agent = c.agent and h.write_key = write_key and h.closed_at is null) as held,
    exists (
      select from pg_trigger t where t.tgrelid = target and t.tgfoid = 'basalt_guard.capture'::regproc and t.tgenabled = 'A' and t.xmax = '0'
    ) and not exists (select from pg_inherits i where i.inhparent = target) as plainly_guarded
  into opened;
  if not found then
    perform basalt_guard.refuse_stamp(change_id, run_id, op);
  elsif current_setting('transaction_isolation') <> 'read committed' then
    perform basalt_guard.require_fresh_policy();
  end if;
  if target is not null and not opened.plainly_guarded then
    perform basalt_guard.require_guarded_target(target);
  end if;
  if opened.held then
    perform basalt_guard.refuse_if_held(write_key);
  end if;
  if opened.allowed then
    perform basalt_guard.use_allowance(run_id);
  end if;
  -- A write that is a transaction by itself is never idle.
  if write_key is null and versions is not null then
    perform set_config('idle_in_transaction_session_timeout', max_idle, true) from (values ('30s')) limits (max_idle)
    where current_setting('idle_in_transaction_session_timeout')::interval not between '1 ms' and max_idle::interval;
  end if;
end
$$;

create or replace function basalt_guard.kept_statement(statement text) returns text
language sql immutable as $$
  select case when octet_length(statement) <= 1024 * 1024 then statement else left(statement, 1024 * 1024) end
$$;

-- The log is in the order of its ids, so one that is not from about now would bury the write at its far end.
-- An id's first 32 bits count the time in steps of 65.536 s, of which an hour has 55.
create or replace function basalt_guard.is_valid_stamp(change_id uuid, run_id uuid, op text) returns boolean
language sql stable as $$
  select run_id is not null and op in ('INSERT', 'UPDATE', 'DELETE', 'OTHER')
    and abs(('x' || change_id)::varchar(9)::bit(32)::integer - date_part('epoch', statement_timestamp()) / 65.536) <= 55
$$;

create or replace function basalt_guard.refuse_stamp(change_id uuid, run_id uuid, op text) returns void
language plpgsql as $$
begin
  if basalt_guard.is_valid_stamp(change_id, run_id, op) then
    perform basalt_guard.refuse_paused();
  elsif basalt_guard.is_valid_stamp(basalt_guard.new_id(), run_id, op) then
    perform basalt_guard.refuse('INVALID_ARGUMENT',
      'a change id must be a UUIDv7 from within an hour of the database''s clock; is this computer''s clock right?');
  end if;
  perform basalt_guard.refuse('INVALID_ARGUMENT', 'a stamp needs a change id, a run id and INSERT, UPDATE, DELETE or OTHER');
end
$$;

-- Partitions get their table's trigger by themselves, so a write need not look at each.
create or replace function basalt_guard.require_guarded_target(target oid) returns void
language plpgsql as $$
begin
  if pg_partition_root(target) is null or not basalt_guard.has_working_trigger(target) then
    perform basalt_guard.require_guarded(target);
  end if;
end
$$;

create or replace function basalt_guard.require_guarded(relation regclass) returns void
language sql as $$
  select basalt_guard.refuse('STATEMENT_REFUSED/NOT_ALLOWED',
    format('this write would reach %s, where changes are not recorded; run basalt init again to guard it', relation),
    jsonb_build_object('table', relation::text, 'unguarded', true))
  where not basalt_guard.is_guarded(relation)
$$;

-- For a write that no engine stamped. Without basalt.run, a connection is one run.
create or replace function basalt_guard.open_direct_change(op text) returns void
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
  perform basalt.stamp(basalt_guard.new_id(), run::uuid, intent, op, current_query(), versions => null);
end
$$;

create or replace function basalt_guard.addressed_change() returns setof basalt_guard.changes
language sql stable as $$
  select * from basalt_guard.changes c where c.ctid = nullif(current_setting('basalt.change', true), '')::tid
$$;

-- The change that this statement may add rows to. A statement that was not stamped gets a record
-- of its own, for which `op` is; a deferred trigger's rows join the last.
create or replace function basalt_guard.change_in_progress(op text) returns basalt_guard.filing
language plpgsql as $$
declare
  filed basalt_guard.filing;
begin
  select c.id, c.action_id, c.run_id, c.agent, c.op = 'REVERT' into filed from basalt_guard.addressed_change() c
  where case
    when c.op = 'REVERT' then basalt_guard.is_reverting()
    else c.action_id = basalt_guard.action_id() and (c.stamped or c.at = statement_timestamp() or pg_trigger_depth() > 1)
  end;
  if found then
    return filed;
  end if;
  perform basalt_guard.open_direct_change(op);
  return basalt_guard.change_in_progress(op);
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
