//! Whether this binary may use the agent's guard at all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::config::{Setup, SetupKind};
use crate::guard::Guard;
use crate::guard::install::{Comparison, GuardState, Installed};
use crate::pipeline::Agent;
use crate::problem::{Cause, Fact, Problem};

const RECHECK_AFTER: Duration = Duration::from_secs(1);
/// After a quiet spell the answer is too old to go on with while it is checked again.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

/// The last good answer. A bad one is not kept, so a repair counts at once.
#[derive(Default)]
pub struct Readiness(Arc<Mutex<Option<(Instant, GuardState)>>>);

impl Agent {
    /// As [`require_guard`], but a busy agent's calls never wait for it.
    pub async fn ready(&self) -> Result<GuardState, Problem> {
        if let Some(state) = self.readiness.recent(&self.guard) {
            return Ok(state);
        }
        let state = require_guard(self).await?;
        *self.readiness.0.lock() = Some((Instant::now(), state));
        Ok(state)
    }
}

impl Readiness {
    fn recent(&self, guard: &Guard) -> Option<GuardState> {
        let mut last = self.0.lock();
        let (checked_at, state) = last.as_mut()?;
        let age = checked_at.elapsed();
        if age > TRUSTED_FOR {
            return None;
        }
        if age > RECHECK_AFTER {
            *checked_at = Instant::now();
            let (last, guard) = (Arc::clone(&self.0), guard.clone());
            tokio::spawn(async move {
                let state = installed(&guard).await.and_then(|it| usable(&it));
                *last.lock() = state.ok().map(|state| (Instant::now(), state));
            });
        }
        Some(*state)
    }
}

/// Asks the database. Gives the state of a guard that can be used.
pub async fn require_guard(agent: &Agent) -> Result<GuardState, Problem> {
    match installed(&agent.guard).await {
        Ok(installed) => usable(&installed),
        Err(problem) => Err(match &agent.config.setup {
            Some(setup) if awaits_setup(setup, &problem) => setup_problem(setup),
            _ => problem,
        }),
    }
}

pub(super) async fn installed(guard: &Guard) -> Result<Installed, Problem> {
    let outcome = guard.try_call(Installed::QUERY, &[]).await;
    outcome.map_err(|error| match error.sql_state() {
        // Every version of the guard has this function and its table.
        Some("42883" | "42P01") => Problem::new(Cause::GuardMissing).saying(error.to_string()),
        _ => error.into(),
    })
}

pub(super) fn usable(installed: &Installed) -> Result<GuardState, Problem> {
    let comparison = Comparison::with(installed);
    if comparison.usable {
        return Ok(comparison.state);
    }
    let message = match comparison.state {
        GuardState::Newer => {
            "the guard is at a later version than this basalt can use; install a newer basalt and restart the engine"
        }
        _ => "the guard is at an earlier version than this basalt needs",
    };
    Err(Problem::new(Cause::GuardOutdated).saying(message))
}

/// Until its first setup code is run, an agent has no login.
pub(super) fn awaits_setup(setup: &Setup, problem: &Problem) -> bool {
    setup.kind == SetupKind::Install
        && matches!(
            problem.cause(),
            Cause::CredentialRejected | Cause::GuardMissing
        )
}

pub(super) fn has_expired(setup: &Setup) -> bool {
    setup.expires_at <= Timestamp::now()
}

fn setup_problem(setup: &Setup) -> Problem {
    if has_expired(setup) {
        return Problem::new(Cause::SetupExpired);
    }
    Problem::new(Cause::SetupPending).with(Fact::SetupCode, &setup.code)
}
