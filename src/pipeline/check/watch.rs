//! Keeps an agent's catalogue and pause state current without putting a query in a statement's way.
//!
//! Event triggers need a superuser and LISTEN does not pass a pooler, so this polls. What a poll saw
//! is trusted for one lease; if polls fall behind or have stopped, the next statement waits for one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;

use super::Verdicts;
use crate::guard::{Guard, catalog};
use crate::problem::Problem;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const LEASE: Duration = Duration::from_millis(500);
/// Polling stops after this long unused, so that a hosted database can go to sleep.
const IDLE_TIME: Duration = Duration::from_mins(5);
/// A large schema's digest is taken less often, so that it uses at most one part in this many of
/// one of the server's cores.
const DIGEST_TIME_SHARE: u32 = 30;
const LONGEST_DIGEST_INTERVAL: Duration = Duration::from_secs(10);

/// Returns once no engine can still be acting on a pause state or policy from before the call.
pub async fn settle() {
    tokio::time::sleep(LEASE).await;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    /// Within the lease.
    Recent,
    /// From a look at the database that starts after the call.
    Now,
}

/// What one look at the database saw.
#[derive(Clone)]
pub struct View {
    pub verdicts: Arc<Verdicts>,
    pub paused: bool,
    allowed_functions: Vec<String>,
    digest: Digest,
    /// When the look began, so nothing that committed earlier is missing.
    seen_at: Instant,
}

/// Stands for the state of the schema.
#[derive(Clone)]
struct Digest {
    value: Option<String>,
    seen_at: Instant,
    /// How long until it is taken again.
    interval: Duration,
}

#[derive(Default)]
pub struct Watch {
    latest: ArcSwapOption<View>,
    /// Held during a look, so that callers who wait together share one.
    looking: Mutex<()>,
    used: AtomicBool,
    polling: AtomicBool,
}

impl Watch {
    /// Reads the latest view, if its lease still runs.
    pub fn peek<T>(&self, read: impl FnOnce(&Arc<View>) -> T) -> Option<T> {
        // Most calls only read the flag, so its cache line stays shared.
        if !self.used.load(Ordering::Relaxed) {
            self.used.store(true, Ordering::Relaxed);
        }
        self.latest
            .load()
            .as_ref()
            .filter(|view| view.seen_at.elapsed() < LEASE)
            .map(read)
    }

    pub async fn view(self: &Arc<Self>, guard: &Guard, age: Age) -> Result<Arc<View>, Problem> {
        if age == Age::Recent
            && let Some(view) = self.peek(Arc::clone)
        {
            return Ok(view);
        }
        // Boxed, so that the futures of the common path stay small.
        let view = Box::pin(self.look(guard, age)).await?;
        if !self.polling.swap(true, Ordering::Relaxed) {
            tokio::spawn(poll(Arc::downgrade(self), guard.clone()));
        }
        Ok(view)
    }

    async fn look(&self, guard: &Guard, age: Age) -> Result<Arc<View>, Problem> {
        let asked_at = Instant::now();
        let _alone = self.looking.lock().await;
        let latest = self.latest.load_full();
        let is_enough = |view: &&Arc<View>| match age {
            Age::Recent => asked_at.saturating_duration_since(view.seen_at) < POLL_INTERVAL / 2,
            Age::Now => view.digest.seen_at >= asked_at,
        };
        if let Some(view) = latest.as_ref().filter(is_enough) {
            return Ok(view.clone());
        }
        let view = Arc::new(self.next_view(guard, latest.as_deref(), age).await?);
        self.latest.store(Some(view.clone()));
        Ok(view)
    }

    async fn next_view(
        &self,
        guard: &Guard,
        latest: Option<&View>,
        age: Age,
    ) -> Result<View, Problem> {
        let seen_at = Instant::now();
        let undue = latest
            .map(|view| &view.digest)
            .filter(|digest| age == Age::Recent && digest.seen_at.elapsed() < digest.interval);
        let state = catalog::state(guard, undue.is_none()).await?;
        let digest = undue
            .cloned()
            .unwrap_or_else(|| Digest::new(&state, seen_at, latest));
        let verdicts = match latest.filter(|view| view.allowed_functions == state.allowed_functions)
        {
            Some(view) if view.digest.value == digest.value => view.verdicts.clone(),
            // A large schema is slow to load, and its changes are seen late in any case.
            Some(view) if view.digest.interval > LEASE => tokio::select! {
                catalog = catalog::load(guard) => Arc::new(Verdicts::new(catalog?)),
                Err(problem) = self.keep_renewing(guard, view) => return Err(problem),
            },
            _ => Arc::new(Verdicts::new(catalog::load(guard).await?)),
        };
        Ok(View {
            verdicts,
            paused: state.paused,
            allowed_functions: state.allowed_functions,
            digest,
            seen_at,
        })
    }

    /// Lets statements run on under the old catalogue while a new one loads.
    async fn keep_renewing(&self, guard: &Guard, view: &View) -> Result<(), Problem> {
        loop {
            let seen_at = Instant::now();
            let state = catalog::state(guard, false).await?;
            if state.allowed_functions != view.allowed_functions {
                return Ok(());
            }
            self.latest.store(Some(Arc::new(View {
                paused: state.paused,
                seen_at,
                ..view.clone()
            })));
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

impl Digest {
    fn new(state: &catalog::State, seen_at: Instant, latest: Option<&View>) -> Self {
        let interval = Duration::from_micros(state.digest_microseconds) * DIGEST_TIME_SHARE;
        // One slow digest on a busy server says little about the schema's size.
        let longest = latest.map_or(POLL_INTERVAL / 2, |view| view.digest.interval * 2);
        let interval = interval
            .min(longest)
            .clamp(POLL_INTERVAL / 4, LONGEST_DIGEST_INTERVAL);
        Self {
            value: state.digest.clone(),
            seen_at,
            interval,
        }
    }
}

async fn poll(watch: Weak<Watch>, guard: Guard) {
    let mut last_used = Instant::now();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let Some(watch) = watch.upgrade() else { return };
        if watch.used.swap(false, Ordering::Relaxed) {
            last_used = Instant::now();
        }
        // After a failure the lease runs out, and the next statement meets the error and reports it.
        if last_used.elapsed() > IDLE_TIME || watch.look(&guard, Age::Recent).await.is_err() {
            return watch.polling.store(false, Ordering::Relaxed);
        }
    }
}
