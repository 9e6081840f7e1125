//! Binary parameters as text that a person can read. The text is only shown, never executed.

use std::fmt::Write;
use std::net::IpAddr;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use tokio_postgres::types::{Kind, Type};

use crate::upstream::{Fields, Param, push_array_element};

/// Postgres's own limit.
const MAX_DIMENSIONS: u32 = 6;
/// A few bytes can stand for a number with a hundred thousand zeros. Those are shown as bytes.
const MAX_NUMERIC_PADDING: usize = 400;

/// Parameters for the ledger and the pages.
pub fn readable(params: &[Param]) -> Vec<Option<String>> {
    let text = |param: &Param| {
        let value = param.value.as_deref()?;
        let text = if param.binary {
            text_or_bytes(param.type_oid, value)
        } else {
            String::from_utf8_lossy(value).into_owned()
        };
        Some(if text.contains('\0') {
            text.replace('\0', "\u{fffd}")
        } else {
            text
        })
    };
    params.iter().map(text).collect()
}

fn text_or_bytes(type_oid: u32, bytes: &[u8]) -> String {
    text_of(type_oid, bytes).unwrap_or_else(|| format!("\\x{}", hex::encode(bytes)))
}

/// `None` if the type is not understood or the bytes are not one of its values.
pub fn text_of(type_oid: u32, bytes: &[u8]) -> Option<String> {
    let mut fields = Fields::new(bytes);
    let Some(known) = Type::from_oid(type_oid) else {
        // An enum or a kind of text, or an array, which names its element type itself.
        return plain_text(bytes).or_else(|| array(fields));
    };
    let text = match known {
        Type::BYTEA => return None,
        Type::BOOL => (fields.u8().ok()? != 0).to_string(),
        Type::INT2 => fields.i16().ok()?.to_string(),
        Type::INT4 => fields.i32().ok()?.to_string(),
        Type::INT8 => int8(&mut fields)?.to_string(),
        Type::OID => fields.u32().ok()?.to_string(),
        Type::FLOAT4 => float(f32::from_be_bytes(fields.array().ok()?)),
        Type::FLOAT8 => float(f64::from_be_bytes(fields.array().ok()?)),
        Type::NUMERIC => numeric(&mut fields)?,
        Type::UUID => uuid::Uuid::from_bytes(fields.array().ok()?).to_string(),
        Type::DATE => day(fields.i32().ok()?)?,
        Type::TIME => clock(int8(&mut fields)?),
        Type::TIMETZ => {
            let time = clock(int8(&mut fields)?);
            let west = fields.i32().ok()?;
            format!(
                "{time}{}",
                jiff::tz::Offset::from_seconds(west.checked_neg()?).ok()?
            )
        }
        Type::TIMESTAMP => timestamp(int8(&mut fields)?, "")?,
        Type::TIMESTAMPTZ => timestamp(int8(&mut fields)?, "+00")?,
        Type::INTERVAL => {
            let time = clock(int8(&mut fields)?);
            let (days, months) = (fields.i32().ok()?, fields.i32().ok()?);
            format!("{months} mons {days} days {time}")
        }
        Type::INET | Type::CIDR => return network(bytes),
        Type::JSONB | Type::JSONPATH => {
            return String::from_utf8(bytes.strip_prefix(&[1])?.into()).ok();
        }
        Type::TEXT
        | Type::VARCHAR
        | Type::BPCHAR
        | Type::NAME
        | Type::JSON
        | Type::XML
        | Type::UNKNOWN => {
            return String::from_utf8(bytes.into()).ok();
        }
        _ => match known.kind() {
            Kind::Array(_) => return array(fields),
            Kind::Range(bound) => range(&mut fields, bound.oid())?,
            _ => return None,
        },
    };
    fields.rest().is_empty().then_some(text)
}

fn plain_text(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?;
    let is_plain = |character: char| !character.is_control() || character.is_whitespace();
    text.chars().all(is_plain).then(|| text.to_owned())
}

fn int8(fields: &mut Fields<'_>) -> Option<i64> {
    fields.array().ok().map(i64::from_be_bytes)
}

/// The debug form has an exponent where the plain one would have three hundred zeros.
fn float(number: impl std::fmt::Debug) -> String {
    format!("{number:?}")
        .trim_end_matches(".0")
        .replace("inf", "Infinity")
}

/// Digits in base 10,000. The weight is the power of the first.
fn numeric(fields: &mut Fields<'_>) -> Option<String> {
    let (count, weight) = (fields.u16().ok()?, fields.i16().ok()?);
    let (sign, scale) = (fields.u16().ok()?, usize::from(fields.u16().ok()?));
    let digits: Vec<u16> = (0..count)
        .map(|_| fields.u16().ok())
        .collect::<Option<_>>()?;
    let mut text = String::from(match sign {
        0 => "",
        0x4000 => "-",
        0xC000 => return Some("NaN".to_owned()),
        0xD000 => return Some("Infinity".to_owned()),
        0xF000 => return Some("-Infinity".to_owned()),
        _ => return None,
    });
    if usize::from(weight.unsigned_abs()) * 4 + scale > digits.len() * 4 + MAX_NUMERIC_PADDING {
        return None;
    }
    let weight = i32::from(weight);
    let at = |power: i32| {
        usize::try_from(weight - power)
            .ok()
            .and_then(|index| digits.get(index))
            .unwrap_or(&0)
    };
    write!(text, "{}", at(weight.max(0))).ok()?;
    for power in (0..weight).rev() {
        write!(text, "{:04}", at(power)).ok()?;
    }
    if scale > 0 {
        text.push('.');
        let end = text.len() + scale;
        for power in (1..).take(scale.div_ceil(4)) {
            write!(text, "{:04}", at(-power)).ok()?;
        }
        text.truncate(end);
    }
    Some(text)
}

