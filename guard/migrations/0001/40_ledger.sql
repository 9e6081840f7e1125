-- A run that only a direct connection used has no row here, and is its own task.
create table basalt_guard.runs (
  agent text collate "C" not null,
  id uuid not null,
  task_id uuid not null,
  intent text check (length(intent) <= 500),
  started_at timestamptz not null,
  primary key (agent, id)
);
create index runs_by_task on basalt_guard.runs (task_id);

-- How far each segment of an engine's spool has been delivered.
create table basalt_guard.spool_segments (
  agent text collate "C" not null,
  id uuid not null,
  delivered_bytes bigint not null default 0,
  created_at timestamptz not null default now(),
  primary key (agent, id)
);

-- The reads of one run within one second; a row for each read would cost more than the read.
-- Each line is a JSON array: id, rows, milliseconds, statement, parameters, tables.
create table basalt_guard.read_packs (
  agent text collate "C" not null,
  -- The nil id for reads that named no run.
  run_id uuid not null,
  first_id uuid not null,
  last_id uuid not null,
  reads integer not null check (reads between 1 and 1000),
  lines text not null,
  primary key (agent, last_id)
);
create index read_packs_by_run on basalt_guard.read_packs (agent, run_id, last_id) include (reads);

-- The reads, holds and refusals that concern a table, under each name by which a search may ask for it.
-- Applied writes are found by their rows.
create table basalt_guard.table_mentions (
  agent text collate "C" not null,
  name text collate "C" not null,
  -- Whether `id` is the last of a pack of reads, or that of a change.
  packed boolean not null,
  id uuid not null,
  primary key (agent, name, packed, id)
);
create index table_mentions_by_id on basalt_guard.table_mentions (id);

-- A streamed read is recorded before its first row leaves, so its totals come later.
create table basalt_guard.read_ends (
  agent text collate "C" not null,
  id uuid not null,
  rows bigint not null check (rows >= 0),
  duration_ms bigint not null check (duration_ms >= 0),
  primary key (agent, id)
);

-- Row versions as runs read them, newest first, each as: tab, table oid, key as JSON, =, xmin, ;
create table basalt_guard.version_batches (
  agent text collate "C" not null,
  run_id uuid not null,
  seq bigint generated always as identity,
  versions text not null,
  primary key (agent, run_id, seq)
);

-- The same, one to a row, for runs that write and have read much.
create table basalt_guard.version_index (
  agent text collate "C" not null,
  run_id uuid not null,
  row_hash bigint not null,
  seq bigint not null,
  version text not null
);
create index version_index_by_row on basalt_guard.version_index (agent, run_id, row_hash, seq);

-- The default compression would take a large part of a read's time.
do $$
begin
  alter table basalt_guard.read_packs alter lines set compression lz4;
  alter table basalt_guard.version_batches alter versions set compression lz4;
exception when feature_not_supported then
  null;
end $$;

-- A hash chain over each agent's records, built behind the writers.
create table basalt_guard.seals (
  agent text collate "C" not null,
  number bigint not null,
  sealed_at timestamptz not null,
  -- The next seal takes the records that this snapshot could not see.
  snapshot pg_snapshot not null,
  record_ids uuid[] not null,
  record_times timestamptz[] not null,
  record_digests bytea[] not null,
  -- Apart from the rest, since row values are pruned first.
  value_digests bytea[] not null,
  hash bytea not null,
  primary key (agent, number)
);

-- The transaction that stored a record, by which a seal finds it. BRIN costs a writer next to nothing.
alter table basalt_guard.changes add xact bigint not null default pg_current_xact_id()::text::bigint;
alter table basalt_guard.runs add xact bigint not null default pg_current_xact_id()::text::bigint;
alter table basalt_guard.read_packs add xact bigint not null default pg_current_xact_id()::text::bigint;
create index changes_by_xact on basalt_guard.changes using brin (xact) with (autosummarize);
create index runs_by_xact on basalt_guard.runs using brin (xact) with (autosummarize);
create index read_packs_by_xact on basalt_guard.read_packs using brin (xact) with (autosummarize);

create index changes_not_applied on basalt_guard.changes (agent, id) where status <> 'APPLIED';

-- What a run did in one minute, going by the time in its records' ids.
create table basalt_guard.run_tallies (
  agent text collate "C" not null,
  run_id uuid not null,
  minute timestamptz not null,
  reads bigint not null,
  writes bigint not null,
  undos bigint not null,
  holds bigint not null,
  refusals bigint not null,
  first_at timestamptz not null,
  last_at timestamptz not null,
  -- Of its writes, holds and refusals.
  ops text[],
  -- How many rows it wrote in each table.
  table_ids integer[],
  table_rows bigint[],
  primary key (agent, run_id, minute)
);
create index run_tallies_by_minute on basalt_guard.run_tallies (minute);

-- The same for all of an agent's runs. Here an undo is a write.
create table basalt_guard.agent_tallies (
  agent text collate "C" not null,
  minute timestamptz not null,
  reads bigint not null,
  writes bigint not null,
  holds bigint not null,
  refusals bigint not null,
  ops text[],
  -- Those whose rows were changed.
  table_ids integer[],
  primary key (agent, minute)
);

-- The tallies cover the records from before `minute` that the snapshot could see.
create table basalt_guard.tallied_to (
  agent text collate "C" primary key,
  minute timestamptz not null,
  snapshot pg_snapshot not null,
  cluster_id bigint not null
);

-- A stretch of time without its end, and the same in ids.
create type basalt_guard.span as (since timestamptz, until timestamptz, low uuid, high uuid);

-- Row values of an agent's changes up to this id have been pruned.
create table basalt_guard.pruned_to (
  agent text collate "C" primary key,
  change_id uuid not null
);

-- What a search of the ledger asks for; `low` and `high` are the open range of ids that is left.
create type basalt_guard.change_filter as (
  run_id uuid, change_id uuid, "table" text, key jsonb, ops text[], statuses text[],
  since timestamptz, until timestamptz, all_rows boolean, low uuid, high uuid);

create type basalt_guard.packed_read as (id uuid, run_id uuid, line text);
