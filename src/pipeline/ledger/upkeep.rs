//! The engine's background work on one agent's ledger. It ends with the agent.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::delivery::deliver;
use super::seals::seal;
use crate::guard::ledger as guard;
use crate::pipeline::Agent;

/// Entries gather for this long, so that a busy agent's travel in large batches.
const GATHERING: Duration = Duration::from_millis(100);
/// How often to look for what a process that died has left in the spool.
const IDLE_DELIVERY: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);
const SEALING: Duration = Duration::from_mins(1);
const TALLYING: Duration = Duration::from_mins(1);
const PRUNING: Duration = Duration::from_hours(1);

pub fn start_upkeep(agent: &Arc<Agent>) {
    let appended = Arc::clone(&agent.ledger.courier.appended);
    tokio::spawn(keep_delivering(Arc::downgrade(agent), appended));
    tokio::spawn(keep_sealing(Arc::downgrade(agent)));
    tokio::spawn(keep_tallying(Arc::downgrade(agent)));
    tokio::spawn(keep_pruning(Arc::downgrade(agent)));
}

async fn keep_delivering(agent: Weak<Agent>, appended: Arc<Notify>) {
    let mut failing = false;
    while let Some(agent) = agent.upgrade() {
        let delivery = deliver(&agent).await;
        if let Err(problem) = &delivery
            && !failing
        {
            tracing::warn!(agent = agent.name, %problem, "records wait in the spool");
        }
        failing = delivery.is_err();
        drop(agent);
        if failing {
            sleep(RETRY).await;
        } else if timeout(IDLE_DELIVERY, appended.notified()).await.is_ok() {
            sleep(GATHERING).await;
        }
    }
}

async fn keep_sealing(agent: Weak<Agent>) {
    while let Some(agent) = agent.upgrade() {
        if let Err(problem) = seal(&agent).await {
            tracing::debug!(agent = agent.name, %problem, "the ledger was not sealed");
        }
        drop(agent);
        sleep(SEALING).await;
    }
}

async fn keep_tallying(agent: Weak<Agent>) {
    while let Some(agent) = agent.upgrade() {
        if let Err(problem) = guard::tally(&agent.guard).await {
            tracing::debug!(agent = agent.name, %problem, "the ledger was not tallied");
        }
        drop(agent);
        sleep(TALLYING).await;
    }
}

async fn keep_pruning(agent: Weak<Agent>) {
    while let Some(agent) = agent.upgrade() {
        let pause = match guard::prune(&agent.guard).await {
            Ok(true) => RETRY,
            Ok(false) => PRUNING,
            Err(problem) => {
                tracing::debug!(agent = agent.name, %problem, "the ledger was not pruned");
                PRUNING / 60
            }
        };
        drop(agent);
        sleep(pause).await;
    }
}
