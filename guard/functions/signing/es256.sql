-- ECDSA on P-256 with SHA-256 (FIPS 186-5, section 6.4.2), on numeric because an extension is not
-- always to be had. Every input is public, so timing gives nothing away.
--
-- A point is {X, Y, Z} in Jacobian coordinates, and Z = 0 is the point at infinity. mod() keeps the
-- sign of its argument, so coordinates lie between -p and p and are compared only through mod().

create or replace function basalt_guard.p256_double(point numeric[], p numeric) returns numeric[]
language plpgsql immutable strict set search_path = pg_catalog, pg_temp as $$
declare
  zz constant numeric := mod(point[3] * point[3], p);
  yy constant numeric := mod(point[2] * point[2], p);
  slope constant numeric := mod(3 * (point[1] - zz) * (point[1] + zz), p);
  s constant numeric := mod(4 * point[1] * yy, p);
  x constant numeric := mod(slope * slope - 2 * s, p);
begin
  return array[x, mod(slope * (s - x) - 8 * yy * yy, p), mod(2 * point[2] * point[3], p)];
end
$$;

-- Adds the affine point (x, y).
create or replace function basalt_guard.p256_add(point numeric[], x numeric, y numeric, p numeric)
returns numeric[] language plpgsql immutable strict set search_path = pg_catalog, pg_temp as $$
declare
  zz constant numeric := mod(point[3] * point[3], p);
  run constant numeric := mod(x * zz - point[1], p);
  rise constant numeric := mod(y * zz * point[3] - point[2], p);
  run_squared constant numeric := mod(run * run, p);
  run_cubed constant numeric := mod(run_squared * run, p);
  v constant numeric := mod(point[1] * run_squared, p);
  sum_x constant numeric := mod(rise * rise - run_cubed - 2 * v, p);
begin
  if point[3] = 0 then
    return array[x, y, 1];
  elsif run = 0 and rise = 0 then
    return basalt_guard.p256_double(point, p);
  end if;
  -- Opposite points have run = 0, which gives Z = 0 as it should.
  return array[sum_x, mod(rise * (v - sum_x) - point[2] * run_cubed, p), mod(point[3] * run, p)];
end
$$;

-- The non-adjacent form, lowest digit first: digits are -1, 0 or 1, and two in three are 0.
create or replace function basalt_guard.signed_digits(scalar numeric) returns integer[]
language plpgsql immutable strict set search_path = pg_catalog, pg_temp as $$
declare
  digits integer[] := array_fill(0, array[257]);
  rest numeric := scalar;
begin
  for i in 1 .. 257 loop
    digits[i] := case mod(rest, 4) when 1 then 1 when 3 then -1 else 0 end;
    rest := div(rest - digits[i], 2);
  end loop;
  return digits;
end
$$;

-- By the extended Euclidean algorithm; the modulus is prime and 0 < value < modulus.
create or replace function basalt_guard.modular_inverse(value numeric, modulus numeric) returns numeric
language plpgsql immutable strict set search_path = pg_catalog, pg_temp as $$
declare
  remainders numeric[] := array[modulus, value];
  factors numeric[] := array[0, 1]::numeric[];
  quotient numeric;
begin
  while remainders[2] <> 0 loop
    quotient := div(remainders[1], remainders[2]);
    remainders := array[remainders[2], remainders[1] - quotient * remainders[2]];
    factors := array[factors[2], factors[1] - quotient * factors[2]];
  end loop;
  return mod(factors[1] + modulus, modulus);
end
$$;

-- {r, s}, or null unless the bytes are exactly the DER of two non-negative integers.
create or replace function basalt_guard.ecdsa_scalars(der bytea) returns numeric[]
language plpgsql immutable strict set search_path = pg_catalog, pg_temp as $$
declare
  scalars numeric[] := array[]::numeric[];
  rest bytea := substr(der, 3);
  size integer;
begin
  if length(der) not between 8 and 72 then
    return null;
  elsif get_byte(der, 0) <> 48 or get_byte(der, 1) <> length(rest) then
    return null;
  end if;
  while length(rest) >= 3 loop
    size := get_byte(rest, 1);
    if get_byte(rest, 0) <> 2 or size not between 1 and length(rest) - 2 or get_byte(rest, 2) >= 128 then
      return null;
    elsif size > 1 and substr(rest, 3, 2) < '\x0080'::bytea then
      return null; -- a leading zero that is not needed
    end if;
    scalars := scalars || basalt_guard.big_endian(substr(rest, 3, size));
    rest := substr(rest, size + 3);
  end loop;
  return case when length(rest) = 0 and cardinality(scalars) = 2 then scalars end;
end
$$;

create or replace function basalt_guard.verify_es256(public_key bytea, message bytea, signature bytea)
returns boolean language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
declare
  p constant numeric := 115792089210356248762697446949407573530086143415290314195533631308867097853951;
  n constant numeric := 115792089210356248762697446949407573529996955224135760342422259061068512044369;
  b constant numeric := 41058363725152142129326129780047268409114441015993725554835256314039467401291;
  gx constant numeric := 48439561293906451759052585252797914202762949526041747995844080717082404635286;
  gy constant numeric := 36134250956749795798585127919587881956611106672985015071877198253568414405109;
  qx constant numeric := basalt_guard.big_endian(substr(public_key, 2, 32));
  qy constant numeric := basalt_guard.big_endian(substr(public_key, 34));
  scalars constant numeric[] := basalt_guard.ecdsa_scalars(signature);
  r constant numeric := scalars[1];
  inverse numeric;
  g_digits integer[];
  q_digits integer[];
  point numeric[] := array[1, 1, 0]::numeric[];
begin
  if (message is not null and length(public_key) = 65 and substr(public_key, 1, 1) = '\x04'::bytea
      and qx < p and qy < p and mod(qy * qy - qx * qx * qx + 3 * qx - b, p) = 0
      and r between 1 and n - 1 and scalars[2] between 1 and n - 1) is not true then
    return false;
  end if;
  inverse := basalt_guard.modular_inverse(scalars[2], n);
  g_digits := basalt_guard.signed_digits(mod(basalt_guard.big_endian(sha256(message)) * inverse, n));
  q_digits := basalt_guard.signed_digits(mod(r * inverse, n));
  for i in reverse 257 .. 1 loop
    point := basalt_guard.p256_double(point, p);
    if g_digits[i] <> 0 then
      point := basalt_guard.p256_add(point, gx, g_digits[i] * gy, p);
    end if;
    if q_digits[i] <> 0 then
      point := basalt_guard.p256_add(point, qx, q_digits[i] * qy, p);
    end if;
  end loop;
  -- The affine x is X / Z², and x mod n = r leaves two candidates: r and r + n.
  return point[3] <> 0 and (mod(point[1] - r * point[3] * point[3], p) = 0
    or (r + n < p and mod(point[1] - (r + n) * point[3] * point[3], p) = 0));
end
$$;
