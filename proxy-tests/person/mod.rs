//! The person's commands, run as a person would run them.

mod approve;
mod keys;
mod log;
mod pty;
mod revert;
mod sessions;
mod verify;

use serde_json::{Value, json};

use crate::calls::approval_id;
use crate::harness::{Mcp, Output, Process, Stack, link, run, text};
use crate::pages::http;
use crate::signing::Authenticator;

const PASSPHRASE: &str = "a long walk by the sea";

/// A served CRM whose person has a terminal key.
fn crm_with_terminal_key() -> Stack {
    let stack = Stack::crm();
    add_terminal_key(&stack, PASSPHRASE).ok();
    stack
}

fn add_terminal_key(stack: &Stack, passphrase: &str) -> Output {
    let words = format!("init --agent {} --yes --add-terminal-key", stack.agent);
    run(stack
        .admin_command(&words)
        .env("BASALT_KEY_PASSPHRASE", passphrase))
}

/// Runs a command that may sign, as a script would.
fn signing(stack: &Stack, words: &str) -> Output {
    run(stack
        .command(words)
        .env("BASALT_KEY_PASSPHRASE", PASSPHRASE))
}

/// Sends a write that is held, and gives its id.
fn hold(mcp: &mut Mcp, sql: &str) -> String {
    approval_id(&mcp.fails("write", json!({"sql": sql, "intent": "Tidy the leads"})))
}

fn write(mcp: &mut Mcp, run_id: &str, sql: &str) -> Value {
    mcp.call(
        "write",
        json!({"sql": sql, "intent": "Qualify the leads", "runId": run_id}),
    )
}

/// The link that a command has printed, as the page's script sends it back.
fn printed_link(command: &mut Process) -> Value {
    link(&command.wait_for("#s="))
}

/// Calls the pages' API, which must agree.
#[track_caller]
fn api(stack: &Stack, path: &str, body: &Value) -> Value {
    let response = http::post(stack, &format!("/api{path}"), body);
    assert!(response.status().is_success(), "{path}: {response:?}");
    serde_json::from_str(response.body()).expect("JSON")
}

/// What the page does when the person presses Approve.
fn approve_on_page(stack: &Stack, passkey: &Authenticator, link: &Value) {
    let view = api(stack, "/requests/view", &json!({"link": link}));
    let signed = passkey.sign(&view["challenge"]);
    api(
        stack,
        "/requests/sign",
        &json!({"links": [link], "signed": signed}),
    );
}

/// One field of each item of a JSON array.
fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    let items = items.as_array().expect("an array");
    items.iter().map(|item| text(&item[field])).collect()
}

#[track_caller]
fn assert_shows(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "{part:?} is not in:\n{output}");
    }
}
