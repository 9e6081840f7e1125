//! The proxy port, mostly through a client that speaks the protocol frame by frame.

mod cancel;
mod differential;
mod garbage;
mod held;
mod held_transactions;
mod limits;
mod login;
mod protocol;
pub mod raw;
mod reads;
mod session;

use serde_json::Value;

use self::raw::Raw;
use crate::harness::{CRM, CRM_GRANTS, Sql, Stack};

/// A raw connection whose writes have an intent.
fn writer(stack: &Stack) -> Raw {
    Raw::with(&stack.wire_url(), &[("basalt.intent", "tidy the leads")])
}

fn crm_with_sleep() -> Stack {
    Stack::serving(CRM, &format!("{CRM_GRANTS} --allow-function pg_sleep"))
}

fn count(stack: &Stack, rows: &str) -> u32 {
    stack
        .admin()
        .value(&format!("select count(*) from {rows}"))
        .parse()
        .unwrap()
}

/// The ledger's records whose statement contains `text`.
fn records(stack: &Stack, text: &str) -> Vec<Value> {
    let log = stack.cli("log --json").ok().json();
    let all = log.as_array().unwrap().iter().cloned();
    all.filter(|record| {
        record["statement"]
            .as_str()
            .is_some_and(|statement| statement.contains(text))
    })
    .collect()
}
