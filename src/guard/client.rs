//! Calls to the guard's functions. Each is one transaction in one round trip and leaves nothing in
//! the session, so a transaction pooler may stand in between.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::config::AgentConfig;
use crate::problem::Problem;
use crate::upstream::{self, Param, Pool, Rows, Target, ToParam, send};

/// A call has a connection to itself, so a short one waits only when this many are under way.
const CONNECTIONS: usize = 8;
/// Whatever the database's default, the guard must see what has been committed by now.
const READ_COMMITTED: &str = "begin isolation level read committed";
const SET_TIME_LIMIT: &str = "select pg_catalog.set_config('statement_timeout', $1, true)";

#[derive(Clone)]
pub struct Guard {
    pool: Pool,
}

impl Guard {
    pub fn new(agent: &AgentConfig) -> Self {
        Self::at(agent.database.clone())
    }

    /// Connects on the first call, and again whenever the server has hung up.
    pub fn at(target: Target) -> Self {
        Self {
            pool: Pool::new(target, CONNECTIONS),
        }
    }

    /// Reads `T` from the first column of the first row. Dropping the future cancels the call.
    pub async fn call<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: &[&dyn ToParam],
    ) -> Result<T, Problem> {
        Ok(self.try_call(sql, params).await?)
    }

    /// As `call`, with a time limit of its own. Zero is no limit.
    pub async fn call_within<T: DeserializeOwned>(
        &self,
        limit: Duration,
        sql: &str,
        params: &[&dyn ToParam],
    ) -> Result<T, Problem> {
        Ok(self.exchange(Some(limit), sql, params).await?.decode()?)
    }

    /// As `call`, for a caller that reads the error itself.
    pub async fn try_call<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: &[&dyn ToParam],
    ) -> Result<T, upstream::Error> {
        self.exchange(None, sql, params).await?.decode()
    }

    async fn exchange(
        &self,
        limit: Option<Duration>,
        sql: &str,
        params: &[&dyn ToParam],
    ) -> Result<Rows, upstream::Error> {
        let params: Vec<Param> = params.iter().map(ToParam::to_param).collect();
        let mut lease = self.pool.slot().await.connect(&[]).await?;
        let out = &mut lease.link.output;
        send::statement(out, READ_COMMITTED, &[]);
        if let Some(limit) = limit {
            let milliseconds = Param::text(limit.as_millis().to_string());
            send::statement(out, SET_TIME_LIMIT, &[milliseconds]);
        }
        send::described(out, sql, &params);
        send::statement(out, "commit", &[]);
        send::sync(out);
        let replies = lease.replies().await?;
        lease.keep();
        let mut results = replies.into_results()?;
        Ok(results.drain(..).nth_back(1).unwrap_or_default())
    }
}
