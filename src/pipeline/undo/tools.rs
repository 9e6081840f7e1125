//! Undo as an agent drives it: `preview_revert`, `request_revert`, `revert_plan` and
//! `apply_revert_batch`.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::revert::facts;
use super::scope::{ScopeArgs, in_scope};
use super::{Line, Progress, Revert, Review, Status};
use crate::guard::undo::{LinePage, ScopeKind, Undos};
use crate::pipeline::signing::{self, Purpose};
use crate::pipeline::{Agent, argument, ledger, page};
use crate::problem::{Advice, Cause, Channel, Fact, Problem, Result, Situation, command};

const PREVIEW_TIME_LIMIT: Duration = Duration::from_secs(30);
const PREPARE_TIME_LIMIT: Duration = Duration::from_secs(100);
const DEFAULT_WAIT_SECONDS: u64 = 90;
const MAX_WAIT_SECONDS: u64 = 110;
const MAX_BATCH_LINES: usize = 200;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PreviewArgs {
    change_id: Option<String>,
    run_id: Option<String>,
    task_id: Option<String>,
    runs: Option<Vec<String>>,
    tables: Option<Vec<String>>,
    limit: Option<i64>,
    cursor: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    scope: ScopeKind,
    scope_id: Uuid,
    rows: u64,
    skipped: u64,
    command: String,
    #[serde(flatten)]
    page: page::Page<Line>,
    #[serde(flatten)]
    advice: Advice,
}

