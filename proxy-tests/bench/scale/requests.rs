//! What waits for a person: many holds, and one large hold and its undo.

use serde_json::{Value, json};

use super::timer::{Timer, Times, finish};
use crate::authenticator::Authenticator;
use crate::harness::{Postgres, Stack, link, text};
use crate::report::Bench;

fn items(server: &Postgres, rows: usize) -> Stack {
    let schema = format!(
        "create table items (id int primary key, name text);
         insert into items select n, 'Item ' || n from generate_series(1, {rows}) n"
    );
    let mut stack = Stack::on(server, &schema);
    stack.init("--write items --refuse-over 100000");
    stack.serve();
    stack
}

/// Gives the link of the hold.
fn hold(timer: &mut Timer<'_>, sql: &str, run: &Value) -> Value {
    let write = json!({"sql": sql, "intent": "benchmark", "runId": run});
    link(text(
        &timer.mcp.ask("write", &write)["approval"]["approvalUrl"],
    ))
}

fn approve(timer: &mut Timer<'_>, what: &str, passkey: &Authenticator, link: &Value) {
    let view = json!({"link": link});
    timer.page(what, "requests/view", &view);
    let signed = passkey.sign(&timer.api("requests/view", &view)["challenge"]);
    timer.once("Page: signing it", |timer| {
        timer.api("requests/sign", &json!({"links": [link], "signed": signed}))
    });
}

fn apply(timer: &mut Timer<'_>, stack: &Stack, link: &Value) {
    let words = format!("approve --apply --yes {}", text(&link["id"]));
    timer.once("`basalt approve --apply`", |_| {
        finish(&mut stack.command(&words));
    });
}

pub fn many_holds(bench: &Bench, server: &Postgres, holds: usize) -> Times {
    let stack = items(server, holds + bench.rounds);
    let mut timer = Timer::new(bench, &stack);
    let (passkey, run) = (timer.sign_in(), timer.start_run());
    let (mut id, mut last) = (0, Value::Null);
    let mut another = |timer: &mut Timer<'_>| {
        id += 1;
        last = hold(timer, &format!("delete from items where id = {id}"), &run);
    };
    (0..holds).for_each(|_| another(&mut timer));
    timer.median("A `write` that is held", another);
    timer.tool("", "list_pending", &json!({}));
    timer.command("pending");
    timer.page("what waits", "inbox/waiting", &json!({}));
    approve(&mut timer, "an approval", &passkey, &last);
    apply(&mut timer, &stack, &last);
    timer.times
}

pub fn large_hold(bench: &Bench, server: &Postgres, rows: usize) -> Times {
    let stack = items(server, rows);
    let mut timer = Timer::new(bench, &stack);
    let (passkey, run) = (timer.sign_in(), timer.start_run());
    let mut held = Value::Null;
    timer.once("The `write` that is held", |timer| {
        held = hold(timer, "update items set name = upper(name)", &run);
    });
    timer.tool("", "list_pending", &json!({}));
    timer.page("what waits", "inbox/waiting", &json!({}));
    approve(&mut timer, "its approval", &passkey, &held);
    apply(&mut timer, &stack, &held);
    timer.run_pages(&run);
    let mut undo = Value::Null;
    timer.once("Page: preparing its undo", |timer| {
        let scope = json!({"agent": stack.agent, "scope": "RUN", "id": run});
        undo = link(text(&timer.api("inbox/undo", &scope)["url"]));
    });
    approve(&mut timer, "the undo", &passkey, &undo);
    timer.times
}
