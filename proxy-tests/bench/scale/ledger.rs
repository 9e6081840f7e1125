//! A large ledger, a long run, and the engine's upkeep of them.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::timer::{Timer, Times, finish};
use crate::harness::{CRM, CRM_GRANTS, Postgres, Sql, Stack, connect, text};
use crate::report::Bench;

const RECORDS_PER_COPY: usize = 5;

/// What `fill.sql` adds to a ledger.
struct Fill {
    copies: usize,
    run_length: usize,
    span: &'static str,
    days_ago: u32,
    /// Otherwise the records pass for sealed, so that sealing does not run beside what is timed.
    unsealed: bool,
}

impl Fill {
    fn records(records: usize) -> Self {
        Self {
            copies: records / RECORDS_PER_COPY,
            run_length: 20,
            span: "20 days",
            days_ago: 0,
            unsealed: false,
        }
    }

    fn apply(&self, stack: &Stack) {
        let xact = if self.unsealed { "txid_current()" } else { "1" };
        let end = format!("now() - interval '{} days 2 minutes'", self.days_ago);
        let sql = include_str!("fill.sql")
            .replace("COPIES", &self.copies.to_string())
            .replace("RUN_LENGTH", &self.run_length.to_string())
            .replace("SPAN", self.span)
            .replace("END", &end)
            .replace("XACT", xact);
        let mut admin = stack.admin();
        admin.run(&sql);
        // Unlike DELETE, this waits for a tally under way, which would put the row back.
        admin.run("truncate basalt_guard.tallied_to");
        stack.database.superuser().run("vacuum analyze");
    }
}

fn served(server: &Postgres) -> Stack {
    let mut stack = Stack::on(server, CRM);
    stack.init(CRM_GRANTS);
    stack.serve();
    stack
}

/// Makes the read and the write that are copied, and gives their arguments.
fn seed(timer: &mut Timer<'_>) -> (Value, Value) {
    let run = timer.start_run();
    let read = json!({"sql": "select * from leads where id = 1", "runId": run});
    let write = json!({"sql": "update leads set score = score + 1 where id = 1", "intent": "benchmark", "runId": run});
    timer.mcp.call("query", &read);
    timer.mcp.call("write", &write);
    timer.mcp.call("list_runs", &json!({}));
    (read, write)
}

/// Returns once the tallies are whole, whether this call or the engine made them.
fn tally(stack: &Stack) {
    let (mut agent, mut admin) = (stack.direct(), stack.admin());
    agent.run("set statement_timeout = 0");
    while admin.value("select count(*) from basalt_guard.tallied_to") == "0" {
        agent.run("select basalt.tally()");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

pub fn large(bench: &Bench, server: &Postgres, records: usize) -> Times {
    let stack = served(server);
    let mut timer = Timer::new(bench, &stack);
    let (read, write) = seed(&mut timer);
    Fill::records(records).apply(&stack);
    tally(&stack);
    let run = json!({"runId": read["runId"]});
    timer.tool("", "query", &read);
    timer.tool("", "write", &write);
    timer.tool("", "run_history", &run);
    timer.tool("", "preview_revert", &run);
    for tool in ["list_runs", "list_pending", "status"] {
        timer.tool("", tool, &json!({}));
    }
    for words in [
        "log",
        "log --table leads",
        "log --table leads --key 777",
        "log --table plans",
        "log --status refused",
        "log --status reverted",
        "log --op delete",
        "runs",
        "pending",
        "status",
        "revert --last --dry-run",
    ] {
        timer.command(words);
    }
    inbox(&mut timer, &stack, &read["runId"]);
    let mut agent = stack.direct();
    for (label, call) in [
        ("Sealing", "seal(null)"),
        ("Tallying", "tally()"),
        ("Pruning", "prune()"),
    ] {
        timer.median(&format!("{label}, with nothing to do"), |_| {
            agent.run(&format!("select basalt.{call}"));
        });
    }
    timer.admin_command_once("upgrade");
    timer.admin_command_once("uninstall --yes");
    timer.times
}

fn inbox(timer: &mut Timer<'_>, stack: &Stack, run: &Value) {
    timer.sign_in();
    timer.page("what waits", "inbox/waiting", &json!({}));
    let since = Timestamp::now() - SignedDuration::from_hours(30 * 24);
    let month = json!({"agent": stack.agent, "since": since, "bucketSeconds": 43200});
    timer.page("the chart of 30 days", "inbox/activity", &month);
    timer.run_pages(run);
    for (label, table, key) in [
        ("search for a table", "leads", ""),
        ("search for a row", "leads", "777"),
        ("search that finds nothing", "plans", ""),
    ] {
        timer.page(label, "inbox/search", &json!({"table": table, "key": key}));
    }
}

/// Here each job's size is the number of records.
pub fn upkeep(bench: &Bench, server: &Postgres, records: usize) -> Times {
    let stack = served(server);
    let mut timer = Timer::new(bench, &stack);
    seed(&mut timer);
    let mut agent = stack.direct();
    agent.run("set statement_timeout = 0");
    let recent = Fill {
        unsealed: true,
        ..Fill::records(records)
    };
    recent.apply(&stack);
    timer.once("Sealing them", |_| agent.run("select basalt.seal(null)"));
    timer.once("Tallying them", |_| agent.run("select basalt.tally()"));
    timer.once("`basalt verify`", |_| finish(&mut stack.command("verify")));
    let expired = Fill {
        days_ago: 400,
        ..Fill::records(records)
    };
    expired.apply(&stack);
    timer.once("Pruning as many", |_| {
        while agent.value("select basalt.prune()") == "t" {}
    });
    timer.times
}

pub fn long_run(bench: &Bench, server: &Postgres, writes: usize) -> Times {
    let stack = served(server);
    let mut timer = Timer::new(bench, &stack);
    seed(&mut timer);
    let fill = Fill {
        run_length: writes,
        span: "1 hour",
        ..Fill::records(writes * RECORDS_PER_COPY)
    };
    fill.apply(&stack);
    tally(&stack);
    let run = timer.mcp.ask("list_runs", &json!({"sort": "id"}))["items"][0]["runId"].take();
    timer.tool("", "list_runs", &json!({}));
    timer.tool("", "run_history", &json!({"runId": run}));
    timer.command("runs");
    let login = format!("{}.{}:", stack.agent, text(&run));
    let url = stack
        .wire_url()
        .replacen(&format!("{}:", stack.agent), &login, 1);
    timer.median("A login that names the run", |_| drop(connect(&url)));
    timer.sign_in();
    timer.run_pages(&run);
    timer.times
}
