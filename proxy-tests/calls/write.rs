//! The `write` tool, for writes that need no approval.

use serde_json::{Value, json};

use super::with;
use crate::harness::*;

#[test]
fn a_small_write_applies_and_returns_its_rows() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let sql = "update leads set status = $1 where id <= 2 returning id, status";
    let written = mcp.call(
        "write",
        json!({"sql": sql, "params": ["WON"], "intent": "They signed"}),
    );
    assert_eq!(
        (&written["status"], &written["op"], &written["rows"]),
        (&json!("APPLIED"), &json!("UPDATE"), &json!(2))
    );
    assert_eq!(
        written["returning"],
        json!([{"id": 1, "status": "WON"}, {"id": 2, "status": "WON"}])
    );
    let record = &mcp.call("run_history", json!({"runId": written["runId"]}))["items"][0];
    assert_eq!(
        (&record["changeId"], &record["intent"]),
        (&written["changeId"], &json!("They signed"))
    );

    let nothing = mcp.call(
        "write",
        json!({"sql": "delete from leads where false", "intent": "Try"}),
    );
    assert_eq!(
        (&nothing["rows"], nothing.get("returning")),
        (&json!(0), None)
    );

    let sql = "update leads set score = 1 where id <= 2 returning repeat('x', 9000000)";
    let large = mcp.call("write", json!({"sql": sql, "intent": "Try"}));
    assert_eq!(
        (&large["rows"], &large["returningOmitted"]),
        (&json!(2), &json!(true))
    );
}

#[test]
fn a_write_that_fails_changes_nothing_and_is_recorded() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run_id = mcp.start_run("Try things");
    mcp.call(
        "query",
        json!({"sql": "select name from leads where id = 1", "runId": run_id}),
    );
    stack
        .admin()
        .run("update leads set name = 'Edited' where id = 1");
    let recorded = [
        ("update leads set score = 1 where id = 1", "STALE_READ"),
        (
            "update leads set score = 1 where id > 49",
            "ROW_LIMIT_EXCEEDED",
        ),
        (
            "update leads set score = 1, name = null where id = 2",
            "SQL_ERROR",
        ),
        ("update plans set name = 'x'", "PERMISSION_DENIED"),
        ("drop table leads", "STATEMENT_REFUSED/DDL_NOT_ALLOWED"),
    ];
    for (sql, expected) in recorded {
        let error = mcp.fails(
            "write",
            json!({"sql": sql, "intent": "Try", "runId": run_id}),
        );
        assert_eq!(cause(&error), expected, "{sql}");
    }
    let good = json!({"sql": "update leads set score = 1 where id = 2", "intent": "Try"});
    for (more, expected) in [
        (json!({"intent": " "}), "INTENT_REQUIRED"),
        (json!({"waitForApproval": 111}), "INVALID_ARGUMENT"),
        (
            json!({"approval": "basalt-approval.1.x"}),
            "INVALID_ARGUMENT",
        ),
        (json!({"params": [1]}), "SQL_ERROR"),
        (json!({"runId": uuid::Uuid::now_v7()}), "NOT_FOUND/RUN"),
        (
            json!({"approvalId": uuid::Uuid::now_v7()}),
            "NOT_FOUND/APPROVAL",
        ),
    ] {
        assert_eq!(cause(&mcp.fails("write", with(&good, more))), expected);
    }
    assert_eq!(stack.admin().value("select sum(score) from leads"), "0");
    let history = mcp.call("run_history", json!({"runId": run_id, "sort": "id"}));
    let reasons: Vec<_> = history["items"].as_array().unwrap()[1..]
        .iter()
        .map(|record| cause(&record["reason"]))
        .collect();
    assert_eq!(reasons, recorded.map(|(_, expected)| expected));
}

