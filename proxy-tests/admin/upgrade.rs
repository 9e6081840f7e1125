//! Upgrades, with the binary playing a later release through an overlay on its SQL.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::setup_code::code_in;
use super::*;
use crate::calls::{approval_id, approve, enrol, with};

struct Release(PathBuf);

impl Release {
    fn with(files: &Value) -> Self {
        let path = scratch_dir().join("overlay.json");
        fs::write(&path, files.to_string()).unwrap();
        Self(path)
    }

    /// Has a function that no later release has.
    fn earlier() -> Self {
        Self::with(&json!({
            "functions/retired.sql": "create or replace function basalt.retired() returns int language sql as 'select 1';",
        }))
    }

    fn later(folder: &str) -> Self {
        Self::with(&json!({
            format!("migrations/{folder}/notes.sql"): "alter table basalt_guard.changes add column note text;",
            "functions/notes.sql": "create or replace function basalt.notes() returns int language sql as 'select 2';",
        }))
    }

    fn of(&self, mut command: Command) -> Command {
        command.env("BASALT_TEST_GUARD_OVERLAY", &self.0);
        command
    }

    fn run(&self, stack: &Stack, words: &str) -> Output {
        run(&mut self.of(stack.admin_command(words)))
    }

    fn init(&self, stack: &Stack) -> Output {
        let Stack {
            agent,
            port,
            pages_port,
            ..
        } = stack;
        let addresses = format!("--listen 127.0.0.1:{port} --pages 127.0.0.1:{pages_port}");
        self.run(
            stack,
            &format!("init --agent {agent} --yes {addresses} {CRM_GRANTS}"),
        )
    }

    fn serve(&self, stack: &Stack) -> Process {
        let mut engine = Process::spawn(&mut self.of(stack.command("serve")));
        engine.wait_for("Basalt is ready");
        engine
    }
}

fn query() -> Value {
    json!({"sql": "table plans"})
}

/// Tests' databases and roles differ only in their numbers.
fn comparable_dump(stack: &Stack) -> String {
    let Database {
        name, admin_role, ..
    } = &stack.database;
    let dump = schema_dump(&stack.database).replace(&stack.agent, "bot");
    dump.replace(admin_role, "admin").replace(name, "app")
}

#[test]
fn an_upgraded_guard_equals_a_fresh_one_and_keeps_its_records() {
    let (earlier, later) = (Release::earlier(), Release::later("9000"));
    let stack = Stack::new(CRM);
    earlier.init(&stack).ok();
    let old_engine = earlier.serve(&stack);
    let key = enrol(&stack);
    let mut mcp = stack.mcp();
    let run_id = mcp.start_run("Before the upgrade");
    let write = |sql| json!({"sql": sql, "intent": "Testing", "runId": run_id});
    let applied = mcp.call("write", write("update leads set score = 7 where id = 50"));
    let delete = write("delete from leads where id = 1");
    let hold = approval_id(&mcp.fails("write", delete.clone()));
    drop(old_engine);

    let _engine = later.serve(&stack);
    let outdated = status(&stack);
    assert_eq!(codes(&outdated), ["GUARD_OUTDATED"]);
    assert_eq!(
        (
            &outdated["guard"]["state"],
            &outdated["guard"]["missingBreaking"]
        ),
        (&json!("OUTDATED"), &json!(1))
    );
    let mut mcp = stack.mcp();
    assert_eq!(mcp.fails("query", query())["reason"], "GUARD_OUTDATED");
    assert_has(&later.init(&stack).failed().stderr, "basalt upgrade");

    // A superuser's upgrade must leave the guard with the owner that it had.
    let mut upgrade = later.of(stack.command("upgrade"));
    run(upgrade.env("BASALT_ADMIN_DATABASE_URL", stack.database.superuser_url())).ok();
    approve(&stack, &key, &hold);
    assert_eq!(
        mcp.call("write", with(&delete, json!({"approvalId": hold})))["rows"],
        3
    );
    let history = mcp.call("run_history", json!({"runId": run_id, "sort": "id"}));
    assert_eq!(history["items"][0]["changeId"], applied["changeId"]);
    crate::calls::trust_keys(&stack);
    later.run(&stack, "verify").ok();

    let fresh = Stack::new(CRM);
    later.init(&fresh).ok();
    assert_same_dump(&comparable_dump(&stack), &comparable_dump(&fresh));
}

