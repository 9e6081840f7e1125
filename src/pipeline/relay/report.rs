//! Errors and notices of our own, in the protocol's form.

use std::time::Duration;

use bytes::BytesMut;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::Client;
use crate::pipeline::Agent;
use crate::problem::{Cause, Channel, Fact, Notice, Problem};
use crate::upstream::{ServerError, frames};

pub const CHANGED_RESULT_TYPE: &str = "cached plan must not change result type";
/// How long a client gets to take its last message.
const GOODBYE_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Severity {
    Notice,
    Warning,
    Error,
    Fatal,
}

impl Severity {
    fn put(self, out: &mut BytesMut, sql_state: &str, message: &str, detail: Option<String>) {
        let (tag, word) = match self {
            Self::Notice => (b'N', "NOTICE"),
            Self::Warning => (b'N', "WARNING"),
            Self::Error => (b'E', "ERROR"),
            Self::Fatal => (b'E', "FATAL"),
        };
        let mut report = ServerError::new(word, sql_state, message);
        if let Some(detail) = detail {
            report.set(b'D', detail);
        }
        report.write(tag, out);
    }
}

pub fn put_message(out: &mut BytesMut, severity: Severity, sql_state: &str, message: &str) {
    severity.put(out, sql_state, message, None);
}

pub fn put_problem(out: &mut BytesMut, severity: Severity, agent: &Agent, problem: &Problem) {
    if problem.message().ends_with(CHANGED_RESULT_TYPE) {
        // asyncpg and JDBC also look at the routine.
        let mut error = ServerError::new("ERROR", problem.sql_state(), CHANGED_RESULT_TYPE);
        error.set(b'R', "RevalidateCachedQuery");
        return error.write(b'E', out);
    }
    let audience = agent.audience(Channel::Wire);
    let body = serde_json::to_string(&problem.body(&audience)).ok();
    severity.put(
        out,
        problem.sql_state(),
        &problem.wire_message(&audience),
        body,
    );
}

/// Says what a blocked statement waits for. The error's advice to send it again would be wrong here.
pub fn put_waiting(out: &mut BytesMut, agent: &Agent, held: &Problem) {
    let fact = |fact| held.fact(fact).unwrap_or_default();
    if held.cause() != Cause::Held {
        // With no key or no pages, the person has more to do than open a link.
        return put_problem(out, Severity::Notice, agent, held);
    }
    let message = format!(
        "{}: waiting for a person to approve \"{}\" at {}",
        held.code(),
        fact(Fact::Headline),
        fact(Fact::Url)
    );
    let detail =
        json!({"approval": {"approvalId": fact(Fact::Id), "expiresAt": fact(Fact::ExpiresAt)}});
    Severity::Notice.put(out, held.sql_state(), &message, Some(detail.to_string()));
}

pub fn put_warning(out: &mut BytesMut, warning: &Notice) {
    let message = format!("{}: {}", warning.code, warning.message);
    Severity::Warning.put(out, "01000", &message, serde_json::to_string(warning).ok());
}

pub fn put_parameter(out: &mut BytesMut, name: &str, value: &str) {
    frames::put(out, b'S', |out| {
        frames::put_cstr(out, name);
        frames::put_cstr(out, value);
    });
}

/// Sends what is left and closes, with a TLS goodbye where there is TLS.
pub async fn hang_up(client: &mut Client) {
    let goodbye = async {
        client.flush().await?;
        client.io.shutdown().await?;
        // Closing on unread input would reset the connection, and the reset can overtake our message.
        while client.fill().await? > 0 {
            client.input.clear();
        }
        std::io::Result::Ok(())
    };
    tokio::time::timeout(GOODBYE_TIME, goodbye).await.ok();
}
