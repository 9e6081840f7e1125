-- Which requests were announced to which webhook or Slack channel.
create table basalt_guard.notices (
  request_id uuid references basalt_guard.requests on delete cascade,
  -- The SHA-256 of the address, which is a secret.
  destination bytea check (length(destination) = 32),
  attempts integer not null default 1,
  -- Null once it is delivered.
  due_at timestamptz,
  primary key (request_id, destination)
);
