//! Two engines, each with a home of its own, serve one agent of one database.

use std::thread;

use serde_json::json;

use super::audit::Audit;
use super::caller::{Caller, Told};
use super::{GRANTS, SCHEMA};
use crate::calls::{approval_id, enrol, with};
use crate::harness::{Sql, Stack, text};
use crate::signing::Authenticator;
use crate::undo::person::Page;

const DELETE: &str = "delete from events where id = 1";

fn two_engines() -> (Stack, Stack) {
    let first = Stack::serving(SCHEMA, GRANTS);
    let second = first.second_engine();
    (first, second)
}

/// Approves on this engine's page, by a link that any engine gave out.
fn approve_on(stack: &Stack, key: &Authenticator, url: &str) {
    let page = Page::at(url);
    page.sign(stack, key, &page.view(stack).unwrap()).unwrap();
}

#[test]
fn a_write_held_on_one_engine_wakes_when_it_is_approved_on_the_other() {
    let (first, second) = two_engines();
    let (key, mut mcp) = (enrol(&second), first.mcp());
    let write = json!({ "sql": DELETE, "intent": "Tidy", "runId": mcp.start_run("Tidy") });
    let held = mcp.fails("write", write.clone());
    let waiting = mcp.begin(
        "write",
        with(&write, json!({ "approvalId": approval_id(&held) })),
    );

    approve_on(&second, &key, text(&held["approval"]["approvalUrl"]));

    let applied = mcp.finish(waiting).expect("the write applies");
    assert_eq!(first.admin().value("select count(*) from events"), "11");

    let undo = second.mcp().call(
        "request_revert",
        json!({ "changeId": applied["changeId"], "intent": "Oops" }),
    );
    let waiting = mcp.begin("request_revert", json!({ "revertId": undo["revertId"] }));
    approve_on(&second, &key, text(&undo["revertUrl"]));
    assert_eq!(
        mcp.finish(waiting).expect("the undo applies")["status"],
        "APPLIED"
    );
    assert_eq!(first.admin().value("select count(*) from events"), "12");
}

#[test]
fn waiters_on_both_engines_apply_one_approval_once() {
    let (first, second) = two_engines();
    let (key, mut waiters) = (enrol(&first), [first.mcp(), second.mcp()]);
    let run = waiters[0].start_run("Count");
    let write =
        json!({ "sql": "update events set hits = hits + 1", "intent": "Count", "runId": run });
    let held = waiters[0].fails("write", write.clone());
    let again = with(&write, json!({ "approvalId": approval_id(&held) }));
    let calls = waiters
        .each_mut()
        .map(|mcp| mcp.begin("write", again.clone()));

    approve_on(&first, &key, text(&held["approval"]["approvalUrl"]));

    let answers: Vec<_> = waiters
        .iter_mut()
        .zip(calls)
        .map(|(mcp, call)| mcp.finish(call))
        .collect();
    assert!(answers.iter().any(Result::is_ok), "{answers:#?}");
    for refusal in answers.iter().filter_map(|answer| answer.as_ref().err()) {
        assert_eq!(refusal["reason"], "ALREADY_USED");
    }
    assert_eq!(first.admin().value("select distinct hits from events"), "1");
}

#[test]
fn a_read_delivered_by_one_engine_makes_a_write_on_the_other_stale() {
    let (first, second) = two_engines();
    let (mut reader, mut writer) = (first.mcp(), second.mcp());
    let run = json!({ "runId": reader.start_run("Count") });
    writer.call(
        "write",
        with(
            &run,
            json!({ "sql": "update events set hits = 1 where id = 2", "intent": "Count" }),
        ),
    );
    reader.call(
        "query",
        with(&run, json!({ "sql": "select * from events where id = 1" })),
    );
    reader.call("run_history", run.clone());
    first.admin().run("update events set hits = 9 where id = 1");

    let write = with(
        &run,
        json!({ "sql": "update events set hits = 1 where id = 1", "intent": "Count" }),
    );

    assert_eq!(writer.fails("write", write)["code"], "STALE_READ");
}

#[test]
fn one_run_on_both_engines_has_one_complete_history() {
    let (mut first, second) = two_engines();
    let audit = Audit::start(&first);

    thread::scope(|scope| {
        for mut caller in Caller::both(&second, &audit.run) {
            let audit = &audit;
            scope.spawn(move || {
                for _ in 0..30 {
                    assert_eq!(
                        [audit.read(&mut caller), audit.write(&mut caller)],
                        [Told::Done; 2]
                    );
                }
            });
        }
        audit.under_load(&mut first, 2, Stack::serve);
    });

    // Each engine delivers its own spool before it answers.
    second
        .mcp()
        .call("run_history", json!({ "runId": audit.run }));
    audit.verify(&first);
    first.cli("verify").ok();
    second.cli("verify").ok();
}
