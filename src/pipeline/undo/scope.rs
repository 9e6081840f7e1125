//! What to undo, as a tool or a person names it.

use std::collections::BTreeMap;

use serde::Deserialize;
use uuid::Uuid;

use crate::guard::undo::{ScopeKind, Selection};
use crate::pipeline::argument;
use crate::problem::{Cause, Fact, Problem, Result};

const MAX_FILTER_ENTRIES: usize = 20;
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// As JSON: `{"scope": "RUN", "scopeId": "…"}`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "scope", content = "scopeId", rename_all = "UPPERCASE")]
pub enum Scope {
    Change(Uuid),
    Run(Uuid),
    Task(Uuid),
}

impl Scope {
    /// All of one agent's work in the scope.
    pub(super) fn select(self) -> Selection {
        let (kind, id) = match self {
            Self::Change(id) => (ScopeKind::Change, id),
            Self::Run(id) => (ScopeKind::Run, id),
            Self::Task(id) => (ScopeKind::Task, id),
        };
        Selection {
            kind,
            id,
            runs: None,
            tables: None,
            consents: BTreeMap::new(),
            offer_own_columns: false,
        }
    }
}

/// The arguments that `preview_revert` and `request_revert` share.
#[derive(Default, PartialEq)]
pub(super) struct ScopeArgs {
    pub change_id: Option<String>,
    pub run_id: Option<String>,
    pub task_id: Option<String>,
    pub runs: Option<Vec<String>>,
    pub tables: Option<Vec<String>>,
}

impl ScopeArgs {
    pub fn select(self) -> Result<Selection> {
        let scope = match (&self.change_id, &self.run_id, &self.task_id) {
            (Some(id), None, None) => Scope::Change(argument::id("changeId", id)?),
            (None, Some(id), None) => Scope::Run(argument::id("runId", id)?),
            (None, None, Some(id)) => Scope::Task(argument::id("taskId", id)?),
            _ => {
                return Err(Problem::invalid(
                    "give exactly one of changeId, runId and taskId",
                ));
            }
        };
        if self.runs.is_some() && self.task_id.is_none() {
            return Err(Problem::invalid("runs goes only with taskId"));
        }
        let run_ids = |runs: Vec<String>| {
            runs.iter()
                .map(|id| argument::id("an entry of runs", id))
                .collect()
        };
        Ok(Selection {
            runs: filter("runs", self.runs)?.map(run_ids).transpose()?,
            tables: filter("tables", self.tables)?,
            ..scope.select()
        })
    }
}

fn filter(name: &str, entries: Option<Vec<String>>) -> Result<Option<Vec<String>>> {
    match &entries {
        Some(list) if list.is_empty() => Err(Problem::invalid(format!(
            "{name} is empty; leave it out to take all"
        ))),
        Some(list) if list.len() > MAX_FILTER_ENTRIES => Err(Cause::ScopeFilterCap.into()),
        Some(list) if list.iter().any(|entry| entry.contains('\0')) => {
            Err(Problem::invalid(format!("{name} holds a NUL character")))
        }
        _ => Ok(entries),
    }
}

/// Adds what the next steps of an undo's error need, and tells its timeout from a read's.
pub(super) fn in_scope(problem: Problem, kind: ScopeKind, id: Uuid) -> Problem {
    let problem = match problem.cause() {
        Cause::TimeLimit if problem.sql_state() == LOCK_NOT_AVAILABLE => problem
            .because(Cause::RevertTimeLimit)
            .saying("another transaction has locked a row or table that the undo needs"),
        Cause::TimeLimit => problem.because(Cause::RevertTimeLimit),
        _ => problem,
    };
    problem
        .with(Fact::Scope, <&str>::from(kind))
        .with(Fact::ScopeId, id)
}
