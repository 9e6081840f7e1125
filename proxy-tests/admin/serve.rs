//! `basalt serve` and its configuration.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;

#[test]
fn picks_up_agents_and_survives_a_broken_file() {
    let mut stack = Stack::crm();
    let other = stack.add_agent("--read plans");
    let url = other.wire_url();
    wait_until("the new agent", || try_connect(&url).is_ok());
    assert_has(&stack.cli("url").failed().stderr, "choose one with --agent");

    let settings = stack.home.join("config.toml");
    let good = fs::read_to_string(&settings).unwrap();
    fs::write(&settings, format!("{good}lisen = 1\n")).unwrap();
    stack.engine().wait_for("unknown field `lisen`");
    assert_eq!(connect(&url).value("select count(*) from plans"), "2");
    assert_has(
        &stack.cli("serve").failed().stderr,
        "config.toml, line 3: unknown field `lisen`",
    );

    fs::write(&settings, good).unwrap();
    stack
        .admin_cli(&format!("uninstall --yes --agent {}", other.agent))
        .ok();
    stack.engine().wait_for("no longer served");
    assert!(try_connect(&url).is_err());
}

#[test]
fn logs_json_and_stops_cleanly() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    stack.serve_with("--log-format json --log-level debug");
    stack.engine().wait_for("serving");
    assert_has(&stack.cli("serve").failed().stderr, "is in use");
    stack
        .wire()
        .run("select name from leads where name <> 'a-private-value'");
    stack.engine().signal(Signal::SIGTERM);

    let output = stack.engine().wait().ok();
    assert!(output.stdout.starts_with("Basalt is ready"));
    for line in output.stderr.lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["level"].is_string());
        assert!(
            !line.contains("bsl_") && !line.contains("a-private-value"),
            "{line}"
        );
    }
}

#[test]
fn commands_say_how_to_begin() {
    for words in ["serve", "url", "status", "mcp --agent bot"] {
        assert_has(
            &run(&mut basalt(words)).failed().stderr,
            "Run `basalt init`",
        );
    }
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&mut basalt(&format!("completions {shell}")))
            .ok()
            .stdout;
        assert_has(&script, "rotate-password");
    }
}

#[test]
fn the_printed_host_configuration_works() {
    let mut stack = Stack::new(CRM);
    let printed = stack.init(CRM_GRANTS).stdout;
    stack.serve();
    let line = printed
        .lines()
        .find(|line| line.contains("mcpServers"))
        .unwrap();
    let server = serde_json::from_str::<Value>(line).unwrap()["mcpServers"]["basalt"].take();
    let mut command = std::process::Command::new(text(&server["command"]));
    command
        .env_clear()
        .env("BASALT_HOME", text(&server["env"]["BASALT_HOME"]));
    command.args(server["args"].as_array().unwrap().iter().map(text));
    let answer = Mcp::start(&mut command).call("query", json!({"sql": "table plans"}));
    assert_eq!(answer["rowCount"], 2);
}

#[test]
fn no_other_program_can_be_localhost_on_the_pages_port() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let other_loopback = (std::net::Ipv6Addr::LOCALHOST, stack.pages_port);
    // Where there is no IPv6, nobody can take the address and the engine just starts.
    if let Ok(_squatter) = std::net::TcpListener::bind(other_loopback) {
        assert_has(&stack.cli("serve").failed().stderr, "localhost too");
    }
    stack.serve();
    stack.engine().wait_for("Basalt is ready");
    assert!(std::net::TcpListener::bind(other_loopback).is_err());
}

#[test]
fn a_new_password_ends_old_connections_if_the_admin_may() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let mut old = stack.direct();
    assert_has(&stack.init("--rotate-password").stderr, "stay open");
    assert_eq!(old.value("select 1"), "1");
    let grant = format!("grant pg_signal_backend to {}", stack.database.admin_role);
    stack.database.superuser().run(&grant);
    assert!(!stack.init("--rotate-password").stderr.contains("stay open"));
    wait_until("the connection to end", || {
        old.simple_query("select 1").is_err()
    });
}
