//! Bounds the work that a caller with no valid link or session can make the database do.
//!
//! Calls that fail draw on an allowance per address, and so does starting a sign-in, which anyone
//! may do. An address that has used it up is slowed and never refused: behind a reverse proxy or on
//! one computer, the person has the same address as whoever floods.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;

const BURST: u32 = 30;
const COST: Duration = Duration::from_secs(1);
/// Between two calls of the addresses that have used up their allowance.
const PACE: Duration = Duration::from_millis(50);
const MAX_ADDRESSES: usize = 4096;

#[derive(Default)]
pub struct Limiter {
    debts: Debts,
    /// First come, first served, and a caller that hangs up gives up its place.
    queue: tokio::sync::Mutex<()>,
}

/// For each address, the time at which its allowance is whole again.
struct Debts(Mutex<Cache<IpAddr, Instant>>);

pub async fn limit(
    State(limiter): State<Arc<Limiter>>,
    Extension(peer): Extension<IpAddr>,
    request: Request,
    next: Next,
) -> Response {
    if limiter.debts.is_exhausted(peer, Instant::now()) {
        let _turn = limiter.queue.lock().await;
        tokio::time::sleep(PACE).await;
    }
    let is_open_to_all = request.uri().path() == "/sign-in/begin";
    let response = next.run(request).await;
    if is_open_to_all || response.status().is_client_error() {
        limiter.debts.charge(peer, Instant::now());
    }
    response
}

impl Default for Debts {
    fn default() -> Self {
        Self(Mutex::new(Cache::new(MAX_ADDRESSES)))
    }
}

impl Debts {
    fn is_exhausted(&self, peer: IpAddr, now: Instant) -> bool {
        self.0
            .lock()
            .get(&peer)
            .is_some_and(|whole_at| *whole_at >= now + COST * BURST)
    }

    fn charge(&self, peer: IpAddr, now: Instant) {
        let mut debts = self.0.lock();
        let whole_at = debts.get(&peer).map_or(now, |whole_at| now.max(*whole_at));
        // However long a flood has lasted, its address recovers soon after it ends.
        debts.insert(peer, whole_at.min(now + COST * BURST) + COST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_runs_out_alone_and_recovers() {
        let (debts, now) = (Debts::default(), Instant::now());
        let (noisy, quiet) = (IpAddr::from([192, 0, 2, 1]), IpAddr::from([192, 0, 2, 2]));
        for _ in 0..BURST {
            assert!(!debts.is_exhausted(noisy, now));
            debts.charge(noisy, now);
        }
        assert!(debts.is_exhausted(noisy, now));
        assert!(!debts.is_exhausted(quiet, now));
        assert!(!debts.is_exhausted(noisy, now + COST));
        for _ in 0..1000 {
            debts.charge(noisy, now);
        }
        assert!(!debts.is_exhausted(noisy, now + 2 * COST));
    }
}
