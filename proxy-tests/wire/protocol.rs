//! Ordering, skipping and aborting are as on a direct connection, with refusals as ordinary errors.

use super::raw::{Frames, Raw};
use super::{count, records, writer};
use crate::harness::{CRM, CRM_GRANTS, Postgres, Sql, Stack};

#[test]
fn a_flush_is_answered_without_a_sync() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.send(
        &Frames::new()
            .parse("s", "select name from leads where id = $1")
            .describe(b'S', "s")
            .flush(),
    );
    raw.until(b'T').are("1 t T(name)");
    raw.send(
        &Frames::new()
            .run(
                "update leads set score = 5 where id = 1 returning score",
                &[],
            )
            .flush(),
    );
    raw.until(b'C').are("1 2 D(5) C(UPDATE 1)");
    assert_eq!(
        count(&stack, "leads where score = 5"),
        0,
        "a Flush commits nothing"
    );
    raw.ask(&Frames::new().sync()).are("Z(I)");
    assert_eq!(count(&stack, "leads where score = 5"), 1);
}

#[test]
fn a_refusal_skips_the_rest_of_its_pipeline_and_no_more() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    let frames = Frames::new()
        .run("select 7", &[])
        .run("drop table leads", &[])
        .run("select 8", &[])
        .sync();
    raw.send(&frames.run("select 9", &[]).sync());
    let replies = raw.until(b'Z');
    let error = replies
        .are("1 2 D(7) C(SELECT 1) E(BS007) Z(I)")
        .first(b'E');
    assert!(
        error.field(b'M').starts_with("STATEMENT_REFUSED"),
        "{error:#}"
    );
    assert_eq!(error.detail()["reason"], "DDL_NOT_ALLOWED");
    raw.until(b'Z').are("1 2 D(9) C(SELECT 1) Z(I)");

    // The client hears of the error before it has sent its Sync.
    raw.send(&Frames::new().run("truncate leads", &[]).flush());
    raw.until(b'E').are("E(BS007)");
    raw.ask(
        &Frames::new()
            .run("select 10", &[])
            .query("select 11")
            .sync(),
    )
    .are("Z(I)");
    assert!(records(&stack, "select 8").is_empty());
}

#[test]
fn a_refusal_takes_back_the_writes_of_its_pipeline() {
    let stack = Stack::crm();
    let frames = Frames::new()
        .run("insert into leads (name) values ('Ada')", &[])
        .run("drop table leads", &[])
        .sync();
    writer(&stack)
        .ask(&frames)
        .are("1 2 C(INSERT 0 1) E(BS007) Z(I)");
    assert_eq!(count(&stack, "leads where name = 'Ada'"), 0);
    assert_eq!(records(&stack, "drop table")[0]["status"], "REFUSED");
}

#[test]
fn a_refusal_aborts_a_transaction_until_it_is_rolled_back() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("begin; update leads set score = 1 where id = 1; savepoint a")
        .ok();
    raw.query("drop table leads").are("E(BS007) Z(E)");
    raw.query("select 1").are("E(25P02) Z(E)");
    raw.query("drop table leads").are("E(25P02) Z(E)");
    raw.query("rollback to a; update leads set score = 1 where id = 2")
        .are("C(ROLLBACK) C(UPDATE 1) Z(T)");
    raw.query("commit").are("C(COMMIT) Z(I)");
    assert_eq!(count(&stack, "leads where score = 1"), 2);
}

#[test]
fn one_refused_statement_stops_its_whole_query() {
    let stack = Stack::crm();
    writer(&stack)
        .query("update leads set score = 1 where id = 1; commit; drop table leads")
        .are("E(BS007) Z(I)");
    assert_eq!(count(&stack, "leads where score = 1"), 0);
}

#[test]
fn the_guards_refusals_have_their_codes_and_are_recorded() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("update leads set score = 51 where id <= 51")
        .are("E(BS003) Z(I)");
    raw.ask(
        &Frames::new()
            .run("update leads set score = 52 where id <= $1", &["52"])
            .sync(),
    )
    .are("1 2 E(BS003) Z(I)");
    let record = &records(&stack, "score = 52")[0];
    assert_eq!(
        (&record["status"], &record["reason"]["code"]),
        (&"REFUSED".into(), &"ROW_LIMIT_EXCEEDED".into())
    );
    assert_eq!(
        (&record["intent"], &record["params"][0]),
        (&"tidy the leads".into(), &"52".into())
    );

    let mut aimless = Raw::to(&stack.wire_url());
    aimless
        .query("select 1; update leads set score = 53 where false")
        .are("T(?column?) D(1) C(SELECT 1) E(BS001) Z(I)");
    aimless
        .ask(
            &Frames::new()
                .run("update leads set score = 53 where id = 1", &[])
                .sync(),
        )
        .are("1 2 E(BS001) Z(I)");
    assert_eq!(count(&stack, "leads where score > 0"), 0);
}

