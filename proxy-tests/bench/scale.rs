//! Every tool and command at one size and at ten times that size.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::client::Client;
use crate::harness::{CRM, CRM_GRANTS, Postgres, Sql, Stack, connect, text};
use crate::report::{Bench, megabytes, milliseconds, number};

/// Times at one size, in a fixed order.
type Times = Vec<(String, f64)>;
type Scenario = fn(&Bench, &Postgres, usize) -> Times;

const SCENARIOS: [(&str, usize, Scenario); 5] = [
    ("ledger records", 500_000, ledger),
    ("reads in one run", 10_000, long_run),
    ("tables", 500, many_tables),
    ("bytes in a row", 500_000, wide_row),
    ("idle connections", 50, idle_connections),
];

pub fn measure(bench: &Bench, server: &Postgres) {
    for (name, size, scenario) in SCENARIOS {
        if bench.wants(name) {
            Bench::header(&format!("Milliseconds | {size} {name} | {}", size * 10));
            let (small, large) = (
                scenario(bench, server, size),
                scenario(bench, server, size * 10),
            );
            for ((work, small), (_, large)) in small.into_iter().zip(large) {
                println!("| {work} | {} | {} |", number(small), number(large));
            }
            println!();
        }
    }
}

/// Times calls of tools and commands on one stack.
struct Timer<'a> {
    bench: &'a Bench,
    stack: &'a Stack,
    mcp: Client,
    times: Times,
}

impl<'a> Timer<'a> {
    fn new(bench: &'a Bench, stack: &'a Stack) -> Self {
        let mcp = Client::start(&mut stack.command("mcp"));
        Self {
            bench,
            stack,
            mcp,
            times: Vec::new(),
        }
    }

    fn tool(&mut self, label: &str, tool: &str, arguments: &Value) {
        let time = self.bench.median_ms(|| self.mcp.call(tool, arguments));
        self.times.push((format!("`{tool}` {label}"), time));
    }

    fn command(&mut self, words: &str) {
        let time = self.bench.median_ms(|| {
            let output = self.stack.command(words).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        });
        self.times.push((format!("`basalt {words}`"), time));
    }

    fn start_run(&mut self) -> Value {
        self.mcp.ask("run_start", &json!({"intent": "benchmark"}))["runId"].take()
    }
}

/// One real write and read, copied: a fifth of the records are writes, in runs of 20, over 20 days.
const FILL_LEDGER: &str = r"
alter table basalt_guard.row_changes disable trigger gate;
create temp table copies as
select n, at, id, first_value(id) over (partition by n / 20 order by n) as run_id
from generate_series(1, WRITES) n, lateral (select now() - interval '20 days' * n / WRITES) t (at),
  lateral (select overlay(basalt_guard.first_id_at(at)::text placing lpad(to_hex(n), 12, '0') from 25)::uuid) i (id);
insert into basalt_guard.row_changes (change_id, action_id, position, table_id, shape_id, op, origin, key, before, after)
select c.id, c.id, 1, r.table_id, r.shape_id, r.op, r.origin, array[(c.n + 100)::text], r.before, r.after
from copies c, (select * from basalt_guard.row_changes limit 1) r order by c.id;
insert into basalt_guard.changes (id, run_id, at, agent, op, intent, statement)
select c.id, c.run_id, c.at, w.agent, w.op, w.intent, w.statement from copies c, (select * from basalt_guard.changes limit 1) w order by c.id;
insert into basalt_guard.read_packs (agent, run_id, first_id, last_id, reads, lines)
select p.agent, c.run_id, l.id, l.id, 4, array_to_string(array_fill(overlay(p.lines placing l.id::text from 3), '{4}'), E'\n')
from copies c, (select * from basalt_guard.read_packs limit 1) p, lateral (select overlay(c.id::text placing 'f' from 25)::uuid) l (id) order by c.id;
alter table basalt_guard.row_changes enable always trigger gate;
";

fn ledger(bench: &Bench, server: &Postgres, records: usize) -> Times {
    let mut stack = Stack::on(server, CRM);
    stack.init(CRM_GRANTS);
    stack.serve();
    let mut timer = Timer::new(bench, &stack);
    let run = timer.start_run();
    let read = json!({"sql": "select * from leads where id = 1", "runId": run});
    let write = json!({"sql": "update leads set score = score + 1 where id = 1", "intent": "benchmark", "runId": run});
    timer.mcp.call("query", &read);
    timer.mcp.call("write", &write);
    stack.cli("log").ok();
    stack
        .admin()
        .run(&FILL_LEDGER.replace("WRITES", &(records / 5).to_string()));
    stack.database.superuser().run("vacuum analyze");
    timer.tool("", "query", &read);
    timer.tool("", "write", &write);
    timer.tool("", "run_history", &json!({"runId": run}));
    timer.tool("", "preview_revert", &json!({"runId": run}));
    for tool in ["list_runs", "list_pending", "status"] {
        timer.tool("", tool, &json!({}));
    }
    for words in [
        "log",
        "log --table leads --key 777",
        "log --table plans",
        "log --status refused",
        "runs",
        "pending",
        "status",
        "revert --last --dry-run",
    ] {
        timer.command(words);
    }
    timer.times
}

fn long_run(bench: &Bench, server: &Postgres, reads: usize) -> Times {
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
    let first = milliseconds(|| timer.mcp.call("write", &write));
    timer
        .times
        .push(("The run's first `write`".to_owned(), first));
    timer.tool("after that", "write", &write);
    timer.tool("", "run_history", &json!({"runId": run}));
    timer.tool("", "list_runs", &json!({}));
    timer.times
}

fn many_tables(bench: &Bench, server: &Postgres, tables: usize) -> Times {
    let mut stack = Stack::on(server, "");
    for hundred in 0..tables / 100 {
        let mut sql = String::new();
        for n in hundred * 100..(hundred + 1) * 100 {
            write!(sql, "create table t{n} (id int primary key, name text, score int); insert into t{n} values (1);").unwrap();
        }
        stack.admin().run(&sql);
    }
    let init = milliseconds(|| stack.init("--write public.*"));
    stack.serve();
    let mut timer = Timer::new(bench, &stack);
    timer.times.push(("`basalt init`".to_owned(), init));
    let read = json!({"sql": "select * from t7"});
    let first = milliseconds(|| timer.mcp.call("query", &read));
    timer
        .times
        .push(("The engine's first `query`".to_owned(), first));
    timer.tool("after that", "query", &read);
    timer.tool(
        "",
        "write",
        &json!({"sql": "update t7 set score = 1", "intent": "benchmark"}),
    );
    timer.tool("overview", "describe", &json!({}));
    timer.tool("search", "describe", &json!({"query": "t12"}));
    timer.tool("one table", "describe", &json!({"resource": "public.t12"}));
    timer.tool("", "status", &json!({}));
    timer.times
}

fn wide_row(bench: &Bench, server: &Postgres, bytes: usize) -> Times {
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

fn idle_connections(bench: &Bench, server: &Postgres, connections: usize) -> Times {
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
        megabytes(engine, "VmRSS"),
    ));
    timer.times
}
