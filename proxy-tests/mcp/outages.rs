//! The bridge outlives the engine and the database.

use serde_json::{Value, json};

use super::waits::{begin_and_await_progress, held_delete};
use crate::harness::{CRM, CRM_GRANTS, Mcp, Postgres, Stack, basalt};
use crate::signing::Authenticator;

fn count_leads(mcp: &mut Mcp) -> Result<Value, Value> {
    let read = mcp.try_call("query", json!({ "sql": "select count(*) from leads" }));
    read.map(|result| result["rows"][0]["count"].clone())
        .map_err(|error| error["reason"].clone())
}

#[test]
fn the_bridge_answers_alone_and_finds_the_engine_again() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let mut mcp = stack.mcp();
    assert_eq!(
        mcp.request("tools/list", json!({}))["result"]["tools"]
            .as_array()
            .unwrap()
            .len(),
        12
    );
    let status = mcp.call("status", json!({}));
    assert_eq!(
        (&status["ready"], &status["problems"][0]["code"]),
        (&json!(false), &json!("ENGINE_UNREACHABLE"))
    );
    assert_eq!(
        mcp.fails("status", json!({ "verbose": true }))["code"],
        "INVALID_ARGUMENT"
    );
    assert_eq!(count_leads(&mut mcp), Err(json!("ENGINE_UNREACHABLE")));

    for _ in 0..2 {
        stack.serve();
        assert_eq!(count_leads(&mut mcp), Ok(json!(100)));
        assert_eq!(mcp.call("status", json!({}))["ready"], true);
    }
}

#[test]
fn a_write_that_loses_the_engine_is_not_sent_again() {
    let mut stack = Stack::crm();
    Authenticator::enrol(&mut stack.admin(), &stack.origin());
    let mut mcp = stack.mcp();
    let write = held_delete(&mut mcp);
    let waiting = begin_and_await_progress(&mut mcp, "write", &write);
    stack.serve();
    assert_eq!(
        mcp.finish(waiting).unwrap_err()["reason"],
        "OUTCOME_UNKNOWN"
    );
    assert_eq!(
        mcp.call("list_pending", json!({}))["items"][0]["approvalId"],
        write["approvalId"]
    );
}

#[test]
fn the_call_after_a_postgres_restart_works() {
    let postgres = Postgres::private();
    let mut stack = Stack::on(&postgres, CRM);
    stack.init(CRM_GRANTS);
    stack.serve();
    let mut mcp = stack.mcp();
    let run_id = mcp.start_run("Count leads");
    assert_eq!(count_leads(&mut mcp), Ok(json!(100)));
    postgres.restart();
    assert_eq!(count_leads(&mut mcp), Ok(json!(100)));
    assert_eq!(
        mcp.call("list_runs", json!({}))["items"][0]["runId"],
        run_id
    );
}

#[test]
fn the_proxy_url_alone_is_enough_and_its_password_is_checked() {
    let stack = Stack::crm();
    let mut url = url::Url::parse(&stack.wire_url()).unwrap();
    let start = |url: &url::Url| Mcp::start(basalt("mcp").env("BASALT_URL", url.as_str()));
    assert_eq!(count_leads(&mut start(&url)), Ok(json!(100)));

    url.set_password(Some("not-the-password")).unwrap();
    let mut stranger = start(&url);
    assert_eq!(
        count_leads(&mut stranger),
        Err(json!("CREDENTIAL_REJECTED"))
    );
    let status = stranger.call("status", json!({}));
    assert_eq!(status["problems"][0]["code"], "CREDENTIAL_REJECTED");
    assert!(!status.to_string().contains("not-the-password"));
}
