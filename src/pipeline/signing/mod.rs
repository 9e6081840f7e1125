//! Getting a person's signature to the guard, which alone decides whether it is good.

mod audit;
mod challenge;
mod enrolment;
mod keys;
mod known_keys;
mod link;
mod session;
mod terminal_key;

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

pub use self::audit::{Audit, audit_keys, audit_signatures};
pub use self::challenge::{Challenge, challenge, redeem_code, sign};
pub use self::enrolment::{Enrolment, enrolment_options, offer_passkey};
pub use self::keys::{all_keys, keys, remove_key};
pub use self::known_keys::Standing;
pub use self::link::open_link;
pub use self::session::{Session, SignIn, begin_sign_in, finish_sign_in, session, sign_out};
pub use self::terminal_key::{TerminalKey, enrol_terminal_key};
use super::Agent;
use crate::guard::signing as calls;
pub use crate::guard::signing::{Key, KeyKind, Purpose, Request, Signed, Status};
use crate::problem::{Cause, Fact, Problem, Result};

/// How soon a decision made through another process is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(40);

/// Wakes the calls of this process that wait for a person's decision.
#[derive(Default)]
pub struct Waiters(Notify);

pub async fn request(agent: &Agent, id: Uuid, purpose: Purpose) -> Result<Request> {
    let found = find_request(agent, id).await?;
    found
        .filter(|request| request.purpose == purpose)
        .ok_or_else(|| {
            let cause = match purpose {
                Purpose::Undo => Cause::RevertNotFound,
                _ => Cause::ApprovalNotFound,
            };
            Problem::new(cause).with(Fact::Id, id)
        })
}

/// This agent's request of any purpose.
pub async fn find_request(agent: &Agent, id: Uuid) -> Result<Option<Request>> {
    calls::request(&agent.guard, id).await
}

/// Gives the request a new link; the one before stops working.
pub async fn reissue_link(agent: &Agent, id: Uuid, purpose: Purpose) -> Result<Request> {
    calls::reissue_link(&agent.guard, id, purpose).await
}

/// Returns once the request is no longer pending, or still pending when `patience` runs out.
pub async fn wait(
    agent: &Agent,
    id: Uuid,
    purpose: Purpose,
    patience: Duration,
) -> Result<Request> {
    let started = Instant::now();
    loop {
        // Made before the read, so that a decision during it is not missed.
        let decided = agent.waiters.0.notified();
        let request = request(agent, id, purpose).await?;
        let left = patience.saturating_sub(started.elapsed());
        if request.status != Status::Pending || left.is_zero() {
            return Ok(request);
        }
        let _ = timeout_at(Instant::now() + left.min(POLL_INTERVAL), decided).await;
    }
}

/// Also withdraws a request that is signed but not yet used.
pub async fn reject(agent: &Agent, id: Uuid, note: Option<&str>) -> Result<Request> {
    if note.is_some_and(|note| note.contains('\0')) {
        return Err(Problem::invalid("a note cannot contain a NUL character"));
    }
    let request = calls::reject(&agent.guard, id, note).await?;
    agent.waiters.0.notify_waiters();
    Ok(request)
}

fn sha256(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes.as_ref());
    digest.as_ref().to_vec()
}

fn random() -> anyhow::Result<[u8; 32]> {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
    let bytes = bytes.map_err(|_| anyhow::anyhow!("the system gave no random bytes"))?;
    Ok(bytes.expose())
}
