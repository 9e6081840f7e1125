//! The commands of the person who oversees the agents. They work whether or not an engine runs.

mod approve;
mod browser;
mod feed;
mod follow;
mod log;
mod passkey;
mod pause;
mod pending;
mod revert;
mod review;
mod rows;
mod runs;
mod signer;
mod time;
mod verify;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use console::style;

pub use self::passkey::{add_passkey, add_terminal_key};
pub use self::signer::PASSPHRASE_VARIABLE;
use super::terminal::visible;
use super::{AgentChoice, load_config};
use crate::pipeline::{Agent, Engine};
use crate::problem::{self, Channel};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the agents' runs, newest first
    Runs(runs::Args),
    /// Show what the agents read and changed, with the rows
    Log(log::Args),
    /// List the writes, undos and allowances that wait for you
    Pending(pending::Args),
    /// Review a held write, an undo or an allowance, and sign or reject it
    Approve(approve::Args),
    /// Undo a change, a run or a task
    Revert(revert::Args),
    /// Stop an agent at once, or all of them
    Pause(AgentChoice),
    /// List, trust or remove the keys that can approve
    #[command(subcommand)]
    Passkey(passkey::Command),
    /// Check the installed guard, the keys, the stored signatures and the ledger's seals
    Verify(verify::Args),
}

pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Runs(args) => runs::run(args).await?,
        Command::Log(args) => log::run(args).await?,
        Command::Pending(args) => pending::run(args).await?,
        Command::Approve(args) => approve::run(args).await?,
        Command::Revert(args) => revert::run(args).await?,
        Command::Pause(choice) => pause::run(&choice).await?,
        Command::Passkey(command) => passkey::run(command).await?,
        Command::Verify(args) => return verify::run(args).await,
    }
    Ok(ExitCode::SUCCESS)
}

/// An engine in this process, and the agents that a command is about. There is at least one.
struct Chosen {
    engine: Arc<Engine>,
    agents: Vec<Arc<Agent>>,
}

impl Chosen {
    /// With no `--agent`, all of them.
    fn load(choice: &AgentChoice) -> Result<Self> {
        let config = load_config()?;
        let name = choice.agent.as_deref();
        if name.is_some() || config.agents.is_empty() {
            config.agent(name)?;
        }
        let engine = Engine::new(config, true);
        let mut agents = engine.agents();
        agents.retain(|agent| name.is_none_or(|name| agent.name == name));
        Ok(Self { engine, agents })
    }

    /// For a command whose answer would be wrong with an agent left out, or with another guard.
    async fn all_ready(choice: &AgentChoice) -> Result<Self> {
        let chosen = Self::load(choice)?;
        for agent in &chosen.agents {
            agent.ready().await.explained(agent)?;
        }
        Ok(chosen)
    }

    /// For a command that looks for one id, which one agent's trouble should not stop.
    async fn those_ready(choice: &AgentChoice) -> Result<Self> {
        let Self {
            engine,
            agents: all,
        } = Self::load(choice)?;
        let mut agents = Vec::new();
        for agent in &all {
            match agent.ready().await.explained(agent) {
                Ok(_) => agents.push(Arc::clone(agent)),
                Err(error) if all.len() == 1 => return Err(error),
                Err(error) => hint(format_args!(
                    "Passing over agent {}: {}",
                    agent.name,
                    visible(&error.to_string())
                )),
            }
        }
        ensure!(!agents.is_empty(), "no agent is ready; see `basalt status`");
        Ok(Self { engine, agents })
    }
}

trait Explained<T> {
    /// Adds the commands that the catalogue has for a person who meets this problem.
    fn explained(self, agent: &Agent) -> Result<T>;
}

impl<T> Explained<T> for problem::Result<T> {
    fn explained(self, agent: &Agent) -> Result<T> {
        self.map_err(|problem| anyhow!(problem.terminal_text(&agent.audience(Channel::Terminal))))
    }
}

/// Goes to standard error, so that a pipe gets only data.
fn hint(text: impl std::fmt::Display) {
    eprintln!("{}", style(text).dim().for_stderr());
}

/// Someone else's text on one line of at most so many characters.
fn brief(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}…", visible(&text[..cut])),
        None => visible(text).into_owned(),
    }
}
