//! The ledger's records, in the contract's shapes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumString};
use uuid::Uuid;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunStart {
    pub run_id: Uuid,
    pub task_id: Uuid,
    pub intent: Option<String>,
    pub started_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    pub run_id: Uuid,
    pub task_id: Uuid,
    /// The run's own, or else that of its first write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
    pub started_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_change_at: Option<Timestamp>,
    pub applied: u64,
    pub held: u64,
    pub refused: u64,
    pub reverted: u64,
    pub reads: u64,
    pub rows_written: u64,
    pub tables: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tables_truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "the contract's names")]
pub struct Change {
    pub change_id: Uuid,
    pub at: Timestamp,
    pub actor: Actor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
    pub op: Op,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    pub params: Vec<Value>,
    pub tables: Vec<String>,
    /// Read or changed, cascades included. Absent for a read that was cut off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    pub cascaded_rows: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revert_id: Option<Uuid>,
    /// For a hold that has been applied: the record of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_as: Option<Uuid>,
    /// The change record of the undo that took this one back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverted_by: Option<Uuid>,
    /// The label of the key that approved it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_by: Option<String>,
    pub row_changes: Vec<RowChange>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub row_changes_truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Actor {
    /// `AGENT`, or `PERSON` for an undo.
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<Uuid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reason {
    pub code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[expect(clippy::struct_field_names, reason = "the contract's names")]
    pub reason: Option<String>,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "the contract's fields")]
pub struct RowChange {
    pub table: String,
    pub op: Op,
    pub key: Option<Map<String, Value>>,
    pub before: Option<Map<String, Value>>,
    pub after: Option<Map<String, Value>>,
    #[serde(default)]
    pub cascaded: bool,
    #[serde(default)]
    pub blind_write: bool,
    #[serde(default)]
    pub redacted: bool,
    #[serde(default)]
    pub pruned: bool,
    #[serde(default, skip_serializing)]
    columns: Vec<String>,
}

impl RowChange {
    /// `jsonb` sorts keys by length, and people expect the table's order.
    pub(super) fn order_columns(&mut self) {
        for image in [&mut self.before, &mut self.after].into_iter().flatten() {
            let in_order = self
                .columns
                .iter()
                .filter_map(|name| image.swap_remove_entry(name));
            let mut ordered: Map<_, _> = in_order.collect();
            ordered.append(image);
            *image = ordered;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Op {
    Select,
    Insert,
    Update,
    Delete,
    Revert,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
pub enum Status {
    Applied,
    ApprovalPending,
    ApprovalExpired,
    Refused,
    Reverted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bucket {
    pub at: Timestamp,
    pub reads: u64,
    pub writes: u64,
    pub holds: u64,
    pub refusals: u64,
}

/// A line of a pack, with what the guard knows of it besides.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PackedRead {
    id: Uuid,
    at: Timestamp,
    actor: Actor,
    line: String,
    rows: Option<u64>,
    duration_ms: Option<u64>,
}

/// Id, rows, milliseconds, statement, parameters, tables.
type Line = (Uuid, Option<u64>, u64, String, Vec<Value>, Vec<String>);

impl From<PackedRead> for Change {
    fn from(read: PackedRead) -> Self {
        // An agent with its database password can store any line, and must not break the history so.
        let as_stored = |_| (read.id, None, 0, read.line.clone(), Vec::new(), Vec::new());
        let (_, rows, duration_ms, statement, params, tables): Line =
            serde_json::from_str(&read.line).unwrap_or_else(as_stored);
        Self {
            change_id: read.id,
            at: read.at,
            actor: read.actor,
            intent: None,
            op: Op::Select,
            statement: Some(statement),
            params,
            tables,
            rows: read.rows.or(rows),
            cascaded_rows: 0,
            duration_ms: read.duration_ms.or(Some(duration_ms)),
            status: Status::Applied,
            reason: None,
            approval_id: None,
            revert_id: None,
            applied_as: None,
            reverted_by: None,
            signed_by: None,
            row_changes: Vec::new(),
            row_changes_truncated: false,
        }
    }
}
