//! One logged-in client and its database connection.
//!
//! Frames pass in both directions without being decoded further than their names. Every request that
//! goes up adds the reply that it will get to a queue ([`queue`]), and replies are matched against
//! that queue on their way down. Postgres keeps the protocol's rules for us: a refused statement is
//! replaced by one that fails, so ordering, skipping to Sync and aborting are the server's own.
//!
//! A *segment* is the requests up to a Sync or a Query. Within one, an error skips all that follows,
//! so a request may rely on the earlier ones having worked. Across segments it may not: a segment
//! that does more than read has the connection to itself.

mod admission;
mod completion;
mod extended;
mod failures;
mod hazards;
mod held;
mod inbox;
mod names;
mod open_pipeline;
mod outbox;
mod prepared;
mod pump;
mod queue;
mod refusal;
mod renewal;
mod replies;
mod report;
mod rows;
mod session;
mod simple;
mod start;
mod work;

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};

pub use self::report::{Severity, hang_up, put_message, put_problem};
pub use self::start::open;
use crate::pipeline::pool::Lease;
use crate::pipeline::{Agent, ledger};
use crate::problem::Problem;
use crate::upstream::Link;
use crate::upstream::frames::FrameError;

/// The largest request, and the largest row.
const MAX_MESSAGE_BYTES: usize = 64 * 1024 * 1024;

pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for S {}

pub type Stream = Box<dyn Socket>;
pub type Client = Link<Stream>;

/// What can reach a connection from outside it.
pub enum Interrupt {
    /// The sender is dropped once the cancel has been delivered, or found to have no target.
    Cancel(oneshot::Sender<()>),
    /// The engine is stopping: end when no transaction is open.
    Drain,
}

struct Relay {
    agent: Arc<Agent>,
    client: Client,
    server: Lease,
    interrupts: mpsc::Receiver<Interrupt>,
    draining: bool,

    inbox: inbox::Inbox,
    queue: queue::Queue,
    outbox: outbox::Outbox,
    statements: names::Names<prepared::Prepared>,
    portals: names::Names<prepared::Portal>,
    own: prepared::OwnState,

    /// The session as it will be if all that was sent succeeds.
    ahead: session::Session,
    /// The session as far as the server has answered.
    known: session::Session,
    work: work::Work,
    seen: ledger::Seen,
    outcome: failures::Outcome,
    /// The server's parameters as the client knows them, while they may differ.
    told_parameters: Option<Vec<(String, String)>>,
    /// The client's output up to here holds no rows that the ledger lacks.
    recorded_bytes: usize,
    /// What is left of a reply that is too long to relay.
    unwanted_reply_bytes: usize,
}

/// Why a connection ends.
enum End {
    ClientLeft,
    Drained,
    IdleAfterWrite,
    /// The client broke the protocol.
    Violation(String),
    /// The server's own FATAL message is already in the client's output.
    ServerSaidWhy,
    Problem(Problem),
}

/// Whether a request was dealt with, or needs replies that have not come yet.
#[derive(PartialEq, Eq)]
enum Progress {
    Sent,
    Blocked,
}

impl From<Problem> for End {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<FrameError> for End {
    fn from(_: FrameError) -> Self {
        Self::Violation("invalid message format".to_owned())
    }
}
