-- Which changes an undo covers, and whose they may be.

-- A scope's runs, as far as they are these agents'.
create or replace function basalt_guard.undo_runs(scope text, scope_id uuid, agents text[])
returns table (agent text, run_id uuid) language sql stable as $$
  select t.agent, t.run_id from basalt_guard.task_runs(scope_id) t
  where scope = 'TASK' and t.agent = any (agents)
  union
  select a.name, scope_id from unnest(agents) a (name)
  where scope = 'RUN' and basalt_guard.has_run(a.name, scope_id)
$$;

-- The undo that a change belongs to. Any one change of an undo stands for all of its batches.
create or replace function basalt_guard.undo_of_change(change_id uuid) returns uuid
language sql stable as $$
  select c.revert_id from basalt_guard.changes c where c.id = change_id and c.op = 'REVERT'
$$;

-- An undo is no part of the run that it is filed under, or undoing the run twice would redo it.
create or replace function basalt_guard.undo_changes(scope text, scope_id uuid, agents text[])
returns setof basalt_guard.changes language sql stable as $$
  select c.* from basalt_guard.undo_runs(scope, scope_id, agents) r
  join basalt_guard.changes c on c.agent = r.agent and c.run_id = r.run_id
  where c.status = 'APPLIED' and c.op <> 'REVERT'
  union all
  select c.* from basalt_guard.changes c
  where scope = 'CHANGE' and c.agent = any (agents) and c.id = any (scope_id || array(
    select unnest(b.change_ids) from basalt_guard.revert_batches b
    where b.revert_id = basalt_guard.undo_of_change(scope_id)))
$$;

create or replace function basalt_guard.undo_scope_exists(scope text, scope_id uuid)
returns boolean language sql as $$
  select case when scope = 'CHANGE'
    then exists (select from basalt_guard.undo_changes(scope, scope_id, array[basalt_guard.current_agent()]))
      or basalt.changes(jsonb_build_object('change_id', scope_id), null, false, 1) -> 'reads' <> '[]'
    else exists (select from basalt_guard.undo_runs(scope, scope_id, array[basalt_guard.current_agent()])) end
$$;

create or replace function basalt_guard.undo_consent(scope text, scope_id uuid, agent text) returns text
language sql stable as $$
  select basalt_guard.keyed_hash(concat_ws(' ', scope, scope_id, current_date, agent), 'undo consent')
$$;

-- Only a caller who holds several agents' logins can collect these, and so undo across agents.
-- Null when the calling agent has no work in the scope.
create or replace function basalt.consent_to_revert(scope text, scope_id uuid) returns text
language sql security definer set search_path = pg_catalog, pg_temp set timezone = 'UTC' as $$
  select basalt_guard.undo_consent(scope, scope_id, agent)
  from basalt_guard.current_agent() agent
  where basalt_guard.undo_scope_exists(scope, scope_id)
$$;

create or replace function basalt.last_written_run() returns uuid
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select c.run_id from basalt_guard.changes c
  where c.agent = (select basalt_guard.current_agent()) and c.status = 'APPLIED' and c.op <> 'REVERT'
    and exists (select from basalt_guard.row_changes r where r.change_id = c.id)
  order by c.id desc limit 1
$$;

-- Checks `work` = {kind, id, runs, tables, consents} and starts a revert, not yet stored, from it.
create or replace function basalt_guard.undo_begin(work jsonb) returns basalt_guard.reverts
language plpgsql as $$
declare
  revert basalt_guard.reverts;
