//! One signature for a big job.

use uuid::Uuid;

use super::{Guarded, HELD, TOO_MANY, touch};
use crate::harness::{Sql, text};

/// Puts the agent's connection in a new run, and asks for an allowance for it.
fn request(guard: &mut Guarded, max_rows: u32, tables: &str) -> Uuid {
    let run = Uuid::now_v7();
    guard.agent.run(&format!("set basalt.run = '{run}'"));
    let allowance = guard.agent.json(&format!(
        "select basalt.request_allowance('{run}', 'Backfill', {max_rows}, {tables})"
    ));
    text(&allowance["allowanceId"]).parse().unwrap()
}

#[test]
fn a_signed_allowance_lets_its_run_write_that_many_rows() {
    let mut guard = Guarded::crm();
    guard.set_policy("budget = 5");
    let id = request(&mut guard, 260, "null");
    assert_eq!(guard.refusal(&touch(100)), TOO_MANY);
    guard.passkey.approve(&mut guard.agent, id);
    assert_eq!(
        guard.another_connection().fails(&touch(100)).sql_state,
        "BS003"
    );

    guard.agent.run(&touch(100));
    guard.agent.run(&format!("begin; {}; rollback", touch(100)));
    guard.agent.run(&format!(
        "set constraints all immediate; {}; {}",
        touch(40),
        touch(40)
    ));
    guard.agent.run(&touch(10));
    guard.agent.run("delete from leads where id = 1");
    assert_eq!(
        guard
            .agent
            .json(&format!("select basalt.allowance('{id}')"))["usedRows"],
        193
    );
    assert_eq!(guard.refusal(&touch(69)), TOO_MANY);
    guard.agent.run(&touch(68));
    assert_eq!(guard.refusal(&touch(12)), HELD);
    assert_eq!(guard.recorded().len(), 260);
    assert_eq!(
        guard
            .admin
            .rows("select distinct allowance_id from basalt_guard.changes"),
        [id.to_string()]
    );
}

#[test]
fn an_allowance_covers_only_its_tables_its_run_and_its_time() {
    let mut guard = Guarded::crm();
    let notes = "update lead_notes set body = ''";
    let id = request(&mut guard, 1000, "'{lead_notes}'");
    guard.passkey.approve(&mut guard.agent, id);
    guard.agent.run(notes);
    assert_eq!(guard.refusal(&touch(12)), HELD);
    assert_eq!(guard.refusal(&touch(60)), TOO_MANY);

    guard.agent.run(&format!(
        "begin; {notes}; set local basalt.run = '{}'",
        Uuid::now_v7()
    ));
    assert_eq!(guard.refusal(&format!("{notes}; commit")), HELD);

    guard.agent.run(&format!("begin; {notes}"));
    guard
        .admin
        .run("update basalt_guard.requests set expires_at = now()");
    assert_eq!(guard.refusal("commit"), HELD);

    let id = request(&mut guard, 1000, "null");
    guard.passkey.approve(&mut guard.agent, id);
    guard
        .agent
        .run(&format!("select basalt.end_allowance('{id}')"));
    assert_eq!(guard.refusal(notes), HELD);
    let foreign = format!("select basalt.request_allowance('{id}', 'Why', 5, '{{secrets}}')");
    assert_eq!(guard.refusal(&foreign), "INVALID_ARGUMENT");
}

#[test]
fn two_transactions_cannot_both_use_the_last_rows() {
    let mut guard = Guarded::crm();
    guard.set_policy("refuse_over = 10");
    let id = request(&mut guard, 60, "null");
    guard.passkey.approve(&mut guard.agent, id);
    let (mut second, run) = (
        guard.another_connection(),
        guard.agent.value("show basalt.run"),
    );
    guard.agent.run(&format!("begin; {}", touch(40)));
    second.run(&format!(
        "set basalt.run = '{run}'; update leads set score = 1 where id > 60"
    ));
    assert_eq!(guard.refusal("commit"), TOO_MANY);
}
