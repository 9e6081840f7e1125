//! `basalt pause`.

use anyhow::{Result, bail};
use futures_util::StreamExt as _;
use futures_util::stream::FuturesUnordered;

use super::{Chosen, Explained};
use crate::cli::{AgentChoice, terminal};
use crate::pipeline::{admin, check};

/// All at once, so that a database that does not answer delays no other.
pub async fn run(choice: &AgentChoice) -> Result<()> {
    let chosen = Chosen::load(choice)?;
    let mut pauses: FuturesUnordered<_> = chosen
        .agents
        .iter()
        .map(|agent| async move { (agent, admin::pause(agent).await) })
        .collect();
    let mut failures = Vec::new();
    while let Some((agent, outcome)) = pauses.next().await {
        let name = &agent.name;
        match outcome.explained(agent) {
            Ok(()) => terminal::success(format_args!(
                "Paused {name}. To let it go on: basalt resume --agent {name}"
            )),
            Err(error) => failures.push(format!("{name} is not paused: {error}")),
        }
    }
    // Engines learn of a pause within this time, and from then on refuse reads too.
    check::settle().await;
    if !failures.is_empty() {
        bail!(failures.join("\n"));
    }
    Ok(())
}
