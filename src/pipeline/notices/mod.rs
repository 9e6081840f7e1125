//! Tells a webhook or Slack when something waits for a person.
//!
//! The guard keeps what was sent where. So no write waits for a notice, a restart loses none, and
//! of several engines only one sends it.

mod message;
mod sender;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use ring::digest::{SHA256, digest};
use secrecy::ExposeSecret;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::message::Announcement;
use self::sender::Sender;
pub use self::sender::reaches_basalt;
use super::{Agent, Engine, holds};
use crate::config::Notice;
use crate::problem::Result;
use crate::upstream::Bytea;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(engine: Arc<Engine>, shutdown: CancellationToken) {
    let mut sender = None;
    while shutdown
        .run_until_cancelled(tokio::time::sleep(POLL_INTERVAL))
        .await
        .is_some()
    {
        let (config, agents) = (engine.config(), engine.agents());
        if config.notices.is_empty() {
            continue;
        }
        // Made on first need, since it reads the system's certificates.
        let sender = &*sender.get_or_insert_with(Sender::new);
        let rounds = agents.iter().flat_map(|agent| {
            config.notices.iter().map(move |destination| async move {
                if let Err(problem) = send_due(agent, destination, sender).await {
                    tracing::debug!(agent = agent.name, %problem, "cannot look for notices to send");
                }
            })
        });
        shutdown.run_until_cancelled(join_all(rounds)).await;
    }
}

async fn send_due(agent: &Agent, destination: &Notice, sender: &Sender) -> Result<()> {
    let (Notice::Webhook { url, .. } | Notice::Slack { url }) = destination;
    // The address is a secret, so the guard knows it only by its hash.
    let hash = digest(&SHA256, url.expose_secret().as_bytes());
    let hash = &Bytea(hash.as_ref());
    let due: Vec<Uuid> = agent
        .guard
        .call("select basalt.claim_notices($1)", &[hash])
        .await?;
    if due.is_empty() {
        return Ok(());
    }
    let waiting = holds::waiting(agent).await?;
    let sends = waiting
        .iter()
        .filter(|item| due.contains(&item.request.id))
        .map(|item| async move {
            let outcome = sender
                .send(destination, &Announcement::of(agent, item))
                .await;
            if let Err(error) = &outcome {
                agent.metrics.notice_failed();
                tracing::warn!(
                    agent = agent.name,
                    error = format!("{error:#}"),
                    "a notice was not delivered, and will be sent again"
                );
            }
            agent
                .guard
                .call::<()>(
                    "select basalt.settle_notice($1, $2, $3)",
                    &[&item.request.id, hash, &outcome.is_ok()],
                )
                .await
        });
    join_all(sends).await.into_iter().collect()
}
