//! All that Basalt does to a database. Front ends reach Postgres only through here.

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