pub async fn preview(agent: &Agent, args: PreviewArgs) -> Result<Preview> {
    let PreviewArgs {
        change_id,
        run_id,
        task_id,
        runs,
        tables,
        limit,
        cursor,
    } = args;
    let work = ScopeArgs {
        change_id,
        run_id,
        task_id,
        runs,
        tables,
    }
    .select()?;
    // A cursor is a line and the digest of the plan that the line was in.
    let cursor = cursor
        .as_deref()
        .map(|cursor| cursor.split_once('.').ok_or_else(bad_cursor))
        .transpose()?;
    let page = line_page(cursor.map(|(line, _)| line), limit, false)?;

    ledger::deliver(agent).await?;
    let review = match undos(agent, PREVIEW_TIME_LIMIT)
        .preview::<Review>(&work, page)
        .await
    {
        Err(problem) if cursor.is_some() && problem.code() == Cause::ReadsOnly.code() => {
            Err(Cause::StaleCursor.into())
        }
        Ok(review) if cursor.is_some_and(|(_, digest)| digest != review.digest) => {
            Err(Cause::StaleCursor.into())
        }
        other => other.map_err(|problem| in_scope(problem, work.kind, work.id)),
    }?;

    let facts = facts(work.kind, work.id, &review.headline);
    Ok(Preview {
        scope: work.kind,
        scope_id: work.id,
        rows: review.rows,
        skipped: review.skipped,
        command: command::revert(&agent.name, work.kind.into(), work.id),
        advice: Situation::RevertPreviewed.advice(&facts, &agent.audience(Channel::Tool)),
        page: page::Page {
            next_cursor: review
                .next_line
                .map(|line| format!("{line}.{}", review.digest)),
            items: review.items,
        },
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RequestArgs {
    change_id: Option<String>,
    run_id: Option<String>,
    task_id: Option<String>,
    runs: Option<Vec<String>>,
    tables: Option<Vec<String>>,
    intent: Option<String>,
    revert_id: Option<String>,
    wait_for_signature: Option<u64>,
    reissue_link: Option<bool>,
    signature: Option<String>,
}

/// What the wait form does before it reports.
enum Follow {
    Wait(Duration),
    ReissueLink,
    Deliver(String),
}

pub async fn request(agent: &Agent, args: RequestArgs) -> Result<Revert> {
    let RequestArgs {
        change_id,
        run_id,
        task_id,
        runs,
        tables,
        ..
    } = args;
    let scope = ScopeArgs {
        change_id,
        run_id,
        task_id,
        runs,
        tables,
    };
    let follow = (
        args.wait_for_signature,
        args.reissue_link.unwrap_or_default(),
        args.signature,
    );
    match (args.revert_id, args.intent) {
        (Some(id), None) if scope == ScopeArgs::default() => {
            follow_up(agent, argument::id("revertId", &id)?, Follow::new(follow)?).await
        }
        (Some(_), _) => Err(Problem::invalid(
            "revertId goes with no scope, filter or intent",
        )),
        (None, _) if follow != (None, false, None) => Err(Problem::invalid(
            "waitForSignature, reissueLink and signature go only with revertId",
        )),
        (None, Some(intent)) if !intent.trim().is_empty() => prepare(agent, scope, &intent).await,
        (None, _) => Err(Problem::invalid(
            "give a scope and an intent to ask for an undo, or revertId to wait for one",
        )),
    }
}

impl Follow {
    fn new(arguments: (Option<u64>, bool, Option<String>)) -> Result<Self> {
        match arguments {
            (Some(seconds), ..) if seconds > MAX_WAIT_SECONDS => Err(Problem::invalid(format!(
                "waitForSignature must be from 0 to {MAX_WAIT_SECONDS}"
            ))),
            (None, true, None) => Ok(Self::ReissueLink),
            (_, true, _) => Err(Problem::invalid(
                "reissueLink goes with neither waitForSignature nor signature",
            )),
            (_, false, Some(code)) => Ok(Self::Deliver(code)),
            (seconds, false, None) => Ok(Self::Wait(Duration::from_secs(
                seconds.unwrap_or(DEFAULT_WAIT_SECONDS),
            ))),
        }
    }
}

async fn prepare(agent: &Agent, scope: ScopeArgs, intent: &str) -> Result<Revert> {
    let (work, intent) = (scope.select()?, argument::intent(intent)?);
    ledger::deliver(agent).await?;
    let revert = undos(agent, PREPARE_TIME_LIMIT)
        .prepare::<Revert>(&work, intent)
        .await;
    Ok(revert
        .map_err(|problem| in_scope(problem, work.kind, work.id))?
        .advised(agent, false))
}

async fn follow_up(agent: &Agent, id: Uuid, follow: Follow) -> Result<Revert> {
    let undos = undos(agent, PREPARE_TIME_LIMIT);
    let mut revert: Revert = undos.summary(id).await?;
    let waits = matches!(follow, Follow::Wait(_));
    revert = match follow {
        Follow::Deliver(code) if !matches!(revert.status, Status::Applied | Status::Applying) => {
            let delivered = signing::redeem_code(agent, id, Purpose::Undo, &code).await;
            delivered.map_err(|problem| explain(agent, &revert, problem))?;
            undos.summary(id).await?
        }
        Follow::Wait(limit) if revert.status == Status::Pending && !limit.is_zero() => {
            signing::wait(agent, id, Purpose::Undo, limit).await?;
            undos.summary(id).await?
        }
        Follow::ReissueLink if revert.status == Status::Pending => {
            if !agent.site.pages_served {
                return Err(revert.explain(Cause::PagesOff.into()));
            }
            undos
                .reissue_link(id)
                .await
                .map_err(|problem| revert.explain(problem))?
        }
        _ => revert,
    };
    Ok(revert.applied_if_small(undos).await?.advised(agent, waits))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PlanArgs {
    revert_id: String,
    pending: Option<bool>,
    limit: Option<i64>,
    cursor: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    revert_id: Uuid,
    status: Status,
    scope: ScopeKind,
    scope_id: Uuid,
    #[serde(flatten)]
    totals: Progress,
    expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    apply_by: Option<Timestamp>,
    max_batch: usize,
    #[serde(flatten)]
    page: page::Page<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revert_url: Option<String>,
    #[serde(flatten)]
    advice: Advice,
}

/// How one line of a large undo stands.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    line: u32,
    #[serde(rename = "outcome")]
    state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conflict: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sql_state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<Line>,
}

impl From<Line> for Outcome {
    fn from(mut line: Line) -> Self {
        Self {
            line: line.number,
            state: line.outcome.take(),
            batch: line.batch.take(),
            conflict: line.conflict.clone(),
            sql_state: line.sql_state.clone(),
            plan: Some(line),
        }
    }
}

pub async fn plan(agent: &Agent, args: PlanArgs) -> Result<Plan> {
    let id = argument::id("revertId", &args.revert_id)?;
    let page = line_page(
        args.cursor.as_deref(),
        args.limit,
        args.pending.unwrap_or_default(),
    )?;
    let undos = undos(agent, PREPARE_TIME_LIMIT);
    let revert = undos.summary::<Revert>(id).await?.advised(agent, false);
    let review: Review = undos.review(id, None, page).await?;
    let unstarted = Progress {
        lines: review.lines,
        restored: 0,
        skipped: review.skipped,
        pending: review.rows,
    };
    let applied = Progress {
        restored: review.rows,
        pending: 0,
        ..unstarted
    };
    Ok(Plan {
        revert_id: id,
        status: revert.status,
        scope: revert.scope,
        scope_id: revert.scope_id,
        totals: review
            .progress
            .unwrap_or(if review.status == Status::Applied {
                applied
            } else {
                unstarted
            }),
        expires_at: revert.expires_at,
        apply_by: revert.apply_by,
        max_batch: MAX_BATCH_LINES,
        page: page::Page {
            next_cursor: review.next_line.map(|line| line.to_string()),
            items: review.items.into_iter().map(Outcome::from).collect(),
        },
        revert_url: revert.url,
        advice: revert.advice,
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BatchArgs {
    revert_id: String,
    lines: Vec<i32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Batch {
    revert_id: Uuid,
    #[serde(rename = "batch")]
    number: u32,
    status: Status,
    restored: u64,
    skipped: u64,
    pending: u64,
    items: Vec<Outcome>,
}

pub async fn apply_batch(agent: &Agent, args: BatchArgs) -> Result<Batch> {
    let id = argument::id("revertId", &args.revert_id)?;
    if !(1..=MAX_BATCH_LINES).contains(&args.lines.len()) {
        return Err(Problem::invalid(format!(
            "lines must have 1 to {MAX_BATCH_LINES} entries"
        )));
    }
    let undos = undos(agent, PREPARE_TIME_LIMIT);
    match undos.apply_lines(id, &args.lines).await {
        // This tool has no NOT_FOUND, and an unknown id must read like another agent's.
        Err(problem) if problem.cause() == Cause::RevertNotFound => {
            Err(problem.because(Cause::RevertNotThisAgent))
        }
        Err(problem) => match undos.summary(id).await {
            Ok(revert) => Err(explain(agent, &revert, problem)),
            Err(_) => Err(problem),
        },
        applied => applied,
    }
}

/// With the link, for errors that ask the person to sign.
fn explain(agent: &Agent, revert: &Revert, problem: Problem) -> Problem {
    let problem = revert.explain(problem);
    match revert.agents_link(agent) {
        Some(url) => problem.with(Fact::Url, url),
        None => problem,
    }
}

fn line_page(after_line: Option<&str>, limit: Option<i64>, pending_only: bool) -> Result<LinePage> {
    let after_line = after_line
        .map_or(Ok(0), str::parse::<i32>)
        .ok()
        .and_then(|line| u32::try_from(line).ok());
    Ok(LinePage {
        after_line: after_line.ok_or_else(bad_cursor)?,
        limit: page::limit(limit)?.unsigned_abs(),
        pending_only,
    })
}

fn bad_cursor() -> Problem {
    Problem::invalid("cursor is not the nextCursor of an earlier page")
}

fn undos(agent: &Agent, time_limit: Duration) -> Undos<'_> {
    Undos {
        guard: &agent.guard,
        time_limit,
    }
}
