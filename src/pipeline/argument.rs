//! Checks on the arguments that many calls share.

use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::limits::INTENT_CHARS;
use crate::problem::{Cause, Problem, Result};

/// Reads a call's JSON arguments, naming the field that is wrong.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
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
