//! A request from its opening to its use.

use postgres::IsolationLevel;
use uuid::Uuid;

use super::authenticator::challenge;
use super::{Desk, cause};
use crate::harness::{Failure, Sql};

/// Lets the agent's connection call what the gate and undo call on its behalf.
fn desk_with_probes() -> Desk {
    let mut desk = Desk::new();
    for name in ["require_signed", "spend_request"] {
        desk.admin.run(&format!(
            "create function basalt.probe_{name}(uuid, text) returns text security definer
             language sql as 'select (basalt_guard.{name}($1, $2)).choice';
             grant execute on function basalt.probe_{name} to public"
        ));
    }
    desk
}

fn require(id: Uuid, purpose: &str) -> String {
    format!("select basalt.probe_require_signed('{id}', '{purpose}')")
}

fn spend(id: Uuid) -> String {
    format!("select basalt.probe_spend_request('{id}', 'HOLD')")
}

#[test]
fn an_approval_is_spent_once_and_only_when_signed() {
    let mut desk = desk_with_probes();
    let id = desk.open("HOLD");
    assert_eq!(
        cause(&desk.agent.fails(&spend(id))),
        "APPROVAL_INVALID/NOT_SIGNED"
    );
    let challenge = desk.challenge(&[id]);
    let signed = desk.passkey.sign(&challenge);
    desk.deliver(&[id], &signed);
    assert_eq!(
        cause(&desk.agent.fails(&require(id, "UNDO"))),
        "NOT_FOUND/REVERT"
    );
    desk.agent.run(&spend(id));
    // Delivering the same signature again is not an error, and renews nothing.
    desk.deliver(&[id], &signed);
    assert_eq!(
        cause(&desk.agent.fails(&spend(id))),
        "APPROVAL_INVALID/ALREADY_USED"
    );
}

#[test]
fn a_rejection_carries_its_note_and_is_final() {
    let mut desk = desk_with_probes();
    let id = desk.open("HOLD");
    let too_long = desk
        .agent
        .fails(&format!("select basalt.reject('{id}', repeat('é', 501))"));
    assert_eq!(cause(&too_long), "INVALID_ARGUMENT");
    desk.passkey.approve(&mut desk.agent, id);
    desk.agent
        .run(&format!("select basalt.reject('{id}', 'Wrong customer')"));
    desk.agent
        .run(&format!("select basalt.reject('{id}', 'Rewritten')"));
    let failure = desk.agent.fails(&spend(id));
    assert_eq!(cause(&failure), "APPROVAL_INVALID/REJECTED");
    assert_eq!(failure.detail["facts"]["note"], "Wrong customer");
    let again = desk.passkey.try_approve(&mut desk.agent, &[id], None);
    assert_eq!(
        cause(&again.expect_err("rejected").into()),
        "APPROVAL_INVALID/REJECTED"
    );
}

#[test]
fn expiry_ends_a_hold_but_not_a_signed_undo() {
    let mut desk = desk_with_probes();
    let [hold, undo, late_hold, late_undo] =
        ["HOLD", "UNDO", "HOLD", "UNDO"].map(|purpose| desk.open(purpose));
    desk.passkey
        .try_approve(&mut desk.agent, &[hold, undo], None)
        .expect("signed");
    desk.admin
        .run("update basalt_guard.requests set expires_at = now()");
    assert_eq!(cause(&desk.agent.fails(&spend(hold))), "APPROVAL_EXPIRED");
    desk.agent.run(&require(undo, "UNDO"));
    for (id, expected) in [
        (late_hold, "APPROVAL_EXPIRED"),
        (late_undo, "REVERT_EXPIRED/NOT_SIGNED"),
    ] {
        let late = desk.passkey.try_approve(&mut desk.agent, &[id], None);
        assert_eq!(cause(&late.expect_err("expired").into()), expected);
    }
}

#[test]
fn the_signed_choice_stands() {
    let mut desk = desk_with_probes();
    let id = desk.open("UNDO");
    desk.passkey
        .try_approve(&mut desk.agent, &[id], Some("only leads"))
        .expect("signed");
    let other = desk.passkey.try_approve(&mut desk.agent, &[id], None);
    assert_eq!(
        cause(&other.expect_err("another choice").into()),
        "REVERT_INVALID/PLAN_FINISHED"
    );
    assert_eq!(desk.agent.value(&require(id, "UNDO")), "only leads");
}

#[test]
fn an_old_snapshot_can_neither_use_a_removed_key_nor_delay_its_removal() {
    let mut desk = desk_with_probes();
    let id = desk.open("HOLD");
    desk.passkey.approve(&mut desk.agent, id);
    let begin = desk
        .agent
        .build_transaction()
        .isolation_level(IsolationLevel::RepeatableRead);
    let mut old = begin.start().expect("a transaction");
    old.run(&require(id, "HOLD"));
    desk.admin.run("set lock_timeout = '5s'");
    desk.passkey.remove(&mut desk.admin);
    assert_eq!(old.fails(&spend(id)).sql_state, "40001");
    drop(old);
    assert_eq!(
        cause(&desk.agent.fails(&spend(id))),
        "APPROVAL_INVALID/PASSKEY_REVOKED"
    );
}

#[test]
fn a_request_of_another_agent_reads_like_an_unknown_one() {
    let mut desk = desk_with_probes();
    let colleague = desk.stack.add_agent("--write leads");
    let (foreign, unknown) = (desk.open_for(&colleague.agent, "HOLD"), Uuid::now_v7());
    desk.passkey.approve(&mut colleague.direct(), foreign);
    let answers = [foreign, unknown].map(|id| {
        let mut failures: Vec<Failure> = ["reject", "reissue_link"]
            .map(|name| desk.agent.fails(&format!("select basalt.{name}('{id}')")))
            .into();
        failures.push(desk.agent.fails(&spend(id)));
        failures.push(
            challenge(&mut desk.agent, &[id], None)
                .expect_err("not found")
                .into(),
        );
        assert_eq!(
            desk.agent.value(&format!("select basalt.request('{id}')")),
            "NULL"
        );
        format!("{failures:?}").replace(&id.to_string(), "ID")
    });
    assert_eq!(answers[0], answers[1]);
    assert_eq!(desk.agent.value("select basalt.signatures(null, 10)"), "[]");
    assert_eq!(desk.status(foreign), "SIGNED");
}

#[test]
fn unsigned_sign_ins_do_not_pile_up() {
    let mut desk = Desk::new();
    desk.agent
        .run("select basalt.open_sign_in('http://localhost') from generate_series(1, 1020)");
    assert_eq!(
        desk.admin
            .value("select count(*) from basalt_guard.requests"),
        "1000"
    );
}

#[test]
fn pruning_keeps_what_is_in_use_and_the_counter() {
    let mut desk = Desk::new();
    let ids = ["HOLD", "SIGN_IN", "SIGN_IN"].map(|purpose| desk.open(purpose));
    for (counter, id) in (1..).zip(ids) {
        let challenge = desk.challenge(&[id]);
        let signed = desk
            .passkey
            .sign_altered(&challenge, |ceremony| ceremony.counter = counter);
        desk.deliver(&[id], &signed);
    }
    desk.admin.run(
        "update basalt_guard.requests set expires_at = expires_at - interval '40 days';
         update basalt_guard.signatures set received_at = received_at - interval '40 days';
         select basalt_guard.prune_requests()",
    );
    assert_eq!(
        desk.admin.rows("select purpose from basalt_guard.requests"),
        ["HOLD"]
    );
    assert_eq!(
        desk.admin
            .rows("select counter from basalt_guard.signatures order by 1"),
        ["1", "3"]
    );
}
