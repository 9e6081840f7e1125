//! One SELECT, with its result written as JSON straight from the frames.

use std::sync::Arc;

use bytes::Buf;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Call, close_with, params, push_json, row_writer};
use crate::pipeline::ledger::{self, Read, Run, Seen};
use crate::pipeline::values::{self, RowWriter};
use crate::pipeline::{Agent, argument};
use crate::problem::{Cause, Fact, Notice, Problem, Result};
use crate::rules::{self, Mode, Tracked};
use crate::upstream::frames::{self, HEADER_BYTES};
use crate::upstream::{self, Connection, ServerError, send};

pub const MAX_READ_ROWS: u64 = 1_000;
pub const MAX_RESULT_BYTES: usize = 16 << 20;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QueryArgs {
    pub sql: String,
    pub params: Option<Vec<Value>>,
    pub run_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    row_count: u64,
    change_id: Uuid,
    duration_ms: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Notice>,
}

/// A result as far as it has arrived.
struct Answer {
    json: Vec<u8>,
    rows: u64,
    read: Read,
}

enum Failed {
    Statement(ServerError),
    OldPlan(ServerError),
    Connection(upstream::Error),
    Problem(Problem),
}

impl From<Problem> for Failed {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<upstream::Error> for Failed {
    fn from(error: upstream::Error) -> Self {
        match error {
            upstream::Error::Frame(_) => Self::Problem(error.into()),
            _ => Self::Connection(error),
        }
    }
}

/// The result, as JSON text.
pub async fn query(agent: &Agent, args: QueryArgs) -> Result<String> {
    let run = match &args.run_id {
        Some(id) => ledger::join_run(agent, argument::id("runId", id)?).await?,
        None => ledger::no_run(agent),
    };
    let call = Call {
        agent,
        run: &run,
        change_id: Uuid::now_v7(),
        intent: None,
        sql: &args.sql,
        params: args.params.as_deref().unwrap_or_default(),
    };
    // A read is safe to send again after a lost connection or a change of the schema.
    let mut may_retry = true;
    let (checked, mut answer) = loop {
        let checked = call.check(Mode::Query).await?;
        match fetch(&call, &run, &checked).await {
            Ok(answer) => break (checked, answer),
            Err(Failed::Statement(error))
                if may_retry && call.was_outdated(&checked, &error).await? => {}
            Err(Failed::Connection(_) | Failed::OldPlan(_)) if may_retry => {}
            Err(Failed::Statement(error) | Failed::OldPlan(error)) => {
                return Err(call.fail_on(&checked, &error).await);
            }
            Err(Failed::Connection(error)) => return Err(error.into()),
            Err(Failed::Problem(problem)) => return Err(call.fail(&checked, problem).await),
        }
        may_retry = false;
    };
    answer.json.push(b']');
    let recorded = answer
        .read
        .finish(agent, &mut Seen::default(), answer.rows)
        .await?;
    let summary = Summary {
        row_count: answer.rows,
        change_id: recorded.change_id,
        duration_ms: recorded.duration_ms,
        warnings: call.warnings(&checked, answer.rows).await,
    };
    close_with(answer.json, &summary)
}

async fn fetch(
    call: &Call<'_>,
    run: &Arc<Run>,
    checked: &rules::Statement,
) -> Result<Answer, Failed> {
    let mut lease = call.agent.pool.shared().await?;
    let fetched = exchange(call, run, checked, &mut lease).await;
    // One that was left in the middle of its rows is cancelled and closed.
    lease.keep();
    fetched
}

async fn exchange(
    call: &Call<'_>,
    run: &Arc<Run>,
    checked: &rules::Statement,
    connection: &mut Connection,
) -> Result<Answer, Failed> {
    let params = params::bind(call.agent, connection, checked, call.params).await?;
    let read = Read::new(
        run.clone(),
        call.sql.into(),
        checked.verdict.table_names.clone(),
        values::readable(&params),
    );
    let mut answer = Answer {
        json: Vec::with_capacity(512),
        rows: 0,
        read,
    };
    connection
        .keep_statements_of(checked.verdict.generation())
        .await?;
    connection.send_kept("begin read only", &[]);
    let was_prepared = if has_string_literal(call.sql) {
        send::unnamed(&mut connection.link.output, checked.text(), &params, &[]);
        false
    } else {
        connection.bind_kept(checked.text(), &params)
    };
    send::describe(&mut connection.link.output, b'P', "");
    // No row limit, as that would forbid parallel plans.
    send::execute(&mut connection.link.output, "", 0);
    connection.send_kept("commit", &[]);
    send::sync(&mut connection.link.output);
    connection.status = Connection::BUSY;
    let mut error = None;
    loop {
        let message = connection.next().await?;
        match message.tag {
            b'T' => {
                let mut columns = frames::columns(message.body()).map_err(upstream::Error::from)?;
                columns.truncate(
                    columns
                        .len()
                        .saturating_sub(checked.verdict.hidden_columns()),
                );
                let writer = row_writer(call.agent, &columns).await?;
                answer.json.extend_from_slice(br#"{"columns":"#);
                push_json(&mut answer.json, &writer.names)?;
                answer.json.extend_from_slice(br#","rows":["#);
                answer
                    .take_rows(connection, &writer, &checked.verdict.tracked)
                    .await?;
            }
            b'E' => error = Some(ServerError::parse(message.body())),
            b'Z' => {
                return match error {
                    None => Ok(answer),
                    Some(error)
                        if was_prepared && is_from_old_plan(call, checked, &error).await? =>
                    {
                        Err(Failed::OldPlan(error))
                    }
                    Some(error) => Err(Failed::Statement(error)),
                };
            }
            _ => {}
        }
    }
}

/// A prepared statement would keep the time at which `'now'` or `'today'` was first read.
fn has_string_literal(sql: &str) -> bool {
    let mut after_dollars = sql.split('$').skip(1);
    sql.contains('\'') || after_dollars.any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// A prepared statement keeps the types of its parameters and its result through a migration.
async fn is_from_old_plan(
    call: &Call<'_>,
    checked: &rules::Statement,
    error: &ServerError,
) -> Result<bool> {
    let is_about_types = ["0A", "22", "42"]
        .iter()
        .any(|class| error.code().starts_with(class));
    Ok(is_about_types
        && call
            .agent
            .checker
            .is_outdated(call.agent, &checked.verdict)
            .await?)
}

impl Answer {
    /// Returns at the frame that ends the rows, and leaves it unread.
    async fn take_rows(
        &mut self,
        connection: &mut Connection,
        writer: &RowWriter,
        tracked: &[Tracked],
    ) -> Result<(), Failed> {
        let link = &mut connection.link;
        loop {
            let (tag, bytes) = link.wait_for_frame_within(MAX_RESULT_BYTES).await?;
            match tag {
                b'D' => self.push_row(&link.input[HEADER_BYTES..bytes], writer, tracked)?,
                b'C' | b'E' => return Ok(()),
                _ => {}
            }
            link.input.advance(bytes);
        }
    }

    fn push_row(&mut self, body: &[u8], writer: &RowWriter, tracked: &[Tracked]) -> Result<()> {
        if self.rows == MAX_READ_ROWS {
            let message = format!("the result has more than {MAX_READ_ROWS} rows");
            return Err(Problem::new(Cause::ReadRowLimit)
                .saying(message)
                .with(Fact::Limit, MAX_READ_ROWS));
        }
        if self.rows > 0 {
            self.json.push(b',');
        }
        self.rows += 1;
        let mut values = frames::row(body).map_err(upstream::Error::from)?;
        writer.write(&mut self.json, &mut values);
        if self.json.len() > MAX_RESULT_BYTES {
            let message = format!("the result is larger than {} MiB", MAX_RESULT_BYTES >> 20);
            return Err(Problem::new(Cause::SizeLimit).saying(message));
        }
        for table in tracked {
            if let Some(xmin) = values.next().flatten() {
                let key = values.clone().take(table.key_columns).flatten();
                self.read.saw(table.table, xmin, key);
            }
            values.by_ref().take(table.key_columns).for_each(drop);
        }
        Ok(())
    }
}
