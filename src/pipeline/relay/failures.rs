//! An error from the server: whose it is, what it skips, and what the client and the ledger get.

use std::sync::Arc;

use uuid::Uuid;

use super::admission::{Execution, Write};
use super::held::{Held, Place, Why};
use super::prepared::Portal;
use super::queue::{Asker, Boundary, Entry, Expected, Origin, Own};
use super::refusal::{Refusal, Subject};
use super::report::{self, Severity};
use super::{End, Relay};
use crate::pipeline::{failure, holds, ledger};
use crate::problem::{Cause, Problem};
use crate::rules::{Kind, Op, Statement};
use crate::upstream::ServerError;

const IN_FAILED_TRANSACTION: &str = "25P02";
const HELD: &str = "BS002";
/// What Postgres says when the columns that the rules appended no longer fit the table.
const SCHEMA_DRIFT: [&str; 6] = ["0A000", "42703", "42P01", "42501", "42809", "42803"];

/// How the segment that is being answered has gone so far.
pub enum Outcome {
    Fine,
    /// The guard has shown the effect that it is about to hold.
    Gated(holds::Effect),
    /// Nothing is said to the client until the server is ready again.
    Held(Box<Held>),
    Reported,
    TryingAgain,
}

impl Relay {
    pub(super) async fn take_error(&mut self, mut error: ServerError) -> Result<(), End> {
        self.record_unfinished_read().await?;
        let Some(origin) = self
            .queue
            .front()
            .map(|entry| entry.origin)
            .filter(|_| !error.is_fatal())
        else {
            error.write(b'E', &mut self.client.output);
            return Err(End::ServerSaidWhy);
        };
        let mut skipped = self.skip_to_boundary(origin.in_query);
        self.known.note_error();
        if let Some(held) = self.as_hold(&error, &mut skipped) {
            self.outcome = Outcome::Held(Box::new(held));
            return Ok(());
        }
        if self.try_again(&error, &skipped, origin).await {
            return Ok(());
        }
        if !self.queue.awaits_ready() {
            self.inbox.discard_until_sync();
        }
        if let Some(Expected::Own(Own::Trailer)) = skipped.first() {
            self.outbox.withdraw_last_completion();
        }
        self.outbox.release(&mut self.client.output);
        self.outcome = Outcome::Reported;
        place_in_client_text(&mut error, &skipped);
        self.report_error(error, skipped).await
    }

    /// Takes off the queue the request that failed and those that the server now skips.
    fn skip_to_boundary(&mut self, in_query: bool) -> Vec<Expected> {
        let mut skipped = Vec::new();
        loop {
            match self.queue.front_expected() {
                None | Some(Expected::Ready(Boundary::Sync(_))) => return skipped,
                Some(Expected::Ready(Boundary::Query(_))) if in_query => return skipped,
                _ => {}
            }
            let Some(Entry { expected, .. }) = self.queue.pop() else {
                return skipped;
            };
            match &expected {
                Expected::Parsed { .. } => self.statements.withdraw(),
                Expected::Bound(Some(_)) => self.portals.withdraw(),
                Expected::Result(execution)
                    if let Some(Kind::Declare { .. }) = execution.kind() =>
                {
                    self.portals.withdraw();
                }
                Expected::Own(Own::StampParsed) => self.own.stamp_is_prepared = false,
                _ => {}
            }
            skipped.push(expected);
        }
    }

    fn as_hold(&mut self, error: &ServerError, skipped: &mut Vec<Expected>) -> Option<Held> {
        let why = match std::mem::replace(&mut self.outcome, Outcome::Fine) {
            // Reads overlap, so the connection may not be free for storing a hold.
            Outcome::Gated(_) if error.code() == HELD && self.work.writes().is_empty() => {
                let problem = Problem::new(Cause::NotAllowed).saying(
                    "a function changed rows that need approval, and only an INSERT, UPDATE or DELETE can be held",
                );
                let subject = Subject::of_text(b"COMMIT");
                skipped.insert(0, Expected::Refusal(Box::new(Refusal { problem, subject })));
                return None;
            }
            Outcome::Gated(effect) if error.code() == HELD => Why::Gate(effect),
            _ => {
                let id = holds::held_before(error)?;
                let write = skipped.iter_mut().find_map(|expected| match expected {
                    Expected::Result(execution) => execution.write.take(),
                    _ => None,
                })?;
                self.work.note_write(*write, 0);
                Why::SentAgain(id)
            }
        };
        let place = match skipped.first() {
            Some(Expected::Result(execution))
                if let Some(&Kind::Commit { chain }) = execution.kind() =>
            {
                Place::Commit { chain }
            }
            _ if matches!(
                self.queue.front_expected(),
                Some(Expected::Ready(Boundary::Query(_)))
            ) =>
            {
                Place::EndOfQuery
            }
            _ => Place::Sync,
        };
        self.queue.awaits_ready().then_some(Held { why, place })
    }

