-- Encodings that signatures arrive in.

create or replace function basalt_guard.to_base64url(bytes bytea) returns text
language sql immutable strict set search_path = pg_catalog, pg_temp as $$
  select translate(encode(bytes, 'base64'), E'+/=\n', '-_')
$$;

-- Null unless the text is unpadded base64url.
create or replace function basalt_guard.from_base64url(encoded text) returns bytea
language sql immutable strict set search_path = pg_catalog, pg_temp as $$
  select case when encoded collate "C" ~ '^[A-Za-z0-9_-]*$' and length(encoded) % 4 <> 1 then
    decode(translate(encoded, '-_', '+/') || repeat('=', (4 - length(encoded) % 4) % 4), 'base64')
  end
$$;

-- Reads bytes as an unsigned big-endian number.
create or replace function basalt_guard.big_endian(bytes bytea) returns numeric
language plpgsql immutable strict set search_path = pg_catalog, pg_temp as $$
declare
  total numeric := 0::numeric;
begin
  for i in 0 .. length(bytes) - 1 loop
    total := total * 256 + get_byte(bytes, i);
  end loop;
  return total;
end
$$;
