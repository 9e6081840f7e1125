//! `basalt pending`, `approve` and `pause`.

use serde_json::json;

use super::pty::Terminal;
use super::{
    PASSPHRASE, api, approve_on_page, assert_shows, crm_with_terminal_key, each, hold,
    printed_link, signing,
};
use crate::calls::{announced, enrol, with};
use crate::harness::{CRM, CRM_GRANTS, Process, Sql, Stack, run};

const DELETE: &str = "delete from leads where id = 1";
const REMAINING: &str = "select count(*) from leads";

#[test]
fn a_hold_is_listed_shown_signed_and_applied_with_no_engine() {
    let mut stack = crm_with_terminal_key();
    assert_eq!(stack.cli("pending --json").ok().json(), json!([]));
    let id = hold(&mut stack.mcp(), DELETE);
    stack.kill_engine();
    assert_shows(
        &stack.cli("pending").ok().stdout,
        &[&id, "waiting", "Delete 1 row", "Tidy the leads"],
    );

    let approved = signing(&stack, &format!("approve --yes {id}")).ok();
    let rows = [
        "- public.leads id=1\n",
        "- public.lead_notes id=1 (cascaded)",
        r#"status  "NEW""#,
    ];
    assert_shows(&approved.stdout, &rows);
    assert_shows(
        &approved.stdout,
        &["Tidy the leads", DELETE, "as reported by the agent"],
    );
    assert!(
        !approved.text().contains('\u{1b}'),
        "colour with no terminal"
    );
    assert_eq!(
        each(&stack.cli("pending --json").ok().json(), "status"),
        ["SIGNED"]
    );
    assert_eq!(stack.admin().value(REMAINING), "100");

    for _ in 0..2 {
        let applied = stack.cli(&format!("approve --apply {id}")).ok();
        assert_shows(
            &applied.stderr,
            &["applied: 3 rows", "basalt revert --change"],
        );
    }
    assert_eq!(stack.admin().value(REMAINING), "99");
    assert_shows(
        &stack.cli("log").ok().stdout,
        &["Signed with \"Terminal key on "],
    );
}

#[test]
fn nothing_is_signed_without_consent_or_the_passphrase() {
    let stack = crm_with_terminal_key();
    let id = hold(&mut stack.mcp(), DELETE);
    let approve = format!("approve --yes {id}");
    let wrong = run(stack
        .command(&approve)
        .env("BASALT_KEY_PASSPHRASE", "not the right one"));
    assert_shows(&wrong.failed().stderr, &["not the key's passphrase"]);
    assert_shows(
        &stack.cli(&approve).failed().stderr,
        &["needs a passphrase"],
    );
    assert_shows(
        &signing(&stack, &format!("approve {id}")).failed().stderr,
        &["--yes"],
    );
    assert_eq!(signing(&stack, "approve --yes").code, Some(2));
    let unknown = signing(&stack, "approve --yes 0193a4c2-a001-7f12-b3a0-11d2c3e4f5a6");
    assert_shows(&unknown.failed().stderr, &["basalt pending"]);
    assert_eq!(
        each(&stack.cli("pending --json").ok().json(), "status"),
        ["PENDING"]
    );
}

#[test]
fn on_a_terminal_it_asks_first_and_wakes_the_waiting_agent() {
    let stack = crm_with_terminal_key();
    let mut mcp = stack.mcp();
    let id = hold(&mut mcp, DELETE);
    let waiting = mcp.begin(
        "write",
        json!({"sql": DELETE, "intent": "Tidy the leads", "approvalId": id}),
    );

    let mut declined = Terminal::start(stack.command("approve"));
    declined.answer("Approve: Delete 1 row", "\r");
    assert!(!declined.succeeds());

    let mut terminal = Terminal::start(stack.command("approve"));
    terminal.answer("Approve: Delete 1 row", "y\r");
    terminal.answer("Passphrase", "a guess\n");
    terminal.answer("not the passphrase", &format!("{PASSPHRASE}\n"));
    assert!(terminal.succeeds());
    assert_shows(&terminal.screen(), &["\u{1b}[31m- public.leads"]);
    assert!(!terminal.screen().contains(PASSPHRASE));
    assert_eq!(mcp.finish(waiting).expect("applied")["rows"], 3);
}

#[test]
fn a_rejection_needs_no_key_and_its_note_reaches_the_agent() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let id = hold(&mut mcp, DELETE);
    assert_shows(
        &stack.cli(&format!("approve {id}")).failed().stderr,
        &["--add-passkey", "--add-terminal-key"],
    );
    stack
        .cli(&format!("approve --reject --note 'That one pays' {id}"))
        .ok();
    let refused = mcp.fails(
        "write",
        json!({"sql": DELETE, "intent": "Tidy the leads", "approvalId": id}),
    );
    assert_eq!(
        (&refused["reason"], &refused["note"]),
        (&json!("REJECTED"), &json!("That one pays"))
    );
    assert_shows(
        &stack.cli(&format!("approve {id}")).failed().stderr,
        &["rejected: That one pays"],
    );
}

