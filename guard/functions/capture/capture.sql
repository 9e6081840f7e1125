-- The trigger on every guarded table. Its WHEN clause counts each row as it changes; the trigger itself,
-- which fires when the statement ends, records it.
--
-- These settings are local to the transaction. Forging one can fail a write or mislabel a row, and no more:
--   basalt.change     the address of the open change record
--   basalt.counted    rows changed so far
--   basalt.ceiling    the count at which to look at the limit again
--   basalt.pending    rows that the statement itself changed and that are not recorded yet
--   basalt.overtaken  the first position that a trigger's write took ahead of those
--   basalt.rows       rows recorded so far
--   basalt.deleted    whether any of them was a DELETE
--   basalt.reverting  the change id of the undo in progress

-- Stops a runaway statement near the limit, and not after its last row. It stops at twice the limit,
-- because a guarded table that became a partition of another has two triggers that each count.
create or replace function basalt_guard.count_row() returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  unchecked_rows constant integer := 20;
  counted integer;
begin
  if (current_setting('basalt.reverting', true) <> '') is true and basalt_guard.is_reverting() then
    return pg_trigger_depth() > 0;
  end if;
  counted := basalt_guard.set_counter('basalt.counted', basalt_guard.counter('basalt.counted') + 1);
  if counted > greatest(unchecked_rows, basalt_guard.counter('basalt.ceiling')) then
    perform basalt_guard.raise_ceiling(counted);
  end if;
  -- Only here does the depth tell a statement's own row from a cascaded one. Either way the trigger fires.
  return pg_trigger_depth() > 0
    or basalt_guard.set_counter('basalt.pending', basalt_guard.counter('basalt.pending') + 1) is not null;
end
$$;

create or replace function basalt_guard.raise_ceiling(counted integer) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  -- A missing intent is the first thing to report, and the run decides whether there is an allowance.
  if not exists (select from basalt_guard.change_in_progress()) then
    perform basalt_guard.open_direct_change(
      coalesce(upper(substring(current_query() from '(?i)[[:<:]](insert|update|delete)[[:>:]]')), 'OTHER'));
  end if;
  perform basalt_guard.set_counter('basalt.ceiling', 2 * basalt_guard.require_room((counted + 1) / 2));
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

-- All that the trigger needs to know, in one query. No row when there is no open change.
create or replace function basalt_guard.capture_context(guarded integer, relid oid, op text)
returns table (
  change_id uuid, run_id uuid, agent text, reverting boolean, stopped boolean, refuse_over integer,
  root oid, row_security boolean, shape_id integer, key_positions integer[], cascades boolean)
language sql stable as $$
  select c.id, c.run_id, c.agent, c.reverting, a.paused_at is not null or a.removed_at is not null, a.refuse_over,
    g.relation::oid, (select r.relrowsecurity from pg_class r where r.oid = g.relation), s.id, s.key_positions,
    exists (select from pg_trigger t where t.tgrelid = relid and t.tgfoid = any (basalt_guard.cascade_functions(op)))
  from basalt_guard.change_in_progress() c
  join basalt_guard.agents a on a.role_name = basalt_guard.agent_role()
  join basalt_guard.guarded_tables g on g.id = guarded
  left join lateral (
    select s.id, s.key_positions from basalt_guard.shapes s, basalt_guard.layout_of(g.relation) today
    where s.table_id = guarded and s.relid = g.relation and s.layout = today.layout and s.key_attnums = today.key_attnums
    order by s.id desc limit 1
  ) s on true
$$;

-- Plans are pinned to indexes because one made while the ledger was nearly empty would scan it ever after.
-- Messages are cut off because an agent can ask for plans to be printed, with the values in them.
create or replace function basalt_guard.capture() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' set client_min_messages = warning
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  context record;
  change basalt_guard.row_changes;
