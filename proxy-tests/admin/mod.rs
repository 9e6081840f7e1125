//! Setting Basalt up, keeping it running and taking it out again.

mod demo;
mod hidden;
mod hosted;
mod init;
mod schemas;
mod serve;
mod setup_code;
mod status;
mod uninstall;
// Only a debug build can be made to play another release.
#[cfg(debug_assertions)]
mod upgrade;

use serde_json::Value;

use crate::harness::*;

const PERMISSION_DENIED: &str = "42501";
const HELD: &str = "BS002";
const TOO_MANY_ROWS: &str = "BS003";

/// The agent with its database password, and an intent for all that it writes.
#[track_caller]
fn writer(stack: &Stack) -> postgres::Client {
    let mut agent = stack.direct();
    agent.run("set basalt.intent = 'Testing'");
    agent
}

/// What `basalt status --json` says, whose exit code must agree with it.
#[track_caller]
fn status(stack: &Stack) -> Value {
    let output = stack.cli(&format!("status --json --agent {}", stack.agent));
    let status: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    assert_eq!(output.code == Some(0), status["ready"] == true, "{status}");
    status
}

/// The problem codes, but for the one that every test without a key has.
fn codes(status: &Value) -> Vec<&str> {
    let problems = status["problems"].as_array().unwrap().iter();
    let codes = problems.map(|problem| text(&problem["code"]));
    codes.filter(|code| *code != "NO_PASSKEY").collect()
}

/// The definitions and privileges in a database, less the lines that differ from dump to dump.
#[track_caller]
fn schema_dump(database: &Database) -> String {
    let mut pg_dump = pg_command("pg_dump");
    let dump = run(pg_dump.args(["--schema-only", "--create", &database.superuser_url()])).ok();
    let lines = dump
        .stdout
        .lines()
        .filter(|line| !line.contains("restrict "));
    lines.collect::<Vec<_>>().join("\n")
}

/// Shows only the first difference, since a dump has thousands of lines.
#[track_caller]
fn assert_same_dump(left: &str, right: &str) {
    let difference = left.lines().zip(right.lines()).find(|(a, b)| a != b);
    assert_eq!((difference, left.len()), (None, right.len()));
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}

fn has_role(stack: &Stack) -> bool {
    let sql = format!(
        "select count(*) from pg_roles where rolname = '{}'",
        stack.role()
    );
    stack.admin().value(&sql) == "1"
}
