//! What the ledger says has happened. Every query first delivers what is spooled.

use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use super::delivery::deliver;
use super::runs::{join_run, no_such_run};
use crate::guard::ledger::{self as guard, Bucket, Change, RunSummary};
use crate::pipeline::page::{Page, Paging};
use crate::pipeline::{Agent, argument};
use crate::problem::{Problem, Result};

pub use crate::guard::ledger::Filter;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunHistory {
    pub run_id: String,
    pub limit: Option<i64>,
    pub cursor: Option<String>,
    pub sort: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListRuns {
    pub start_time: Option<String>,
    pub end_time: Option<String>,
    pub limit: Option<i64>,
    pub cursor: Option<String>,
    pub sort: Option<String>,
}

pub async fn run_history(agent: &Agent, args: RunHistory) -> Result<Page<Change>> {
    let paging = Paging::new(args.limit, args.cursor.as_deref(), args.sort.as_deref())?;
    let run = join_run(agent, argument::id("runId", &args.run_id)?).await?;
    let filter = Filter {
        run_id: Some(run.id),
        ..Filter::default()
    };
    changes(agent, &filter, paging).await
}

pub async fn changes(agent: &Agent, filter: &Filter, paging: Paging) -> Result<Page<Change>> {
    if filter.key.is_some() && filter.table.is_none() {
        return Err(Problem::invalid("a search by key needs a table"));
    }
    deliver(agent).await?;
    let found = guard::changes(&agent.guard, filter, slice(paging)).await?;
    Ok(paging.page(found, |change| change.change_id))
}

pub async fn list_runs(agent: &Agent, args: ListRuns) -> Result<Page<RunSummary>> {
    let paging = Paging::new(args.limit, args.cursor.as_deref(), args.sort.as_deref())?;
    let start = time("startTime", args.start_time.as_deref())?;
    let end = time("endTime", args.end_time.as_deref())?;
    if start.zip(end).is_some_and(|(start, end)| end <= start) {
        return Err(Problem::invalid("endTime must be after startTime"));
    }
    deliver(agent).await?;
    let found = guard::runs(&agent.guard, start, end, slice(paging)).await?;
    Ok(paging.page(found, |run| run.run_id))
}

pub async fn run(agent: &Agent, id: Uuid) -> Result<RunSummary> {
    deliver(agent).await?;
    guard::run(&agent.guard, id)
        .await?
        .ok_or_else(|| no_such_run(id))
}

pub async fn run_intent(agent: &Agent, id: Uuid) -> Result<Option<String>> {
    deliver(agent).await?;
    let found = guard::run_intent(&agent.guard, id).await?;
    Ok(found.ok_or_else(|| no_such_run(id))?.intent)
}

/// Counts for each stretch of `bucket_seconds`, taken as whole minutes, in which something happened.
pub async fn activity(agent: &Agent, since: Timestamp, bucket_seconds: i32) -> Result<Vec<Bucket>> {
    deliver(agent).await?;
    guard::activity(&agent.guard, since, bucket_seconds).await
}

fn slice(paging: Paging) -> guard::Slice {
    guard::Slice {
        after: paging.after,
        ascending: paging.ascending,
        max: paging.fetch(),
    }
}

fn time(name: &str, text: Option<&str>) -> Result<Option<Timestamp>> {
    let invalid = |_| {
        Problem::invalid(format!(
            "{name} must be an RFC 3339 time, such as 2031-05-04T09:30:00Z"
        ))
    };
    text.map(str::parse).transpose().map_err(invalid)
}
