//! Writes that wait for a person. A write is first sent like any other. If the guard's gate stops
//! its commit, the effect that the gate reports is tried, stored and, once signed, applied.

mod allowance;
mod apply;
mod list;
mod saved;
mod stamp;
mod store;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use uuid::Uuid;

pub use self::allowance::{await_allowance, end_allowance, request_allowance, review_allowance};
pub use self::apply::{Applied, MAX_ANSWER_BYTES, apply, apply_by_id, apply_for_tool};
pub use self::list::{Waiting, list, of_run, waiting};
pub use self::stamp::{ROWS_SQL, STAMP_SQL, Source, Stamp, held_before, target_of};
pub use self::store::{Attempt, Effect, hold, hold_from};
use super::Agent;
use super::signing::{self, Purpose, Request, Status};
use crate::guard::holds::HoldStatus;
pub use crate::guard::holds::{Allowance, Hold};
use crate::problem::{Cause, Fact, Problem, Result};
use crate::upstream::Param;

/// A write as the client sent it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub sql: Arc<str>,
    pub params: Vec<Param>,
    /// The form in which its client wants returned rows. Kept rows answer only the same form.
    pub answer_form: Vec<u8>,
}

pub async fn load(agent: &Agent, id: Uuid) -> Result<Hold> {
    agent.guard.hold(id).await
}

/// What a person needs to see in order to decide, rows included.
pub async fn review(agent: &Agent, id: Uuid) -> Result<Value> {
    agent.guard.hold_for_review(id).await
}

/// Whether the hold is approved within `patience`. One that never can be is an error.
pub async fn wait(agent: &Agent, hold: &Hold, patience: Duration) -> Result<bool> {
    // The hold's own status may be a moment newer than its request's, so the request decides.
    let is_open = hold.request.status == Status::Pending && hold.status != HoldStatus::Abandoned;
    let request = if is_open && !patience.is_zero() {
        &signing::wait(agent, hold.id, Purpose::Hold, patience).await?
    } else {
        &hold.request
    };
    let problem = match request.status {
        Status::Rejected => {
            // The agent hears of a rejection once. After that it may ask again.
            agent.guard.abandon_hold(hold.id).await?;
            rejection(hold.failure(Cause::ApprovalRejected), request)
        }
        Status::Spent => hold.failure(Cause::ApprovalAlreadyUsed),
        _ if hold.status == HoldStatus::Abandoned => hold.failure(Cause::ApprovalRowsChanged),
        Status::Expired => hold.failure(Cause::ApprovalExpired),
        Status::Pending => return Ok(false),
        Status::Signed => return Ok(true),
    };
    Err(problem)
}

fn rejection(problem: Problem, request: &Request) -> Problem {
    match &request.note {
        Some(note) => problem
            .saying(format!("a person rejected it: {note}"))
            .with(Fact::Note, note),
        None => problem,
    }
}

impl Hold {
    /// `APPROVAL_REQUIRED`, with the way to approve.
    pub fn problem(&self, agent: &Agent, waited: bool) -> Problem {
        let cause = if !self.request.has_key {
            Cause::NoPasskey
        } else if waited {
            Cause::WaitEnded
        } else if agent.site.pages_served {
            Cause::Held
        } else {
            Cause::HeldNoPages
        };
        let problem = self.linked(agent, cause);
        match &self.why_text {
            Some(why) => problem.with(Fact::Note, why),
            None => problem,
        }
    }

    /// A problem that tells the person where to sign.
    pub fn linked(&self, agent: &Agent, cause: Cause) -> Problem {
        let problem = self.failure(cause);
        if agent.site.pages_served {
            problem.with(Fact::Url, self.request.link(agent))
        } else {
            problem
        }
    }

    pub fn failure(&self, cause: Cause) -> Problem {
        self.name_in(cause.into())
    }

    fn name_in(&self, problem: Problem) -> Problem {
        let problem = problem
            .with(Fact::Id, self.id)
            .with(Fact::Run, self.run_id)
            .with(Fact::Rows, self.rows)
            .with(Fact::Headline, &self.headline)
            .with(
                Fact::ExpiresAt,
                format_args!("{:.0}", self.request.expires_at),
            );
        match self.change_id {
            Some(change_id) => problem.with(Fact::Change, change_id),
            None => problem,
        }
    }
}