#[test]
fn a_compatible_upgrade_stops_nobody() {
    let later = Release::later("9000-compatible");
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let engine = later.serve(&stack);
    let available = status(&stack);
    assert_eq!(codes(&available), ["GUARD_UPGRADE_AVAILABLE"]);
    assert_eq!(available["guard"]["missingNonBreaking"], 1);
    let started = stack.mcp().call("run_start", json!({"intent": "Testing"}));
    assert_eq!(started["warnings"][0]["code"], "GUARD_UPGRADE_AVAILABLE");
    assert_has(
        &later.run(&stack, "upgrade --dry-run").ok().stdout,
        "add column note",
    );
    later.run(&stack, "upgrade").ok();
    assert_eq!(status(&stack)["guard"]["state"], "OK");

    drop(engine);
    stack.serve();
    let newer = status(&stack);
    assert_eq!(
        (&newer["guard"]["state"], &newer["ready"]),
        (&json!("NEWER"), &json!(true))
    );
    stack.mcp().call("query", query());
}

#[test]
fn an_older_engine_stops_at_a_breaking_upgrade_and_cannot_undo_it() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    mcp.call("query", query());
    Release::later("9000").run(&stack, "upgrade").ok();
    let refusal = wait_for("the engine to notice", || {
        mcp.try_call("query", query()).err()
    });
    assert_eq!(refusal["reason"], "GUARD_OUTDATED");
    let newer = status(&stack);
    assert_eq!(
        (&newer["guard"]["state"], &newer["ready"]),
        (&json!("NEWER"), &json!(false))
    );
    assert_has(&stack.admin_cli("upgrade").failed().stderr, "newer basalt");
    assert_has(&stack.try_init("").failed().stderr, "newer basalt");
}

#[test]
fn a_failed_upgrade_changes_nothing() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let before = schema_dump(&stack.database);
    let broken = Release::with(&json!({
        "migrations/9000/a.sql": "drop table basalt_guard.setups; select 1 / 0;",
    }));
    assert_has(
        &broken.run(&stack, "upgrade").failed().stderr,
        "division by zero",
    );
    assert_same_dump(&schema_dump(&stack.database), &before);
}

#[test]
fn verify_finds_changes_to_the_guard_and_upgrade_puts_functions_back() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    stack
        .admin()
        .run("alter function basalt.health() reset search_path");
    assert_has(&stack.cli("verify").failed().text(), "basalt.health");
    stack.admin_cli("upgrade").ok();
    stack.cli("verify").ok();

    stack.admin().run(
        "alter table basalt_guard.row_changes disable trigger gate;
         drop index basalt_guard.row_changes_position",
    );
    let found = stack.cli("verify").failed().text();
    assert_has(&found, "trigger gate");
    assert_has(&found, "index row_changes_position");
}

#[test]
fn an_agents_computer_asks_for_an_upgrade_with_a_code() {
    let (agents, later) = (Stack::new(CRM), Release::later("9000"));
    let persons = Stack::around(agents.database.clone());
    let asked = agents.cli(&format!(
        "init --remote --agent {} --read plans --listen 127.0.0.1:{} --database postgresql://127.0.0.1:{}/{}",
        agents.agent, agents.port, agents.database.port, agents.database.name
    ));
    let redeem =
        |output: Output| format!("init --yes --setup-code {}", code_in(&output.ok().stdout));
    persons.admin_cli(&redeem(asked)).ok();

    let words = redeem(run(&mut later.of(agents.command("upgrade"))));
    let _engine = later.serve(&agents);
    let waiting = status(&agents);
    assert_eq!(codes(&waiting), ["GUARD_OUTDATED", "SETUP_CHANGE_PENDING"]);
    assert_eq!(waiting["setup"]["kind"], "UPGRADE");
    later.run(&persons, &words).ok();
    assert_eq!(codes(&status(&agents)), [""; 0]);
}
