//! A single statement that waits for a person.

use uuid::Uuid;

use super::raw::{Frames, Raw, Reply};
use super::{count, records, writer};
use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, text};
use crate::signing::Authenticator;

/// Someone who can approve this stack's holds.
pub struct Person<'a> {
    stack: &'a Stack,
    key: Authenticator,
}

impl<'a> Person<'a> {
    pub fn of(stack: &'a Stack) -> Self {
        Self {
            stack,
            key: Authenticator::enrol(&mut stack.admin(), &stack.origin()),
        }
    }

    pub fn approves(&self, hold: &Reply) {
        self.key.approve(&mut self.stack.direct(), id_of(hold));
    }

    /// Approves what a waiting client is being told about.
    pub fn approves_notice(&self, raw: &mut Raw) {
        self.approves(raw.until(b'N').first(b'N'));
    }
}

pub fn id_of(hold: &Reply) -> Uuid {
    assert_eq!(hold.field(b'C'), "BS002", "{hold:#}");
    text(&hold.detail()["approval"]["approvalId"])
        .parse()
        .unwrap()
}

#[test]
fn a_held_write_fails_with_its_link_and_applies_when_it_is_sent_again() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let delete = "delete from leads where id = 1 returning name";
    let first = writer(&stack).query(delete);
    let error = first.are("E(BS002) Z(I)").first(b'E');
    assert!(
        error
            .field(b'M')
            .contains(&format!("{}/approvals/{}#s=", stack.origin(), id_of(error))),
        "{error:#}"
    );
    assert_eq!(error.detail()["approval"]["rows"], 3);
    assert_eq!(count(&stack, "leads"), 100);

    // Storing the hold has left no statement of Basalt's for the client to find.
    let mut curious = writer(&stack);
    curious.query("delete from leads where id = 60");
    curious
        .ask(&Frames::new().describe(b'S', "").sync())
        .are("E(26000) Z(I)");

    let mut other = writer(&stack);
    other.send(&Frames::new().query(delete));
    assert_eq!(id_of(&other.next()), id_of(error));
    person.approves(error);
    other.until(b'Z').are("T(name) D(Lead 1) C(DELETE 1) Z(I)");
    assert_eq!(
        (count(&stack, "leads"), count(&stack, "lead_notes")),
        (99, 18)
    );

    let both = records(&stack, delete);
    assert_eq!(both.len(), 2);
    assert_eq!(both[0]["actor"]["runId"], both[1]["actor"]["runId"]);
}

#[test]
fn an_execute_limit_does_not_hide_rows_from_the_hold() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    let update = "update leads set score = 9 where id <= 20 returning score";
    let execute = |frames: Frames| {
        frames
            .bind_as("", "", &[], &[], &[1])
            .describe(b'P', "")
            .execute("", 1)
            .sync()
    };
    let held = raw.ask(&execute(Frames::new().parse("", update)));
    let error = held.are("1 2 T(score) E(BS002) Z(I)").first(b'E');
    assert_eq!(error.detail()["approval"]["rows"], 20);

    person.approves(error);
    // The unnamed statement has survived the storing of the hold.
    raw.ask(&execute(Frames::new()))
        .are(r"2 T(score) D(\x00\x00\x00\t) s Z(I)");
    assert_eq!(count(&stack, "leads where score = 9"), 20);
}

#[test]
fn with_a_wait_the_statement_blocks_and_holds_no_lock() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    raw.query("set basalt.wait = '5min'").ok();
    let frames = Frames::new()
        .run("delete from leads where id = $1", &["50"])
        .sync();
    raw.send(&frames.run("select count(*) from leads", &[]).sync());
    let notice = raw.until(b'N');
    stack
        .admin()
        .run("select from leads where id = 50 for update nowait");
    person.approves(notice.first(b'N'));
    raw.until(b'Z').are("C(DELETE 1) Z(I)");
    raw.until(b'Z').are("1 2 D(99) C(SELECT 1) Z(I)");
}

