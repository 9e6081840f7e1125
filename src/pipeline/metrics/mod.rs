//! What the engine counts for each agent, and whether it can do its work.

mod exposition;
mod health;

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use strum::{EnumCount, EnumIter, IntoStaticStr};

pub use self::exposition::exposition;
pub use self::health::{HEALTH_HEADER, all_databases_answer};

/// A tool call takes from a fraction of a millisecond to the two minutes of a wait.
const CALL_SECONDS_BUCKETS: [f64; 10] = [
    0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 30.0, 120.0,
];

#[derive(Clone, Copy, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Read,
    Write,
    Hold,
    Refusal,
}

#[derive(Default)]
pub struct Metrics {
    outcomes: [Counter; Outcome::COUNT],
    rows_written: Counter,
    connections: Gauge,
    failed_notices: Counter,
    tool_calls: Mutex<BTreeMap<&'static str, Histogram>>,
    health: health::LastCheck,
}

/// Counts as an open client connection until it is dropped.
pub struct OpenConnection(Gauge);

impl Metrics {
    pub fn count(&self, outcome: Outcome) {
        self.outcomes[outcome as usize].inc();
    }

    pub fn rows_written(&self, rows: u64) {
        self.rows_written.inc_by(rows);
    }

    pub fn connection(&self) -> OpenConnection {
        self.connections.inc();
        OpenConnection(self.connections.clone())
    }

    pub fn notice_failed(&self) {
        self.failed_notices.inc();
    }

    pub fn tool_call(&self, tool: &'static str, duration: Duration) {
        let mut histograms = self.tool_calls.lock();
        histograms
            .entry(tool)
            .or_insert_with(|| Histogram::new(CALL_SECONDS_BUCKETS))
            .observe(duration.as_secs_f64());
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.0.dec();
    }
}
