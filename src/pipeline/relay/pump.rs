//! The loop that moves bytes, and how it ends.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::timeout;

use super::inbox::Request;
use super::report::{self, Severity};
use super::{End, Interrupt, Progress, Relay};
use crate::problem::{Cause, Fact, Problem};
use crate::upstream::send;

/// A peer that has this much waiting for it is slow, and we stop reading what would add to it.
const CONGESTED_BYTES: usize = 256 * 1024;
const IDLE_AFTER_WRITE: Duration = Duration::from_secs(30);
/// A driver that gets our goodbye together with the answer to its COMMIT reports a failure, so the
/// goodbye waits this long for its next request.
const LAST_ANSWER_TIME: Duration = Duration::from_millis(250);

impl Relay {
    pub(super) async fn run(mut self) {
        let end = loop {
            if let Err(end) = self.turn().await {
                break end;
            }
        };
        Box::pin(self.finish(end)).await;
    }

    async fn turn(&mut self) -> Result<(), End> {
        if !self.server.link.input.is_empty() {
            self.take_replies().await?;
        }
        self.take_requests().await?;
        if self.draining && self.is_between_segments() && !self.known.in_block() {
            return Err(End::Drained);
        }
        let may_stall_with_locks = self.may_stall_with_locks();
        let event = poll_fn(|cx| self.poll_sockets(cx));
        let interrupt = if may_stall_with_locks {
            Box::pin(timeout(IDLE_AFTER_WRITE, event))
                .await
                .map_err(|_| End::IdleAfterWrite)??
        } else {
            event.await?
        };
        match interrupt {
            Some(Interrupt::Drain) => self.draining = true,
            Some(Interrupt::Cancel(_delivered)) if !self.queue.is_empty() => {
                self.cancel_upstream().await;
            }
            Some(Interrupt::Cancel(_)) | None => {}
        }
        Ok(())
    }

    /// Postgres's own timer runs only after a `ReadyForQuery`. It misses a client that writes and
    /// then withholds its Sync, or stops reading.
    fn may_stall_with_locks(&self) -> bool {
        self.ahead.writes() > 0
            && (self.queue.is_empty() && self.queue.is_mid_segment()
                || self.client.output.len() >= CONGESTED_BYTES)
    }

    async fn take_requests(&mut self) -> Result<(), End> {
        while self.server.link.output.len() < CONGESTED_BYTES && !self.queue.is_exclusively_busy() {
            let progress = if self.queue.is_full() {
                Progress::Blocked
            } else {
                let Some(request) = self.inbox.next(&mut self.client)? else {
                    break;
                };
                self.take_request(request).await?
            };
            if progress == Progress::Blocked {
                // Postgres keeps its replies until it is asked for them.
                if self.queue.take_unflushed() {
                    send::flush(&mut self.server.link.output);
                }
                break;
            }
        }
        Ok(())
    }

    async fn take_request(&mut self, request: Request) -> Result<Progress, End> {
        let discarding = self.inbox.is_discarding();
        match request {
            Request::Frame(frame) if frame[0] == b'X' => Err(End::ClientLeft),
            Request::Frame(frame) if frame[0] == b'S' || !discarding => {
                self.inbox.remember(&frame, self.queue.segment());
                let progress = self.take_frame(&frame).await?;
                if progress == Progress::Blocked {
                    self.inbox.put_back(frame);
                }
                Ok(progress)
            }
            Request::Statements(statements) if !discarding => {
                Ok(self.send_statements(statements).await)
            }
            Request::Stamped(write) if !discarding => Ok(self.send_stamped(*write)),
            Request::TooLong { tag, bytes } if !discarding => self.refuse_too_long(tag, bytes),
            _ => Ok(Progress::Sent),
        }
    }

