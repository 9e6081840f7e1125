-- RSASSA-PKCS1-v1_5 with SHA-256 (RFC 8017, section 8.2.2), which Windows Hello signs with.

create or replace function basalt_guard.modular_power(base numeric, exponent integer, modulus numeric)
returns numeric language plpgsql immutable strict set search_path = pg_catalog, pg_temp as $$
declare
  product numeric := 1::numeric;
  square numeric := base;
  rest integer := exponent;
begin
  while rest > 0 loop
    if rest % 2 = 1 then
      product := mod(product * square, modulus);
    end if;
    square := mod(square * square, modulus);
    rest := rest / 2;
  end loop;
  return product;
end
$$;

-- Builds the one right encoding and compares it whole: parsing the padding is how forgeries get in.
create or replace function basalt_guard.verify_rs256(modulus bytea, exponent integer, message bytea, signature bytea)
returns boolean language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
declare
  digest_info constant bytea := '\x3031300d060960864801650304020105000420'::bytea || sha256(message);
  n numeric;
  s numeric;
begin
  if (message is not null and length(modulus) between 256 and 1024 and modulus >= '\x01'::bytea
      and length(signature) = length(modulus) and exponent >= 3 and exponent % 2 = 1) is not true then
    return false;
  end if;
  n := basalt_guard.big_endian(modulus);
  s := basalt_guard.big_endian(signature);
  return s < n and basalt_guard.modular_power(s, exponent, n) = basalt_guard.big_endian(
    '\x0001'::bytea || decode(repeat('ff', length(modulus) - length(digest_info) - 3), 'hex')
    || '\x00'::bytea || digest_info);
end
$$;
