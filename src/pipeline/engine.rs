//! The configured agents, each with what it takes to work on its database.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use futures_util::future::join_all;

use super::check::Checker;
use super::describe::Rosters;
use super::ledger::{self, Ledger};
use super::metrics::Metrics;
use super::pool::Pool;
use super::signing::Waiters;
use super::status::Readiness;
use crate::config::{AgentConfig, Config};
use crate::guard::Guard;
use crate::problem::{Audience, Channel};

/// Building one does no I/O, so the person's commands make their own.
pub struct Engine {
    config: ArcSwap<Config>,
    agents: ArcSwap<BTreeMap<String, Arc<Agent>>>,
    site: Arc<Site>,
    keeps_up: AtomicBool,
}

/// Where a person signs.
#[derive(Debug)]
pub struct Site {
    pub origin: String,
    pub pages_served: bool,
}

pub struct Agent {
    pub name: String,
    pub config: AgentConfig,
    pub site: Arc<Site>,
    pub guard: Guard,
    pub pool: Pool,
    pub checker: Checker,
    pub rosters: Rosters,
    pub ledger: Ledger,
    pub waiters: Waiters,
    pub metrics: Metrics,
    pub readiness: Readiness,
}

impl Engine {
    pub fn new(config: Config, pages_served: bool) -> Arc<Self> {
        let engine = Self {
            site: Arc::new(Site {
                origin: config.origin(),
                pages_served,
            }),
            config: ArcSwap::from_pointee(config.clone()),
            agents: ArcSwap::default(),
            keeps_up: AtomicBool::new(false),
        };
        engine.reload(config);
        Arc::new(engine)
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn agent(&self, name: &str) -> Option<Arc<Agent>> {
        self.agents.load().get(name).cloned()
    }

    pub fn agents(&self) -> Vec<Arc<Agent>> {
        self.agents.load().values().cloned().collect()
    }

    /// An agent whose configuration is unchanged keeps its connections and caches.
    pub fn reload(&self, config: Config) {
        let agents = config.agents.iter().map(|(name, wanted)| {
            let kept = self.agent(name).filter(|agent| agent.config == *wanted);
            let agent = kept.unwrap_or_else(|| self.build_agent(&config, wanted));
            (name.clone(), agent)
        });
        self.agents.store(Arc::new(agents.collect()));
        self.config.store(Arc::new(config));
    }

    /// Delivers spools, seals and prunes in the background from now on, for later agents too.
    pub fn start_upkeep(&self) {
        if !self.keeps_up.swap(true, Ordering::Relaxed) {
            self.agents().iter().for_each(ledger::start_upkeep);
        }
    }

    /// What cannot be delivered now stays in the spool for the next start.
    pub async fn drain(&self) {
        let agents = self.agents();
        join_all(agents.iter().map(|agent| ledger::close(agent))).await;
    }

    fn build_agent(&self, config: &Config, agent: &AgentConfig) -> Arc<Agent> {
        let agent = Arc::new(Agent {
            name: agent.name.clone(),
            config: agent.clone(),
            site: Arc::clone(&self.site),
            guard: Guard::new(agent),
            pool: Pool::new(agent),
            checker: Checker::default(),
            rosters: Rosters::default(),
            ledger: Ledger::new(&config.home.state_dir(), &agent.name),
            waiters: Waiters::default(),
            metrics: Metrics::default(),
            readiness: Readiness::default(),
        });
        if self.keeps_up.load(Ordering::Relaxed) {
            ledger::start_upkeep(&agent);
        }
        agent
    }
}

impl Agent {
    pub fn audience(&self, channel: Channel) -> Audience<'_> {
        Audience {
            agent: &self.name,
            origin: &self.site.origin,
            operated_by: self.config.operated_by,
            channel,
        }
    }
}
