//! Applies an approved hold. The claim makes the gate demand the signed effect and spend the
//! approval, so whatever happens here, a hold applies as it was shown and at most once.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use serde::Serialize;
use uuid::Uuid;

use super::saved::Saved;
use super::{Hold, STAMP_SQL, Stamp, Statement, target_of};
use crate::guard::holds::Method;
use crate::pipeline::ledger::{self, Seen};
use crate::pipeline::metrics::Outcome;
use crate::pipeline::{Agent, failure};
use crate::problem::{Cause, Code, Problem, Result};
use crate::rules::{self, Mode, SearchPath};
use crate::upstream::{self, Connection, Json, Replies, ServerError, ToParam, frames, send};

/// Past this a write still applies, but the rows that it returns are dropped.
pub const MAX_ANSWER_BYTES: usize = 16 << 20;

/// Takes on, for one transaction, the settings of the session that was held.
const BORROW_SETTINGS: &str = "
    select pg_catalog.set_config(key, value, true) from pg_catalog.jsonb_each_text($1)
    where key in ('search_path', 'TimeZone', 'DateStyle', 'IntervalStyle')";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub change_id: Uuid,
    pub run_id: Uuid,
    pub op: String,
    pub rows: u64,
    /// The `DataRow` and `CommandComplete` frames that the write's client is owed.
    #[serde(skip)]
    pub answer: Bytes,
    /// The `RowDescription` of those rows, where one is known.
    #[serde(skip)]
    pub description: Option<Bytes>,
}

impl Applied {
    pub fn new(change_id: Uuid, run_id: Uuid, op: &str, rows: u64, replies: &[u8]) -> Self {
        let (mut answer, mut description) = (BytesMut::new(), None);
        for frame in frames::all(replies) {
            match frame.tag {
                b'T' => description = Some(Bytes::copy_from_slice(frame.body)),
                b'D' | b'C' => answer.extend_from_slice(frame.raw),
                _ => {}
            }
        }
        Self {
            change_id,
            run_id,
            op: op.to_owned(),
            rows,
            answer: answer.freeze(),
            description,
        }
    }
}

/// A statement that is ready to be run once more.
pub(super) struct Rerun {
    statement: Statement,
    checked: rules::Statement,
    run_id: Uuid,
    versions: String,
}

impl Rerun {
    pub async fn prepare(agent: &Agent, statement: Statement, run_id: Uuid) -> Result<Self> {
        let path = SearchPath::default();
        let checked = agent
            .checker
            .check(agent, &statement.sql, Mode::Wire, &path)
            .await;
        let checked = match <[_; 1]>::try_from(checked.map_err(|refused| refused.problem)?) {
            Ok([checked]) if matches!(checked.verdict.kind, rules::Kind::Write(_)) => checked,
            _ => {
                return Err(
                    Problem::new(Cause::NotAllowed).saying("the held statement is not one write")
                );
            }
        };
        let run = ledger::join_run(agent, run_id).await?;
        let versions = ledger::versions_for_write(agent, &run, &Seen::default()).await?;
        Ok(Self {
            statement,
            checked,
            run_id,
            versions,
        })
    }

    pub fn queue(&self, out: &mut BytesMut, change_id: Uuid, intent: &str, result_formats: &[i16]) {
        let stamp = Stamp {
            change_id,
            run_id: self.run_id,
            intent,
            op: self.checked.verdict.op().as_str(),
            statement: &self.statement,
            target: target_of(&self.checked),
            versions: &self.versions,
            alone: false,
        };
        send::statement(out, STAMP_SQL, &stamp.params());
        send::unnamed(
            out,
            self.checked.text(),
            &self.statement.params,
            result_formats,
        );
        send::describe(out, b'P', "");
        send::execute(out, "", 0);
    }
}

/// Applies and commits `hold` on an idle connection.
pub async fn apply(
    agent: &Agent,
    connection: &mut Connection,
    hold: &Hold,
    result_formats: &[i16],
) -> Result<Applied> {
    let saved = Saved::of(hold)?;
    match saved.statement()?.filter(|_| hold.method == Method::Rerun) {
        Some(statement) => {
            let rerun = Rerun::prepare(agent, statement, hold.run_id).await?;
            run_again(agent, connection, hold, &saved, &rerun, result_formats).await
        }
        None => write_again(agent, connection, hold, &saved).await,
    }
}

