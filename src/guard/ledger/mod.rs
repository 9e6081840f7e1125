//! Calls to the guard's functions that fill and read the ledger.

mod batch;
mod records;

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

pub use batch::Batch;
pub use records::{Bucket, Change, Op, RowChange, RunStart, RunSummary, Status};

use super::Guard;
use crate::problem::Result;
use crate::upstream::Json;

/// All that is set must hold of a record.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Filter {
    pub run_id: Option<Uuid>,
    pub change_id: Option<Uuid>,
    /// `table` or `schema.table`.
    pub table: Option<String>,
    /// One row of `table`: an object of its key's columns, an array of them in order, or one value.
    pub key: Option<Value>,
    pub ops: Vec<Op>,
    pub statuses: Vec<Status>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// For an export. Otherwise a record shows its first 100 rows.
    pub all_rows: bool,
}

#[derive(Clone, Copy)]
pub struct Slice {
    pub after: Option<Uuid>,
    pub ascending: bool,
    pub max: i32,
}

/// Stores `batch`, which is that range of a spool segment if one is given. Returns the offset up to
/// which the guard now has the segment; if the range did not start there, it stored nothing.
pub async fn record(
    guard: &Guard,
    span: Option<(Uuid, Range<u64>)>,
    batch: &Batch<'_>,
) -> Result<u64> {
    let (segment, range) = span.unzip();
    let range = range.unwrap_or_default();
    let (contents, payload) = batch.encode();
    let sql = "select basalt.record($1, $2, $3, $4, $5)";
    guard
        .call(
            sql,
            &[&segment, &range.start, &range.end, &contents, &payload],
        )
        .await
}

/// How much unindexed the run has read, or `None` if this agent has no such run.
pub async fn run_backlog(guard: &Guard, run: Uuid, batch_weight: u16) -> Result<Option<usize>> {
    guard
        .call(
            "select basalt.run_backlog($1, $2)",
            &[&run, &u32::from(batch_weight)],
        )
        .await
}

pub async fn index_versions(guard: &Guard, run: Uuid) -> Result<()> {
    guard
        .call_within(Duration::ZERO, "select basalt.index_versions($1)", &[&run])
        .await
}

/// Writes, holds and refusals are rows, and reads are lines in packs; this merges the two.
pub async fn changes(guard: &Guard, filter: &Filter, slice: Slice) -> Result<Vec<Change>> {
    #[derive(Deserialize)]
    struct Found {
        changes: Vec<Change>,
        reads: Vec<records::PackedRead>,
    }

    let sql = "select basalt.changes($1, $2, $3, $4)";
    let found: Found = guard
        .call(
            sql,
            &[&Json(filter), &slice.after, &slice.ascending, &slice.max],
        )
        .await?;
    let mut changes = found.changes;
    let rows = changes
        .iter_mut()
        .flat_map(|change| &mut change.row_changes);
    rows.for_each(RowChange::order_columns);
    changes.extend(found.reads.into_iter().map(Change::from));
    changes.sort_by_key(|change| change.change_id);
    if !slice.ascending {
        changes.reverse();
    }
    Ok(changes)
}

pub async fn runs(
    guard: &Guard,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    slice: Slice,
) -> Result<Vec<RunSummary>> {
    let sql = "select basalt.runs($1, $2, $3, $4, $5)";
    guard
        .call(
            sql,
            &[&start, &end, &slice.after, &slice.ascending, &slice.max],
        )
        .await
}

pub async fn run(guard: &Guard, id: Uuid) -> Result<Option<RunSummary>> {
    guard.call("select basalt.run($1)", &[&id]).await
}

#[derive(Deserialize)]
pub struct RunIntent {
    pub intent: Option<String>,
}

pub async fn run_intent(guard: &Guard, id: Uuid) -> Result<Option<RunIntent>> {
    guard.call("select basalt.run_intent($1)", &[&id]).await
}

pub async fn activity(guard: &Guard, since: Timestamp, bucket_seconds: i32) -> Result<Vec<Bucket>> {
    guard
        .call("select basalt.activity($1, $2)", &[&since, &bucket_seconds])
        .await
}

/// Counts the new records, so that summaries need not.
pub async fn tally(guard: &Guard) -> Result<()> {
    guard
        .call_within(Duration::ZERO, "select basalt.tally()", &[])
        .await
}

/// Removes a bounded share of what is past retention. True if there may be more.
pub async fn prune(guard: &Guard) -> Result<bool> {
    guard.call("select basalt.prune()", &[]).await
}

/// The last link of the hash chain over an agent's records.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    number: u64,
    hash: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SealReport {
    pub sealed_records: u64,
    pub faults: Vec<String>,
}

pub async fn seal(guard: &Guard, known: Option<&Head>) -> Result<Option<Head>> {
    guard
        .call_within(
            Duration::ZERO,
            "select basalt.seal($1)",
            &[&known.map(Json)],
        )
        .await
}

pub async fn verify_seals(guard: &Guard, known: Option<&Head>) -> Result<SealReport> {
    guard
        .call_within(
            Duration::ZERO,
            "select basalt.verify_seals($1)",
            &[&known.map(Json)],
        )
        .await
}
