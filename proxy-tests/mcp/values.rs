//! Values reach the agent exactly, and work when it sends them back.

use serde_json::{Value, json};

use crate::harness::{CRM, CRM_GRANTS, Process, Sql, Stack};

fn exact(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

#[test]
fn no_value_is_rounded_shifted_or_lost() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let mut engine = Process::spawn(stack.command("serve").env("TZ", "Asia/Tokyo"));
    engine.wait_for("Basalt is ready");
    let mut mcp = stack.mcp();

    for (literal, type_name, expected) in [
        ("9007199254740995", "int8", json!("9007199254740995")),
        (
            "12345678901234567.891",
            "numeric",
            json!("12345678901234567.891"),
        ),
        (
            r#"{"k": 7000000000000000123}"#,
            "jsonb",
            exact(r#"{"k":7000000000000000123}"#),
        ),
        (
            "2031-05-04 01:02:03.456789",
            "timestamp",
            json!("2031-05-04T01:02:03.456789"),
        ),
        (
            "2031-05-04 01:02:03.456789+09",
            "timestamptz",
            json!("2031-05-03T16:02:03.456789Z"),
        ),
        ("infinity", "date", json!("infinity")),
        ("{2,NaN,NULL}", "numeric[]", json!(["2", "NaN", null])),
        (r"\x00ff", "bytea", json!(r"\x00ff")),
        (
            "0193a4c2-7d1e-7b3a-9f00-3c1d5e8a2b44",
            "uuid",
            json!("0193a4c2-7d1e-7b3a-9f00-3c1d5e8a2b44"),
        ),
        ("a\"\\\n\u{2028}é😀", "text", json!("a\"\\\n\u{2028}é😀")),
    ] {
        let read = mcp.call(
            "query",
            json!({ "sql": format!("select '{literal}'::{type_name} as v") }),
        );
        assert_eq!(read["rows"][0]["v"], expected, "{type_name}");
        let sql = format!("select $1::{type_name} = '{literal}' as same");
        for parameter in [expected, json!(literal)] {
            let echo = mcp.call("query", json!({ "sql": sql, "params": [parameter] }));
            assert_eq!(echo["rows"][0]["same"], true, "{type_name} as {parameter}");
        }
    }

    let twins = mcp.call("query", json!({ "sql": "select 1 as v, 2 as v, 3 as v_2" }));
    let row = &twins["rows"][0];
    let values: Vec<&Value> = twins["columns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|name| &row[name.as_str().unwrap()])
        .collect();
    assert_eq!(values, [1, 2, 3]);
}

#[test]
fn long_numbers_as_parameters_are_written_with_every_digit() {
    let stack = Stack::serving(
        "create table sums (id int8 primary key, total numeric, extra jsonb)",
        "--write sums",
    );
    let params = exact(r#"[9007199254740995, 12345678901234567.891, {"k": 7000000000000000123}]"#);
    stack.mcp().call("write", json!({ "sql": "insert into sums values ($1, $2, $3)", "params": params, "intent": "Store a sum" }));
    assert_eq!(
        stack.admin().rows("table sums"),
        [r#"9007199254740995|12345678901234567.891|{"k": 7000000000000000123}"#]
    );
}
