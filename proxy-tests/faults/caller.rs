//! An agent's client, by either door, that notes what it was told and never repeats a write.

use postgres::Client;
use serde_json::{Value, json};

use crate::harness::{Mcp, Stack, try_connect};

/// All that a client can know of a statement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Told {
    Done,
    /// An error that promises that nothing was changed.
    Failed,
    Unknown,
}

pub struct Caller {
    run: String,
    door: Door,
}

enum Door {
    Wire {
        url: String,
        client: Option<Box<Client>>,
    },
    Tools(Box<Mcp>),
}

impl Caller {
    pub fn on_wire(url: String, run: &str) -> Self {
        Self {
            run: run.into(),
            door: Door::Wire { url, client: None },
        }
    }

    pub fn on_tools(stack: &Stack, run: &str) -> Self {
        Self {
            run: run.into(),
            door: Door::Tools(Box::new(stack.mcp())),
        }
    }

    pub fn both(stack: &Stack, run: &str) -> [Self; 2] {
        [
            Self::on_wire(stack.wire_url(), run),
            Self::on_tools(stack, run),
        ]
    }

    pub fn read(&mut self, sql: &str) -> Told {
        self.send("query", sql, json!({}))
    }

    pub fn write(&mut self, sql: &str) -> Told {
        self.send("write", sql, json!({ "intent": "Keep busy" }))
    }

    /// On the wire, sending a held write again is what applies it.
    pub fn apply(&mut self, sql: &str, approval_id: &str) -> Told {
        self.send(
            "write",
            sql,
            json!({ "intent": "Keep busy", "approvalId": approval_id }),
        )
    }

    fn send(&mut self, tool: &str, sql: &str, mut arguments: Value) -> Told {
        match &mut self.door {
            Door::Tools(mcp) => {
                arguments["sql"] = sql.into();
                arguments["runId"] = self.run.as_str().into();
                mcp.try_call(tool, arguments)
                    .map_or_else(|error| told_by(&error), |_| Told::Done)
            }
            Door::Wire { url, client } => {
                let Some(mut open) = client.take().or_else(|| join(url, &self.run)) else {
                    return Told::Failed;
                };
                let Err(error) = open.batch_execute(sql) else {
                    *client = Some(open);
                    return Told::Done;
                };
                // As with Postgres itself, a connection that ends says nothing of its last commit.
                match error.as_db_error() {
                    Some(error) if error.severity() == "ERROR" => {
                        let body = error
                            .detail()
                            .and_then(|detail| serde_json::from_str(detail).ok());
                        told_by(&body.unwrap_or_default())
                    }
                    _ => Told::Unknown,
                }
            }
        }
    }
}

fn join(url: &str, run: &str) -> Option<Box<Client>> {
    let mut client = try_connect(url).ok()?;
    let settings = format!("set basalt.run = '{run}'; set basalt.intent = 'Keep busy'");
    client.batch_execute(&settings).ok()?;
    Some(Box::new(client))
}

/// A fault outside Basalt must never be reported as one of its own.
fn told_by(error: &Value) -> Told {
    assert_ne!(error["code"], "INTERNAL", "{error:#}");
    if error["reason"] == "OUTCOME_UNKNOWN" {
        Told::Unknown
    } else {
        Told::Failed
    }
}
