//! One INSERT, UPDATE or DELETE: applied at once, or held, awaited and applied.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::attempt::{Sent, send_current};
use super::{Call, close_with, params, row_writer};
use crate::pipeline::holds::{self, Applied, Hold, Source};
use crate::pipeline::signing::{self, Purpose};
use crate::pipeline::values;
use crate::pipeline::{Agent, argument, ledger};
use crate::problem::{Cause, Notice, Problem, Result};
use crate::rules::{self, Mode};
use crate::upstream::{self, frames};

const DEFAULT_WAIT_SECONDS: u64 = 90;
const MAX_WAIT_SECONDS: u64 = 110;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WriteArgs {
    pub sql: String,
    /// Optional here, so that leaving it out is `INTENT_REQUIRED`.
    pub intent: Option<String>,
    pub params: Option<Vec<Value>>,
    pub run_id: Option<String>,
    pub approval_id: Option<String>,
    pub approval: Option<String>,
    pub wait_for_approval: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    #[serde(flatten)]
    applied: &'a Applied,
    duration_ms: u128,
    status: &'static str,
    /// The write is done, but the rows of its RETURNING clause were too large or were lost.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    returning_omitted: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Notice>,
}

/// The result, as JSON text.
pub async fn write(agent: &Agent, args: WriteArgs) -> Result<String> {
    let intent = argument::intent(args.intent.as_deref().unwrap_or_default())?;
    let run_id = args
        .run_id
        .as_deref()
        .map(|id| argument::id("runId", id))
        .transpose()?;
    let approval_id = args
        .approval_id
        .as_deref()
        .map(|id| argument::id("approvalId", id))
        .transpose()?;
    let patience = patience(&args)?;
    let approved = match approval_id {
        Some(id) => Some(named_hold(agent, id, args.approval.is_some()).await?),
        None => None,
    };
    let run = match run_id.or(approved.as_ref().map(|hold| hold.run_id)) {
        Some(id) => ledger::join_run(agent, id).await?,
        None => ledger::open_run(agent, Some(intent)),
    };
    let call = Call {
        agent,
        run: &run,
        change_id: Uuid::now_v7(),
        intent: Some(intent),
        sql: &args.sql,
        params: args.params.as_deref().unwrap_or_default(),
    };
    let mut checked = call.check(Mode::Write).await?;
    let started = Instant::now();
    let sent = match approved {
        Some(hold) => Box::pin(present(&call, &checked, hold, args.approval.as_deref())).await,
        None => send_current(&call, &mut checked, Source::Tool(run_id)).await,
    };
    let outcome = match sent {
        Ok(Sent::Applied(applied)) => Ok((applied, started)),
        Ok(Sent::Held(hold)) => {
            Box::pin(apply_once_signed(
                agent,
                &hold,
                patience,
                approval_id.is_some(),
            ))
            .await
        }
        Ok(Sent::Failed(error)) => return Err(call.fail_on(&checked, &error).await),
        Err(problem) => Err(problem),
    };
    match outcome {
        Ok((applied, started)) => render(&call, &checked, &applied, started).await,
        // Not a refusal: the ledger may hold this very change.
        Err(problem) if problem.cause() == Cause::OutcomeUnknown => Err(problem),
        Err(problem) => Err(call.fail(&checked, problem).await),
    }
}

/// A signature shows that the hold exists somewhere. Whether it does is still not told.
async fn named_hold(agent: &Agent, id: Uuid, is_signed: bool) -> Result<Hold> {
    holds::load(agent, id)
        .await
        .map_err(|problem| match problem.cause() {
            Cause::ApprovalNotFound if is_signed => problem.because(Cause::ApprovalNotThisAgent),
            _ => problem,
        })
}

fn patience(args: &WriteArgs) -> Result<Duration> {
    if args.approval.is_some() && args.approval_id.is_none() {
        return Err(Problem::invalid("approval needs approvalId"));
    }
    let default = if args.approval_id.is_some() {
        DEFAULT_WAIT_SECONDS
    } else {
        0
    };
    match args.wait_for_approval.unwrap_or(default) {
        seconds @ ..=MAX_WAIT_SECONDS => Ok(Duration::from_secs(seconds)),
        _ => Err(Problem::invalid(format!(
            "waitForApproval must be from 0 to {MAX_WAIT_SECONDS}"
        ))),
    }
}

