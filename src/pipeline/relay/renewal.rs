//! Keeps a prepared statement true to the rules while the schema and the search path change.

use std::sync::Arc;

use super::Relay;
use super::extended::{Halt, Step};
use super::prepared::Prepared;
use super::queue::{Asker, Expected, Own};
use crate::rules::{Statement, Tracked};
use crate::upstream::send;

impl Relay {
    /// The statement of that name under today's catalogue and search path. If the text to send has
    /// changed, it is prepared again.
    pub(super) async fn current_statement(&mut self, name: &[u8]) -> Step<Option<Arc<Prepared>>> {
        let lost = name.is_empty() && self.own.unnamed_is_lost;
        let Some(prepared) = self.statements.find(name, self.queue.segment())? else {
            if lost {
                // What the server has under that name is ours, and not the client's to run.
                send::close(&mut self.server.link.output, b'S', name);
                self.expect(Expected::Own(Own::Step));
            }
            return Ok(None);
        };
        let lost = lost && !self.statements.is_proposed(name);
        if !lost
            && prepared
                .statement
                .as_ref()
                .is_none_or(|statement| self.is_current(statement))
        {
            return Ok(Some(prepared));
        }
        Box::pin(self.renew_statement(name, &prepared, lost))
            .await
            .map(Some)
    }

    async fn renew_statement(
        &mut self,
        name: &[u8],
        old: &Prepared,
        lost: bool,
    ) -> Step<Arc<Prepared>> {
        let statement = match &old.statement {
            Some(statement) => self.check_again(statement).await.map_err(Halt::Refused)?,
            None => None,
        };
        let same_text = statement.as_ref().map(as_sent) == old.statement.as_ref().map(as_sent);
        match statement {
            Some(statement) if same_text && !lost => {
                let prepared = Arc::new(old.rechecked(statement));
                self.statements.update(name, Arc::clone(&prepared));
                Ok(prepared)
            }
            // Earlier segments may still be about to find that their own use of the name fails.
            _ if self.queue.awaits_ready() => Err(Halt::Blocked),
            statement => {
                let prepared = Arc::new(old.replaced(statement));
                send::close(&mut self.server.link.output, b'S', name);
                self.expect(Expected::Own(Own::Step));
                self.send_parse(name, Arc::clone(&prepared), Asker::Relay);
                Ok(prepared)
            }
        }
    }

    pub(super) fn send_parse(&mut self, name: &[u8], prepared: Arc<Prepared>, asker: Asker) {
        prepared.put_parse(&mut self.server.link.output, name);
        self.statements
            .propose(name, self.queue.segment(), Arc::clone(&prepared));
        self.expect(Expected::Parsed { prepared, asker });
    }

    /// Blocks until the server has described the statement, and asks it to if nobody has.
    pub(super) fn require_description(&mut self, name: &[u8], prepared: &Arc<Prepared>) -> Step {
        if prepared.described_types.get().is_some() && prepared.shape.get().is_some() {
            return Ok(());
        }
        if !self.queue.awaits_description() {
            self.ask_for_description(name, prepared);
        }
        Err(Halt::Blocked)
    }

    pub(super) fn ask_for_description(&mut self, name: &[u8], prepared: &Arc<Prepared>) {
        self.before_describe(prepared.kind(), b'S', name);
        let hidden = prepared.hidden_columns();
        let (prepared, asker) = (Some(Arc::clone(prepared)), Asker::Relay);
        send::describe(&mut self.server.link.output, b'S', name);
        self.expect(Expected::Parameters {
            prepared: prepared.clone(),
            asker,
        });
        self.expect(Expected::Columns {
            prepared,
            hidden,
            asker,
        });
    }
}

/// What the server's plan rests on: the text, and the types of the columns that we added.
fn as_sent(statement: &Statement) -> (&str, &[Tracked]) {
    (statement.text(), &statement.verdict.tracked)
}
