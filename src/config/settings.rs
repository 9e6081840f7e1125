//! `config.toml`: what concerns the engine as a whole.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error};
use url::{Host, Url};

use super::{Address, ConfigError, Home, file, parse_listener};

const DEFAULT_PROXY_PORT: u16 = 6543;
const DEFAULT_PAGES_PORT: u16 = 8787;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    #[serde(deserialize_with = "listener")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "listener")]
    pub pages: SocketAddr,
    #[serde(deserialize_with = "origin")]
    pub pages_origin: Option<Url>,
    pub public_address: Option<Address>,
    pub allow_plaintext: bool,
    pub tls: Option<TlsFiles>,
    pub notices: Vec<Notice>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, DEFAULT_PROXY_PORT).into(),
            pages: (Ipv4Addr::LOCALHOST, DEFAULT_PAGES_PORT).into(),
            pages_origin: None,
            public_address: None,
            allow_plaintext: false,
            tls: None,
            notices: Vec::new(),
        }
    }
}

impl Settings {
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        let path = home.settings_file();
        Self::parse(&path, &file::read(&path)?.unwrap_or_default())
    }

    fn parse(path: &Path, text: &str) -> Result<Self, ConfigError> {
        let settings: Self = file::parse(path, text)?;
        settings
            .check()
            .map_err(|message| file::invalid(path, message))?;
        Ok(settings)
    }

    fn check(&self) -> Result<(), String> {
        if self.listen.port() == 0 || self.pages.port() == 0 {
            return Err("`listen` and `pages` need a port other than 0".to_owned());
        }
        if self.listen == self.pages {
            return Err(format!("`listen` and `pages` are both {}", self.listen));
        }
        let encrypted = self.tls.is_some();
        if !self.listen.ip().is_loopback() && !encrypted && !self.allow_plaintext {
            return Err(format!(
                "`listen` is {}, which other machines can reach, and there is no TLS. Add a [tls] \
                 table with `certificate` and `key`, or `allow_plaintext = true` if the network is private",
                self.listen
            ));
        }
        let behind_https = self.pages_origin.is_some();
        if !self.pages.ip().is_loopback() && !behind_https && !self.allow_plaintext {
            return Err(format!(
                "`pages` is {}, which other machines can reach. Put it behind HTTPS and set \
                 `pages_origin`, or set `allow_plaintext = true` if the network is private",
                self.pages
            ));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl TlsFiles {
    pub(super) fn under(self, folder: &Path) -> Self {
        Self {
            certificate: folder.join(self.certificate),
            key: folder.join(self.key),
        }
    }
}

/// Where to say that something waits for a person.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Notice {
    Webhook {
        #[serde(deserialize_with = "notice_url")]
        url: SecretString,
        #[serde(deserialize_with = "signing_secret")]
        secret: SecretString,
    },
    Slack {
        #[serde(deserialize_with = "notice_url")]
        url: SecretString,
    },
}

/// The settings that `basalt init` has flags for. What is `None` stays as it is.
#[derive(Default)]
pub struct SettingsChange {
    pub listen: Option<SocketAddr>,
    pub pages: Option<SocketAddr>,
    pub pages_origin: Option<Url>,
    pub public_address: Option<Address>,
    pub allow_plaintext: bool,
}

impl SettingsChange {
    pub fn save(&self, home: &Home) -> Result<(), ConfigError> {
        let path = home.settings_file();
        let before = file::read(&path)?;
        let text = self.applied_to(&path, before.as_deref())?;
        Settings::parse(&path, &text)?;
        if before.as_ref() == Some(&text) {
            return Ok(());
        }
        file::write(&path, &text)
    }

    pub(super) fn preview(&self, home: &Home) -> Result<Settings, ConfigError> {
        let path = home.settings_file();
        let text = self.applied_to(&path, file::read(&path)?.as_deref())?;
        Settings::parse(&path, &text)
    }

    fn applied_to(&self, path: &Path, before: Option<&str>) -> Result<String, ConfigError> {
        let Settings { listen, pages, .. } = Settings::default();
        let fresh = format!("listen = \"{listen}\"\npages = \"{pages}\"\n");
        let mut document = file::document(path, before.unwrap_or(&fresh))?;
        let origin = self.pages_origin.as_ref().map(Url::origin);
        let values = [
            ("listen", self.listen.map(|address| address.to_string())),
            ("pages", self.pages.map(|address| address.to_string())),
            ("pages_origin", origin.map(|it| it.ascii_serialization())),
            (
                "public_address",
                self.public_address.as_ref().map(Address::to_string),
            ),
        ];
        for (key, value) in values {
            if let Some(value) = value {
                document[key] = toml_edit::value(value);
            }
        }
        if self.allow_plaintext {
            document["allow_plaintext"] = toml_edit::value(true);
        }
        Ok(document.to_string())
    }
}

/// An origin on which browsers offer passkeys: HTTPS with a host name, or `localhost`.
pub fn parse_origin(text: &str) -> Result<Url, &'static str> {
    let url =
        Url::parse(text).map_err(|_| "expected an origin, such as https://basalt.example.com")?;
    let Some(Host::Domain(host)) = url.host() else {
        return Err("passkeys need a host name; an IP address will not do");
    };
    if url.scheme() != "https" && (url.scheme(), host) != ("http", "localhost") {
        return Err("passkeys need https, except on http://localhost");
    }
    if url.as_str().strip_suffix('/') != Some(&url.origin().ascii_serialization()) {
        return Err("an origin is a scheme, a host and a port, with no path or login");
    }
    Ok(url)
}

fn listener<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    parse_listener(&String::deserialize(input)?).map_err(D::Error::custom)
}

fn origin<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Url>, D::Error> {
    let text = String::deserialize(input)?;
    parse_origin(&text).map(Some).map_err(D::Error::custom)
}

/// A notice carries a link with its secret, so it leaves the machine only over HTTPS.
fn notice_url<'de, D: Deserializer<'de>>(input: D) -> Result<SecretString, D::Error> {
    let text = SecretString::deserialize(input)?;
    let url = Url::parse(text.expose_secret())
        .map_err(|error| D::Error::custom(format!("a notice's `url` is not a URL: {error}")))?;
    let local = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    };
    if url.scheme() == "https" || (url.scheme() == "http" && local) {
        return Ok(String::from(url).into());
    }
    Err(D::Error::custom(
        "a notice's `url` must be https, or http on this machine",
    ))
}

fn signing_secret<'de, D: Deserializer<'de>>(input: D) -> Result<SecretString, D::Error> {
    let secret = SecretString::deserialize(input)?;
    if secret.expose_secret().is_empty() {
        return Err(D::Error::custom("a webhook's `secret` is empty"));
    }
    Ok(secret)
}
