-- Asking for a signature, and delivering one.

create or replace function basalt_guard.own_requests(ids uuid[]) returns basalt_guard.requests[]
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  if coalesce(cardinality(ids), 0) not between 1 and 100 then
    perform basalt_guard.refuse('INVALID_ARGUMENT', 'one signature covers 1 to 100 requests');
  end if;
  -- In the order of their ids, so that two deliveries cannot deadlock.
  return array(select basalt_guard.own_request(u.id, null) from (select distinct unnest(ids) as id) u order by u.id);
end
$$;

create or replace function basalt.challenge(ids uuid[], choice text default null) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  digests constant bytea[] := array(select r.digest from unnest(basalt_guard.own_requests(ids)) r);
begin
  return jsonb_build_object(
    'challenge', basalt_guard.to_base64url(basalt_guard.joint_challenge(digests, choice)),
    'digests', array(select basalt_guard.to_base64url(digest) from unnest(digests) digest),
    'choice', choice,
    'keys', basalt.keys());
end
$$;

create or replace function basalt_guard.attach_signature(id uuid, signature bytea, choice text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  request constant basalt_guard.requests := basalt_guard.lock_request(id, null);
  status constant text := basalt_guard.request_status(request);
  -- Part of an undo may have been applied under the first choice, so a second signature must repeat it.
  agrees constant boolean := request.signature_id is null or request.choice is not distinct from choice;
begin
  if status = 'PENDING' and agrees then
    update basalt_guard.requests r
    set signature_id = signature, signed_at = clock_timestamp(), choice = attach_signature.choice
    where r.id = request.id;
  -- Delivering again is harmless, except for a sign-in, where it would open a second session.
  elsif request.purpose = 'SIGN_IN'
      or not (status = 'SIGNED' and agrees or status = 'SPENT' and request.signature_id = signature) then
    perform basalt_guard.refuse_request(request, status);
  end if;
end
$$;

-- `signed` may cover more requests than `ids`: each agent delivers the same touch for its own.
create or replace function basalt.sign(ids uuid[], signed jsonb) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  requests constant basalt_guard.requests[] := basalt_guard.own_requests(ids);
  code constant text := case when (requests[1]).purpose = 'UNDO' then 'REVERT_INVALID' else 'APPROVAL_INVALID' end;
  facts constant jsonb := jsonb_build_object('id', (requests[1]).id);
  assertion constant basalt_guard.signatures := basalt_guard.parse_assertion(signed);
  request basalt_guard.requests;
  signature bytea;
begin
  if assertion.digests is null then
    perform basalt_guard.refuse(code || '/BAD_SIGNATURE', 'the signature was refused: it is malformed', facts);
  elsif not array(select r.digest from unnest(requests) r) <@ assertion.digests then
    perform basalt_guard.refuse(code || '/BAD_SIGNATURE', 'the signature was refused: it signs something else', facts);
  end if;
  signature := basalt_guard.accept_assertion(assertion, basalt_guard.from_base64url(signed ->> 'credentialId'), code, facts);
  foreach request in array requests loop
    perform basalt_guard.attach_signature(request.id, signature, assertion.choice);
  end loop;
  return (select jsonb_agg(basalt_guard.request_json(r.id)) from unnest(requests) r);
end
$$;
