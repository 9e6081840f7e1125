//! A prepared undo: where it stands, and what to do next.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::scope::in_scope;
use crate::guard::undo::{ScopeKind, Undos};
use crate::pipeline::Agent;
use crate::pipeline::signing::Request;
use crate::problem::{Advice, Cause, Channel, Fact, Facts, Problem, Result, Situation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Pending,
    Applying,
    Applied,
    Expired,
    Rejected,
    /// Signed, but its rows changed before it was applied.
    Stale,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub lines: u64,
    pub restored: u64,
    pub skipped: u64,
    pub pending: u64,
}

/// The result of `request_revert`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revert {
    #[serde(rename = "revertId")]
    pub id: Uuid,
    pub status: Status,
    pub scope: ScopeKind,
    pub scope_id: Uuid,
    pub intent: String,
    pub batched: bool,
    pub rows: u64,
    pub skipped: u64,
    pub expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apply_by: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_id: Option<Uuid>,
    /// Of a batched undo, once it is signed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(rename = "revertUrl", skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(flatten, skip_deserializing)]
    pub advice: Advice,
    #[serde(skip_serializing)]
    pub headline: String,
    #[serde(skip_serializing)]
    pub(super) spans_agents: bool,
    #[serde(skip_serializing)]
    pub(super) request: Request,
    /// Given once, to the person who prepared an undo that spans agents.
    #[serde(skip_serializing)]
    pub(super) pass: Option<String>,
}

impl Revert {
    /// Applies a signed undo that is small enough for one step. Leaves any other as it is.
    pub(super) async fn applied_if_small(self, undos: Undos<'_>) -> Result<Self> {
        if self.status == Status::Applying && !self.batched {
            return self.apply_next(undos, 0).await;
        }
        self.unless_stale()
    }

    pub(super) async fn apply_next(&self, undos: Undos<'_>, max_lines: u32) -> Result<Self> {
        let applied = undos.apply_next::<Self>(self.id, max_lines).await;
        applied
            .map_err(|problem| self.explain(problem))?
            .unless_stale()
    }

    fn unless_stale(self) -> Result<Self> {
        match self.status {
            Status::Stale => Err(self.explain(Cause::RevertRowsChanged.into())),
            _ => Ok(self),
        }
    }

    pub(super) fn explain(&self, problem: Problem) -> Problem {
        in_scope(problem, self.scope, self.scope_id).with(Fact::Id, self.id)
    }

    /// The link that the agent may be given: never that of other agents' work.
    pub(super) fn agents_link(&self, agent: &Agent) -> Option<String> {
        let shown = self.status == Status::Pending && !self.spans_agents && agent.site.pages_served;
        shown.then(|| self.request.link(agent))
    }

    /// Adds the link, the person's message and the next steps.
    pub(super) fn advised(mut self, agent: &Agent, waited: bool) -> Self {
        let situation = match self.status {
            Status::Pending if !self.request.has_key => Situation::RevertNoPasskey,
            Status::Pending if waited => Situation::RevertWaitEnded,
            Status::Pending => Situation::RevertPending,
            Status::Applying => Situation::RevertApplying,
            Status::Applied => Situation::RevertApplied,
            Status::Expired | Status::Stale => Situation::RevertExpired,
            Status::Rejected => Situation::RevertRejected,
        };
        self.url = self.agents_link(agent);
        let mut facts = facts(self.scope, self.scope_id, &self.headline)
            .with(Fact::Id, self.id)
            .with(Fact::ExpiresAt, format_args!("{:.0}", self.expires_at));
        if let Some(url) = &self.url {
            facts = facts.with(Fact::Url, url);
        }
        self.advice = situation.advice(&facts, &agent.audience(Channel::Tool));
        self
    }
}

pub(super) fn facts(kind: ScopeKind, id: Uuid, headline: &str) -> Facts {
    Facts::default()
        .with(Fact::Scope, <&str>::from(kind))
        .with(Fact::ScopeId, id)
        .with(Fact::Headline, headline)
}
