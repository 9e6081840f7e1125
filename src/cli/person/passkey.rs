//! `basalt passkey`, and the enrolments that `basalt init` offers.

use std::collections::HashSet;

use anyhow::{Result, bail};
use console::style;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use tokio_postgres::Client;

use super::browser::{Pages, offer_link};
use super::signer::{ask_passphrase, passphrase_from_environment};
use super::{Chosen, Explained, hint, time};
use crate::cli::terminal::{self, Table, visible};
use crate::cli::{AgentChoice, admin_login};
use crate::config::{Config, Home};
use crate::pipeline::Engine;
use crate::pipeline::signing::{self, Enrolment, Key, KeyKind, Standing};

/// The file can be guessed at offline by whoever reads it, an agent with a shell included.
const MIN_PASSPHRASE_CHARACTERS: usize = 12;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List passkeys and terminal keys
    List {
        #[command(flatten)]
        choice: AgentChoice,
        /// Include removed keys
        #[arg(long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Vouch, for `basalt verify` here, for a key that was enrolled on another computer
    Trust {
        #[command(flatten)]
        choice: AgentChoice,
        /// As `basalt passkey list` shows it on that computer
        fingerprint: String,
    },
    /// Remove a key, and void its approvals that are not yet used (needs the admin URL)
    Remove {
        /// The key's id or label
        key: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::List { choice, all, json } => list(&choice, all, json).await,
        Command::Trust {
            choice,
            fingerprint,
        } => trust(&choice, &fingerprint).await,
        Command::Remove { key, yes } => remove(&key, yes).await,
    }
}

/// Prints an enrolment link and waits until it is used.
pub async fn add_passkey(config: &Config, admin: &Client) -> Result<()> {
    let pages = Pages::ensure(&Engine::new(config.clone(), true)).await?;
    let enrolment = Enrolment::open(admin, &config.origin()).await?;
    offer_link(config, "Create a passkey here", enrolment.link());
    hint("Waiting for the passkey. The link works once, for 15 minutes.");
    let admitted = enrolment.admit(admin, &config.home).await;
    if let Ok(key) = &admitted {
        terminal::success(format_args!("Added the passkey {}", name(key)));
    }
    pages.close().await;
    admitted.map(drop)
}

pub async fn add_terminal_key(config: &Config, admin: &Client) -> Result<()> {
    let passphrase = new_passphrase()?;
    let host = nix::unistd::gethostname()?;
    let label = format!("Terminal key on {}", host.display());
    let key = signing::enrol_terminal_key(admin, &config.home, &label, Some(&passphrase)).await?;
    terminal::success(format_args!(
        "Added {}. `basalt approve` and `basalt revert` now sign with it.",
        name(&key)
    ));
    Ok(())
}

fn new_passphrase() -> Result<SecretString> {
    let is_long = |passphrase: &SecretString| {
        passphrase.expose_secret().chars().count() >= MIN_PASSPHRASE_CHARACTERS
    };
    let too_short = format!("a passphrase has at least {MIN_PASSPHRASE_CHARACTERS} characters");
    match passphrase_from_environment()? {
        Some(passphrase) if is_long(&passphrase) => return Ok(passphrase),
        Some(_) => bail!(too_short),
        None => {}
    }
    loop {
        let passphrase = ask_passphrase("Passphrase for the new terminal key")?;
        if !is_long(&passphrase) {
            terminal::warning(&too_short);
        } else if ask_passphrase("The same again")?.expose_secret() == passphrase.expose_secret() {
            return Ok(passphrase);
        } else {
            terminal::warning("the two differ");
        }
    }
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    key: Key,
    fingerprint: String,
    standing: Standing,
}

