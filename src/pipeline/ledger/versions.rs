//! The row versions that a run has read, on their way to the guard's stale-read check.
//!
//! A write must be checked against reads that Postgres does not have yet. Waiting for their delivery
//! would cost it a round trip, so while they are few the write carries them along.

use std::collections::VecDeque;
use std::sync::Arc;

use super::delivery::deliver;
use super::runs::Run;
use super::spool::Position;
use crate::guard::ledger as guard;
use crate::pipeline::Agent;
use crate::problem::Result;

/// The most that a write carries, of undelivered versions and of its transaction's each.
const CARRIED_BYTES: usize = 8 * 1024;
/// The guard searches delivered versions as plain text until they are indexed. Past this much, a
/// write has them indexed first; a run that only reads never pays for that.
const BACKLOG_BYTES: usize = 64 * 1024;
/// Searching one more batch costs the guard about as much as this many more bytes.
pub(super) const BATCH_WEIGHT: u16 = 4 * 1024;

/// Appends one version in the form that `basalt_guard.read_version` searches for.
/// A row read through an inheritance parent gives `XMIN@TABLE`, and is filed under its own table.
pub(super) fn push(
    out: &mut Vec<u8>,
    table: u32,
    key: impl Iterator<Item = impl AsRef<[u8]>>,
    xmin: &[u8],
) {
    out.push(b'\t');
    let xmin = if let Some(at) = xmin.iter().position(|byte| *byte == b'@') {
        out.extend(digits(&xmin[at..]));
        &xmin[..at]
    } else {
        out.extend_from_slice(itoa::Buffer::new().format(table).as_bytes());
        xmin
    };
    out.push(b'[');
    for (index, part) in key.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        let part = part.as_ref();
        if part
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-')
        {
            out.push(b'"');
            out.extend_from_slice(part);
            out.push(b'"');
        } else {
            // Postgres's `array_to_json` escapes exactly as this does.
            let _ = serde_json::to_writer(&mut *out, &String::from_utf8_lossy(part));
        }
    }
    out.extend_from_slice(b"]=");
    if xmin.iter().all(u8::is_ascii_digit) {
        out.extend_from_slice(xmin);
    }
    out.push(b';');
}

fn digits(text: &[u8]) -> impl Iterator<Item = &u8> {
    text.iter().filter(|byte| byte.is_ascii_digit())
}

#[derive(Default)]
pub(super) struct Versions {
    /// Oldest first.
    undelivered: VecDeque<(Position, Arc<str>)>,
    undelivered_bytes: usize,
    /// Versions up to here were too many to keep, so a write waits for their delivery.
    dropped: Position,
    backlog: usize,
}

impl Versions {
    pub fn with_backlog(backlog: usize) -> Self {
        Self {
            backlog,
            ..Self::default()
        }
    }

    fn add(
        &mut self,
        position: Position,
        versions: Option<Arc<str>>,
        bytes: usize,
        delivered: Position,
    ) {
        self.forget(delivered);
        if self.undelivered.is_empty() {
            self.backlog += usize::from(BATCH_WEIGHT);
        }
        self.backlog += bytes;
        self.undelivered_bytes += bytes;
        match versions {
            Some(versions) if self.undelivered_bytes <= CARRIED_BYTES => {
                self.undelivered.push_back((position, versions));
            }
            _ => {
                self.undelivered.clear();
                self.undelivered_bytes = 0;
                self.dropped = self.dropped.max(position);
            }
        }
    }

    fn forget(&mut self, delivered: Position) {
        while let Some((_, gone)) = self.undelivered.pop_front_if(|(at, _)| *at <= delivered) {
            self.undelivered_bytes -= gone.len();
        }
    }
}

/// What an open transaction knows of its run's reads that its snapshot may never show: those that
/// were undelivered when it began, and its own. The guard uses them outside READ COMMITTED.
#[derive(Default)]
pub struct Seen {
    in_transaction: bool,
    /// Oldest first.
    versions: Vec<Arc<str>>,
    bytes: usize,
}

impl Seen {
    pub async fn at_begin(agent: &Agent, run: &Run) -> Result<Self> {
        let versions = undelivered(agent, run).await?;
        Ok(Self {
            in_transaction: true,
            bytes: 0,
            versions,
        })
    }

    /// Reads past the limit are left out. That is safe: Postgres itself refuses a write to a row that
    /// changed after the snapshot in which the transaction read it.
    fn add(&mut self, versions: &Arc<str>) {
        if self.in_transaction && self.bytes + versions.len() <= CARRIED_BYTES {
            self.bytes += versions.len();
            self.versions.push(Arc::clone(versions));
        }
    }
}

/// Notes versions that have just been spooled up to `position`.
pub(super) fn note(agent: &Agent, run: &Run, seen: &mut Seen, position: Position, versions: &[u8]) {
    if versions.is_empty() {
        return;
    }
    let few = Some(versions).filter(|versions| versions.len() <= CARRIED_BYTES);
    let few: Option<Arc<str>> =
        few.and_then(|versions| Some(str::from_utf8(versions).ok()?.into()));
    if let Some(few) = &few {
        seen.add(few);
    }
    let delivered = agent.ledger.courier.delivered();
    run.versions
        .lock()
        .add(position, few, versions.len(), delivered);
}

/// What a write's stamp carries: the undelivered versions, a newline, then the transaction's.
pub async fn versions_for_write(agent: &Agent, run: &Run, seen: &Seen) -> Result<String> {
    run.keep(agent, Vec::new()).await?;
    let backlog = run.versions.lock().backlog;
    if backlog > BACKLOG_BYTES {
        deliver(agent).await?;
        guard::index_versions(&agent.guard, run.id).await?;
        let mut versions = run.versions.lock();
        versions.backlog = versions.backlog.saturating_sub(backlog);
    }
    let undelivered = undelivered(agent, run).await?;
    let mut carried = String::new();
    carried.extend(undelivered.iter().rev().map(AsRef::<str>::as_ref));
    if !seen.versions.is_empty() {
        carried.push('\n');
        carried.extend(seen.versions.iter().rev().map(AsRef::<str>::as_ref));
    }
    Ok(carried)
}

/// All of the run's versions that Postgres does not have yet, oldest first.
async fn undelivered(agent: &Agent, run: &Run) -> Result<Vec<Arc<str>>> {
    let courier = &agent.ledger.courier;
    {
        let mut versions = run.versions.lock();
        let delivered = courier.delivered();
        versions.forget(delivered);
        if versions.dropped <= delivered {
            return Ok(versions
                .undelivered
                .iter()
                .map(|(_, kept)| Arc::clone(kept))
                .collect());
        }
    }
    Box::pin(deliver(agent)).await?;
    Ok(Vec::new())
}
