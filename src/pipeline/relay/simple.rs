//! The simple protocol's Query. It stays a Query, with our statements spliced into its text, so its
//! implicit transaction behaves as the client expects.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{BufMut, Bytes};

use super::admission::Execution;
use super::prepared::{Portal, Prepared};
use super::queue::{Asker, Boundary, Expected, Own};
use super::refusal::{FAILING_SQL, Refusal, Subject};
use super::{End, Progress, Relay};
use crate::rules::{self, Kind, Mode, Statement};
use crate::upstream::{Fields, frames};

/// Postgres commits a Query before it completes the last statement. With this one last, a write's
/// row count is known even if the commit is held.
pub const TRAILER_SQL: &str = "SELECT";

/// The text of a Query that is being put together.
#[derive(Default)]
struct Script {
    text: String,
    counted_bytes: usize,
    counted_characters: usize,
}

impl Relay {
    pub(super) async fn take_query(&mut self, mut fields: Fields<'_>) -> Result<Progress, End> {
        let sql = fields.cstr()?;
        if !fields.rest().is_empty() {
            return Err(frames::FrameError::Malformed.into());
        }
        match self.check(sql).await {
            Ok(statements) => self.inbox.defer(statements.into()),
            Err(refusal) => self.refuse_query(*refusal),
        }
        Ok(Progress::Sent)
    }

    /// Sends statements up to the first COMMIT of a write: if that is held and then approved, those
    /// after it must still run.
    pub(super) async fn send_statements(
        &mut self,
        mut statements: VecDeque<Statement>,
    ) -> Progress {
        if !self.may_send_all(&statements) {
            self.inbox.defer(statements);
            return Progress::Blocked;
        }
        if self.ask_if_pipeline_is_open(&statements) {
            self.inbox.defer(statements);
            return Progress::Sent;
        }
        if self.needs_own_stamp_query(&statements)
            && let Some(write) = statements.pop_front()
        {
            Box::pin(self.send_stamp_query(write)).await;
            return Progress::Sent;
        }
        let ends_pipeline = self.ahead.in_pipeline() && statements.len() > 1;
        let mut script = Script::default();
        if statements.is_empty() {
            self.expect_in_query(Expected::Result(Execution::default()));
        }
        while let Some(statement) = statements.pop_front() {
            let commits_writes =
                matches!(statement.verdict.kind, Kind::Commit { .. }) && self.ahead.writes() > 0;
            if let Err(refusal) = self
                .add_statement(&mut script, statement, statements.is_empty())
                .await
            {
                script.add(FAILING_SQL);
                self.expect_in_query(Expected::Refusal(refusal));
                statements.clear();
            } else if commits_writes {
                break;
            }
        }
        let may_commit = ends_pipeline || !self.ahead.in_block();
        if !script.text.is_empty() && may_commit && self.ahead.writes() > 0 {
            script.add(TRAILER_SQL);
            self.expect_in_query(Expected::Own(Own::Trailer));
        }
        if statements.is_empty() {
            self.end_query(&script.text, Asker::Client);
        } else {
            self.end_query(&script.text, Asker::Relay);
            self.inbox.defer(statements);
        }
        Progress::Sent
    }

    fn may_send_all(&mut self, statements: &VecDeque<Statement>) -> bool {
        statements.iter().all(|statement| {
            let kind = Some(&statement.verdict.kind);
            self.cursor_of(kind).is_ok() && self.may_send(kind)
        })
    }

    async fn add_statement(
        &mut self,
        script: &mut Script,
        statement: Statement,
        last: bool,
    ) -> Result<(), Box<Refusal>> {
        let mut execution = self.admit_statement(statement, last).await?;
        if let Some(write) = &execution.write {
            script.add(&write.stamp().sql());
            self.expect_in_query(Expected::Own(Own::Stamp));
        }
        let statement = execution.portal.as_deref().and_then(Portal::statement);
        execution.offset = script.add(statement.map_or("", Statement::text));
        self.expect_in_query(Expected::Result(execution));
        Ok(())
    }

    pub(super) async fn admit_statement(
        &mut self,
        statement: Statement,
        last: bool,
    ) -> Result<Execution, Box<Refusal>> {
        // An earlier statement of this Query may have changed the search path.
        let statement = if self.is_current(&statement) {
            Some(statement)
        } else {
            Box::pin(self.check_again(&statement)).await?
        };
        let prepared = Arc::new(Prepared::new(statement, Vec::new()));
        let cursor = self.cursor_of(prepared.kind()).unwrap_or_default();
        let portal = Arc::new(Portal::new(prepared, Bytes::new(), cursor.clone()));
        let admitted = self.admit(&portal, cursor.as_ref(), last).await;
        admitted.map_err(|problem| {
            let subject = Subject::of(&portal);
            Box::new(Refusal { problem, subject })
        })
    }

    pub(super) fn end_query(&mut self, text: &str, asker: Asker) {
        frames::put(&mut self.server.link.output, b'Q', |out| {
            out.put_slice(text.as_bytes());
            out.put_u8(0);
        });
        self.expect_in_query(Expected::Ready(Boundary::Query(asker)));
    }

    pub(super) fn expect_in_query(&mut self, expected: Expected) {
        self.queue.push(expected, self.inbox.place(), true);
    }

    pub(super) async fn check(&self, sql: &[u8]) -> Result<Vec<Statement>, Box<Refusal>> {
        let text = rules::utf8(sql).map_err(|problem| Refusal {
            problem,
            subject: Subject::of_text(sql),
        })?;
        let checked = self.agent.checker.check(
            &self.agent,
            text,
            Mode::Wire,
            &self.ahead.settings().search_path,
        );
        checked
            .await
            .map_err(|refused| Box::new(Refusal::of_text(sql, *refused)))
    }

    pub(super) async fn check_again(
        &self,
        statement: &Statement,
    ) -> Result<Option<Statement>, Box<Refusal>> {
        Ok(self.check(statement.sql().as_bytes()).await?.pop())
    }

    pub(super) fn is_current(&self, statement: &Statement) -> bool {
        self.agent
            .checker
            .is_current(&statement.verdict, &self.ahead.settings().search_path)
    }
}

impl Script {
    /// Returns how many characters come before the statement, which is how Postgres places an error.
    fn add(&mut self, statement: &str) -> usize {
        if !self.text.is_empty() {
            // The text so far may end in a line comment.
            self.text.push_str("\n;");
            self.counted_characters += self.text[self.counted_bytes..].chars().count();
            self.counted_bytes = self.text.len();
        }
        self.text.push_str(statement);
        self.counted_characters
    }
}