begin
  change.table_id := tg_argv[0]::integer;
  change.op := tg_op;
  change.origin := basalt_guard.next_origin();
  loop
    select * into context from basalt_guard.capture_context(change.table_id, tg_relid, tg_op);
    exit when context.shape_id is not null;
    if not found then
      perform basalt_guard.open_direct_change(tg_op);
    elsif (basalt_guard.current_shape(change.table_id)).id is null then
      perform basalt_guard.refuse_stale_schema();
    end if;
  end loop;
  -- Of a partition's two triggers, the one that it has from its root records the row.
  if (pg_partition_root(tg_relid) <> context.root) is true and basalt_guard.has_working_trigger(pg_partition_root(tg_relid)) then
    return null;
  end if;

  change.change_id := context.change_id;
  change.shape_id := context.shape_id;
  if tg_op <> 'INSERT' then
    change.before := basalt_guard.cells(concat(old));
  end if;
  if tg_op <> 'DELETE' then
    change.after := basalt_guard.cells(concat(new));
    change.version := new.xmin;
  end if;
  if current_setting('transaction_isolation') <> 'read committed' then
    perform basalt_guard.check_old_snapshot(change, tg_relid, row_to_json(coalesce(new, old)));
  end if;
  if tg_relid <> context.root then
    change := basalt_guard.in_root_order(change, tg_relid);
  end if;
  change.key := basalt_guard.pick(coalesce(change.after, change.before), context.key_positions);
  change.old_key := nullif(basalt_guard.pick(change.before, context.key_positions), change.key);
  if context.cascades or tg_op = 'DELETE' and tg_relid <> context.root then
    perform basalt_guard.check_cascades(change, tg_relid);
  end if;

  if not context.reverting then
    change.position := basalt_guard.admit(change, context.stopped, context.refuse_over);
    if tg_op <> 'INSERT' and change.origin <> 'TRIGGER' then
      change.blind := basalt_guard.check_read(change, context.agent, context.run_id, context.root, old.xmin);
    end if;
  end if;
  insert into basalt_guard.row_changes
    (change_id, action_id, position, table_id, shape_id, version, blind, concealed, op, origin, key, old_key, before, after)
  values (change.change_id, basalt_guard.action_id(), change.position, change.table_id, change.shape_id, change.version,
    coalesce(change.blind, false), context.row_security and basalt_guard.is_concealed(change, context.root),
    change.op, change.origin, change.key, change.old_key, change.before, change.after);
  if change.origin = 'TRIGGER' or basalt_guard.counter('basalt.overtaken') > 0 then
    perform basalt_guard.keep_order(change);
  end if;
  return null;
end
$$;

-- A statement's own rows are recorded first, then the rows of its foreign keys' cascades, at the same depth.
create or replace function basalt_guard.next_origin() returns text
language sql as $$
  select case
    when pg_trigger_depth() > 1 then 'TRIGGER'
    when basalt_guard.counter('basalt.pending') <= 0 then 'CASCADE'
    when basalt_guard.set_counter('basalt.pending', basalt_guard.counter('basalt.pending') - 1) is not null then 'STATEMENT'
  end
$$;

-- A partition may have its columns in another order than the table that it belongs to.
create or replace function basalt_guard.in_root_order(change basalt_guard.row_changes, partition oid)
returns basalt_guard.row_changes language plpgsql stable as $$
declare
  names constant text[] := array(select l.name::text from basalt_guard.layout_of(partition) p, unnest(p.layout) l);
  places constant integer[] := array(
    select array_position(names, name) from basalt_guard.shapes s, unnest(s.columns) name where s.id = change.shape_id);
begin
  change.before := basalt_guard.pick(change.before, places);
  change.after := basalt_guard.pick(change.after, places);
  return change;
end
$$;

-- An application trigger that fires for a statement's first row can change its second row again before
-- the statement's own change to it is recorded. Such records are moved behind the one that came first.
create or replace function basalt_guard.keep_order(change basalt_guard.row_changes) returns void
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
    where r.table_id = change.table_id and r.key = change.key and r.change_id = change.change_id
      and r.position >= overtaken and r.origin = 'TRIGGER'
    order by r.seq
  loop
    following := following or early.before is not distinct from change.after;
    if following then
      update basalt_guard.row_changes r set seq = default where r.change_id = early.change_id and r.seq = early.seq;
    end if;
  end loop;
  if not waiting then
    perform basalt_guard.set_counter('basalt.overtaken', 0);
  end if;
end
$$;
