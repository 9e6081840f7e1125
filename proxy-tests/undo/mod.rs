//! Undo, driven as an agent and a person drive it.

mod batches;
mod conflicts;
mod exact;
mod keyless;
pub mod person;
mod property;
mod rewriting;
mod schema_changes;
mod secrecy;
mod shapes;
mod tools;
mod triggers;

use postgres::Client;
use serde_json::{Value, json};

use crate::calls::with;
use crate::harness::{Mcp, Sql, Stack, cause, text};
use crate::signing::Authenticator;

/// Lets the agent write everything, in writes of any size, with only its deletes held.
pub const WRITE_ALL: &str = "--write public.* --hold-over 200000 --refuse-over 200000 --budget off";

/// An agent at work, the application beside it, and a person who signs whatever is asked.
pub struct Scene {
    pub mcp: Mcp,
    pub app: Client,
    pub direct: Client,
    pub key: Authenticator,
    pub stack: Stack,
}

impl Scene {
    pub fn new(schema: &str) -> Self {
        Self::of(Stack::serving(schema, WRITE_ALL))
    }

    pub fn of(stack: Stack) -> Self {
        let mut app = stack.admin();
        let key = Authenticator::enrol(&mut app, &stack.origin());
        Self {
            mcp: stack.mcp(),
            direct: stack.direct(),
            app,
            key,
            stack,
        }
    }

    /// Makes these writes in a new run, and gives the run as a scope.
    #[track_caller]
    pub fn run(&mut self, statements: &[&str]) -> Value {
        let scope = json!({ "runId": self.mcp.start_run("Tidy up") });
        for sql in statements {
            self.write(&scope, sql);
        }
        scope
    }

    /// Makes one write in `run`, and gives the change as a scope.
    #[track_caller]
    pub fn write(&mut self, run: &Value, sql: &str) -> Value {
        match self.try_write(run, sql) {
            Ok(change) => change,
            Err(error) => panic!("{sql:.500}\nfailed: {error:#}"),
        }
    }

    #[track_caller]
    pub fn try_write(&mut self, run: &Value, sql: &str) -> Result<Value, Value> {
        let call = json!({ "sql": sql, "intent": "Tidy up", "runId": run["runId"] });
        let written = match self.mcp.try_call("write", call.clone()) {
            Err(held) if held["code"] == "APPROVAL_REQUIRED" => {
                let approval = &held["approval"]["approvalId"];
                self.sign(approval);
                self.mcp
                    .call("write", with(&call, json!({ "approvalId": approval })))
            }
            other => other?,
        };
        Ok(json!({ "changeId": written["changeId"] }))
    }

    #[track_caller]
    pub fn sign(&mut self, id: &Value) {
        self.key
            .approve(&mut self.direct, text(id).parse().expect("a UUID"));
    }

    #[track_caller]
    pub fn preview(&mut self, scope: &Value) -> Value {
        self.mcp
            .call("preview_revert", with(scope, json!({ "limit": 200 })))
    }

    /// Asks for an undo and gives its id.
    #[track_caller]
    pub fn request(&mut self, scope: &Value) -> Value {
        let asked = self.mcp.call(
            "request_revert",
            with(scope, json!({ "intent": "A mistake" })),
        );
        assert_eq!(asked["status"], "PENDING");
        asked["revertId"].clone()
    }

    /// Asks for an undo, signs it, and sees it applied.
    #[track_caller]
    pub fn undo(&mut self, scope: &Value) -> Value {
        let id = self.request(scope);
        self.sign(&id);
        let done = self.mcp.call("request_revert", json!({ "revertId": id }));
        assert_eq!(done["status"], "APPLIED", "{done:#}");
        done
    }

    /// Every row of every table, as text.
    pub fn snapshot(&mut self) -> Vec<String> {
        let tables = self.app.rows(
            "select oid::regclass from pg_class
             where relnamespace = 'public'::regnamespace and relkind = 'r' order by relname",
        );
        let rows_of = |table: &String| {
            self.app.rows(&format!(
                "select '{table}', t::text from only {table} t order by 2"
            ))
        };
        tables.iter().flat_map(rows_of).collect()
    }

    /// Checks that undoing these writes brings back every row, and that undoing the undo
    /// brings back the writes.
    #[track_caller]
    pub fn assert_round_trip(&mut self, statements: &[&str]) {
        let before = self.snapshot();
        let run = self.run(statements);
        let after = self.snapshot();
        assert_ne!(after, before, "the writes should change something");

        let undone = self.undo(&run);
        assert_eq!(self.snapshot(), before);
        assert_eq!(undone["skipped"], 0);

        let redone = self.undo(&json!({ "changeId": undone["changeId"] }));
        assert_eq!(self.snapshot(), after, "after undoing the undo");
        self.undo(&json!({ "changeId": redone["changeId"] }));
        assert_eq!(self.snapshot(), before, "after undoing that too");
    }

    /// The preview's skipped lines, as `table key conflict`, sorted.
    #[track_caller]
    pub fn skips(&mut self, scope: &Value) -> Vec<String> {
        let preview = self.preview(scope);
        let skipped = items(&preview)
            .iter()
            .filter(|line| line["action"] == "SKIP");
        let mut skips: Vec<_> = skipped
            .map(|line| {
                format!(
                    "{} {} {}",
                    text(&line["table"]),
                    line["key"],
                    text(&line["conflict"])
                )
            })
            .collect();
        skips.sort();
        skips
    }
}

#[track_caller]
fn items(page: &Value) -> &[Value] {
    page["items"].as_array().expect("a page has items")
}
