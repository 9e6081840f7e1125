//! An agent on its own computer, and the person on theirs.

use std::fs;

use serde_json::json;

use super::*;
use crate::calls::{approval_id, with};

const PASSPHRASE: (&str, &str) = ("BASALT_KEY_PASSPHRASE", "a long enough passphrase");

struct Computers {
    agents: Stack,
    persons: Stack,
}

impl Computers {
    fn new() -> Self {
        let agents = Stack::new(CRM);
        let mut persons = Stack::around(agents.database.clone());
        persons.agent.clone_from(&agents.agent);
        Self { agents, persons }
    }

    #[track_caller]
    fn ask(&self, flags: &str) -> String {
        let Stack {
            agent,
            port,
            pages_port,
            database,
            ..
        } = &self.agents;
        let place = format!("postgresql://127.0.0.1:{}/{}", database.port, database.name);
        let output = self.agents.cli(&format!(
            "init --remote --agent {agent} --database {place} \
             --listen 127.0.0.1:{port} --pages 127.0.0.1:{pages_port} {flags}"
        ));
        code_in(&output.ok().stdout)
    }

    fn redeem(&self, code: &str) -> Output {
        self.persons.try_init(&format!("--setup-code {code}"))
    }

    fn wait_for_status(&self, wanted: &[&str]) -> Value {
        wait_for("the status", || {
            Some(status(&self.agents)).filter(|status| codes(status) == wanted)
        })
    }
}

#[track_caller]
pub(super) fn code_in(text: &str) -> String {
    let mut words = text.split_whitespace();
    let code = words.find(|word| word.starts_with("basalt-setup.1."));
    code.expect(text).to_owned()
}

#[test]
fn from_a_code_to_a_write_that_the_person_signs_on_their_own_computer() {
    let mut both = Computers::new();
    let code = both.ask(CRM_GRANTS);
    both.agents.serve_with("--no-pages");
    let mut mcp = both.agents.mcp();
    let pending = both.wait_for_status(&["SETUP_NOT_RUN"]);
    assert_eq!(pending["operatedBy"], "AGENT");
    assert_eq!(
        (&pending["setup"]["state"], &pending["setup"]["kind"]),
        (&json!("PENDING"), &json!("INSTALL"))
    );
    let refusal = mcp.fails("query", json!({"sql": "table plans"}));
    assert_eq!(refusal["reason"], "SETUP_PENDING");
    assert_eq!(code_in(text(&refusal["personMessage"])), code);

    let shown = both.redeem(&code).ok().stderr;
    assert_has(&shown, text(&pending["setup"]["fingerprint"]));
    assert_has(&shown, "public.lead_notes, public.leads");
    assert_has(&both.redeem(&code).failed().stderr, "has been used");
    assert_eq!(both.wait_for_status(&[])["setup"]["state"], "DONE");
    assert_eq!(status(&both.persons)["ready"], true);

    let (variable, passphrase) = PASSPHRASE;
    run(both
        .persons
        .admin_command("init --add-terminal-key")
        .env(variable, passphrase))
    .ok();
    let run_id = mcp.start_run("Tidy up");
    let delete =
        json!({"sql": "delete from leads where id = 1", "intent": "A duplicate", "runId": run_id});
    let held = mcp.fails("write", delete.clone());
    assert_eq!(held["reason"], "HELD_NO_PAGES");
    let id = approval_id(&held);
    run(both
        .persons
        .command(&format!("approve --yes {id}"))
        .env(variable, passphrase))
    .ok();
    assert_eq!(
        mcp.call("write", with(&delete, json!({"approvalId": id})))["rows"],
        3
    );
    run(both
        .persons
        .command(&format!("revert --yes --run {run_id}"))
        .env(variable, passphrase))
    .ok();
    assert_eq!(
        both.persons.admin().value("select count(*) from leads"),
        "100"
    );

    both.persons.admin_cli("uninstall --yes").ok();
    assert!(!has_role(&both.persons));
}

#[test]
fn a_later_change_waits_while_the_agent_works_on() {
    let mut both = Computers::new();
    both.redeem(&both.ask("--read plans")).ok();
    both.agents.serve_with("--dev-local-pages");
    let code = both.ask("--write leads --refuse-over 5000");
    let waiting = both.wait_for_status(&["SETUP_CHANGE_PENDING", "DEV_LOCAL_PAGES"]);
    assert_eq!(
        (&waiting["ready"], &waiting["setup"]["kind"]),
        (&json!(true), &json!("AGENT"))
    );
    assert_eq!(
        both.agents.direct().fails("table leads").sql_state,
        PERMISSION_DENIED
    );

    let shown = both.redeem(&code).ok().stderr;
    assert_has(&shown, "public.leads (new)");
    assert_has(&shown, "refuses over 5,000 rows");
    both.wait_for_status(&["DEV_LOCAL_PAGES"]);
    both.agents.direct().run("table leads");

    let shown = both.redeem(&both.ask("--rotate-password")).ok().stderr;
    assert_has(&shown, "replaces the password");
    both.agents.direct().run("table leads");
}

#[test]
fn an_expired_code_is_replaced_by_one_that_asks_the_same() {
    let both = Computers::new();
    both.ask(CRM_GRANTS);
    let file = both
        .agents
        .home
        .join(format!("agents/{}.toml", both.agents.agent));
    let aged = fs::read_to_string(&file)
        .unwrap()
        .replace("expires_at = \"20", "expires_at = \"19");
    fs::write(file, aged).unwrap();
    let mut engine = Process::spawn(&mut both.agents.command("serve"));
    assert_has(&engine.wait_for("Basalt is ready"), "no pages");
    assert_eq!(
        both.wait_for_status(&["SETUP_EXPIRED"])["setup"]["state"],
        "EXPIRED"
    );
    let refusal = both
        .agents
        .mcp()
        .fails("query", json!({"sql": "table plans"}));
    assert_eq!(refusal["reason"], "SETUP_EXPIRED");

    let again = both
        .agents
        .cli(&format!("init --remote --agent {}", both.agents.agent));
    both.redeem(&code_in(&again.ok().stdout)).ok();
    both.wait_for_status(&[]);
    both.agents.wire().run("table plans");
}

#[test]
fn codes_and_passwords_stay_where_they_belong() {
    let both = Computers::new();
    let code = both.ask(CRM_GRANTS);
    assert_has(
        &both.redeem(&code[..code.len() - 9]).failed().stderr,
        "cut short",
    );
    assert_has(
        &both
            .agents
            .try_init(&format!("--setup-code {code}"))
            .failed()
            .stderr,
        "the agent's computer",
    );
    assert_has(
        &both.agents.try_init("--read secrets").failed().stderr,
        "--remote",
    );
    let mut elsewhere = Stack::new(CRM);
    elsewhere.agent.clone_from(&both.agents.agent);
    assert_has(
        &elsewhere
            .try_init(&format!("--setup-code {code}"))
            .failed()
            .stderr,
        "is for database",
    );
    let with_password = format!(
        "init --remote --agent x --read plans --database {}",
        elsewhere.database.admin_url()
    );
    assert_has(
        &elsewhere.cli(&with_password).failed().stderr,
        "takes no password",
    );
    assert!(!has_role(&both.persons));
}
