//! Round trips to a distant database, refusals and approvals.

use std::time::Duration;

use serde_json::{Value, json};

use crate::authenticator::Authenticator;
use crate::client::Client;
use crate::harness::{Postgres, Relay, Sql, Stack, link, text};
use crate::http;
use crate::report::{Bench, Unit, milliseconds};

const SCHEMA: &str = "
create table items (id int primary key, score int not null default 0);
insert into items select generate_series(1, 1000000);
analyze items;
";
const ROUND_TRIP: Duration = Duration::from_millis(30);

pub fn measure(bench: &Bench, server: &Postgres) {
    let mut stack = Stack::on(server, SCHEMA);
    let relay = Relay::to(server.port);
    stack.database.port = relay.port;
    stack.init("--write items");
    stack.serve();
    let passkey = Authenticator::enrol(&mut stack.admin(), &stack.origin());
    Bench::header("Work | Basalt | ");
    measure_near(bench, &stack, &passkey);
    measure_two_engines(bench, &stack);
    relay.set_delay(ROUND_TRIP / 2);
    measure_far(bench, &stack);
}

fn measure_near(bench: &Bench, stack: &Stack, passkey: &Authenticator) {
    let (mut wire, mut direct) = (stack.wire(), stack.direct());
    // The engine's first statement loads the catalogue.
    wire.run("select 1");
    bench.alone(
        "Refusing an UPDATE of a million rows",
        Unit::Milliseconds,
        || {
            let runaway = "/* intent: benchmark */ update items set score = 1";
            milliseconds(|| assert_eq!(wire.fails(runaway).sql_state, "BS003"))
        },
    );
    let mut mcp = Client::start(&mut stack.command("mcp"));
    bench.alone(
        "Approve to applied, signature check included",
        Unit::Milliseconds,
        || {
            let id = hold_and_wait(&mut mcp)["approvalId"].take();
            milliseconds(|| {
                passkey.approve(&mut direct, text(&id).parse().unwrap());
                mcp.receive();
            })
        },
    );
}

/// Timed from the press of Approve on one engine's page to the applied write's answer on the other.
fn measure_two_engines(bench: &Bench, first: &Stack) {
    let second = first.second_engine();
    let passkey = Authenticator::enrol(&mut second.admin(), &second.origin());
    let mut mcp = Client::start(&mut first.command("mcp"));
    let page = |path: &str, body: Value| {
        let response = http::post(&second, &format!("/api/requests/{path}"), &body);
        assert!(response.status().is_success(), "{response:?}");
        serde_json::from_str::<Value>(response.body()).unwrap()
    };
    bench.alone(
        "Approve on one engine to applied on another",
        Unit::Milliseconds,
        || {
            let link = link(text(&hold_and_wait(&mut mcp)["approvalUrl"]));
            let signed = passkey.sign(&page("view", json!({"link": link}))["challenge"]);
            milliseconds(|| {
                page("sign", json!({"links": [link], "signed": signed}));
                mcp.receive();
            })
        },
    );
}

/// Gives the approval that a call now waits for.
fn hold_and_wait(mcp: &mut Client) -> Value {
    let mut write = json!({"sql": delete_one(), "intent": "benchmark"});
    let approval = mcp.ask("write", &write)["approval"].take();
    write["approvalId"] = approval["approvalId"].clone();
    mcp.begin("write", &write);
    // A person takes a while, and may approve at any point between two looks of the waiter.
    std::thread::sleep(Duration::from_millis(fastrand::u64(200..300)));
    approval
}

fn measure_far(bench: &Bench, stack: &Stack) {
    let mut wire = stack.wire();
    let mut mcp = Client::start(&mut stack.command("mcp"));
    let run = mcp.ask("run_start", &json!({"intent": "benchmark"}))["runId"].take();
    let read = || format!("select * from items where id = {}", any_id());
    let write = || {
        format!(
            "/* intent: benchmark */ update items set score = 1 where id = {}",
            any_id()
        )
    };
    let trips = |name: &str, work: &mut dyn FnMut()| {
        work();
        bench.alone(
            &format!("Postgres 30 ms away: {name}"),
            Unit::RoundTrips,
            || milliseconds(&mut *work) / ROUND_TRIP.as_millis() as f64,
        );
    };
    trips("a read on the wire", &mut || wire.run(&read()));
    trips("a write on the wire", &mut || wire.run(&write()));
    trips("a hold on the wire", &mut || {
        assert_eq!(wire.fails(&delete_one()).sql_state, "BS002");
    });
    trips("a read by MCP", &mut || {
        mcp.call("query", &json!({"sql": read(), "runId": run}));
    });
    let tool_write = |sql: String| json!({"sql": sql, "intent": "benchmark", "runId": run});
    trips("a write by MCP", &mut || {
        mcp.call("write", &tool_write(write()));
    });
    trips("a hold by MCP", &mut || {
        assert_eq!(
            mcp.ask("write", &tool_write(delete_one()))["reason"],
            "HELD"
        );
    });
}

fn delete_one() -> String {
    format!(
        "/* intent: benchmark */ delete from items where id = {}",
        any_id()
    )
}

fn any_id() -> u32 {
    fastrand::u32(1..=1_000_000)
}
