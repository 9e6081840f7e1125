//! Many tables, and many partitions of one.

use std::fmt::Write;

use serde_json::json;

use super::timer::{Timer, Times};
use crate::client::Client;
use crate::harness::{Postgres, Sql, Stack};
use crate::report::{Bench, milliseconds};

/// Runs `sql` with `{n}` from 1 to `count`, in transactions that stay within Postgres's locks.
fn repeat(stack: &Stack, count: usize, sql: &str) {
    let mut admin = stack.admin();
    for first in (1..=count).step_by(100) {
        let mut batch = String::new();
        for n in first..=count.min(first + 99) {
            writeln!(batch, "{};", sql.replace("{n}", &n.to_string())).unwrap();
        }
        admin.run(&batch);
    }
}

pub fn many_tables(bench: &Bench, server: &Postgres, tables: usize) -> Times {
    let mut stack = Stack::on(server, "");
    let table =
        "create table t{n} (id int primary key, name text, score int); insert into t{n} values (1)";
    repeat(&stack, tables, table);
    let init = milliseconds(|| stack.init("--write public.*"));
    stack.serve();
    let mut timer = Timer::new(bench, &stack);
    timer.times.push(("`basalt init` (once)".to_owned(), init));
    let read = json!({"sql": "select * from t7"});
    timer.once("The engine's first `query`", |timer| {
        timer.mcp.call("query", &read);
    });
    timer.tool("after that", "query", &read);
    let write = json!({"sql": "update t7 set score = 1", "intent": "benchmark"});
    timer.tool("", "write", &write);
    timer.tool("overview", "describe", &json!({}));
    timer.tool("search", "describe", &json!({"query": "t12"}));
    timer.tool("one table", "describe", &json!({"resource": "public.t12"}));
    timer.tool("", "status", &json!({}));
    timer.command("log --table t7");
    timer.command("verify");
    read_only(&mut timer, &stack);
    timer.once("`basalt init` again, with a policy for each", |_| {
        stack.init("--never-delete public.*")
    });
    timer.tool(
        "one table, after that",
        "describe",
        &json!({"resource": "public.t12"}),
    );
    timer.admin_command_once("upgrade");
    timer.admin_command_once("uninstall --yes");
    timer.times
}

fn read_only(timer: &mut Timer<'_>, stack: &Stack) {
    let mut command = stack.command("mcp --read-only");
    let mut reader = Client::start(command.env("DATABASE_URL", stack.direct_url()));
    let read = json!({"sql": "select * from t7"});
    timer.once("Read-only: the first `run_query`", |_| {
        reader.call("run_query", &read);
    });
    for (tool, arguments) in [
        ("run_query", read),
        ("describe_connection", json!({})),
        ("search_catalog", json!({"query": "t12"})),
        (
            "describe_table",
            json!({"schema": "public", "table": "t12"}),
        ),
    ] {
        timer.median(&format!("Read-only: `{tool}`"), |_| {
            reader.call(tool, &arguments);
        });
    }
}

const PARTITIONED: &str = "
create table accounts (id int primary key);
create table events (account int primary key references accounts on update cascade, score int) partition by list (account);
insert into accounts values (1);
";

pub fn many_partitions(bench: &Bench, server: &Postgres, partitions: usize) -> Times {
    let mut stack = Stack::on(server, PARTITIONED);
    let partition = "create table events_{n} partition of events for values in ({n}, -{n})";
    repeat(&stack, partitions, partition);
    let mut application = stack.admin();
    application.run("insert into events values (1, 0)");
    let init = milliseconds(|| stack.init("--write accounts,events"));
    stack.serve();
    let mut timer = Timer::new(bench, &stack);
    timer.times.push(("`basalt init` (once)".to_owned(), init));
    for (label, sql) in [
        (
            "to one partition",
            "update events set score = 1 where account in (1, -1)",
        ),
        ("that cascades into it", "update accounts set id = -id"),
    ] {
        timer.tool(label, "write", &json!({"sql": sql, "intent": "benchmark"}));
        timer.median("The same by the application", |_| application.run(sql));
    }
    timer.tool("overview", "describe", &json!({}));
    timer.tool("of the table", "describe", &json!({"resource": "events"}));
    timer.tool("", "status", &json!({}));
    timer.times
}
