//! The engine's peak memory for the largest input that each limit lets in, and a cap for what they refuse.

use std::process::Command;
use std::thread;

use serde_json::json;

use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, connect, run, text};
use crate::pages::http;
use crate::wire::raw::{Frames, Raw};

const MEBIBYTE: usize = 1 << 20;

fn megabytes_of(process: u32, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let (_, rest) = status.split_once(field).unwrap();
    let kilobytes = rest.split_whitespace().next().unwrap();
    kilobytes.parse::<usize>().unwrap() / 1024
}

/// Runs `work`, and fails if the engine's memory rose by more than `megabytes` meanwhile.
#[track_caller]
fn within(megabytes: usize, stack: &mut Stack, work: impl FnOnce(&Stack)) {
    stack.serve();
    stack.wire().run("select 1");
    let engine = stack.engine().id();
    let before = megabytes_of(engine, "VmHWM:");
    work(stack);
    let rise = megabytes_of(engine, "VmHWM:") - before;
    assert!(rise <= megabytes, "the engine grew by {rise} MB");
}

/// From now on, the kernel gives the process at most `megabytes` more.
fn cap(process: u32, megabytes: usize) {
    let bytes = (megabytes_of(process, "VmData:") + megabytes) * MEBIBYTE;
    run(Command::new("prlimit").args([format!("--pid={process}"), format!("--data={bytes}")])).ok();
}

/// As many entries as fit in one string.
fn longest(start: &str, entry: impl Fn(usize) -> String, separator: &str, end: &str) -> String {
    let mut sql = format!("{start}{}", entry(0));
    for number in 1.. {
        let next = format!("{separator}{}", entry(number));
        if sql.len() + next.len() + end.len() > MEBIBYTE {
            break;
        }
        sql += &next;
    }
    sql + end
}

#[test]
fn a_mebibyte_of_rows_items_or_arms_runs_and_is_still_checked() {
    let schema = format!("{CRM} create table marks (id int primary key, note text, day date);");
    let mut stack = Stack::installed(&schema, "--write marks --read leads");
    stack
        .admin()
        .run("insert into marks select generate_series(1, 100000)");
    within(150, &mut stack, |stack| {
        let mut wire = stack.wire();
        let row = |id| match id % 3 {
            0 => format!("({id},'n',null)"),
            _ => format!("({id},null,'2020-01-01'::date)"),
        };
        let start = "/* intent: Load */ insert into marks values ";
        wire.run(&longest(start, row, ",", " on conflict do nothing"));
        assert_eq!(wire.value("select note from marks where id = 0"), "n");

        let start = "select count(*) from leads where id in (";
        let digits = |number: usize| (number % 10).to_string();
        assert_eq!(wire.value(&longest(start, digits, ",", ")")), "9");
        let arm = |number| format!("when {number} = 7 then 'n{number}'");
        assert_eq!(wire.value(&longest("select case ", arm, " ", " end")), "n7");

        let hiding = |number| match number {
            70_000 => "length(pg_sleep(0)::text)".to_owned(),
            _ => digits(number),
        };
        let refused = wire.fails(&longest(start, hiding, ",", ")"));
        assert_eq!(refused.detail["reason"], "FUNCTION_NOT_ALLOWED");
    });
}

#[test]
fn the_densest_statements_at_once_share_one_bound() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    within(300, &mut stack, |stack| {
        let url = stack.wire_url();
        thread::scope(|scope| {
            for client in 0..4 {
                let mut wire = connect(&url);
                scope.spawn(move || {
                    let fits = format!("select {}1 from absent{client}", "1,".repeat(99_900));
                    assert_eq!(wire.fails(&fits).sql_state, "42P01");
                    let too_dense = wire.fails(&longest("select ", |_| "1".into(), ",", ""));
                    assert!(
                        too_dense.message.contains("too many parts"),
                        "{too_dense:?}"
                    );
                    let too_many = wire.fails(&longest("", |_| "select".into(), ";", ""));
                    assert!(too_many.message.contains("25000"), "{too_many:?}");
                });
            }
        });
    });
}

