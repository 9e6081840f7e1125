//! Enrolling, listing and removing keys.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::pty::Terminal;
use super::{
    PASSPHRASE, add_terminal_key, api, approve_on_page, assert_shows, crm_with_terminal_key, each,
    hold, link, printed_link, signing,
};
use crate::calls::enrol;
use crate::harness::{CRM, CRM_GRANTS, Process, Stack, text};
use crate::pages::http;
use crate::signing::Authenticator;

fn begin_enrolment(stack: &Stack) -> (Process, Value, Value) {
    let words = format!("init --agent {} --yes --add-passkey", stack.agent);
    let mut command = Process::spawn(&mut stack.admin_command(&words));
    let link = printed_link(&mut command);
    let options = api(stack, "/enrolment/options", &json!({"link": link}))["options"].take();
    (command, link, options)
}

#[test]
fn passkeys_of_both_algorithms_enrol_with_or_without_an_engine_and_then_approve() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let origin = stack.origin();
    for (passkey, label) in [
        (Authenticator::new(&origin), "Phone"),
        (Authenticator::new_rsa(&origin), "Laptop"),
    ] {
        let (mut command, ticket, options) = begin_enrolment(&stack);
        let offered =
            json!([{"type": "public-key", "alg": -7}, {"type": "public-key", "alg": -257}]);
        assert_eq!(options["publicKey"]["pubKeyCredParams"], offered);
        let offer =
            json!({"link": ticket, "label": label, "credential": passkey.register(&options)});
        api(&stack, "/enrolment/offer", &offer);
        assert_shows(&command.wait().ok().stderr, &[label]);

        stack.serve();
        assert!(
            http::post(&stack, "/api/enrolment/offer", &offer)
                .status()
                .is_client_error(),
            "used twice"
        );
        let sql = "delete from leads where id = length($1)";
        let call = json!({"sql": sql, "params": [label], "intent": "Tidy"});
        let held = stack.mcp().fails("write", call);
        approve_on_page(
            &stack,
            &passkey,
            &link(text(&held["approval"]["approvalUrl"])),
        );
    }
    let keys = stack.cli("passkey list --json").ok().json();
    assert_eq!(
        (each(&keys, "label"), each(&keys, "algorithm")),
        (vec!["Phone", "Laptop"], vec!["ES256", "RS256"])
    );
    assert_shows(&stack.cli("verify").ok().stdout, &["2 signatures"]);
}

#[test]
fn a_passkey_made_on_another_origin_is_refused() {
    let stack = Stack::crm();
    let (mut command, ticket, options) = begin_enrolment(&stack);
    let credential = Authenticator::new("http://localhost:1").register(&options);
    let offer = json!({"link": ticket, "label": "Elsewhere", "credential": credential});
    assert!(
        http::post(&stack, "/api/enrolment/offer", &offer)
            .status()
            .is_client_error()
    );
    assert_shows(&command.wait().failed().stderr, &["refused", "origin"]);
    assert_eq!(stack.cli("passkey list --json").ok().json(), json!([]));
}

#[test]
fn a_terminal_key_needs_a_long_passphrase_and_is_kept_private() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    assert_shows(
        &add_terminal_key(&stack, "short").failed().stderr,
        &["12 characters"],
    );
    let words = format!("init --agent {} --yes --add-terminal-key", stack.agent);
    let mut terminal = Terminal::start(stack.admin_command(&words));
    terminal.answer("Passphrase for the new", &format!("{PASSPHRASE}\n"));
    terminal.answer("The same again", &format!("{PASSPHRASE}\n"));
    assert!(terminal.succeeds());
    let files: Vec<_> = fs::read_dir(stack.home.join("keys"))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(files.len(), 1);
    assert_eq!(
        files[0].metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(
        each(&stack.cli("passkey list --json").ok().json(), "kind"),
        ["TERMINAL"]
    );
}

#[test]
fn removing_a_key_takes_the_admin_and_voids_its_unused_approvals() {
    let stack = crm_with_terminal_key();
    enrol(&stack);
    let id = hold(&mut stack.mcp(), "delete from leads where id = 1");
    signing(&stack, &format!("approve --yes {id}")).ok();
    let keys = stack.cli("passkey list --json").ok().json();
    let remove = format!("passkey remove {}", text(&keys[0]["id"]));
    assert_shows(
        &stack.cli(&remove).failed().stderr,
        &["BASALT_ADMIN_DATABASE_URL"],
    );
    stack.admin_cli(&remove).ok();
    stack.admin_cli(&remove).failed();

    assert_eq!(
        each(&stack.cli("pending --json").ok().json(), "status"),
        ["PENDING"]
    );
    assert_shows(
        &signing(&stack, &format!("approve --yes {id}"))
            .failed()
            .stderr,
        &["has none"],
    );
    assert_eq!(
        each(&stack.cli("passkey list --json").ok().json(), "label"),
        ["Test passkey"]
    );
    assert_shows(
        &stack.cli("passkey list --all").ok().stdout,
        &["removed", &stack.origin()],
    );
    assert_shows(
        &stack.admin_cli("passkey remove 'Test passkey'").ok().stderr,
        &["no key is left"],
    );
}
