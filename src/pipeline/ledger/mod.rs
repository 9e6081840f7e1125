//! The engine's share of the ledger: runs, reads and refusals on their way in, history on its way out.
//!
//! The guard records writes in their own transaction. Everything else is appended to a local spool
//! before the client gets its answer, and delivered to Postgres in batches, exactly once.

mod delivery;
mod entry;
mod history;
mod read;
mod refusal;
mod runs;
mod seals;
mod spool;
mod upkeep;
mod versions;

use std::path::{Path, PathBuf};

pub use delivery::{close, deliver};
pub use history::{Filter, ListRuns, activity, changes, list_runs, run, run_history, run_intent};
pub use read::Read;
pub use refusal::{Refusal, record_refusal};
pub use runs::{Run, StartRun, join_run, no_run, open_run, shared_run, start_run};
pub use seals::verify_seals;
pub use upkeep::start_upkeep;
pub use versions::{Seen, versions_for_write};

pub use crate::guard::ledger::{Bucket, Change, Op, RowChange, RunSummary, Status};

pub struct Ledger {
    spool: spool::Spool,
    courier: delivery::Courier,
    runs: runs::Runs,
    seals_dir: PathBuf,
}

impl Ledger {
    pub fn new(state_dir: &Path, agent: &str) -> Self {
        Self {
            spool: spool::Spool::new(state_dir.join("spool").join(agent)),
            courier: delivery::Courier::default(),
            runs: runs::Runs::default(),
            seals_dir: state_dir.join("seals"),
        }
    }

    /// Whether the last append to the spool succeeded.
    pub fn spool_works(&self) -> bool {
        self.courier.spool_works()
    }

    pub fn undelivered_bytes(&self) -> u64 {
        self.spool
            .position()
            .saturating_sub(self.courier.delivered())
    }
}
