//! The `query` tool.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_read_gives_its_own_columns_and_is_recorded() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run_id = mcp.start_run("Look");
    let sql = "select * from leads where id <= $1 order by id";
    let read = mcp.call("query", json!({"sql": sql, "params": [2], "runId": run_id}));
    assert_eq!(read["columns"], json!(["id", "name", "status", "score"]));
    assert_eq!(
        read["rows"][1],
        json!({"id": 2, "name": "Lead 2", "status": "NEW", "score": 0})
    );
    assert_eq!(read["rowCount"], 2);
    let record = &mcp.call("run_history", json!({"runId": run_id}))["items"][0];
    assert_eq!(
        (&record["changeId"], &record["statement"]),
        (&read["changeId"], &json!(sql))
    );

    for (sql, rows) in [
        (
            "select 1 as v, 2 as v, 3 as v_2",
            json!([{"v": 1, "v_3": 2, "v_2": 3}]),
        ),
        ("select from leads where id = 1", json!([{}])),
        ("select id from leads where false", json!([])),
    ] {
        assert_eq!(mcp.call("query", json!({"sql": sql}))["rows"], rows);
    }
}

#[test]
fn a_read_that_is_repeated_follows_migrations_and_the_clock() {
    let stack = Stack::serving(
        "create table readings (value int); insert into readings values (1)",
        "--read readings",
    );
    let mut mcp = stack.mcp();
    let mut repeat = |sql: &str, params: serde_json::Value| {
        let mut rows = || mcp.call("query", json!({"sql": sql, "params": params}))["rows"].take();
        [rows(), rows(), rows(), rows()]
    };
    let lookup = "select * from readings where value <= $1";
    assert_eq!(repeat(lookup, json!([1]))[3], json!([{"value": 1}]));
    stack
        .admin()
        .run("alter table readings add unit text default 'm'");
    assert_eq!(
        repeat(lookup, json!([1]))[0],
        json!([{"value": 1, "unit": "m"}])
    );
    stack
        .admin()
        .run("alter table readings alter value type float8 using 1.25");
    assert_eq!(
        repeat(lookup, json!([1.5]))[0],
        json!([{"value": 1.25, "unit": "m"}])
    );
    for clock in ["select 'now'::timestamptz", "select $$now$$::timestamptz"] {
        let [.., earlier, later] = repeat(clock, json!([]));
        assert_ne!(earlier, later);
    }
}

#[test]
fn a_read_that_fails_says_why_and_the_next_one_works() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    for (sql, expected) in [
        ("select generate_series(1, 1001)", "QUERY_TIMEOUT/ROW_LIMIT"),
        (
            "select generate_series(1, 1000000000000)",
            "QUERY_TIMEOUT/ROW_LIMIT",
        ),
        ("select repeat('x', 17000000)", "QUERY_TIMEOUT/SIZE_LIMIT"),
        (
            "select repeat('x', 100000) from generate_series(1, 200)",
            "QUERY_TIMEOUT/SIZE_LIMIT",
        ),
        ("select 1 / (3 - id) from leads", "SQL_ERROR"),
        ("select $1::int", "SQL_ERROR"),
        ("select nothing from leads", "SQL_ERROR/OBJECT_NOT_FOUND"),
        ("select * from secrets", "PERMISSION_DENIED"),
        ("delete from leads", "STATEMENT_REFUSED/WRONG_TOOL"),
    ] {
        assert_eq!(
            cause(&mcp.fails("query", json!({"sql": sql}))),
            expected,
            "{sql}"
        );
        assert_eq!(
            mcp.call("query", json!({"sql": "select generate_series(1, 1000)"}))["rowCount"],
            1000
        );
    }
}

#[test]
fn a_cancelled_read_stops_in_postgres() {
    let stack = Stack::serving(CRM, "--read plans --allow-function pg_sleep");
    let (mut mcp, mut superuser) = (stack.mcp(), stack.database.superuser());
    let sleepers = format!(
        "select count(*) from pg_stat_activity where usename = '{}' and wait_event = 'PgSleep'",
        stack.role()
    );
    superuser.run(&format!(
        "alter role {} set statement_timeout = 0",
        stack.role()
    ));
    let id = mcp.begin("query", json!({"sql": "select pg_sleep(600)"}));
    wait_until("the read to start", || superuser.value(&sleepers) == "1");
    assert_eq!(
        mcp.call("query", json!({"sql": "select * from plans"}))["rowCount"],
        2
    );
    mcp.notify("notifications/cancelled", json!({"requestId": id}));
    wait_until("the read to stop", || superuser.value(&sleepers) == "0");
}

#[test]
fn a_read_follows_a_change_of_the_key_at_once() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let read = json!({"sql": "select body from lead_notes where lead_id = 1", "runId": mcp.start_run("Look")});
    let before = mcp.call("query", read.clone())["rows"].take();
    stack
        .admin()
        .run("alter table lead_notes rename id to note_id");
    assert_eq!(mcp.call("query", read)["rows"], before);
}
