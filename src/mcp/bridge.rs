//! `basalt mcp`: carries tool calls to the engine and its answers back, both as they are.
//!
//! The engine keeps no MCP state, so reconnecting is only a new login.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, BufReader, ReadHalf, WriteHalf};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::calls::CallRoute;
use super::login::{self, BridgeTarget};
use super::message::{Call, ReplyTo, RequestId};
use super::stdio;
use super::tools::{self, NoArguments, Tool};
use crate::problem::{Cause, Problem};
use crate::upstream::Stream;

const READ_BUFFER_BYTES: usize = 64 << 10;

/// Serves MCP on standard input and output until the host closes its side.
pub async fn bridge(target: BridgeTarget) -> anyhow::Result<()> {
    stdio::serve(
        &tools::LISTING,
        Bridge {
            target: Arc::new(target),
            link: None,
        },
    )
    .await
}

struct Bridge {
    target: Arc<BridgeTarget>,
    link: Option<EngineLink>,
}

struct EngineLink {
    writer: WriteHalf<Stream>,
    unanswered: Arc<Unanswered>,
    relay: JoinHandle<()>,
}

/// The calls that the engine owes an answer to on one connection.
struct Unanswered {
    /// `None` once the connection is lost.
    calls: Mutex<Option<HashMap<RequestId, (Tool, ReplyTo)>>>,
    shrank: Notify,
}

impl CallRoute for Bridge {
    async fn call(&mut self, call: Call<'_>, line: &[u8]) {
        let Ok(tool) = call.tool.parse() else { return };
        let problem = match self.enlist(tool, &call.reply_to).await {
            Ok(()) => return self.send(line).await,
            Err(problem) => problem,
        };
        // The engine checks arguments when it is there. `status` has to do so without it.
        let answer = match (tool, call.arguments.map(tools::decode::<NoArguments>)) {
            (Tool::Status, Some(Err(invalid))) => tools::failure(&invalid, &self.target.audience()),
            _ => self.target.answer_alone(tool, &problem),
        };
        stdio::send(&call.reply_to.answer(&answer));
    }

    async fn cancel(&mut self, id: &RequestId, line: &[u8]) {
        if self
            .link
            .as_ref()
            .is_some_and(|link| link.unanswered.remove(id))
        {
            self.send(line).await;
        }
    }

    async fn drain(&mut self) {
        let Some(link) = &self.link else { return };
        while link
            .unanswered
            .calls
            .lock()
            .as_ref()
            .is_some_and(|calls| !calls.is_empty())
        {
            link.unanswered.shrank.notified().await;
        }
    }
}

impl Bridge {
    /// Enters the call on a live connection, opening one if need be.
    async fn enlist(&mut self, tool: Tool, reply_to: &ReplyTo) -> Result<(), Problem> {
        let enter = |link: &EngineLink| link.unanswered.insert(tool, reply_to);
        if self.link.as_ref().is_some_and(enter) {
            return Ok(());
        }
        let link = EngineLink::open(&self.target).await?;
        if enter(self.link.insert(link)) {
            Ok(())
        } else {
            Err(self.target.unreachable("it closed the connection"))
        }
    }

    async fn send(&mut self, message: &[u8]) {
        let Some(link) = &mut self.link else { return };
        if login::send(&mut link.writer, message).await.is_err() {
            link.relay.abort();
            link.unanswered.give_up(&self.target);
        }
    }
}

impl EngineLink {
    async fn open(target: &Arc<BridgeTarget>) -> Result<Self, Problem> {
        let (reader, writer) = tokio::io::split(target.log_in().await?);
        let unanswered = Arc::new(Unanswered {
            calls: Mutex::new(Some(HashMap::new())),
            shrank: Notify::new(),
        });
        let relay = tokio::spawn(relay_answers(reader, unanswered.clone(), target.clone()));
        Ok(Self {
            writer,
            unanswered,
            relay,
        })
    }
}

async fn relay_answers(
    reader: ReadHalf<Stream>,
    unanswered: Arc<Unanswered>,
    target: Arc<BridgeTarget>,
) {
    let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, reader);
    let mut line = Vec::new();
    // A line without its end was cut off with the connection, and must not reach the host.
    while reader.read_until(b'\n', &mut line).await.is_ok() && line.ends_with(b"\n") {
        // The answer to a call that was cancelled meanwhile is dropped.
        if RequestId::of_reply(&line).is_none_or(|id| unanswered.remove(&id)) {
            stdio::send(&line);
        }
        line.clear();
    }
    unanswered.give_up(&target);
}

impl Unanswered {
    fn insert(&self, tool: Tool, reply_to: &ReplyTo) -> bool {
        self.calls
            .lock()
            .as_mut()
            .map(|calls| calls.insert(reply_to.id.clone(), (tool, reply_to.clone())))
            .is_some()
    }

    fn remove(&self, id: &RequestId) -> bool {
        let was_there = self
            .calls
            .lock()
            .as_mut()
            .and_then(|calls| calls.remove(id))
            .is_some();
        self.shrank.notify_one();
        was_there
    }

    /// Answers every call itself. None is sent again, since the engine may have carried it out.
    fn give_up(&self, target: &BridgeTarget) {
        let calls = self.calls.lock().take();
        for (tool, reply_to) in calls.into_iter().flat_map(HashMap::into_values) {
            let problem = if tool.changes_rows() {
                Problem::new(Cause::OutcomeUnknown)
                    .saying("the connection to the engine was lost during the call")
            } else {
                target.unreachable("the connection was lost during the call")
            };
            stdio::send(&reply_to.answer(&target.answer_alone(tool, &problem)));
        }
        self.shrank.notify_one();
    }
}
