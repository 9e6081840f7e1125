#![allow(clippy::unwrap_used)]

use tokio_postgres::types::Type;

use super::binary::text_of;
use super::json::write_json;
use super::*;

fn shape(of: &Type) -> Shape {
    Shape::built_in(of.oid()).unwrap()
}

#[test]
fn text_becomes_json_with_nothing_lost() {
    for (of, text, json) in [
        (Type::INT8, "-9007199254740991", "-9007199254740991"),
        (Type::INT8, "9007199254740995", r#""9007199254740995""#),
        (Type::FLOAT8, "1e+300", "1e+300"),
        (Type::FLOAT8, "-Infinity", r#""-Infinity""#),
        (
            Type::JSON,
            "{\"k\":\n7000000000000000123}",
            r#"{"k": 7000000000000000123}"#,
        ),
        (
            Type::TIMESTAMP,
            "2031-05-04 01:02:03.456789",
            r#""2031-05-04T01:02:03.456789""#,
        ),
        (
            Type::TIMESTAMPTZ,
            "2031-05-04 01:02:03+00",
            r#""2031-05-04T01:02:03Z""#,
        ),
        (
            Type::TIMESTAMPTZ,
            "2031-05-04 01:02:03-08",
            r#""2031-05-04T01:02:03-08:00""#,
        ),
        (
            Type::TIMESTAMPTZ,
            "0044-03-15 12:00:00+00 BC",
            r#""0044-03-15 12:00:00+00 BC""#,
        ),
        (Type::NUMERIC_ARRAY, "{2,NaN,NULL}", r#"["2","NaN",null]"#),
        (Type::INT4_ARRAY, "[0:1]={5,6}", r#""[0:1]={5,6}""#),
        (
            Type::TEXT_ARRAY,
            r#"{{"NULL","a\"}"},{"",é}}"#,
            r#"[["NULL","a\"}"],["","é"]]"#,
        ),
        (
            Type::BOX_ARRAY,
            "{(1,1),(0,0);(2,2),(1,1)}",
            r#"["(1,1),(0,0)","(2,2),(1,1)"]"#,
        ),
    ] {
        let mut out = Vec::new();
        write_json(&mut out, shape(&of), Some(text.as_bytes()));
        assert_eq!(String::from_utf8(out).unwrap(), json);
    }
}

#[test]
fn repeated_column_names_get_keys_of_their_own() {
    let writer = RowWriter::new(&["v", "v", "v_2", "v"], &[Shape::default(); 4]);
    assert_eq!(writer.names, ["v", "v_3", "v_2", "v_4"]);
}

#[test]
fn a_parameter_takes_the_form_of_its_type() {
    for (of, json, text) in [
        (Type::JSONB, "[1,[]]", "[1,[]]"),
        (Type::INT4_ARRAY, "[[1],[null]]", r#"{{"1"},{NULL}}"#),
        (Type::JSONB, r#""12""#, r#""12""#),
        (Type::JSONB, r#""{\"a\":1}""#, r#"{"a":1}"#),
        (Type::JSONB_ARRAY, r#"[[1],"a"]"#, r#"{"[1]","\"a\""}"#),
        (
            Type::NUMERIC,
            "12345678901234567.891",
            "12345678901234567.891",
        ),
    ] {
        let sent = param(&serde_json::from_str(json).unwrap(), shape(&of));
        assert_eq!(sent.value.unwrap(), text);
    }
}

#[test]
fn binary_values_read_as_postgres_prints_them() {
    for (of, bytes, text) in [
        (Type::NUMERIC, "000300014000000300010929 1a7c", "-12345.678"),
        (Type::NUMERIC, "0001fffe0000000604b0", "0.000012"),
        (Type::NUMERIC, "00010002000000000005", "500000000"),
        (Type::DATE, "ffffffff", "1999-12-31"),
        (
            Type::TIMESTAMPTZ,
            "000000000016e360",
            "2000-01-01 00:00:01.5+00",
        ),
        (Type::TIME, "0000000000989680", "00:00:10"),
        (Type::INT4_RANGE, "12 00000004 00000007", "[7,)"),
        (
            Type::INT2_ARRAY,
            "00000001 00000001 00000015 00000002 00000001 00000002 0005 ffffffff",
            "{5,NULL}",
        ),
    ] {
        let bytes = hex::decode(bytes.replace(' ', "")).unwrap();
        assert_eq!(text_of(of.oid(), &bytes).as_deref(), Some(text));
    }
}

#[test]
fn no_binary_value_reads_much_longer_than_it_is() {
    let types: Vec<u32> = (0..7000)
        .filter(|&oid| Type::from_oid(oid).is_some())
        .chain([99_999])
        .collect();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..50_000 {
        let length = [1, 2, 4, 8, 10, 12, 16, 28][random.usize(..8)];
        let bytes: Vec<u8> = (0..length)
            .map(|_| [0, 0, 1, 255, random.u8(..)][random.usize(..5)])
            .collect();
        let text = text_of(types[random.usize(..types.len())], &bytes);
        assert!(text.map_or(0, |text| text.len()) < 500);
    }
}
