//! `basalt revert`.

use serde_json::json;

use super::pty::Terminal;
use super::{
    PASSPHRASE, add_terminal_key, approve_on_page, assert_shows, crm_with_terminal_key,
    printed_link, signing, write,
};
use crate::calls::enrol;
use crate::harness::{CRM, CRM_GRANTS, Process, Sql, Stack, text};

const STATUSES: &str = "select status from leads where id <= 3 order by id";

/// A run that changed three leads, the last of which the application has scored since.
fn contact_three(stack: &Stack) -> String {
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Contact the new leads");
    write(
        &mut mcp,
        &run,
        "update leads set status = 'CONTACTED' where id <= 3",
    );
    stack.admin().run("update leads set score = 9 where id = 3");
    run
}

#[test]
fn a_run_is_previewed_undone_and_brought_back() {
    let stack = crm_with_terminal_key();
    let run = contact_three(&stack);
    let preview = stack.cli("revert --last --dry-run").ok().stdout;
    let lines = [
        r#"status  "CONTACTED" → "NEW""#,
        "id=3 (kept: someone changed score since)",
        "--own-columns",
        &run,
    ];
    assert_shows(&preview, &lines);
    let plan = stack
        .cli(&format!("revert --run {run} --dry-run --json --limit 1"))
        .ok()
        .json();
    assert_eq!((&plan["rows"], &plan["skipped"]), (&json!(2), &json!(1)));
    assert_eq!(stack.admin().rows(STATUSES), ["CONTACTED"; 3]);

    let undone = signing(&stack, &format!("revert --run {run} --yes --json")).ok();
    assert_shows(&undone.stderr, &["restored 2 rows and kept 1 row"]);
    assert_eq!(stack.admin().rows(STATUSES), ["NEW", "NEW", "CONTACTED"]);
    signing(
        &stack,
        &format!("revert --change {} --yes", text(&undone.json()["changeId"])),
    )
    .ok();
    assert_eq!(stack.admin().rows(STATUSES), ["CONTACTED"; 3]);
}

#[test]
fn own_columns_and_keep_narrow_what_is_signed() {
    let stack = crm_with_terminal_key();
    let run = contact_three(&stack);
    write(
        &mut stack.mcp(),
        &run,
        "update lead_notes set body = 'Called' where id = 1",
    );
    let misspelt = signing(&stack, "revert --last --yes --keep notes").failed();
    assert_shows(&misspelt.stderr, &["public.lead_notes"]);
    signing(
        &stack,
        "revert --last --yes --own-columns --keep public.lead_notes",
    )
    .ok();
    let mut admin = stack.admin();
    assert_eq!(admin.rows(STATUSES), ["NEW"; 3]);
    assert_eq!(admin.value("select score from leads where id = 3"), "9");
    assert_eq!(
        admin.value("select body from lead_notes where id = 1"),
        "Called"
    );
}

#[test]
fn an_undo_that_is_not_signed_leaves_nothing_waiting() {
    let stack = Stack::crm();
    assert_shows(&stack.cli("revert --last").failed().stderr, &["no run"]);
    contact_three(&stack);
    assert_shows(
        &stack.cli("revert --last").failed().stderr,
        &["--add-passkey"],
    );
    add_terminal_key(&stack, PASSPHRASE).ok();
    assert_shows(
        &signing(&stack, "revert --last").failed().stderr,
        &["nothing was signed"],
    );
    assert_eq!(stack.cli("revert").code, Some(2));
    assert_eq!(stack.cli("pending --json").ok().json(), json!([]));
    assert_eq!(stack.admin().rows(STATUSES), ["CONTACTED"; 3]);
}

#[test]
fn open_undoes_with_a_passkey_and_no_engine_while_the_agent_is_paused() {
    let mut stack = Stack::crm();
    let (passkey, run) = (enrol(&stack), contact_three(&stack));
    stack.cli("pause").ok();
    stack.kill_engine();
    let mut command = Process::spawn(&mut stack.command(&format!("revert --run {run} --open")));
    approve_on_page(&stack, &passkey, &printed_link(&mut command));
    assert_shows(&command.wait().ok().stderr, &["restored 2 rows"]);
    assert_eq!(stack.admin().rows(STATUSES), ["NEW", "NEW", "CONTACTED"]);
}

