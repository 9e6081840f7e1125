-- Ids are UUIDv7, so an index on ids is also one on time.

create or replace function basalt_guard.id_time(id uuid) returns timestamptz
language sql immutable strict parallel safe as $$
  -- Capped, since an agent can choose an id whose time no client could parse.
  select pg_catalog.to_timestamp(pg_catalog.int8smaller(
    ('x' || pg_catalog.encode(pg_catalog.substr(pg_catalog.uuid_send(id), 1, 6), 'hex'))::bit(48)::bigint,
    250000000000000) / 1000::float8)
$$;

-- The lowest id that can be made at that time.
create or replace function basalt_guard.first_id_at(at timestamptz) returns uuid
language sql stable strict parallel safe as $$
  select pg_catalog.rpad(
    pg_catalog.lpad(pg_catalog.to_hex(greatest(pg_catalog.floor(extract(epoch from at) * 1000), 0)::bigint), 12, '0'),
    32, '0')::uuid
$$;

create or replace function basalt_guard.last_id() returns uuid
language sql immutable parallel safe as $$
  select 'ffffffff-ffff-ffff-ffff-ffffffffffff'::uuid
$$;

-- The open range of ids that a page's cursor and a time filter leave.
create or replace function basalt_guard.id_range(
  after uuid, ascending boolean, since timestamptz, until timestamptz, out low uuid, out high uuid)
language sql stable parallel safe as $$
  select greatest('00000000-0000-0000-0000-000000000000', basalt_guard.first_id_at(since), case when ascending then after end),
         least(basalt_guard.last_id(), basalt_guard.first_id_at(until), case when not ascending then after end)
$$;

create or replace function basalt_guard.json_time(at timestamptz) returns text
language sql stable strict parallel safe as $$
  select pg_catalog.to_char(at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
$$;
