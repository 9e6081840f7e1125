use serde_json::json;

use super::{all_pages, field, history, read, try_write};
use crate::harness::{Sql, Stack, text};

#[test]
fn a_run_shows_its_reads_writes_holds_and_refusals_in_order() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let started = mcp.call("run_start", json!({"intent": "Tidy the leads"}));
    let run = text(&started["runId"]);
    let sql = "select name from leads where id <= $1";
    let answer = mcp.call("query", json!({"sql": sql, "params": [2], "runId": run}));
    try_write(
        &mut mcp,
        run,
        "update leads set score = 5 where id in (2, 3)",
    )
    .unwrap();
    try_write(&mut mcp, run, "delete from leads where id = 1").unwrap_err();
    try_write(&mut mcp, run, "drop table leads").unwrap_err();

    let items = history(&mut mcp, run);
    assert_eq!(field(&items, "op"), ["SELECT", "UPDATE", "DELETE", "OTHER"]);
    assert_eq!(
        field(&items, "status"),
        ["APPLIED", "APPLIED", "APPROVAL_PENDING", "REFUSED"]
    );
    let actor =
        json!({"kind": "AGENT", "name": stack.agent, "runId": run, "taskId": started["taskId"]});
    assert!(items.iter().all(|item| item["actor"] == actor));
    assert_eq!(items[0]["changeId"], answer["changeId"]);
    assert_eq!(
        (&items[0]["statement"], &items[0]["params"]),
        (&json!(sql), &json!(["2"]))
    );
    assert_eq!(
        (&items[0]["rows"], &items[0]["tables"]),
        (&json!(2), &json!(["public.leads"]))
    );
    let rows = &items[1]["rowChanges"];
    assert_eq!(
        (&rows[0]["before"]["score"], &rows[0]["after"]["score"]),
        (&json!(0), &json!(5))
    );
    assert_eq!(
        (&rows[0]["blindWrite"], &rows[1]["blindWrite"]),
        (&json!(false), &json!(true))
    );
    assert_eq!(
        (&items[2]["rows"], &items[2]["cascadedRows"]),
        (&json!(3), &json!(2))
    );
    assert_eq!(items[3]["reason"]["reason"], "DDL_NOT_ALLOWED");

    let summary = &mcp.call("list_runs", json!({}))["items"][0];
    for (count, expected) in [
        ("applied", 1),
        ("held", 1),
        ("refused", 1),
        ("reads", 1),
        ("rowsWritten", 2),
    ] {
        assert_eq!(summary[count], expected, "{count}");
    }
    assert_eq!(summary["tables"], json!(["public.leads"]));
    assert_eq!(summary["intent"], "Tidy the leads");
}

#[test]
fn pages_give_each_record_once_in_either_order() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Page");
    let mut wire = stack.wire();
    wire.run(&format!(
        "set basalt.run = '{run}'; set basalt.intent = 'Page'"
    ));
    let mut expected = Vec::new();
    for n in 0..150 {
        let sql = match n % 25 {
            0 => format!("update leads set score = {n} where id = 1"),
            _ => format!("select {n}"),
        };
        wire.run(&sql);
        expected.push(sql);
        // Ends a pack, so that pages start and end in the middle of packs and at their edges.
        if n % 40 == 0 {
            mcp.call("list_runs", json!({}));
        }
    }
    for sort in ["id", "-id"] {
        let items = all_pages(
            &mut mcp,
            "run_history",
            json!({"runId": run, "limit": 7, "sort": sort}),
        );
        assert_eq!(field(&items, "statement"), expected, "{sort}");
        expected.reverse();
    }
}

