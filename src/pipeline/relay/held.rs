//! A commit that the guard held. The transaction is rolled back by now, so no lock is held while
//! a person decides; if they approve in time, the client gets the answer that it was waiting for.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;

use super::admission::Write;
use super::refusal::Subject;
use super::report;
use super::{End, Interrupt, Relay};
use crate::pipeline::holds::{self, Applied, Attempt, Effect, Hold};
use crate::problem::{Cause, Problem};
use crate::upstream::{frames, send};

const WAIT_WHEN_SENT_AGAIN: Duration = Duration::from_secs(90);

pub struct Held {
    pub why: Why,
    pub place: Place,
}

pub enum Why {
    Gate(Effect),
    /// The write did not run: the same one is held already.
    SentAgain(Uuid),
}

/// The request that the commit was part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Commit { chain: bool },
    EndOfQuery,
    Sync,
}

/// Why a held commit is not applied.
enum Stop {
    Problem(Problem),
    End(End),
}

impl Relay {
    /// Returns whether the transaction was applied. If not, the client has been given the reason.
    pub(super) async fn settle_hold(&mut self, held: Held) -> Result<bool, End> {
        let place = held.place;
        // The client has seen nothing of such a write, so it can be answered by a later run of it.
        let unseen = matches!(self.work.writes(), [write] if write.alone)
            && (self.outbox.is_keeping() || matches!(held.why, Why::SentAgain(_)));
        let answer = unseen.then(|| self.outbox.take());
        self.own.unnamed_is_lost = true;

        let applied = self.hold_and_apply(held, answer).await;
        match applied {
            Ok(()) => self.restore_settings().await.map(|()| true),
            Err(Stop::End(end)) => Err(end),
            Err(Stop::Problem(problem)) => {
                if place == Place::EndOfQuery {
                    self.outbox.withdraw_last_completion();
                }
                self.outbox.release(&mut self.client.output);
                let subject = self
                    .work
                    .writes()
                    .last()
                    .map(Write::subject)
                    .unwrap_or_default();
                let subject = Subject {
                    change_id: None,
                    ..subject
                };
                self.report_problem(&subject, &problem)
                    .await
                    .map(|()| false)
            }
        }
    }

    async fn hold_and_apply(
        &mut self,
        Held { why, place }: Held,
        answer: Option<Bytes>,
    ) -> Result<(), Stop> {
        let unseen = answer.is_some();
        let (hold, again) = match why {
            Why::SentAgain(id) => (holds::load(&self.agent, id).await?, true),
            Why::Gate(effect) => {
                let attempt = self.attempt(answer)?;
                let hold = holds::hold(&self.agent, &mut self.server, effect, attempt).await?;
                let again = hold.again;
                (hold, again)
            }
        };
        // The next transaction of a chain could not be begun with the modes of this one.
        if place == (Place::Commit { chain: true }) {
            return Err(hold.problem(&self.agent, false).into());
        }
        let by_default = if again {
            WAIT_WHEN_SENT_AGAIN
        } else {
            Duration::ZERO
        };
        let patience = self.known.settings().wait.unwrap_or(by_default);
        self.wait_for_approval(&hold, patience).await?;

        let write = self.work.writes().first().filter(|_| unseen);
        let formats = write
            .map(|write| write.portal.result_formats())
            .unwrap_or_default();
        let applied = holds::apply(&self.agent, &mut self.server, &hold, &formats).await?;
        match (write, place) {
            (Some(write), place) => {
                put_answer(&mut self.client.output, &applied, write.max_rows, place);
            }
            (None, Place::Commit { .. }) => {
                frames::put(self.out(), b'C', |out| frames::put_cstr(out, "COMMIT"));
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn attempt(&self, answer: Option<Bytes>) -> Result<Attempt, Problem> {
        let writes = self.work.writes();
        let first = writes
            .first()
            .ok_or_else(|| Problem::internal("the guard held a transaction with no write"))?;
        Ok(Attempt {
            change_id: first.change_id,
            run_id: first.run.id,
            intent: first.intent.to_string(),
            statements: writes.iter().map(|write| write.statement.clone()).collect(),
            results_seen: answer.is_none(),
            answer: answer.unwrap_or_default(),
            rows_digest: self.work.rows_digest(),
        })
    }

    async fn wait_for_approval(&mut self, hold: &Hold, patience: Duration) -> Result<(), Stop> {
        let agent = std::sync::Arc::clone(&self.agent);
        if holds::wait(&agent, hold, Duration::ZERO).await? {
            return Ok(());
        }
        if !patience.is_zero() && !self.draining {
            report::put_waiting(
                &mut self.client.output,
                &agent,
                &hold.problem(&agent, false),
            );
            tokio::select! {
                approved = holds::wait(&agent, hold, patience) => if approved? { return Ok(()) },
                interrupt = self.next_interrupt() => match interrupt.map_err(Stop::End)? {
                    Interrupt::Cancel(_) => return Err(Problem::new(Cause::Cancelled).into()),
                    Interrupt::Drain => self.draining = true,
                },
            }
        }
        Err(hold.problem(&agent, !patience.is_zero()).into())
    }

    /// Keeps the client's socket moving, so that it gets the link and its leaving ends the wait.
    async fn next_interrupt(&mut self) -> Result<Interrupt, End> {
        poll_fn(|cx| {
            if let Poll::Ready(Err(_)) = self.client.poll_flush(cx) {
                return Poll::Ready(Err(End::ClientLeft));
            }
            self.recorded_bytes = self.client.output.len();
            while self.poll_client(cx)?.is_ready() {}
            self.interrupts
                .poll_recv(cx)
                .map(|interrupt| interrupt.ok_or(End::Drained))
        })
        .await
    }

    /// The client is told that its transaction committed, so the settings that it made must last.
    async fn restore_settings(&mut self) -> Result<(), End> {
        self.known.forgive_error();
        self.ahead = self.known.clone();
        if self.work.setting_statements().is_empty() {
            return Ok(());
        }
        let out = &mut self.server.link.output;
        send::statement(out, "BEGIN", &[]);
        for portal in self.work.setting_statements() {
            // SET TRANSACTION has to come first, and is in the order in which it ran.
            send::statement(
                out,
                portal.statement().map_or("", |statement| statement.text()),
                &portal.params(),
            );
        }
        send::statement(out, "COMMIT", &[]);
        send::sync(out);
        self.expect_parameter_changes();
        if let Some(error) = self.server.replies().await.map_err(Problem::from)?.error {
            return Err(Problem::internal(error).into());
        }
        Ok(())
    }
}

/// Gives the client the answer of the run that applied its write, in the form that it asked for.
fn put_answer(out: &mut bytes::BytesMut, applied: &Applied, max_rows: usize, place: Place) {
    if let (Some(description), Place::EndOfQuery) = (&applied.description, place) {
        frames::put(out, b'T', |out| out.extend_from_slice(description));
    }
    for (rows, frame) in (1..).zip(frames::all(&applied.answer)) {
        out.extend_from_slice(frame.raw);
        if frame.tag == b'C' {
            return;
        } else if rows == max_rows {
            break;
        }
    }
    frames::put(out, b's', |_| {});
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}
