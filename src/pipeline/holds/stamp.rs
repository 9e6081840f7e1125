//! The call that goes before each write, in the write's own round trip, and tells the guard what
//! the write is and why.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use ring::digest;
use uuid::Uuid;

use super::Statement;
use crate::pipeline::values;
use crate::problem::{Code, Fact};
use crate::rules;
use crate::upstream::{Json, Param, ServerError, ToParam};

/// The same text means another table under another search path, so the path is part of a fingerprint.
macro_rules! with_search_path {
    ($fingerprint:literal) => {
        concat!(
            $fingerprint,
            " operator(pg_catalog.||) pg_catalog.md5(pg_catalog.current_setting('search_path'))"
        )
    };
}
pub(super) use with_search_path;

pub const STAMP_SQL: &str = concat!(
    "select basalt.stamp($1, $2, $3, $4, $5, $6, $7, ",
    with_search_path!("$8"),
    ", $9)"
);

/// The rows that the transaction has changed so far, cascades included.
pub const ROWS_SQL: &str = "select pg_catalog.current_setting('basalt.rows', true)";

#[derive(Clone, Copy, Debug)]
pub struct Stamp<'a> {
    pub change_id: Uuid,
    pub run_id: Uuid,
    pub intent: &'a str,
    pub op: &'a str,
    pub statement: &'a Statement,
    /// The relation that the write names. The stamp fails if it is no longer guarded.
    pub target: Option<u32>,
    /// From `ledger::versions_for_write`.
    pub versions: &'a str,
    /// The write is a transaction by itself. If it has been held before, the stamp then fails.
    pub alone: bool,
}

impl Stamp<'_> {
    /// For `STAMP_SQL`.
    pub fn params(&self) -> Vec<Param> {
        self.params_from(Source::Wire)
    }

    pub fn params_from(&self, source: Source) -> Vec<Param> {
        let shown = values::readable(&self.statement.params);
        let fingerprint = self.alone.then(|| {
            let mut fingerprint = Fingerprint::new(source, self.intent);
            fingerprint.add_statement(self.statement, &shown);
            fingerprint.finish()
        });
        let shown = Some(Json(&shown)).filter(|shown| !shown.0.is_empty());
        let params: [&dyn ToParam; 9] = [
            &self.change_id,
            &self.run_id,
            &self.intent,
            &self.op,
            &&*self.statement.sql,
            &shown,
            &self.versions,
            &fingerprint,
            &self.target,
        ];
        params.iter().map(ToParam::to_param).collect()
    }

    /// `STAMP_SQL` with its parameters as literals, for the simple protocol.
    pub fn sql(&self) -> String {
        let mut pieces = STAMP_SQL.split('$');
        let mut sql = pieces.next().unwrap_or_default().to_owned();
        for (param, piece) in self.params().iter().zip(pieces) {
            match &param.value {
                Some(text) => {
                    sql +=
                        &postgres_protocol::escape::escape_literal(&String::from_utf8_lossy(text));
                }
                None => sql += "null",
            }
            sql += &piece[1..];
        }
        sql
    }
}

/// For `Stamp::target`.
pub fn target_of(checked: &rules::Statement) -> Option<u32> {
    let rules::Kind::Write(write) = &checked.verdict.kind else {
        return None;
    };
    write.table.as_ref().map(|table| table.oid)
}

/// Where a write came from. A write is only "the same" as one that came the same way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Wire,
    /// With the run that the call named.
    Tool(Option<Uuid>),
}

/// What tells that a write has been sent before.
pub(super) struct Fingerprint(digest::Context);

impl Fingerprint {
    pub fn new(source: Source, intent: &str) -> Self {
        let mut fingerprint = Self(digest::Context::new(&digest::SHA256));
        match source {
            Source::Wire => fingerprint.add(b""),
            Source::Tool(run_id) => fingerprint.add(run_id.unwrap_or_default().as_bytes()),
        }
        fingerprint.add(intent.as_bytes());
        fingerprint
    }

    pub fn add(&mut self, part: &[u8]) {
        self.0.update(&(part.len() as u64).to_be_bytes());
        self.0.update(part);
    }

    /// Parameters count as text, since drivers switch to binary after a few uses.
    pub fn add_statement(&mut self, statement: &Statement, params: &[Option<String>]) {
        self.add(statement.sql.trim().as_bytes());
        self.add(&statement.answer_form);
        self.0.update(&(params.len() as u64).to_be_bytes());
        for param in params {
            self.0.update(&[param.is_some().into()]);
            self.add(param.as_deref().unwrap_or_default().as_bytes());
        }
    }

    pub fn finish(self) -> String {
        BASE64_STANDARD_NO_PAD.encode(self.0.finish())
    }
}

/// The hold that a stamp has failed on, because this very write is already waiting.
pub fn held_before(error: &ServerError) -> Option<Uuid> {
    let problem = error
        .guard_problem()
        .filter(|problem| problem.code() == Code::ApprovalRequired)?;
    problem.fact(Fact::Id)?.parse().ok()
}
