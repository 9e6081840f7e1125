-- What `basalt init` and `basalt upgrade` keep for themselves.

create table basalt_guard.migrations (
  version integer primary key,
  -- Whether a program from before this migration must stop using the guard, and the reverse.
  breaking boolean not null,
  applied_at timestamptz not null default now()
);

-- The hash of the function definitions that were loaded last.
create table basalt_guard.loaded_functions (
  only_row boolean primary key default true check (only_row),
  fingerprint text not null
);

-- Choices that a later `basalt init` keeps, and that Postgres's privileges do not show.
create table basalt_guard.init_choices (
  agent text collate "C" primary key,
  -- Give the agent a row-level security policy on each of its tables.
  all_rows boolean not null,
  -- Columns that look like secrets and that the admin chose to show, as schema.table.column.
  shown_columns text[] not null
);

-- Setup codes that have been used. Each works once.
create table basalt_guard.setups (
  id uuid primary key,
  agent text collate "C" not null,
  used_at timestamptz not null default now()
);
