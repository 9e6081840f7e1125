//! The `query` and `write` tools. Each takes one round trip and leaves no session state, so a
//! transaction pooler may stand between the engine and Postgres.

mod attempt;
mod params;
mod query;
mod write;

use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

pub use self::params::Types;
pub use self::query::{MAX_READ_ROWS, MAX_RESULT_BYTES, query};
pub use self::write::write;
use super::ledger::{self, Refusal, Run};
use super::values::{self, RowWriter};
use super::{Agent, failure};
use crate::problem::{Channel, Notice, Problem, Result};
use crate::rules::{self, Mode, Op, SearchPath};
use crate::upstream::{Column, ServerError};

/// One call of either tool, as the ledger will have it if it fails.
struct Call<'a> {
    agent: &'a Agent,
    run: &'a Run,
    change_id: Uuid,
    intent: Option<&'a str>,
    sql: &'a str,
    params: &'a [Value],
}

impl Call<'_> {
    async fn check(&self, mode: Mode) -> Result<rules::Statement> {
        let path = SearchPath::default();
        match self
            .agent
            .checker
            .check(self.agent, self.sql, mode, &path)
            .await
        {
            Ok(mut statements) => statements
                .pop()
                .ok_or_else(|| Problem::internal("the rules passed no statement")),
            Err(refused) => Err(self.record(refused.op, &[], refused.problem).await),
        }
    }

    /// Whether `error` came from what the rules added to the statement, because a table has changed.
    async fn was_outdated(&self, checked: &rules::Statement, error: &ServerError) -> Result<bool> {
        self.agent.pool.types.forget(checked);
        let may_be_ours = matches!(
            error.code(),
            "42703" | "42P01" | "42501" | "42809" | "42803"
        );
        Ok(may_be_ours
            && checked.is_rewritten()
            && self
                .agent
                .checker
                .is_outdated(self.agent, &checked.verdict)
                .await?)
    }

    async fn fail(&self, checked: &rules::Statement, problem: Problem) -> Problem {
        self.record(checked.verdict.op(), &checked.verdict.table_names, problem)
            .await
    }

    async fn fail_on(&self, checked: &rules::Statement, error: &ServerError) -> Problem {
        self.fail(checked, failure::problem(self.agent, error).await)
            .await
    }

    async fn record(&self, op: Op, tables: &[String], problem: Problem) -> Problem {
        let params = params::untyped(self.params);
        let refusal = Refusal {
            change_id: self.change_id,
            op,
            intent: self.intent,
            statement: self.sql,
            params: &values::readable(&params),
            tables,
        };
        let recorded = ledger::record_refusal(self.agent, self.run, refusal, &problem).await;
        recorded.err().unwrap_or(problem)
    }

    async fn warnings(&self, checked: &rules::Statement, rows: u64) -> Vec<Notice> {
        if rows > 0 || !checked.verdict.has_row_security() {
            return Vec::new();
        }
        self.agent
            .checker
            .rls_warnings(self.agent, &checked.verdict, Channel::Tool)
            .await
    }
}

async fn row_writer(agent: &Agent, columns: &[Column]) -> Result<RowWriter> {
    let type_oids: Vec<_> = columns.iter().map(|column| column.type_oid).collect();
    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
    let shapes = agent.pool.types.shapes.of(&agent.guard, &type_oids).await?;
    Ok(RowWriter::new(&names, &shapes))
}

fn push_json(out: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(out, value).map_err(Problem::internal)
}

/// Closes an object that has been begun in `out` with the fields of `rest`.
fn close_with(mut out: Vec<u8>, rest: &impl Serialize) -> Result<String> {
    let seam = out.len();
    push_json(&mut out, rest)?;
    out[seam] = if seam == 0 { b'{' } else { b',' };
    String::from_utf8(out).map_err(Problem::internal)
}
