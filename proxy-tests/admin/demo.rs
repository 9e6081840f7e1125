//! `basalt demo`, followed as a newcomer would.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};
use serde_json::json;

use super::*;

struct Demo {
    process: Process,
    agent_url: String,
    owner_url: String,
}

impl Demo {
    fn start(mut command: Command) -> Self {
        let address = || format!("127.0.0.1:{}", free_port());
        command.args(["demo", "--listen", &address(), "--pages", &address()]);
        let mut process = Process::spawn(&mut command);
        process.wait_for("Ctrl-C stops");
        let mut url = |start| {
            shlex::split(process.wait_for(start).split_once("psql ").unwrap().1)
                .unwrap()
                .remove(0)
        };
        let (agent_url, owner_url) = (url("  psql "), url("owner: psql "));
        Self {
            process,
            agent_url,
            owner_url,
        }
    }

    fn port(&self) -> u16 {
        connect(&self.owner_url)
            .value("select inet_server_port()")
            .parse()
            .unwrap()
    }

    fn suggestion(&mut self, needle: &str) -> String {
        self.process.wait_for(needle).trim().to_owned()
    }
}

fn in_home(home: &Path, words: &str) -> Command {
    let mut command = basalt(words);
    command.env("BASALT_HOME", home);
    command
}

fn is_open(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}

#[test]
fn the_three_things_work_with_no_passkey_and_ctrl_c_ends_it_all() {
    let home = scratch_dir();
    let cli = |words: &str| run(&mut in_home(&home, words));
    let mut demo = Demo::start(in_home(&home, ""));
    assert_has(&cli("demo").failed().stderr, "already running");
    assert_has(&demo.suggestion("/enrol/"), "#s=");
    let mut agent = connect(&demo.agent_url);
    agent.run(&demo.suggestion("UPDATE leads SET"));
    assert_has(&cli("log").ok().stdout, "they asked for a call");

    let delete = demo.suggestion("DELETE FROM");
    let held = agent.fails(&delete);
    cli(&format!(
        "approve --yes {}",
        text(&held.detail["approval"]["approvalId"])
    ))
    .ok();
    agent.run(&delete);
    let counts = "select count(*), (select count(*) from lead_notes) from leads";
    assert_eq!(agent.rows(counts), ["119|58"]);
    cli("revert --last --yes").ok();
    assert_eq!(agent.rows(counts), ["120|60"]);
    assert_eq!(agent.fails("table payroll").sql_state, PERMISSION_DENIED);
    let status = Mcp::start(&mut in_home(&home, "mcp")).call("status", json!({}));
    assert_eq!(status["problems"], json!([]));

    let port = demo.port();
    demo.process.signal(Signal::SIGINT);
    demo.process.wait().ok();
    assert!(!is_open(port));
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn a_killed_demo_takes_its_postgres_along_and_can_start_again() {
    let home = scratch_dir();
    let mut demo = Demo::start(as_ordinary_user(&home));
    let port = demo.port();
    demo.process.signal(Signal::SIGKILL);
    wait_until("Postgres to stop", || !is_open(port));
    assert_has(
        &run(&mut in_home(&home, "url")).failed().stderr,
        "no agent is set up",
    );
    let again = Demo::start(as_ordinary_user(&home));
    assert_eq!(
        connect(&again.agent_url).value("select count(*) from plans"),
        "3"
    );
}

/// The other test covers root, when that is who runs the tests.
fn as_ordinary_user(home: &Path) -> Command {
    let command = in_home(home, "");
    if !Uid::effective().is_root() {
        return command;
    }
    // Root's checkout may be closed to other users. A child copies, since a file that this process
    // has open for writing while another thread forks cannot be run.
    let program = scratch_dir().join("basalt");
    run(Command::new("install")
        .arg(command.get_program())
        .arg(&program))
    .ok();
    let mut copy = Command::new(program);
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => copy.env(name, value),
            None => copy.env_remove(name),
        };
    }
    let nobody = User::from_name("nobody").unwrap().unwrap();
    fs::set_permissions(home, Permissions::from_mode(0o777)).unwrap();
    copy.current_dir("/")
        .uid(nobody.uid.as_raw())
        .gid(nobody.gid.as_raw());
    copy
}
