//! Intents and row limits, however the write is sent.

use std::io::Write;

use uuid::Uuid;

use super::{Guarded, HELD, TOO_MANY, cause, touch};
use crate::harness::{CRM, Sql};

#[test]
fn small_writes_apply_larger_ones_are_held_and_large_ones_refused() {
    let mut guard = Guarded::crm();
    guard.agent.run(&touch(10));
    assert_eq!(guard.refusal(&touch(11)), HELD);
    assert_eq!(guard.refusal(&touch(50)), HELD);
    assert_eq!(guard.refusal(&touch(51)), TOO_MANY);
    assert_eq!(guard.refusal("delete from leads where id = 99"), HELD);
    // 31 leads and the 20 notes that go with them.
    assert_eq!(guard.refusal("delete from leads where id <= 31"), TOO_MANY);
    assert_eq!(
        guard.admin.value("select count(*), sum(score) from leads"),
        "100|10"
    );
    assert_eq!(guard.recorded().len(), 10);
}

#[test]
fn a_runaway_statement_stops_early() {
    let mut guard = Guarded::crm();
    let insert = "insert into leads (name) select 'x' from generate_series(1, 100000)";
    assert_eq!(guard.refusal(insert), TOO_MANY);
    assert_eq!(
        guard.admin.value("select last_value from leads_id_seq"),
        "201"
    );
}

#[test]
fn a_write_needs_an_intent_and_is_filed_under_it() {
    let mut guard = Guarded::crm();
    guard.agent.run("reset basalt.intent");
    assert_eq!(guard.refusal(&touch(1)), "INTENT_REQUIRED");
    assert_eq!(guard.refusal(&touch(100)), "INTENT_REQUIRED");
    assert_eq!(
        guard.refusal(&format!("/* intent: \n */ {}", touch(1))),
        "INTENT_REQUIRED"
    );
    let long = format!("/* intent: {} */ {}", "x".repeat(501), touch(1));
    assert_eq!(guard.refusal(&long), "INVALID_ARGUMENT");

    let (run, commented) = (Uuid::now_v7(), format!("/* intent: 2 * 3 */ {}", touch(1)));
    guard.agent.run(&format!(
        "set basalt.intent = 'By setting'; set basalt.run = '{run}'"
    ));
    let mut transaction = guard.agent.transaction().unwrap();
    transaction.run(&commented);
    transaction.run(&touch(2));
    transaction.commit().unwrap();
    assert_eq!(
        guard.admin.rows(
            "select intent, statement, run_id, stamped from basalt_guard.changes order by id"
        ),
        [
            format!("2 * 3|{commented}|{run}|f"),
            format!("By setting|{}|{run}|f", touch(2))
        ]
    );
}

#[test]
fn a_stamp_records_a_write_of_no_rows_and_a_very_long_statement() {
    let mut guard = Guarded::crm();
    let stamp = |id: Uuid| {
        format!(
            "select basalt.stamp('{id}', '{id}', 'Why', 'UPDATE', repeat('x', 2000000), '[1]'); {}",
            touch(0)
        )
    };
    let id = Uuid::now_v7();
    guard.agent.run(&stamp(id));
    assert_eq!(
        guard.agent.json(&format!("select basalt.outcome('{id}')"))["rows"],
        0
    );
    assert_eq!(
        guard
            .admin
            .value("select length(statement) from basalt_guard.changes"),
        "1048576"
    );
    assert_eq!(guard.refusal(&stamp(id)), "23505");
    assert_eq!(guard.refusal(&stamp(Uuid::nil())), "INVALID_ARGUMENT");
}

