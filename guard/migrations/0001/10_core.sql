-- What agents may call.
create schema basalt;
-- All else. No role but the owner may use it.
create schema basalt_guard;

create table basalt_guard.install (
  only_row boolean primary key default true check (only_row),
  id uuid not null default gen_random_uuid(),
  hash_key bytea not null
    default sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())),
  -- Undo fires the application's triggers, which expect the application's search path.
  app_search_path text not null default 'public',
  installed_at timestamptz not null default now()
);
insert into basalt_guard.install default values;

create table basalt_guard.agents (
  -- Text in an index is of collation "C" throughout. A function that is given a row's key takes that collation
  -- for all of its parameters, and could then use no index of another.
  name text collate "C" primary key,
  role_name name not null unique,
  hold_over integer not null default 10 check (hold_over >= 0),
  refuse_over integer not null default 50 check (refuse_over >= 0),
  -- Unapproved rows an hour. Null means no budget.
  budget integer default 500 check (budget >= 0),
  -- Two sequences: how many unapproved rows were ever written, and how many of those no longer count.
  budget_spent regclass not null,
  budget_lapsed regclass not null,
  allowed_functions text[] not null default '{}',
  -- Saves the gate a look at table_policies.
  has_table_policies boolean not null default false,
  paused_at timestamptz,
  -- A removed agent keeps its row, so that the ledger still says who acted.
  removed_at timestamptz,
  created_at timestamptz not null default now()
);

-- From `lapses_at` on, an agent's first `spent` unapproved rows no longer count against its budget.
create table basalt_guard.budget_marks (
  agent text collate "C" not null,
  spent bigint not null,
  lapses_at timestamptz not null
);
create index budget_marks_by_time on basalt_guard.budget_marks (agent, lapses_at);

-- A regclass follows a rename, and is dumped by name. The id is also in the name of the table's trigger.
create table basalt_guard.guarded_tables (
  id integer generated always as identity primary key,
  relation regclass not null,
  -- What to call the table once it is dropped.
  name text not null,
  volatile_columns text[] not null default '{}'
);
create index guarded_tables_by_relation on basalt_guard.guarded_tables (relation);

-- A null threshold is the agent's own.
create table basalt_guard.table_policies (
  agent text collate "C" not null references basalt_guard.agents on delete cascade,
  table_id integer not null references basalt_guard.guarded_tables on delete cascade,
  always_hold boolean not null default false,
  never_delete boolean not null default false,
  hold_over integer check (hold_over >= 0),
  refuse_over integer check (refuse_over >= 0),
  primary key (agent, table_id)
);

create type basalt_guard.column_layout as (attnum smallint, name name, type oid, modifier integer);

-- The columns that a table had when an image was taken. A row never changes. Two may be alike,
-- because a unique index would make one writer wait for another.
create table basalt_guard.shapes (
  id integer generated always as identity primary key,
  table_id integer not null references basalt_guard.guarded_tables,
  columns text[] not null,
  types text[] not null,
  -- Without domains and modifiers.
  base_types text[] not null,
  key_positions integer[] not null,
  -- The rest holds only in the cluster that wrote it: a restore renumbers tables, types and columns.
  cluster_id bigint not null,
  relid oid not null,
  attnums smallint[] not null,
  key_attnums smallint[] not null,
  layout basalt_guard.column_layout[] not null
);
create index shapes_by_table on basalt_guard.shapes (table_id, id);

-- One statement that was applied, held or refused. Never updated once its transaction has committed.
-- This table and the next have no foreign keys: their checks would lock rows that all writers share.
create table basalt_guard.changes (
  id uuid primary key,
  run_id uuid not null,
  -- The transaction that applied it.
  action_id uuid,
  at timestamptz not null default clock_timestamp(),
  -- False when the statement did not come through an engine.
  stamped boolean not null default true,
  agent text collate "C" not null,
  op text not null,
  status text not null default 'APPLIED',
  intent text,
  statement text,
  params jsonb,
  approval_id uuid,
  allowance_id uuid,
  revert_id uuid,
  -- Only for records that have no row changes.
  tables text[],
  reason jsonb,
  duration_ms integer
);
create index changes_by_agent on basalt_guard.changes (agent, id);
create index changes_by_run on basalt_guard.changes (agent, run_id, id);

-- An image is the text of each column of the shape, under the settings of basalt.exact_text.
create table basalt_guard.row_changes (
  -- Drawn while the row is locked, so it orders one row's changes across transactions.
  seq bigint generated always as identity,
  change_id uuid not null,
  action_id uuid not null,
  -- From 1 up and unique in the action, so many rows cannot all have low ones. Null in an undo.
  position integer,
  table_id integer not null,
  shape_id integer not null,
  -- The xmin of the row as written.
  version xid,
  -- The run had not read the row.
  blind boolean not null default false,
  -- Row-level security may hide the row from the agent.
  concealed boolean not null default false,
  pruned boolean not null default false,
  op text not null,
  -- STATEMENT, CASCADE (by a foreign key) or TRIGGER.
  origin text not null,
  key text[] collate "C" not null,
  -- Only when an UPDATE changed the key.
  old_key text[] collate "C",
  before text[],
  after text[],
  primary key (change_id, seq)
);
create unique index row_changes_position on basalt_guard.row_changes (action_id, position) where position is not null;
create index row_changes_by_key on basalt_guard.row_changes (table_id, key, seq);

-- What the capture trigger needs to know about a table or partition.
create type basalt_guard.capture_facts as (
  table_id integer,
  -- The guarded table: this one, or the one that it is a partition of.
  root oid,
  shape_id integer,
  key_positions integer[],
  -- For each of the root's columns, its place in this partition's rows. Null when the order is the same.
  places integer[],
  row_security boolean,
  -- The operations that a foreign key may carry on to other rows.
  cascading text[],
  -- A guarded table that became a partition of another has two triggers. The root's records the row.
  superseded boolean,
  partition boolean,
  -- The key's place, if it is one column.
  key_position integer,
  -- The operations that need more than a record: see basalt_guard.check_row.
  checked text[]
);

-- The change record that a row is filed under.
create type basalt_guard.filing as (id uuid, action_id uuid, run_id uuid, agent text, reverting boolean);

-- Used only for its currval, which is private to a session and which an agent can neither read nor set.
create sequence basalt_guard.revert_token minvalue -9223372036854775808;

-- `key` is the whole image in a table with no key. An update does not assign the `spared` places.
create type basalt_guard.row_write as (shape_id integer, op text, key text[], image text[], spared integer[]);
