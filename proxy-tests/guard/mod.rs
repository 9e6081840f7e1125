//! The guard alone, against an agent that holds its database password and goes round the engine.

mod adversary;
mod allowances;
mod holds;
mod images;
mod isolation;
mod limits;
mod lint;
mod policy;
mod rights;
mod schemas;
mod secrets;

use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

use crate::harness::{
    CRM, CRM_GRANTS, Failure, Notices, Sql, Stack, connect, connect_with_notices, text,
};
use crate::signing::Authenticator;

const HELD: &str = "APPROVAL_REQUIRED/HELD";
const TOO_MANY: &str = "ROW_LIMIT_EXCEEDED";
const ROWS_CHANGED: &str = "APPROVAL_INVALID/ROWS_CHANGED";
const NOT_ALLOWED: &str = "STATEMENT_REFUSED/NOT_ALLOWED";
const PAUSED: &str = "PERMISSION_DENIED/PAUSED";

/// A guarded database, its owner, one passkey, and a direct connection that has an intent.
struct Guarded {
    admin: Client,
    agent: Client,
    notices: Notices,
    passkey: Authenticator,
    url: String,
    stack: Stack,
}

impl Guarded {
    fn crm() -> Self {
        Self::new(CRM, CRM_GRANTS)
    }

    fn new(schema: &str, flags: &str) -> Self {
        Self::around(Stack::installed(schema, flags))
    }

    fn around(stack: Stack) -> Self {
        let (mut admin, url) = (stack.admin(), stack.direct_url());
        let (mut agent, notices) = connect_with_notices(&url);
        agent.run("set basalt.intent = 'A test'");
        Self {
            passkey: Authenticator::enrol(&mut admin, &stack.origin()),
            admin,
            agent,
            notices,
            url,
            stack,
        }
    }

    fn another_connection(&self) -> Client {
        let mut agent = connect(&self.url);
        agent.run("set basalt.intent = 'A test'");
        agent
    }

    /// Sends SQL that the guard must refuse, and gives `CODE/REASON`.
    #[track_caller]
    fn refusal(&mut self, sql: &str) -> String {
        let failure = self.agent.fails(sql);
        self.agent.run("rollback");
        cause(&failure)
    }

    /// The sealed effect that the gate sends when it holds `sql`.
    #[track_caller]
    fn effect(&mut self, sql: &str) -> String {
        self.notices.take();
        assert_eq!(self.refusal(sql), HELD, "{sql}");
        last_effect(&self.notices).expect("the gate sends the effect")
    }

    #[track_caller]
    fn hold(&mut self, sql: &str) -> Uuid {
        let effect = self.effect(sql);
        store(&mut self.agent, &effect).expect("the hold is stored")
    }

    #[track_caller]
    fn approved(&mut self, sql: &str) -> Uuid {
        let id = self.hold(sql);
        self.passkey.approve(&mut self.agent, id);
        id
    }

    /// What the approval page is given.
    #[track_caller]
    fn review(&mut self, id: Uuid) -> Value {
        self.agent
            .json(&format!("select basalt.hold('{id}', true)"))
    }

    /// Whether a trial of `sql` gives the effect again.
    #[track_caller]
    fn repeats(&mut self, effect: &str, sql: &str) -> bool {
        let failure = self
            .agent
            .fails(&format!("select basalt.trial({}); {sql}", literal(effect)));
        if failure.sql_state != "BS010" {
            assert_eq!(cause(&failure), "STATEMENT_REFUSED/NOT_REPEATABLE");
        }
        failure.sql_state == "BS010"
    }

    /// The ledger's row changes in order, each as `table|op|origin|key`.
    fn recorded(&mut self) -> Vec<String> {
        self.admin.rows(
            "select basalt_guard.table_name(table_id), op, origin, array_to_string(key, ',')
             from basalt_guard.row_changes order by seq",
        )
    }

    fn set_policy(&mut self, assignments: &str) {
        self.admin
            .run(&format!("update basalt_guard.agents set {assignments}"));
    }

    /// Lets the agent make temporary objects, whatever `init` did about that.
    fn allow_temporary_objects(&mut self) {
        let (database, role) = (&self.stack.database.name, self.stack.role());
        self.admin
            .run(&format!("grant temporary on database {database} to {role}"));
    }
}

/// `CODE/REASON` for the guard's refusals, and the SQLSTATE for Postgres's own errors.
fn cause(failure: &Failure) -> String {
    let Some(code) = failure.detail["code"].as_str() else {
        eprintln!("{failure:?}");
        return failure.sql_state.clone();
    };
    match failure.detail["reason"].as_str() {
        Some(reason) => format!("{code}/{reason}"),
        None => code.to_owned(),
    }
}

fn last_effect(notices: &Notices) -> Option<String> {
    let notices = notices.take();
    let effect = notices
        .iter()
        .rfind(|notice| notice.message() == "basalt.effect");
    effect?.detail().map(str::to_owned)
}

fn store(agent: &mut Client, effect: &str) -> Result<Uuid, postgres::Error> {
    let row = agent.query_one("select basalt.store_hold($1, 'REPLAY')", &[&effect])?;
    Ok(text(&row.get::<_, Value>(0)["approvalId"]).parse().unwrap())
}

fn claimed(id: Uuid, sql: &str) -> String {
    format!("select basalt.claim('{id}'); {sql}")
}

fn apply(id: Uuid) -> String {
    format!("call basalt.apply('{id}')")
}

/// An UPDATE of the first `rows` leads.
fn touch(rows: u32) -> String {
    format!("update leads set score = score + 1 where id <= {rows}")
}

fn literal(value: &str) -> String {
    format!("E'{}'", value.replace('\\', "\\\\").replace('\'', "''"))
}
