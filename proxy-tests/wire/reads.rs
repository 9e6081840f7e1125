//! Reads are recorded and guard against stale writes in every form, and our columns never show.

use super::raw::{Frames, Raw};
use super::{records, writer};
use crate::harness::{Sql, Stack, wait_until};

#[test]
fn every_form_of_read_makes_a_later_write_stale() {
    let stack = Stack::crm();
    let sql = "select name, score from leads where id = 1";
    let declare = format!("declare c cursor with hold for {sql}");
    let forms = [
        (
            "all binary",
            Frames::new()
                .parse("", sql)
                .bind_as("", "", &[], &[], &[1])
                .execute("", 0)
                .sync(),
        ),
        (
            "binary cursor",
            Frames::new().query(&format!("declare c binary cursor for {sql}; fetch c")),
        ),
        (
            "binary fetch",
            Frames::new()
                .parse("", sql)
                .bind("p", "", &[])
                .parse("", "fetch p")
                .bind_as("", "", &[], &[], &[1])
                .execute("", 0)
                .sync(),
        ),
        ("simple", Frames::new().query(sql)),
        ("unnamed", Frames::new().run(sql, &[]).sync()),
        (
            "binary",
            Frames::new()
                .parse("s", sql)
                .bind_as("p", "s", &[], &[], &[0, 1])
                .execute("p", 0)
                .sync(),
        ),
        (
            "suspended",
            Frames::new()
                .parse("", sql)
                .bind("", "", &[])
                .execute("", 1)
                .sync(),
        ),
        (
            "cursor",
            Frames::new().query(&format!("{declare}; fetch 5 from c; close c")),
        ),
        (
            "prepared fetch",
            Frames::new()
                .run(&declare, &[])
                .run("fetch all from c", &[])
                .sync(),
        ),
        (
            "executed cursor",
            Frames::new()
                .run(&declare, &[])
                .describe(b'P', "c")
                .execute("c", 0)
                .sync(),
        ),
        (
            "fetched portal",
            Frames::new()
                .parse("", sql)
                .bind("p", "", &[])
                .run("fetch 1 from p", &[])
                .sync(),
        ),
    ];
    for (form, frames) in forms {
        let mut raw = Raw::with(&stack.wire_url(), &[("basalt.intent", form)]);
        let replies = raw.ask(&frames).ok();
        assert_eq!(replies.first(b'D').values().len(), 2, "{form}");
        assert!(!replies.to_string().contains("basalt"), "{form}: {replies}");

        stack
            .admin()
            .run("update leads set score = score + 1 where id = 1");
        let write = "update leads set status = 'WON' where id = 1";
        assert_eq!(raw.query(write).to_string(), "E(BS004) Z(I)", "{form}");
        raw.query(sql).ok();
        assert_eq!(raw.query(write).to_string(), "C(UPDATE 1) Z(I)", "{form}");
    }
}

#[test]
fn a_read_of_ones_own_rolled_back_write_is_not_stale() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("begin; update leads set score = 1 where id = 1; select * from leads where id = 1; rollback").ok();
    raw.query("update leads set score = 2 where id = 1")
        .are("C(UPDATE 1) Z(I)");
}

#[test]
fn rows_that_the_client_got_are_in_the_ledger_after_a_kill() {
    let mut stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("select name from leads where id = 7").ok();
    raw.send(
        &Frames::new().query("select name, 'unfinished' from leads, generate_series(1, 9000)"),
    );
    raw.until(b'D');
    stack.kill_engine();
    let finished = &records(&stack, "id = 7")[0];
    assert_eq!(
        (&finished["op"], &finished["rows"]),
        (&"SELECT".into(), &1.into())
    );
    assert_eq!(records(&stack, "unfinished").len(), 1);
}

