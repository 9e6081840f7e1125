-- Keys and their enrolment. Only an admin connection can reach the functions that add or remove one.

create or replace function basalt_guard.key_json(key basalt_guard.keys) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select jsonb_build_object(
    'id', key.id, 'kind', key.kind, 'label', key.label, 'algorithm', key.algorithm,
    'credentialId', basalt_guard.to_base64url(key.credential_id),
    'publicKey', basalt_guard.to_base64url(key.public_key), 'rsaExponent', key.rsa_exponent,
    'origin', key.origin, 'rpId', key.rp_id, 'createdAt', key.created_at, 'removedAt', key.removed_at,
    'lastUsedAt', (select max(s.received_at) from basalt_guard.signatures s where s.key_id = key.id))
$$;

create or replace function basalt_guard.all_keys() returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(basalt_guard.key_json(k) order by k.created_at, k.id), '[]') from basalt_guard.keys k
$$;

create or replace function basalt.keys() returns jsonb
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select basalt_guard.all_keys() where basalt_guard.current_agent() is not null
$$;

create or replace function basalt_guard.add_key(key jsonb) returns jsonb
language sql set search_path = pg_catalog, pg_temp as $$
  insert into basalt_guard.keys as k
    (kind, label, credential_id, algorithm, public_key, rsa_exponent, origin, rp_id, first_counter)
  values (key ->> 'kind', key ->> 'label', basalt_guard.from_base64url(key ->> 'credentialId'),
    key ->> 'algorithm', basalt_guard.from_base64url(key ->> 'publicKey'), (key ->> 'rsaExponent')::integer,
    key ->> 'origin', key ->> 'rpId', coalesce((key ->> 'counter')::bigint, 0))
  returning basalt_guard.key_json(k)
$$;

create or replace function basalt_guard.remove_key(id uuid) returns jsonb
language sql set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.keys k set removed_at = coalesce(k.removed_at, clock_timestamp())
  where k.id = remove_key.id returning basalt_guard.key_json(k)
$$;

create or replace function basalt_guard.open_enrolment(secret_hash bytea, options jsonb, seconds integer)
returns uuid language sql set search_path = pg_catalog, pg_temp as $$
  insert into basalt_guard.enrolments (secret_hash, options, expires_at)
  values (secret_hash, options, clock_timestamp() + make_interval(secs => seconds))
  returning id
$$;

-- What the page offered, for the admin's command to verify; null while it has offered nothing.
create or replace function basalt_guard.enrolment_offer(id uuid) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select jsonb_build_object('label', e.label, 'credential', e.credential)
  from basalt_guard.enrolments e where e.id = enrolment_offer.id and e.state = 'OFFERED'
$$;

-- A null key refuses the offer.
create or replace function basalt_guard.close_enrolment(id uuid, key jsonb) returns jsonb
language sql set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.enrolments e
  set state = case when key is null then 'REFUSED' else 'ADMITTED' end, credential = null
  where e.id = close_enrolment.id;
  select basalt_guard.add_key(key) where key is not null;
$$;

-- Null unless the secret is right and the ticket has not expired.
create or replace function basalt.enrolment(id uuid, secret text) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select jsonb_build_object('state', e.state, 'options', e.options)
  from basalt_guard.enrolments e
  where e.id = enrolment.id and e.secret_hash = sha256(convert_to(secret, 'UTF8'))
    and e.expires_at > clock_timestamp() and basalt_guard.current_agent() is not null
$$;

create or replace function basalt.offer_passkey(id uuid, secret text, label text, credential jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  if (length(label) between 1 and 100 and octet_length(credential::text) <= 65536) is not true then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'a passkey needs a label of 1 to 100 characters and a credential of at most 64 KiB');
  end if;
  update basalt_guard.enrolments e
  set state = 'OFFERED', label = offer_passkey.label, credential = offer_passkey.credential
  where e.id = offer_passkey.id and e.state = 'OPEN' and basalt.enrolment(e.id, secret) is not null;
  if not found then
    perform basalt_guard.refuse('NOT_FOUND/LINK', 'this enrolment link is wrong, used or expired');
  end if;
end
$$;
