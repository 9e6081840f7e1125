//! Intents, runs and prepared statements follow the server through resets, errors and rollbacks.

use serde_json::json;

use super::raw::{Frames, Raw};
use super::{records, writer};
use crate::harness::{Sql, Stack, text};

/// Writes, and returns the intent that the ledger got, or the error's code.
#[track_caller]
fn intent_of_a_write(stack: &Stack, raw: &mut Raw) -> String {
    let sql = format!(
        "update leads set name = '{}' where id = 1",
        uuid::Uuid::new_v4()
    );
    let replies = raw.ask(&Frames::new().run(&sql, &[]).sync());
    if replies.count(b'E') > 0 {
        return replies.first(b'E').field(b'C');
    }
    if replies.first(b'Z').body == b"T" {
        raw.query("commit").ok();
    }
    stack.admin().value(&format!(
        "select intent from basalt_guard.changes where statement = $${sql}$$"
    ))
}

#[test]
fn the_intent_follows_transactions_and_savepoints() {
    let stack = Stack::crm();
    let mut raw = Raw::to(&stack.wire_url());
    for (script, intent) in [
        ("select", "BS001"),
        ("begin; set local basalt.intent = 'a'; rollback", "BS001"),
        ("begin; set local basalt.intent = 'a'; commit", "BS001"),
        ("begin; set local basalt.intent = 'a'", "a"),
        ("select", "BS001"),
        ("set basalt.intent = 'b'", "b"),
        ("begin; set basalt.intent = 'c'; rollback", "b"),
        ("set basalt.intent = 'c'; select 1 / 0", "b"),
        (
            "begin; set basalt.intent = 'c'; savepoint s; set basalt.intent = 'd'; rollback to s",
            "c",
        ),
        (
            "begin; savepoint s; set basalt.intent = 'd'; set local basalt.intent = 'e'; release s",
            "e",
        ),
        ("select", "d"),
        ("select set_config('basalt.intent', 'f', false)", "f"),
        ("reset all", "BS001"),
    ] {
        raw.query(script);
        let shown = raw
            .query("select coalesce(current_setting('basalt.intent', true), '')")
            .value();
        assert_eq!(
            shown,
            intent.replace("BS001", ""),
            "the server's own setting after {script}"
        );
        assert_eq!(
            intent_of_a_write(&stack, &mut raw),
            intent,
            "after {script}"
        );
    }
}

#[test]
fn resets_go_back_to_the_startup_intent_and_keep_writes_working() {
    let stack = Stack::crm();
    let mut raw = Raw::with(
        &stack.wire_url(),
        &[("options", r"-c basalt.intent=fix\ typos")],
    );
    for reset in [
        "reset all",
        "discard all",
        "reset basalt.intent",
        "deallocate all; reset all",
    ] {
        raw.ask(
            &Frames::new()
                .run("select set_config('basalt.intent', $1, false)", &["other"])
                .sync(),
        )
        .ok();
        assert_eq!(intent_of_a_write(&stack, &mut raw), "other");
        raw.query(reset).ok();
        assert_eq!(
            intent_of_a_write(&stack, &mut raw),
            "fix typos",
            "after {reset}"
        );
    }
}

#[test]
fn reset_all_is_refused_by_name_once_a_transaction_has_written() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("begin; reset all; update leads set score = 1 where id = 1")
        .ok();
    let replies = raw.query("reset all");
    assert!(
        replies
            .are("E(BS007) Z(E)")
            .first(b'E')
            .field(b'M')
            .contains("RESET ALL")
    );
    raw.query("rollback; reset all").ok();
}

#[test]
fn a_comment_wins_and_a_prepared_write_takes_the_intent_of_its_execute() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("/* intent: from a comment */ update leads set score = 1 where id = 1")
        .ok();
    assert_eq!(records(&stack, "score = 1")[0]["intent"], "from a comment");

    let frames = Frames::new()
        .parse("s", "update leads set score = 2 where id = 1")
        .bind("p", "s", &[]);
    raw.ask(
        &frames
            .run("set basalt.intent = 'later'", &[])
            .execute("p", 0)
            .sync(),
    )
    .ok();
    assert_eq!(records(&stack, "score = 2")[0]["intent"], "later");
}

