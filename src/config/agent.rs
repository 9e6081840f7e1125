//! `agents/NAME.toml`: one agent's two logins. Its policy is in the guard.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::Path;
use std::{fs, io};

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

use super::{ConfigError, Home, file};
use crate::problem::OperatedBy;
use crate::upstream::Target;

pub const DEFAULT_MAX_CONNECTIONS: usize = 20;

/// Leaves room in Postgres's 63 bytes for the role's prefix and suffix.
const MAX_NAME_BYTES: usize = 40;

#[derive(Clone, Debug)]
pub struct AgentConfig {
    pub name: String,
    /// The agent's own login to Postgres.
    pub database: Target,
    pub proxy_password: SecretString,
    pub max_connections: usize,
    /// The guard that this login was made for.
    pub install_id: Option<Uuid>,
    pub operated_by: OperatedBy,
    /// The last setup code that this machine printed.
    pub setup: Option<Setup>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    pub id: Uuid,
    pub kind: SetupKind,
    pub expires_at: Timestamp,
    pub fingerprint: String,
    pub code: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SetupKind {
    /// Gives the agent a login; nothing works until it has run.
    Install,
    /// Changes what a working agent may do.
    Agent,
    Upgrade,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct AgentFile {
    database_url: Target,
    #[serde(serialize_with = "expose")]
    proxy_password: SecretString,
    max_connections: Option<NonZeroU16>,
    install_id: Option<Uuid>,
    #[serde(default)]
    operated_by: OperatedBy,
    setup: Option<Setup>,
}

impl AgentConfig {
    pub(super) fn load_all(home: &Home) -> Result<BTreeMap<String, Self>, ConfigError> {
        let folder = home.agents_dir();
        let unreadable = |error| ConfigError::Read {
            path: folder.clone(),
            error,
        };
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            entries => entries.map_err(unreadable)?,
        };
        let mut agents = BTreeMap::new();
        for entry in entries {
            let entry = entry.map_err(unreadable)?;
            let file_name = entry.file_name();
            let file_name = file_name.to_string_lossy();
            // Editors and half-done saves leave hidden files here.
            let name = file_name.strip_suffix(".toml");
            if let Some(name) = name.filter(|name| !name.starts_with('.'))
                && let Some(text) = file::read(&entry.path())?
            {
                agents.insert(name.to_owned(), Self::parse(name, &entry.path(), &text)?);
            }
        }
        Ok(agents)
    }

    fn parse(name: &str, path: &Path, text: &str) -> Result<Self, ConfigError> {
        check_agent_name(name).map_err(|message| file::invalid(path, message))?;
        let stored: AgentFile = file::parse(path, text)?;
        if stored.proxy_password.expose_secret().is_empty() {
            return Err(file::invalid(path, "`proxy_password` is empty"));
        }
        Ok(Self {
            name: name.to_owned(),
            database: stored.database_url,
            proxy_password: stored.proxy_password,
            max_connections: stored
                .max_connections
                .map_or(DEFAULT_MAX_CONNECTIONS, |limit| limit.get().into()),
            install_id: stored.install_id,
            operated_by: stored.operated_by,
            setup: stored.setup,
        })
    }

    pub fn save(&self, home: &Home) -> Result<(), ConfigError> {
        let path = home.agent_file(&self.name);
        let stored = AgentFile {
            database_url: self.database.clone(),
            proxy_password: self.proxy_password.clone(),
            max_connections: NonZeroU16::new(self.max_connections.try_into().unwrap_or(u16::MAX)),
            install_id: self.install_id,
            operated_by: self.operated_by,
            setup: self.setup.clone(),
        };
        let text =
            toml::to_string(&stored).map_err(|error| file::invalid(&path, error.to_string()))?;
        file::write(&path, &text)
    }

    pub fn remove(&self, home: &Home) -> Result<(), ConfigError> {
        let path = home.agent_file(&self.name);
        fs::remove_file(&path).map_err(|error| ConfigError::Write { path, error })
    }
}

impl PartialEq for AgentConfig {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.database == other.database
            && self.proxy_password.expose_secret() == other.proxy_password.expose_secret()
            && self.max_connections == other.max_connections
            && self.install_id == other.install_id
            && self.operated_by == other.operated_by
            && self.setup == other.setup
    }
}

/// A name is part of a role's name, a file's name and commands, and needs quoting in none.
pub fn check_agent_name(name: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '-';
    if name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(allowed)
        && name.len() <= MAX_NAME_BYTES
    {
        return Ok(name.to_owned());
    }
    Err(format!(
        "an agent's name starts with a lowercase letter, has only a-z, 0-9, _ and -, \
         and is at most {MAX_NAME_BYTES} characters long"
    ))
}

fn expose<S: Serializer>(secret: &SecretString, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(secret.expose_secret())
}
