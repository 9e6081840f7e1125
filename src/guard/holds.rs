//! Held writes and allowances as the guard keeps them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::Guard;
use super::signing::Request;
use crate::problem::Result;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    #[serde(rename = "approvalId")]
    pub id: Uuid,
    pub run_id: Uuid,
    pub task_id: Option<Uuid>,
    pub intent: String,
    pub op: String,
    pub statement: Option<String>,
    pub params: Option<Value>,
    pub assigned_columns: Option<Vec<String>>,
    pub rows: u64,
    pub headline: String,
    pub why_text: Option<String>,
    pub status: HoldStatus,
    /// Once it has been applied.
    pub change_id: Option<Uuid>,
    pub method: Method,
    /// What the engine stored in order to apply it.
    pub engine: Option<Value>,
    pub request: Request,
    /// Storing it found that it was there already.
    #[serde(default)]
    pub again: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum HoldStatus {
    Pending,
    Approved,
    Applied,
    Rejected,
    Expired,
    /// It can no longer apply, and the same write will be held anew.
    Abandoned,
}

/// How a hold is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Method {
    /// Its one statement is run again.
    Rerun,
    /// The guard writes its rows again.
    Replay,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Allowance {
    pub run_id: Uuid,
    pub intent: String,
    pub headline: String,
    pub request: Request,
}

/// An undo that waits for a signature or is being applied.
#[derive(Clone, Debug, Deserialize)]
pub struct OpenRevert {
    pub request: Request,
    #[serde(flatten)]
    pub summary: Map<String, Value>,
}

/// Which part of a list to fetch.
#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    pub status: Option<&'a str>,
    pub after: Option<Uuid>,
    pub newest_first: bool,
    pub max: i32,
}

impl Guard {
    pub async fn hold(&self, id: Uuid) -> Result<Hold> {
        self.call("select basalt.hold($1)", &[&id]).await
    }

    /// The hold with its rows, less what only the engine may use.
    pub async fn hold_for_review(&self, id: Uuid) -> Result<Value> {
        let sql = "select basalt.hold($1, true) - '{engine,writeKey,request}'::text[]";
        self.call(sql, &[&id]).await
    }

    pub async fn abandon_hold(&self, id: Uuid) -> Result<()> {
        self.call("select basalt.abandon_hold($1)", &[&id]).await
    }

    pub async fn open_holds(&self, run_id: Option<Uuid>, window: Window<'_>) -> Result<Vec<Hold>> {
        let Window {
            status,
            after,
            newest_first,
            max,
        } = &window;
        let sql = "select basalt.list_holds($1, $2, $3, $4, $5)";
        self.call(sql, &[&run_id, status, after, newest_first, max])
            .await
    }

    pub async fn open_reverts(&self, window: Window<'_>) -> Result<Vec<OpenRevert>> {
        let Window {
            status,
            after,
            newest_first,
            max,
        } = &window;
        let sql = "select basalt.list_reverts($1, $2, $3, $4)";
        self.call(sql, &[status, after, newest_first, max]).await
    }

    /// How many rows a change wrote, if it has committed.
    pub async fn rows_written_by(&self, change_id: Uuid) -> Result<Option<u64>> {
        self.call("select basalt.outcome($1) -> 'rows'", &[&change_id])
            .await
    }

    /// No `tables` means all that the agent can change.
    pub async fn request_allowance(
        &self,
        run_id: Uuid,
        intent: &str,
        max_rows: i32,
        tables: Option<&[String]>,
        lifetime: Duration,
    ) -> Result<Allowance> {
        let sql =
            "select basalt.request_allowance($1, $2, $3, $4, pg_catalog.make_interval(secs => $5))";
        self.call(
            sql,
            &[&run_id, &intent, &max_rows, &tables, &lifetime.as_secs()],
        )
        .await
    }

    pub async fn allowance_for_review(&self, id: Uuid) -> Result<Value> {
        self.call("select basalt.allowance($1) - 'request'", &[&id])
            .await
    }

    pub async fn open_allowances(&self) -> Result<Vec<Allowance>> {
        self.call("select basalt.list_allowances()", &[]).await
    }

    pub async fn end_allowance(&self, id: Uuid) -> Result<()> {
        self.call("select null from basalt.end_allowance($1)", &[&id])
            .await
    }
}
