use serde_json::{Value, json};

use super::scene::{Held, Scene, unknown_id};
use super::{Case, provoke};
use crate::calls::with;
use crate::harness::Sql;

const CODE: &str = "basalt-approval.1.";

#[test]
fn held_writes_fail_with_their_code_and_reason() {
    provoke(CASES);
}

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    ("APPROVAL_REQUIRED/HELD", |s| s.write("delete from leads where id = 1")),
    ("APPROVAL_REQUIRED/WAIT_ENDED", |s| repeat(s, |_, _| json!({"waitForApproval": 1}))),
    ("APPROVAL_EXPIRED", |s| repeat(s, |s, held| { s.age(&held.id); json!({}) })),
    ("APPROVAL_INVALID/NOT_SIGNED", not_signed),
    ("APPROVAL_INVALID/ALREADY_USED", already_used),
    ("APPROVAL_INVALID/DIFFERENT_WRITE", |s| repeat(s, |_, _| json!({"sql": "delete from leads where id = 2"}))),
    ("APPROVAL_INVALID/NOT_THIS_AGENT", |s| repeat(s, |s, held| json!({"approvalId": unknown_id(), "approval": s.code(&held.id, CODE)}))),
    ("APPROVAL_INVALID/ROWS_CHANGED", |s| approve_then(s, "update leads set score = 7")),
    ("SQL_ERROR/NO_ROWS_NOW", |s| approve_then(s, "delete from leads")),
    ("APPROVAL_INVALID/BAD_SIGNATURE", |s| repeat(s, |s, _| { let other = s.hold(); json!({"approval": s.code(&other.id, CODE)}) })),
    ("APPROVAL_INVALID/PASSKEY_REVOKED", |s| repeat(s, |s, held| json!({"approval": s.code_of_removed_key(&held.id, CODE)}))),
    ("APPROVAL_INVALID/REJECTED", |s| repeat(s, |s, held| { s.reject(&held.id); json!({}) })),
    ("NOT_FOUND/APPROVAL", |s| repeat(s, |_, _| json!({"approvalId": unknown_id()}))),
    ("NOT_FOUND/LINK", replaced_link),
    ("APPROVAL_REQUIRED/HELD_NO_PAGES", |s| { s.stack.serve_with("--no-pages"); s.mcp = s.stack.mcp(); s.write("delete from leads where id = 3") }),
    ("APPROVAL_REQUIRED/NO_PASSKEY", |s| { s.key.remove(&mut s.admin); s.write("delete from leads where id = 4") }),
];

/// Holds a write, lets `meanwhile` act, and repeats the write with the arguments that it gives.
fn repeat(scene: &mut Scene, meanwhile: impl FnOnce(&mut Scene, &Held) -> Value) -> Value {
    let held = scene.hold();
    let more = meanwhile(scene, &held);
    scene.mcp.fails("write", with(&held.call, more))
}

fn approve_then(scene: &mut Scene, application_write: &str) -> Value {
    repeat(scene, |scene, held| {
        scene.approve(&held.id);
        scene
            .admin
            .run(&format!("{application_write} where id = {}", held.lead));
        json!({})
    })
}

fn not_signed(scene: &mut Scene) -> Value {
    let held = scene.hold();
    scene
        .stack
        .wire()
        .fails(&format!("call basalt.apply('{}')", held.id))
        .detail
}

fn already_used(scene: &mut Scene) -> Value {
    repeat(scene, |scene, held| {
        scene.approve(&held.id);
        scene.mcp.call("write", held.call.clone());
        json!({})
    })
}

fn replaced_link(scene: &mut Scene) -> Value {
    let held = scene.hold();
    scene.mcp.call("list_pending", json!({"reissueLink": true}));
    scene.open_link(&held.url)
}
