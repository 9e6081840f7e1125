//! What the agent may do to a table, and the limits on it.

use serde::{Deserialize, Serialize};

use crate::pipeline::Agent;
use crate::problem::Result;
use crate::rules::Relation;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    hold_over: u32,
    refuse_over: u32,
    budget: Option<u32>,
    budget_used: Option<u64>,
    tables: Vec<TablePolicy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TablePolicy {
    relid: u32,
    always_hold: bool,
    never_delete: bool,
    hold_over: Option<u32>,
    refuse_over: Option<u32>,
}

/// Rows are counted for each transaction, cascades included.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WritePolicy {
    hold_over_rows: u32,
    refuse_over_rows: u32,
    always_hold: bool,
    deletes: Deletes,
}

#[derive(Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Deletes {
    Held,
    Refused,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    rows_per_hour: u32,
    used: u64,
}

impl Policy {
    /// The agent's own, and that of these tables.
    pub async fn load(agent: &Agent, tables: &[&Relation]) -> Result<Self> {
        let roots: Vec<_> = tables.iter().map(|table| table.root).collect();
        agent
            .guard
            .call("select basalt.policy($1)", &[&roots])
            .await
    }

    fn of_table(&self, relation: &Relation) -> Option<&TablePolicy> {
        self.tables
            .iter()
            .find(|table| table.relid == relation.root)
    }

    /// The agent's own, or with a table's laid over it.
    pub fn writes(&self, relation: Option<&Relation>) -> WritePolicy {
        let table = relation.and_then(|relation| self.of_table(relation));
        WritePolicy {
            hold_over_rows: table
                .and_then(|table| table.hold_over)
                .unwrap_or(self.hold_over),
            refuse_over_rows: table
                .and_then(|table| table.refuse_over)
                .unwrap_or(self.refuse_over),
            always_hold: table.is_some_and(|table| table.always_hold),
            deletes: if table.is_some_and(|table| table.never_delete) {
                Deletes::Refused
            } else {
                Deletes::Held
            },
        }
    }

    pub fn budget(&self) -> Option<Budget> {
        Some(Budget {
            rows_per_hour: self.budget?,
            used: self.budget_used.unwrap_or_default(),
        })
    }

    /// The statements that can succeed on a relation.
    pub fn allowed(&self, relation: &Relation) -> Vec<&'static str> {
        let can_succeed = |op: &&str| match *op {
            "SELECT" => true,
            "DELETE"
                if self
                    .of_table(relation)
                    .is_some_and(|table| table.never_delete) =>
            {
                false
            }
            _ => relation.takes_writes(),
        };
        ["SELECT", "INSERT", "UPDATE", "DELETE"]
            .into_iter()
            .filter(|op| relation.allows(op))
            .filter(can_succeed)
            .collect()
    }
}
