//! Links to the signing pages.
//!
//! A link's secret is derived from the request's seed and the agent's database password. So every
//! engine gives the same link, and neither the database nor a backup of it holds one.

use std::sync::Arc;

use futures_util::StreamExt as _;
use futures_util::stream::FuturesUnordered;
use ring::hmac;
use uuid::Uuid;

use super::{Purpose, Request, find_request, sha256};
use crate::guard::signing::Base64;
use crate::pipeline::{Agent, Engine};
use crate::problem::{Cause, Problem, Result};

/// Short enough that an agent copies a link without mistakes.
pub const SECRET_BYTES: usize = 16;

impl Request {
    pub fn link(&self, agent: &Agent) -> String {
        let page = match self.purpose {
            Purpose::Undo => "reverts",
            _ => "approvals",
        };
        let secret = Base64::encode(derive_secret(agent, "link", self.link_seed));
        format!("{}/{page}/{}#s={secret}", agent.site.origin, self.id)
    }
}

/// The agent and request that a link leads to.
pub async fn open_link(engine: &Engine, id: Uuid, secret: &str) -> Result<(Arc<Agent>, Request)> {
    // What follows a dot is the undo's own: it shows a person the lines of other agents.
    let secret = secret.split_once('.').map_or(secret, |(ours, _)| ours);
    let secret = &Base64::decode(secret).ok_or_else(|| Problem::new(Cause::LinkNotFound))?;
    search_agents(engine, |agent| async move {
        let opens = |seed| is_secret(&agent, "link", seed, secret);
        match find_request(&agent, id).await? {
            Some(request) if opens(request.link_seed) => Ok(Some(request)),
            Some(request) if request.reset_link_seed.is_some_and(opens) => {
                Err(Problem::new(Cause::LinkReset))
            }
            _ => Ok(None),
        }
    })
    .await
}

/// Asks all agents at once, because a link names none and one database may be down.
pub async fn search_agents<Found, Search>(
    engine: &Engine,
    search: impl Fn(Arc<Agent>) -> Search,
) -> Result<(Arc<Agent>, Found)>
where
    Search: Future<Output = Result<Option<Found>>>,
{
    let mut searches = FuturesUnordered::new();
    for agent in engine.agents() {
        let answer = search(Arc::clone(&agent));
        searches.push(async move { (agent, answer.await) });
    }
    let mut problem = Problem::new(Cause::LinkNotFound);
    while let Some((agent, answer)) = searches.next().await {
        match answer {
            Ok(Some(found)) => return Ok((agent, found)),
            Err(failure) if problem.cause() != Cause::LinkReset => problem = failure,
            _ => {}
        }
    }
    Err(problem)
}

pub fn derive_secret(agent: &Agent, usage: &str, seed: Uuid) -> Vec<u8> {
    let password = agent.config.database.password().unwrap_or_default();
    let key = hmac::Key::new(hmac::HMAC_SHA256, password.as_bytes());
    let tag = hmac::sign(
        &key,
        format!("basalt-{usage}.1\n{}\n{seed}", agent.name).as_bytes(),
    );
    tag.as_ref()[..SECRET_BYTES].to_vec()
}

/// Compares hashes, so that the time taken says nothing about the secret.
pub fn is_secret(agent: &Agent, usage: &str, seed: Uuid, offered: &[u8]) -> bool {
    sha256(derive_secret(agent, usage, seed)) == sha256(offered)
}
