//! The two ways to sign from a terminal: with its own key, or with a passkey on a page.

use std::env::{self, VarError};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use secrecy::SecretString;

use super::browser::{Pages, offer_link};
use super::{Explained, hint};
use crate::cli::terminal::{self, visible};
use crate::pipeline::signing::{self, Challenge, Request, Signed, Status, TerminalKey};
use crate::pipeline::{Agent, Engine};

/// Where scripts give the terminal key's passphrase.
pub const PASSPHRASE_VARIABLE: &str = "BASALT_KEY_PASSPHRASE";
const PASSPHRASE_ATTEMPTS: usize = 3;

#[derive(clap::Args)]
pub struct SigningFlags {
    /// Sign with a passkey in the browser, even if this machine has a terminal key
    #[arg(long)]
    open: bool,
    /// Sign with the terminal key without asking; scripts also set `BASALT_KEY_PASSPHRASE`
    #[arg(long, short, conflicts_with = "open")]
    yes: bool,
}

pub enum Signer {
    Terminal { key: TerminalKey, confirmed: bool },
    Page(Pages),
}

impl SigningFlags {
    pub async fn signer(&self, engine: &Arc<Engine>, agent: &Agent) -> Result<Signer> {
        let keys = signing::keys(agent).await.explained(agent)?;
        let name = &agent.name;
        if !self.open
            && let Some(key) = TerminalKey::find(&engine.config().home, &keys)?
        {
            return Ok(Signer::Terminal {
                key,
                confirmed: self.yes,
            });
        }
        if self.yes {
            bail!(
                "--yes signs with a terminal key, and this machine has none\n  \
                 Add one: basalt init --agent {name} --add-terminal-key"
            );
        }
        if !keys.iter().any(|key| key.signs_on(&agent.site.origin)) {
            bail!(
                "no passkey is enrolled for {}\n  \
                 Enrol one: basalt init --agent {name} --add-passkey\n  \
                 Or, with no browser at hand: basalt init --agent {name} --add-terminal-key",
                agent.site.origin
            );
        }
        Ok(Signer::Page(Pages::ensure(engine).await?))
    }
}

/// What the person has just been shown.
pub struct Shown<'a> {
    pub request: &'a Request,
    pub headline: &'a str,
    pub link: &'a str,
    pub choice: Option<&'a str>,
}

impl Signer {
    /// Fails unless the person signs.
    pub async fn sign(&self, engine: &Engine, agent: &Agent, shown: &Shown<'_>) -> Result<()> {
        let Request { id, purpose, .. } = *shown.request;
        let Self::Terminal { key, confirmed } = self else {
            offer_link(&engine.config(), "Review and sign it here", shown.link);
            hint("Waiting for your decision. Ctrl-C leaves it open.");
            let decided = signing::wait(agent, id, purpose, Duration::MAX).await;
            return require_open(&decided.explained(agent)?);
        };
        if !confirmed {
            if !terminal::is_interactive() {
                bail!("nothing was signed: with no terminal to ask on, pass --yes or --open");
            }
            if !terminal::confirm(&format!("Approve: {}?", visible(shown.headline)), false)? {
                bail!("nothing was signed");
            }
        }
        let requests = [(agent, id)];
        let challenge = signing::challenge(&requests, shown.choice)
            .await
            .explained(agent)?;
        let signed = unlock_and_sign(key, &challenge)?;
        signing::sign(&requests, &signed).await.explained(agent)?;
        Ok(())
    }

    pub async fn close(self) {
        if let Self::Page(pages) = self {
            pages.close().await;
        }
    }
}

/// Fails if the request was rejected or has expired.
pub fn require_open(request: &Request) -> Result<()> {
    match (request.status, &request.note) {
        (Status::Rejected, Some(note)) => bail!("it was rejected: {}", visible(note)),
        (Status::Rejected, None) => bail!("it was rejected"),
        (Status::Expired, _) => bail!("it expired {}", super::time::relative(request.expires_at)),
        _ => Ok(()),
    }
}

fn unlock_and_sign(key: &TerminalKey, challenge: &Challenge) -> Result<Signed> {
    let given = passphrase_from_environment()?;
    if given.is_some() || !key.has_passphrase() {
        let passphrase = given.filter(|_| key.has_passphrase());
        match key.sign(challenge, passphrase.as_ref())? {
            Some(signed) => return Ok(signed),
            None if key.has_passphrase() => {
                bail!("{PASSPHRASE_VARIABLE} is not the key's passphrase")
            }
            None => bail!("the terminal key's file is damaged"),
        }
    }
    for _ in 0..PASSPHRASE_ATTEMPTS {
        match key.sign(
            challenge,
            Some(&ask_passphrase("Passphrase of the terminal key")?),
        )? {
            Some(signed) => return Ok(signed),
            None => terminal::warning("that is not the passphrase"),
        }
    }
    bail!("nothing was signed. If the passphrase is lost: basalt init --add-terminal-key")
}

pub fn passphrase_from_environment() -> Result<Option<SecretString>> {
    match env::var(PASSPHRASE_VARIABLE) {
        Err(VarError::NotUnicode(_)) => bail!("{PASSPHRASE_VARIABLE} is not valid UTF-8"),
        value => Ok(value.ok().filter(|text| !text.is_empty()).map(Into::into)),
    }
}

pub fn ask_passphrase(prompt: &str) -> Result<SecretString> {
    if !terminal::is_interactive() {
        bail!(
            "the terminal key needs a passphrase: run this on a terminal, or set {PASSPHRASE_VARIABLE}"
        );
    }
    terminal::secret(prompt)
}