    /// Ready when there are new bytes, room that was lacking, or an interrupt.
    fn poll_sockets(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Interrupt>, End>> {
        let server = &mut self.server.link;
        let was_congested = server.output.len() >= CONGESTED_BYTES;
        // After a failed write the server's reason may still be there to read.
        if let Poll::Ready(Err(_)) = server.poll_flush(cx) {
            server.output.clear();
        }
        let moved = was_congested && server.output.len() < CONGESTED_BYTES;
        let client_was_congested = self.client.output.len() >= CONGESTED_BYTES;
        if let Poll::Ready(Err(_)) = self.client.poll_flush(cx) {
            return Poll::Ready(Err(End::ClientLeft));
        }
        let moved = moved || client_was_congested && self.client.output.len() < CONGESTED_BYTES;
        if let Poll::Ready(Some(interrupt)) = self.interrupts.poll_recv(cx) {
            return Poll::Ready(Ok(Some(interrupt)));
        }
        if self.client.output.len() < CONGESTED_BYTES {
            match self.server.link.poll_fill(cx) {
                Poll::Ready(Ok(1..)) => return Poll::Ready(Ok(None)),
                Poll::Ready(_) => return Poll::Ready(Err(self.loss().into())),
                Poll::Pending => {}
            }
        }
        match self.poll_client(cx) {
            Poll::Ready(read) => Poll::Ready(read.map(|()| None)),
            Poll::Pending if moved => Poll::Ready(Ok(None)),
            Poll::Pending => Poll::Pending,
        }
    }

    /// Reads a little ahead even when blocked, so that a client that leaves is noticed.
    pub(super) fn poll_client(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), End>> {
        if self.client.input.len() >= CONGESTED_BYTES && !matches!(self.client.peek(), Ok(None)) {
            return Poll::Pending;
        }
        self.client.poll_fill(cx).map(|read| {
            if matches!(read, Ok(1..)) {
                Ok(())
            } else {
                Err(End::ClientLeft)
            }
        })
    }

    /// Nothing is sent until this returns, so the cancel cannot reach a later statement.
    pub(super) async fn cancel_upstream(&mut self) {
        let canceller = self.server.canceller();
        Box::pin(canceller.cancel()).await;
    }

    /// What to say when the database connection has gone.
    fn loss(&self) -> Problem {
        let may_commit =
            self.queue.awaits_commit() || self.queue.awaits_ready() && !self.ahead.in_block();
        match self.queue.unsettled_change().or(self.work.last_change_id()) {
            Some(change) if may_commit => {
                Problem::new(Cause::OutcomeUnknown).with(Fact::Change, change)
            }
            None if may_commit && self.own.applies_hold => Cause::OutcomeUnknown.into(),
            _ => Cause::DatabaseUnreachable.into(),
        }
    }

    fn is_between_segments(&self) -> bool {
        self.queue.is_empty() && !self.queue.is_mid_segment() && !self.inbox.is_discarding()
    }

    async fn finish(self, end: End) {
        let reusable =
            self.is_between_segments() && !matches!(end, End::Problem(_) | End::ServerSaidWhy);
        let Self {
            agent,
            mut client,
            server,
            ..
        } = self;
        if reusable {
            server.release();
        } else {
            drop(server);
        }
        if matches!(end, End::Drained) {
            timeout(LAST_ANSWER_TIME, client.wait_for_frame())
                .await
                .ok();
        }
        let out = &mut client.output;
        match end {
            End::ClientLeft => return,
            End::ServerSaidWhy => {}
            End::Drained => {
                report::put_message(out, Severity::Fatal, "57P01", "Basalt is shutting down");
            }
            End::IdleAfterWrite => report::put_message(
                out,
                Severity::Fatal,
                "25P03",
                "the client went quiet in a transaction that has written, so it was rolled back",
            ),
            End::Violation(what) => report::put_message(out, Severity::Fatal, "08P01", &what),
            End::Problem(problem) => report::put_problem(out, Severity::Fatal, &agent, &problem),
        }
        report::hang_up(&mut client).await;
    }
}