begin
  revert.id := basalt_guard.new_id();
  revert.agent := basalt_guard.current_agent();
  revert.scope := work ->> 'kind';
  revert.scope_id := (work ->> 'id')::uuid;
  revert.narrowing := '{}';
  if revert.scope is null or revert.scope not in ('CHANGE', 'RUN', 'TASK') or revert.scope_id is null then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'an undo needs a kind (CHANGE, RUN or TASK) and an id');
  elsif not basalt_guard.undo_scope_exists(revert.scope, revert.scope_id) then
    perform basalt_guard.refuse('NOT_FOUND/' || revert.scope, 'this agent has no such ' || lower(revert.scope));
  end if;
  revert.agents := revert.agent || array(
    select c.key from jsonb_each_text(work -> 'consents') c
    where c.key <> revert.agent and c.value = basalt_guard.undo_consent(revert.scope, revert.scope_id, c.key));
  revert.undoes := case when revert.scope = 'CHANGE' then basalt_guard.undo_of_change(revert.scope_id) end;

  if jsonb_typeof(work -> 'runs') = 'array' then
    revert.run_filter := basalt_guard.undo_run_filter(revert, work -> 'runs');
  end if;
  if jsonb_typeof(work -> 'tables') = 'array' then
    revert.table_filter := basalt_guard.undo_table_filter(revert, work -> 'tables');
  end if;
  return revert;
end
$$;

create or replace function basalt_guard.undo_run_filter(revert basalt_guard.reverts, runs jsonb) returns uuid[]
language plpgsql as $$
declare
  wanted constant uuid[] := array(select jsonb_array_elements_text(runs)::uuid);
  outside constant uuid[] := array(
    select unnest(wanted)
    except select r.run_id from basalt_guard.undo_runs(revert.scope, revert.scope_id, revert.agents) r);
begin
  if outside <> '{}' then
    perform basalt_guard.refuse('INVALID_ARGUMENT/SCOPE_FILTER',
      'not among this agent''s runs in the task: ' || array_to_string(outside, ', '));
  end if;
  return wanted;
end
$$;

create or replace function basalt_guard.undo_table_filter(revert basalt_guard.reverts, names jsonb) returns integer[]
language plpgsql as $$
declare
  table_ids integer[];
  outside text;
begin
  select array_agg(written.table_id), string_agg(wanted.name, ', ') filter (where written.table_id is null)
  into table_ids, outside
  from jsonb_array_elements_text(names) wanted (name)
  left join basalt_guard.undo_tables(basalt_guard.undo_change_ids(revert)) written
    on basalt_guard.table_name(written.table_id) = wanted.name;
  if outside is not null then
    perform basalt_guard.refuse('INVALID_ARGUMENT/SCOPE_FILTER',
      'not among the tables that this agent wrote in the scope: ' || outside);
  end if;
  return table_ids;
end
$$;

-- The scope's changes, less the runs that the agent or the person left out.
create or replace function basalt_guard.undo_change_ids(revert basalt_guard.reverts) returns uuid[]
language sql stable as $$
  select array(
    select c.id from basalt_guard.undo_changes(revert.scope, revert.scope_id, revert.agents) c
    where (revert.run_filter is null or c.run_id = any (revert.run_filter))
      and c.run_id not in (select jsonb_array_elements_text(revert.narrowing -> 'keepRuns')::uuid))
$$;

create or replace function basalt_guard.undo_tables(changes uuid[])
returns table (table_id integer, change_ids uuid[]) language sql stable as $$
  select written.table_id, array_agg(written.change_id)
  from (select distinct r.table_id, r.change_id from basalt_guard.row_changes r where r.change_id = any (changes)) written
  group by written.table_id
$$;

-- The row changes, by seq, that earlier undos have undone and that stay undone.
create or replace function basalt_guard.undone_seqs(changes uuid[]) returns int8multirange
language sql stable as $$
  select coalesce(range_agg(int8range(seq, seq + 1)), '{}')
  from (select distinct c.revert_id from basalt_guard.reverted_changes c where c.change_id = any (changes)) earlier,
    lateral (select r.in_force from basalt_guard.reverts r where r.id = earlier.revert_id and r.in_force <> '{}' offset 0) r,
    lateral (select l.seqs from basalt_guard.revert_lines l
      where l.revert_id = earlier.revert_id and l.line <@ r.in_force offset 0) l,
    unnest(l.seqs) seq
$$;

-- The change record of the undo that undid a change, wholly or in part, if that undo still stands.
create or replace function basalt_guard.reverted_by(change_id uuid) returns uuid
language sql stable as $$
  select r.change_id from basalt_guard.reverted_changes c
  join basalt_guard.reverts r on r.id = c.revert_id
  where c.change_id = reverted_by.change_id and c.lines && r.in_force
  order by r.id desc limit 1
$$;
