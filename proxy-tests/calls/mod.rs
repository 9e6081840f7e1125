//! The `query`, `write` and `list_pending` tools, and `basalt run`.

mod held;
mod query;
mod run;
mod values;
mod write;

use serde_json::{Value, json};

use crate::harness::*;
use crate::signing::Authenticator;

pub fn enrol(stack: &Stack) -> Authenticator {
    Authenticator::enrol(&mut stack.admin(), &stack.origin())
}

/// As a person does with keys that were enrolled on another computer.
pub fn trust_keys(stack: &Stack) {
    for key in stack
        .cli("passkey list --json")
        .ok()
        .json()
        .as_array()
        .unwrap()
    {
        let words = format!("passkey trust {}", text(&key["fingerprint"]));
        stack.cli(&words).ok();
    }
}

pub fn approve(stack: &Stack, key: &Authenticator, id: &str) {
    // Past any pooler, which the authenticator's prepared statements could not cross.
    let server: postgres::Config = stack.database.superuser_url().parse().unwrap();
    let [pooled, own] =
        [stack.database.port, server.get_ports()[0]].map(|port| format!(":{port}/"));
    key.approve(
        &mut connect(&stack.direct_url().replace(&pooled, &own)),
        id.parse().unwrap(),
    );
}

pub fn undo_run(stack: &Stack, key: &Authenticator, run_id: &str) {
    let mut mcp = stack.mcp();
    let asked = mcp.call(
        "request_revert",
        json!({"runId": run_id, "intent": "It was a test"}),
    );
    let id = text(&asked["revertId"]);
    approve(stack, key, id);
    let mut status = mcp.call("request_revert", json!({"revertId": id}))["status"].take();
    while status == "APPLYING" {
        let plan = mcp.call(
            "revert_plan",
            json!({"revertId": id, "pending": true, "limit": 200}),
        );
        let lines: Vec<_> = plan["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| &item["line"])
            .collect();
        status = mcp.call(
            "apply_revert_batch",
            json!({"revertId": id, "lines": lines}),
        )["status"]
            .take();
    }
    assert_eq!(status, "APPLIED");
}

#[track_caller]
pub fn approval_id(held: &Value) -> String {
    assert_eq!(held["code"], "APPROVAL_REQUIRED", "{held}");
    text(&held["approval"]["approvalId"]).to_owned()
}

/// The arguments of `call`, and `more`.
pub fn with(call: &Value, more: Value) -> Value {
    let (mut merged, Value::Object(more)) = (call.clone(), more) else {
        panic!("arguments are objects");
    };
    merged.as_object_mut().unwrap().extend(more);
    merged
}

/// The id in the `nth` link that `basalt run` has printed, once it has.
pub fn announced(program: &mut Process, nth: usize) -> String {
    wait_for("a link", || {
        let is_running = program.is_running();
        let output = program.text();
        let mut links = output
            .lines()
            .filter_map(|line| line.strip_prefix("  http://"));
        let id = links
            .nth(nth)
            .and_then(|link| Some(link.split_once('#')?.0.rsplit_once('/')?.1.to_owned()));
        assert!(
            id.is_some() || is_running,
            "the program ended with no link {nth}"
        );
        id
    })
}

/// The id on the summary line of `basalt run`.
pub fn run_id(finished: &Output) -> &str {
    let summary = finished
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("Run "));
    summary.unwrap().split_once(':').unwrap().0
}
