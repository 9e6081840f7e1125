//! The part of the status that the database answers.

use std::time::Duration;

use serde::Deserialize;

use super::readiness::{awaits_setup, has_expired, installed, usable};
use super::{Draft, Passkeys, SetupState};
use crate::config::SetupKind;
use crate::guard::install::{Comparison, GuardState, Installed};
use crate::guard::signing::{Key, KeyKind};
use crate::pipeline::{Agent, signing};
use crate::problem::{Cause, Finding, Problem, Severity};

/// Short enough that `status` answers before a host gives up on it.
const ANSWER_TIME: Duration = Duration::from_secs(15);
const MAX_LISTED: usize = 10;

/// What `basalt.health()` answers.
#[derive(Deserialize)]
struct Health {
    paused: bool,
    gaps: Vec<Gap>,
    excesses: Vec<Excess>,
}

/// A table that the agent can change and that has no working trigger.
#[derive(Deserialize)]
pub struct Gap {
    pub table: String,
    /// SQL to run, where `basalt init` is not the cure.
    pub fix: Option<String>,
}

/// Something that the agent's role can do and was not given by `basalt init`.
#[derive(Deserialize)]
pub struct Excess {
    pub what: String,
    pub fix: String,
    fatal: bool,
}

pub(super) async fn examine(agent: &Agent, draft: &mut Draft<'_>) {
    let outcome = tokio::time::timeout(ANSWER_TIME, ask(agent, draft)).await;
    let too_slow =
        || Problem::new(Cause::DatabaseUnreachable).saying("the database did not answer");
    if let Err(problem) = outcome.unwrap_or_else(|_| Err(too_slow())) {
        explain(agent, &problem, draft);
    }
}

async fn ask(agent: &Agent, draft: &mut Draft<'_>) -> Result<(), Problem> {
    let installed = installed(&agent.guard).await?;
    draft.status.guard = Comparison::with(&installed);
    judge_setup(agent, &installed, draft);
    if usable(&installed)? == GuardState::UpgradeAvailable {
        draft.add(Finding::GuardUpgradeAvailable, None);
    }
    let expected = agent.config.install_id;
    if expected.is_some_and(|expected| expected != installed.install_id) {
        draft.add(Finding::LedgerReinstalled, None);
    }
    let health = agent.guard.call("select basalt.health()", &[]);
    let (health, keys) = tokio::try_join!(health, signing::keys(agent))?;
    judge_health(&health, draft);
    judge_keys(&keys, &agent.site.origin, draft);
    Ok(())
}

fn explain(agent: &Agent, problem: &Problem, draft: &mut Draft<'_>) {
    let setup = agent.config.setup.as_ref();
    if let Some(setup) = setup.filter(|_| draft.status.setup.code.is_none()) {
        let (state, finding) = if has_expired(setup) {
            (SetupState::Expired, Finding::SetupExpired)
        } else {
            (SetupState::Pending, Finding::SetupNotRun)
        };
        draft.note_setup(setup, state);
        if awaits_setup(setup, problem) {
            draft.add(finding, None);
            return;
        }
    }
    let finding = match problem.cause() {
        Cause::CredentialRejected => Finding::CredentialRejected,
        Cause::TooManyConnections => Finding::TooManyConnections,
        Cause::GuardOutdated => Finding::GuardOutdated,
        // The schema is there, and this role may no longer use it.
        Cause::GuardMissing if problem.message().starts_with("permission denied") => {
            Finding::EngineRevoked
        }
        Cause::GuardMissing => {
            draft.status.guard = Comparison::without(GuardState::Missing);
            Finding::GuardMissing
        }
        _ => Finding::DatabaseUnreachable,
    };
    let is_newer = draft.status.guard.state == GuardState::Newer;
    let report = draft.add(finding, None);
    report.message = problem.message().to_string();
    if finding == Finding::GuardOutdated && is_newer {
        "The guard was upgraded by a newer basalt. Install that version here, and restart the engine."
            .clone_into(&mut report.person_message);
        report.next_steps.retain(|step| step.command.is_none());
    }
}

fn judge_setup(agent: &Agent, installed: &Installed, draft: &mut Draft<'_>) {
    let Some(setup) = &agent.config.setup else {
        return;
    };
    // The login works, so the code that asked for it has been run.
    let state = if installed.last_setup == Some(setup.id) || setup.kind == SetupKind::Install {
        SetupState::Done
    } else if has_expired(setup) {
        SetupState::Expired
    } else {
        SetupState::Pending
    };
    draft.note_setup(setup, state);
    if state == SetupState::Pending {
        draft.add(Finding::SetupChangePending, None);
    }
}

fn judge_health(health: &Health, draft: &mut Draft<'_>) {
    if health.paused {
        "the agent is paused".clone_into(&mut draft.add(Finding::EngineRevoked, None).message);
    }
    if !health.gaps.is_empty() {
        let lines = health.gaps.iter().map(|Gap { table, fix }| match fix {
            Some(fix) => format!("Every role may write {table}. {fix}"),
            None => format!("{table} has no working trigger."),
        });
        draft.add(Finding::GuardIncomplete, Some(listed(lines)));
    }
    if !health.excesses.is_empty() {
        let lines = health.excesses.iter();
        let lines = lines.map(|Excess { what, fix, .. }| format!("It {what}. {fix}"));
        let report = draft.add(Finding::RoleTooPowerful, Some(listed(lines)));
        if !health.excesses.iter().any(|excess| excess.fatal) {
            report.severity = Severity::Warning;
        }
    }
}

fn judge_keys(keys: &[Key], origin: &str, draft: &mut Draft<'_>) {
    let active = || keys.iter().filter(|key| key.is_active());
    draft.status.passkeys = Passkeys {
        registered: keys.len(),
        active: active().count(),
    };
    // Someone who signs only in a terminal has no use for the pages.
    let has_passkey = active().any(|key| key.credential.kind == KeyKind::Passkey);
    let fits_pages = active().any(|key| key.signs_on(origin));
    if active().next().is_none() {
        draft.add(Finding::NoPasskey, None);
    } else if draft.status.pages.served && has_passkey && !fits_pages {
        draft.add(Finding::PortalMismatch, Some(origin.to_owned()));
    }
}

fn listed(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().saturating_sub(MAX_LISTED);
    let more = (more > 0).then(|| format!("And {more} more."));
    lines
        .take(MAX_LISTED)
        .chain(more)
        .collect::<Vec<_>>()
        .join("\n")
}
