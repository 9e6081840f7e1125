//! The engine's end of a bridge. After the login, the bridge sends one line about itself and then
//! only tool calls and cancellations.

use std::sync::Arc;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::calls::{CallRoute, Calls, Output};
use super::message::{MAX_MESSAGE_BYTES, Message};
use super::tools::AgentTools;
use crate::pipeline::{Agent, Engine};

/// An idle bridge does not keep the room that its longest line took.
const KEPT_LINE_BYTES: usize = 64 << 10;

/// Serves a logged-in bridge until it leaves, which cancels its calls, or until `shutdown`, which
/// lets them finish.
pub async fn serve_stream<S>(
    stream: S,
    engine: Arc<Engine>,
    agent: Arc<Agent>,
    shutdown: CancellationToken,
) where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let (reader, writer) = tokio::io::split(stream);
    let mut reader = BufReader::new(reader);
    let mut line = Vec::new();
    if shutdown
        .run_until_cancelled(read_line(&mut reader, &mut line))
        .await
        != Some(true)
    {
        return;
    }
    let Ok(caller) = serde_json::from_slice(&line) else {
        tracing::warn!(
            agent = agent.name,
            "an MCP bridge sent a greeting that this engine cannot read"
        );
        return;
    };

    let _counted = agent.metrics.connection();
    let mut calls = Calls::new(
        AgentTools {
            engine,
            agent,
            caller,
        },
        Mutex::new(writer),
    );
    while let Some(has_line) = shutdown
        .run_until_cancelled(read_line(&mut reader, &mut line))
        .await
    {
        if !has_line {
            return;
        }
        match Message::parse(&line) {
            Message::Call(call) => calls.call(call, &line).await,
            Message::Cancel(id) => calls.cancel(&id, &line).await,
            Message::Other => return,
        }
    }
    calls.drain().await;
}

/// False at the end of the stream, and for a line over the limit.
async fn read_line(reader: &mut (impl AsyncBufRead + Unpin), line: &mut Vec<u8>) -> bool {
    line.clear();
    line.shrink_to(KEPT_LINE_BYTES);
    let read = reader
        .take(MAX_MESSAGE_BYTES as u64)
        .read_until(b'\n', line)
        .await;
    read.is_ok() && line.ends_with(b"\n")
}

impl<W: AsyncWrite + Send + Unpin + 'static> Output for Mutex<W> {
    /// A failed write is not reported: the reader meets the same broken connection.
    async fn send(&self, line: &[u8]) {
        super::login::send(&mut *self.lock().await, line).await.ok();
    }
}
