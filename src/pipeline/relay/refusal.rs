//! Refusing a statement: one that fails is sent in its place, and its error is replaced by ours.

use std::sync::Arc;

use uuid::Uuid;

use super::prepared::{OWN_NAME, Portal};
use super::queue::{Asker, Expected};
use super::{End, Progress, Relay};
use crate::pipeline::values;
use crate::problem::{Fact, Problem};
use crate::rules::{Op, Refused, Statement};
use crate::upstream::{FrameError, send};

/// Stands in for a refused statement. It parses, so in a Query the statements before it still run.
pub const FAILING_SQL: &str = "SELECT 'refused by Basalt'::pg_catalog.int4";

/// A problem, and what the ledger says about the statement that had it.
pub struct Refusal {
    pub problem: Problem,
    pub subject: Subject,
}

#[derive(Default)]
pub struct Subject {
    /// `None`: there is no statement to record.
    pub op: Option<Op>,
    pub change_id: Option<Uuid>,
    pub intent: Option<Arc<str>>,
    pub sql: Arc<str>,
    pub params: Vec<Option<String>>,
    pub tables: Arc<[String]>,
}

impl Relay {
    pub(super) fn refuse_query(&mut self, refusal: Refusal) {
        self.expect_in_query(Expected::Refusal(Box::new(refusal)));
        self.end_query(FAILING_SQL, Asker::Client);
    }

    pub(super) fn refuse(&mut self, refusal: Refusal) {
        send::parse(&mut self.server.link.output, OWN_NAME, FAILING_SQL, &[]);
        self.expect(Expected::Refusal(Box::new(refusal)));
    }

    pub(super) fn refuse_too_long(&mut self, tag: u8, bytes: usize) -> Result<Progress, End> {
        let max_bytes = self.client.max_frame_bytes;
        let too_long = FrameError::TooLong {
            tag,
            bytes,
            max_bytes,
        }
        .to_string();
        let refusal = Refusal::bare(Problem::invalid(&too_long).with(Fact::Limit, max_bytes));
        match tag {
            b'Q' => self.refuse_query(refusal),
            b'P' | b'B' => self.refuse(refusal),
            _ => return Err(End::Violation(too_long)),
        }
        Ok(Progress::Sent)
    }
}

impl Refusal {
    pub fn of_text(sql: &[u8], refused: Refused) -> Self {
        let subject = Subject {
            op: Some(refused.op),
            intent: refused.intent.map(Arc::from),
            ..Subject::of_text(sql)
        };
        Self {
            problem: refused.problem,
            subject,
        }
    }

    /// Of a message, with no statement to name.
    pub fn bare(problem: Problem) -> Self {
        Self {
            problem,
            subject: Subject::default(),
        }
    }
}

impl Subject {
    pub fn of(portal: &Portal) -> Self {
        let subject = portal
            .statement()
            .map(Self::of_statement)
            .unwrap_or_default();
        Self {
            params: values::readable(&portal.params()),
            ..subject
        }
    }

    pub fn of_text(sql: &[u8]) -> Self {
        Self {
            op: Some(Op::Other),
            sql: String::from_utf8_lossy(sql).into(),
            ..Self::default()
        }
    }

    pub fn of_statement(statement: &Statement) -> Self {
        Self {
            op: Some(statement.verdict.op()),
            intent: statement.intent().map(Arc::from),
            sql: Arc::clone(statement.sql()),
            tables: Arc::clone(&statement.verdict.table_names),
            ..Self::default()
        }
    }
}
