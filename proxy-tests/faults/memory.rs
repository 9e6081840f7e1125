//! The largest input that each limit lets in, and the engine's peak memory for it.

use std::thread;

use serde_json::json;

use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, connect};

const MEBIBYTE: usize = 1 << 20;

/// Runs `work`, and fails if the engine's memory rose by more than `megabytes` meanwhile.
#[track_caller]
fn within(megabytes: usize, stack: &mut Stack, work: impl FnOnce(&Stack)) {
    stack.serve();
    stack.wire().run("select 1");
    let status = format!("/proc/{}/status", stack.engine().id());
    let peak = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        rest.split_whitespace()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
            / 1024
    };
    let before = peak();
    work(stack);
    let rise = peak() - before;
    assert!(rise <= megabytes, "the engine grew by {rise} MB");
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
