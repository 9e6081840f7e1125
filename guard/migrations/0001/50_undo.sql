-- An undo that was prepared for signing. Its plan may be narrowed until then, and never after.
create table basalt_guard.reverts (
  id uuid primary key references basalt_guard.requests on delete cascade,
  agent text collate "C" not null,
  intent text not null,
  scope text not null check (scope in ('CHANGE', 'RUN', 'TASK')),
  scope_id uuid not null,
  run_filter uuid[],
  table_filter integer[],
  -- Whose work it undoes. With more than `agent`, only the holder of the pass may see the lines.
  agents text[] not null,
  pass_hash bytea,
  -- The undo that this one undoes.
  undoes uuid,

  narrowing jsonb not null,
  -- The request signs the first digest. A narrowed plan needs its own digest signed as the choice.
  first_digest text not null,
  digest text not null,
  lines integer not null,
  restorable integer not null,
  batched boolean not null,
  -- Some line may be restored only if another is.
  linked boolean not null,
  -- The application's triggers write to the plan's tables, so it must apply in one transaction.
  indivisible boolean not null,
  overview jsonb not null,

  -- Sets of line numbers. A line is in force from its restore until that restore is undone.
  pending int4multirange not null,
  restored int4multirange not null,
  in_force int4multirange not null,
  change_id uuid,
  finished_at timestamptz,
  stale_at timestamptz
);

-- One row's way back. No foreign key: a preview writes lines for no revert, and rolls them back.
create table basalt_guard.revert_lines (
  revert_id uuid not null,
  line integer not null,
  table_id integer not null,
  shape_id integer not null,
  op text not null,
  -- Where the row is and will be, and what it holds and will hold. Null where there is no row.
  key text[] collate "C",
  target_key text[] collate "C",
  live text[],
  target text[],
  -- The only columns to restore, when the others keep what someone else wrote.
  own_places integer[],
  -- The columns that someone else changed.
  changed_places integer[],
  own_columns_possible boolean not null,
  cascaded boolean not null,
  by_trigger boolean not null,
  only_by_trigger boolean not null,
  concealed boolean not null,
  -- The row changes that it undoes, as two parallel arrays.
  change_ids uuid[] not null,
  seqs bigint[] not null,
  conflict text,
  sql_state text,
  primary key (revert_id, line)
);

create table basalt_guard.revert_batches (
  revert_id uuid not null references basalt_guard.reverts on delete cascade,
  batch integer not null,
  lines int4multirange not null,
  -- One REVERT change for each agent whose rows it wrote.
  change_ids uuid[] not null,
  primary key (revert_id, batch)
);

-- Which lines of a plan concern a change.
create table basalt_guard.reverted_changes (
  change_id uuid not null,
  revert_id uuid not null references basalt_guard.reverts on delete cascade,
  lines int4multirange not null,
  primary key (change_id, revert_id)
);
create index reverted_changes_by_revert on basalt_guard.reverted_changes (revert_id);

-- An undo meant to write one image and the application's triggers made it another (a new
-- updated_at, say). The next undo must not take that difference for a person's edit.
create table basalt_guard.revert_drift (
  revert_id uuid not null references basalt_guard.reverts on delete cascade,
  seq bigint not null,
  table_id integer not null,
  key text[] collate "C" not null,
  written text[] not null,
  meant text[] not null,
  primary key (revert_id, seq)
);
create index revert_drift_by_row on basalt_guard.revert_drift (table_id, key);

-- All that a scope did to one row, folded.
create type basalt_guard.undo_row as (
  first_key text[] collate "C",
  last_key text[] collate "C",
  before text[],
  after text[],
  shape_ids integer[],
  -- Each change starts from what the one before it left.
  unbroken boolean,
  undone boolean,
  pruned boolean,
  concealed boolean,
  cascaded boolean,
  by_trigger boolean,
  only_by_trigger boolean,
  change_ids uuid[],
  seqs bigint[]
);

-- What can be done for one row as it is now.
create type basalt_guard.undo_verdict as (
  conflict text,
  target_key text[] collate "C",
  target text[],
  own_places integer[],
  changed_places integer[],
  own_columns_possible boolean,
  -- Changes before this one stay.
  from_seq bigint
);

-- One write of a line. Null keys mean that there is no row before it, or none after.
create type basalt_guard.undo_step as (
  line integer,
  shape_id integer,
  key text[] collate "C",
  target_key text[] collate "C",
  target text[]
);

-- Where the row with the nth of some images lies, as its tableoid and ctid.
create type basalt_guard.located_row as (turn bigint, address text[]);

create type basalt_guard.undo_skip as (line integer, conflict text, sql_state text);

-- `dependent` may be restored only if `needed` is, which may be the row that caused its change.
create type basalt_guard.undo_need as (dependent integer, needed integer, is_cause boolean);
