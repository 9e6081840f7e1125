//! Values keep every digit on the way out, and mean the same when they are sent back.

use serde_json::{Value, json};

use crate::harness::*;

const TYPES: &str = "
create type mood as enum ('ok', 'not ok');
create type pair as (a int, b text);
create domain counts as int[];
create domain document as jsonb;
create table things (id int primary key, profile jsonb, tags text[], extra document);
insert into things values (1, '{}', '{}', '{}');";

/// A type, a literal of it, and its JSON.
const VALUES: &[(&str, &str, &str)] = &[
    ("bool", "t", "true"),
    ("int8", "9007199254740991", "9007199254740991"),
    ("int8", "9007199254740995", r#""9007199254740995""#),
    (
        "numeric",
        "12345678901234567.891",
        r#""12345678901234567.891""#,
    ),
    ("float8", "0.30000000000000004", "0.30000000000000004"),
    ("float8", "NaN", r#""NaN""#),
    ("text", "a\"\\\n\u{1}é🙂", r#""a\"\\\n\u0001é🙂""#),
    ("bytea", r"\x00ff", r#""\\x00ff""#),
    (
        "uuid",
        "0193a4c2-7d1e-7b3a-9f00-3c1d5e8a2b44",
        r#""0193a4c2-7d1e-7b3a-9f00-3c1d5e8a2b44""#,
    ),
    ("date", "infinity", r#""infinity""#),
    ("date", "2031-05-04", r#""2031-05-04""#),
    (
        "timestamp",
        "2031-05-04 01:02:03.456789",
        r#""2031-05-04T01:02:03.456789""#,
    ),
    (
        "timestamptz",
        "2031-05-04 01:02:03+00",
        r#""2031-05-04T06:32:03+05:30""#,
    ),
    ("interval", "1 day 02:00", r#""1 day 02:00:00""#),
    (
        "jsonb",
        r#"{"k":7000000000000000123}"#,
        r#"{"k":7000000000000000123}"#,
    ),
    ("jsonb", "[1, [2]]", "[1,[2]]"),
    ("jsonb", "[]", "[]"),
    ("jsonb", r#""12""#, r#""12""#),
    (
        "jsonb[]",
        r#"{"[1]","{\"a\": null}"}"#,
        r#"[[1],{"a":null}]"#,
    ),
    ("numeric[]", "{2,NaN,NULL}", r#"["2","NaN",null]"#),
    (
        "text[]",
        r#"{{"NULL",NULL},{"a,\"}",""}}"#,
        r#"[["NULL",null],["a,\"}",""]]"#,
    ),
    ("int[]", "{}", "[]"),
    ("int[]", "[0:1]={5,6}", r#""[0:1]={5,6}""#),
    (
        "box[]",
        "{(1,1),(0,0);(3,3),(2,2)}",
        r#"["(1,1),(0,0)","(3,3),(2,2)"]"#,
    ),
    ("mood[]", r#"{ok,"not ok"}"#, r#"["ok","not ok"]"#),
    ("counts", "{1,2}", "[1,2]"),
    ("pair", "(1,x)", r#""(1,x)""#),
    ("int4range", "[1,5)", r#""[1,5)""#),
];

#[test]
fn every_value_survives_the_way_out_and_back() {
    let mut stack = Stack::new(TYPES);
    for setting in [
        "timezone = 'Asia/Kolkata'",
        "datestyle = 'German'",
        "extra_float_digits = 0",
    ] {
        stack.admin().run(&format!(
            "alter database {} set {setting}",
            stack.database.name
        ));
    }
    stack.init("--write things");
    stack.serve();
    let mut mcp = stack.mcp();
    let day_first = mcp.call("query", json!({"sql": "select '04.05.2031'::date as day"}));
    assert_eq!(day_first["rows"][0]["day"], "2031-05-04");
    for (name, literal, expected) in VALUES {
        let expected: Value = serde_json::from_str(expected).unwrap();
        let sql = format!("select '{literal}'::{name} as v");
        assert_eq!(
            mcp.call("query", json!({"sql": sql}))["rows"][0]["v"],
            expected,
            "{sql}"
        );
        let sql = format!("select $1::{name}::text = '{literal}'::{name}::text as same");
        let answer = mcp.call("query", json!({"sql": sql, "params": [expected]}));
        assert_eq!(answer["rows"][0]["same"], true, "{sql}");
    }
}

#[test]
fn a_parameter_takes_the_type_of_its_column() {
    let stack = Stack::serving(TYPES, "--write things");
    let mut mcp = stack.mcp();
    let mut set = |column: &str, value: Value| {
        let sql = format!("update things set {column} = $1 returning {column} as v");
        mcp.call(
            "write",
            json!({"sql": sql, "params": [value], "intent": "Try it"}),
        )["returning"][0]["v"]
            .take()
    };
    for column in ["profile", "extra"] {
        for value in [
            json!([]),
            json!(["a"]),
            json!("plain"),
            json!("12"),
            json!(12),
            json!({"a": [1]}),
        ] {
            assert_eq!(set(column, value.clone()), value, "{column}");
        }
    }
    assert_eq!(set("profile", json!(r#"{"a": 1}"#)), json!({"a": 1}));
    assert_eq!(set("tags", json!(["a", "b,c"])), json!(["a", "b,c"]));
}
