//! Bounds the work that a caller with no valid link or session can make the database do.
//!
//! Calls that fail draw on an allowance per address, and so does starting a sign-in, which anyone
//! may do. Calls that succeed are free, so a busy inbox never meets the limit.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use quick_cache::unsync::Cache;

const BURST: u32 = 30;
const COST: Duration = Duration::from_secs(1);
const MAX_ADDRESSES: usize = 4096;

/// For each address, the time at which its allowance is whole again.
pub struct Debts(Mutex<Cache<IpAddr, Instant>>);

pub async fn limit(
    State(debts): State<Arc<Debts>>,
    Extension(peer): Extension<IpAddr>,
    request: Request,
    next: Next,
) -> Response {
    if debts.is_exhausted(peer, Instant::now()) {
        let advice = "Too many failed requests came from this address. Try again in a few seconds.";
        return (
            StatusCode::TOO_MANY_REQUESTS,
            [(RETRY_AFTER, COST.as_secs())],
            advice,
        )
            .into_response();
    }
    let is_open_to_all = request.uri().path() == "/sign-in/begin";
    let response = next.run(request).await;
    if is_open_to_all || response.status().is_client_error() {
        debts.charge(peer, Instant::now());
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
        debts.insert(peer, whole_at + COST);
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
    }
}
