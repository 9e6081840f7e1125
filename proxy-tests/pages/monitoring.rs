//! `/healthz` and `/metrics`.

use serde_json::json;

use super::http::get;
use crate::harness::{CRM, CRM_GRANTS, Postgres, Sql, Stack, wait_until};

#[test]
fn metrics_count_both_front_ends_for_each_agent() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let idle = stack.add_agent(CRM_GRANTS);
    stack.serve();
    let (mut mcp, mut wire) = (stack.mcp(), stack.wire());
    mcp.call("query", json!({ "sql": "select * from plans" }));
    mcp.call(
        "write",
        json!({ "sql": "update leads set score = 1 where id <= 3", "intent": "Score leads" }),
    );
    mcp.fails(
        "write",
        json!({ "sql": "delete from leads where id = 50", "intent": "Remove a duplicate" }),
    );
    wire.run("select * from plans");
    wire.run("/* intent: Score leads */ update leads set score = 2 where id in (8, 9)");
    wire.fails("drop table leads");

    let metrics = get(&stack, "/metrics").into_body();
    let (agent, idle) = (
        format!(r#"agent="{}""#, stack.agent),
        format!(r#"agent="{}""#, idle.agent),
    );
    for expected in [
        format!(r#"basalt_statements_total{{{agent},outcome="read"}} 2"#),
        format!(r#"basalt_statements_total{{{agent},outcome="write"}} 2"#),
        format!(r#"basalt_statements_total{{{agent},outcome="hold"}} 1"#),
        format!(r#"basalt_statements_total{{{agent},outcome="refusal"}} 1"#),
        format!(r#"basalt_statements_total{{{idle},outcome="read"}} 0"#),
        format!("basalt_rows_written_total{{{agent}}} 5"),
        format!("basalt_client_connections{{{agent}}} 2"),
        format!("basalt_database_up{{{agent}}} 1"),
        format!(r#"basalt_tool_call_seconds_count{{{agent},tool="write"}} 2"#),
    ] {
        assert!(
            metrics.lines().any(|line| line == expected),
            "no {expected} in\n{metrics}"
        );
    }
    assert_eq!(metrics.matches("# TYPE basalt_statements ").count(), 1);
}

#[test]
fn health_follows_the_database() {
    let postgres = Postgres::private();
    let mut stack = Stack::on(&postgres, CRM);
    stack.init(CRM_GRANTS);
    stack.serve();
    assert_eq!(get(&stack, "/healthz").status(), 200);

    postgres.crash();
    wait_until("ill health", || get(&stack, "/healthz").status() == 503);
    postgres.start();
    wait_until("good health", || get(&stack, "/healthz").status() == 200);
}

#[test]
fn an_engine_without_pages_can_be_watched_on_a_port_of_its_own() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let port = crate::harness::free_port();
    stack.serve_with(&format!("--no-pages --monitoring 127.0.0.1:{port}"));
    stack.engine().wait_for("ready");
    assert!(std::net::TcpStream::connect(("127.0.0.1", stack.pages_port)).is_err());

    stack.pages_port = port;
    assert_eq!(get(&stack, "/healthz").status(), 200);
    assert!(
        get(&stack, "/metrics")
            .body()
            .contains("basalt_database_up")
    );
    assert_eq!(get(&stack, "/").status(), 404);
    let sign_in = super::http::post(&stack, "/api/sign-in/begin", &json!({}));
    assert_eq!(sign_in.status(), 404);
}
