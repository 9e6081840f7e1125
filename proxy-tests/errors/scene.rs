//! One agent at work, with the moves that the cases are made of.

use postgres::Client;
use serde_json::{Value, json};

use crate::calls::{approval_id, approve, enrol, with};
use crate::harness::{CRM, Mcp, Sql, Stack, text};
use crate::pages::http;
use crate::signing::Authenticator;

const MORE_TABLES: &str = "
create table keyless (n int);
create table bulk (id int primary key, n int not null default 0);
insert into bulk select generate_series(1, 1100);
create table stamped (id int primary key, mark float8);
insert into stamped select generate_series(1, 20);
create function mark() returns trigger language plpgsql as 'begin new.mark := random(); return new; end';
create trigger mark before update on stamped for each row execute function mark();
";
const GRANTS: &str = "--write leads,lead_notes,bulk,stamped,keyless --read plans --allow-function pg_sleep --budget off";

pub struct Scene {
    pub mcp: Mcp,
    pub admin: Client,
    pub key: Authenticator,
    pub stack: Stack,
    last_lead: u32,
}

/// A held write: the call that repeats it, its id and its link.
pub struct Held {
    pub call: Value,
    pub id: String,
    pub url: String,
    pub lead: u32,
}

impl Scene {
    pub fn new() -> Self {
        let stack = Stack::serving(&format!("{CRM}{MORE_TABLES}"), GRANTS);
        Self {
            mcp: stack.mcp(),
            admin: stack.admin(),
            key: enrol(&stack),
            stack,
            last_lead: 20,
        }
    }

    /// A lead that no case has used.
    pub fn lead(&mut self) -> u32 {
        self.last_lead += 1;
        self.last_lead
    }

    pub fn query(&mut self, sql: &str) -> Value {
        self.mcp.fails("query", json!({"sql": sql}))
    }

    pub fn write(&mut self, sql: &str) -> Value {
        self.mcp
            .fails("write", json!({"sql": sql, "intent": "Test"}))
    }

    pub fn hold(&mut self) -> Held {
        let lead = self.lead();
        let call = json!({"sql": format!("delete from leads where id = {lead}"), "intent": "Test"});
        let held = self.mcp.fails("write", call.clone());
        let id = approval_id(&held);
        let url = text(&held["approval"]["approvalUrl"]).to_owned();
        Held {
            call: with(&call, json!({"approvalId": id})),
            id,
            url,
            lead,
        }
    }

    pub fn approve(&self, id: &str) {
        approve(&self.stack, &self.key, id);
    }

    /// A code for `id` from a passkey that has been removed since.
    pub fn code_of_removed_key(&mut self, id: &str, prefix: &str) -> String {
        let key = enrol(&self.stack);
        let code = key.code(&mut self.stack.direct(), id.parse().unwrap(), prefix);
        key.remove(&mut self.admin);
        code
    }

    pub fn code(&self, id: &str, prefix: &str) -> String {
        self.key
            .code(&mut self.stack.direct(), id.parse().unwrap(), prefix)
    }

    pub fn reject(&self, id: &str) {
        self.stack
            .cli(&format!("approve {id} --reject --note 'Not today' --yes"))
            .ok();
    }

    /// Moves the times of a hold or an undo two days back.
    pub fn age(&mut self, id: &str) {
        self.admin.run(&format!(
            "update basalt_guard.requests set expires_at = expires_at - interval '2 days',
               signed_at = signed_at - interval '2 days' where id = '{id}'"
        ));
    }

    /// A run that has updated one lead, and that lead.
    pub fn run_with_a_write(&mut self) -> (String, u32) {
        let (run, lead) = (self.mcp.start_run("Test"), self.lead());
        let sql = format!("update leads set score = 1 where id = {lead}");
        self.mcp
            .call("write", json!({"sql": sql, "intent": "Test", "runId": run}));
        (run, lead)
    }

    pub fn request_undo(&mut self, run: &str) -> String {
        let requested = self
            .mcp
            .call("request_revert", json!({"runId": run, "intent": "Test"}));
        text(&requested["revertId"]).to_owned()
    }

    pub fn pending_undo(&mut self) -> String {
        let (run, _) = self.run_with_a_write();
        self.request_undo(&run)
    }

    /// An unsigned undo that is large enough to be applied in batches.
    pub fn large_undo(&mut self) -> String {
        let run = self.mcp.start_run("Test");
        let mut direct = self.stack.direct();
        let allowance = direct.json(&format!(
            "select basalt.request_allowance('{run}', 'Test', 1100, null, '1 hour')"
        ));
        self.approve(text(&allowance["allowanceId"]));
        direct.run(&format!(
            "set basalt.run = '{run}'; /* intent: Test */ update bulk set n = n + 1"
        ));
        self.request_undo(&run)
    }

    /// What the page behind `url` is told when it cannot open.
    pub fn open_link(&self, url: &str) -> Value {
        let link = json!({"link": crate::harness::link(url)});
        serde_json::from_str(http::post(&self.stack, "/api/requests/view", &link).body()).unwrap()
    }
}

pub fn unknown_id() -> String {
    uuid::Uuid::now_v7().to_string()
}
