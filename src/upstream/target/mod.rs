//! Where to connect and as whom, in the words of libpq.

mod environment;
mod keywords;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Error;

const DEFAULT_PORT: u16 = 5432;

/// Values by libpq's keyword.
type Settings = BTreeMap<&'static str, String>;

/// Never quotes a value: in a string that does not parse, any part could be the password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid connection string: {0}")]
pub struct TargetError(String);

impl TargetError {
    fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    settings: Arc<Settings>,
    /// Never empty.
    endpoints: Arc<[Endpoint]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// A name, an address or the folder of a socket.
    pub host: String,
    /// From `hostaddr`. The host is then only the name that the certificate must have.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Target {
    /// Reads a URL or a `keyword=value` list and nothing else, so a stored string means the same in
    /// any environment.
    pub fn parse(text: &str) -> Result<Self, TargetError> {
        Self::build(syntax::parse(text)?)
    }

    /// Also takes what `text` leaves out from the service file, `PG*`, `~/.postgresql` and
    /// `~/.pgpass`. The result needs none of them again.
    pub fn resolve(text: &str) -> Result<Self, TargetError> {
        environment::resolve(text, &|name| std::env::var(name).ok())
    }

    fn build(mut settings: Settings) -> Result<Self, TargetError> {
        settings.retain(|_, value| !value.is_empty());
        keywords::check(&mut settings)?;
        if !settings.contains_key("user") {
            settings.insert("user", environment::system_user()?);
        }
        let user = settings["user"].clone();
        settings.entry("dbname").or_insert(user);
        Ok(Self {
            endpoints: endpoints(&settings)?.into(),
            settings: Arc::new(settings),
        })
    }

    pub fn user(&self) -> &str {
        &self.settings["user"]
    }

    pub fn database(&self) -> &str {
        &self.settings["dbname"]
    }

    pub fn password(&self) -> Option<&str> {
        self.get("password")
    }

    pub fn host(&self) -> &str {
        &self.endpoints[0].host
    }

    pub fn port(&self) -> u16 {
        self.endpoints[0].port
    }

    pub fn address(&self) -> String {
        self.endpoints[0].to_string()
    }

    pub fn url(&self) -> SecretString {
        syntax::url(&self.settings).into()
    }

