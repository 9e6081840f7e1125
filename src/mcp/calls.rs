//! Runs one host's tool calls side by side, with progress and cancellation.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::value::RawValue;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::message::{self, Answer, Call, RequestId};
use crate::pipeline::argument::MAX_VALUES;

/// Further calls stay unread until one ends, which bounds memory when a host reads no answers.
const MAX_CALLS_UNDER_WAY: usize = 64;
/// The same for the memory that their arguments take.
const MAX_BYTES_UNDER_WAY: usize = 32 << 20;
/// What a value in a call's arguments takes once it is read, beyond its text.
const VALUE_BYTES: usize = 100;
/// Hosts that honour progress restart their timeout on each notice.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Where tool calls go. `line` is the whole message, newline included.
pub trait CallRoute: Send + 'static {
    async fn call(&mut self, call: Call<'_>, line: &[u8]);
    async fn cancel(&mut self, id: &RequestId, line: &[u8]);
    /// Returns when every call has been answered.
    async fn drain(&mut self);
}

pub trait Tools: Send + Sync + 'static {
    /// `arguments` is `{}` when the host sent none. The future is dropped to cancel the call.
    fn call(&self, name: &str, arguments: &RawValue) -> impl Future<Output = Answer> + Send;

    /// The answer to a call that panicked.
    fn crashed(&self) -> Answer;
}

/// Takes whole lines to the host.
pub trait Output: Send + Sync + 'static {
    fn send(&self, line: &[u8]) -> impl Future<Output = ()> + Send;
}

pub struct Calls<T, O> {
    tools: Arc<T>,
    output: Arc<O>,
    under_way: JoinSet<(RequestId, usize)>,
    bytes_under_way: usize,
    cancellers: HashMap<RequestId, CancellationToken>,
}

impl<T: Tools, O: Output> Calls<T, O> {
    pub fn new(tools: T, output: O) -> Self {
        Self {
            tools: Arc::new(tools),
            output: Arc::new(output),
            under_way: JoinSet::new(),
            bytes_under_way: 0,
            cancellers: HashMap::new(),
        }
    }

    async fn make_room(&mut self) {
        loop {
            let finished = if self.under_way.len() < MAX_CALLS_UNDER_WAY
                && self.bytes_under_way < MAX_BYTES_UNDER_WAY
            {
                self.under_way.try_join_next()
            } else {
                self.under_way.join_next().await
            };
            let Some(Ok((id, bytes))) = finished else {
                return;
            };
            self.bytes_under_way -= bytes;
            self.cancellers.remove(&id);
        }
    }
}

impl<T: Tools, O: Output> CallRoute for Calls<T, O> {
    async fn call(&mut self, call: Call<'_>, line: &[u8]) {
        self.make_room().await;
        let values = memchr::memchr3_iter(b',', b'[', b'{', line).count();
        let bytes = line.len() + VALUE_BYTES * values.min(MAX_VALUES);
        self.bytes_under_way += bytes;
        let (tools, output) = (self.tools.clone(), self.output.clone());
        let name = call.tool.into_owned();
        let arguments = call.arguments.map_or_else(no_arguments, ToOwned::to_owned);
        let progress_token = call.progress_token.map(ToOwned::to_owned);
        let reply_to = call.reply_to;
        let canceller = CancellationToken::new();
        self.cancellers
            .insert(reply_to.id.clone(), canceller.clone());
        self.under_way.spawn(async move {
            let work = AssertUnwindSafe(tools.call(&name, &arguments)).catch_unwind();
            let work = with_progress(work, progress_token.as_deref(), &*output, &canceller);
            if let Some(answer) = work.await {
                let reply = reply_to.answer(&answer.unwrap_or_else(|_| tools.crashed()));
                output.send(&reply).await;
            }
            (reply_to.id, bytes)
        });
    }

    async fn cancel(&mut self, id: &RequestId, _line: &[u8]) {
        if let Some(canceller) = self.cancellers.remove(id) {
            canceller.cancel();
        }
    }

    async fn drain(&mut self) {
        while self.under_way.join_next().await.is_some() {}
    }
}

fn no_arguments() -> Box<RawValue> {
    RawValue::from_string("{}".into()).expect("an empty object is JSON")
}

/// `None` if the call was cancelled. That never interrupts a notice, which would leave half a line.
async fn with_progress<R>(
    work: impl Future<Output = R>,
    token: Option<&RawValue>,
    output: &impl Output,
    canceller: &CancellationToken,
) -> Option<R> {
    let mut work = std::pin::pin!(canceller.run_until_cancelled(work));
    let Some(token) = token else {
        return work.await;
    };
    let started = Instant::now();
    loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut work).await {
            Ok(result) => return result,
            Err(_) => {
                output
                    .send(&message::progress(token, started.elapsed().as_secs()))
                    .await;
            }
        }
    }
}
