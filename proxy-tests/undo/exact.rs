//! Restored values have the same text as before, whatever the type or the session's settings.

use super::{Scene, WRITE_ALL};
use crate::harness::{Sql, Stack};

const ODD_VALUES: &str = r#"
create type mood as enum ('calm', 'cross');
create type pair as (label text, amount numeric);
create domain code as text not null check (value <> '');
create table odd (
    id int primary key, touched int not null default 0,
    doc jsonb, spelt json, bounded int[], zero float8, third float8, small float4, spot point,
    span interval, cash money, period tstzrange, feeling mood, both_ pair, tag code, blob bytea,
    moment timestamptz, day date, exact numeric, padded char(5), bits varbit, words tsvector,
    markup xml, note text, flag boolean, address inet, pairs pair[]
);
insert into odd values
    (1, 0, 'null', '{"b":1,  "a":2}', '[0:1]={5,6}', '-0', 1.0 / 3, 0.1, '(0.1,0.30000000000000004)',
     '-1 year +2 days -03:00:00.5', 12.34, '[2031-05-04 01:02:03.456789+09,)', 'cross', '("a,b",1.50)',
     'x', '\x00ff', '2031-05-04 01:02:03.456789+00', '2031-05-04', 1.500, 'ab', '101', 'a:1 b:2',
     'loose <b>text</b>', E'quote " slash \\ comma , (paren) NULL \n', true, '10.0.0.1', '{"(a,1)",NULL}'),
    (2, 0, null, 'null', '{}', 'NaN', 'Infinity', null, null, '0', null, 'empty', null, '(,)', 'NULL', '',
     'infinity', '0044-03-15 BC', 'NaN', '', '', '', null, '', false, '::1/64', '{}'),
    (3, 0, null, null, null, null, null, null, null, null, null, null, null, null, 'y', null,
     null, null, null, null, null, null, null, null, null, null, null);
"#;

const OVERWRITE: &str = r#"update odd set doc = null, spelt = '{"a":2,"b":1}', bounded = '{5,6}',
    zero = 0, third = 0.333, small = 2, spot = '(1,1)', span = '1 day', cash = 1::numeric,
    period = null, feeling = 'calm', both_ = null, tag = 'z', blob = null, moment = '2020-01-02 00:00Z',
    day = '2020-01-02', exact = 1.5, padded = null, bits = null, words = null, markup = '<a/>',
    note = null, flag = null, address = null, pairs = null"#;

#[test]
fn updated_and_deleted_values_return_exactly() {
    let mut scene = Scene::new(ODD_VALUES);
    scene.assert_round_trip(&[OVERWRITE]);
    scene.assert_round_trip(&["delete from odd where id > 0"]);
}

#[test]
fn output_settings_of_the_database_change_nothing() {
    let mut stack = Stack::installed(ODD_VALUES, WRITE_ALL);
    let mut superuser = stack.database.superuser();
    for setting in [
        "timezone = 'Asia/Kathmandu'",
        "datestyle = 'SQL, DMY'",
        "intervalstyle = sql_standard",
        "extra_float_digits = -10",
        "bytea_output = escape",
        "xmloption = document",
        "array_nulls = off",
    ] {
        superuser.run(&format!(
            "alter database {} set {setting}",
            stack.database.name
        ));
    }
    stack.serve();
    let mut scene = Scene::of(stack);
    scene.app.run("set extra_float_digits = 3");

    scene.assert_round_trip(&[OVERWRITE]);
    scene.assert_round_trip(&["delete from odd where id > 0"]);
}

#[test]
fn a_change_that_equality_cannot_see_still_counts_as_a_persons_edit() {
    let mut scene = Scene::new(ODD_VALUES);
    let run = scene.run(&["update odd set touched = 1"]);
    scene.app.run("update odd set exact = 1.5 where id = 1");

    assert_eq!(scene.skips(&run), [r#"public.odd {"id":1} CHANGED_AFTER"#]);
}

#[test]
fn five_megabytes_of_text_return() {
    let mut scene = Scene::new(
        "create table books (id int primary key, body text);
         insert into books select 1, string_agg(md5(n::text), '') from generate_series(1, 160000) n",
    );
    let digest = "select md5(body), length(body) from books";
    let before = scene.app.value(digest);
    let run = scene.run(&["update books set body = 'gone'"]);

    scene.undo(&run);

    assert_eq!(scene.app.value(digest), before);
}

#[test]
fn identity_keys_return_and_generated_columns_are_recomputed() {
    let mut scene = Scene::new(
        "create table items (
            id bigint generated always as identity primary key,
            price int not null,
            doubled int generated always as (price * 2) stored
         );
         insert into items (price) values (5), (7)",
    );
    scene.assert_round_trip(&[
        "delete from items where id = 1",
        "update items set price = 9",
    ]);
    assert_eq!(
        scene.app.rows("select * from items order by id"),
        ["1|5|10", "2|7|14"]
    );

    let run = scene.run(&[
        "update items set id = default where id = 1",
        "update items set price = 8 where id = 2",
    ]);
    assert_eq!(scene.skips(&run), [r#"public.items {"id":3} CONSTRAINT"#]);
}

#[test]
fn a_document_that_would_read_as_another_is_shown_as_its_text() {
    let mut scene = Scene::new("create table docs (id int primary key, doc json)");
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    let as_text = [
        "null",
        r#""null""#,
        r#""{\"admin\": true}""#,
        r#"{"admin": true, "admin": false}"#,
        r#"{"$serde_json::private::Number": "x"}"#,
        "[1e99999]",
        &deep,
    ];
    let embedded = [r#""plain""#, r#"{"a:b": "c:d", "e": [1.50, null]}"#];
    let run = scene.run(&[]);
    for (id, doc) in as_text.iter().chain(&embedded).enumerate() {
        scene.write(&run, &format!("insert into docs values ({id}, '{doc}')"));
    }

    let preview = scene.preview(&run);

    let lines = super::items(&preview).iter().rev();
    let shown: Vec<_> = lines.map(|line| line["now"]["doc"].clone()).collect();
    let parsed = embedded.map(|doc| serde_json::from_str(doc).expect("JSON"));
    assert_eq!(
        shown,
        [&as_text.map(serde_json::Value::from)[..], &parsed].concat()
    );
}