#[test]
fn a_wait_ends_with_the_link_and_a_wait_of_zero_never_starts() {
    let stack = Stack::crm();
    let _person = Person::of(&stack);
    let mut raw = writer(&stack);
    raw.query("set basalt.wait = '50ms'").ok();
    let ended = raw.query("delete from leads where id = 50");
    assert_eq!(
        ended.are("N(BS002) E(BS002) Z(I)").first(b'E').detail()["reason"],
        "WAIT_ENDED"
    );
    raw.query("set basalt.wait = 0").ok();
    let again = raw.query("delete from leads where id = 50");
    assert_eq!(
        id_of(again.are("E(BS002) Z(I)").first(b'E')),
        id_of(ended.first(b'E'))
    );
}

#[test]
fn an_approved_write_that_now_matches_fewer_rows_commits_nothing() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let update = "update leads set score = 9 where id <= 12 and status = 'NEW'";
    let mut raw = writer(&stack);
    person.approves(raw.query(update).first(b'E'));
    stack
        .admin()
        .run("update leads set status = 'WON' where id <= 3");
    assert_eq!(
        raw.query(update).are("E(BS005) Z(I)").first(b'E').detail()["reason"],
        "ROWS_CHANGED"
    );
    assert_eq!(count(&stack, "leads where score = 9"), 0);
}

#[test]
fn a_rejection_reaches_the_waiting_client_with_its_note() {
    let stack = Stack::crm();
    let _person = Person::of(&stack);
    let mut raw = writer(&stack);
    raw.send(
        &Frames::new()
            .query("set basalt.wait = '5min'")
            .query("delete from leads where id = 50"),
    );
    let id = id_of(raw.until(b'N').first(b'N'));
    stack
        .direct()
        .run(&format!("select basalt.reject('{id}', 'keep that one')"));
    let replies = raw.until(b'Z');
    let error = replies.are("E(BS005) Z(I)").first(b'E');
    assert!(error.field(b'M').contains("keep that one"), "{error:#}");
    assert_eq!(count(&stack, "leads"), 100);
}

#[test]
fn a_statement_that_differs_each_time_answers_with_what_was_committed() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    let update = "update leads set name = gen_random_uuid()::text where id <= 11 returning name";
    person.approves(raw.query(update).first(b'E'));
    let answer = raw.query(update).ok();
    assert_eq!((answer.count(b'T'), answer.count(b'D')), (1, 11));
    assert_eq!(
        count(&stack, &format!("leads where name = '{}'", answer.value())),
        1
    );
}

#[test]
fn call_applies_an_approved_hold_once() {
    let stack = Stack::crm();
    let person = Person::of(&stack);
    let mut raw = writer(&stack);
    let held = raw.query("delete from leads where id = 50");
    let id = id_of(held.first(b'E')).to_string();
    let reason = |raw: &mut Raw| {
        raw.query(&format!("call basalt.apply('{id}')"))
            .first(b'E')
            .detail()["reason"]
            .clone()
    };
    assert_eq!(reason(&mut raw), "NOT_SIGNED");

    person.approves(held.first(b'E'));
    raw.query(&format!("begin; call basalt.apply('{id}'); rollback"))
        .ok();
    assert_eq!(count(&stack, "leads"), 100);
    raw.ask(&Frames::new().run("call basalt.apply($1)", &[&id]).sync())
        .are("1 2 C(CALL) Z(I)");
    assert_eq!(count(&stack, "leads"), 99);
    assert_eq!(reason(&mut raw), "ALREADY_USED");
}

#[test]
fn a_read_whose_function_deletes_is_refused_and_not_held() {
    let purge =
        "create function purge() returns void language sql as 'delete from leads where id = 50'";
    let stack = Stack::serving(
        &format!("{CRM} {purge}"),
        &format!("{CRM_GRANTS} --allow-function purge"),
    );
    let mut raw = writer(&stack);
    let call = Frames::new().run("select purge()", &[]).sync();
    let replies = raw.ask(&call.query("select count(*) from leads"));
    assert_eq!(replies.first(b'E').detail()["reason"], "NOT_ALLOWED");
    assert_eq!(raw.until(b'Z').value(), "100");
}
