//! Whether the engine can do its work.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::pipeline::{Agent, Engine, status};

/// Tells the engine's answer to `/healthz` from that of a proxy or another program.
pub const HEALTH_HEADER: &str = "basalt-health";

const CHECK_TIME: Duration = Duration::from_secs(3);
/// Anyone may ask for health, so asking often must not load the database.
const CHECK_LIFETIME: Duration = Duration::from_secs(1);

/// The time and result of an agent's last check.
pub(super) type LastCheck = Mutex<Option<(Instant, bool)>>;

/// Whether every agent can log in to its database and reach the guard there.
pub async fn all_databases_answer(engine: &Engine) -> bool {
    join_all(engine.agents().iter().map(|agent| database_answers(agent)))
        .await
        .into_iter()
        .all(|answers| answers)
}

pub(super) async fn database_answers(agent: &Agent) -> bool {
    let mut health = agent.metrics.health.lock().await;
    if let Some((checked_at, answers)) = *health
        && checked_at.elapsed() < CHECK_LIFETIME
    {
        return answers;
    }
    let check = tokio::time::timeout(CHECK_TIME, status::require_guard(agent));
    let answers = matches!(check.await, Ok(Ok(_)));
    *health = Some((Instant::now(), answers));
    answers
}
