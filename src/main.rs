//! Basalt lets an AI agent read and write a Postgres database without being able to wreck it.
//!
//! `docs/architecture.md` explains how the modules fit together.

mod cli;
mod config;
mod guard;
mod limits;
mod mcp;
mod pages;
mod pipeline;
mod problem;
mod rules;
mod upstream;
mod wire;

fn main() -> std::process::ExitCode {
    cli::main()
}
