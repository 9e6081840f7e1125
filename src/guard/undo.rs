//! Typed calls to the guard's undo functions.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Guard;
use crate::problem::Result;
use crate::upstream::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "lowercase")]
pub enum ScopeKind {
    Change,
    Run,
    Task,
}

/// The work to undo.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    pub kind: ScopeKind,
    pub id: Uuid,
    pub runs: Option<Vec<Uuid>>,
    pub tables: Option<Vec<String>>,
    /// By agent: proof that the caller also holds that agent's login.
    pub consents: BTreeMap<String, String>,
    /// Keeps a plan that restores nothing as it stands, if a person could widen it to own columns.
    pub offer_own_columns: bool,
}

/// What a person leaves out of an undo, or adds to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Narrowing {
    pub keep_runs: Vec<Uuid>,
    pub keep_tables: Vec<String>,
    /// By `rowId`.
    pub keep_rows: Vec<String>,
    /// Also restore the agent's own columns of rows whose other columns have changed.
    pub own_columns: bool,
}

/// Which lines of a plan to show.
#[derive(Clone, Copy)]
pub struct LinePage {
    pub after_line: u32,
    pub limit: u32,
    pub pending_only: bool,
}

/// One agent's undos. Results are generic because they embed the pipeline's signing request.
#[derive(Clone, Copy)]
pub struct Undos<'a> {
    pub guard: &'a Guard,
    /// For the calls that plan or apply. Zero is no limit.
    pub time_limit: Duration,
}

impl Undos<'_> {
    /// `None` if this agent has no work in the scope.
    pub async fn consent(self, kind: ScopeKind, id: Uuid) -> Result<Option<String>> {
        let sql = "select basalt.consent_to_revert(upper($1), $2)";
        self.guard.call(sql, &[&<&str>::from(kind), &id]).await
    }

    pub async fn last_written_run(self) -> Result<Option<Uuid>> {
        self.guard
            .call("select basalt.last_written_run()", &[])
            .await
    }

    pub async fn preview<T: DeserializeOwned>(self, work: &Selection, page: LinePage) -> Result<T> {
        let sql = "select basalt.preview_revert($1, $2, $3)";
        self.guard
            .call_within(
                self.time_limit,
                sql,
                &[&Json(work), &page.after_line, &page.limit],
            )
            .await
    }

    pub async fn prepare<T: DeserializeOwned>(self, work: &Selection, intent: &str) -> Result<T> {
        let sql = "select basalt.prepare_revert($1, $2)";
        self.guard
            .call_within(self.time_limit, sql, &[&Json(work), &intent])
            .await
    }

    pub async fn summary<T: DeserializeOwned>(self, id: Uuid) -> Result<T> {
        self.guard.call("select basalt.revert($1)", &[&id]).await
    }

    pub async fn review<T: DeserializeOwned>(
        self,
        id: Uuid,
        pass: Option<&str>,
        page: LinePage,
    ) -> Result<T> {
        let sql = "select basalt.review_revert($1, $2, $3, $4, $5)";
        self.guard
            .call(
                sql,
                &[
                    &id,
                    &pass,
                    &page.after_line,
                    &page.limit,
                    &page.pending_only,
                ],
            )
            .await
    }

    pub async fn narrow(self, id: Uuid, pass: Option<&str>, narrowing: &Narrowing) -> Result<()> {
        let sql = "select basalt.narrow_revert($1, $2, $3)";
        self.guard
            .call_within(self.time_limit, sql, &[&id, &pass, &Json(narrowing)])
            .await
    }

    pub async fn reissue_link<T: DeserializeOwned>(self, id: Uuid) -> Result<T> {
        let sql = "select basalt.reissue_revert_link($1)";
        self.guard.call_within(self.time_limit, sql, &[&id]).await
    }

    /// Applies the first `max_lines` pending lines. A plan that is not batched applies whole.
    pub async fn apply_next<T: DeserializeOwned>(self, id: Uuid, max_lines: u32) -> Result<T> {
        let sql = "select basalt.apply_revert($1, $2)";
        self.guard
            .call_within(self.time_limit, sql, &[&id, &max_lines])
            .await
    }

    pub async fn apply_lines<T: DeserializeOwned>(self, id: Uuid, lines: &[i32]) -> Result<T> {
        let sql = "select basalt.apply_revert_batch($1, $2)";
        self.guard
            .call_within(self.time_limit, sql, &[&id, &lines.to_vec()])
            .await
    }
}
