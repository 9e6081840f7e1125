-- Small pieces that the whole guard uses.
--
-- A function with no search path of its own is only ever called by one that has pinned it.

-- `cause` is 'CODE' or 'CODE/REASON'.
create or replace function basalt_guard.refuse(cause text, message text, facts jsonb default '{}') returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  code constant text := split_part(cause, '/', 1);
begin
  raise exception using
    errcode = case code
      when 'INTENT_REQUIRED' then 'BS001'
      when 'APPROVAL_REQUIRED' then 'BS002'
      when 'ROW_LIMIT_EXCEEDED' then 'BS003'
      when 'STALE_READ' then 'BS004'
      when 'INTERNAL' then 'BS006'
      when 'STATEMENT_REFUSED' then 'BS007'
      when 'NOTHING_TO_REVERT' then 'BS009'
      when 'PERMISSION_DENIED' then '42501'
      when 'QUERY_TIMEOUT' then '57014'
      when 'INVALID_ARGUMENT' then '22023'
      else 'BS005'
    end,
    message = code || ': ' || message,
    detail = jsonb_strip_nulls(jsonb_build_object(
      'code', code, 'reason', nullif(split_part(cause, '/', 2), ''), 'facts', facts));
end
$$;

-- A person's own computer may have a second login for an agent: the agent's role name, a dollar sign and more.
create or replace function basalt_guard.agent_role() returns name
language sql stable as $$
  select split_part(session_user, '$', 1)::name
$$;

create or replace function basalt_guard.current_agent() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
  agent text;
begin
  select a.name into agent from basalt_guard.agents a where a.role_name = basalt_guard.agent_role() and a.removed_at is null;
  if not found then
    perform basalt_guard.refuse('PERMISSION_DENIED', format('%s is not an agent of this database', session_user));
  end if;
  return agent;
end
$$;

create or replace function basalt_guard.install_id() returns uuid
language sql stable as $$
  select i.id from basalt_guard.install i where i.only_row
$$;

-- A UUIDv7 with the fraction of the millisecond in its next twelve bits, so that ids sort by time.
create or replace function basalt_guard.new_id() returns uuid
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  micros constant bigint := extract(epoch from clock_timestamp()) * 1000000;
begin
  return encode(
    int8send((micros / 1000 << 16) | (7 << 12) | (micros % 1000 * 4096 / 1000))
      || substr(uuid_send(gen_random_uuid()), 9), 'hex')::uuid;
end
$$;

-- Names the current transaction. The start time is in it because a restored database reuses transaction ids.
create or replace function basalt_guard.action_id() returns uuid
language sql stable as $$
  select encode(timestamptz_send(now()) || xid8send(pg_current_xact_id()), 'hex')::uuid
$$;

-- Stands for a value without giving it away. A hash made for one purpose is of no use for another.
create or replace function basalt_guard.keyed_hash(value text, purpose text default 'row') returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  return (
    select encode(sha256(i.hash_key || sha256(i.hash_key || convert_to(purpose || ':' || value, 'UTF8'))), 'hex')
    from basalt_guard.install i where i.only_row);
end
$$;

-- A counter kept in a setting. The agent can forge it, so no promise may rest on one.
create or replace function basalt_guard.counter(setting text) returns integer
language sql as $$
  select coalesce(nullif(current_setting(setting, true), '')::integer, 0)
$$;

create or replace function basalt_guard.set_counter(setting text, value integer) returns integer
language sql as $$
  select set_config(setting, value::text, true)::integer
$$;

create or replace function basalt_guard.add_one(setting text) returns integer
language sql as $$
  select basalt_guard.set_counter(setting, basalt_guard.counter(setting) + 1)
$$;

create or replace function basalt_guard.count_of(amount bigint, noun text) returns text
language sql immutable as $$
  select amount::text || ' ' || noun || case when amount = 1 then '' else 's' end
$$;

-- The text of a value as the ledger stores it, whatever the session's settings are.
create or replace function basalt.exact_text(value anyelement) returns text
language sql stable strict parallel safe
set search_path = pg_catalog, pg_temp set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'postgres'
set extra_float_digits = 3 set bytea_output = 'hex' set lc_monetary = 'C' as $$
  select format('%s', value)
$$;
