-- The keys of the people who may approve, for every agent of this database.
create table basalt_guard.keys (
  id uuid primary key default gen_random_uuid(),
  kind text not null check (kind in ('PASSKEY', 'TERMINAL')),
  label text not null check (length(label) between 1 and 100),
  credential_id bytea not null unique check (length(credential_id) between 16 and 1023),
  algorithm text not null check (algorithm in ('ES256', 'RS256')),
  -- ES256: an uncompressed point. RS256: the modulus, big-endian.
  public_key bytea not null,
  rsa_exponent integer check ((rsa_exponent is not null) = (algorithm = 'RS256')),
  origin text not null,
  rp_id text not null,
  first_counter bigint not null,
  created_at timestamptz not null default now(),
  -- A removed key stays, so that what it signed can still be checked.
  removed_at timestamptz
);

-- WebAuthn assertions that the guard verified, kept whole so that anyone can verify them again.
create table basalt_guard.signatures (
  -- The SHA-256 of the key's id and the signed bytes. One touch may be delivered once per agent.
  id bytea primary key,
  key_id uuid not null references basalt_guard.keys,
  digests bytea[] not null,
  choice text,
  authenticator_data bytea not null,
  client_data bytea not null,
  signature bytea not null,
  -- Kept here and not on the key, so that approving never waits for a lock on the key.
  counter bigint not null,
  received_at timestamptz not null default clock_timestamp()
);
create unique index signatures_counter on basalt_guard.signatures (key_id, counter) where counter > 0;
create index signatures_latest on basalt_guard.signatures (key_id, received_at);

-- Everything that a person is asked to sign. A hold, an undo or an allowance has its request's id.
create table basalt_guard.requests (
  id uuid primary key,
  purpose text collate "C" not null check (purpose in ('HOLD', 'UNDO', 'ALLOWANCE', 'SIGN_IN')),
  agent text collate "C" not null,
  subject_hash bytea not null,
  digest bytea not null,
  created_at timestamptz not null default clock_timestamp(),
  expires_at timestamptz not null,
  -- The engine derives a link's secret from the seed and its login, so no secret is stored.
  link_seed uuid not null default gen_random_uuid(),
  reset_link_seed uuid,
  signature_id bytea references basalt_guard.signatures,
  signed_at timestamptz,
  choice text,
  spent_at timestamptz,
  rejected_at timestamptz,
  note text,
  check ((signature_id is null) = (signed_at is null)),
  check (spent_at is null or (signature_id is not null and rejected_at is null))
);
create index requests_open on basalt_guard.requests (agent, purpose, expires_at)
  where spent_at is null and rejected_at is null;
create index requests_signed on basalt_guard.requests (agent, id) where signature_id is not null;
create index requests_by_signature on basalt_guard.requests (signature_id) where signature_id is not null;

-- Carries a new passkey from the page, which has an agent's login, to the admin's waiting command.
create table basalt_guard.enrolments (
  id uuid primary key default gen_random_uuid(),
  secret_hash bytea not null,
  options jsonb not null,
  expires_at timestamptz not null,
  state text not null default 'OPEN' check (state in ('OPEN', 'OFFERED', 'ADMITTED', 'REFUSED')),
  label text,
  credential jsonb
);
