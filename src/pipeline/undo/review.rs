//! An undo's plan, line by line.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Narrowing, Progress, Status};
use crate::guard::undo::ScopeKind;

/// All that a person needs to judge an undo, with one page of its lines.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// `None` for a dry run, as are `intent` and `expires_at`.
    pub revert_id: Option<Uuid>,
    pub status: Status,
    pub agent: String,
    pub agents: Vec<String>,
    pub scope: ScopeKind,
    pub scope_id: Uuid,
    pub intent: Option<String>,
    pub headline: String,
    pub rows: u64,
    pub skipped: u64,
    pub lines: u64,
    pub batched: bool,
    pub expires_at: Option<Timestamp>,
    pub change_id: Option<Uuid>,
    pub progress: Option<Progress>,
    pub narrowing: Narrowing,
    /// Must be signed along with the request: it names the narrowed plan that these lines are of.
    pub choice: Option<String>,
    /// Rows that [`Narrowing::own_columns`] would restore, or does.
    pub own_column_rows: u64,
    pub tables: Vec<TableTotals>,
    pub runs: Vec<Contribution>,
    pub items: Vec<Line>,
    pub next_line: Option<u32>,
    #[serde(skip_serializing)]
    pub(super) digest: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TableTotals {
    pub table: String,
    pub rows: u64,
    pub skipped: u64,
}

/// One run with changes in the scope.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contribution {
    pub run_id: Uuid,
    pub agent: String,
    pub intent: Option<String>,
}

/// What the undo does to one row.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    #[serde(rename = "line")]
    pub number: u32,
    /// Names the row from one plan to the next.
    pub row_id: String,
    /// `RESTORE` or `SKIP`.
    pub action: String,
    pub op: String,
    pub table: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub now: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set: Option<Value>,
    /// The readable columns in the table's order, which JSON objects do not keep.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    pub cascaded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conflict: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql_state: Option<String>,
    /// What someone else changed, after the agent or between two of its writes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_columns: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own_columns: bool,
    pub change_ids: Vec<Uuid>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_hash: Option<String>,
    /// `PENDING`, `RESTORED` or `SKIPPED`; absent in a preview.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<u32>,
}
