-- The trigger on every guarded table. Its WHEN clause counts each row as it changes; the trigger itself,
-- which fires when the statement ends, records it.
--
-- These settings are local to the transaction. Forging one can fail a write or mislabel a row, and no more:
--   basalt.change     the address of the open change record
--   basalt.cascaded   rows that foreign keys and triggers have changed so far
--   basalt.ceiling    the count at which to look at the limit again
--   basalt.pending    rows that the statement itself changed and that are not recorded yet
--   basalt.leaving    the partitioned table that the last of those rows was deleted from
--   basalt.overtaken  the first position that a trigger's write took ahead of those
--   basalt.rows       rows recorded so far
--   basalt.deleted    whether any of them was a DELETE
--   basalt.capturing  the trigger that is running; set just before it is read
--   basalt.reverting  the change id of the undo in progress, which basalt.revert_token proves

-- Stops a runaway statement near the limit, and not after its last row. It stops at twice the limit,
-- because a guarded table that became a partition of another has two triggers that each count.
create or replace function basalt_guard.count_row() returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  unchecked_rows constant integer := 20;
begin
  -- Only here does the depth tell a statement's own row from a cascaded one.
  if pg_trigger_depth() > 0 then
    return basalt_guard.add_one('basalt.cascaded') <= unchecked_rows or basalt_guard.check_count();
  end if;
  return not basalt_guard.is_reverting() and (basalt_guard.add_one('basalt.pending') <= unchecked_rows or basalt_guard.check_count());
end
$$;

-- True, unless it refuses.
create or replace function basalt_guard.check_count() returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  counted constant integer := greatest(basalt_guard.counter('basalt.pending'), basalt_guard.counter('basalt.cascaded'));
begin
  if counted <= basalt_guard.counter('basalt.ceiling') or basalt_guard.is_reverting() then
    return true;
  end if;
  -- A missing intent is the first thing to report, and the run decides whether there is an allowance.
  if not exists (select from basalt_guard.change_in_progress()) then
    perform basalt_guard.open_direct_change(
      coalesce(upper(substring(current_query() from '(?i)[[:<:]](insert|update|delete)[[:>:]]')), 'OTHER'));
  end if;
  return basalt_guard.set_counter('basalt.ceiling', 2 * basalt_guard.require_room((counted + 1) / 2)) > 0;
end
$$;

-- Returns the most rows that this transaction could be allowed. The judge applies each table's own limit.
create or replace function basalt_guard.require_room(row_count integer) returns integer
language plpgsql stable as $$
declare
  ceiling integer;
begin
  select least(1000000000, greatest(
    a.refuse_over + (
      select coalesce(sum(p.refuse_over), 0) from basalt_guard.table_policies p
      where p.agent = a.name and p.refuse_over > a.refuse_over),
    (select l.max_rows - l.used_rows + t.passed_rows from basalt_guard.actions t
      join basalt_guard.allowances l on l.id = t.allowance_id where t.id = basalt_guard.action_id())))
  into ceiling from basalt_guard.agents a where a.role_name = basalt_guard.agent_role();
  if (row_count between 1 and ceiling) is not true then
    perform basalt_guard.refuse_size(ceiling, null);
  end if;
  return ceiling;
end
$$;

create or replace function basalt_guard.refuse_size(max_rows integer, table_name text) returns void
language sql as $$
  select basalt_guard.refuse('ROW_LIMIT_EXCEEDED',
    format('one transaction may change at most %s%s, cascades included',
      basalt_guard.count_of(max_rows, 'row'), ' of ' || table_name),
    jsonb_build_object('limit', max_rows, 'table', table_name))
$$;

-- Plans are pinned to indexes because one made while the ledger was nearly empty would scan it ever after.
-- The other settings are those of basalt.exact_text.
create or replace function basalt_guard.capture() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C'
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  facts basalt_guard.capture_facts;
  change basalt_guard.row_changes;
  old_version xid;
begin
  change.op := tg_op;
  change.origin := basalt_guard.next_origin();
  if tg_op <> 'INSERT' then
    change.before := basalt_guard.cells(concat(old));
    old_version := old.xmin;
  end if;
  if tg_op <> 'DELETE' then
    change.after := basalt_guard.cells(concat(new));
    change.version := new.xmin;
  end if;
  if current_setting('transaction_isolation') <> 'read committed' then
    perform basalt_guard.check_old_snapshot(change, tg_relid, row_to_json(coalesce(new, old)));
  elsif set_config('basalt.capturing', concat(tg_argv[0], ' ', tg_relid), true) <> '' then
    -- Worked out when it is planned, and planned again when the table changes: see facts.sql.
    facts := case
      when tg_relid = basalt_guard.planned_relation() and coalesce(pg_partition_root(tg_relid), tg_relid) = basalt_guard.planned_root()
      then basalt_guard.planned_facts() end;
  end if;
  if facts.table_id is distinct from tg_argv[0]::integer then
    facts := basalt_guard.find_facts(tg_argv[0]::integer, tg_relid);
  end if;
  if facts.root <> tg_relid and change.origin = 'STATEMENT' then
    perform basalt_guard.discount_move(facts.table_id, tg_op);
  end if;
  if not facts.superseded then
    perform basalt_guard.record_row(change, facts, tg_relid, old_version);
  end if;
  return null;
