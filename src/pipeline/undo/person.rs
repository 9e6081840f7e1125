//! Undo as a person drives it, from the terminal or the pages. Nothing here has a time limit.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::scope::in_scope;
use super::{Narrowing, Progress, Revert, Review, Scope, Status};
use crate::guard::undo::{LinePage, Selection, Undos};
use crate::limits::MAX_PAGE_ITEMS;
use crate::pipeline::{Agent, argument, ledger};
use crate::problem::{Cause, Problem, Result};

/// Large enough to work set-wise, small enough to hold row locks only briefly.
const LINES_PER_BATCH: u32 = 5_000;
/// In a link's secret, before the pass that shows other agents' lines.
const PASS_SEPARATOR: char = '.';

pub struct Prepared {
    /// The agent whose login holds the undo.
    pub agent: Arc<Agent>,
    pub revert_id: Uuid,
    pub secret: String,
    pub url: String,
}

/// The agent's newest run that changed a row.
pub async fn last_run(agent: &Agent) -> Result<Uuid> {
    let none = || Problem::new(Cause::RunNotFound).saying("no run of this agent has changed a row");
    undos(agent).last_written_run().await?.ok_or_else(none)
}

pub async fn dry_run(agents: &[Arc<Agent>], scope: Scope, limit: u32) -> Result<Review> {
    let (owner, work) = gather(agents, scope).await?;
    let page = LinePage {
        after_line: 0,
        limit,
        pending_only: false,
    };
    let review = undos(owner).preview(&work, page).await;
    review.map_err(|problem| in_scope(problem, work.kind, work.id))
}

pub async fn prepare(agents: &[Arc<Agent>], scope: Scope, intent: &str) -> Result<Prepared> {
    let intent = argument::intent(intent)?;
    let (owner, work) = gather(agents, scope).await?;
    let revert = undos(owner).prepare::<Revert>(&work, intent).await;
    let revert = revert.map_err(|problem| in_scope(problem, work.kind, work.id))?;

    let mut url = revert.request.link(owner);
    if let Some(pass) = &revert.pass {
        url = format!("{url}{PASS_SEPARATOR}{pass}");
    }
    let secret = url
        .rsplit_once("#s=")
        .map(|(_, secret)| secret.to_owned())
        .unwrap_or_default();
    Ok(Prepared {
        agent: Arc::clone(owner),
        revert_id: revert.id,
        secret,
        url,
    })
}

/// The first agent with work in the scope holds the undo, and the others with work consent to it.
async fn gather(agents: &[Arc<Agent>], scope: Scope) -> Result<(&Arc<Agent>, Selection)> {
    let mut work = Selection {
        offer_own_columns: true,
        ..scope.select()
    };
    let mut owner = None;
    for agent in agents {
        ledger::deliver(agent).await?;
        match undos(agent).consent(work.kind, work.id).await? {
            Some(_) if owner.is_none() => owner = Some(agent),
            Some(consent) => drop(work.consents.insert(agent.name.clone(), consent)),
            None => {}
        }
    }
    // With no work anywhere, the guard says which kind of id is unknown.
    let owner = owner.or(agents.first());
    Ok((
        owner.ok_or_else(|| Problem::invalid("no agent is configured"))?,
        work,
    ))
}

pub async fn review(
    agent: &Agent,
    id: Uuid,
    secret: Option<&str>,
    after_line: u32,
    limit: u32,
) -> Result<Review> {
    let page = LinePage {
        after_line,
        limit,
        pending_only: false,
    };
    undos(agent).review(id, pass_in(secret), page).await
}

/// Plans again, in place of any earlier narrowing.
pub async fn narrow(
    agent: &Agent,
    id: Uuid,
    secret: Option<&str>,
    narrowing: Narrowing,
) -> Result<Review> {
    if narrowing
        .keep_tables
        .iter()
        .chain(&narrowing.keep_rows)
        .any(|name| name.contains('\0'))
    {
        return Err(Problem::invalid("a name holds a NUL character"));
    }
    undos(agent).narrow(id, pass_in(secret), &narrowing).await?;
    review(agent, id, secret, 0, MAX_PAGE_ITEMS.unsigned_abs()).await
}

pub async fn apply_if_small(agent: &Agent, id: Uuid) -> Result<Revert> {
    let revert: Revert = undos(agent).summary(id).await?;
    revert.applied_if_small(undos(agent)).await
}

/// Applies all that is left of a signed undo.
pub async fn finish(
    agent: &Agent,
    id: Uuid,
    mut on_progress: impl FnMut(&Progress) + Send,
) -> Result<Revert> {
    let mut revert: Revert = undos(agent).summary(id).await?;
    while revert.status != Status::Applied {
        revert = revert.apply_next(undos(agent), LINES_PER_BATCH).await?;
        revert.progress.iter().for_each(&mut on_progress);
    }
    Ok(revert)
}

fn pass_in(secret: Option<&str>) -> Option<&str> {
    secret?.split_once(PASS_SEPARATOR).map(|(_, pass)| pass)
}

fn undos(agent: &Agent) -> Undos<'_> {
    Undos {
        guard: &agent.guard,
        time_limit: Duration::ZERO,
    }
}