    /// The `PG*` variables that lead a libpq program to this target.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let settings = self.settings.iter();
        settings.filter_map(|(keyword, value)| Some((keywords::variable(keyword)?, value.as_str())))
    }

    /// Every variable that libpq reads a keyword from.
    pub fn variable_names() -> impl Iterator<Item = &'static str> {
        keywords::ALL.iter().filter_map(|keyword| keyword.variable)
    }

    #[must_use]
    pub fn with_login(&self, user: &str, password: &str) -> Self {
        self.with("user", user).with("password", password)
    }

    #[must_use]
    pub fn with_database(&self, name: &str) -> Self {
        self.with("dbname", name)
    }

    /// The login of `role` on the same server. What identifies the present user is left behind.
    #[must_use]
    pub fn for_role(&self, role: &str, password: &str) -> Self {
        // Supabase's pooler finds the project in the user name.
        let project = self
            .user()
            .rsplit_once('.')
            .filter(|_| self.is_supabase_pooler());
        let user = project.map_or_else(
            || role.to_owned(),
            |(_, project)| format!("{role}.{project}"),
        );
        let mut target = self.with_login(&user, password);
        let settings = Arc::make_mut(&mut target.settings);
        for keyword in ["sslcert", "sslkey", "application_name"] {
            settings.remove(keyword);
        }
        // The admin's own settings could switch roles or lift timeouts. These words only route.
        let options = settings.remove("options").unwrap_or_default();
        let routing = options.split_whitespace().find(|word| {
            ["endpoint=", "project=", "reference="]
                .iter()
                .any(|prefix| word.starts_with(prefix))
        });
        settings.extend(routing.map(|word| ("options", word.to_owned())));
        target
    }

    /// Whether the address is one that a hosting service documents as its transaction pooler.
    pub fn looks_like_transaction_pooler(&self) -> bool {
        let host = self.host();
        let is_supabase = self.is_supabase_pooler() || host.ends_with(".supabase.co");
        is_supabase && self.port() == 6543
            || host.ends_with(".neon.tech") && host.contains("-pooler.")
    }

    fn is_supabase_pooler(&self) -> bool {
        self.host().ends_with(".pooler.supabase.com")
    }

    fn with(&self, keyword: &'static str, value: &str) -> Self {
        let mut target = self.clone();
        Arc::make_mut(&mut target.settings).insert(keyword, value.to_owned());
        target
    }

    pub(super) fn get(&self, keyword: &str) -> Option<&str> {
        self.settings
            .get(keyword)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub(super) fn is(&self, keyword: &str, value: &str) -> bool {
        self.get(keyword) == Some(value)
    }

    pub(super) fn positive(&self, keyword: &str) -> Option<u32> {
        self.get(keyword)?.parse().ok().filter(|&number| number > 0)
    }

    pub(super) fn application_name(&self) -> &str {
        let named = self
            .get("application_name")
            .or(self.get("fallback_application_name"));
        named.unwrap_or("basalt")
    }

    pub(super) fn requires_tls(&self) -> bool {
        keywords::requires_tls(&self.settings)
    }

    pub(super) fn allows_login_by(&self, method: &str) -> bool {
        self.get("require_auth").is_none_or(|list| {
            let listed = list
                .split(',')
                .any(|entry| entry.trim_start_matches('!') == method);
            listed != list.starts_with('!')
        })
    }

    /// In the order in which to try them.
    pub(super) fn endpoints(&self) -> Vec<Endpoint> {
        let mut endpoints = self.endpoints.to_vec();
        if self.is("load_balance_hosts", "random") {
            endpoints.sort_by_cached_key(|_| uuid::Uuid::new_v4());
        }
        endpoints
    }

    /// Applies `target_session_attrs`, from settings that Postgres has reported since version 14.
    pub(super) fn check_session<'a>(
        &self,
        reported: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<(), Error> {
        let is_standby = reported("in_hot_standby") == Some("on");
        let is_read_only = is_standby || reported("default_transaction_read_only") == Some("on");
        let fits = match self.get("target_session_attrs") {
            Some("read-write") => !is_read_only,
            Some("read-only") => is_read_only,
            Some("primary") => !is_standby,
            Some("standby") => is_standby,
            _ => true,
        };
        fits.then_some(()).ok_or(Error::Protocol(
            "the server is not of the kind in target_session_attrs",
        ))
    }
}

fn endpoints(settings: &Settings) -> Result<Vec<Endpoint>, TargetError> {
    let list = |keyword| {
        settings
            .get(keyword)
            .map_or(Vec::new(), |list| list.split(',').collect())
    };
    let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = hosts.len().max(addresses.len()).max(1);
    if ![0, count].contains(&hosts.len()) || ![0, count].contains(&addresses.len()) {
        return Err(TargetError::new(
            "host and hostaddr list different numbers of servers",
        ));
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(TargetError::new("give one port, or one for each host"));
    }
    let entry = |list: &[&str], index: usize| {
        list.get(index)
            .filter(|entry| !entry.is_empty())
            .map(|entry| (*entry).to_owned())
    };
    (0..count)
        .map(|index| {
            let address = entry(&addresses, index);
            let host = entry(&hosts, index).or(address.clone());
            let port = entry(&ports, index % ports.len().max(1));
            Ok(Endpoint {
                host: host.unwrap_or_else(|| default_socket_folder().to_owned()),
                address: (address.map(|address| address.parse()).transpose())
                    .map_err(|_| TargetError::new("hostaddr is not an IP address"))?,
                port: (port.map_or(Some(DEFAULT_PORT), |port| port.trim().parse().ok()))
                    .filter(|&port| port > 0)
                    .ok_or_else(|| TargetError::new(syntax::BAD_PORT))?,
            })
        })
        .collect()
}

/// Linux distributions build libpq with the first, and everyone else with the second.
fn default_socket_folder() -> &'static str {
    Some("/var/run/postgresql")
        .filter(|folder| Path::new(folder).is_dir())
        .unwrap_or("/tmp")
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(formatter, "[{}]:{}", self.host, self.port)
        } else {
            write!(formatter, "{}:{}", self.host, self.port)
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}@{}/{}",
            self.user(),
            self.address(),
            self.database()
        )
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        Self::parse(text)
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.url().expose_secret())
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