#[test]
fn a_failed_parse_leaves_the_name_as_it_was() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    let run = || Frames::new().bind("", "s", &[]).execute("", 0).sync();
    raw.ask(
        &Frames::new()
            .parse("s", "select name from leads where id = 1")
            .sync(),
    )
    .are("1 Z(I)");
    // The Bind is on its way before the server has refused the second Parse.
    let mut frames = Frames::new().parse("s", "select 1").sync();
    frames.0.extend(run().0);
    raw.ask(&frames).are("E(42P05) Z(I)");
    raw.until(b'Z').are("2 D(Lead 1) C(SELECT 1) Z(I)");

    raw.query("deallocate all").ok();
    raw.ask(&run()).are("E(26000) Z(I)");
    raw.ask(&Frames::new().parse("s", "drop table leads").sync())
        .are("E(BS007) Z(I)");
    raw.ask(&run()).are("E(26000) Z(I)");
    raw.ask(&Frames::new().parse("s", "select 1").sync()).ok();
    raw.ask(&run()).are("2 D(1) C(SELECT 1) Z(I)");
}

#[test]
fn a_setting_is_checked_when_its_value_is_a_parameter() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    let set = |value| {
        Frames::new()
            .run(
                "select set_config('statement_timeout', $1, false)",
                &[value],
            )
            .sync()
    };
    raw.ask(&set("0")).are("1 2 E(BS007) Z(I)");
    raw.ask(&set("750")).are("1 2 D(750ms) C(SELECT 1) Z(I)");
}

#[test]
fn a_pool_is_one_run_and_a_connection_can_join_another() {
    let stack = Stack::crm();
    let (mut first, mut second, mut other) =
        (writer(&stack), writer(&stack), Raw::to(&stack.wire_url()));
    let run_of = |raw: &mut Raw, mark: &str| {
        raw.query(&format!("select '{mark}'")).ok();
        text(&records(&stack, mark)[0]["actor"]["runId"]).to_owned()
    };
    let pool = run_of(&mut first, "first");
    assert_eq!(run_of(&mut second, "second"), pool);
    assert_ne!(run_of(&mut other, "third"), pool);
    other.query(&format!("set basalt.run = '{pool}'")).ok();
    assert_eq!(run_of(&mut other, "fourth"), pool);

    let unknown = other.query(&format!("set basalt.run = '{}'", uuid::Uuid::now_v7()));
    assert_eq!(unknown.first(b'E').detail()["code"], "NOT_FOUND");
    assert_eq!(run_of(&mut other, "fifth"), pool);

    let user = format!("//{}.{pool}:", stack.agent);
    let mut by_name = Raw::to(
        &stack
            .wire_url()
            .replace(&format!("//{}:", stack.agent), &user),
    );
    assert_eq!(run_of(&mut by_name, "sixth"), pool);
    assert_eq!(intent_of_a_write(&stack, &mut by_name), "tidy the leads");
}

#[test]
fn a_table_is_tracked_in_the_schema_that_the_search_path_names() {
    let schema = "create table items (id int primary key, v text); insert into items values (1, 'public');
        create schema shop; create table shop.items (sku text primary key, v text); insert into shop.items values ('a', 'shop');";
    let stack = Stack::serving(schema, "--write items,shop.items");
    let mut raw = writer(&stack);
    let run = Frames::new().bind("", "s", &[]).execute("", 0).sync();
    raw.ask(&Frames::new().parse("s", "select v from items").sync())
        .ok();
    raw.ask(&run).are("2 D(public) C(SELECT 1) Z(I)");
    assert_eq!(
        raw.query("set search_path = shop; select v from items")
            .value(),
        "shop"
    );
    raw.ask(&run).are("2 D(shop) C(SELECT 1) Z(I)");
    stack.admin().run("update shop.items set v = 'theirs'");
    raw.query("update items set v = 'mine'")
        .are("E(BS004) Z(I)");
}

#[test]
fn a_client_cannot_run_what_the_tools_have_prepared() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let prepared = "select name from pg_prepared_statements order by prepare_time";
    let mut list = || mcp.call("query", json!({"sql": prepared}))["rows"].take();
    let [_, _, names] = [list(), list(), list()];
    let name = names[0]["name"].as_str().unwrap();
    let mut raw = Raw::with(&stack.wire_url(), &[("application_name", "basalt tools")]);
    raw.ask(&Frames::new().bind("", name, &[]).execute("", 0).sync())
        .are("E(26000) Z(I)");
}