    /// A migration can break a statement that we rewrote although the client's own would work.
    /// Outside a transaction, and before any answer, the segment can simply be sent again.
    async fn try_again(
        &mut self,
        error: &ServerError,
        skipped: &[Expected],
        origin: Origin,
    ) -> bool {
        let statement = skipped
            .first()
            .and_then(statement_of)
            .filter(|statement| statement.is_rewritten());
        let Some(statement) = statement.filter(|_| SCHEMA_DRIFT.contains(&error.code())) else {
            return false;
        };
        let repeatable = matches!(
            self.agent
                .checker
                .is_outdated(&self.agent, &statement.verdict)
                .await,
            Ok(true)
        ) && !self.known.in_block()
            && !self.queue.is_exclusive()
            && self.queue.len() <= 1
            && (origin.in_query || !matches!(skipped.first(), Some(Expected::Result(_))))
            && self.inbox.try_rewind(origin.segment, origin.place);
        if repeatable {
            if !self.hide_boundary() {
                self.sync(Asker::Relay);
            }
            self.queue.make_exclusive();
            self.outcome = Outcome::TryingAgain;
        }
        repeatable
    }

    /// Keeps the next `ReadyForQuery` from the client. False if none is next.
    fn hide_boundary(&mut self) -> bool {
        let Some(Expected::Ready(Boundary::Sync(asker) | Boundary::Query(asker))) =
            self.queue.front_expected()
        else {
            return false;
        };
        *asker = Asker::Relay;
        true
    }

    async fn report_error(
        &mut self,
        error: ServerError,
        skipped: Vec<Expected>,
    ) -> Result<(), End> {
        // In an aborted transaction Postgres would not have looked at the statement either.
        if error.code() == IN_FAILED_TRANSACTION {
            error.write(b'E', &mut self.client.output);
            return Ok(());
        }
        let at_commit = || {
            self.work
                .writes()
                .last()
                .map(Write::subject)
                .unwrap_or_default()
        };
        let (mut own_problem, mut read) = (None, None);
        let subject = match skipped
            .into_iter()
            .find(|expected| !matches!(expected, Expected::Own(_)))
        {
            Some(Expected::Refusal(refusal)) => {
                own_problem = Some(refusal.problem);
                refusal.subject
            }
            Some(Expected::Result(execution))
                if let Some(Kind::Commit { .. }) = execution.kind() =>
            {
                at_commit()
            }
            Some(Expected::Result(mut execution)) => {
                own_problem = execution.overrun.take().map(|problem| *problem);
                let subject = subject_of(&execution);
                read = execution
                    .read
                    .take()
                    .filter(|_| execution.rows > 0)
                    .map(|read| (read, execution));
                subject
            }
            Some(Expected::Bound(Some(portal))) => Subject::of(&portal),
            Some(expected) => statement_of(&expected)
                .map(Subject::of_statement)
                .unwrap_or_default(),
            None => at_commit(),
        };
        if let Some((read, execution)) = read {
            self.record_read(read, &execution).await?;
        }
        let shown = match own_problem {
            Some(problem) => Err(problem),
            None => failure::for_wire(&self.agent, error).await,
        };
        match shown {
            Ok(error) => {
                // A savepoint that does not exist, say, is nothing that the agent did to the data.
                if subject.op.is_some_and(|op| op != Op::Other) {
                    self.record_refusal(&subject, &failure::problem(&self.agent, &error).await)
                        .await?;
                }
                error.write(b'E', &mut self.client.output);
            }
            Err(problem) => self.report_problem(&subject, &problem).await?,
        }
        Ok(())
    }