#[test]
fn stars_cannot_multiply_a_string_without_end() {
    let columns: Vec<_> = (0..500)
        .map(|n| format!("a_rather_long_name_{n} int"))
        .collect();
    let schema = format!(
        "create table wide (id int primary key, pin int, {})",
        columns.join(",")
    );
    let mut stack = Stack::installed(&schema, "--read wide --hide wide.pin");
    within(50, &mut stack, |stack| {
        let refused = stack.wire().fails(&"table wide;".repeat(20_000));
        assert!(refused.message.contains("send fewer"), "{refused:?}");
    });
}

#[test]
fn long_prepared_statements_fill_a_connection_and_closing_makes_room() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    within(120, &mut stack, |stack| {
        let mut wire = stack.wire();
        let sql = format!("select '{}'", "x".repeat(MEBIBYTE - 100));
        let mut kept: Vec<_> = (0..200).map_while(|_| wire.prepare(&sql).ok()).collect();
        assert!((30..100).contains(&kept.len()), "{}", kept.len());
        kept.truncate(10);
        wire.run("select 1");
        wire.prepare(&sql).unwrap();
    });
}

#[test]
fn the_largest_parameter_and_row_take_a_few_times_their_size() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    within(400, &mut stack, |stack| {
        let text = "x".repeat(63 * MEBIBYTE);
        let row = stack.wire().query_one("select $1::text", &[&text]).unwrap();
        assert!(row.get::<_, &str>(0) == text);
    });
}

#[test]
fn a_tool_call_may_be_long_but_not_dense() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    within(150, &mut stack, |stack| {
        let mut mcp = stack.mcp();
        let count = |param| json!({"sql": "select cardinality($1::int[]) as n", "params": [param]});
        assert_eq!(
            mcp.call("query", count(json!(vec![1; 99_000])))["rows"][0]["n"],
            99_000
        );
        let refused = mcp.fails("query", count(json!(vec![1; 2_000_000])));
        assert_eq!(refused["code"], "INVALID_ARGUMENT");
        let as_text = format!("{{{}1}}", "1,".repeat(7_000_000));
        assert_eq!(
            mcp.call("query", count(json!(as_text)))["rows"][0]["n"],
            7_000_001
        );
    });
}

#[test]
fn input_and_answers_larger_than_a_memory_cap_are_refused_under_it() {
    let mut stack = Stack::crm();
    let (mut raw, mut mcp) = (Raw::to(&stack.wire_url()), stack.mcp());
    mcp.call("query", json!({"sql": "select 1"}));
    cap(stack.engine().id(), 60);
    cap(mcp.process.id(), 60);
    let huge = "x".repeat(65 * MEBIBYTE);

    let parameter = Frames::new().run("select $1::text", &[&huge]).sync();
    let statement = Frames::new().query(&format!("select '{}'", &huge[..8 * MEBIBYTE]));
    for (request, limit) in [(parameter, "67108864"), (statement, "1048576")] {
        let message = raw.ask(&request).first(b'E').field(b'M');
        assert!(message.contains(limit), "{message}");
    }

    let call = json!({"name": "query", "arguments": {"sql": "select $1", "params": [huge]}});
    assert!(text(&mcp.request("tools/call", call)["error"]["message"]).contains("16 MiB"));
    for sql in [
        "select repeat('x', 100000000)",
        "select repeat('x', 1000000) from generate_series(1, 1000)",
    ] {
        assert_eq!(
            mcp.fails("query", json!({"sql": sql}))["reason"],
            "SIZE_LIMIT"
        );
    }
    let row = raw.query("select repeat('x', 100000000)");
    assert_eq!(row.first(b'E').detail()["reason"], "SIZE_LIMIT");

    raw.query("select 1").ok();
    mcp.call("query", json!({"sql": "select 1"}));
    assert_eq!(http::get(&stack, "/healthz").status(), 200);
}