#[test]
fn open_serves_the_page_itself_when_the_engine_does_not() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    stack.serve_with("--no-pages");
    let passkey = enrol(&stack);
    let mut mcp = stack.mcp();
    let id = hold(&mut mcp, DELETE);
    let mut command = Process::spawn(&mut stack.command(&format!("approve --open --apply {id}")));
    approve_on_page(&stack, &passkey, &printed_link(&mut command));
    assert_shows(&command.wait().ok().stderr, &["applied: 3 rows"]);

    let id = hold(&mut mcp, "delete from leads where id = 2");
    let mut command = Process::spawn(&mut stack.command(&format!("approve --open --apply {id}")));
    api(
        &stack,
        "/requests/reject",
        &json!({"link": printed_link(&mut command), "note": "No"}),
    );
    assert_shows(&command.wait().failed().stderr, &["rejected: No"]);
    assert_eq!(stack.admin().value(REMAINING), "99");
}

#[test]
fn apply_refuses_rows_that_changed_after_the_signature() {
    let stack = crm_with_terminal_key();
    let id = hold(&mut stack.mcp(), DELETE);
    signing(&stack, &format!("approve --yes {id}")).ok();
    stack
        .admin()
        .run("update lead_notes set body = 'Called back' where lead_id = 1");
    assert_shows(
        &stack.cli(&format!("approve --apply {id}")).failed().stderr,
        &["ROWS_CHANGED"],
    );
    assert_eq!(stack.admin().value(REMAINING), "100");
}

#[test]
fn an_allowance_is_shown_and_signed() {
    let stack = crm_with_terminal_key();
    let mut program =
        Process::spawn(&mut stack.command("run --intent Backfill --max-rows 3000 -- true"));
    let id = announced(&mut program, 0);
    let approved = signing(&stack, &format!("approve --yes {id}")).ok();
    assert_shows(
        &approved.stdout,
        &["Backfill", "3,000 rows", "public.leads"],
    );
    program.wait().ok();
}

#[test]
fn an_approval_code_carries_the_signature_through_the_agent() {
    let stack = Stack::crm();
    let (passkey, mut mcp) = (enrol(&stack), stack.mcp());
    let (id, other) = (
        hold(&mut mcp, DELETE),
        hold(&mut mcp, "delete from leads where id = 2"),
    );
    let code = |id: &str| {
        passkey.code(
            &mut stack.direct(),
            id.parse().unwrap(),
            "basalt-approval.1.",
        )
    };
    let call = json!({"sql": DELETE, "intent": "Tidy the leads", "approvalId": id});
    let good = code(&id);
    for bad in [&code(&other), &good[..good.len() - 9]] {
        assert_eq!(
            mcp.fails("write", with(&call, json!({"approval": bad})))["reason"],
            "BAD_SIGNATURE"
        );
    }
    let wrapped = format!("{}\n  {}\n", &good[..70], &good[70..]);
    assert_eq!(
        mcp.call("write", with(&call, json!({"approval": wrapped})))["rows"],
        3
    );
}

#[test]
fn the_agents_text_cannot_act_on_the_terminal() {
    let stack = crm_with_terminal_key();
    let hostile = "\u{1b}[2J\r\u{9b}\u{202e}\u{7}";
    let sql = format!("update leads set name = '{hostile}', status = $1 where id <= 12");
    let call = json!({"sql": sql, "intent": format!("Fix {hostile} names"), "params": [hostile]});
    let id = crate::calls::approval_id(&stack.mcp().fails("write", call));
    for words in [
        "pending",
        &format!("approve --yes --apply {id}"),
        "runs",
        "log",
        "log --full",
        "log --json",
        "runs --json",
        "revert --last --dry-run",
    ] {
        let shown = signing(&stack, words).ok().text();
        assert_shows(&shown, &["202e"]);
        assert!(
            !shown.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}', '\u{7}']),
            "{words}: {shown:?}"
        );
    }
}

#[test]
fn pause_stops_one_agent_or_all() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let colleague = stack.add_agent("--write leads");
    let update = "/* intent: Score it */ update leads set score = score + 1 where id = 1";
    let (mut first, mut second) = (stack.direct(), colleague.direct());
    let paused = stack.cli(&format!("pause --agent {}", stack.agent)).ok();
    assert_shows(
        &paused.stderr,
        &[&format!("basalt resume --agent {}", stack.agent)],
    );
    assert_eq!(first.fails(update).detail["reason"], "PAUSED");
    second.run(update);
    assert_shows(
        &stack.cli("pause --agent nobody").failed().stderr,
        &[&colleague.agent],
    );
    stack.cli("pause").ok();
    assert_eq!(second.fails(update).detail["reason"], "PAUSED");
}
