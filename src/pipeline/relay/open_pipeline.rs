//! From Postgres 18 on, an Execute leaves its transaction open until the next Sync, even past a Query
//! of one statement. A Query of several still commits it, so there a write and its stamp go apart.

use std::collections::VecDeque;

use super::admission::Execution;
use super::queue::{Asker, Expected, Own};
use super::simple::TRAILER_SQL;
use super::{Progress, Relay};
use crate::rules::{Kind, Statement};

const FIRST_VERSION: u32 = 18;

impl Relay {
    /// Only the server can say whether a pipeline is open, and a Query of our own makes it say so.
    pub(super) fn ask_if_pipeline_is_open(&mut self, statements: &VecDeque<Statement>) -> bool {
        let gets_company =
            is_lone_write(statements) || statements.len() == 1 && self.ahead.writes() > 0;
        let unsure = gets_company
            && self.queue.is_mid_segment()
            && !self.ahead.in_block()
            && self.server.major_version() >= Some(FIRST_VERSION);
        if unsure {
            self.expect_in_query(Expected::Own(Own::Trailer));
            self.end_query(TRAILER_SQL, Asker::Relay);
        }
        unsure
    }

    pub(super) fn needs_own_stamp_query(&self, statements: &VecDeque<Statement>) -> bool {
        is_lone_write(statements) && self.ahead.in_pipeline()
    }

    /// The write follows once its stamp has been answered. Were that to fail, it would run unstamped.
    pub(super) async fn send_stamp_query(&mut self, statement: Statement) {
        match self.admit_statement(statement, false).await {
            Ok(execution) => {
                let stamp = execution.write.as_ref().map(|write| write.stamp().sql());
                self.expect_in_query(Expected::Own(Own::Stamp));
                self.end_query(stamp.as_deref().unwrap_or(TRAILER_SQL), Asker::Relay);
                self.inbox.defer_stamped(execution);
            }
            Err(refusal) => self.refuse_query(*refusal),
        }
    }

    pub(super) fn send_stamped(&mut self, execution: Execution) -> Progress {
        let portal = execution.portal.clone();
        let statement = portal.as_ref().and_then(|portal| portal.statement());
        self.queue.make_exclusive();
        self.expect_in_query(Expected::Result(execution));
        self.end_query(statement.map_or("", Statement::text), Asker::Client);
        Progress::Sent
    }
}

fn is_lone_write(statements: &VecDeque<Statement>) -> bool {
    statements.len() == 1 && matches!(statements[0].verdict.kind, Kind::Write(_))
}
