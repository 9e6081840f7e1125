//! The record of a statement that was refused or failed.

use serde_json::json;
use uuid::Uuid;

use super::entry::{self, Kind};
use super::runs::Run;
use crate::pipeline::Agent;
use crate::pipeline::metrics::Outcome;
use crate::problem::{Code, Problem, Result};
use crate::rules::Op;

/// Keeps whole any statement that the wire would have taken.
const STATEMENT_BYTES: usize = 1 << 20;
const MESSAGE_BYTES: usize = 4096;

pub struct Refusal<'a> {
    pub change_id: Uuid,
    pub op: Op,
    pub intent: Option<&'a str>,
    pub statement: &'a str,
    pub params: &'a [Option<String>],
    pub tables: &'a [String],
}

/// Must return before the error leaves for the client.
pub async fn record_refusal(
    agent: &Agent,
    run: &Run,
    refusal: Refusal<'_>,
    problem: &Problem,
) -> Result<()> {
    // The contract keeps no record of the first, and the stored hold is the record of the second.
    if matches!(
        problem.code(),
        Code::IntentRequired | Code::ApprovalRequired
    ) {
        return Ok(());
    }
    let tables: Vec<_> = refusal
        .tables
        .iter()
        .map(|name| entry::storable(name))
        .collect();
    let record = json!({
        "id": refusal.change_id,
        "run_id": run.id,
        "op": refusal.op.as_str(),
        "intent": refusal.intent.map(|intent| entry::shortened(intent, MESSAGE_BYTES)),
        "statement": entry::shortened(refusal.statement, STATEMENT_BYTES),
        "params": entry::parameters(refusal.params),
        "tables": tables,
        "code": problem.code(),
        "reason": problem.cause().reason(),
        "message": entry::shortened(problem.message(), MESSAGE_BYTES),
    });
    let mut line = Vec::new();
    entry::write(&mut line, Kind::Refusal, run.id, &record, b"");
    run.keep(agent, line).await?;
    agent.metrics.count(Outcome::Refusal);
    Ok(())
}
