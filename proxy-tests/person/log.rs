//! `basalt log` and `basalt runs`.

use serde_json::{Value, json};

use super::{assert_shows, each, hold, write};
use crate::harness::{CRM, CRM_GRANTS, Process, Sql, Stack, text};

/// One run that reads, updates and is refused, and a held delete in another.
fn a_morning(stack: &Stack) -> String {
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Qualify the new leads");
    mcp.call(
        "query",
        json!({"sql": "select * from leads where id = $1", "params": [7], "runId": run}),
    );
    write(
        &mut mcp,
        &run,
        "update leads set status = 'HOT' where id = 7",
    );
    mcp.fails(
        "write",
        json!({"sql": "drop table leads", "intent": "Start again", "runId": run}),
    );
    hold(&mut mcp, "delete from lead_notes where id = 1");
    run
}

#[test]
fn the_log_tells_what_happened_oldest_first() {
    let stack = Stack::crm();
    assert_eq!(stack.cli("log --json").ok().json(), json!([]));
    let run = a_morning(&stack);
    let shown = stack.cli("log").ok().stdout;
    let story = [
        &run,
        "read ",
        "where id = $1 -- [",
        "applied",
        "Qualify the leads",
        "~ public.leads id=7",
        r#"status  "NEW" → "HOT""#,
        "refused",
        "DDL_NOT_ALLOWED",
        "held ",
    ];
    assert_shows(&shown, &story);
    assert!(story.map(|part| shown.find(part)).is_sorted(), "{shown}");

    let runs = stack.cli("runs --json --since 1h").ok().json();
    let counts = ["reads", "applied", "refused", "rowsWritten"].map(|name| &runs[1][name]);
    assert_eq!(
        (text(&runs[1]["runId"]), counts),
        (&run[..], [&json!(1); 4])
    );
    assert_shows(
        &stack.cli("runs").ok().stdout,
        &[&run, &stack.agent, "Qualify the new leads"],
    );
    assert_eq!(stack.cli("runs --json --until 1h").ok().json(), json!([]));
    assert_eq!(
        each(&stack.cli("runs --json -n 1").ok().json(), "runId"),
        [text(&runs[0]["runId"])]
    );
}

#[test]
fn filters_choose_records() {
    let stack = Stack::crm();
    let run = a_morning(&stack);
    let all = stack.cli("log --json").ok().json();
    let cases: [(&str, &[&str]); 11] = [
        (&format!("--run {run}"), &["SELECT", "UPDATE", "OTHER"]),
        (
            &format!("--change {}", text(&all[0]["changeId"])),
            &["SELECT"],
        ),
        ("--writes", &["UPDATE", "OTHER", "DELETE"]),
        ("--op update,delete", &["UPDATE", "DELETE"]),
        ("--status held,refused", &["OTHER", "DELETE"]),
        ("--table lead_notes", &["DELETE"]),
        ("--table leads --key 7", &["UPDATE"]),
        (r#"--table public.leads --key '{"id": 8}'"#, &[]),
        ("--since 1h --limit 2", &["OTHER", "DELETE"]),
        ("--until 2020-01-01", &[]),
        ("--limit 0", &[]),
    ];
    for (flags, ops) in cases {
        assert_eq!(
            each(&stack.cli(&format!("log --json {flags}")).ok().json(), "op"),
            ops,
            "{flags}"
        );
    }
    for flags in ["--since soon", "--op drop", "--key 7", "--run 12"] {
        assert_eq!(stack.cli(&format!("log {flags}")).code, Some(2), "{flags}");
    }
    stack.cli(&format!("log --change {run}")).failed();
}

#[test]
fn the_export_has_every_record_of_every_agent_in_order() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let colleague = stack.add_agent("--read leads");
    stack.serve();
    let mut clients = [stack.wire(), colleague.wire()];
    for number in 0..450 {
        clients[number % 2].run(&format!("select {number}"));
    }
    let export = stack.cli("log --json").ok().json();
    let expected: Vec<String> = (0..450).map(|number| format!("select {number}")).collect();
    assert_eq!(each(&export, "statement"), expected);
    assert_eq!(
        each(&stack.cli("log --json -n 420").ok().json(), "statement"),
        expected[30..]
    );
    let screen = stack.cli("log").ok();
    assert_eq!(screen.stdout.matches("  select ").count(), 50);
    assert_shows(&screen.stderr, &["latest 50"]);
}

#[test]
fn follow_prints_each_record_once_even_if_it_commits_late() {
    let stack = Stack::crm();
    let (mut slow, mut quick) = (stack.wire(), stack.wire());
    quick.run("select 'too old'");
    quick.run("select 'first'");
    let mut follower = Process::spawn(&mut stack.command("log --follow --json -n 1"));
    follower.wait_for("first");
    slow.run("begin; /* intent: late */ update leads set score = 1 where id = 1");
    quick.run("select 'second'");
    follower.wait_for("second");
    slow.run("commit");
    follower.wait_for("late");
    quick.run("select 'third'");
    follower.wait_for("third");
    let lines = follower.text();
    let records: Value = lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    assert_eq!(
        each(&records, "op"),
        ["SELECT", "SELECT", "UPDATE", "SELECT"]
    );
}

#[test]
fn log_names_a_misspelt_table_and_a_missing_guard() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let said = |table: &str| stack.cli(&format!("log --table {table}")).ok().stderr;
    assert!(said("leeds").contains("no table named leeds"));
    assert!(!(said("leads") + &said("public.plans")).contains("no table"));
    stack
        .admin()
        .batch_execute("drop schema basalt, basalt_guard cascade")
        .unwrap();
    for words in ["log", "runs", "pending", "revert --last"] {
        assert!(
            stack.cli(words).failed().stderr.contains("GUARD_MISSING"),
            "{words}"
        );
    }
}
