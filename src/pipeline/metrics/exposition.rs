//! The metrics as Prometheus reads them.

use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use super::Outcome;
use crate::pipeline::{Agent, Engine};

pub async fn exposition(engine: &Engine) -> String {
    let agents = engine.agents();
    let answering = join_all(
        agents
            .iter()
            .map(|agent| super::health::database_answers(agent)),
    )
    .await;
    let mut registry = Registry::with_prefix("basalt");
    registry.register_collector(Box::new(Scrape { agents, answering }));
    let mut exposition = String::new();
    text::encode(&mut exposition, &registry).expect("a string takes any text");
    exposition
}

struct Scrape {
    agents: Vec<Arc<Agent>>,
    answering: Vec<bool>,
}

type Labels = Vec<(&'static str, &'static str)>;

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let encoder = &mut encoder;
        self.family(
            encoder,
            "database_up",
            "Whether the agent's database and guard answer.",
            |_, index| unlabelled(ConstGauge::new(i64::from(self.answering[index]))),
        )?;
        self.family(
            encoder,
            "statements",
            "Statements, by what became of them.",
            |agent, _| {
                let series = |outcome: Outcome| {
                    (
                        vec![("outcome", outcome.into())],
                        agent.metrics.outcomes[outcome as usize].clone(),
                    )
                };
                Outcome::iter().map(series).collect()
            },
        )?;
        self.family(
            encoder,
            "rows_written",
            "Rows changed by committed writes.",
            |agent, _| unlabelled(agent.metrics.rows_written.clone()),
        )?;
        self.family(
            encoder,
            "client_connections",
            "Open connections on the proxy port.",
            |agent, _| unlabelled(agent.metrics.connections.clone()),
        )?;
        self.family(
            encoder,
            "pool_connections",
            "Database connections in use.",
            |agent, _| unlabelled(ConstGauge::new(agent.pool.in_use() as u64)),
        )?;
        self.family(
            encoder,
            "pool_waiting",
            "Clients that wait for a database connection.",
            |agent, _| unlabelled(ConstGauge::new(agent.pool.waiting() as u64)),
        )?;
        self.family(
            encoder,
            "spool_up",
            "Whether records can be written to the state folder.",
            |agent, _| unlabelled(ConstGauge::new(i64::from(agent.ledger.spool_works()))),
        )?;
        self.family(
            encoder,
            "spool_bytes",
            "Records that have not reached the database yet.",
            |agent, _| unlabelled(ConstGauge::new(agent.ledger.undelivered_bytes())),
        )?;
        self.family(
            encoder,
            "failed_notices",
            "Attempts to send a notice that failed.",
            |agent, _| unlabelled(agent.metrics.failed_notices.clone()),
        )?;
        self.family(
            encoder,
            "tool_call_seconds",
            "Duration of MCP tool calls, waits included.",
            |agent, _| {
                let histograms = agent.metrics.tool_calls.lock();
                histograms
                    .iter()
                    .map(|(tool, histogram)| (vec![("tool", *tool)], histogram.clone()))
                    .collect()
            },
        )
    }
}

impl Scrape {
    /// Writes one metric for all agents. `series` is given an agent and its position.
    fn family<M: EncodeMetric + TypedMetric>(
        &self,
        encoder: &mut DescriptorEncoder,
        name: &str,
        help: &str,
        series: impl Fn(&Agent, usize) -> Vec<(Labels, M)>,
    ) -> fmt::Result {
        let mut family = encoder.encode_descriptor(name, help, None, M::TYPE)?;
        for (index, agent) in self.agents.iter().enumerate() {
            for (own_labels, metric) in series(agent, index) {
                let labels = [&[("agent", agent.name.as_str())], &own_labels[..]].concat();
                metric.encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}

fn unlabelled<M>(metric: M) -> Vec<(Labels, M)> {
    vec![(Labels::new(), metric)]
}

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Scrape").finish_non_exhaustive()
    }
}
