//! The budget, policy per table, and the pause.

use super::{Guarded, HELD, NOT_ALLOWED, PAUSED, TOO_MANY, apply, touch};
use crate::harness::Sql;

fn used(guard: &mut Guarded) -> String {
    guard.agent.value("select basalt.policy() -> 'budgetUsed'")
}

fn set_table_policy(guard: &mut Guarded, table: &str, policy: &str) {
    let agent = &guard.stack.agent;
    guard.admin.run(&format!(
        "select basalt_guard.set_table_policy('{agent}', '{table}', {policy})"
    ));
}

#[test]
fn many_small_writes_are_stopped_by_the_budget_until_one_is_approved() {
    let mut guard = Guarded::crm();
    for _ in 0..50 {
        guard.agent.run(&touch(10));
    }
    let id = guard.approved(&touch(10));
    let why = guard.review(id)["whyText"].to_string();
    assert!(
        why.contains("budget of 500 unapproved rows an hour"),
        "{why}"
    );
    assert_eq!(guard.refusal(&touch(1)), HELD);

    // An approval that is spent and then rolled back renews nothing.
    guard.agent.run(&format!(
        "begin; {}; {} rollback",
        apply(id),
        "set constraints all immediate;".repeat(3)
    ));
    assert_eq!(guard.refusal(&touch(1)), HELD);

    guard.agent.run(&apply(id));
    assert_eq!(used(&mut guard), "0");
    guard.agent.run(&touch(10));
    assert_eq!(guard.admin.value("select sum(score) from leads"), "520");
}

#[test]
fn only_unapproved_rows_of_the_last_hour_count() {
    let mut guard = Guarded::crm();
    guard.set_policy("budget = 20");
    let id = guard.approved(&touch(30));
    guard.agent.run(&apply(id));
    guard.agent.run(&format!("begin; {}; rollback", touch(10)));
    assert_eq!(used(&mut guard), "0");

    let age = "update basalt_guard.budget_marks set lapses_at = lapses_at - interval '40 minutes'";
    for _ in 0..2 {
        guard.admin.run(age);
        guard.agent.run(&touch(10));
    }
    assert_eq!(guard.refusal(&touch(1)), HELD);
    guard.admin.run(age);
    guard.agent.run(&touch(10));
    assert_eq!(guard.refusal(&touch(1)), HELD);

    guard.set_policy("budget = null");
    guard.agent.run(&touch(10));
}

#[test]
fn an_old_snapshot_does_not_bring_the_budget_back() {
    let mut guard = Guarded::crm();
    guard.set_policy("budget = 10");
    guard
        .agent
        .run("begin isolation level repeatable read; select 1 from leads limit 1");
    guard.another_connection().run(&touch(10));
    assert_eq!(
        guard.refusal("update leads set score = 1 where id = 99; commit"),
        HELD
    );
}

#[test]
fn a_table_can_always_hold_or_never_delete() {
    let mut guard = Guarded::crm();
    set_table_policy(&mut guard, "lead_notes", "true, true, null, null");
    let id = guard.hold("update lead_notes set body = '' where id = 1");
    assert_eq!(guard.review(id)["why"], "POLICY");
    assert_eq!(
        guard.refusal("delete from lead_notes where id = 1"),
        NOT_ALLOWED
    );
    assert_eq!(guard.refusal("delete from leads where id = 1"), NOT_ALLOWED);
    assert_eq!(guard.refusal("delete from leads where id = 99"), HELD);
    guard.agent.run(&touch(10));
}

#[test]
fn a_table_can_have_its_own_thresholds() {
    let mut guard = Guarded::crm();
    let notes = |rows: u32| format!("update lead_notes set body = '' where id <= {rows}");
    set_table_policy(&mut guard, "lead_notes", "null, null, 2, 4");
    guard.agent.run(&format!("{}; {}", touch(8), notes(2)));
    assert_eq!(guard.refusal(&format!("{}; {}", notes(2), touch(9))), HELD);
    assert_eq!(guard.refusal(&notes(3)), HELD);
    assert_eq!(guard.refusal(&notes(5)), TOO_MANY);

    set_table_policy(&mut guard, "lead_notes", "null, null, -1, -1");
    set_table_policy(&mut guard, "leads", "null, null, 60, 80");
    guard.agent.run(&format!("{}; {}", notes(10), touch(60)));
    assert_eq!(guard.refusal(&notes(11)), HELD);
    assert_eq!(guard.refusal(&touch(61)), HELD);
    assert_eq!(guard.refusal(&touch(81)), TOO_MANY);
    let three_times = [notes(20), notes(20), notes(20)].join("; ");
    assert_eq!(guard.refusal(&three_times), TOO_MANY);
}

#[test]
fn a_pause_stops_open_connections_and_open_transactions() {
    let mut guard = Guarded::crm();
    let mut person = guard.another_connection();
    let resume = format!("select basalt_guard.resume('{}')", guard.stack.agent);
    let id = guard.approved(&touch(12));
    let (write, applying) = (touch(1), apply(id));
    for (before, after, outcome) in [
        ("select 1".to_owned(), write.as_str(), PAUSED),
        ("select 1".to_owned(), applying.as_str(), PAUSED),
        (format!("begin; {write}"), "commit", PAUSED),
        (format!("begin; {applying}"), "commit", PAUSED),
        (
            "begin isolation level repeatable read; select 1 from leads limit 1".to_owned(),
            write.as_str(),
            "40001",
        ),
        (
            format!("begin isolation level serializable; {write}"),
            "commit",
            "40001",
        ),
        (
            format!(
                "begin isolation level repeatable read; {applying}; set constraints all immediate"
            ),
            "commit",
            "40001",
        ),
    ] {
        guard.agent.run(&before);
        person.run("select basalt.pause()");
        assert_eq!(guard.refusal(after), outcome, "{before}");
        guard.admin.run(&resume);
    }
    assert_eq!(guard.recorded(), [""; 0]);
    guard.agent.run(&applying);
}
