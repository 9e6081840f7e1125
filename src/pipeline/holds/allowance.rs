//! One signature for a big job: a run, some tables and a number of rows.

use std::time::Duration;

use serde_json::Value;
use uuid::Uuid;

use super::Allowance;
use crate::pipeline::Agent;
use crate::pipeline::signing::{self, Purpose, Status};
use crate::problem::{Cause, Problem, Result};

/// The longest that a job may wait for its signature and then work. Ending the job ends it sooner.
const LIFETIME: Duration = Duration::from_hours(24);

/// No `tables` means all that the agent can change.
pub async fn request_allowance(
    agent: &Agent,
    run_id: Uuid,
    intent: &str,
    max_rows: u32,
    tables: Option<&[String]>,
) -> Result<Allowance> {
    let max_rows = i32::try_from(max_rows)
        .map_err(|_| Problem::invalid(format!("an allowance covers at most {} rows", i32::MAX)))?;
    agent
        .guard
        .request_allowance(run_id, intent, max_rows, tables, LIFETIME)
        .await
}

/// Returns once a person has signed. From then on the run's writes draw on it by themselves.
pub async fn await_allowance(agent: &Agent, allowance: &Allowance) -> Result<()> {
    let request = signing::wait(agent, allowance.request.id, Purpose::Allowance, LIFETIME).await?;
    match request.status {
        Status::Signed => Ok(()),
        Status::Rejected => Err(super::rejection(Cause::ApprovalRejected.into(), &request)),
        _ => Err(Cause::ApprovalExpired.into()),
    }
}

pub async fn end_allowance(agent: &Agent, allowance: &Allowance) -> Result<()> {
    agent.guard.end_allowance(allowance.request.id).await
}

pub async fn review_allowance(agent: &Agent, id: Uuid) -> Result<Value> {
    agent.guard.allowance_for_review(id).await
}
