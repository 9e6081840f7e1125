//! Parameters of a statement. They travel as text with no type, so Postgres infers the type and a
//! call needs no earlier round trip to learn it.

use bytes::Bytes;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Param {
    /// Zero lets Postgres infer the type.
    pub type_oid: u32,
    pub binary: bool,
    pub value: Option<Bytes>,
}

impl Param {
    pub const NULL: Self = Self {
        type_oid: 0,
        binary: false,
        value: None,
    };

    pub fn text(value: impl Into<String>) -> Self {
        Self {
            value: Some(value.into().into()),
            ..Self::NULL
        }
    }
}

pub trait ToParam: Sync {
    fn to_param(&self) -> Param;
}

/// A parameter for `json` or `jsonb`.
pub struct Json<T>(pub T);

/// A parameter for `bytea`.
pub struct Bytea<'a>(pub &'a [u8]);

macro_rules! as_displayed {
    ($($type:ty),*) => {$(
        impl ToParam for $type {
            fn to_param(&self) -> Param {
                Param::text(self.to_string())
            }
        }
    )*};
}

as_displayed!(str, String, bool, i16, i32, i64, u16, u32, u64, usize, f64);
as_displayed!(uuid::Uuid, jiff::Timestamp, serde_json::Value);
as_displayed!(serde_json::value::RawValue);

impl ToParam for Param {
    fn to_param(&self) -> Param {
        self.clone()
    }
}

impl<T: ToParam + ?Sized> ToParam for &T {
    fn to_param(&self) -> Param {
        T::to_param(self)
    }
}

impl<T: ToParam + ?Sized> ToParam for Box<T> {
    fn to_param(&self) -> Param {
        T::to_param(self)
    }
}

impl<T: ToParam> ToParam for Option<T> {
    fn to_param(&self) -> Param {
        self.as_ref().map_or(Param::NULL, T::to_param)
    }
}

impl<T: Serialize + Sync> ToParam for Json<T> {
    fn to_param(&self) -> Param {
        // What cannot be serialised is sent as the empty text, which Postgres refuses as JSON.
        Param::text(serde_json::to_string(&self.0).unwrap_or_default())
    }
}

impl ToParam for Bytea<'_> {
    fn to_param(&self) -> Param {
        Param::text(format!("\\x{}", hex::encode(self.0)))
    }
}

impl<T: ToParam> ToParam for [T] {
    fn to_param(&self) -> Param {
        let mut text = String::from("{");
        for (index, element) in self.iter().enumerate() {
            if index > 0 {
                text.push(',');
            }
            let value = element.to_param().value;
            push_array_element(
                &mut text,
                value.as_deref().map(String::from_utf8_lossy).as_deref(),
            );
        }
        text.push('}');
        Param::text(text)
    }
}

impl<T: ToParam> ToParam for Vec<T> {
    fn to_param(&self) -> Param {
        self.as_slice().to_param()
    }
}

/// Appends one element of an array literal.
pub fn push_array_element(out: &mut String, element: Option<&str>) {
    let Some(element) = element else {
        return out.push_str("NULL");
    };
    out.push('"');
    for character in element.chars() {
        if matches!(character, '"' | '\\') {
            out.push('\\');
        }
        out.push(character);
    }
    out.push('"');
}
