//! Progress and cancellation.

use serde_json::{Value, json};

use crate::harness::{Mcp, Sql, Stack, text, wait_for, wait_until};
use crate::signing::Authenticator;

/// Sends a write that is held, and gives the arguments that wait for it.
pub fn held_delete(mcp: &mut Mcp) -> Value {
    let mut write =
        json!({ "sql": "delete from leads where id = 50", "intent": "Remove a duplicate" });
    write["approvalId"] = mcp.fails("write", write.clone())["approval"]["approvalId"].take();
    write
}

/// Begins a call and returns once it has reported progress.
pub fn begin_and_await_progress(mcp: &mut Mcp, tool: &str, arguments: &Value) -> u64 {
    let call =
        json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": "token" } });
    let id = mcp.send_request("tools/call", call);
    let notice = wait_for("progress", || mcp.notifications().pop());
    assert_eq!(
        (
            text(&notice["method"]),
            text(&notice["params"]["progressToken"])
        ),
        ("notifications/progress", "token")
    );
    id
}

#[test]
fn a_write_that_the_host_gave_up_on_applies_once_when_repeated() {
    let stack = Stack::crm();
    let person = Authenticator::enrol(&mut stack.admin(), &stack.origin());
    let mut mcp = stack.mcp();
    let write = held_delete(&mut mcp);
    let waiting = begin_and_await_progress(&mut mcp, "write", &write);
    mcp.notify("notifications/cancelled", json!({ "requestId": waiting }));
    mcp.call("query", json!({ "sql": "select 1" }));

    person.approve(
        &mut stack.direct(),
        text(&write["approvalId"]).parse().unwrap(),
    );
    assert_eq!(mcp.call("write", write.clone())["status"], "APPLIED");
    assert_eq!(mcp.fails("write", write)["reason"], "ALREADY_USED");
    assert_eq!(stack.admin().value("select count(*) from leads"), "99");
}

#[test]
fn cancelling_or_leaving_stops_the_statement_in_postgres() {
    let stack = Stack::crm();
    let mut observer = stack.database.superuser();
    let running = format!(
        "select count(*) from pg_stat_activity where usename = '{}' and wait_event = 'relation'",
        stack.role()
    );
    // Without this the lock timeout would end the statement, and the test would prove nothing.
    observer.run(&format!(
        "alter role {} in database {} set lock_timeout = 0",
        stack.role(),
        stack.database.name
    ));
    let mut application = stack.admin();
    let mut mcp = stack.mcp();
    let read = json!({ "sql": "select * from plans" });
    mcp.call("query", read.clone());
    application.run("begin; lock table plans");

    let blocked = mcp.begin("query", read.clone());
    wait_until("the read to block", || observer.value(&running) == "1");
    assert_eq!(
        mcp.call("query", json!({ "sql": "select 1 as n" }))["rowCount"],
        1
    );
    mcp.notify("notifications/cancelled", json!({ "requestId": blocked }));
    wait_until("the cancellation", || observer.value(&running) == "0");
    mcp.call("status", json!({}));
    assert_eq!(mcp.process.text(), "", "a cancelled call gets no answer");

    mcp.begin("query", read);
    wait_until("the read to block", || observer.value(&running) == "1");
    drop(mcp);
    wait_until("the engine to notice", || observer.value(&running) == "0");
}
