//! Cancel requests, clients that leave, and an engine that stops.

use nix::sys::signal::Signal;

use super::held::Person;
use super::raw::{Frames, Raw, send_cancel};
use super::{count, crm_with_sleep, writer};
use crate::harness::{Sql, Stack, wait_until};

fn sleepers(stack: &Stack) -> String {
    let sql = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    stack.database.superuser().value(sql)
}

fn start_sleeping(stack: &Stack, raw: &mut Raw) {
    raw.send(&Frames::new().run("select pg_sleep(25)", &[]).sync());
    wait_until("the query runs", || sleepers(stack) == "1");
}

#[test]
fn a_cancel_stops_the_running_query_and_never_the_next() {
    let stack = crm_with_sleep();
    let url = stack.wire_url();
    for minor_version in [0, 2] {
        let mut raw = Raw::log_in(&url, minor_version, &[]).unwrap();
        start_sleeping(&stack, &mut raw);
        raw.cancel(&url);
        raw.until(b'Z').are("1 2 E(57014) Z(I)");
        raw.cancel(&url);
        raw.query("select pg_sleep(0.05)").ok();
    }
}

#[test]
fn a_wrong_or_old_key_cancels_nothing() {
    let stack = crm_with_sleep();
    let url = stack.wire_url();
    let old_key = Raw::to(&url).greeting.first(b'K').body.clone();
    let mut raw = Raw::to(&url);
    let mut wrong_key = raw.greeting.first(b'K').body.clone();
    wrong_key[7] ^= 1;
    start_sleeping(&stack, &mut raw);
    send_cancel(&url, &old_key);
    send_cancel(&url, &wrong_key);
    assert_eq!(sleepers(&stack), "1");

    drop(raw);
    wait_until("the query of a client that left is stopped", || {
        sleepers(&stack) == "0"
    });
}

#[test]
fn a_cancel_ends_a_wait_for_approval() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    raw.send(
        &Frames::new()
            .query("set basalt.wait = '5min'")
            .query("delete from leads where id = 50"),
    );
    let notice = raw.until(b'N');
    raw.cancel(&stack.wire_url());
    raw.until(b'Z').are("E(57014) Z(I)");
    person.approves(notice.first(b'N'));
    assert_eq!(raw.query("select count(*) from leads").value(), "100");
}

#[test]
fn a_client_that_leaves_mid_transaction_commits_nothing() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.send(
        &Frames::new()
            .run("update leads set score = 1 where id = 1", &[])
            .flush(),
    );
    raw.until(b'C');
    drop(raw);
    writer(&stack)
        .query("begin; update leads set score = 1 where id = 2")
        .ok();
    stack
        .admin()
        .run("select from leads where id <= 2 for update");
    assert_eq!(count(&stack, "leads where score = 1"), 0);
}

#[test]
fn a_stopping_engine_lets_open_transactions_finish() {
    let mut stack = Stack::crm();
    let (mut idle, mut busy) = (writer(&stack), writer(&stack));
    busy.query("begin; update leads set score = 1 where id = 1")
        .ok();
    stack.engine().signal(Signal::SIGTERM);
    idle.until_end().are("E(57P01)");
    busy.query("commit").are("C(COMMIT) Z(I)");
    busy.until_end().are("E(57P01)");
    drop((idle, busy));
    stack.engine().wait().ok();
    assert_eq!(count(&stack, "leads where score = 1"), 1);
}

#[test]
fn the_servers_reason_for_hanging_up_reaches_the_client() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    let process_id = i32::from_be_bytes(raw.greeting.first(b'K').body[..4].try_into().unwrap());
    stack
        .database
        .superuser()
        .run(&format!("select pg_terminate_backend({process_id})"));
    raw.until_end().are("E(57P01)");
    writer(&stack).query("select 1").ok();
}
