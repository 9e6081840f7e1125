-- Outside READ COMMITTED a query shows the catalogue as it was when the transaction began,
-- while a row, its indexes and its foreign keys are those of today.

create or replace function basalt_guard.refuse_stale_schema() returns void
language plpgsql stable as $$
begin
  raise serialization_failure using
    message = 'the table was altered after this transaction began', hint = 'Run the transaction again.';
end
$$;

-- A foreign key that the snapshot hides may be about to act, so the judge is asked to look for its traces.
create or replace function basalt_guard.check_old_snapshot(relid oid, before text[], after text[], sample json) returns void
language plpgsql as $$
declare
  columns constant basalt_guard.column_layout[] := (select t.layout from basalt_guard.layout_of(relid) t);
begin
  if array(select json_object_keys(sample)) <> array(select c.name::text collate "default" from unnest(columns) c) then
    perform basalt_guard.refuse_stale_schema();
  end if;
  if before is null or basalt_guard.is_reverting() then
    return;
  end if;
  -- A foreign key can refer only to the columns of a unique index.
  if after is null or basalt_guard.has_unseen_index(relid) or exists (
    select from pg_index i, unnest(columns) with ordinality c
    where i.indrelid = relid and i.indisunique and c.attnum = any (i.indkey) and before[c.ordinality] is distinct from after[c.ordinality]
  ) then
    perform basalt_guard.require_no_agent_objects('a write that may cascade');
    perform basalt_guard.queue_judge();
    update basalt_guard.actions a set may_cascade = true where a.id = basalt_guard.action_id() and not a.may_cascade;
  end if;
end
$$;

-- pg_indexes_size goes by today's indexes, and none is empty. It is asked last, so growth cannot hide one.
create or replace function basalt_guard.has_unseen_index(relid oid) returns boolean
language plpgsql as $$
declare
  sizes constant bigint[] := array(select pg_total_relation_size(i.indexrelid) from pg_index i where i.indrelid = relid);
begin
  return array_position(sizes, null) is not null or pg_indexes_size(relid) <> (select coalesce(sum(size), 0) from unnest(sizes) size);
end
$$;

-- A cascade updates or deletes. Where that happened to an unguarded table, nothing tells it from the work
-- of an application's trigger, so both are refused.
create or replace function basalt_guard.check_unseen_cascades() returns void
language sql as $$
  select basalt_guard.refuse('STATEMENT_REFUSED/NOT_ALLOWED',
    format('this transaction changed rows of %s, where changes are not recorded, and its snapshot could hide a foreign key '
      'that did so; run it as READ COMMITTED', relid::regclass),
    jsonb_build_object('table', relid::regclass::text, 'unguarded', true))
  from basalt_guard.unguarded_locks() relid
  where pg_stat_get_xact_tuples_updated(relid) + pg_stat_get_xact_tuples_deleted(relid) > 0
    or not current_setting('track_counts')::boolean or (select c.relkind = 'f' from pg_class c where c.oid = relid)
$$;
