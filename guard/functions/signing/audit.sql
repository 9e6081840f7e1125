-- What `basalt verify` needs to check approvals again.

-- A page of this agent's signed requests, with all that it takes to verify them elsewhere.
create or replace function basalt.signatures(after uuid, page_size integer) returns jsonb
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(jsonb_build_object(
    'id', r.id, 'purpose', r.purpose, 'installId', (select i.id from basalt_guard.install i),
    'subjectHash', encode(r.subject_hash, 'hex'), 'expiresAt', r.expires_at, 'choice', r.choice, 'keyId', s.key_id,
    'hasOtherContents', basalt_guard.has_other_contents(r),
    'digests', array(select basalt_guard.to_base64url(digest) from unnest(s.digests) digest),
    'authenticatorData', basalt_guard.to_base64url(s.authenticator_data),
    'clientDataJson', basalt_guard.to_base64url(s.client_data),
    'signature', basalt_guard.to_base64url(s.signature)) order by r.id), '[]')
  from (
    select * from basalt_guard.requests q
    where q.agent = basalt_guard.current_agent() and q.signature_id is not null
      and q.id > coalesce(after, '00000000-0000-0000-0000-000000000000')
    order by q.id limit least(greatest(page_size, 1), 1000)
  ) r join basalt_guard.signatures s on s.id = r.signature_id
$$;

-- Whether what is stored for a signed request differs from what was signed. What retention may have removed is not missed.
create or replace function basalt_guard.has_other_contents(request basalt_guard.requests) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  is_old constant boolean := request.created_at < basalt_guard.values_kept_since() and request.expires_at < now();
  revert basalt_guard.reverts;
  subject jsonb;
begin
  if request.purpose = 'SIGN_IN' then
    return false;
  elsif request.purpose = 'HOLD' then
    select basalt_guard.hold_subject(h) into subject from basalt_guard.holds h where h.id = request.id;
  elsif request.purpose = 'ALLOWANCE' then
    select basalt_guard.allowance_subject(a) into subject from basalt_guard.allowances a where a.id = request.id;
  else
    select * into revert from basalt_guard.reverts v where v.id = request.id;
    subject := basalt_guard.revert_subject(revert);
    if not basalt_guard.has_plan(revert, request, is_old) then
      return true;
    end if;
  end if;
  return coalesce(basalt_guard.subject_hash(subject) <> request.subject_hash, not is_old);
end
$$;

-- Whether an undo's lines are the signed ones, as first planned or as the signed choice narrowed them.
create or replace function basalt_guard.has_plan(revert basalt_guard.reverts, request basalt_guard.requests, is_old boolean)
returns boolean language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  planned constant int4multirange := (
    select coalesce(range_agg(span), '{}') from basalt_guard.reverted_changes c, unnest(c.lines) span where c.revert_id = revert.id);
begin
  if (is_old or revert.change_id is null and request.expires_at < now() - interval '25 hours')
    and not exists (select from basalt_guard.revert_lines l where l.revert_id = revert.id)
  then
    return true;
  end if;
  return (basalt_guard.undo_digest(revert.id, planned) = coalesce(request.choice, revert.first_digest)
    and revert.pending + revert.restored <@ planned) is true;
end
$$;

-- Removing a forged approval must not hide it. A request is pruned up to two days before its change is.
create or replace function basalt.unsigned_changes() returns jsonb
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select to_jsonb(array(
    select c.id from basalt_guard.changes c, coalesce(c.approval_id, c.allowance_id, c.revert_id) named (id)
    where c.agent = (select basalt_guard.current_agent()) and c.status = 'APPLIED' and named.id is not null
      and c.at > basalt_guard.records_kept_since() + interval '2 days'
      and not exists (select from basalt_guard.requests r where r.id = named.id and r.signature_id is not null)
    order by c.id limit 100))
$$;
