//! Typed calls to the guard, the SQL in `guard/` that runs inside Postgres, and its installer.

pub mod catalog;
mod client;
pub mod holds;
pub mod install;
pub mod ledger;
pub mod signing;
pub mod undo;

pub use client::Guard;
