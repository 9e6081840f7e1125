//! What `basalt init` asks a person when the flags leave it open.

use anyhow::{Result, bail, ensure};
use dialoguer::{Input, MultiSelect, Select};

use crate::cli::terminal::{self, visible};
use crate::config::{Config, check_agent_name};
use crate::pipeline::admin::{self, Request, Session};

const VISIBLE_CHOICES: usize = 15;

pub fn agent_name(config: &Config) -> Result<String> {
    if !terminal::is_interactive() {
        bail!("name the agent with --agent");
    }
    terminal::ask(|theme| {
        let mut question = Input::with_theme(theme)
            .with_prompt("A name for the agent")
            .validate_with(|name: &String| check_agent_name(name).map(drop));
        if config.agents.is_empty() {
            question = question.default("assistant".to_owned());
        }
        question.interact_text()
    })
}

pub async fn tables(session: &Session<'_>, agent: &str, request: &mut Request) -> Result<()> {
    if !terminal::is_interactive() {
        bail!("agent {agent} is new, so name its tables with --write or --read");
    }
    let tables = admin::tables(session).await?;
    ensure!(
        !tables.is_empty(),
        "this login has no tables in this database to give. Connect as their owner"
    );
    let writable = tables.iter().filter(|(_, is_writable)| *is_writable);
    request.ticked = true;
    request.write = pick("change", writable.map(|(name, _)| name).collect())?;
    let others = tables.iter().map(|(name, _)| name);
    request.read = pick(
        "only read",
        others.filter(|it| !request.write.contains(it)).collect(),
    )?;
    ensure!(
        !request.write.is_empty() || !request.read.is_empty(),
        "no table was chosen, so nothing was changed"
    );
    Ok(())
}

fn pick(verb: &str, names: Vec<&String>) -> Result<Vec<String>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let chosen = terminal::ask(|theme| {
        MultiSelect::with_theme(theme)
            .with_prompt(format!(
                "Tables that it may {verb} (space picks, a picks all, enter goes on)"
            ))
            .items(names.iter().map(|name| visible(name)))
            .max_length(VISIBLE_CHOICES)
            .interact()
    })?;
    let names = names.into_iter().enumerate();
    let chosen = names.filter(|(place, _)| chosen.binary_search(place).is_ok());
    Ok(chosen.map(|(_, name)| name.clone()).collect())
}

/// Whether to enrol a passkey, and whether a terminal key.
pub fn key_kind() -> Result<(bool, bool)> {
    let choice = terminal::ask(|theme| {
        Select::with_theme(theme)
            .with_prompt("Held writes and undos need your signature. Sign with")
            .items([
                "a passkey, in the browser",
                "a key with a passphrase, in this terminal",
                "nothing yet",
            ])
            .default(0)
            .interact()
    })?;
    Ok((choice == 0, choice == 1))
}
