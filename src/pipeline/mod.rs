//! The one way to the database: check, run, record, hold, undo, describe.

pub mod admin;
pub mod argument;
pub mod check;
pub mod describe;
mod engine;
pub mod failure;
pub mod holds;
pub mod ledger;
pub mod metrics;
pub mod notices;
pub mod page;
pub mod pool;
pub mod read_only;
pub mod relay;
pub mod signing;
pub mod statement;
pub mod status;
pub mod undo;
pub mod values;

pub use engine::{Agent, Engine};
