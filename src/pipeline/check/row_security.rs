//! Tells an empty answer from one that row-level security emptied.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::guard::catalog;
use crate::pipeline::Agent;
use crate::problem::{Channel, Fact, Facts, Notice, Warning};
use crate::rules::{Relation, Verdict};

/// A table in which the agent saw rows is not asked about again for this long, so a loop of empty
/// lookups costs no extra round trips. One that hid them all is asked each time.
const QUIET_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Probes {
    cleared: Mutex<HashMap<u32, Instant>>,
}

impl Probes {
    pub async fn warnings(
        &self,
        agent: &Agent,
        verdict: &Verdict,
        channel: Channel,
    ) -> Vec<Notice> {
        let mut notices = Vec::new();
        for table in verdict.tables.iter().filter(|table| table.row_security) {
            if self.hides_every_row(agent, table).await {
                let facts = Facts::default().with(Fact::Table, table.display_name());
                notices.push(Warning::RlsHidesRows.notice(&facts, &agent.audience(channel)));
            }
        }
        notices
    }

    async fn hides_every_row(&self, agent: &Agent, table: &Relation) -> bool {
        if self
            .cleared
            .lock()
            .get(&table.oid)
            .is_some_and(|at| at.elapsed() < QUIET_TIME)
        {
            return false;
        }
        // The statement has succeeded; a warning that cannot be worked out must not fail it.
        let hides = catalog::hides_every_row(&agent.guard, table)
            .await
            .unwrap_or(false);
        if !hides {
            let mut cleared = self.cleared.lock();
            cleared.retain(|_, at| at.elapsed() < QUIET_TIME);
            cleared.insert(table.oid, Instant::now());
        }
        hides
    }
}