#[test]
fn an_error_points_into_the_clients_own_text() {
    let stack = Stack::crm();
    let (mut proxied, mut direct) = (writer(&stack), Raw::to(&stack.database.admin_url()));
    for sql in [
        "select name from leads where nope",
        "update leads set score = nope where id = 1",
        "select 'é', name from leads limit 1; update leads set name = 'ü' where id = 1; select id from leads where nope",
    ] {
        let position = |raw: &mut Raw| raw.query(sql).first(b'E').field(b'P');
        assert_eq!(position(&mut proxied), position(&mut direct), "{sql}");
    }
}

#[test]
fn a_query_may_come_between_an_execute_and_its_sync() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("begin").ok();
    let frames = Frames::new()
        .query("savepoint a")
        .run("update leads set score = 3 where id = 1", &[]);
    raw.send(&frames.query("release a").sync());
    raw.until(b'Z').are("C(SAVEPOINT) Z(T)");
    raw.until(b'Z').are("1 2 C(UPDATE 1) C(RELEASE) Z(T)");
    raw.until(b'Z').are("Z(T)");
    raw.query("commit").ok();
    assert_eq!(count(&stack, "leads where score = 3"), 1);
}

#[test]
fn binary_parameters_are_recorded_as_text() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    // The client declares no types and never asks for them.
    let params = [
        Some(&77_i32.to_be_bytes()[..]),
        Some(&4_i32.to_be_bytes()[..]),
    ];
    for sql in [
        "update leads set score = $1 where id = $2",
        "select 1 from leads where score = $1 and id = $2",
    ] {
        raw.ask(
            &Frames::new()
                .parse("", sql)
                .bind_as("", "", &[1], &params, &[])
                .execute("", 0)
                .sync(),
        )
        .ok();
        assert_eq!(
            records(&stack, sql)[0]["params"],
            serde_json::json!(["77", "4"])
        );
    }
    assert_eq!(
        stack.admin().value("select score from leads where id = 4"),
        "77"
    );
}

#[test]
fn a_long_pipeline_is_answered_in_order() {
    let stack = Stack::crm();
    let mut frames = Frames::new().parse("s", "select id from leads where id = $1");
    for round in 0..3000 {
        frames = frames
            .bind("", "s", &[&(round % 100 + 1).to_string()])
            .execute("", 0);
    }
    let replies = writer(&stack).ask(&frames.sync()).ok();
    let ids = replies
        .0
        .iter()
        .filter(|reply| reply.tag == b'D')
        .map(ToString::to_string);
    assert!(ids.eq((0..3000).map(|round| format!("D({})", round % 100 + 1))));
}

#[test]
fn what_cannot_be_checked_is_refused() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.ask(&Frames::new().frame(b'Q', b"select '\xff'\0"))
        .are("E(BS007) Z(I)");
    let fast_path_call = [&957_u32.to_be_bytes()[..], &[0; 6]].concat();
    raw.ask(&Frames::new().frame(b'F', &fast_path_call))
        .are("E(BS007) Z(I)");
    raw.ask(
        &Frames::new()
            .run("update leads set score = 1 where id = 1", &[])
            .sync(),
    )
    .ok();
    raw.ask(&Frames::new().describe(b'S', "basalt.stamp").sync())
        .are("E(22023) Z(I)");
    raw.ask(&Frames::new().run("select 1; select 2", &[]).sync())
        .are("E(42601) Z(I)");
}

#[test]
fn requests_that_would_crash_postgres_get_errors() {
    // If this fails, it must not take other tests' server down.
    let server = Postgres::private();
    let mut stack = Stack::on(&server, CRM);
    stack.init(CRM_GRANTS);
    stack.serve();
    let mut raw = writer(&stack);
    let frames = Frames::new()
        .run("begin", &[])
        .query("select 1 / (id - 1) from leads");
    raw.ask(&frames.bind("", "", &[]).sync().execute("", 0).sync());
    raw.until(b'Z');
    raw.until(b'Z').are("E(34000) Z(E)");

    for (target, name) in [(b'S', "s"), (b'P', "p")] {
        raw.query("rollback; deallocate all; begin; declare c cursor for select id from leads")
            .ok();
        let frames = Frames::new()
            .parse("s", "fetch c")
            .bind("p", "s", &[])
            .close(b'P', "c");
        raw.ask(&frames.describe(target, name).sync())
            .are("1 2 3 E(34000) Z(E)");
    }
}

#[test]
fn fetch_and_move_cannot_run_a_portal_that_does_more_than_read() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    for sql in [
        "update leads set score = 1 where id = $1 returning id",
        "select set_config('statement_timeout', $1, false)",
    ] {
        for runner in ["fetch all from p", "move all in p"] {
            let frames = Frames::new().parse("", sql).bind("p", "", &["1"]);
            raw.ask(&frames.query(runner)).are("1 2 E(BS007) Z(I)");
        }
    }
    assert_eq!(count(&stack, "leads where score = 1"), 0);
}
