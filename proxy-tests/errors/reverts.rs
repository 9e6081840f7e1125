use serde_json::{Value, json};

use super::scene::{Scene, unknown_id};
use super::{Case, provoke};
use crate::calls::{undo_run, with};
use crate::harness::{Process, Sql, text};

const CODE: &str = "basalt-revert.1.";

#[test]
fn undos_fail_with_their_code_and_reason() {
    provoke(CASES);
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    ("NOT_FOUND/CHANGE", |s| preview(s, json!({"changeId": unknown_id()}))),
    ("NOT_FOUND/TASK", |s| preview(s, json!({"taskId": unknown_id()}))),
    ("NOT_FOUND/REVERT", |s| s.mcp.fails("revert_plan", json!({"revertId": unknown_id()}))),
    ("NOTHING_TO_REVERT/READS_ONLY", |s| { let run = s.mcp.start_run("Test"); preview(s, json!({"runId": run})) }),
    ("NOTHING_TO_REVERT/ALL_CHANGED_BY_PEOPLE", all_changed),
    ("NOTHING_TO_REVERT/ALREADY_REVERTED", already_reverted),
    ("INVALID_ARGUMENT/SCOPE_FILTER", |s| filtered(s, &["public.plans".to_owned()])),
    ("INVALID_ARGUMENT/SCOPE_FILTER_CAP", |s| filtered(s, &(0..21).map(|n| format!("public.t{n}")).collect::<Vec<_>>())),
    ("INVALID_ARGUMENT/STALE_CURSOR", stale_cursor),
    ("REVERT_INVALID/BAD_SIGNATURE", |s| follow(s, |s, _| { let other = s.pending_undo(); json!({"signature": s.code(&other, CODE)}) })),
    ("REVERT_INVALID/PASSKEY_REVOKED", |s| follow(s, |s, id| json!({"signature": s.code_of_removed_key(id, CODE)}))),
    ("REVERT_INVALID/REJECTED", |s| follow(s, |s, id| { let code = s.code(id, CODE); s.reject(id); json!({"signature": code}) })),
    ("REVERT_EXPIRED/NOT_SIGNED", |s| follow(s, |s, id| { let code = s.code(id, CODE); s.age(id); json!({"signature": code}) })),
    ("REVERT_INVALID/ROWS_CHANGED", rows_changed),
    ("REVERT_INVALID/NOT_THIS_AGENT", |s| batch(s, &unknown_id(), 1)),
    ("REVERT_INVALID/PLAN_NOT_SIGNED", |s| { let id = s.large_undo(); batch(s, &id, 1) }),
    ("REVERT_INVALID/LINE_INVALID", |s| { let id = s.large_undo(); s.approve(&id); batch(s, &id, 5000) }),
    ("REVERT_EXPIRED/NOT_FINISHED", |s| { let id = s.large_undo(); s.approve(&id); s.age(&id); batch(s, &id, 1) }),
    ("REVERT_INVALID/PLAN_FINISHED", plan_finished),
    ("NOT_FOUND/LINK_RESET", link_reset),
    ("UNAVAILABLE/PAGES_OFF", pages_off),
];

fn preview(scene: &mut Scene, scope: Value) -> Value {
    scene.mcp.fails("preview_revert", scope)
}

fn filtered(scene: &mut Scene, tables: &[String]) -> Value {
    let (run, _) = scene.run_with_a_write();
    preview(scene, json!({"runId": run, "tables": tables}))
}

/// Requests an undo, lets `meanwhile` act, and calls the wait form with the arguments that it gives.
fn follow(scene: &mut Scene, meanwhile: impl FnOnce(&mut Scene, &str) -> Value) -> Value {
    let id = scene.pending_undo();
    let more = meanwhile(scene, &id);
    scene
        .mcp
        .fails("request_revert", with(&json!({"revertId": id}), more))
}

fn batch(scene: &mut Scene, id: &str, line: u32) -> Value {
    scene.mcp.fails(
        "apply_revert_batch",
        json!({"revertId": id, "lines": [line]}),
    )
}

fn all_changed(scene: &mut Scene) -> Value {
    let (run, lead) = scene.run_with_a_write();
    scene
        .admin
        .run(&format!("update leads set score = 9 where id = {lead}"));
    preview(scene, json!({"runId": run}))
}

fn already_reverted(scene: &mut Scene) -> Value {
    let (run, _) = scene.run_with_a_write();
    undo_run(&scene.stack, &scene.key, &run);
    preview(scene, json!({"runId": run}))
}

fn stale_cursor(scene: &mut Scene) -> Value {
    let run = scene.mcp.start_run("Test");
    let sql = "update leads set score = 1 where id <= 3";
    scene
        .mcp
        .call("write", json!({"sql": sql, "intent": "Test", "runId": run}));
    let page = scene
        .mcp
        .call("preview_revert", json!({"runId": run, "limit": 1}));
    scene.admin.run("update leads set score = 9 where id = 3");
    preview(
        scene,
        json!({"runId": run, "limit": 1, "cursor": page["nextCursor"]}),
    )
}

fn rows_changed(scene: &mut Scene) -> Value {
    let (run, lead) = scene.run_with_a_write();
    let id = scene.request_undo(&run);
    scene.approve(&id);
    scene
        .admin
        .run(&format!("update leads set score = 9 where id = {lead}"));
    scene.mcp.fails("request_revert", json!({"revertId": id}))
}

fn plan_finished(scene: &mut Scene) -> Value {
    let id = scene.large_undo();
    scene.approve(&id);
    scene.stack.cli(&format!("approve --apply --yes {id}")).ok();
    batch(scene, &id, 1)
}

/// The person's undo of a task covers two agents, until one of them asks for its link.
fn link_reset(scene: &mut Scene) -> Value {
    let other = scene.stack.add_agent("--write leads");
    scene.stack.serve();
    scene.mcp = scene.stack.mcp();
    let task = unknown_id();
    for (lead, mut mcp) in [(11, scene.stack.mcp()), (12, other.mcp())] {
        let run = mcp.call("run_start", json!({"intent": "Test", "taskId": task}))["runId"].take();
        let sql = format!("update leads set score = 1 where id = {lead}");
        mcp.call("write", json!({"sql": sql, "intent": "Test", "runId": run}));
    }
    let mut revert =
        Process::spawn(&mut scene.stack.command(&format!("revert --task {task} --open")));
    let line = revert.wait_for("#s=");
    let url = line
        .split_whitespace()
        .find(|word| word.contains("#s="))
        .unwrap();
    let id = url.split_once('#').unwrap().0.rsplit('/').next().unwrap();
    let reissue = json!({"revertId": id, "reissueLink": true});
    let reissued = scene.mcp.try_call("request_revert", reissue.clone());
    let reissued = reissued.unwrap_or_else(|_| other.mcp().call("request_revert", reissue));
    assert_ne!(text(&reissued["revertUrl"]), url);
    scene.open_link(url)
}

fn pages_off(scene: &mut Scene) -> Value {
    scene.stack.serve_with("--no-pages");
    scene.mcp = scene.stack.mcp();
    follow(scene, |_, _| json!({"reissueLink": true}))
}
