//! `basalt log --follow`.
//!
//! A record's id says when its statement began, but it appears when its transaction commits. So
//! besides looking past the newest record, this looks back now and then for ones that came late.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::feed::Feed;
use crate::cli::terminal;
use crate::pipeline::Agent;
use crate::pipeline::ledger::{Change, Filter};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const LOOK_BACK: Duration = Duration::from_mins(10);
/// Looking back takes at most one part in this many of the time.
const LOOK_BACK_RATIO: u32 = 20;

pub struct Follower<'a> {
    agents: &'a [Arc<Agent>],
    filter: &'a Filter,
    seen: BTreeSet<Uuid>,
    /// Records up to here are history, and are never shown late.
    start: Uuid,
    next_look_back: Instant,
}

impl<'a> Follower<'a> {
    /// `shown` are the latest records, and `left_out` is the one before them.
    pub fn new(
        agents: &'a [Arc<Agent>],
        filter: &'a Filter,
        shown: BTreeSet<Uuid>,
        left_out: Option<Uuid>,
    ) -> Self {
        let start = left_out.unwrap_or_default();
        Self {
            agents,
            filter,
            seen: shown,
            start,
            next_look_back: Instant::now(),
        }
    }

    /// Runs until it is interrupted, and outlasts a restart of the database.
    pub async fn run(mut self, mut show: impl FnMut(&Change) -> Result<()>) -> Result<()> {
        let mut is_failing = false;
        loop {
            let outcome = self.poll(&mut show).await;
            if let (Err(error), false) = (&outcome, is_failing) {
                terminal::warning(format_args!(
                    "{}; still trying",
                    terminal::visible(&error.to_string())
                ));
            }
            is_failing = outcome.is_err();
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn poll(&mut self, show: &mut impl FnMut(&Change) -> Result<()>) -> Result<()> {
        let (began, now) = (Instant::now(), Timestamp::now());
        let floor = id_at(now - LOOK_BACK).max(self.start);
        let looks_back = began >= self.next_look_back;
        let newest = self.seen.last().copied().filter(|_| !looks_back);
        let mut feed = Feed::oldest_first(self.agents, self.filter, Some(newest.unwrap_or(floor)));
        while let Some(change) = feed.next().await? {
            if self.seen.insert(change.change_id) {
                show(&change)?;
            }
        }
        if looks_back {
            self.seen = self.seen.split_off(&floor);
            self.next_look_back = began + began.elapsed() * LOOK_BACK_RATIO;
        }
        Ok(())
    }
}

/// The lowest UUIDv7 of that millisecond.
fn id_at(moment: Timestamp) -> Uuid {
    Uuid::from_u128(u128::try_from(moment.as_millisecond()).unwrap_or_default() << 80)
}