#[test]
fn errors_do_not_quote_what_the_agent_cannot_read() {
    let schema = "
        create table people (id int primary key, age int, pin text);
        create table vault (id int primary key, owner int check (owner is not null) references people on delete set null, code text);
        create table pets (id int primary key, age int);
        create function complain() returns trigger language plpgsql as $$ begin
            raise notice 'checking %', new;
            raise exception 'too old: %', new;
        end $$;
        create function complain_of_pet() returns trigger language plpgsql as $$ begin raise exception 'no pet is %', new.age; end $$;
        create trigger complain before update on people for each row execute function complain();
        create trigger complain before update on pets for each row execute function complain_of_pet();
        insert into people values (1, 30, 'hush-pin');
        insert into vault values (1, 1, 'hush-code');
        insert into pets values (1, 3);";
    let stack = Stack::serving(schema, "--write people,pets --hide people.pin");
    let (mut mcp, (mut wire, notices)) = (stack.mcp(), connect_with_notices(&stack.wire_url()));
    for (sql, sql_state) in [
        ("delete from people", "23514"),
        ("update people set age = 200", "P0001"),
    ] {
        let by_tool = mcp.fails("write", json!({"sql": sql, "intent": "Try"}));
        let on_wire = wire.fails(&format!("/* intent: Try */ {sql}"));
        assert_eq!(
            (text(&by_tool["sqlState"]), on_wire.sql_state.as_str()),
            (sql_state, sql_state)
        );
        let told = format!("{by_tool} {on_wire:?} {:?}", notices.take());
        assert!(!told.contains("hush"), "{told}");
    }
    let open = mcp.fails(
        "write",
        json!({"sql": "update pets set age = 200", "intent": "Try"}),
    );
    assert_eq!(open["message"], "no pet is 200");
}

fn behind_relay() -> (Stack, Relay) {
    let mut stack = Stack::new(CRM);
    let relay = Relay::to(stack.database.port);
    stack.database.port = relay.port;
    stack.init(CRM_GRANTS);
    stack.serve();
    (stack, relay)
}

#[test]
fn a_read_or_a_write_takes_one_round_trip_and_a_hold_at_most_four() {
    let (stack, relay) = behind_relay();
    let mut mcp = stack.mcp();
    let run_id = mcp.start_run("Count");
    // The engine's background work shares the relay, so the quietest of several calls counts.
    let mut fewest = |tool: &str, call: Value| {
        let trips = (11..31).map(|id| {
            let before = relay.round_trips();
            let outcome = mcp.try_call(tool, with(&call, json!({"params": [id], "runId": run_id})));
            assert!(
                outcome
                    .as_ref()
                    .err()
                    .is_none_or(|error| error["code"] == "APPROVAL_REQUIRED"),
                "{outcome:?}"
            );
            relay.round_trips() - before
        });
        trips.min().unwrap()
    };
    assert_eq!(
        fewest("query", json!({"sql": "select * from leads where id = $1"})),
        1
    );
    assert_eq!(
        fewest(
            "write",
            json!({"sql": "update leads set score = 1 where id = $1", "intent": "Score"})
        ),
        1
    );
    assert!(
        fewest(
            "write",
            json!({"sql": "delete from leads where id = $1", "intent": "Drop"})
        ) <= 4
    );
}

#[test]
fn a_write_whose_connection_is_cut_applies_exactly_once() {
    let (stack, relay) = behind_relay();
    let (mut mcp, mut admin) = (stack.mcp(), stack.admin());
    let write =
        json!({"sql": "update leads set score = score + 1 where id = 1", "intent": "Count"});
    let mut applied = 0;
    for lose in [Lose::Request, Lose::Reply].repeat(5) {
        mcp.call("write", write.clone());
        relay.cut_after(0, lose);
        // The cut may hit the look at the catalogue that comes before the write.
        applied += match mcp.try_call("write", write.clone()) {
            Ok(_) => 2,
            Err(error) => {
                assert_eq!(cause(&error), "UNAVAILABLE/DATABASE_UNREACHABLE");
                1
            }
        };
        relay.spare();
        assert_eq!(
            admin.value("select score from leads where id = 1"),
            applied.to_string()
        );
    }
}
