//! Many reads, large rows and many connections.

use serde_json::json;

use super::timer::{Timer, Times};
use crate::harness::{CRM, CRM_GRANTS, Postgres, Sql, Stack, connect, text};
use crate::report::{Bench, resident_megabytes};

pub fn many_reads(bench: &Bench, server: &Postgres, reads: usize) -> Times {
    let schema = format!(
        "create table items (id int primary key, score int); insert into items select generate_series(1, {reads}), 0"
    );
    let mut stack = Stack::on(server, &schema);
    stack.init("--write items");
    stack.serve();
    let mut timer = Timer::new(bench, &stack);
    let run = timer.start_run();
    let mut wire = stack.wire();
    wire.run(&format!("set basalt.run = '{}'", text(&run)));
    for id in 1..=reads {
        wire.run(&format!("select score from items where id = {id}"));
    }
    let write = json!({"sql": "update items set score = score + 1 where id = 1", "intent": "benchmark", "runId": run});
    timer.once("The run's first `write`", |timer| {
        timer.mcp.call("write", &write);
    });
    timer.tool("after that", "write", &write);
    timer.tool("", "run_history", &json!({"runId": run}));
    timer.tool("", "list_runs", &json!({}));
    timer.times
}

pub fn wide_row(bench: &Bench, server: &Postgres, bytes: usize) -> Times {
    let schema = format!(
        "create table documents (id int primary key, score int, body text);
         insert into documents select 1, 0, string_agg(md5(n::text), '') from generate_series(1, {bytes} / 32) n"
    );
    let mut stack = Stack::on(server, &schema);
    stack.init("--write documents");
    stack.serve();
    let mut timer = Timer::new(bench, &stack);
    let run = timer.start_run();
    timer.tool(
        "",
        "query",
        &json!({"sql": "select * from documents", "runId": run}),
    );
    timer.tool("", "write", &json!({"sql": "update documents set score = score + 1", "intent": "benchmark", "runId": run}));
    timer.tool("", "run_history", &json!({"runId": run, "limit": 1}));
    timer.tool("", "preview_revert", &json!({"runId": run}));
    timer.times
}

pub fn idle_connections(bench: &Bench, server: &Postgres, connections: usize) -> Times {
    let mut stack = Stack::on(server, CRM);
    stack.init(&format!("{CRM_GRANTS} --max-connections 520"));
    stack.serve();
    let (url, engine) = (stack.wire_url(), stack.engine().id());
    let mut idle: Vec<_> = (0..connections).map(|_| connect(&url)).collect();
    for client in &mut idle {
        client.run("select 1");
    }
    let mut timer = Timer::new(bench, &stack);
    timer.tool(
        "",
        "query",
        &json!({"sql": "select * from leads where id = 1"}),
    );
    timer.times.push((
        "The engine's memory, in MB".to_owned(),
        resident_megabytes(engine),
    ));
    timer.times
}
