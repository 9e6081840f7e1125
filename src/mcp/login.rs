//! How a bridge reaches the engine, and what it says when it cannot.

use std::fmt::Display;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::message::Answer;
use super::tools::{self, Tool};
use crate::pipeline::status::{self, Caller};
use crate::problem::{Audience, Cause, Channel, Problem, Result};
use crate::upstream::{Connection, Stream, Target};

/// Short enough that `status` answers before a host gives up on it.
const LOGIN_TIME: Duration = Duration::from_secs(5);
const STATUS_TIME: Duration = Duration::from_secs(30);
/// The SQLSTATE class of refused logins.
const INVALID_AUTHORIZATION: &str = "28";
const STATUS_CALL: &[u8] =
    b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"status\"}}\n";

pub struct BridgeTarget {
    pub agent_name: String,
    /// Where the pages are, for the links in errors that the bridge raises itself.
    pub origin: String,
    /// The agent's login on the proxy port.
    pub proxy: Target,
    pub caller: Caller,
}

/// The running engine's answer to the `status` tool, as JSON.
pub async fn ask_status(target: &BridgeTarget) -> Result<String> {
    let mut stream = BufReader::new(target.log_in().await?);
    let exchange = async {
        send(&mut stream, STATUS_CALL).await?;
        let mut line = String::new();
        stream.read_line(&mut line).await.map(|_| line)
    };
    let line = target
        .within(STATUS_TIME, exchange)
        .await?
        .map_err(|error| target.unreachable(error))?;
    let reply: Value = serde_json::from_str(&line).unwrap_or_default();
    let report = reply["result"]["content"][0]["text"]
        .as_str()
        .filter(|_| reply["result"]["isError"] == false);
    report
        .map(str::to_owned)
        .ok_or_else(|| target.unreachable("it gave no status"))
}

pub(super) async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    line: &[u8],
) -> std::io::Result<()> {
    stream.write_all(line).await?;
    stream.flush().await
}

impl BridgeTarget {
    /// A stream that is ready for tool calls.
    pub(super) async fn log_in(&self) -> Result<Stream> {
        let login = Connection::open(&self.proxy, &[("basalt.protocol", "mcp")]);
        let connection = self.within(LOGIN_TIME, login).await?.map_err(|error| {
            if error
                .sql_state()
                .is_some_and(|state| state.starts_with(INVALID_AUTHORIZATION))
            {
                Problem::new(Cause::CredentialRejected)
                    .saying(format!("the engine refused the agent's login: {error}"))
            } else {
                self.unreachable(error)
            }
        })?;
        let mut stream = connection.link.io;
        let greeting = tools::encode(&self.caller)? + "\n";
        send(&mut stream, greeting.as_bytes())
            .await
            .map_err(|error| self.unreachable(error))?;
        Ok(stream)
    }

    async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(limit, work)
            .await
            .map_err(|_| self.unreachable("it did not answer in time"))
    }

    pub(super) fn answer_alone(&self, tool: Tool, why: &Problem) -> Answer {
        let outcome = match tool {
            Tool::Status => {
                tools::encode(&status::without_engine(&self.agent_name, &self.caller, why))
            }
            _ => Err(why.clone()),
        };
        tools::answer(outcome, &self.audience())
    }

    pub(super) fn unreachable(&self, why: impl Display) -> Problem {
        Problem::new(Cause::EngineUnreachable)
            .saying(format!("no engine at {}: {why}", self.proxy.address()))
    }

    pub(super) fn audience(&self) -> Audience<'_> {
        Audience {
            agent: &self.agent_name,
            origin: &self.origin,
            operated_by: self.caller.operated_by,
            channel: Channel::Tool,
        }
    }
}
