//! Columns and values as the read-only mode gives them: a value's JSON type follows from its column's.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use tokio_postgres::types::Type;

pub const TEXT_CHARS: usize = 4096;
pub const BINARY_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Boolean,
    Integer,
    Bigint,
    Float,
    Decimal,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Uuid,
    Json,
    Xml,
    Unknown,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    name: String,
    pub kind: Kind,
    pub native_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    precision: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<i32>,
}

impl Column {
    /// `native_type` is left empty for a type that only the database can name.
    pub fn new(name: String, type_oid: u32, type_modifier: i32) -> Self {
        let known = Type::from_oid(type_oid);
        let kind = known.as_ref().map_or(Kind::Unknown, Kind::of);
        // After a 4-byte header, the precision is the high half and the scale 11 signed bits.
        let packed = Some(type_modifier - 4).filter(|packed| kind == Kind::Decimal && *packed >= 0);
        Self {
            name,
            kind,
            native_type: known
                .map(|known| known.name().to_owned())
                .unwrap_or_default(),
            precision: packed.map(|packed| packed >> 16),
            scale: packed.map(|packed| ((packed & 0x7ff) ^ 0x400) - 0x400),
        }
    }
}

impl Kind {
    fn of(known: &Type) -> Self {
        match *known {
            Type::BOOL => Self::Boolean,
            Type::INT2 | Type::INT4 | Type::OID => Self::Integer,
            Type::INT8 => Self::Bigint,
            Type::FLOAT4 | Type::FLOAT8 => Self::Float,
            Type::NUMERIC => Self::Decimal,
            Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::CHAR => Self::Text,
            Type::BYTEA => Self::Binary,
            Type::DATE => Self::Date,
            Type::TIME | Type::TIMETZ => Self::Time,
            Type::TIMESTAMP => Self::Timestamp,
            Type::TIMESTAMPTZ => Self::Timestamptz,
            Type::UUID => Self::Uuid,
            Type::JSON | Type::JSONB => Self::Json,
            Type::XML => Self::Xml,
            _ => Self::Unknown,
        }
    }

    /// Appends a value, given in Postgres's text form, as JSON. True if it had to be cut.
    pub fn write(self, out: &mut Vec<u8>, value: Option<&[u8]>) -> bool {
        let Some(value) = value else {
            out.extend_from_slice(b"null");
            return false;
        };
        match self {
            Self::Boolean => out.extend_from_slice(if value == b"t" { b"true" } else { b"false" }),
            // NaN and the infinities have no JSON number, and stay text.
            Self::Integer | Self::Float if value.last().is_some_and(u8::is_ascii_digit) => {
                out.extend_from_slice(value);
            }
            Self::Binary => {
                let digits = value.strip_prefix(b"\\x").unwrap_or(value);
                let kept = &digits[..digits.len().min(2 * BINARY_BYTES)];
                write_string(out, &STANDARD.encode(hex::decode(kept).unwrap_or_default()));
                return kept.len() < digits.len();
            }
            // A number with digits cut off is another number.
            Self::Decimal => write_string(out, &String::from_utf8_lossy(value)),
            _ => {
                let text = String::from_utf8_lossy(value);
                let cut = (text.len() > TEXT_CHARS)
                    .then(|| text.char_indices().nth(TEXT_CHARS))
                    .flatten();
                write_string(out, cut.map_or(&text, |(end, _)| &text[..end]));
                return cut.is_some();
            }
        }
        false
    }
}

fn write_string(out: &mut Vec<u8>, text: &str) {
    // A string always serialises, and a vector takes any write.
    let _ = serde_json::to_writer(out, text);
}
