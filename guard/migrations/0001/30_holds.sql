-- A write that waits for a person. Its intent and statement are in `changes`, under the same id.
create table basalt_guard.holds (
  id uuid primary key references basalt_guard.requests on delete cascade,
  agent text collate "C" not null,
  run_id uuid not null,
  rows integer not null,
  -- The signed effect, as the gate wrote it. Pruning removes its `lines`.
  effect jsonb not null,
  effect_digest text collate "C" not null,
  -- The engine's: how to apply the write, and how to know it when it is sent again.
  method text not null check (method in ('RERUN', 'REPLAY')),
  write_key text collate "C",
  engine jsonb,
  -- The first change that applied it.
  change_id uuid,
  -- When it was applied or given up.
  closed_at timestamptz
);
create index holds_by_run on basalt_guard.holds (agent, run_id, id);
-- Each names its own column in its condition, so that a plan made for an empty table cannot take one for the other.
create index holds_by_write on basalt_guard.holds (agent, write_key) where closed_at is null and write_key is not null;
create index holds_by_effect on basalt_guard.holds (agent, effect_digest) where closed_at is null and effect_digest is not null;

-- Lets one run change up to `max_rows` rows of the named tables with no further approval.
create table basalt_guard.allowances (
  id uuid primary key references basalt_guard.requests on delete cascade,
  agent text collate "C" not null,
  run_id uuid not null,
  intent text not null,
  table_ids integer[] not null,
  max_rows integer not null check (max_rows > 0),
  used_rows integer not null default 0 check (used_rows <= max_rows),
  ended_at timestamptz
);
create index allowances_by_run on basalt_guard.allowances (agent, run_id) where ended_at is null;

-- What the guard knows about a transaction that is more than a small write. An agent can forge any
-- setting, but it cannot write here.
create table basalt_guard.actions (
  id uuid primary key,
  at timestamptz not null default now(),
  allowance_id uuid,
  hold_id uuid,
  hold_spent boolean not null default false,
  -- The effect that a trial must repeat.
  trial jsonb,
  -- Whether the judge is queued, and what it saw when it last put the judgement off.
  waiting boolean not null default false,
  seen_position integer,
  seen_at timestamptz,
  passed_rows integer not null default 0,
  -- A foreign key that the snapshot hides could have acted.
  may_cascade boolean not null default false
);

-- A trigger needs its function to exist. The bodies are in guard/functions/gate.
create function basalt_guard.gate() returns trigger language plpgsql as 'begin raise exception ''the guard is half installed''; end';
create function basalt_guard.judge_when_settled() returns trigger language plpgsql as 'begin raise exception ''the guard is half installed''; end';

create constraint trigger gate after insert on basalt_guard.row_changes
  deferrable initially deferred for each row when (new.position is not null)
  execute function basalt_guard.gate();
alter table basalt_guard.row_changes enable always trigger gate;

create constraint trigger judge after insert or update of waiting on basalt_guard.actions
  deferrable initially deferred for each row when (new.waiting)
  execute function basalt_guard.judge_when_settled();
alter table basalt_guard.actions enable always trigger judge;