async fn run_again(
    agent: &Agent,
    connection: &mut Connection,
    hold: &Hold,
    saved: &Saved,
    rerun: &Rerun,
    result_formats: &[i16],
) -> Result<Applied> {
    let change_id = Uuid::now_v7();
    let settings = [Json(&saved.settings).to_param()];
    let out = &mut connection.link.output;
    send::statement(out, "select basalt.claim($1)", &[hold.id.to_param()]);
    send::statement(out, BORROW_SETTINGS, &settings);
    rerun.queue(out, change_id, &hold.intent, result_formats);
    let replies = finish(agent, connection, hold).await?;
    let written = replies.results.into_iter().next_back().unwrap_or_default();
    Ok(applied(hold, change_id, &written.to_frames()))
}

async fn write_again(
    agent: &Agent,
    connection: &mut Connection,
    hold: &Hold,
    saved: &Saved,
) -> Result<Applied> {
    let answer = saved.answer()?;
    send::statement(
        &mut connection.link.output,
        "call basalt.apply($1)",
        &[hold.id.to_param()],
    );
    finish(agent, connection, hold).await?;
    // It has committed, so failing to learn the guard's id for it is no error: the hold's leads there too.
    let change_id = agent
        .guard
        .hold(hold.id)
        .await
        .ok()
        .and_then(|hold| hold.change_id);
    Ok(applied(hold, change_id.unwrap_or(hold.id), &answer))
}

fn applied(hold: &Hold, change_id: Uuid, replies: &[u8]) -> Applied {
    Applied::new(change_id, hold.run_id, &hold.op, hold.rows, replies)
}

async fn finish(agent: &Agent, connection: &mut Connection, hold: &Hold) -> Result<Replies> {
    send::sync(&mut connection.link.output);
    let replies = connection.replies_within(MAX_ANSWER_BYTES).await;
    let replies = replies.map_err(|error| outcome_unknown(hold, &error))?;
    match &replies.error {
        Some(error) => Err(refusal(agent, hold, error).await),
        None => Ok(replies),
    }
}

fn outcome_unknown(hold: &Hold, error: &upstream::Error) -> Problem {
    let message = format!("the approved write may have been applied: {error}");
    hold.failure(Cause::OutcomeUnknown).saying(message)
}

async fn refusal(agent: &Agent, hold: &Hold, error: &ServerError) -> Problem {
    let problem = failure::problem(agent, error).await;
    let problem = match problem.code() {
        // The write passed these checks when it was held.
        Code::StaleRead | Code::RowLimitExceeded => problem.because(Cause::ApprovalRowsChanged),
        _ => problem,
    };
    let is_hopeless = matches!(
        problem.cause(),
        Cause::ApprovalRowsChanged | Cause::NoRowsNow
    ) || error.code().starts_with("23");
    if is_hopeless && let Err(problem) = agent.guard.abandon_hold(hold.id).await {
        return problem;
    }
    match problem.cause() {
        cause @ (Cause::ApprovalNotSigned | Cause::ApprovalPasskeyRevoked) => {
            hold.linked(agent, cause)
        }
        _ => hold.name_in(problem),
    }
}

/// Applies `hold` on a pooled connection. If that is lost, a second try is safe and tells what
/// became of the first.
pub async fn apply_for_tool(agent: &Agent, hold: &Hold) -> Result<Applied> {
    let applied = match apply_pooled(agent, hold).await {
        Err(unknown) if unknown.cause() == Cause::OutcomeUnknown => match apply_pooled(agent, hold)
            .await
        {
            Err(problem) if problem.cause() == Cause::ApprovalAlreadyUsed => {
                let change_id = agent
                    .guard
                    .hold(hold.id)
                    .await
                    .ok()
                    .and_then(|hold| hold.change_id);
                applied(hold, change_id.ok_or(unknown)?, &Saved::of(hold)?.answer()?)
            }
            Err(problem) if matches!(problem.code(), Code::Unavailable | Code::QueryTimeout) => {
                return Err(unknown);
            }
            second => second?,
        },
        first => first?,
    };
    agent.metrics.count(Outcome::Write);
    agent.metrics.rows_written(applied.rows);
    Ok(applied)
}

async fn apply_pooled(agent: &Agent, hold: &Hold) -> Result<Applied> {
    let mut lease = agent.pool.shared().await?;
    let applied = apply(agent, &mut lease, hold, &[]).await;
    lease.keep();
    applied
}

/// For a person who has just approved the hold.
pub async fn apply_by_id(agent: &Agent, id: Uuid) -> Result<Applied> {
    let hold = agent.guard.hold(id).await?;
    if !super::wait(agent, &hold, Duration::ZERO).await? {
        return Err(hold.linked(agent, Cause::ApprovalNotSigned));
    }
    apply_for_tool(agent, &hold).await
}
