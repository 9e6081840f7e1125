//! The real binary against real Postgres, real drivers and a real browser.

#![expect(
    clippy::unwrap_used,
    reason = "a test fails by panicking, and so do its helpers"
)]

mod admin;
mod calls;
mod connections;
mod describe;
mod drivers;
mod errors;
mod faults;
mod guard;
mod harness;
mod ledger;
mod mcp;
mod pages;
mod person;
mod read_only;
mod rules;
mod signing;
mod undo;
mod wire;
