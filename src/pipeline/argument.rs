//! Checks on the arguments that many calls share.

use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::limits::INTENT_CHARS;
use crate::problem::{Cause, Problem, Result};

/// Each takes about 100 bytes once it is read, however short it is.
pub const MAX_VALUES: usize = 100_000;

/// Reads a call's JSON arguments, naming the field that is wrong.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    if json.len() > MAX_VALUES && count_values(json) > MAX_VALUES {
        return Err(Problem::invalid(format!(
            "the arguments hold more than {MAX_VALUES} JSON values; send a long array or document as one string"
        )));
    }
    // The path is tracked only after a failure: it costs an allocation a field.
    serde_json::from_str(json).or_else(|_| {
        let mut reader = serde_json::Deserializer::from_str(json);
        serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            let message = error.to_string();
            let (message, _position) = message.rsplit_once(" at line ").unwrap_or((&message, ""));
            Problem::invalid(message)
        })
    })
}

/// Every value but the outermost follows a comma, or a bracket that opens.
fn count_values(json: &str) -> usize {
    let (mut count, mut in_string, mut bytes) = (0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

pub fn intent(text: &str) -> Result<&str> {
    let text = text.trim();
    if text.is_empty() {
        return Err(Cause::IntentRequired.into());
    }
    if text.len() > INTENT_CHARS && text.chars().count() > INTENT_CHARS {
        let message = format!("intent is longer than {INTENT_CHARS} characters");
        return Err(Problem::invalid(message));
    }
    if text.contains('\0') {
        return Err(Problem::invalid("intent holds a NUL character"));
    }
    Ok(text)
}

pub fn id(name: &str, text: &str) -> Result<Uuid> {
    Uuid::try_parse(text.trim()).map_err(|_| Problem::invalid(format!("{name} is not a UUID")))
}
