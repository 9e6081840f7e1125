//! The head of the ledger's hash chain, kept outside the database whose owner it guards against.

use std::path::PathBuf;
use std::{fs, io};

use super::delivery::deliver;
use crate::config::write_private;
use crate::guard::ledger::{self as guard, Head, SealReport};
use crate::pipeline::Agent;
use crate::problem::{Problem, Result};

/// Seals what is new, and keeps the new head unless the chain has lost the old one.
pub(super) async fn seal(agent: &Agent) -> Result<()> {
    let known = load(agent)?;
    let head = guard::seal(&agent.guard, known.as_ref()).await?;
    if head != known {
        let json = serde_json::to_vec(&head).map_err(Problem::internal)?;
        write_private(&head_path(agent), &json).map_err(unusable)?;
    }
    Ok(())
}

/// Also seals what is new, so that the next check covers it.
pub async fn verify_seals(agent: &Agent) -> Result<SealReport> {
    deliver(agent).await?;
    seal(agent).await?;
    guard::verify_seals(&agent.guard, load(agent)?.as_ref()).await
}

fn load(agent: &Agent) -> Result<Option<Head>> {
    match fs::read(head_path(agent)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        json => serde_json::from_slice(&json.map_err(unusable)?).map_err(unusable),
    }
}

/// A guard that the admin has installed anew has a chain of its own.
fn head_path(agent: &Agent) -> PathBuf {
    let install = agent.config.install_id.unwrap_or_default();
    let name = format!("{}-{install}.json", agent.name);
    agent.ledger.seals_dir.join(name)
}

fn unusable(error: impl std::fmt::Display) -> Problem {
    Problem::internal(format_args!(
        "the kept head of the seals is unusable: {error}"
    ))
}
