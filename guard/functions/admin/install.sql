-- The end of an install or upgrade, and how programs learn what is installed.

-- Programs of every version call this to decide whether they can go on, so its shape is fixed.
create or replace function basalt.installed() returns jsonb
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select jsonb_build_object(
    'version', max(version),
    'lastBreaking', max(version) filter (where breaking),
    'fingerprint', (select fingerprint from basalt_guard.loaded_functions),
    'installId', (select id from basalt_guard.install),
    'lastSetup', (
      select id from basalt_guard.setups
      where agent = split_part(substr(session_user, length('basalt_agent_') + 1), '$', 1)
      order by used_at desc limit 1))
  from basalt_guard.migrations
$$;

-- Runs in the transaction that loaded the functions.
create or replace function basalt_guard.finish_install(loaded text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  retired regprocedure;
begin
  -- Loading rewrote the catalogue row of every function that this release still has.
  for retired in
    select oid from pg_proc
    where pronamespace in ('basalt'::regnamespace, 'basalt_guard'::regnamespace)
      and not xmin = pg_current_xact_id()::xid
  loop
    execute format('drop routine %s', retired);
  end loop;

  perform basalt_guard.set_rights();
  insert into basalt_guard.loaded_functions (fingerprint) values (loaded)
  on conflict (only_row) do update set fingerprint = excluded.fingerprint;
end
$$;

-- The DDL that the triggers on the application's tables should have, for `basalt verify` to compare.
create or replace function basalt.wanted_triggers() returns jsonb
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select to_jsonb(coalesce(string_agg(format('%s; alter table %s enable always trigger %I;',
    basalt_guard.trigger_sql(g.id, g.relation), g.relation, t.tgname), ''), ''))
  from basalt_guard.guarded_tables g
  join pg_trigger t on t.tgrelid = g.relation and t.tgname = basalt_guard.trigger_name(g.id)
  where basalt_guard.current_agent() is not null
$$;
