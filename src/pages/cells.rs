//! Sends row values to the browser as text, because JavaScript rounds long numbers as it parses.

use axum::Json;
use serde::Serialize;
use serde_json::Value;

use crate::problem::{Problem, Result};

/// The members of a result that hold a row, a key or a statement's parameters.
const ROW_MEMBERS: [&str; 6] = ["key", "before", "after", "now", "set", "params"];

pub fn with_text_cells(result: &impl Serialize) -> Result<Json<Value>> {
    let mut value = serde_json::to_value(result).map_err(Problem::internal)?;
    convert_rows(&mut value);
    Ok(Json(value))
}

fn convert_rows(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(convert_rows),
        Value::Object(members) => {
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

fn convert_cell(cell: &mut Value) {
    if !cell.is_null() && !cell.is_string() {
        *cell = Value::String(cell.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
