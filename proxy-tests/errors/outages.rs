//! Each case breaks a stack of its own.

use std::fs;

use serde_json::{Value, json};

use super::{Case, provoke};
use crate::harness::{CRM, CRM_GRANTS, Postgres, Relay, Sql, Stack, wait_until};

#[test]
fn outages_fail_with_their_code_and_reason() {
    provoke(CASES);
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    ("UNAVAILABLE/ENGINE_UNREACHABLE", |_| read(&Stack::installed(CRM, CRM_GRANTS))),
    ("UNAVAILABLE/CREDENTIAL_REJECTED", |_| read_after("alter role ROLE password 'changed'")),
    ("UNAVAILABLE/TOO_MANY_CONNECTIONS", |_| read_after("alter role ROLE connection limit 0")),
    ("UNAVAILABLE/GUARD_MISSING", |_| read_after("drop schema basalt, basalt_guard cascade")),
    ("UNAVAILABLE/GUARD_OUTDATED", |_| read_after("insert into basalt_guard.migrations values (9999, true)")),
    ("UNAVAILABLE/DATABASE_UNREACHABLE", |_| database_unreachable()),
    ("UNAVAILABLE/OUTCOME_UNKNOWN", |_| outcome_unknown()),
    ("UNAVAILABLE/SETUP_PENDING", |_| read_before_setup(false)),
    ("UNAVAILABLE/SETUP_EXPIRED", |_| read_before_setup(true)),
    ("INTERNAL", |_| internal()),
];

fn read(stack: &Stack) -> Value {
    stack.mcp().fails("query", json!({"sql": "select 1"}))
}

fn read_after(damage: &str) -> Value {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    stack
        .database
        .superuser()
        .run(&damage.replace("ROLE", &stack.role()));
    stack.serve();
    read(&stack)
}

fn behind_a_relay() -> (Stack, Relay) {
    let (mut stack, relay) = (Stack::new(CRM), Relay::to(Postgres::shared().port));
    stack.database.port = relay.port;
    stack.init(CRM_GRANTS);
    stack.serve();
    (stack, relay)
}

fn database_unreachable() -> Value {
    let (stack, relay) = behind_a_relay();
    drop(relay);
    read(&stack)
}

/// The network goes while the write waits for a lock, and stays away.
fn outcome_unknown() -> Value {
    let (stack, relay) = behind_a_relay();
    let (mut mcp, mut application, mut watcher) = (stack.mcp(), stack.admin(), stack.admin());
    application.run("begin; select from leads where id = 1 for update");
    let call = mcp.begin(
        "write",
        json!({"sql": "update leads set score = 1 where id = 1", "intent": "Test"}),
    );
    let blocked = "select count(*) from pg_stat_activity where datname = current_database() and pg_blocking_pids(pid) <> '{}'";
    wait_until("the write to wait", || watcher.value(blocked) == "1");
    drop(relay);
    mcp.finish(call).unwrap_err()
}

fn read_before_setup(expired: bool) -> Value {
    let mut stack = Stack::new(CRM);
    let (agent, database) = (&stack.agent, &stack.database);
    stack.cli(&format!(
        "init --remote --agent {agent} --write leads --database postgres://127.0.0.1:{}/{} --listen 127.0.0.1:{} --pages 127.0.0.1:{}",
        database.port, database.name, stack.port, stack.pages_port
    )).ok();
    if expired {
        let path = stack.home.join(format!("agents/{agent}.toml"));
        let settings = fs::read_to_string(&path).unwrap();
        fs::write(
            path,
            settings.replace("expires_at = \"2", "expires_at = \"1"),
        )
        .unwrap();
    }
    stack.serve_with("--no-pages");
    read(&stack)
}

fn internal() -> Value {
    let stack = Stack::crm();
    stack
        .admin()
        .run("alter table basalt_guard.runs rename task_id to damaged");
    stack.mcp().fails("run_start", json!({"intent": "Test"}))
}
