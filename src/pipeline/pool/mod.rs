//! The connections that run an agent's own statements: a limit, and a bounded queue behind it.

use std::time::Duration;

use tokio::sync::Semaphore;

use super::statement::Types;
use crate::config::AgentConfig;
use crate::problem::{Cause, Fact, Problem};
use crate::upstream;
pub use crate::upstream::Lease;

/// How many borrowers may wait for a connection, and for how long.
const QUEUE_LENGTH: usize = 256;
const QUEUE_TIME: Duration = Duration::from_secs(10);

const TOOL_STARTUP: &[(&str, &str)] = &[("application_name", "basalt tools")];

pub struct Pool {
    connections: upstream::Pool,
    limit: usize,
    queue: Semaphore,
    pub(super) types: Types,
}

impl Pool {
    pub fn new(agent: &AgentConfig) -> Self {
        Self {
            connections: upstream::Pool::new(agent.database.clone(), agent.max_connections),
            limit: agent.max_connections,
            queue: Semaphore::new(QUEUE_LENGTH),
            types: Types::default(),
        }
    }

    /// A connection for a client of the proxy port, to `release` afterwards. It was opened with
    /// exactly `startup`, so `RESET ALL` goes back to what the client asked for.
    pub async fn session(&self, startup: &[(String, String)]) -> Result<Lease, Problem> {
        let startup: Vec<_> = startup
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .collect();
        let mut lease = self.lease(&startup).await?;
        lease.drop_kept_statements().await?;
        Ok(lease)
    }

    /// A connection for whole transactions that change no session state, to `keep` afterwards.
    pub async fn shared(&self) -> Result<Lease, Problem> {
        let mut lease = self.lease(TOOL_STARTUP).await?;
        // Results are read from Postgres's text. Poolers follow this setting, and setting it here
        // keeps the database's order of day and month, which a startup parameter would not.
        if !lease
            .parameter("DateStyle")
            .is_some_and(|style| style.starts_with("ISO"))
        {
            lease.batch("set datestyle = iso").await?;
        }
        Ok(lease)
    }

    pub fn in_use(&self) -> usize {
        self.connections.in_use()
    }

    pub fn waiting(&self) -> usize {
        QUEUE_LENGTH - self.queue.available_permits()
    }

    async fn lease(&self, startup: &[(&str, &str)]) -> Result<Lease, Problem> {
        let slot = if let Some(slot) = self.connections.try_slot() {
            slot
        } else {
            let _place = self.queue.try_acquire().map_err(|_| self.exhausted())?;
            let turn = tokio::time::timeout(QUEUE_TIME, self.connections.slot());
            turn.await.map_err(|_| self.exhausted())?
        };
        Ok(slot.connect(startup).await?)
    }

    fn exhausted(&self) -> Problem {
        let limit = self.limit;
        Problem::new(Cause::TooManyConnections)
            .saying(format!(
                "all {limit} of this agent's connections are in use"
            ))
            .with(Fact::Limit, limit)
    }
}
