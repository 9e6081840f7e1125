//! Signing in to the inbox.
//!
//! A sign-in is one request per agent, signed with one touch. The session covers the agents whose
//! guard accepted the passkey, and lives in those guards, so all engines share it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::challenge::MAX_REQUESTS_PER_SIGNATURE;
use super::link::{SECRET_BYTES, derive_secret, is_secret};
use super::{Challenge, Purpose, Signed, Status, challenge, reject, request, sign};
use crate::guard::signing::{self as calls, Base64};
use crate::pipeline::{Agent, Engine};
use crate::problem::{Cause, Problem, Result};

const SESSION_LIFETIME: Duration = Duration::from_hours(12);

/// A token is a run of these: a request's id, then the secret derived from it.
const TICKET_BYTES: usize = size_of::<Uuid>() + SECRET_BYTES;

#[derive(Serialize)]
pub struct SignIn {
    pub ids: Vec<Uuid>,
    #[serde(flatten)]
    pub challenge: Challenge,
}

pub struct Session {
    pub agents: Vec<Arc<Agent>>,
    pub key_label: String,
}

/// Leaves out an agent whose database is down, so that it does not lock the person out of the rest.
pub async fn begin_sign_in(engine: &Engine) -> Result<SignIn> {
    let agents = engine.agents();
    let opened = join_all(agents.iter().map(|agent| open(agent))).await;
    let requests = successes(opened)?;
    Ok(SignIn {
        ids: requests.iter().map(|&(_, id)| id).collect(),
        challenge: challenge(&requests, None).await?,
    })
}

/// Gives the session's token.
pub async fn finish_sign_in(engine: &Engine, ids: &[Uuid], signed: &Signed) -> Result<String> {
    if ids.len() > MAX_REQUESTS_PER_SIGNATURE {
        return Err(Problem::invalid("too many ids for one sign-in"));
    }
    let agents = engine.agents();
    let tickets = join_all(agents.iter().map(|agent| admit(agent, ids, signed))).await;
    Ok(Base64::encode(successes(tickets)?.concat()))
}

/// `None` if the token is wrong, or its session has ended for every agent.
pub async fn session(engine: &Engine, token: &str) -> Result<Option<Session>> {
    let tickets = tickets(engine, token);
    if tickets.is_empty() {
        return Ok(None);
    }
    let checks = join_all(tickets.into_iter().map(|(agent, id)| check(agent, id))).await;
    let (agents, mut labels): (Vec<_>, Vec<_>) = successes(checks)?.into_iter().flatten().unzip();
    Ok(labels.pop().map(|key_label| Session { agents, key_label }))
}

pub async fn sign_out(engine: &Engine, token: &str) -> Result<()> {
    for (agent, id) in tickets(engine, token) {
        if check(Arc::clone(&agent), id).await?.is_some() {
            reject(&agent, id, None).await?;
        }
    }
    Ok(())
}

async fn open(agent: &Agent) -> Result<(&Agent, Uuid)> {
    Ok((
        agent,
        calls::open_sign_in(&agent.guard, &agent.site.origin).await?,
    ))
}

async fn admit(agent: &Agent, ids: &[Uuid], signed: &Signed) -> Result<Vec<u8>> {
    for &id in ids {
        // The purpose matters: an approval code for a hold must not open the inbox.
        let found = calls::request(&agent.guard, id).await?;
        if found.is_some_and(|request| request.purpose == Purpose::SignIn) {
            sign(&[(agent, id)], signed).await?;
            return Ok([id.as_bytes(), &derive_secret(agent, "session", id)[..]].concat());
        }
    }
    Err(Problem::new(Cause::ApprovalNotFound).saying("this sign-in was never begun"))
}

async fn check(agent: Arc<Agent>, id: Uuid) -> Result<Option<(Arc<Agent>, String)>> {
    let request = match request(&agent, id, Purpose::SignIn).await {
        Err(problem) if problem.cause() == Cause::ApprovalNotFound => return Ok(None),
        answer => answer?,
    };
    let is_recent = |at: Timestamp| Timestamp::now() < at + SESSION_LIFETIME;
    let is_live = request.status == Status::Signed && request.signed_at.is_some_and(is_recent);
    Ok(request
        .signed_by
        .filter(|_| is_live)
        .map(|label| (agent, label)))
}

fn tickets(engine: &Engine, token: &str) -> Vec<(Arc<Agent>, Uuid)> {
    let bytes = Base64::decode(token).unwrap_or_default();
    let ticket_of = |agent: Arc<Agent>| {
        let mut tickets = bytes
            .chunks_exact(TICKET_BYTES)
            .take(MAX_REQUESTS_PER_SIGNATURE);
        let id = tickets.find_map(|ticket| {
            let (id, secret) = ticket.split_first_chunk()?;
            let id = Uuid::from_bytes(*id);
            is_secret(&agent, "session", id, secret).then_some(id)
        })?;
        Some((agent, id))
    };
    engine.agents().into_iter().filter_map(ticket_of).collect()
}

/// Fails only if nothing succeeded.
fn successes<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    if results.iter().any(Result::is_ok) {
        return Ok(results.into_iter().flatten().collect());
    }
    let failure = results.into_iter().find_map(Result::err);
    Err(failure.unwrap_or_else(|| Problem::invalid("no agent is configured")))
}
