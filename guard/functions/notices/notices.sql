-- Lends the caller the notices that are due at a destination, and gives their requests' ids.
-- If the caller dies before it settles one, another engine gets it when the loan ends.
create or replace function basalt.claim_notices(destination_hash bytea) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
  with claimed as (
    insert into basalt_guard.notices as n (request_id, destination, due_at)
    select r.id, destination_hash, now() + interval '30 seconds'
    from basalt_guard.requests r
    where r.agent = (select basalt_guard.current_agent()) and r.purpose in ('HOLD', 'UNDO', 'ALLOWANCE')
      and r.spent_at is null and r.rejected_at is null and r.signature_id is null and r.expires_at > now()
      and not exists (
        select from basalt_guard.notices sent
        where sent.request_id = r.id and sent.destination = destination_hash
          and (sent.due_at is null or sent.due_at > now()))
    order by r.id limit 10
    on conflict (request_id, destination) do update set attempts = n.attempts + 1, due_at = excluded.due_at
      where n.due_at <= now()
    returning n.request_id
  )
  select coalesce(jsonb_agg(request_id), '[]') from claimed
$$;

-- A failed notice is due again after 1 second, then 2, 4 and so on up to 512, while its request waits.
create or replace function basalt.settle_notice(id uuid, destination_hash bytea, delivered boolean) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
  update basalt_guard.notices n
  set due_at = case when not delivered then now() + interval '1 second' * 2 ^ least(n.attempts - 1, 9) end
  from basalt_guard.requests r
  where n.request_id = settle_notice.id and n.destination = destination_hash
    and r.id = n.request_id and r.agent = basalt_guard.current_agent()
$$;