/// The call names a hold: it must be the write that was held.
async fn present(
    call: &Call<'_>,
    checked: &rules::Statement,
    mut hold: Hold,
    code: Option<&str>,
) -> Result<Sent> {
    if hold.run_id != call.run.id || !is_held_statement(call, checked, &hold).await? {
        return Err(hold.failure(Cause::ApprovalDifferentWrite));
    }
    if let Some(code) = code {
        let redeemed = signing::redeem_code(call.agent, hold.id, Purpose::Hold, code).await;
        hold.request = redeemed.map_err(|problem| match problem.cause() {
            cause @ (Cause::ApprovalBadSignature | Cause::ApprovalPasskeyRevoked) => {
                hold.linked(call.agent, cause)
            }
            _ => problem,
        })?;
    }
    Ok(Sent::Held(hold.into()))
}

/// Parameters may be given as at first, or in the text form that `list_pending` shows.
async fn is_held_statement(
    call: &Call<'_>,
    checked: &rules::Statement,
    hold: &Hold,
) -> Result<bool> {
    if hold.statement.as_deref().map(str::trim) != Some(call.sql.trim()) {
        return Ok(false);
    }
    let stored = hold
        .params
        .as_ref()
        .and_then(Value::as_array)
        .map_or(&[][..], Vec::as_slice);
    let are_held = |params: &[upstream::Param]| {
        values::readable(params)
            .iter()
            .map(Option::as_deref)
            .eq(stored.iter().map(Value::as_str))
    };
    let plain = params::untyped(call.params);
    if plain.len() != stored.len() || are_held(&plain) {
        return Ok(plain.len() == stored.len());
    }
    let mut lease = call.agent.pool.shared().await?;
    let typed = params::bind(call.agent, &mut lease, checked, call.params).await;
    lease.keep();
    Ok(are_held(&typed?))
}

/// Also returns when the wait ended, which is when the write's duration starts.
async fn apply_once_signed(
    agent: &Agent,
    hold: &Hold,
    patience: Duration,
    was_named: bool,
) -> Result<(Applied, Instant)> {
    // With no key nobody can sign, and the person needs to hear that now.
    let patience = if hold.request.has_key {
        patience
    } else {
        Duration::ZERO
    };
    if holds::wait(agent, hold, patience).await? {
        let started = Instant::now();
        Ok((holds::apply_for_tool(agent, hold).await?, started))
    } else if was_named && patience.is_zero() && hold.request.has_key {
        Err(hold.linked(agent, Cause::ApprovalNotSigned))
    } else {
        Err(hold.problem(agent, !patience.is_zero()))
    }
}

async fn render(
    call: &Call<'_>,
    checked: &rules::Statement,
    applied: &Applied,
    started: Instant,
) -> Result<String> {
    let duration_ms = started.elapsed().as_millis();
    let returns = matches!(&checked.verdict.kind, rules::Kind::Write(write) if write.returning);
    // The write has committed, so nothing from here on may turn it into an error.
    let returning = if returns {
        returning(call.agent, applied).await
    } else {
        None
    };
    let summary = Summary {
        applied,
        duration_ms,
        status: "APPLIED",
        returning_omitted: returns && returning.is_none(),
        warnings: call.warnings(checked, applied.rows).await,
    };
    close_with(returning.unwrap_or_default(), &summary)
}

/// The start of the result, up to the end of its `returning` field.
async fn returning(agent: &Agent, applied: &Applied) -> Option<Vec<u8>> {
    let columns = frames::columns(applied.description.as_deref()?).ok()?;
    let writer = row_writer(agent, &columns).await.ok()?;
    let mut json = br#"{"returning":["#.to_vec();
    for (index, frame) in frames::all(&applied.answer)
        .filter(|frame| frame.tag == b'D')
        .enumerate()
    {
        if index > 0 {
            json.push(b',');
        }
        writer.write(&mut json, &mut frames::row(frame.body).ok()?);
    }
    json.push(b']');
    Some(json)
}