#[test]
fn runs_are_listed_by_time_and_only_to_their_agent() {
    let mut stack = Stack::installed(crate::harness::CRM, "--write leads");
    let other = stack.add_agent("--write leads");
    stack.serve();
    let mut mcp = stack.mcp();
    let mut runs: Vec<_> = (0..3).map(|n| mcp.start_run(&format!("Run {n}"))).collect();
    stack
        .direct()
        .run("/* intent: Directly */ update leads set score = 1 where id = 1");
    let foreign = other.mcp().start_run("Another's");

    let listed = all_pages(&mut mcp, "list_runs", json!({"limit": 2, "sort": "id"}));
    assert_eq!(
        field(&listed, "intent"),
        ["Run 0", "Run 1", "Run 2", "Directly"]
    );
    runs.push(text(&listed[3]["runId"]).to_owned());
    assert_eq!(field(&listed, "runId"), runs);
    assert_eq!(history(&mut mcp, &runs[3]).len(), 1);
    assert_eq!(
        mcp.fails("run_history", json!({"runId": foreign}))["reason"],
        "RUN"
    );

    let mut count = |filter| {
        mcp.call("list_runs", filter)["items"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(count(json!({"startTime": "2001-01-01T00:00:00Z"})), 4);
    assert_eq!(count(json!({"endTime": "2001-01-01T00:00:00+02:00"})), 0);
    let backwards = json!({"startTime": "2002-01-01T00:00:00Z", "endTime": "2001-01-01T00:00:00Z"});
    assert_eq!(
        mcp.fails("list_runs", backwards)["code"],
        "INVALID_ARGUMENT"
    );
}

#[test]
fn a_refusal_with_a_nul_or_a_megabyte_of_sql_is_recorded() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Odd text");
    mcp.fails("query", json!({"sql": "select '\0'", "runId": run}));
    let huge = format!("drop table leads /* {} */", "é".repeat(500_000));
    let mut wire = stack.wire();
    wire.run(&format!("set basalt.run = '{run}'"));
    assert_eq!(wire.fails(&huge).sql_state, "BS007");
    assert_eq!(
        field(&history(&mut mcp, &run), "statement"),
        ["select '\u{2400}'", &huge]
    );
}

#[test]
fn a_made_up_pack_cannot_keep_the_history_from_a_person() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Forged");
    let real = read(&mut mcp, &run, "select 1");
    let id = uuid::Uuid::now_v7();
    let pack =
        json!({"run_id": run, "first_id": id, "last_id": id, "reads": 2, "start": 0, "bytes": 200});
    let contents =
        json!({"runs": [], "read_ends": [], "refusals": [], "versions": [], "packs": [pack]});
    let lines = format!("[\"{id}\",not json\n[\"0zzz\"]");
    stack.direct().run(&format!(
        "select basalt.record(null, 0, 0, '{contents}', '{lines}')"
    ));
    assert!(field(&history(&mut mcp, &run), "changeId").contains(&text(&real["changeId"])));
    stack.cli("log").ok();
}

#[test]
fn the_log_finds_a_table_s_records_and_a_row_s_changes() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Search");
    read(&mut mcp, &run, "select * from plans");
    read(
        &mut mcp,
        &run,
        "select 'public.plans' from leads where id = 1",
    );
    try_write(
        &mut mcp,
        &run,
        "update leads set score = 1 where id in (7, 8)",
    )
    .unwrap();
    try_write(&mut mcp, &run, "update leads set score = 2 where id = 9").unwrap();
    let found = |filter: &str| {
        let output = stack.cli(&format!("log --json {filter}")).ok().stdout;
        output.matches("\"changeId\"").count()
    };
    assert_eq!(found("--table plans"), 1);
    assert_eq!(found("--table public.leads"), 3);
    assert_eq!(found("--table leads --key 8"), 1);
    assert_eq!(found("--table leads --key 10"), 0);
}

#[test]
fn reads_holds_and_refusals_are_found_by_every_spelling_of_their_table() {
    let stack = Stack::serving(
        r#"create schema "x.y";
           create table "x.y"."A ""b" (id int primary key);
           create table other (id int primary key);
           insert into "x.y"."A ""b" values (1)"#,
        r#"--write '"x.y".*',other"#,
    );
    let (mut mcp, table) = (stack.mcp(), r#""x.y"."A ""b""#);
    let (run, idle) = (mcp.start_run("Search"), mcp.start_run("Elsewhere"));
    read(&mut mcp, &idle, "select * from other");
    read(&mut mcp, &run, &format!("select * from {table}, other"));
    try_write(&mut mcp, &run, &format!("delete from {table}")).unwrap_err();
    let too_many = format!("insert into {table} select generate_series(2, 99)");
    try_write(&mut mcp, &run, &too_many).unwrap_err();
    let found = |filter: &str| {
        let output = stack.cli(&format!("log --json {filter}")).ok().stdout;
        output.matches("\"changeId\"").count()
    };
    for name in [table, r#""A ""b""#, r#"A "b"#] {
        assert_eq!(found(&format!("--table '{name}'")), 3, "{name}");
    }
    assert_eq!(found("--table other"), 2);
    assert_eq!(found(&format!("--table other --run {run}")), 1);
    assert_eq!(found(&format!("--table '{table}' --run {idle}")), 0);
    for (status, count) in [
        ("applied", 2),
        ("approval_pending", 1),
        ("refused", 1),
        ("reverted", 0),
    ] {
        assert_eq!(found(&format!("--status {status}")), count, "{status}");
    }
}

#[test]
fn a_large_hold_shows_its_first_rows_and_exports_all() {
    let stack = Stack::serving(crate::harness::CRM, "--write leads --refuse-over 200");
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Clear");
    try_write(&mut mcp, &run, "delete from leads").unwrap_err();
    let (shown, exported) = (history(&mut mcp, &run), stack.cli("log --json").ok().json());
    let sizes = |record: &serde_json::Value| {
        let lines = record["rowChanges"].as_array().unwrap().len();
        json!([record["rows"], lines, record["rowChangesTruncated"]])
    };
    assert_eq!(sizes(&shown[0]), json!([120, 100, true]));
    assert_eq!(sizes(&exported[0]), json!([120, 120, null]));
}