#[test]
fn every_way_to_write_counts_toward_one_total() {
    let schema =
        format!("{CRM} create view new_leads as select * from leads where status = 'NEW';");
    let mut guard = Guarded::new(&schema, "--write leads,lead_notes,new_leads");
    let six = touch(6);
    let mut more = vec![
        six.as_str(),
        "do $$ begin for n in 1..6 loop update leads set score = 1 where id = 50; end loop; end $$",
        "with moved as (update lead_notes set body = '' where id <= 6 returning id) select count(*) from moved",
        "insert into leads (id, name) select n, 'x' from generate_series(98, 103) n on conflict (id) do update set score = 5",
        "update new_leads set score = 2 where id between 20 and 25",
    ];
    if guard
        .admin
        .value("select current_setting('server_version_num')::int >= 150000")
        == "t"
    {
        more.push("merge into leads using generate_series(1, 6) n on id = n when matched then update set score = 3");
    }
    for statement in more {
        assert_eq!(
            guard.refusal(&format!("begin; {six}; {statement}; commit")),
            HELD,
            "{statement}"
        );
    }

    let mut copy = guard.agent.copy_in("copy leads (name) from stdin").unwrap();
    copy.write_all("x\n".repeat(51).as_bytes()).unwrap();
    assert_eq!(cause(&copy.finish().unwrap_err().into()), TOO_MANY);
    assert_eq!(guard.recorded(), [""; 0]);
}

#[test]
fn rows_that_were_rolled_back_do_not_count() {
    let mut guard = Guarded::crm();
    guard.agent.run(&format!(
        "begin; savepoint s; {}; delete from leads where id = 99; rollback to s; {}; commit",
        touch(40),
        touch(10)
    ));
    assert_eq!(guard.recorded().len(), 10);
}

#[test]
fn forged_settings_gain_nothing() {
    let mut guard = Guarded::crm();
    let ten = touch(10);
    for (forgery, outcome) in [
        ("set local basalt.rows = 0", "23505"),
        ("set local basalt.rows = -20", TOO_MANY),
        ("set local basalt.rows = 'x'", "22P02"),
        (
            "set local basalt.pending = -1000; set local basalt.ceiling = 1000",
            HELD,
        ),
        (
            "set local basalt.pending = 9; set local basalt.overtaken = 1",
            HELD,
        ),
        ("set local basalt.change = '(0,1)'", HELD),
        (
            "set local basalt.reverting = '00000000-0000-0000-0000-000000000000'",
            HELD,
        ),
        ("reset all; set basalt.intent = 'Again'", "23505"),
    ] {
        assert_eq!(
            guard.refusal(&format!("begin; {ten}; {forgery}; {ten}; commit")),
            outcome,
            "{forgery}"
        );
    }
    let hidden_count = format!("begin; {}; set local basalt.rows = 1; commit", touch(11));
    assert_eq!(guard.refusal(&hidden_count), HELD);
    let hidden_delete =
        "begin; delete from leads where id = 99; set local basalt.deleted = 0; commit";
    assert_eq!(guard.refusal(hidden_delete), HELD);
    let reset = "begin; delete from leads where id = 99; reset all; commit";
    assert_eq!(guard.refusal(reset), HELD);
    let no_early_stop = format!("set local basalt.pending = -1000; {}", touch(51));
    assert_eq!(guard.refusal(&no_early_stop), TOO_MANY);
    assert_eq!(
        guard.admin.value("select count(*), sum(score) from leads"),
        "100|0"
    );
}

#[test]
fn a_write_cannot_borrow_the_intent_of_an_old_or_rolled_back_change() {
    let mut guard = Guarded::crm();
    let keep = "select current_setting('basalt.change')";
    let committed = guard.agent.value(&format!("{}; {keep}", touch(1)));
    let undone = guard.agent.value(&format!(
        "begin; savepoint s; {}; {keep}; rollback to s",
        touch(1)
    ));
    for address in [undone, committed] {
        let borrowed = format!(
            "set local basalt.intent = ''; set local basalt.change = '{address}'; {}",
            touch(1)
        );
        assert_eq!(guard.refusal(&borrowed), "INTENT_REQUIRED");
    }
}

#[test]
fn firing_the_gate_early_or_swallowing_its_error_does_not_pass_it() {
    let mut guard = Guarded::crm();
    let fire = "set constraints all immediate;".repeat(4);
    let (ten, twelve) = (touch(10), touch(12));
    for attempt in [
        format!("begin; {fire} {ten}; {fire} {ten}; commit"),
        format!("do $$ begin {twelve}; begin {fire} exception when others then null; end; end $$"),
        format!(
            "begin; {twelve}; savepoint s; set constraints all immediate; rollback to s; commit"
        ),
    ] {
        assert_eq!(guard.refusal(&attempt), HELD, "{attempt}");
    }
    assert_eq!(guard.recorded(), [""; 0]);
}
