//! A parse tree in a form that is the same for SQL as written and as Postgres prints it back.

use pg_query::protobuf::{AExprKind, BoolExprType};
use serde::Serialize;
use serde_json::{Value, json};

/// Fields that tell where something stood in the text.
const PLACES: [&str; 3] = ["location", "list_start", "list_end"];

pub fn spelled(tree: &impl Serialize) -> Value {
    plain(serde_json::to_value(tree).unwrap_or_default())
}

fn plain(tree: Value) -> Value {
    match tree {
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(plain).collect();
            if items.len() > 1 && items[0] == json!({"name": "pg_catalog"}) {
                items.remove(0);
            }
            items.into()
        }
        Value::Object(mut fields) => {
            fields.retain(|name, _| !PLACES.iter().any(|place| name.ends_with(place)));
            match fields.remove("node") {
                Some(Value::Object(tagged)) => tagged
                    .into_iter()
                    .next()
                    .map_or(Value::Null, |(kind, body)| node(&kind, plain(body))),
                _ => fields
                    .into_iter()
                    .map(|(name, value)| (name, plain(value)))
                    .collect(),
            }
        }
        scalar => scalar,
    }
}

fn node(kind: &str, mut body: Value) -> Value {
    match kind {
        "String" => json!({"name": body["sval"]}),
        // Postgres prints the casts that it inferred, and quotes some numbers.
        "TypeCast" => body["arg"].take(),
        "AConst" => constant(&body["val"]),
        "List" => body["items"].take(),
        "AArrayExpr" => body["elements"].take(),
        "AExpr" => operation(&body),
        "BoolExpr" if body["boolop"] == BoolExprType::AndExpr as i32 => {
            all_of(body["args"].as_array().into_iter().flatten())
        }
        _ => json!({kind: body}),
    }
}

fn constant(value: &Value) -> Value {
    match value {
        Value::Object(wrapper) => wrapper.values().next().map_or(Value::Null, constant),
        Value::Null | Value::String(_) => value.clone(),
        other => other.to_string().into(),
    }
}

/// `IN`, `LIKE` and `BETWEEN` come back as the operators that they stand for.
fn operation(body: &Value) -> Value {
    let (name, right) = (&body["name"], &body["rexpr"]);
    let apply = |kind: AExprKind, name: &Value, right: &Value| {
        json!([kind.as_str_name(), name, body["lexpr"], right])
    };
    let operator = |symbol| json!([{"name": symbol}]);
    let kind = body["kind"].as_i64().and_then(|kind| kind.try_into().ok());
    match kind.and_then(|kind: i32| kind.try_into().ok()) {
        Some(AExprKind::AexprIn) if *name == operator("=") => {
            apply(AExprKind::AexprOpAny, name, right)
        }
        Some(AExprKind::AexprIn) => apply(AExprKind::AexprOpAll, name, right),
        Some(AExprKind::AexprLike) => apply(AExprKind::AexprOp, name, right),
        Some(AExprKind::AexprBetween) => all_of(&[
            apply(AExprKind::AexprOp, &operator(">="), &right[0]),
            apply(AExprKind::AexprOp, &operator("<="), &right[1]),
        ]),
        kind => apply(kind.unwrap_or_default(), name, right),
    }
}

fn all_of<'a>(terms: impl IntoIterator<Item = &'a Value>) -> Value {
    let flat = terms.into_iter().flat_map(|term| {
        term["and"]
            .as_array()
            .map_or(std::slice::from_ref(term), Vec::as_slice)
    });
    json!({"and": flat.collect::<Vec<_>>()})
}
