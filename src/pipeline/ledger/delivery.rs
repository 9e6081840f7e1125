//! Gets entries into the spool, and from there into Postgres exactly once.
//!
//! The guard keeps, for each segment, the offset up to which it has the entries, and takes only the
//! batch that starts there. So a repeat after a crash, or a second process, adds nothing twice.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use uuid::Uuid;

use super::entry::{self, Kind};
use super::spool::{Position, Segment};
use crate::guard::ledger::{self as guard, Batch};
use crate::pipeline::Agent;
use crate::problem::{Problem, Result};

const BATCH_BYTES: usize = 2 << 20;
/// Past this much undelivered, readers wait for Postgres.
const BACKLOG_BYTES: u64 = 256 << 20;
const LAST_DELIVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Courier {
    /// How far each segment is known to be delivered. Held for the length of a delivery.
    offsets: Mutex<HashMap<Uuid, u64>>,
    delivered: AtomicU64,
    spool_failing: AtomicBool,
    pub appended: std::sync::Arc<Notify>,
}

impl Courier {
    /// Everything that this process appended up to here is in Postgres.
    pub fn delivered(&self) -> Position {
        self.delivered.load(Ordering::Acquire)
    }

    pub fn spool_works(&self) -> bool {
        !self.spool_failing.load(Ordering::Relaxed)
    }
}

/// Makes `lines` safe from a crash, and gives the position at which they count as delivered.
pub(super) async fn keep(agent: &Agent, lines: &[u8]) -> Result<Position> {
    let courier = &agent.ledger.courier;
    match agent.ledger.spool.append(lines) {
        Ok(position) => {
            let backlog = position.saturating_sub(courier.delivered());
            courier.spool_failing.store(false, Ordering::Relaxed);
            courier.appended.notify_one();
            if backlog > BACKLOG_BYTES {
                Box::pin(deliver(agent)).await?;
            }
            Ok(position)
        }
        Err(error) => {
            if !courier.spool_failing.swap(true, Ordering::Relaxed) {
                tracing::warn!(agent = agent.name, %error, "the spool cannot be written; each read now waits for Postgres to record it");
            }
            Box::pin(keep_without_spool(agent, lines)).await
        }
    }
}

async fn keep_without_spool(agent: &Agent, lines: &[u8]) -> Result<Position> {
    deliver(agent).await?;
    guard::record(&agent.guard, None, &batch(agent, lines)).await?;
    Ok(0)
}

/// Returns once all that any process had spooled for this agent is in Postgres.
pub async fn deliver(agent: &Agent) -> Result<()> {
    let (spool, courier) = (&agent.ledger.spool, &agent.ledger.courier);
    let mut offsets = courier.offsets.lock().await;
    let position = spool.position();
    let ids = spool.segment_ids().map_err(unreadable)?;
    offsets.retain(|id, _| ids.binary_search(id).is_ok());
    for id in ids {
        if let Some(segment) = spool.open(id).map_err(unreadable)? {
            deliver_segment(agent, segment, offsets.entry(id).or_default()).await?;
        }
    }
    courier.delivered.store(position, Ordering::Release);
    Ok(())
}

/// The last delivery of a process, which leaves no segment behind if Postgres answers.
pub async fn close(agent: &Agent) {
    agent.ledger.spool.close_segment();
    let delivery = tokio::time::timeout(LAST_DELIVERY, deliver(agent)).await;
    if !matches!(delivery, Ok(Ok(()))) {
        tracing::warn!(
            agent = agent.name,
            "some records stay in the spool until the next start"
        );
    }
}

async fn deliver_segment(agent: &Agent, segment: Segment, offset: &mut u64) -> Result<()> {
    loop {
        let lines = segment.lines(*offset, BATCH_BYTES).map_err(unreadable)?;
        if lines.is_empty() {
            break;
        }
        let span = (segment.id, *offset..*offset + lines.len() as u64);
        *offset = guard::record(&agent.guard, Some(span), &batch(agent, &lines)).await?;
    }
    // What is left of a closed segment is a torn entry, whose answer never went out.
    if segment.closed
        && let Err(error) = agent.ledger.spool.delete(segment.id)
    {
        tracing::debug!(%error, "a delivered spool segment stays");
    }
    Ok(())
}

fn batch<'a>(agent: &Agent, lines: &'a [u8]) -> Batch<'a> {
    let mut batch = Batch::default();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', lines) {
        let line = &lines[start..end];
        start = end + 1;
        let Some(entry) = entry::read(line) else {
            tracing::error!(
                agent = agent.name,
                bytes = line.len(),
                "a spool entry is damaged and was skipped"
            );
            continue;
        };
        match entry.kind {
            Kind::RunStart => batch.runs.push(entry.json),
            Kind::Read => batch.add_read(entry.run, entry.json),
            Kind::ReadEnd => batch.read_ends.push(entry.json),
            Kind::Refusal => batch.refusals.push(entry.json),
            Kind::Versions => {}
        }
        batch.add_versions(entry.run, entry.versions);
    }
    batch
}

#[expect(clippy::needless_pass_by_value, reason = "for map_err")]
fn unreadable(error: std::io::Error) -> Problem {
    Problem::internal(format_args!("the spool cannot be read: {error}"))
}
