//! The limit on an agent's connections, the queue behind it, and what a reused connection forgets.

use std::thread;

use crate::harness::*;

#[test]
fn a_client_over_the_limit_waits_its_turn_and_gets_a_clean_connection() {
    let stack = Stack::serving(CRM, &format!("{CRM_GRANTS} --max-connections 1"));
    let url = stack.wire_url();
    let mut first = connect(&url);
    let backend = first.value("select pg_backend_pid()");
    let zone = first.value("show timezone");
    first.run("set timezone = 'Asia/Tokyo'; declare kept cursor with hold for select 1");
    first.run("begin; /* intent: never committed */ update leads set score = 9 where id = 1");

    let second = thread::spawn(move || {
        let mut second = connect(&url);
        assert_eq!(second.fails("fetch kept").sql_state, "34000");
        second.value(
            "select pg_backend_pid(), current_setting('timezone'), score from leads where id = 1",
        )
    });
    assert_eq!(first.value("select score from leads where id = 1"), "9");
    drop(first);
    assert_eq!(second.join().unwrap(), format!("{backend}|{zone}|0"));
}

#[test]
fn warm_connections_that_the_server_closed_are_replaced() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let write = serde_json::json!({"sql": "update leads set score = score + 1 where id = 1", "intent": "Count"});
    mcp.call("write", write.clone());
    stack.wire().run("select 1");
    let role = stack.role();
    let end_all = format!(
        "select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = '{role}'"
    );
    stack.database.superuser().run(&end_all);
    mcp.call("write", write);
    assert_eq!(
        stack.wire().value("select score from leads where id = 1"),
        "2"
    );
}
