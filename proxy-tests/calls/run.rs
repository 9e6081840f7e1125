//! `basalt run` and allowances.

use std::process::Command;

use super::{announced, approve, enrol, run_id, undo_run};
use crate::harness::*;

const BACKLOG: &str = "
create table items (id int primary key, done bool not null default false);
create table others (id int primary key);
insert into items select generate_series(1, 3000);";

fn psql(stack: &Stack, flags: &str, statements: &[&str]) -> Command {
    let mut command = stack.command(&format!("run --intent Backfill {flags} --"));
    command
        .arg(pg_command("psql").get_program())
        .args(["-X", "-v", "ON_ERROR_STOP=1"]);
    command.args(statements.iter().flat_map(|statement| ["-c", statement]));
    command
}

#[test]
fn one_signature_covers_a_backfill_in_one_statement_or_many() {
    let stack = Stack::serving(BACKLOG, "--write items,others");
    let (key, mut admin) = (enrol(&stack), stack.admin());
    let batches: Vec<_> = (0..30)
        .map(|batch| format!("update items set done = true where id % 30 = {batch}"))
        .collect();
    for statements in [
        vec!["update items set done = true"],
        batches.iter().map(String::as_str).collect(),
    ] {
        let mut program = Process::spawn(&mut psql(&stack, "--max-rows 3000", &statements));
        approve(&stack, &key, &announced(&mut program, 0));
        let finished = program.wait().ok();
        assert!(
            finished
                .stderr
                .contains("3,000 rows changed in public.items"),
            "{}",
            finished.stderr
        );
        assert_eq!(admin.value("select count(*) from items where done"), "3000");
        undo_run(&stack, &key, run_id(&finished));
        assert_eq!(admin.value("select count(*) from items where done"), "0");
    }
}

#[test]
fn an_allowance_covers_its_rows_and_tables_and_ends_with_the_program() {
    let stack = Stack::serving(BACKLOG, "--write items,others");
    let (key, mut admin) = (enrol(&stack), stack.admin());
    let mut last_run = String::new();
    for statement in [
        "update items set done = true where id <= 101",
        "insert into others select generate_series(1, 60)",
    ] {
        let mut program = Process::spawn(&mut psql(
            &stack,
            "--max-rows 100 --tables items",
            &[statement],
        ));
        approve(&stack, &key, &announced(&mut program, 0));
        let finished = program.wait().failed();
        assert!(
            finished.stderr.contains("ROW_LIMIT_EXCEEDED"),
            "{}",
            finished.stderr
        );
        run_id(&finished).clone_into(&mut last_run);
    }
    let late = format!(
        "set basalt.run = '{last_run}'; /* intent: Late */ update items set done = true where id <= 60"
    );
    assert_eq!(stack.wire().fails(&late).sql_state, "BS003");
    assert_eq!(
        admin
            .value("select count(*) filter (where done), (select count(*) from others) from items"),
        "0|0"
    );
}

#[test]
fn a_rejected_allowance_never_starts_the_program() {
    let stack = Stack::serving(BACKLOG, "--write items");
    let mut program =
        Process::spawn(&mut stack.command("run --intent Backfill --max-rows 9 -- echo started"));
    let id = announced(&mut program, 0);
    stack
        .direct()
        .run(&format!("select basalt.reject('{id}', 'Not today')"));
    let finished = program.wait().failed();
    assert!(
        finished.stdout.is_empty() && finished.stderr.contains("Not today"),
        "{finished:?}"
    );
}

#[test]
fn the_program_gets_the_proxy_login_and_no_other() {
    let mut stack = Stack::serving(BACKLOG, "--write items");
    let mut command = stack.admin_command("run --intent Look -- sh -c 'env; exit 7'");
    let finished = run(command
        .env("PGHOSTADDR", "127.0.0.1")
        .env("BASALT_KEY_PASSPHRASE", "hush"));
    assert_eq!(finished.code, Some(7));
    assert!(
        finished
            .stdout
            .contains(&format!("PGPORT={}\n", stack.port))
    );
    for withheld in ["admin-secret", "hush", "PGHOSTADDR"] {
        assert!(!finished.stdout.contains(withheld), "{withheld}");
    }
    assert!(finished.stderr.contains("sent nothing through Basalt"));

    assert!(
        stack
            .cli("run --intent Look -- no-such-program")
            .failed()
            .stderr
            .contains("no-such-program")
    );
    stack.kill_engine();
    assert!(
        stack
            .cli("run --intent Look -- true")
            .failed()
            .stderr
            .contains("ENGINE_UNREACHABLE")
    );
}

#[test]
fn a_program_that_is_stopped_leaves_its_hold_to_apply_later() {
    let stack = Stack::serving(BACKLOG, "--write items");
    let key = enrol(&stack);
    let mut program = Process::spawn(&mut psql(&stack, "", &["delete from items where id = 1"]));
    let id = announced(&mut program, 0);
    program.signal(Signal::SIGTERM);
    let finished = program.wait();
    assert_eq!(finished.code, Some(143));
    assert!(
        finished.stderr.contains(&format!("--apply {id}")),
        "{}",
        finished.stderr
    );
    approve(&stack, &key, &id);
    stack.wire().run(&format!("call basalt.apply('{id}')"));
    assert_eq!(stack.admin().value("select min(id) from items"), "2");
}
