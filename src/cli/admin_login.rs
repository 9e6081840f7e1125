//! The admin's connection to Postgres. It is asked for each time and never stored.

use std::env::{self, VarError};

use anyhow::{Context, Result, bail};
use secrecy::{ExposeSecret, SecretString};

use super::terminal;
use crate::config::ADMIN_URL_VARIABLE;
use crate::upstream::{self, Target};

pub struct Admin {
    pub client: tokio_postgres::Client,
    pub target: Target,
}

impl Admin {
    pub async fn open(target: Target) -> Result<Self> {
        let client = upstream::client(&target).await.with_context(|| {
            format!("cannot log in to {} as {}", target.address(), target.user())
        })?;
        Ok(Self { client, target })
    }
}

pub async fn connect() -> Result<Admin> {
    let text = match env::var(ADMIN_URL_VARIABLE) {
        Ok(text) if !text.trim().is_empty() => SecretString::from(text),
        Err(VarError::NotUnicode(_)) => bail!("{ADMIN_URL_VARIABLE} is not valid UTF-8"),
        _ if terminal::is_interactive() => {
            terminal::secret("Connection string of the tables' owner (hidden, never stored)")?
        }
        _ => bail!(
            "this command needs the connection string of the tables' owner. \
             Run it on a terminal, or set {ADMIN_URL_VARIABLE} for this command alone"
        ),
    };
    let target = Target::resolve(text.expose_secret().trim())
        .context("cannot use the admin's connection string")?;
    Admin::open(target).await
}