async fn listed(choice: &AgentChoice) -> Result<Vec<Listed>> {
    let (chosen, mut keys, mut seen) = (Chosen::load(choice)?, Vec::new(), HashSet::new());
    for agent in &chosen.agents {
        keys.extend(signing::keys(agent).await.explained(agent)?);
    }
    // The agents of one database share its keys.
    keys.retain(|key| seen.insert(key.id));
    let config = chosen.engine.config();
    let describe = |key: Key| {
        Ok(Listed {
            fingerprint: key.credential.fingerprint(),
            standing: Standing::of(&config.home, &key.credential)?,
            key,
        })
    };
    keys.into_iter().map(describe).collect()
}

async fn list(choice: &AgentChoice, all: bool, json: bool) -> Result<()> {
    let mut keys = listed(choice).await?;
    keys.retain(|it| all || it.key.is_active());
    if json {
        return terminal::print_json(&keys);
    }
    if keys.is_empty() {
        hint(
            "No key can approve. Add one with `basalt init --add-passkey` or `--add-terminal-key`.",
        );
        return Ok(());
    }
    let mut table = Table::new(&[
        "ID",
        "LABEL",
        "SIGNS ON",
        "ADDED",
        "LAST USED",
        "FINGERPRINT",
        "",
    ]);
    for Listed {
        key,
        fingerprint,
        standing,
    } in &keys
    {
        let removed = |at| {
            style(format!("removed {}", time::relative(at)))
                .red()
                .to_string()
        };
        table.row([
            key.id.to_string(),
            visible(&key.credential.label).into_owned(),
            match key.credential.kind {
                KeyKind::Passkey => visible(&key.credential.origin).into_owned(),
                KeyKind::Terminal => "a terminal".to_owned(),
            },
            time::relative(key.created_at),
            key.last_used_at.map_or("never".to_owned(), time::relative),
            fingerprint.clone(),
            match (key.removed_at, standing) {
                (Some(at), _) => removed(at),
                (None, Standing::Trusted) => "trusted".to_owned(),
                (None, _) => style("not trusted here").yellow().to_string(),
            },
        ]);
    }
    table.print();
    Ok(())
}

async fn trust(choice: &AgentChoice, fingerprint: &str) -> Result<()> {
    let keys = listed(choice).await?;
    let Some(Listed { key, .. }) = keys.iter().find(|it| it.fingerprint == fingerprint) else {
        bail!("no key has that fingerprint. `basalt passkey list --all` shows them");
    };
    let standing = if key.is_active() {
        Standing::Trusted
    } else {
        Standing::Removed
    };
    standing.keep(&Home::locate()?, &key.credential)?;
    terminal::success(format_args!("`basalt verify` now accepts {}", name(key)));
    Ok(())
}

async fn remove(wanted: &str, yes: bool) -> Result<()> {
    let admin = admin_login::connect().await?.client;
    let mut active = signing::all_keys(&admin).await?;
    active.retain(Key::is_active);
    let is_wanted = |key: &&Key| wanted.parse() == Ok(key.id) || key.credential.label == wanted;
    let key = match active.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
        [key] => key,
        [] => bail!("no active key has that id or label. `basalt passkey list` shows them"),
        _ => bail!("several keys have that label. Give the id from `basalt passkey list`"),
    };
    if !yes
        && terminal::is_interactive()
        && !terminal::confirm(&format!("Remove {}?", name(key)), false)?
    {
        bail!("nothing was removed");
    }
    signing::remove_key(&admin, key.id).await?;
    // A key that nobody here enrolled stays suspect, and with it whatever it signed.
    let home = Home::locate()?;
    if Standing::of(&home, &key.credential)? == Standing::Trusted {
        Standing::Removed.keep(&home, &key.credential)?;
    }
    terminal::success(format_args!("Removed {}", name(key)));
    if active.len() == 1 {
        terminal::warning(
            "no key is left, so nothing can be approved or undone until `basalt init --add-passkey`",
        );
    }
    Ok(())
}

fn name(key: &Key) -> String {
    format!("\"{}\"", visible(&key.credential.label))
}
