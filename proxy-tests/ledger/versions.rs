//! A write is checked against the run's last read of a row, wherever that read has got to.

use serde_json::json;

use super::{read, try_write};
use crate::harness::{Sql, Stack};

const ITEMS: &str = "
create table items (id int primary key, score int not null default 0);
insert into items select generate_series(1, 9000);
";

#[test]
fn a_changed_row_is_stale_whether_its_read_is_spooled_delivered_or_indexed() {
    let stack = Stack::serving(ITEMS, "--write items");
    let (mut mcp, mut application, mut wire) = (stack.mcp(), stack.admin(), stack.wire());
    // 1 row travels with the write, 1,000 are delivered first, and 9,000 are indexed.
    for (rows, delivered) in [(1, false), (1, true), (1000, false), (9000, false)] {
        let run = mcp.start_run("Stale");
        wire.run(&format!(
            "set basalt.run = '{run}'; select * from items where id <= {rows}"
        ));
        if delivered {
            mcp.call("list_runs", json!({}));
        }
        application.run(&format!(
            "update items set score = score + 1 where id = {rows}"
        ));
        let write = format!("update items set score = 0 where id = {rows}");
        assert_eq!(
            try_write(&mut mcp, &run, &write).unwrap_err()["code"],
            "STALE_READ",
            "{rows}"
        );
        read(
            &mut mcp,
            &run,
            &format!("select * from items where id = {rows}"),
        );
        try_write(&mut mcp, &run, &write).unwrap();
        try_write(&mut mcp, &run, &write).unwrap();
    }
}

#[test]
fn keys_of_any_text_are_told_apart() {
    let keys = [
        "a\"],\"b",
        "tab\there",
        "new\nline",
        "back\\slash",
        "=1;",
        "é\u{1}\u{7f}𝄞",
        "",
    ];
    let stack = Stack::serving(
        "create table odd (a text, b text, n int, primary key (a, b))",
        "--write odd",
    );
    let (mut mcp, mut application) = (stack.mcp(), stack.admin());
    for key in keys {
        application
            .execute(
                "insert into odd values ($1, $1, 0), ($1, 'same', 0)",
                &[&key],
            )
            .unwrap();
    }
    let run = mcp.start_run("Odd keys");
    read(&mut mcp, &run, "select * from odd");
    application.run("update odd set n = 1 where a = b");
    for key in keys {
        let mut write = |b: &str| {
            let sql = "update odd set n = 2 where a = $1 and b = $2";
            mcp.try_call(
                "write",
                json!({"sql": sql, "params": [key, b], "intent": "Test", "runId": run}),
            )
        };
        assert_eq!(write(key).unwrap_err()["code"], "STALE_READ", "{key:?}");
        assert_eq!(write("same").unwrap()["rows"], 1, "{key:?}");
    }
}

#[test]
fn a_snapshot_older_than_the_delivery_of_a_read_does_not_hide_it() {
    let stack = Stack::serving(ITEMS, "--write items");
    let (mut mcp, mut application, mut wire) = (stack.mcp(), stack.admin(), stack.wire());
    wire.run("set basalt.intent = 'Snapshot'; select * from items where id <= 2");
    application.run("update items set score = 1 where id <= 2");
    for (id, reads_again) in [(1, false), (2, true)] {
        wire.run("begin isolation level repeatable read");
        wire.run(&format!(
            "select * from items where id = {}",
            if reads_again { id } else { 9 }
        ));
        mcp.call("list_runs", json!({}));
        let write = format!("update items set score = 2 where id = {id}");
        if reads_again {
            wire.run(&write);
        } else {
            assert_eq!(wire.fails(&write).sql_state, "BS004");
        }
        wire.run("commit");
    }
    assert_eq!(
        application.rows("select score from items where id <= 2 order by id"),
        ["1", "2"]
    );
}

#[test]
fn reading_one_s_own_rolled_back_write_does_not_forget_the_read_before() {
    let stack = Stack::serving(ITEMS, "--write items");
    let mut wire = stack.wire();
    wire.run("set basalt.intent = 'Roll back'; select * from items where id <= 2");
    for sql in [
        "begin",
        "update items set score = 1 where id <= 2",
        "select * from items where id <= 2",
        "rollback",
    ] {
        wire.run(sql);
    }
    stack.admin().run("update items set score = 9 where id = 2");
    wire.run("update items set score = 1 where id = 1");
    assert_eq!(
        wire.fails("update items set score = 1 where id = 2")
            .sql_state,
        "BS004"
    );
}

#[test]
fn a_run_s_reads_outlive_the_engine() {
    let mut stack = Stack::serving(ITEMS, "--write items");
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Restart");
    read(&mut mcp, &run, "select * from items where id = 1");
    stack.serve();
    stack.admin().run("update items set score = 1 where id = 1");
    let refused = try_write(
        &mut stack.mcp(),
        &run,
        "update items set score = 2 where id = 1",
    );
    assert_eq!(refused.unwrap_err()["code"], "STALE_READ");
}
