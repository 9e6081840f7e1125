-- Lines hold copies of row values, so they are kept for as long as row values are.
create or replace function basalt_guard.prune_reverts(agent text, values_before timestamptz, records_before timestamptz)
returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  -- An undo that never wrote a row has no use for its lines once it can be neither signed nor finished.
  spent constant uuid[] := array(
    select v.id from basalt_guard.requests r join basalt_guard.reverts v on v.id = r.id
    where r.agent = prune_reverts.agent
      and (r.created_at < values_before or v.change_id is null and r.expires_at < now() - interval '25 hours'));
begin
  delete from basalt_guard.revert_lines l where l.revert_id = any (spent);
  delete from basalt_guard.revert_drift d where d.revert_id = any (spent);
  delete from basalt_guard.requests r where r.id = any (spent) and r.created_at < records_before;
end
$$;
