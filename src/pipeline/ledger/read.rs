//! The record of one read, from its first row to its last.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use uuid::Uuid;

use super::entry::{self, Kind};
use super::runs::Run;
use super::versions::{self, Seen};
use crate::pipeline::Agent;
use crate::pipeline::metrics::Outcome;
use crate::problem::Result;

/// Room for an entry's fixed fields, so that a typical one needs a single allocation.
const ENTRY_OVERHEAD_BYTES: usize = 192;
/// A typical version, so that the first is not put together in a vector that keeps growing.
const VERSION_BYTES: usize = 64;

pub struct Read {
    run: Arc<Run>,
    statement: Arc<str>,
    tables: Arc<[String]>,
    params: Vec<Option<String>>,
    started: Instant,
    /// Seen, and not yet spooled.
    versions: Vec<u8>,
    /// Set once the record is in the spool.
    id: Option<Uuid>,
}

pub struct Recorded {
    pub change_id: Uuid,
    pub duration_ms: u64,
}

impl Read {
    pub fn new(
        run: Arc<Run>,
        statement: Arc<str>,
        tables: Arc<[String]>,
        params: Vec<Option<String>>,
    ) -> Self {
        Self {
            run,
            statement,
            tables,
            params,
            started: Instant::now(),
            versions: Vec::new(),
            id: None,
        }
    }

    pub fn saw(&mut self, table: u32, xmin: &[u8], key: impl Iterator<Item = impl AsRef<[u8]>>) {
        if !self.run.id.is_nil() {
            self.versions.reserve(VERSION_BYTES);
            versions::push(&mut self.versions, table, key, xmin);
        }
    }

    /// Must return before rows of an unfinished read leave for the client.
    pub async fn record_so_far(&mut self, agent: &Agent, seen: &mut Seen) -> Result<()> {
        if self.id.is_none() {
            self.record(agent, seen, None).await?;
        } else if !self.versions.is_empty() {
            self.keep(agent, seen, Kind::Versions, &()).await?;
        }
        Ok(())
    }

    /// Must return before the end of the answer leaves.
    pub async fn finish(mut self, agent: &Agent, seen: &mut Seen, rows: u64) -> Result<Recorded> {
        let Some(change_id) = self.id else {
            return self.record(agent, seen, Some(rows)).await;
        };
        let duration_ms = self.elapsed_ms();
        let totals = json!({"id": change_id, "rows": rows, "duration_ms": duration_ms});
        self.keep(agent, seen, Kind::ReadEnd, &totals).await?;
        Ok(Recorded {
            change_id,
            duration_ms,
        })
    }

    async fn record(
        &mut self,
        agent: &Agent,
        seen: &mut Seen,
        rows: Option<u64>,
    ) -> Result<Recorded> {
        let (change_id, duration_ms) = (Uuid::now_v7(), self.elapsed_ms());
        let mut line =
            Vec::with_capacity(ENTRY_OVERHEAD_BYTES + self.statement.len() + self.versions.len());
        let statement = entry::storable(&self.statement);
        let params = entry::parameters(&self.params);
        let record = (
            change_id,
            rows,
            duration_ms,
            statement,
            params,
            &*self.tables,
        );
        entry::write(&mut line, Kind::Read, self.run.id, &record, &self.versions);
        self.keep_line(agent, seen, line).await?;
        self.id = Some(change_id);
        agent.metrics.count(Outcome::Read);
        Ok(Recorded {
            change_id,
            duration_ms,
        })
    }

    async fn keep(
        &mut self,
        agent: &Agent,
        seen: &mut Seen,
        kind: Kind,
        json: &(impl serde::Serialize + Sync),
    ) -> Result<()> {
        let mut line = Vec::with_capacity(ENTRY_OVERHEAD_BYTES + self.versions.len());
        entry::write(&mut line, kind, self.run.id, json, &self.versions);
        self.keep_line(agent, seen, line).await
    }

    async fn keep_line(&mut self, agent: &Agent, seen: &mut Seen, line: Vec<u8>) -> Result<()> {
        let position = self.run.keep(agent, line).await?;
        versions::note(agent, &self.run, seen, position, &self.versions);
        self.versions.clear();
        Ok(())
    }

    fn elapsed_ms(&self) -> u64 {
        u64::try_from(self.started.elapsed().as_millis()).unwrap_or(u64::MAX)
    }
}
