-- Verifying an assertion (WebAuthn Level 3, section 7.2).

-- What one touch signs: exactly these requests, in any order, and the person's choice.
create or replace function basalt_guard.joint_challenge(digests bytea[], choice text) returns bytea
language sql immutable set search_path = pg_catalog, pg_temp as $$
  select sha256('basalt-signature.1'::bytea || sha256(convert_to(coalesce(choice, ''), 'UTF8'))
    || string_agg(digest, ''::bytea order by digest))
  from unnest(digests) digest
$$;

create or replace function basalt_guard.parse_client_data(client_data bytea) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  return convert_from(client_data, 'UTF8')::jsonb;
exception when data_exception then
  return null;
end
$$;

-- Why the assertion is not this key's signature of the challenge, or null if it is.
create or replace function basalt_guard.assertion_fault(key basalt_guard.keys, assertion basalt_guard.signatures)
returns text language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  user_present constant integer := 1;
  user_verified constant integer := 4;
  client constant jsonb := basalt_guard.parse_client_data(assertion.client_data);
  challenge constant bytea := basalt_guard.joint_challenge(assertion.digests, assertion.choice);
  flags constant integer := get_byte(assertion.authenticator_data, 32);
  message constant bytea := assertion.authenticator_data || sha256(assertion.client_data);
begin
  if client -> 'type' is distinct from '"webauthn.get"'::jsonb then
    return 'it is not a WebAuthn assertion';
  elsif client -> 'challenge' is distinct from to_jsonb(basalt_guard.to_base64url(challenge)) then
    return 'it signs something else';
  elsif client -> 'origin' is distinct from to_jsonb(key.origin) then
    return 'it was made on another origin than the key was enrolled on';
  elsif coalesce(client -> 'crossOrigin', 'false') <> 'false'::jsonb or client ? 'topOrigin' then
    return 'it was made in a frame of another site';
  elsif substr(assertion.authenticator_data, 1, 32) <> sha256(convert_to(key.rp_id, 'UTF8')) then
    return 'it was made for another relying party';
  elsif flags & user_present = 0 then
    return 'nobody was present';
  elsif flags & user_verified = 0 then
    return 'the authenticator did not verify the person';
  elsif (case key.algorithm
      when 'ES256' then basalt_guard.verify_es256(key.public_key, message, assertion.signature)
      when 'RS256' then basalt_guard.verify_rs256(key.public_key, key.rsa_exponent, message, assertion.signature)
      end) is not true then
    return 'it does not match the key';
  end if;
  return null;
end
$$;

-- Synced passkeys always say 0. Any other counter that fails to rise means a cloned authenticator.
create or replace function basalt_guard.counter_rises(key basalt_guard.keys, counter bigint) returns boolean
language sql stable set search_path = pg_catalog, pg_temp as $$
  select counter_rises.counter > seen.highest or seen.highest = 0
  from (select greatest(key.first_counter, max(s.counter)) as highest
        from basalt_guard.signatures s where s.key_id = key.id and s.counter > 0) seen
$$;

-- Decodes what a page or the terminal delivers. Null if a part is missing, malformed or too long.
create or replace function basalt_guard.parse_assertion(signed jsonb) returns basalt_guard.signatures
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
declare
  assertion basalt_guard.signatures;
begin
  if (jsonb_typeof(signed -> 'digests') = 'array' and octet_length(signed::text) <= 65536) is not true then
    return null;
  end if;
  assertion.digests := array(
    select basalt_guard.from_base64url(digest) from jsonb_array_elements_text(signed -> 'digests') digest);
  assertion.choice := nullif(signed ->> 'choice', '');
  assertion.authenticator_data := basalt_guard.from_base64url(signed ->> 'authenticatorData');
  assertion.client_data := basalt_guard.from_base64url(signed ->> 'clientDataJson');
  assertion.signature := basalt_guard.from_base64url(signed ->> 'signature');
  if (cardinality(assertion.digests) between 1 and 100
      and not exists (select from unnest(assertion.digests) digest where length(digest) is distinct from 32)
      and length(assertion.authenticator_data) >= 37 and length(assertion.client_data) <= 4096
      and assertion.signature is not null) is not true then
    return null;
  end if;
  assertion.counter := basalt_guard.big_endian(substr(assertion.authenticator_data, 34, 4))::bigint;
  return assertion;
end
$$;

-- Verifies an assertion and stores it. `code` is the error code to refuse under.
create or replace function basalt_guard.accept_assertion(
  offered basalt_guard.signatures, credential bytea, code text, facts jsonb
) returns bytea language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  assertion basalt_guard.signatures := offered;
  key basalt_guard.keys;
  fault text;
begin
  select * into key from basalt_guard.keys k where k.credential_id = credential and k.removed_at is null;
  if not found then
    perform basalt_guard.refuse(code || '/PASSKEY_REVOKED', 'the key that signed was removed or never enrolled', facts);
  end if;
  assertion.id := sha256(uuid_send(key.id) || assertion.authenticator_data || sha256(assertion.client_data));
  assertion.key_id := key.id;
  assertion.received_at := clock_timestamp();
  fault := basalt_guard.assertion_fault(key, assertion);
  if fault is null and basalt_guard.counter_rises(key, assertion.counter) then
    insert into basalt_guard.signatures select (assertion).* on conflict do nothing;
  end if;
  -- An assertion that is stored already has passed the counter once, and signs only what it did then.
  if fault is not null or not exists (select from basalt_guard.signatures s where s.id = assertion.id) then
    perform basalt_guard.refuse(code || '/BAD_SIGNATURE',
      'the signature was refused: ' || coalesce(fault, 'the key''s counter did not rise'), facts);
  end if;
  return assertion.id;
end
$$;
