//! What the ledger stores is exact, whatever the value and the session's settings.

use serde_json::json;

use super::{Guarded, apply};
use crate::harness::Sql;

const ODD_TYPES: &str = r#"
create type mood as enum ('sad', 'a "b"');
create type pair as (a int, b text);
create domain moment as timestamptz;
create table odd (
    id timestamptz, tag text collate "C", j json, jb jsonb, bounds int[], words text[], zero float8, third float8, p point,
    span interval, cash money, during tstzrange, m mood, two pair, at moment, day date, raw bytea, pad char(4),
    bits bit(3), big int8, exact numeric, yes bool, net inet, primary key (tag, id));
"#;

const ODD_ROWS: &str = r#"
insert into odd values
  ('2020-03-04 05:06:07.891+02', 'a,b', '{"b":1,  "a":"\u0000"}', 'null', '[0:1]={5,6}', '{NULL,"NULL","a\\b"}', '-0', 1 / 3::float8,
   '(0.1,2)', '-1 day +02:03:04', 12.5::numeric, '[2020-01-01,infinity)', 'a "b"', (null, null), 'infinity', '0001-02-03 BC', '\x00ff', 'a',
   '101', 9007199254740995, 12345678901234567.891, false, '10.0.0.1');
insert into odd (id, tag, jb, words, two) values ('2020-01-01+00', '', '{"k":7000000000000000123}', '{}', (1, E'"\\'));
"#;

const ODD_SETTINGS: &str = "set timezone = 'Asia/Kathmandu'; set datestyle = 'SQL, DMY'; set intervalstyle = sql_standard;
    set extra_float_digits = -5; set bytea_output = escape; set array_nulls = off; set quote_all_identifiers = on;
    set standard_conforming_strings = off; set transform_null_equals = on; set xmloption = document";

const ALL_ROWS: &str = "select odd::text from odd order by id";

#[test]
fn odd_values_are_held_replayed_and_written_back_exactly() {
    let mut guard = Guarded::new(ODD_TYPES, "--write odd --hold-over 0");
    let original = guard
        .admin
        .rows(&format!("begin; {ODD_ROWS} {ALL_ROWS}; rollback"));
    let id = guard.approved(ODD_ROWS);
    let mut odd_session = guard.another_connection();
    odd_session.run(ODD_SETTINGS);
    odd_session.run(&apply(id));
    assert_eq!(guard.admin.rows(ALL_ROWS), original);

    let lines = guard.review(id)["lines"].take();
    let shown = &lines[0]["after"];
    assert_eq!(
        lines[0]["key"],
        json!({"id": "2020-03-04T03:06:07.891Z", "tag": "a,b"})
    );
    assert_eq!(
        json!([
            shown["big"],
            shown["exact"],
            shown["zero"],
            shown["words"],
            shown["bounds"],
            shown["yes"],
            shown["at"]
        ]),
        json!([
            "9007199254740995",
            "12345678901234567.891",
            "-0",
            [null, "NULL", "a\\b"],
            "[0:1]={5,6}",
            false,
            "infinity"
        ])
    );
    assert_eq!(
        lines[1]["after"]["jb"].to_string(),
        r#"{"k":7000000000000000123}"#
    );

    let id = guard.approved("delete from odd");
    odd_session.run(&apply(id));
    guard.admin.run(
        "create function restore() returns bigint language sql security definer as $$
           select basalt_guard.begin_revert(basalt_guard.new_id(), gen_random_uuid(), 'Restore', null);
           select basalt_guard.write_rows(array(
             select (shape_id, 'INSERT', key, before, '{}')::basalt_guard.row_write from basalt_guard.row_changes where op = 'DELETE'))
         $$",
    );
    assert_eq!(odd_session.value("select restore()"), "2");
    assert_eq!(guard.admin.rows(ALL_ROWS), original);
    // The trigger and the set-wise writer took three images of each row, and all agree.
    let images =
        "select count(*) from basalt_guard.row_changes group by key, coalesce(before, after)";
    assert_eq!(guard.admin.rows(images), ["3", "3"]);
}

#[test]
fn any_text_comes_out_of_a_row_as_it_went_in() {
    const PIECES: [&str; 12] = [
        "\"", "\\", ",", "(", ")", "{", "}", " ", "\n", "NULL", "a", "é",
    ];
    let mut guard = Guarded::crm();
    let mut random = fastrand::Rng::with_seed(7);
    let split = guard
        .admin
        .prepare("select basalt_guard.cells(row($1::text, $2::text, $3::text, $4::text)::text)")
        .unwrap();
    for _ in 0..2000 {
        let cells: [Option<String>; 4] = std::array::from_fn(|_| {
            let length = random.usize(..6).checked_sub(1)?;
            Some(
                (0..length)
                    .map(|_| PIECES[random.usize(..PIECES.len())])
                    .collect(),
            )
        });
        let row = guard
            .admin
            .query_one(&split, &[&cells[0], &cells[1], &cells[2], &cells[3]])
            .unwrap();
        assert_eq!(row.get::<_, Vec<Option<String>>>(0), cells);
    }
}

#[test]
fn a_large_value_is_recorded_whole_and_a_huge_hold_is_refused() {
    let mut guard = Guarded::crm();
    let large = r#"repeat('"x", ' || repeat('y', 95), 50000)"#;
    guard
        .agent
        .run(&format!("update leads set name = {large} where id = 99"));
    assert_eq!(
        guard.admin.value(&format!(
            "select after[2] = {large} from basalt_guard.row_changes"
        )),
        "t"
    );
    guard
        .admin
        .run("update leads set name = repeat('z', 9000000) where id in (97, 98)");
    assert_eq!(
        guard.refusal("delete from leads where id in (97, 98)"),
        super::NOT_ALLOWED
    );
}

#[test]
fn a_row_that_a_trigger_changes_again_is_recorded_in_true_order() {
    let mut guard = Guarded::new(
        "create table steps (id int primary key, n int not null default 0, echo int not null default 0);
         insert into steps values (1), (2);
         create function echo() returns trigger language plpgsql as
           $$ begin update steps set echo = echo + 1; return null; end $$;
         create trigger \"A echo\" after update of n on steps for each row execute function echo();",
        "--write steps",
    );
    guard.agent.run("update steps set n = 1");
    assert_eq!(
        guard.admin.rows(
            "select before, after from basalt_guard.row_changes where key = '{2}' order by seq"
        ),
        ["{2,0,0}|{2,1,0}", "{2,1,0}|{2,1,1}", "{2,1,1}|{2,1,2}"]
    );
}
