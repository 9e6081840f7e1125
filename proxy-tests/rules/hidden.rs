//! `--hide`: `*` means the visible columns, and naming a hidden one is refused.

use serde_json::json;

use super::meaning::{Queries, outcome};
use super::{PETS, PETS_GRANTS};
use crate::harness::*;

const STAFF: &str = "
create table staff (id int primary key, salary int not null default 1, name text unique);
create table desks (id int primary key, salary int, floor int);
insert into staff values (1, 987654, 'Ada'), (2, 876543, 'Bo');
insert into desks values (1, 5, 3);
";
const STAFF_GRANTS: &str = "--write staff --read desks --hide staff.salary";

#[test]
fn naming_a_hidden_column_is_refused_with_its_name() {
    let stack = Stack::serving(STAFF, STAFF_GRANTS);
    let (mut wire, mut direct) = (stack.wire(), stack.direct());
    for sql in [
        "select salary from staff",
        "select public.staff.salary + 0 from staff",
        "select id from staff where salary > 1",
        "select id from staff s order by s.salary",
        "select count(*) from staff group by salary",
        "select (select salary) from staff",
        "select b from staff s (a, b)",
        "select s from staff s",
        "select (s).salary from staff s",
        "select to_jsonb(s.*) from staff s",
        "select s.to_json from staff s",
        "select 1 from staff join desks using (salary)",
        "select 1 from staff natural join desks",
        "select j.salary from (staff cross join (select 1) o) j",
        "with w as (select salary as x from staff) select 1 from w",
        "update staff set salary = 2 where id = 1",
        "update staff set name = salary::text where id = 1",
        "update staff set name = 'x' where id = 1 returning salary",
        "insert into staff (id, salary) values (3, 1)",
        "insert into staff values (3, 1, 'Cy')",
        "insert into staff (id) values (1) on conflict (id) do update set name = excluded.salary::text",
        "delete from staff where salary > 1",
    ] {
        let sql = format!("/* intent: test */ {sql}");
        let failure = wire.fails(&sql);
        assert_eq!(
            failure.detail["code"], "PERMISSION_DENIED",
            "{sql}: {failure:?}"
        );
        assert!(
            failure.message.contains("public.staff.salary"),
            "{sql}: {failure:?}"
        );
        assert_eq!(direct.fails(&sql).sql_state, "42501", "{sql}");
    }
    let body = stack
        .mcp()
        .fails("query", json!({ "sql": "select salary from staff" }));
    assert!(
        text(&body["message"]).contains("public.staff.salary"),
        "{body}"
    );
}

#[test]
fn a_star_means_the_visible_columns() {
    let stack = Stack::serving(STAFF, STAFF_GRANTS);
    let mut wire = stack.wire();
    wire.run("set basalt.intent = 'test'");
    for (sql, row) in [
        ("select * from staff where id = 1", "1|Ada"),
        ("table staff order by 2 limit 1", "1|Ada"),
        (
            "select s.*, d.salary from staff s join desks d on d.id = s.id",
            "1|Ada|5",
        ),
        ("select * from staff join desks using (id)", "1|Ada|5|3"),
        (
            "select row_to_json(s) from (select * from staff where id = 1) s",
            r#"{"id":1,"name":"Ada"}"#,
        ),
        (
            "select count(*) from desks where exists (select * from staff)",
            "1",
        ),
        (
            "select id as salary from staff order by salary desc limit 1",
            "2",
        ),
        ("select (select salary from desks) from staff limit 1", "5"),
        (
            "update staff set name = 'Ann' where id = 1 returning *",
            "1|Ann",
        ),
        (
            "insert into staff (id, name) values (3, 'Cy') returning staff.*",
            "3|Cy",
        ),
        ("insert into staff values (4) returning *", "4|NULL"),
    ] {
        assert_eq!(wire.value(sql), row, "{sql}");
    }
    let answer = stack.mcp().call(
        "query",
        json!({ "sql": "select * from staff where id = 2" }),
    );
    assert_eq!(answer["rows"], json!([{ "id": 2, "name": "Bo" }]));

    // Reads of such a table are still tracked.
    wire.run("select * from staff");
    stack
        .admin()
        .run("update staff set salary = 2 where id = 2");
    assert_eq!(
        wire.fails("update staff set name = 'B' where id = 2")
            .sql_state,
        "BS004"
    );

    stack.init("--show staff.salary");
    wait_until("the column shows", || {
        wire.value("select * from staff where id = 2") == "2|2|Bo"
    });
}

/// A table with a hidden column reads exactly as one that never had it, or is refused outright.
#[test]
fn random_queries_read_as_if_the_column_did_not_exist() {
    let plain = Database::new(PETS);
    let with_secret = PETS
        .replace(
            "name text not null);",
            "pin text default 'x', name text not null);",
        )
        .replace("into owners", "into owners (id, name)");
    let stack = Stack::serving(&with_secret, &format!("{PETS_GRANTS} --hide owners.pin"));
    let (mut wire, mut reference) = (stack.wire(), plain.admin());
    let mut refusals = 0;
    for seed in 1000..1400 {
        let sql = Queries::new(seed).query(2);
        let (actual, expected) = (outcome(&mut wire, &sql), outcome(&mut reference, &sql));
        if actual == Err("42501".into()) {
            assert!(wire.fails(&sql).message.contains("owners.pin"), "{sql}");
            // A natural join of the table with itself would compare the hidden column.
            refusals += usize::from(expected.is_ok() && !sql.contains("natural"));
        } else {
            assert_eq!(actual, expected, "seed {seed}: {sql}");
        }
    }
    assert!(refusals < 10, "{refusals} valid queries were refused");
}

#[test]
fn an_error_does_not_quote_what_a_trigger_read_with_other_rights() {
    let schema = "
        create table vault (code text);
        create table people (id int primary key);
        create table cases (id int primary key, person int references people on delete cascade, note text);
        alter table cases enable row level security;
        create policy nothing on cases using (false);
        create function next_code(int) returns int language sql security definer as 'select code::int + $1 from vault';
        create function number() returns trigger language plpgsql as 'begin new.id := next_code(1); return new; end';
        create function object() returns trigger language plpgsql as $$ begin raise exception 'still open: %', old; end $$;
        create trigger number before insert on people for each row execute function number();
        create trigger object after delete on cases for each row execute function object();
        insert into vault values ('0');
        insert into people values (1);
        insert into cases values (1, 1, 'hush-note');
        update vault set code = 'hush-code';";
    let stack = Stack::serving(schema, "--write people --read cases");
    let mut wire = stack.wire();
    for (sql, sql_state) in [
        ("insert into people values (2)", "22P02"),
        ("delete from people", "P0001"),
    ] {
        let failure = wire.fails(&format!("/* intent: test */ {sql}"));
        assert_eq!(failure.sql_state, sql_state);
        assert!(!format!("{failure:?}").contains("hush"), "{failure:?}");
    }
}