    pub(super) async fn report_problem(
        &mut self,
        subject: &Subject,
        problem: &Problem,
    ) -> Result<(), End> {
        self.record_refusal(subject, problem).await?;
        report::put_problem(
            &mut self.client.output,
            Severity::Error,
            &self.agent,
            problem,
        );
        Ok(())
    }

    async fn record_refusal(&self, subject: &Subject, problem: &Problem) -> Result<(), Problem> {
        let Some(op) = subject.op else { return Ok(()) };
        let settings = self.known.settings();
        let refusal = ledger::Refusal {
            change_id: subject.change_id.unwrap_or_else(Uuid::now_v7),
            op,
            intent: subject.intent.as_deref().or(settings.intent.as_deref()),
            statement: &subject.sql,
            params: &subject.params,
            tables: &subject.tables,
        };
        ledger::record_refusal(&self.agent, &settings.run, refusal, problem).await
    }

    /// Cancels the statement whose answer passed a limit. Its error will be replaced by `problem`.
    pub(super) async fn stop_answer(&mut self, problem: Problem) -> Result<(), End> {
        match self.queue.front_expected() {
            Some(Expected::Result(Execution {
                overrun: Some(_), ..
            })) => {}
            Some(Expected::Result(Execution { overrun, .. })) => {
                *overrun = Some(Box::new(problem));
                self.cancel_upstream().await;
            }
            _ => return Err(problem.into()),
        }
        Ok(())
    }

    /// The statement finished before the cancel reached it, so the server must be made to fail now.
    /// That is honest only if it has gone no further. Otherwise the connection ends.
    pub(super) fn refuse_late(&mut self, mut execution: Execution) -> Result<(), End> {
        let Some(problem) = execution.overrun.take().map(|problem| *problem) else {
            return Ok(());
        };
        while let Some(Expected::Flush) = self.queue.front_expected() {
            self.queue.pop();
        }
        let commits = self.ahead.writes() > 0 && !self.known.in_block();
        let (waiting, next) = (self.queue.len(), self.queue.front_expected());
        let boundary = match next {
            None => None,
            Some(&mut Expected::Ready(boundary)) if waiting == 1 && !commits => Some(boundary),
            Some(_) => return Err(problem.into()),
        };
        self.hide_boundary();
        let refusal = Refusal {
            problem,
            subject: subject_of(&execution),
        };
        match boundary {
            None => self.refuse(refusal),
            Some(Boundary::Sync(_)) => {
                self.refuse(refusal);
                self.sync(Asker::Client);
            }
            Some(Boundary::Query(_)) => self.refuse_query(refusal),
        }
        Ok(())
    }
}

fn statement_of(expected: &Expected) -> Option<&Statement> {
    match expected {
        Expected::Parsed { prepared, .. }
        | Expected::Parameters {
            prepared: Some(prepared),
            ..
        } => prepared.statement.as_ref(),
        Expected::Bound(portal) | Expected::Result(Execution { portal, .. }) => {
            portal.as_deref()?.statement()
        }
        _ => None,
    }
}

fn subject_of(execution: &Execution) -> Subject {
    let portal: Option<&Arc<Portal>> = execution.source.as_ref().or(execution.portal.as_ref());
    match &execution.write {
        Some(write) => write.subject(),
        None => portal.map(|portal| Subject::of(portal)).unwrap_or_default(),
    }
}

/// Postgres points into the text that we sent. A syntax error is found before anything in a Query
/// runs, so it can be in a later statement than the one that is being answered.
fn place_in_client_text(error: &mut ServerError, skipped: &[Expected]) {
    let Some(position) = error
        .field(b'P')
        .and_then(|text| text.parse::<usize>().ok())
    else {
        return;
    };
    let mut placed = None;
    for expected in skipped {
        let offset = match expected {
            Expected::Result(execution) => execution.offset,
            _ => 0,
        };
        if let Some(statement) =
            statement_of(expected).filter(|_| offset < position && (offset > 0 || placed.is_none()))
        {
            placed = Some(statement.position(position - offset));
        }
        if !matches!(expected, Expected::Result(_) | Expected::Own(_)) {
            break;
        }
    }
    match placed {
        Some(position) => error.set(b'P', position.to_string()),
        None => error.remove(b'P'),
    }
}
