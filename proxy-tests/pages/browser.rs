//! Each test sets the stage for one script, which plays the person in real Chromium.

use std::process::Command;

use parking_lot::Mutex;

use crate::harness::{Process, Stack, free_port, wait_until};
use crate::mcp::node_script;

const SCHEMA: &str = r#"
create table leads (id int primary key, name text, status text, big int8, updated_at timestamptz);
create table notes (id int primary key, lead_id int references leads on delete cascade, body text);
create table salaries (id int primary key, lead_id int references leads on delete cascade, amount int);
create table odd (id int primary key, "<b>note</b>" text, __proto__ jsonb, amount numeric);
insert into leads select n, 'Lead ' || n, 'NEW', 9007199254740995 from generate_series(1, 1500) n;
insert into notes values (1, 1, 'Called twice');
insert into salaries values (1, 1, 81234);
"#;

const TOUCH_TRIGGER: &str = "
create function touch() returns trigger language plpgsql as 'begin new.updated_at = now(); return new; end';
create trigger touch before update on leads for each row execute function touch();
";

const GRANTS: &str = "--write leads,notes,odd";

fn script(stack: &Stack, name: &str) -> Command {
    let chromium = ["chromium", "chromium-browser", "google-chrome"]
        .into_iter()
        .find_map(|name| which::which(name).ok());
    let mut command = node_script(stack, &format!("proxy-tests/pages/{name}.mjs"));
    command.env(
        "TEST_CHROMIUM",
        chromium.expect("Chromium is on the PATH; ./dev test installs it"),
    );
    command
}

/// One browser at a time: several would starve the other tests.
fn play(command: &mut Command) {
    static STAGE: Mutex<()> = Mutex::new(());
    let _turn = STAGE.lock();
    // A script prints a line at each step, so the deadline is for one step and not for them all.
    let mut script = Process::spawn(command);
    while script.is_running() {
        let printed = script.text().len();
        wait_until("the script's next step", || {
            script.text().len() > printed || !script.is_running()
        });
    }
    script.wait().ok();
}

#[test]
fn a_person_decides_on_holds_and_allowances() {
    let stack = Stack::serving(&format!("{SCHEMA}{TOUCH_TRIGGER}"), GRANTS);
    play(&mut script(&stack, "approval"));
}

#[test]
fn a_person_narrows_and_signs_undos() {
    play(&mut script(&Stack::serving(SCHEMA, GRANTS), "revert"));
}

#[test]
fn hostile_text_stays_visible_text() {
    play(&mut script(&Stack::serving(SCHEMA, GRANTS), "hostile-text"));
}

#[test]
fn the_inbox_follows_two_agents_live() {
    let mut stack = Stack::installed(SCHEMA, GRANTS);
    let other = stack.add_agent(GRANTS);
    stack.serve();
    play(script(&stack, "inbox").env("TEST_OTHER_AGENT", &other.agent));
}

#[test]
fn the_pages_work_behind_https_on_another_origin() {
    let origin = format!("https://basalt.localhost:{}", free_port());
    let stack = Stack::serving(SCHEMA, &format!("{GRANTS} --pages-origin {origin}"));
    let identity = rcgen::generate_simple_self_signed(["basalt.localhost".to_owned()]).unwrap();
    play(
        script(&stack, "https")
            .env("TEST_ORIGIN", origin)
            .env("TEST_PAGES_PORT", stack.pages_port.to_string())
            .env("TEST_CERTIFICATE", identity.cert.pem())
            .env("TEST_KEY", identity.signing_key.serialize_pem()),
    );
}
