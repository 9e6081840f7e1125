-- The life of a request: opened, signed or rejected, then spent.

create or replace function basalt_guard.subject_hash(subject jsonb) returns bytea
language sql stable strict set search_path = pg_catalog, pg_temp as $$
  select sha256(convert_to(subject::text, 'UTF8'))
$$;

-- `subject` is everything that the signature stands for, and must not change afterwards.
create or replace function basalt_guard.open_request(
  id uuid, purpose text, agent text, subject jsonb, expires_at timestamptz
) returns void language sql set search_path = pg_catalog, pg_temp as $$
  insert into basalt_guard.requests (id, purpose, agent, subject_hash, digest, expires_at)
  select id, purpose, agent, subject_hash,
    sha256(convert_to(concat_ws(E'\n', 'basalt-request.1', purpose, (select i.id from basalt_guard.install i),
      id, agent, encode(subject_hash, 'hex'), (extract(epoch from expires_at) * 1000000)::bigint), 'UTF8')),
    expires_at
  from basalt_guard.subject_hash(subject) subject_hash
$$;

-- A signed undo or sign-in outlives the time that there was to sign it; a hold or an allowance does not.
create or replace function basalt_guard.request_status(request basalt_guard.requests) returns text
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  signed boolean;
begin
  if request.spent_at is not null then
    return 'SPENT';
  elsif request.rejected_at is not null then
    return 'REJECTED';
  end if;
  signed := request.signature_id is not null and exists (
    select from basalt_guard.signatures s join basalt_guard.keys k on k.id = s.key_id
    where s.id = request.signature_id and k.removed_at is null);
  if request.expires_at <= clock_timestamp() and not (signed and request.purpose in ('UNDO', 'SIGN_IN')) then
    return 'EXPIRED';
  end if;
  return case when signed then 'SIGNED' else 'PENDING' end;
end
$$;

create or replace function basalt_guard.signer_label(id uuid) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
  select k.label
  from basalt_guard.requests r
  join basalt_guard.signatures s on s.id = r.signature_id
  join basalt_guard.keys k on k.id = s.key_id
  where r.id = signer_label.id
$$;

create or replace function basalt_guard.request_json(id uuid) returns jsonb
language sql set search_path = pg_catalog, pg_temp as $$
  select jsonb_build_object(
    'id', r.id, 'purpose', r.purpose, 'status', basalt_guard.request_status(r),
    'createdAt', r.created_at, 'expiresAt', r.expires_at,
    'signedAt', r.signed_at, 'signedBy', basalt_guard.signer_label(r.id), 'choice', r.choice,
    'rejectedAt', r.rejected_at, 'note', r.note,
    'hasKey', exists (select from basalt_guard.keys k where k.removed_at is null),
    'linkSeed', r.link_seed, 'resetLinkSeed', r.reset_link_seed)
  from basalt_guard.requests r where r.id = request_json.id
$$;

-- Another agent's request reads exactly like one that does not exist. A null purpose means any.
create or replace function basalt_guard.own_request(id uuid, purpose text) returns basalt_guard.requests
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  request basalt_guard.requests;
begin
  select * into request from basalt_guard.requests r
  where r.id = own_request.id and r.agent = basalt_guard.current_agent()
    and r.purpose = coalesce(own_request.purpose, r.purpose);
  if not found and purpose = 'UNDO' then
    perform basalt_guard.refuse('NOT_FOUND/REVERT', 'this agent has no such undo', jsonb_build_object('id', id));
  elsif not found then
    perform basalt_guard.refuse('NOT_FOUND/APPROVAL', 'this agent has no such approval', jsonb_build_object('id', id));
  end if;
  return request;
end
$$;

create or replace function basalt_guard.lock_request(id uuid, purpose text) returns basalt_guard.requests
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  perform from basalt_guard.requests r
  where r.id = lock_request.id and r.agent = basalt_guard.current_agent() for no key update;
  return basalt_guard.own_request(id, purpose);
end
$$;

