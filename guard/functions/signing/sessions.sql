-- Signing in to the inbox. A session is a signed request, so removing its key ends it.

create or replace function basalt.open_sign_in(origin text) returns uuid
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  sign_in constant uuid := gen_random_uuid();
begin
  -- Anyone who can reach the pages gets this far, so what they leave behind is bounded.
  delete from basalt_guard.requests where id in (
    select r.id from basalt_guard.requests r
    where r.agent = basalt_guard.current_agent() and r.purpose = 'SIGN_IN'
      and r.spent_at is null and r.rejected_at is null and r.signature_id is null
    order by r.expires_at desc offset 999 for update skip locked);
  perform basalt_guard.open_request(sign_in, 'SIGN_IN', basalt_guard.current_agent(),
    jsonb_build_object('origin', origin), clock_timestamp() + interval '5 minutes');
  return sign_in;
end
$$;
