//! Sends row values to the browser as text, because JavaScript rounds long numbers as it parses.

use axum::Json;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::problem::{Problem, Result};

/// The members of a result that hold a row, a key or a statement's parameters.
const ROW_MEMBERS: [&str; 6] = ["key", "before", "after", "now", "set", "params"];
/// The members that a page compares.
const SIDES: [(&str, &str); 2] = [("before", "after"), ("now", "set")];

pub fn with_text_cells(result: &impl Serialize) -> Result<Json<Value>> {
    let mut value = serde_json::to_value(result).map_err(Problem::internal)?;
    convert_rows(&mut value);
    Ok(Json(value))
}

fn convert_rows(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(convert_rows),
        Value::Object(members) => {
            for (old, new) in SIDES {
                tell_apart(members, old, new);
            }
            for (name, member) in members {
                match member {
                    Value::Object(row) if ROW_MEMBERS.contains(&name.as_str()) => {
                        row.values_mut().for_each(convert_cell);
                    }
                    Value::Array(row) if ROW_MEMBERS.contains(&name.as_str()) => {
                        row.iter_mut().for_each(convert_cell);
                    }
                    _ => convert_rows(member),
                }
            }
        }
        _ => {}
    }
}

/// As text, the JSON string `"5"` would equal the number 5, and a page would miss the change.
fn tell_apart(change: &mut Map<String, Value>, old: &str, new: &str) {
    let mut sides = change
        .iter_mut()
        .filter(|(name, _)| *name == old || *name == new)
        .filter_map(|(_, row)| row.as_object_mut());
    let (Some(first), Some(second)) = (sides.next(), sides.next()) else {
        return;
    };
    for (column, one) in first {
        let Some(other) = second.get_mut(column) else {
            continue;
        };
        if is_lookalike(one, other) || is_lookalike(other, one) {
            (*one, *other) = (one.to_string().into(), other.to_string().into());
        }
    }
}

fn is_lookalike(text: &Value, json: &Value) -> bool {
    let (
        Value::String(text),
        Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_),
    ) = (text, json)
    else {
        return false;
    };
    let spelling = json.to_string();
    *text == spelling
}

fn convert_cell(cell: &mut Value) {
    if !cell.is_null() && !cell.is_string() {
        *cell = Value::String(cell.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_json_type_alone_is_still_a_change() {
        let change = serde_json::json!({ "before": { "flag": "true", "same": "x" }, "after": { "flag": true, "same": "x" } });
        assert_eq!(
            with_text_cells(&change).expect("converted").0,
            serde_json::json!({ "before": { "flag": "\"true\"", "same": "x" }, "after": { "flag": "true", "same": "x" } })
        );
    }

    #[test]
    fn cells_keep_every_digit_and_counts_stay_numbers() {
        let result = r#"{"rows":2,"items":[{"after":{"set":{"k":7000000000000000123},"n":1.10,"t":"x","z":null},"params":[true]}]}"#;
        let result: Value = serde_json::from_str(result).expect("JSON");
        assert_eq!(
            with_text_cells(&result).expect("converted").to_string(),
            r#"{"rows":2,"items":[{"after":{"set":"{\"k\":7000000000000000123}","n":"1.10","t":"x","z":null},"params":["true"]}]}"#
        );
    }
}
