//! Each problem that `status` can find, and that the cure it names works.

use std::fs;

use serde_json::json;

use super::*;
use crate::calls::enrol;
use crate::signing::Authenticator;

#[track_caller]
fn assert_finds(stack: &Stack, expected: &[&str]) -> Value {
    let status = status(stack);
    assert_eq!(codes(&status), expected, "{status}");
    status
}

/// Runs the first problem's first command.
#[track_caller]
fn follow(stack: &Stack, status: &Value, flags: &str) {
    let steps = status["problems"][0]["nextSteps"].as_array().unwrap();
    let command = steps.iter().find_map(|step| step["command"].as_str());
    let words = command.unwrap().strip_prefix("basalt ").unwrap();
    stack.admin_cli(&format!("{words} {flags}")).ok();
}

#[test]
fn keys_and_the_engine() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let down = assert_finds(&stack, &["ENGINE_UNREACHABLE"]);
    assert_eq!(down["guard"]["state"], "OK");
    assert_eq!(
        codes(&stack.mcp().call("status", json!({}))),
        ["ENGINE_UNREACHABLE"]
    );

    stack.serve();
    let keyless = status(&stack);
    assert_eq!(keyless["problems"][0]["code"], "NO_PASSKEY");
    assert_eq!(keyless["ready"], true);
    let elsewhere = Authenticator::enrol(&mut stack.admin(), "https://elsewhere.example");
    assert_finds(&stack, &["PORTAL_MISMATCH"]);
    elsewhere.remove(&mut stack.admin());
    enrol(&stack);

    let mut ready = stack.mcp().call("status", json!({}));
    assert!(ready["engine"]["build"].take().is_string());
    let version = &ready["guard"]["build"];
    let expected = json!({
        "agent": stack.agent, "operatedBy": "PERSON", "enforcement": "GUARD_ONLY", "ready": true,
        "engine": {"reachable": true, "build": null},
        "guard": {"state": "OK", "installed": version, "build": version, "missingBreaking": 0, "missingNonBreaking": 0},
        "pages": {"served": true, "url": stack.origin()},
        "passkeys": {"registered": 2, "active": 1},
        "setup": {"state": "NONE"},
        "problems": [],
    });
    assert_eq!(ready, expected);
    assert_has(&stack.cli("status").ok().stdout, "is ready");
}

#[test]
fn what_the_mcp_process_can_see() {
    let stack = Stack::crm();
    let ask = |command: &mut std::process::Command| Mcp::start(command).call("status", json!({}));
    let url = stack.wire_url();
    let apart = ask(basalt("mcp").env("BASALT_URL", &url));
    assert_eq!(apart["enforcement"], "ENGINE_AND_GUARD");
    let beside = ask(stack.command("mcp").env("BASALT_URL", &url));
    assert_eq!(beside["enforcement"], "GUARD_ONLY");
    let exposed = ask(&mut stack.admin_command("mcp"));
    assert_eq!(codes(&exposed), ["ADMIN_URL_EXPOSED"]);
    assert_eq!(exposed["ready"], false);
}

#[test]
fn logins_that_fail() {
    let mut stack = Stack::new(CRM);
    let relay = Relay::to(stack.database.port);
    stack.database.port = relay.port;
    stack.init(CRM_GRANTS);
    let alter = |how: &str| {
        stack
            .admin()
            .run(&format!("alter role {} {how}", stack.role()));
    };
    alter("connection limit 0");
    assert_finds(&stack, &["ENGINE_UNREACHABLE", "TOO_MANY_CONNECTIONS"]);
    alter("connection limit -1 password 'other'");
    stack.serve();
    let rejected = assert_finds(&stack, &["CREDENTIAL_REJECTED"]);
    assert_has(&stack.try_init("").failed().stderr, "--rotate-password");
    follow(&stack, &rejected, "--yes");
    wait_until("the new password", || status(&stack)["ready"] == true);

    let file = stack.home.join(format!("agents/{}.toml", stack.agent));
    let closed = fs::read_to_string(&file)
        .unwrap()
        .replace(&relay.port.to_string(), &free_port().to_string());
    fs::write(file, closed).unwrap();
    stack.serve();
    let unreachable = assert_finds(&stack, &["DATABASE_UNREACHABLE"]);
    assert_eq!(unreachable["guard"]["state"], "UNKNOWN");
}

#[test]
fn a_guard_that_is_gone_or_new() {
    let stack = Stack::crm();
    stack.cli("pause").ok();
    follow(&stack, &assert_finds(&stack, &["ENGINE_REVOKED"]), "");

    stack
        .admin()
        .run("drop schema basalt, basalt_guard cascade");
    let missing = assert_finds(&stack, &["GUARD_MISSING"]);
    assert_eq!(missing["guard"]["state"], "MISSING");
    let file = stack.home.join(format!("agents/{}.toml", stack.agent));
    let before = fs::read(&file).unwrap();
    follow(&stack, &missing, "--yes");
    assert_eq!(
        writer(&stack)
            .fails("delete from leads where id = 1")
            .sql_state,
        HELD
    );

    // As on a second engine, which still has the old install id.
    fs::write(file, before).unwrap();
    wait_until("the old id", || {
        codes(&status(&stack)) == ["LEDGER_REINSTALLED"]
    });
}

#[test]
fn drift_that_init_mends() {
    let stack = Stack::crm();
    let role = stack.role();
    for drift in [
        "create table tags (id int primary key, lead int references leads on delete cascade)",
        "alter table leads disable trigger user",
        &format!("grant update on plans to {role}"),
    ] {
        stack.admin().run(drift);
        follow(
            &stack,
            &assert_finds(&stack, &["GUARD_INCOMPLETE"]),
            "--yes",
        );
    }
    stack
        .admin()
        .run(&format!("grant truncate on leads to {role}"));
    follow(
        &stack,
        &assert_finds(&stack, &["ROLE_TOO_POWERFUL"]),
        "--yes",
    );
    assert_finds(&stack, &[]);
}

#[test]
fn a_role_with_more_than_it_was_given() {
    let stack = Stack::crm();
    let mut superuser = stack.database.superuser();
    superuser.run("grant create on schema public to public");
    assert_eq!(assert_finds(&stack, &["ROLE_TOO_POWERFUL"])["ready"], true);
    superuser.run(&format!("grant pg_read_all_data to {}", stack.role()));
    let found = assert_finds(&stack, &["ROLE_TOO_POWERFUL"]);
    assert_eq!(found["ready"], false);
    assert_has(
        text(&found["problems"][0]["personMessage"]),
        "REVOKE pg_read_all_data",
    );
}

#[test]
fn addresses_and_the_state_folder() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let addresses = |proxy, pages| {
        format!("--public-address localhost:{proxy} --pages-origin http://localhost:{pages}")
    };
    stack.init(&addresses(free_port(), free_port()));
    fs::write(stack.home.join("state"), "in the way").unwrap();
    stack.serve();
    assert_finds(
        &stack,
        &[
            "LOCK_FILE_UNUSABLE",
            "DIRECT_NOT_SERVED",
            "DIRECT_NOT_SERVED",
        ],
    );

    fs::remove_file(stack.home.join("state")).unwrap();
    stack.init(&addresses(stack.port, stack.pages_port));
    stack.serve();
    assert_finds(&stack, &[]);
}