#[test]
fn approve_signs_an_undo_that_the_agent_asked_for() {
    let stack = crm_with_terminal_key();
    let (run, mut mcp) = (contact_three(&stack), stack.mcp());
    let asked = mcp.call(
        "request_revert",
        json!({"runId": run, "intent": "Wrong leads"}),
    );
    let id = text(&asked["revertId"]);
    assert_shows(
        &stack.cli("pending").ok().stdout,
        &[id, "Undo", "Wrong leads"],
    );
    signing(&stack, &format!("approve --yes {id}")).ok();
    assert_eq!(
        mcp.call("request_revert", json!({"revertId": id}))["status"],
        "APPLIED"
    );
}

#[test]
fn a_task_is_undone_across_its_agents() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let colleague = stack.add_agent("--write leads");
    add_terminal_key(&stack, PASSPHRASE).ok();
    stack.serve();
    let (mut first, mut second) = (stack.mcp(), colleague.mcp());
    let started = first.call("run_start", json!({"intent": "Lead"}));
    let joined = second.call(
        "run_start",
        json!({"intent": "Help", "taskId": started["taskId"]}),
    );
    write(
        &mut first,
        text(&started["runId"]),
        "update leads set status = 'A' where id = 1",
    );
    write(
        &mut second,
        text(&joined["runId"]),
        "update leads set status = 'B' where id = 2",
    );
    assert_shows(
        &stack.cli("revert --last --dry-run").failed().stderr,
        &["--agent"],
    );
    let undone = signing(
        &stack,
        &format!("revert --task {} --yes", text(&started["taskId"])),
    )
    .ok();
    assert_shows(&undone.stdout, &[r#""A" → "NEW""#, r#""B" → "NEW""#]);
    assert_eq!(stack.admin().rows(STATUSES), ["NEW"; 3]);
}

/// More changed rows than an undo restores in one step.
fn a_large_run() -> Stack {
    let schema = "create table items (id int primary key, n int); insert into items select i, 0 from generate_series(1, 1200) i";
    let stack = Stack::serving(
        schema,
        "--write items --hold-over 2000 --refuse-over 2000 --budget off",
    );
    add_terminal_key(&stack, PASSPHRASE).ok();
    stack
        .wire()
        .run("/* intent: Count */ update items set n = 1");
    stack
}

#[test]
fn a_large_undo_is_applied_to_its_end_with_a_progress_bar() {
    let stack = a_large_run();
    let mut command = stack.command("revert --last --yes --limit 2");
    command.env("BASALT_KEY_PASSPHRASE", PASSPHRASE);
    let mut terminal = Terminal::start(command);
    assert!(terminal.succeeds());
    terminal.expect("restored 1,200 rows");
    assert_shows(
        &terminal.screen(),
        &["1,198 more rows", "Restoring [", "/1,200"],
    );
    assert_eq!(stack.admin().value("select sum(n) from items"), "0");
}

#[test]
fn apply_finishes_a_large_undo_that_was_left_half_done() {
    let stack = a_large_run();
    let (runs, mut mcp) = (stack.cli("runs --json").ok().json(), stack.mcp());
    let asked = mcp.call(
        "request_revert",
        json!({"runId": runs[0]["runId"], "intent": "Miscounted"}),
    );
    let id = text(&asked["revertId"]);
    let approved = signing(&stack, &format!("approve --yes {id}")).ok();
    assert_shows(&approved.stderr, &[&format!("basalt approve --apply {id}")]);
    mcp.call(
        "apply_revert_batch",
        json!({"revertId": id, "lines": [1, 2, 3]}),
    );
    assert_eq!(stack.admin().value("select sum(n) from items"), "1197");
    assert_shows(
        &stack.cli(&format!("approve --apply {id}")).ok().stderr,
        &["restored 1,200 rows"],
    );
    assert_eq!(stack.admin().value("select sum(n) from items"), "0");
}
