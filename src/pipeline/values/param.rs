//! JSON as a parameter, so that any value of a result can be sent back.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::shape::{Scalar, Shape};
use crate::upstream::{Param, push_array_element};

/// The shape matters only for an array, and for a string that is bound to `json`.
pub fn param(value: &Value, shape: Shape) -> Param {
    match (value, shape.delimiter) {
        (Value::Array(elements), Some(delimiter)) => {
            let mut literal = String::new();
            push_array(&mut literal, elements, shape.scalar, delimiter.into());
            Param::text(literal)
        }
        (Value::String(literal), Some(_)) => Param::text(literal),
        _ => scalar_text(value, shape.scalar).map_or(Param::NULL, Param::text),
    }
}

fn push_array(out: &mut String, elements: &[Value], scalar: Scalar, delimiter: char) {
    out.push('{');
    for (index, element) in elements.iter().enumerate() {
        if index > 0 {
            out.push(delimiter);
        }
        match element {
            Value::Array(inner) if scalar != Scalar::Json => {
                push_array(out, inner, scalar, delimiter);
            }
            _ => push_array_element(out, scalar_text(element, scalar).as_deref()),
        }
    }
    out.push('}');
}

fn scalar_text(value: &Value, scalar: Scalar) -> Option<Cow<'_, str>> {
    match value {
        Value::Null => None,
        Value::String(text) if scalar != Scalar::Json || is_serialised(text) => Some(text.into()),
        _ => Some(value.to_string().into()),
    }
}

/// Callers often serialise a document before they bind it. Nobody does that to a number, so `"12"`
/// stays a JSON string.
fn is_serialised(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"'])
        && serde_json::from_str::<IgnoredAny>(text).is_ok()
}
