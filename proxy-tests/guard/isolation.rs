//! The guard beside other transactions.

use std::sync::Barrier;

use uuid::Uuid;

use super::{Guarded, HELD, NOT_ALLOWED, touch};
use crate::harness::Sql;

#[test]
fn serializable_writers_of_different_rows_do_not_abort_each_other() {
    const CLIENTS: usize = 8;
    let mut guard = Guarded::new(
        "create table slots (id int primary key, n int not null default 0) with (fillfactor = 10);
         insert into slots select generate_series(1, 8000); analyze slots;",
        "--write slots",
    );
    let all_have_written = Barrier::new(CLIENTS);
    let aborted: usize = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..CLIENTS)
            .map(|client| {
                let (mut agent, barrier) = (guard.another_connection(), &all_have_written);
                let write = format!("update slots set n = n + 1 where id = {}", client * 1000 + 1);
                scope.spawn(move || {
                    let mut round = || {
                        let id = Uuid::now_v7();
                        let stamp = format!("select basalt.stamp('{id}', '{id}', 'Why', 'UPDATE', 'x', null, '', 'key')");
                        let written = agent.batch_execute(&format!("begin isolation level serializable; {stamp}; {write}; {write}"));
                        barrier.wait();
                        agent.batch_execute("commit").and(written).is_err()
                    };
                    (0..20).filter(|_| round()).count()
                })
            })
            .collect();
        writers
            .into_iter()
            .map(|writer| writer.join().unwrap())
            .sum()
    });
    assert_eq!(aborted, 0);
    assert_eq!(guard.recorded().len(), CLIENTS * 20 * 2);
}

#[test]
fn an_open_agent_transaction_holds_up_neither_its_agent_nor_the_application() {
    let mut guard = Guarded::crm();
    let mut second = guard.another_connection();
    guard.agent.run(&format!(
        "begin isolation level repeatable read; {}; set constraints all immediate",
        touch(10)
    ));
    second.run("set lock_timeout = '1s'; update leads set score = 1 where id = 50");
    guard
        .admin
        .run("set lock_timeout = '1s'; update leads set score = 2 where id > 50");
    guard.agent.run("commit");
    assert_eq!(guard.recorded().len(), 11);
}

#[test]
fn an_old_snapshot_does_not_hide_a_migration() {
    let mut guard = Guarded::crm();
    let old_snapshot = "begin isolation level repeatable read; select 1 from plans";
    guard.agent.run(old_snapshot);
    guard
        .admin
        .run("alter table lead_notes drop column body, add column mood text");
    assert_eq!(
        guard.refusal("update lead_notes set lead_id = 9 where id = 1"),
        "40001"
    );
}

#[test]
fn an_old_snapshot_does_not_hide_a_cascade() {
    const SCHEMA: &str = "
create table boxes (id int primary key, code int, n int);
create table parts (id int primary key, box int references boxes on update cascade);
create table labels (box int, code int);
create table audit (box int);
insert into boxes values (1, 1, 0), (2, 2, 0);
insert into parts values (1, 2);
insert into labels values (1, 1);
create function audit() returns trigger language plpgsql security definer
  as 'begin insert into public.audit values (old.id); return null; end';
create trigger audit after update or delete on boxes for each row execute function audit();";
    let by_id = "alter table labels add foreign key (box) references boxes on update cascade on delete cascade";
    let by_code = "create unique index on boxes (code);
        alter table labels add foreign key (code) references boxes (code) on update set null";
    let unguard = "alter table parts disable trigger user";
    let rekey = |id| format!("update boxes set id = 9 where id = {id}");
    for (migration, write, outcome) in [
        (by_id, rekey(1), NOT_ALLOWED),
        (by_id, "delete from boxes where id = 1".into(), NOT_ALLOWED),
        (
            by_code,
            "update boxes set code = 9 where id = 1".into(),
            NOT_ALLOWED,
        ),
        (unguard, rekey(2), NOT_ALLOWED),
        // What the audit trigger adds is not taken for a cascade.
        ("", "delete from boxes where id = 1".into(), HELD),
    ] {
        let mut guard = Guarded::new(SCHEMA, "--write boxes");
        guard
            .agent
            .run("begin isolation level repeatable read; select 1");
        guard.admin.run(migration);
        assert_eq!(
            guard.refusal(&format!("{write}; commit")),
            outcome,
            "{write}"
        );
        assert_eq!(guard.admin.value("select * from labels, parts"), "1|1|1|2");
        guard
            .agent
            .run("begin isolation level repeatable read; update boxes set n = 1; commit");
    }
}

#[test]
fn a_row_that_changed_since_the_run_read_it_is_refused() {
    let mut guard = Guarded::crm();
    let run = Uuid::now_v7();
    let read = |guard: &mut Guarded| {
        guard
            .agent
            .value(r#"select E'\t' || tableoid || '["1"]=' || xmin || ';' from leads where id = 1"#)
    };
    let write = |versions: &str| {
        format!(
            "select basalt.stamp('{}', '{run}', 'Why', 'UPDATE', 'x', null, '{versions}'); {}",
            Uuid::now_v7(),
            touch(2)
        )
    };
    let seen = read(&mut guard);
    guard.agent.run(&write(&seen));
    guard.agent.run(&format!(
        "begin; savepoint s; {}; release s; {}; commit",
        write(&seen),
        write(&seen)
    ));
    assert_eq!(
        guard
            .admin
            .rows("select distinct key, blind from basalt_guard.row_changes order by 1"),
        ["{1}|f", "{2}|t"]
    );

    // A version that was read inside a transaction that did not commit hides neither outcome.
    guard.agent.run(&format!("begin; {}", write(&seen)));
    let undone = read(&mut guard) + &seen;
    guard.agent.run("rollback");
    guard.agent.run(&write(&undone));

    guard.admin.run("update leads set name = name where id = 1");
    assert_eq!(guard.refusal(&write(&seen)), "STALE_READ");
    assert_eq!(guard.refusal(&write(&undone)), "STALE_READ");
    let fresh = read(&mut guard);
    guard.agent.run(&write(&fresh));
}