#[test]
fn a_prepared_read_meets_a_migration_as_it_would_directly() {
    let schema = "create table pets (id int primary key, tag int not null, name text); insert into pets values (1, 7, 'Rex');";
    let stack = Stack::serving(schema, "--write pets");
    let (mut proxied, mut direct) = (writer(&stack), Raw::to(&stack.direct_url()));
    let mut compare = |frames: &Frames| {
        let replies = proxied.ask(frames);
        assert_eq!(format!("{replies:#}"), format!("{:#}", direct.ask(frames)));
        replies
    };
    let run = |name, formats: &[u16]| {
        Frames::new()
            .bind_as("", name, &[], &[], formats)
            .execute("", 0)
            .sync()
    };
    for (name, sql) in [
        ("all", "select * from pets"),
        ("some", "select name, tag from pets"),
    ] {
        compare(&Frames::new().parse(name, sql).describe(b'S', name).sync());
    }
    compare(&run("all", &[1, 1, 1])).ok();

    stack
        .admin()
        .run("alter table pets drop constraint pets_pkey, add primary key (tag, id)");
    compare(&run("all", &[1, 1, 1])).ok();
    stack.admin().run("alter table pets rename id to pet_id");
    compare(&run("some", &[1, 1])).ok();
    stack
        .admin()
        .run("alter table pets rename pet_id to number");
    compare(&Frames::new().query("select name from pets")).ok();
    stack
        .admin()
        .run("alter table pets alter number type bigint");
    compare(&run("some", &[1])).ok();
    stack.admin().run("alter table pets add age int");
    for _ in 0..2 {
        compare(&run("all", &[1])).are("E(0A000) Z(I)");
    }
    compare(&run("some", &[1, 0])).ok();
}

#[test]
fn a_pause_stops_prepared_reads_and_open_cursors() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("declare c cursor with hold for select name from leads")
        .ok();
    raw.ask(&Frames::new().parse("s", "select name from leads").sync())
        .ok();
    let mut in_portal = writer(&stack);
    in_portal.query("begin").ok();
    in_portal
        .ask(
            &Frames::new()
                .parse("", "select name from leads")
                .bind("p", "", &[])
                .execute("p", 1)
                .sync(),
        )
        .ok();

    stack.cli("pause").ok();
    let read = Frames::new().bind("", "s", &[]).execute("", 0).sync();
    for replies in [
        raw.ask(&read),
        raw.query("fetch c"),
        in_portal.ask(&Frames::new().execute("p", 1).sync()),
    ] {
        assert_eq!(
            (replies.count(b'D'), &replies.first(b'E').detail()["reason"]),
            (0, &"PAUSED".into())
        );
    }
    stack.admin_cli("resume").ok();
    wait_until("reads work again", || raw.ask(&read).count(b'D') == 100);
}

#[test]
fn rows_that_row_security_hides_bring_a_warning() {
    let schema = "create table pets (id int primary key); insert into pets values (1); alter table pets enable row level security;";
    let stack = Stack::serving(schema, "--write pets");
    let replies = writer(&stack).query("select id from pets");
    assert_eq!(
        replies
            .are("T(id) N(01000) C(SELECT 0) Z(I)")
            .first(b'N')
            .detail()["code"],
        "RLS_HIDES_ROWS"
    );
}

#[test]
fn a_suspended_fetch_keeps_its_columns_after_its_cursor_is_closed() {
    let stack = Stack::crm();
    let mut raw = writer(&stack);
    raw.query("begin; declare c cursor for select name from leads order by id")
        .ok();
    let frames = Frames::new()
        .parse("s", "fetch 2 from c")
        .bind("p", "s", &[])
        .execute("p", 1);
    raw.ask(&frames.run("close c", &[]).execute("p", 1).sync())
        .are("1 2 D(Lead 1) s 1 2 C(CLOSE CURSOR) D(Lead 2) s Z(T)");
}

#[test]
fn integer_keys_of_any_size_and_sign_are_tracked_in_binary_results() {
    let schema = "create table cells (a int2, b int4, c int8, d text, v int, primary key (a, b, c, d));
        insert into cells values (-32768, -1, -9223372036854775808, 'abcd', 0), (200, 2147483647, 4294967296, '\"', 0);";
    let stack = Stack::serving(schema, "--write cells");
    let mut raw = writer(&stack);
    let read = Frames::new()
        .parse("", "select v from cells")
        .bind_as("", "", &[], &[], &[1]);
    raw.ask(&read.execute("", 0).sync()).ok();
    stack.admin().run("update cells set v = 1");
    for rows in ["a < 0", "a > 0"] {
        raw.query(&format!("update cells set v = 2 where {rows}"))
            .are("E(BS004) Z(I)");
    }
}