end
$$;

create or replace function basalt_guard.record_row(
  change basalt_guard.row_changes, facts basalt_guard.capture_facts, relid oid, old_version xid
) returns void language plpgsql as $$
declare
  filed record;
  seen text;
begin
  select * into filed from basalt_guard.change_in_progress();
  if not found then
    perform basalt_guard.open_direct_change(change.op);
    select * into filed from basalt_guard.change_in_progress();
  end if;
  if facts.places is not null then
    change.before := basalt_guard.pick(change.before, facts.places);
    change.after := basalt_guard.pick(change.after, facts.places);
  end if;
  change.table_id := facts.table_id;
  change.shape_id := facts.shape_id;
  change.key := basalt_guard.pick(coalesce(change.after, change.before), facts.key_positions);
  change.old_key := nullif(basalt_guard.pick(change.before, facts.key_positions), change.key);
  if change.op = any (facts.cascading) then
    perform basalt_guard.check_cascades(change, relid);
  end if;
  if not filed.reverting then
    change.position := basalt_guard.admit(change);
  end if;
  change.blind := false;
  if not filed.reverting and change.op <> 'INSERT' and change.origin <> 'TRIGGER' then
    seen := basalt_guard.read_version(
      filed.agent, filed.run_id, facts.root, coalesce(change.old_key, change.key), current_setting('basalt.versions', true));
    change.blind := seen is null;
    if seen <> old_version::text then
      perform basalt_guard.check_read(change, filed.agent, filed.run_id, facts.root, old_version, seen);
    end if;
  end if;
  change.concealed := facts.row_security and basalt_guard.is_concealed(change, facts.root);
  insert into basalt_guard.row_changes
    (change_id, action_id, position, table_id, shape_id, version, blind, concealed, op, origin, key, old_key, before, after)
  values (filed.id, filed.action_id, change.position, change.table_id, change.shape_id, change.version, change.blind,
    change.concealed, change.op, change.origin, change.key, change.old_key, change.before, change.after);
  if change.origin = 'TRIGGER' or current_setting('basalt.overtaken', true) <> '' then
    perform basalt_guard.keep_order(change, filed.id);
  end if;
end
$$;

-- A statement's own rows are recorded first, then the rows of its foreign keys' cascades, at the same depth.
create or replace function basalt_guard.next_origin() returns text
language sql as $$
  select case
    when pg_trigger_depth() > 1 then 'TRIGGER'
    when basalt_guard.counter('basalt.pending') <= 0 then 'CASCADE'
    when set_config('basalt.pending', (basalt_guard.counter('basalt.pending') - 1)::text, true) <> '' then 'STATEMENT'
  end
$$;

-- A row that moves to another partition is a DELETE and then an INSERT. From Postgres 15 on it passes
-- the WHEN clause a third time, which would make the statement's first cascaded row look like its own.
create or replace function basalt_guard.discount_move(table_id integer, op text) returns void
language plpgsql as $$
declare
  pending constant integer := basalt_guard.counter('basalt.pending');
begin
  if op = 'INSERT' and basalt_guard.counter('basalt.leaving') = table_id and current_setting('server_version_num')::integer >= 150000 then
    perform basalt_guard.set_counter('basalt.pending', greatest(pending - 1, 0));
  end if;
  perform basalt_guard.set_counter('basalt.leaving', case when op = 'DELETE' and pending > 0 then table_id else 0 end);
end
$$;

-- An application trigger that fires for a statement's first row can change its second row again before
-- the statement's own change to it is recorded. Such records are moved behind the one that came first.
create or replace function basalt_guard.keep_order(change basalt_guard.row_changes, filed_under uuid) returns void
language plpgsql as $$
declare
  overtaken constant integer := basalt_guard.counter('basalt.overtaken');
  waiting constant boolean := basalt_guard.counter('basalt.pending') > 0;
  early record;
  following boolean := false;
begin
  if change.origin = 'TRIGGER' then
    if waiting and overtaken = 0 then
      perform basalt_guard.set_counter('basalt.overtaken', change.position);
    end if;
    return;
  end if;
  for early in
    select r.change_id, r.seq, r.before from basalt_guard.row_changes r
    where r.table_id = change.table_id and r.key = change.key and r.change_id = filed_under
      and r.position >= overtaken and r.origin = 'TRIGGER'
    order by r.seq
  loop
    following := following or early.before is not distinct from change.after;
    if following then
      update basalt_guard.row_changes r set seq = default where r.change_id = early.change_id and r.seq = early.seq;
    end if;
  end loop;
  if not waiting then
    perform set_config('basalt.overtaken', '', true);
  end if;
end
$$;
