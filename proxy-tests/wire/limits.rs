//! Big input and output, and clients that stall.

use super::raw::{Frames, Raw};
use super::{records, writer};
use crate::harness::{Sql, Stack, wait_until};

const MEBIBYTE: usize = 1 << 20;

#[test]
fn a_big_parameter_makes_the_round_trip_and_one_over_the_limit_is_refused() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    let big = "x".repeat(6 * MEBIBYTE);
    raw.ask(
        &Frames::new()
            .run("update leads set name = $1 where id = 1", &[&big])
            .sync(),
    )
    .ok();
    assert!(raw.query("select name from leads where id = 1").value() == big);

    let replies = raw.ask(
        &Frames::new()
            .run("select $1::text", &[&"x".repeat(64 * MEBIBYTE)])
            .sync(),
    );
    let error = replies.are("1 E(22023) Z(I)").first(b'E');
    assert!(error.field(b'M').contains("67108864"), "{error:#}");
    assert_eq!(
        raw.query(&format!("select '{}'", "x".repeat(MEBIBYTE)))
            .count(b'E'),
        1
    );
    raw.query("select 1").ok();
}

#[test]
fn a_read_past_the_row_limit_is_an_error_and_the_connection_lives() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("begin").ok();
    // The first may end before our cancel reaches it. The second cannot.
    for rows in [1_000_001, 2_000_000_000] {
        raw.query("savepoint s").ok();
        let replies = raw.query(&format!("select generate_series(1, {rows})"));
        assert_eq!((replies.count(b'D'), replies.count(b'C')), (1_000_000, 0));
        assert_eq!(replies.first(b'E').detail()["reason"], "ROW_LIMIT");
        assert_eq!(replies.first(b'Z').body, b"E");
        raw.query("rollback to s").ok();
    }
    assert!(
        records(&stack, "1000001")
            .iter()
            .any(|record| record["status"] == "REFUSED")
    );
}

#[test]
fn a_row_past_the_size_limit_is_an_error() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    let replies = raw.ask(
        &Frames::new()
            .run("select repeat('x', 70000000)", &[])
            .sync(),
    );
    assert_eq!(
        replies.are("1 2 E(57014) Z(I)").first(b'E').detail()["reason"],
        "SIZE_LIMIT"
    );
    raw.query("select 1").ok();
}

#[test]
fn a_client_that_does_not_read_holds_up_only_its_own_query() {
    let stack = Stack::crm();
    let mut stalled = writer(&stack);
    stalled
        .send(&Frames::new().query("select repeat('x', 100000) from generate_series(1, 100000)"));
    // Of ten gigabytes, Postgres can have sent only what fits in the buffers on the way.
    let blocked = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'ClientWrite'";
    let mut superuser = stack.database.superuser();
    wait_until("the server is made to wait", || {
        superuser.value(blocked) == "1"
    });
    let _silent: Vec<_> = (0..50)
        .map(|_| Raw::unannounced(&stack.wire_url()))
        .collect();
    assert_eq!(
        writer(&stack).query("select count(*) from leads").value(),
        "100"
    );
    wait_until("the server still waits", || superuser.value(blocked) == "1");
    stalled.until(b'D');
}

#[test]
fn a_client_that_never_logs_in_is_dropped() {
    let stack = Stack::crm();
    let mut raw = Raw::unannounced(&stack.wire_url());
    raw.send_bytes(&[0, 0, 1]);
    raw.until_end().are("");
}

#[test]
fn a_connection_cannot_prepare_without_end() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    let mut prepare = |names: std::ops::Range<u32>| {
        raw.ask(
            &names
                .fold(Frames::new(), |frames, name| {
                    frames.parse(&name.to_string(), "")
                })
                .sync(),
        )
    };
    for thousand in 0..20 {
        prepare(thousand * 1000..(thousand + 1) * 1000).ok();
    }
    prepare(20_000..20_001).are("E(22023) Z(I)");
}
