//! What an agent is told when Postgres turns down one of its statements.

use super::Agent;
use crate::problem::{Cause, Problem};
use crate::upstream::ServerError;

/// Postgres quotes a bad value whole, however long it is.
const MAX_PART_BYTES: usize = 1_000;
const WITHHELD: &str =
    "the text of this message is withheld, because it may quote values that this agent cannot read";

/// For the tools, where every error is a problem.
pub async fn problem(agent: &Agent, error: &ServerError) -> Problem {
    let error = match for_wire(agent, error.clone()).await {
        Ok(error) => error,
        Err(problem) => return problem,
    };
    let cause = match error.code() {
        "42501" => Cause::PermissionDenied,
        "42P01" | "42703" | "42883" | "42704" | "3F000" => Cause::ObjectNotFound,
        // A read that tried to write, by way of a function.
        "25006" => Cause::SqlError,
        _ => error.general_cause().unwrap_or(Cause::SqlError),
    };
    let lacks_type = matches!(error.code(), "42P08" | "42P18") && error.message().contains('$');
    let hint = error
        .field(b'H')
        .or(lacks_type.then_some("Give it a cast, such as $1::text"));
    let parts = [Some(error.message()), error.detail(), hint];
    let parts: Vec<_> = parts.into_iter().flatten().map(one_short_line).collect();
    Problem::new(cause)
        .saying(parts.join(". "))
        .with_sql_state(error.code())
}

fn one_short_line(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_PART_BYTES)];
    let line = kept.trim_end_matches('.').replace('\n', " ");
    if kept.len() < text.len() {
        line + "…"
    } else {
        line
    }
}

/// For the proxy port: the guard's errors become problems, and Postgres's own are passed on.
pub async fn for_wire(agent: &Agent, error: ServerError) -> Result<ServerError, Problem> {
    match error.guard_problem() {
        Some(problem) => Err(problem),
        None => Ok(notice(agent, error).await),
    }
}

/// Removes what may quote values that the agent cannot read. Postgres does that for the statement
/// itself, but cascades and SECURITY DEFINER functions have other rights, and a trigger sees every
/// column of its row.
pub async fn notice(agent: &Agent, mut report: ServerError) -> ServerError {
    // Only what is raised below the statement has a context.
    let Some(context) = report.field(b'W') else {
        return report;
    };
    let is_raised = report.field(b'R') == Some("exec_stmt_raise");
    let class = report.code().get(..2).unwrap_or_default();
    // Postgres's own messages in these classes name objects, never values.
    let message_is_safe =
        !is_raised && matches!(class, "23" | "25" | "40" | "42" | "53" | "55" | "57");
    let is_safe = message_is_safe && report.detail().is_none() && report.field(b'q').is_none()
        || (agent.guard)
            .call(
                include_str!("readable.sql"),
                &[
                    &report.field(b's'),
                    &report.field(b't'),
                    &context,
                    &is_raised,
                ],
            )
            .await
            .unwrap_or(false);
    if !is_safe {
        for kind in *b"DHWqp" {
            report.remove(kind);
        }
        if !message_is_safe {
            report.set(b'M', WITHHELD);
        }
    }
    report
}
