-- What the capture trigger checks before it records a row.

-- Returns whether the row is concealed. It has no position in an undo, which no limit or policy binds.
create or replace function basalt_guard.check_row(change basalt_guard.row_changes, facts basalt_guard.capture_facts, relid oid)
returns boolean language plpgsql as $$
begin
  if change.op = any (facts.cascading) then
    perform basalt_guard.check_cascades(change, relid);
  end if;
  if change.position is not null then
    perform basalt_guard.admit(change);
  end if;
  return facts.row_security and basalt_guard.is_concealed(change, facts.root);
end
$$;

create or replace function basalt_guard.admit(change basalt_guard.row_changes) returns void
language plpgsql as $$
begin
  -- This only makes the refusal come with the statement. The gate enforces the limit.
  if change.position not between 1 and greatest(basalt_guard.unchecked_rows(), basalt_guard.counter('basalt.ceiling') / 2) then
    perform basalt_guard.set_counter('basalt.ceiling', 2 * basalt_guard.require_room(change.position));
  end if;
  if cardinality(change.key) = 0 and change.origin = 'STATEMENT' then
    perform basalt_guard.refuse_table('NO_PRIMARY_KEY', '%s has no primary key, so its rows cannot be told apart', change.table_id);
  end if;
  if change.op = 'DELETE' then
    perform basalt_guard.set_counter('basalt.deleted', 1);
    if exists (
      select from basalt_guard.table_policies p join basalt_guard.agents a on a.name = p.agent
      where a.role_name = basalt_guard.agent_role() and p.table_id = change.table_id and p.never_delete
    ) then
      perform basalt_guard.refuse_table('NOT_ALLOWED', 'this agent may never delete from %s', change.table_id);
    end if;
  end if;
end
$$;

create or replace function basalt_guard.refuse_table(reason text, message text, table_id integer) returns void
language sql as $$
  select basalt_guard.refuse('STATEMENT_REFUSED/' || reason, format(message, name), jsonb_build_object('table', name))
  from basalt_guard.table_name(table_id) name
$$;

-- Whether the run has read the row, which was at `version`. Refuses the write if someone else changed it since.
create or replace function basalt_guard.was_read(change basalt_guard.row_changes, filed basalt_guard.filing, root oid, version xid)
returns boolean language plpgsql as $$
declare
  seen constant text := basalt_guard.read_version(filed.agent, filed.run_id, root, change.old_key);
begin
  if seen <> version::text then
    perform basalt_guard.check_read(change, filed.agent, filed.run_id, root, version, seen);
  end if;
  return seen is not null;
end
$$;

create or replace function basalt_guard.check_read(
  change basalt_guard.row_changes, agent text, run_id uuid, root oid, version xid, seen text
) returns void language plpgsql as $$
#variable_conflict use_variable
declare
  key constant text[] := change.old_key;
  undone text[] := '{}'::text[];
begin
  while (seen <> version::text) is true and basalt_guard.was_rolled_back(seen::xid) loop
    undone := undone || seen;
    seen := basalt_guard.read_version(agent, run_id, root, key, undone);
  end loop;
  if seen is null or seen = version::text then
    return;
  end if;
  -- The run's own last write is no news to it. A held write is judged by the rows that were signed.
  if not exists (
    select from (
      select r.change_id, r.version from basalt_guard.row_changes r
      where r.table_id = change.table_id and r.key = key order by r.seq desc limit 1
    ) latest join basalt_guard.changes c on c.id = latest.change_id
    where latest.version = version and c.agent = agent and c.run_id = run_id
  ) and not basalt_guard.is_applying() then
    perform basalt_guard.refuse('STALE_READ',
      format('a row of %s changed after this run read it', basalt_guard.table_name(change.table_id)),
      jsonb_build_object('table', basalt_guard.table_name(change.table_id),
        'key', basalt_guard.show_key(change.shape_id, key, basalt_guard.is_concealed(change, root))));
  end if;
end
$$;

-- A run can read a row as its own transaction wrote it, and then have that transaction held or rolled back.
create or replace function basalt_guard.was_rolled_back(version xid) returns boolean
language sql stable as $$
  select coalesce(case when full_id >= 3 then pg_xact_status(full_id::text::xid8) = 'aborted' end, false)
  from (select pg_snapshot_xmax(pg_current_snapshot())::text::bigint - 1) newest (id),
    lateral (select newest.id - ((newest.id - version::text::bigint) & 4294967295)) widened (full_id)
$$;

-- Runs before the foreign keys act, so a key that was added after `init` cannot change rows unrecorded.
create or replace function basalt_guard.check_cascades(change basalt_guard.row_changes, relid oid) returns void
language plpgsql stable as $$
declare
  child oid;
begin
  for child in
    select t.tgconstrrelid from pg_trigger t where t.tgrelid = relid and case
      when change.op = 'UPDATE' then t.tgfoid = any (basalt_guard.cascade_functions('UPDATE')) and exists (
        select from pg_constraint k
        join pg_attribute a on a.attrelid = k.confrelid and a.attnum = any (k.confkey)
        join basalt_guard.shapes s on s.id = change.shape_id, array_position(s.columns, a.attname::text collate "default") place
        where k.oid = t.tgconstraint and change.before[place] is distinct from change.after[place])
      -- A row that moves to another partition looks deleted here, and updated to a foreign key.
      else t.tgfoid = any (basalt_guard.cascade_functions('DELETE'))
        or t.tgfoid = any (basalt_guard.cascade_functions('UPDATE')) and pg_partition_root(relid) is not null
    end
  loop
    perform basalt_guard.require_guarded(child);
    -- Postgres runs a cascade, and the triggers that it fires, as the table's owner but on the agent's search path.
    -- Looking for triggers visits every partition, and looking for objects every grant to the agent.
    if (pg_partition_root(child) is null or basalt_guard.agent_object() is not null)
      and exists (select from basalt_guard.application_triggers(child))
    then
      perform basalt_guard.require_no_agent_objects(format('a cascade into %s', child::regclass));
    end if;
  end loop;
end
$$;
