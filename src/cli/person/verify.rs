//! `basalt verify`.

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use serde::Serialize;

use super::Chosen;
use crate::cli::AgentChoice;
use crate::cli::terminal::{self, count, visible};
use crate::config::Home;
use crate::guard::install;
use crate::pipeline::signing::{self, Audit};
use crate::pipeline::{Agent, ledger};
use crate::problem;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: AgentChoice,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Check<'a> {
    agent: &'a str,
    #[serde(rename = "check")]
    name: &'static str,
    ok: bool,
    /// What was looked at.
    summary: String,
    faults: Vec<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let chosen = Chosen::load(&args.choice)?;
    let home = chosen.engine.config().home.clone();
    let mut all = Vec::new();
    for agent in &chosen.agents {
        let checks = [
            guard(agent).await,
            keys(agent, &home).await,
            signatures(agent).await,
            seals(agent).await,
        ];
        if !args.json {
            println!("{}", style(&agent.name).bold());
            checks.iter().for_each(Check::print);
        }
        all.extend(checks);
    }
    if args.json {
        terminal::print_json(&all)?;
    }
    Ok(if all.iter().all(|check| check.ok) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn guard(agent: &Agent) -> Check<'_> {
    let outcome = install::verify(&agent.guard).await;
    let summary = "compared with the one that this binary ships".to_owned();
    Check::new(
        agent,
        "guard",
        outcome.map(|differences| (summary, differences)),
    )
}

async fn keys<'a>(agent: &'a Agent, home: &Home) -> Check<'a> {
    let outcome = signing::audit_keys(agent, home).await;
    let done = "compared with those enrolled on this computer";
    Check::new(agent, "keys", outcome.map(|it| tell(it, "key", done)))
}

async fn signatures(agent: &Agent) -> Check<'_> {
    let outcome = signing::audit_signatures(agent).await;
    let told = outcome.map(|it| tell(it, "signature", "verified again"));
    Check::new(agent, "signatures", told)
}

fn tell(audit: Audit, noun: &str, done: &str) -> (String, Vec<String>) {
    (
        format!("{} {done}", count(audit.checked, noun)),
        audit.faults,
    )
}

async fn seals(agent: &Agent) -> Check<'_> {
    let outcome = ledger::verify_seals(agent).await.map(|report| {
        (
            format!(
                "{} hashed again",
                count(report.sealed_records, "sealed record")
            ),
            report.faults,
        )
    });
    Check::new(agent, "ledger", outcome)
}

impl<'a> Check<'a> {
    /// A check that cannot run has failed, and the others still run.
    fn new(
        agent: &'a Agent,
        name: &'static str,
        outcome: problem::Result<(String, Vec<String>)>,
    ) -> Self {
        let (summary, faults) =
            outcome.unwrap_or_else(|problem| ("not checked".to_owned(), vec![problem.to_string()]));
        Self {
            agent: &agent.name,
            name,
            ok: faults.is_empty(),
            summary,
            faults,
        }
    }

    fn print(&self) {
        let mark = if self.ok {
            style("✓").green()
        } else {
            style("✗").red()
        };
        println!("  {mark} {:<10}  {}", self.name, self.summary);
        for fault in &self.faults {
            println!("      {}", style(visible(fault)).red());
        }
    }
}
