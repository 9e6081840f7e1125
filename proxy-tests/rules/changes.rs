//! A running engine follows the schema, the policy and a pause.

use serde_json::json;

use super::{PETS, PETS_GRANTS, refused};
use crate::harness::*;

#[test]
fn migrations_need_no_restart() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let (mut wire, mut mcp, mut admin) = (stack.wire(), stack.mcp(), stack.admin());
    let nested = "select s.*, 0 from (select * from owners where id = 1) s";
    let read = json!({ "sql": "select name from owners order by name limit 1" });
    assert_eq!(wire.value(nested), "1|Ada|0");
    mcp.call("query", read.clone());

    admin.run("alter table owners add column city text default 'Oslo'");
    assert_eq!(wire.value(nested), "1|Ada|Oslo|0");

    // The rewrite names the key, which the agent's statement does not.
    admin.run("alter table owners rename id to owner_id");
    assert_eq!(mcp.call("query", read)["rows"], json!([{ "name": "Ada" }]));
    assert_eq!(
        wire.value("select name from owners order by name limit 1"),
        "Ada"
    );
    admin.run("alter table owners rename owner_id to id");
    assert_eq!(
        wire.value("select name from owners order by name limit 1"),
        "Ada"
    );

    admin.run("create function answer() returns int language sql immutable as 'select 42'");
    assert_eq!(wire.value("select answer()"), "42");
    admin.run("alter function answer() volatile");
    wait_until("the function is refused", || {
        wire.simple_query("select answer()").is_err()
    });
    refused(&mut wire, "select answer()", "FUNCTION_NOT_ALLOWED");
}

#[test]
fn no_write_passes_that_the_guard_would_miss() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let (mut wire, mut admin) = (stack.wire(), stack.admin());
    wire.run("set basalt.intent = 'test'; update pets set age = 4 where id = 1");

    let denied = wire.fails("update breeds set name = 'x' where id = 1");
    assert_eq!(denied.detail["code"], "PERMISSION_DENIED");
    assert!(
        denied.detail["nextSteps"]
            .to_string()
            .contains("--write public.breeds"),
        "{denied:?}"
    );

    admin.run(&format!("grant update on breeds to {}", stack.role()));
    refused(
        &mut wire,
        "update breeds set name = 'x' where id = 1",
        "NOT_ALLOWED",
    );

    admin.run("alter table pets disable trigger user");
    refused(
        &mut wire,
        "update pets set age = 5 where id = 1",
        "NOT_ALLOWED",
    );
    stack.init("--write breeds");
    wire.run(
        "update pets set age = 6 where id = 1; update breeds set name = 'Collie' where id = 1",
    );

    admin.run("alter table breeds drop constraint breeds_pkey");
    refused(
        &mut wire,
        "update breeds set name = 'y' where id = 1",
        "NO_PRIMARY_KEY",
    );
    assert_eq!(
        admin.value("select age, (select name from breeds where id = 1) from pets where id = 1"),
        "6|Collie"
    );
}

#[test]
fn a_pause_stops_reads_on_open_connections() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let (mut wire, mut mcp) = (stack.wire(), stack.mcp());
    let prepared = wire.prepare("select name from pets").unwrap();
    wire.run("begin; declare c cursor for select name from pets; fetch 1 from c");

    stack.cli("pause").ok();
    assert_eq!(wire.fails("fetch 1 from c").detail["reason"], "PAUSED");
    wire.run("rollback");
    assert_eq!(
        Failure::from(wire.query(&prepared, &[]).unwrap_err()).detail["reason"],
        "PAUSED"
    );
    assert_eq!(
        mcp.fails("query", json!({ "sql": "select 1" }))["reason"],
        "PAUSED"
    );
    assert_eq!(mcp.fails("describe", json!({}))["reason"], "PAUSED");

    stack.admin_cli("resume").ok();
    assert_eq!(wire.query(&prepared, &[]).unwrap().len(), 4);
}

#[test]
fn an_answer_emptied_by_row_level_security_says_so() {
    let secured = "
        alter table pets enable row level security;
        create policy nobody on pets using (owner_id = nullif(current_setting('app.owner', true), '')::int);
        alter table owners enable row level security;
        create policy first on owners using (id = 1);
        create table empty (id int primary key);
        alter table empty enable row level security;";
    let stack = Stack::serving(&format!("{PETS}{secured}"), &format!("{PETS_GRANTS},empty"));
    let mut mcp = stack.mcp();
    let mut warnings = |sql: &str| mcp.call("query", json!({ "sql": sql }))["warnings"].take();
    let hidden = warnings("select * from pets");
    assert_eq!(
        (&hidden[0]["code"], &hidden[0]["table"]),
        (&json!("RLS_HIDES_ROWS"), &json!("public.pets"))
    );
    assert!(warnings("select * from owners where id = 2").is_null());
    assert!(warnings("select * from empty").is_null());

    let (mut wire, notices) = connect_with_notices(&stack.wire_url());
    wire.run("/* intent: test */ update pets set age = 1");
    assert!(
        notices
            .take()
            .iter()
            .any(|notice| notice.message().contains("RLS_HIDES_ROWS"))
    );
}