fn since_2000(elapsed: SignedDuration) -> Option<DateTime> {
    date(2000, 1, 1)
        .at(0, 0, 0, 0)
        .checked_add(elapsed)
        .ok()
        .filter(|moment| moment.year() > 0)
}

fn day(days: i32) -> Option<String> {
    Some(match days {
        i32::MAX => "infinity".to_owned(),
        i32::MIN => "-infinity".to_owned(),
        _ => since_2000(SignedDuration::from_hours(i64::from(days) * 24))?
            .date()
            .to_string(),
    })
}

fn timestamp(microseconds: i64, zone: &str) -> Option<String> {
    Some(match microseconds {
        i64::MAX => "infinity".to_owned(),
        i64::MIN => "-infinity".to_owned(),
        _ => {
            let moment = since_2000(SignedDuration::from_micros(microseconds))?;
            format!("{} {}{zone}", moment.date(), moment.time())
        }
    })
}

fn clock(microseconds: i64) -> String {
    let sign = if microseconds < 0 { "-" } else { "" };
    let (seconds, fraction) = (
        microseconds.unsigned_abs() / 1_000_000,
        microseconds.unsigned_abs() % 1_000_000,
    );
    let fraction = format!(".{fraction:06}");
    let fraction = fraction.trim_end_matches(['0', '.']);
    format!(
        "{sign}{:02}:{:02}:{:02}{fraction}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn network(bytes: &[u8]) -> Option<String> {
    let ([_family, prefix, _is_cidr, _length], address) = bytes.split_first_chunk()?;
    let address = <[u8; 4]>::try_from(address)
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(address).map(IpAddr::from));
    Some(format!("{}/{prefix}", address.ok()?))
}

fn range(fields: &mut Fields<'_>, bound_oid: u32) -> Option<String> {
    let flags = fields.u8().ok()?;
    if flags & 1 != 0 {
        return Some("empty".to_owned());
    }
    let mut bound = |infinite: u8| match flags & infinite {
        0 => text_of(bound_oid, fields.value().ok()??),
        _ => Some(String::new()),
    };
    let (lower, upper) = (bound(8)?, bound(16)?);
    let open = if flags & 2 == 0 { '(' } else { '[' };
    let close = if flags & 4 == 0 { ')' } else { ']' };
    Some(format!("{open}{lower},{upper}{close}"))
}

fn array(mut fields: Fields<'_>) -> Option<String> {
    let dimensions = fields.u32().ok().filter(|&count| count <= MAX_DIMENSIONS)?;
    let (_has_nulls, element_oid) = (fields.u32().ok()?, fields.u32().ok()?);
    let mut lengths = Vec::new();
    for _ in 0..dimensions {
        lengths.push(fields.u32().ok()?);
        let _lower_bound = fields.i32().ok()?;
    }
    if lengths.is_empty() || lengths.contains(&0) {
        return Some("{}".to_owned());
    }
    let mut text = String::new();
    push_dimension(&mut text, &mut fields, &lengths, element_oid)?;
    fields.rest().is_empty().then_some(text)
}

fn push_dimension(
    out: &mut String,
    fields: &mut Fields<'_>,
    lengths: &[u32],
    element_oid: u32,
) -> Option<()> {
    let Some((&length, inner)) = lengths.split_first() else {
        let element = fields
            .value()
            .ok()?
            .map(|bytes| element_text(element_oid, bytes));
        match element.as_deref() {
            Some(plain) if is_bare(plain) => out.push_str(plain),
            other => push_array_element(out, other),
        }
        return Some(());
    };
    out.push('{');
    for index in 0..length {
        if index > 0 {
            out.push(',');
        }
        push_dimension(out, fields, inner, element_oid)?;
    }
    out.push('}');
    Some(())
}

/// An element is never read as an array again, so a client cannot make the recursion deep.
fn element_text(type_oid: u32, bytes: &[u8]) -> String {
    let known = Type::from_oid(type_oid).filter(|known| !matches!(known.kind(), Kind::Array(_)));
    match known {
        Some(_) => text_or_bytes(type_oid, bytes),
        None => plain_text(bytes).unwrap_or_else(|| text_or_bytes(Type::BYTEA.oid(), bytes)),
    }
}

fn is_bare(element: &str) -> bool {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    !element.is_empty() && element.bytes().all(is_safe) && !element.eq_ignore_ascii_case("null")
}
