use std::thread;

use serde_json::{Value, json};

use super::scene::{Scene, unknown_id};
use super::{Case, provoke};
use crate::harness::{Sql, wait_until};

#[test]
fn statements_fail_with_their_code_and_reason() {
    provoke(CASES);
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    ("INTENT_REQUIRED", |s| s.mcp.fails("write", json!({"sql": "update leads set score = 1 where id = 1"}))),
    ("STALE_READ", stale_read),
    ("STATEMENT_REFUSED/PARSE_ERROR", |s| s.query("selec 1")),
    ("STATEMENT_REFUSED/MULTIPLE_STATEMENTS", |s| s.query("select 1; select 2")),
    ("STATEMENT_REFUSED/WRONG_TOOL", |s| s.query("delete from leads")),
    ("STATEMENT_REFUSED/DDL_NOT_ALLOWED", |s| s.write("drop table leads")),
    ("STATEMENT_REFUSED/STATEMENT_NOT_ALLOWED", |s| s.query("explain select 1")),
    ("STATEMENT_REFUSED/SELECT_INTO", |s| s.query("select * into copy from leads")),
    ("STATEMENT_REFUSED/LOCKING_READ", |s| s.query("select * from leads for update")),
    ("STATEMENT_REFUSED/MERGE_NOT_ALLOWED", |s| s.write("merge into leads using plans on false when matched then delete")),
    ("STATEMENT_REFUSED/DATA_MODIFYING_WITH", |s| s.query("with d as (delete from leads returning id) table d")),
    ("STATEMENT_REFUSED/FUNCTION_NOT_ALLOWED", |s| s.query("select pg_notify('a', 'b')")),
    ("STATEMENT_REFUSED/NOT_REPEATABLE", |s| s.write("update stamped set mark = 1")),
    ("STATEMENT_REFUSED/NO_PRIMARY_KEY", |s| s.write("insert into keyless values (1)")),
    ("STATEMENT_REFUSED/NOT_ALLOWED", |s| { s.stack.init("--never-delete bulk"); s.write("delete from bulk where id = 1") }),
    ("ROW_LIMIT_EXCEEDED", |s| s.write("update leads set score = 1 where id <= 51")),
    ("QUERY_TIMEOUT/ROW_LIMIT", |s| s.query("select * from bulk")),
    ("QUERY_TIMEOUT/SIZE_LIMIT", |s| s.query("select repeat('x', 1000000) from leads")),
    ("QUERY_TIMEOUT/TIME_LIMIT", time_limit),
    ("QUERY_TIMEOUT/CANCELLED", cancelled),
    ("PERMISSION_DENIED", |s| s.query("select * from secrets")),
    ("NOT_FOUND", |s| s.mcp.fails("describe", json!({"resource": "public.secrets"}))),
    ("NOT_FOUND/RUN", |s| s.mcp.fails("run_history", json!({"runId": unknown_id()}))),
    ("SQL_ERROR", |s| s.query("select 1 / 0")),
    ("SQL_ERROR/OBJECT_NOT_FOUND", |s| s.query("select nothing from leads")),
    ("SQL_ERROR/DEADLOCK", deadlock),
    ("INVALID_ARGUMENT", |s| s.mcp.fails("query", json!({"sql": "select 1", "limit": 1}))),
    ("PERMISSION_DENIED/PAUSED", |s| { s.stack.cli("pause").ok(); s.query("select 1") }),
];

fn stale_read(scene: &mut Scene) -> Value {
    let run = scene.mcp.start_run("Test");
    scene.mcp.call(
        "query",
        json!({"sql": "select * from leads where id = 1", "runId": run}),
    );
    scene.admin.run("update leads set score = 9 where id = 1");
    let sql = "update leads set score = 1 where id = 1";
    scene
        .mcp
        .fails("write", json!({"sql": sql, "intent": "Test", "runId": run}))
}

/// The agent's role gives up on a lock after 5 s, which is the shortest of its time limits.
fn time_limit(scene: &mut Scene) -> Value {
    scene
        .admin
        .run("begin; select from leads where id = 2 for update");
    let body = scene.write("update leads set score = 1 where id = 2");
    scene.admin.run("rollback");
    body
}

fn cancelled(scene: &mut Scene) -> Value {
    let call = scene
        .mcp
        .begin("query", json!({"sql": "select pg_sleep(20)"}));
    let cancel = format!(
        "select count(pg_cancel_backend(pid)) from pg_stat_activity where usename = '{}' and wait_event = 'PgSleep'",
        scene.stack.role()
    );
    let mut superuser = scene.stack.database.superuser();
    wait_until("the query to sleep", || superuser.value(&cancel) == "1");
    scene.mcp.finish(call).unwrap_err()
}

/// Postgres ends the transaction whose wait it checks first, so the application's is never checked.
fn deadlock(scene: &mut Scene) -> Value {
    let mut application = scene.stack.database.superuser();
    application
        .run("set deadlock_timeout = '1min'; begin; select from bulk where id = 3 for update");
    scene
        .admin
        .run("begin; select from bulk where id = 2 for update");
    let write = json!({"sql": "update bulk set n = 1 where id <= 3", "intent": "Test"});
    let call = scene.mcp.begin("write", write);
    let mut watcher = scene.stack.database.superuser();
    let waiting = "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    wait_until("the agent to hold row 1 and wait for row 2", || {
        watcher.value(waiting) == "1"
    });
    thread::scope(|scope| {
        scope.spawn(move || application.run("select from bulk where id = 1 for update; rollback"));
        wait_until("the application to wait for row 1", || {
            watcher.value(waiting) == "2"
        });
        scene.admin.run("rollback");
        scene.mcp.finish(call).unwrap_err()
    })
}
