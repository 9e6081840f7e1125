//! The host's side: lines on standard input and output.
//!
//! Both are used with blocking calls from the thread that has the line. Tokio's versions would
//! hand each line to another thread, which costs more than a point read does.

use std::io::{self, BufRead, Read, Write};

use rmcp::ServiceExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::calls::{CallRoute, Output};
use super::message::{self, MAX_MESSAGE_BYTES, Message, RequestId};
use super::session::{Listing, Session};

/// How long calls under way get to finish once the host has closed standard input.
const DRAIN_TIME: std::time::Duration = std::time::Duration::from_secs(10);
const SESSION_PIPE_BYTES: usize = 16 << 10;

/// Serves one host until it closes standard input.
pub async fn serve(listing: &Listing, mut route: impl CallRoute) -> anyhow::Result<()> {
    let session = Session::new(listing)?;
    let (mut to_session, session_input) = tokio::io::duplex(SESSION_PIPE_BYTES);
    let (session_output, from_session) = tokio::io::duplex(SESSION_PIPE_BYTES);
    let handler = session.clone();
    tokio::spawn(async move {
        // This fails when the host leaves before its first request, which is no fault.
        if let Ok(running) = handler.serve((session_input, session_output)).await {
            running.waiting().await.ok();
        }
    });
    let session_replies = tokio::spawn(async move {
        let mut replies = BufReader::new(from_session);
        let mut line = Vec::new();
        while replies
            .read_until(b'\n', &mut line)
            .await
            .is_ok_and(|length| length > 0)
        {
            send(&line);
            line.clear();
        }
    });

    let (report, outcome) = oneshot::channel();
    let runtime = Handle::current();
    std::thread::spawn(move || {
        let ending = runtime.block_on(async {
            let ending = dispatch_input(&session, &mut to_session, &mut route).await;
            drop(to_session);
            tokio::time::timeout(DRAIN_TIME, route.drain()).await.ok();
            ending
        });
        report.send(ending).ok();
    });
    outcome.await??;
    Ok(session_replies.await?)
}

/// Writes whole lines to the host. A host that has gone also closes standard input, which ends us.
pub fn send(lines: &[u8]) {
    io::stdout().lock().write_all(lines).ok();
}

pub struct StandardOutput;

impl Output for StandardOutput {
    async fn send(&self, line: &[u8]) {
        send(line);
    }
}

async fn dispatch_input(
    session: &Session,
    to_session: &mut DuplexStream,
    route: &mut impl CallRoute,
) -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut line = Vec::new();
    loop {
        line.clear();
        if (&mut input)
            .take(MAX_MESSAGE_BYTES as u64)
            .read_until(b'\n', &mut line)?
            == 0
        {
            return Ok(());
        }
        if !line.ends_with(b"\n") {
            if line.len() == MAX_MESSAGE_BYTES {
                refuse_oversized(&line, &mut input)?;
                continue;
            }
            line.push(b'\n');
        }
        match Message::parse(&line) {
            Message::Call(call) if session.has_tool(&call.tool) => route.call(call, &line).await,
            Message::Cancel(id) => route.cancel(&id, &line).await,
            Message::Call(_) | Message::Other => to_session.write_all(&line).await?,
        }
    }
}

/// Reads past the rest of the line without keeping it. Hosts often put the id last, and without
/// the id they would wait for an answer until their own timeout.
fn refuse_oversized(start: &[u8], input: &mut impl BufRead) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Identified {
        id: Box<RawValue>,
    }
    let mut rest = RestOfLine {
        input,
        ended: false,
    };
    let identified =
        serde_json::from_reader::<_, Identified>(io::BufReader::new(start.chain(&mut rest)));
    io::copy(&mut rest, &mut io::sink())?;
    let id = identified
        .ok()
        .and_then(|message| RequestId::read(&message.id));
    let reason = format!(
        "A message may be at most {} MiB. Nothing was run.",
        MAX_MESSAGE_BYTES >> 20
    );
    send(&message::invalid_request(id.as_ref(), &reason));
    Ok(())
}

struct RestOfLine<R> {
    input: R,
    ended: bool,
}

impl<R: BufRead> Read for RestOfLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let available = self.input.fill_buf()?;
        let available = &available[..available.len().min(buffer.len())];
        let newline = memchr::memchr(b'\n', available);
        let length = newline.map_or(available.len(), |position| position + 1);
        buffer[..length].copy_from_slice(&available[..length]);
        self.ended = newline.is_some();
        self.input.consume(length);
        Ok(length)
    }
}