-- Raises the error for a request whose status is not the one that the caller needs.
create or replace function basalt_guard.refuse_request(request basalt_guard.requests, status text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  state constant text := case when status = 'PENDING' and request.signature_id is not null then 'REVOKED' else status end;
begin
  perform basalt_guard.refuse(
    case when request.purpose = 'UNDO' then c.undo_cause else c.approval_cause end,
    case when request.purpose = 'UNDO' then 'the undo ' else 'the approval ' end || c.message,
    jsonb_strip_nulls(jsonb_build_object('id', request.id, 'note', request.note)))
  from (values
    ('PENDING', 'APPROVAL_INVALID/NOT_SIGNED', 'REVERT_INVALID/PLAN_NOT_SIGNED', 'is not signed yet'),
    ('REVOKED', 'APPROVAL_INVALID/PASSKEY_REVOKED', 'REVERT_INVALID/PASSKEY_REVOKED', 'was signed by a key that has been removed'),
    ('SIGNED', 'APPROVAL_INVALID/ALREADY_USED', 'REVERT_INVALID/PLAN_FINISHED', 'is already signed'),
    ('SPENT', 'APPROVAL_INVALID/ALREADY_USED', 'REVERT_INVALID/PLAN_FINISHED', 'was already applied'),
    ('REJECTED', 'APPROVAL_INVALID/REJECTED', 'REVERT_INVALID/REJECTED', 'was rejected'),
    ('EXPIRED', 'APPROVAL_EXPIRED', 'REVERT_EXPIRED/NOT_SIGNED', 'has expired')
  ) c (for_state, approval_cause, undo_cause, message)
  where c.for_state = state;
  raise exception 'request % has the unknown status %', request.id, status;
end
$$;

-- An old snapshot hides a rejection or a removed key, but locking a row that changed since it fails.
-- The locks are rolled back at once, or an agent could keep a stolen key from being removed.
create or replace function basalt_guard.require_fresh_signature(id uuid) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  perform from basalt_guard.requests r
  join basalt_guard.signatures s on s.id = r.signature_id
  join basalt_guard.keys k on k.id = s.key_id
  where r.id = require_fresh_signature.id for share of r, k;
  raise sqlstate 'BS0FF';
exception when sqlstate 'BS0FF' then
  return;
end
$$;

create or replace function basalt_guard.require_signed(id uuid, purpose text) returns basalt_guard.requests
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  request constant basalt_guard.requests := basalt_guard.own_request(id, purpose);
  status constant text := basalt_guard.request_status(request);
begin
  if status <> 'SIGNED' then
    perform basalt_guard.refuse_request(request, status);
  end if;
  if current_setting('transaction_isolation') <> 'read committed' then
    perform basalt_guard.require_fresh_signature(id);
  end if;
  return request;
end
$$;

create or replace function basalt_guard.spend_request(id uuid, purpose text) returns basalt_guard.requests
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  request basalt_guard.requests;
begin
  perform basalt_guard.lock_request(id, purpose);
  perform basalt_guard.require_signed(id, purpose);
  update basalt_guard.requests r set spent_at = clock_timestamp() where r.id = spend_request.id
  returning r.* into request;
  return request;
end
$$;

create or replace function basalt_guard.reset_link(id uuid) returns void
language sql set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.requests r set reset_link_seed = r.link_seed, link_seed = gen_random_uuid()
  where r.id = reset_link.id
$$;

-- Null when this agent has no such request.
create or replace function basalt.request(id uuid) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select basalt_guard.request_json(r.id) from basalt_guard.requests r
  where r.id = request.id and r.agent = basalt_guard.current_agent()
$$;

create or replace function basalt.reissue_link(id uuid, purpose text default null) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  perform basalt_guard.own_request(id, purpose);
  update basalt_guard.requests r set link_seed = gen_random_uuid() where r.id = reissue_link.id;
  return basalt_guard.request_json(id);
end
$$;

-- Needs no signature: all that it can do is to keep this agent's own request from being used.
create or replace function basalt.reject(id uuid, note text default null) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  request constant basalt_guard.requests := basalt_guard.lock_request(id, null);
  status constant text := basalt_guard.request_status(request);
begin
  if length(note) > 500 then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'a note has at most 500 characters');
  elsif status in ('SPENT', 'EXPIRED') then
    perform basalt_guard.refuse_request(request, status);
  elsif status <> 'REJECTED' then
    update basalt_guard.requests r set rejected_at = clock_timestamp(), note = nullif(btrim(reject.note), '')
    where r.id = request.id;
  end if;
  return basalt_guard.request_json(id);
end
$$;

-- Each key's latest signature stays, because it holds the key's counter.
create or replace function basalt_guard.prune_requests() returns void
language sql set search_path = pg_catalog, pg_temp as $$
  delete from basalt_guard.enrolments where expires_at < now() - interval '1 day';
  delete from basalt_guard.requests where purpose = 'SIGN_IN' and expires_at < now() - interval '30 days';
  delete from basalt_guard.signatures s
  where s.received_at < now() - interval '30 days'
    and not exists (select from basalt_guard.requests r where r.signature_id = s.id)
    and exists (select from basalt_guard.signatures later where later.key_id = s.key_id and later.received_at > s.received_at);
$$;
