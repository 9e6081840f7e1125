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
    let known = load(agent).map_err(|error| Problem::internal(unusable(agent, &error)))?;
    let head = guard::seal(&agent.guard, known.as_ref()).await?;
    if head != known {
        keep(agent, head.as_ref()).map_err(|error| Problem::internal(unusable(agent, &error)))?;
    }
    Ok(())
}

/// Also seals what is new, so that the next check covers it. With a head that cannot be read or
/// kept, the records are still checked against the chain.
pub async fn verify_seals(agent: &Agent) -> Result<SealReport> {
    deliver(agent).await?;
    let (known, mut trouble) = match load(agent) {
        Ok(known) => (known, None),
        Err(error) => (None, Some(error)),
    };
    let head = guard::seal(&agent.guard, known.as_ref()).await?;
    if trouble.is_none() && head != known {
        trouble = keep(agent, head.as_ref()).err();
    }
    let mut report = guard::verify_seals(&agent.guard, known.as_ref()).await?;
    report
        .faults
        .extend(trouble.map(|error| unusable(agent, &error)));
    Ok(report)
}

fn load(agent: &Agent) -> io::Result<Option<Head>> {
    match fs::read(head_path(agent)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        json => Ok(serde_json::from_slice(&json?)?),
    }
}

fn keep(agent: &Agent, head: Option<&Head>) -> io::Result<()> {
    write_private(&head_path(agent), &serde_json::to_vec(&head)?)
}

/// A guard that the admin has installed anew has a chain of its own.
fn head_path(agent: &Agent) -> PathBuf {
    let install = agent.config.install_id.unwrap_or_default();
    let name = format!("{}-{install}.json", agent.name);
    agent.ledger.seals_dir.join(name)
}

fn unusable(agent: &Agent, error: &io::Error) -> String {
    format!(
        "the head of the seals in {} cannot be read or kept, so a rewritten chain could go unnoticed: {error}",
        head_path(agent).display()
    )
}
