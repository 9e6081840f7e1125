//! A whole transaction that waits for a person.

use super::held::{Person, id_of};
use super::raw::{Frames, Raw};
use super::{count, writer};
use crate::harness::{Sql, Stack};

const SHOP: &str = "
    create table orders (id serial primary key, placed timestamptz not null default now());
    create table lines (id serial primary key, order_id int not null references orders, sku text not null);
    create table cart (id int primary key);
    insert into cart values (1), (2);";

fn shop() -> Stack {
    Stack::serving(SHOP, "--write orders,lines,cart")
}

/// All but the COMMIT. Returns the order's id as the program saw it.
fn check_out(raw: &mut Raw) -> String {
    let order = raw.ask(
        &Frames::new()
            .run("begin", &[])
            .run("insert into orders default values returning id", &[])
            .sync(),
    );
    let order = order.ok().value();
    let line = "insert into lines (order_id, sku) values ($1, $2)";
    raw.ask(
        &Frames::new()
            .run(line, &[&order, "tea"])
            .run(line, &[&order, "pot"])
            .sync(),
    )
    .ok();
    raw.query(
        "savepoint s; delete from cart where id = 2; rollback to s; delete from cart where id = 1",
    )
    .ok();
    order
}

#[track_caller]
fn assert_checked_out(stack: &Stack, order: &str) {
    let lines = stack
        .admin()
        .rows("select o.id, sku from orders o left join lines on order_id = o.id order by sku");
    assert_eq!(lines, [format!("{order}|pot"), format!("{order}|tea")]);
    assert_eq!(stack.admin().rows("select id from cart"), ["2"]);
}

#[test]
fn the_commit_fails_with_one_link_and_call_applies_the_ids_that_the_program_saw() {
    let stack = shop();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    let order = check_out(&mut raw);
    let held = raw.query("commit");
    let error = held.are("E(BS002) Z(I)").first(b'E');
    assert_eq!(error.detail()["approval"]["rows"], 4);
    assert_eq!(count(&stack, "orders"), 0);

    person.approves(error);
    writer(&stack)
        .query(&format!("call basalt.apply('{}')", id_of(error)))
        .ok();
    assert_checked_out(&stack, &order);
}

#[test]
fn with_a_wait_the_commit_blocks_and_then_succeeds() {
    let stack = shop();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    let order = check_out(&mut raw);
    raw.query(
        "set local basalt.wait = '5min'; set timezone = 'Asia/Tokyo'; set basalt.intent = 'next'",
    )
    .ok();
    raw.send(
        &Frames::new()
            .run("commit", &[])
            .run("select count(*) from lines", &[])
            .sync(),
    );
    let notice = raw.until(b'N');
    stack
        .admin()
        .run("begin; lock table orders, lines, cart nowait; commit");
    person.approves(notice.first(b'N'));

    raw.until(b'Z').are("C(COMMIT) 1 2 D(2) C(SELECT 1) Z(I)");
    assert_checked_out(&stack, &order);
    assert_eq!(raw.query("show timezone").value(), "Asia/Tokyo");
    assert_eq!(raw.query("show basalt.intent").value(), "next");
    raw.query("delete from cart").are("E(BS002) Z(I)");
}

#[test]
fn what_follows_a_held_commit_runs_only_if_it_is_approved() {
    let stack = shop();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    let script = |id| {
        format!("begin; delete from cart where id = {id}; commit; insert into cart values (3)")
    };
    raw.query(&script(1))
        .are("C(BEGIN) C(DELETE 1) E(BS002) Z(I)");
    let frames = Frames::new()
        .run("begin", &[])
        .run("delete from cart", &[])
        .run("commit", &[]);
    raw.ask(&frames.run("insert into cart values (3)", &[]).sync())
        .are("1 2 C(BEGIN) 1 2 C(DELETE 2) 1 2 E(BS002) Z(I)");
    assert_eq!(count(&stack, "cart"), 2);

    raw.query("set basalt.wait = '5min'").ok();
    raw.send(&Frames::new().query(&script(2)));
    person.approves_notice(&mut raw);
    raw.until(b'Z').are("C(COMMIT) C(INSERT 0 1) Z(I)");
    assert_eq!(
        stack.admin().rows("select id from cart order by id"),
        ["1", "3"]
    );
}

#[test]
fn an_implicit_transaction_is_held_as_a_whole() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    let two = |score| {
        format!(
            "update leads set score = {score} where id <= 6; update leads set score = {score} where id > 94"
        )
    };
    raw.query(&two(1)).are("C(UPDATE 6) E(BS002) Z(I)");

    raw.query("set basalt.wait = '5min'").ok();
    raw.send(&Frames::new().query(&two(2)));
    person.approves_notice(&mut raw);
    raw.until(b'Z').are("C(UPDATE 6) C(UPDATE 6) Z(I)");

    let mut batch = Frames::new().parse(
        "s",
        "insert into leads (name) values ('batch') returning id",
    );
    for _ in 0..12 {
        batch = batch.bind("", "s", &[]).execute("", 0);
    }
    raw.send(&batch.sync());
    person.approves_notice(&mut raw);
    let replies = raw.until(b'Z').ok();
    let seen: Vec<_> = replies
        .0
        .iter()
        .filter(|reply| reply.tag == b'D')
        .map(ToString::to_string)
        .collect();
    assert_eq!(
        seen,
        stack
            .admin()
            .rows("select 'D(' || id || ')' from leads where name = 'batch' order by id")
    );
    assert_eq!(
        (seen.len(), count(&stack, "leads where score = 2")),
        (12, 12)
    );
}

#[test]
fn a_transaction_that_is_sent_again_joins_its_hold_unless_it_saw_other_ids() {
    let stack = shop();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    let plain = "begin; delete from cart where id = 1; commit";
    let held = raw.query(plain);
    raw.send(&Frames::new().query(plain));
    assert_eq!(id_of(raw.until(b'N').first(b'N')), id_of(held.first(b'E')));
    person.approves(held.first(b'E'));
    raw.until(b'Z').are("C(COMMIT) Z(I)");

    let with_id = "begin; insert into orders default values returning id; delete from cart; commit";
    let (first, second) = (raw.query(with_id), raw.query(with_id));
    assert_ne!(id_of(first.first(b'E')), id_of(second.first(b'E')));
}

#[test]
fn a_row_that_changes_during_the_wait_fails_the_commit() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    raw.send(
        &Frames::new().query(
            "begin; set local basalt.wait = '5min'; delete from leads where id = 50; commit",
        ),
    );
    let notice = raw.until(b'N');
    stack
        .admin()
        .run("update leads set status = 'WON' where id = 50");
    person.approves(notice.first(b'N'));
    assert_eq!(
        raw.until(b'Z').are("E(BS005) Z(I)").first(b'E').detail()["reason"],
        "ROWS_CHANGED"
    );
    assert_eq!(count(&stack, "leads"), 100);
}
