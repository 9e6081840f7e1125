//! The engine's settings and its agents' logins, as files under `BASALT_HOME`.

mod address;
mod agent;
mod file;
mod home;
mod settings;

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

pub use crate::problem::OperatedBy;
pub use address::{Address, parse_listener};
pub use agent::{AgentConfig, DEFAULT_MAX_CONNECTIONS, Setup, SetupKind, check_agent_name};
pub use file::write_private;
pub use home::Home;
use settings::Settings;
pub use settings::{Notice, SettingsChange, TlsFiles, parse_origin};

/// Where scripts give the admin's connection string. It is never stored.
pub const ADMIN_URL_VARIABLE: &str = "BASALT_ADMIN_DATABASE_URL";

/// [`Config::origin`] under the default settings.
pub const DEFAULT_ORIGIN: &str = "http://localhost:8787";

/// All that is configured under one [`Home`].
#[derive(Clone, Debug)]
pub struct Config {
    pub home: Home,
    pub listen: SocketAddr,
    pub pages: SocketAddr,
    pub pages_origin: Option<Url>,
    /// Where clients on other machines reach the proxy port.
    pub public_address: Option<Address>,
    /// The operator has said that other machines may connect without TLS.
    pub allow_plaintext: bool,
    pub tls: Option<TlsFiles>,
    pub notices: Vec<Notice>,
    pub agents: BTreeMap<String, AgentConfig>,
}

impl Config {
    /// A home with no files in it yet has the default settings and no agents.
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        Self::assemble(home, Settings::load(home)?)
    }

    /// The configuration as it will be once `change` is saved.
    pub fn load_with(home: &Home, change: &SettingsChange) -> Result<Self, ConfigError> {
        Self::assemble(home, change.preview(home)?)
    }

    fn assemble(home: &Home, settings: Settings) -> Result<Self, ConfigError> {
        Ok(Self {
            home: home.clone(),
            listen: settings.listen,
            pages: settings.pages,
            pages_origin: settings.pages_origin,
            public_address: settings.public_address,
            allow_plaintext: settings.allow_plaintext,
            tls: settings.tls.map(|files| files.under(home.path())),
            notices: settings.notices,
            agents: AgentConfig::load_all(home)?,
        })
    }

    /// The origin that links point to and that passkeys are bound to.
    pub fn origin(&self) -> String {
        match (&self.pages_origin, self.pages.port()) {
            (Some(origin), _) => origin.origin().ascii_serialization(),
            // Browsers leave the default port out of the origin that they sign.
            (None, 80) => "http://localhost".to_owned(),
            (None, port) => format!("http://localhost:{port}"),
        }
    }

    /// The agent of that name or, with no name, the only one.
    pub fn agent(&self, name: Option<&str>) -> Result<&AgentConfig, ConfigError> {
        let mut all = self.agents.values();
        let known = || self.agents.keys().cloned().collect::<Vec<_>>().join(", ");
        match (name, all.next(), all.next()) {
            (_, None, _) => Err(ConfigError::NoAgents(self.home.path().to_owned())),
            (None, Some(only), None) => Ok(only),
            (None, ..) => Err(ConfigError::SeveralAgents { known: known() }),
            (Some(name), ..) => self
                .agents
                .get(name)
                .ok_or_else(|| ConfigError::UnknownAgent {
                    name: name.to_owned(),
                    known: known(),
                }),
        }
    }

    /// Whether an engine that was started with `other` listens as this one would.
    pub fn listens_like(&self, other: &Self) -> bool {
        (self.listen, self.pages, self.allow_plaintext)
            == (other.listen, other.pages, other.allow_plaintext)
            && (&self.pages_origin, &self.tls) == (&other.pages_origin, &other.tls)
    }

    /// The agent's login on the proxy port, for a client on any machine.
    pub fn proxy_login(&self, agent: &AgentConfig) -> ProxyLogin {
        match &self.public_address {
            Some(address) => self.login_at(address.clone(), agent),
            None => self.local_login(agent),
        }
    }

    /// The same for a client on this machine, which may have no route to the public address.
    pub fn local_login(&self, agent: &AgentConfig) -> ProxyLogin {
        self.login_at(reachable(self.listen).into(), agent)
    }

    fn login_at(&self, Address { host, port }: Address, agent: &AgentConfig) -> ProxyLogin {
        ProxyLogin {
            host,
            port,
            user: agent.name.clone(),
            password: agent.proxy_password.clone(),
            database: agent.database.database().to_owned(),
            tls: self.tls.is_some(),
        }
    }
}

/// The address at which this machine reaches a listener of its own.
pub fn reachable(listener: SocketAddr) -> SocketAddr {
    let ip = match listener.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, listener.port())
}

/// An agent's login on the proxy port.
#[derive(Clone, Debug)]
pub struct ProxyLogin {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: SecretString,
    pub database: String,
    pub tls: bool,
}

impl ProxyLogin {
    pub fn url(&self) -> SecretString {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
        let address = Address {
            host: self.host.clone(),
            port: self.port,
        };
        format!(
            "postgresql://{}:{}@{address}/{}{}",
            utf8_percent_encode(&self.user, RESERVED),
            utf8_percent_encode(self.password.expose_secret(), RESERVED),
            utf8_percent_encode(&self.database, RESERVED),
            if self.tls { "?sslmode=require" } else { "" },
        )
        .into()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot tell where your home folder is; set BASALT_HOME")]
    NoHome,
    #[error("cannot read {}: {error}", path.display())]
    Read { path: PathBuf, error: io::Error },
    #[error("cannot write {}: {error}", path.display())]
    Write { path: PathBuf, error: io::Error },
    #[error("{}{}: {message}", path.display(), line.map(|n| format!(", line {n}")).unwrap_or_default())]
    Invalid {
        path: PathBuf,
        line: Option<usize>,
        message: String,
    },
    #[error(
        "no agent is set up in {}. Run `basalt init` to add one, or `basalt demo` to look around first",
        .0.display()
    )]
    NoAgents(PathBuf),
    #[error("there are several agents; choose one with --agent: {known}")]
    SeveralAgents { known: String },
    #[error("there is no agent named {name}. The agents are: {known}")]
    UnknownAgent { name: String, known: String },
}

#[cfg(test)]
mod tests;
