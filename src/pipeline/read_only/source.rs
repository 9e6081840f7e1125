//! Which database the read-only mode reads. It never comes from a tool's arguments.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, bail};

use crate::upstream::Target;

const PREFIX: &str = "SEZZLEE_POSTGRES_";
const REQUIRED: [&str; 4] = ["SERVER", "DATABASE", "USER", "PASSWORD"];
const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const TIMEOUT_MS: RangeInclusive<u64> = 1..=300_000;

pub struct Source {
    pub(super) target: Target,
    pub(super) connect_timeout: Duration,
    pub(super) query_timeout: Duration,
}

impl Source {
    /// The first of: `url`, the `SEZZLEE_POSTGRES_*` variables, `DATABASE_URL`, the `PG*` variables.
    pub fn locate(url: Option<String>) -> anyhow::Result<Self> {
        let connect_timeout = timeout("CONNECT_TIMEOUT_MS")?;
        let text = match url {
            Some(url) => url,
            None if REQUIRED.iter().any(|name| own(name).is_some()) => {
                from_own_variables(connect_timeout)?
            }
            None => match variable("DATABASE_URL") {
                Some(url) => url,
                None if ["PGHOST", "PGHOSTADDR", "PGDATABASE", "PGUSER", "PGSERVICE"]
                    .iter()
                    .any(|name| variable(name).is_some()) =>
                {
                    String::new()
                }
                None => bail!(
                    "no database is named: give --url, or set DATABASE_URL, the PG* variables or {PREFIX}SERVER"
                ),
            },
        };
        Ok(Self {
            target: Target::resolve(&text)?,
            connect_timeout,
            query_timeout: timeout("QUERY_TIMEOUT_MS")?,
        })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn own(name: &str) -> Option<String> {
    variable(&format!("{PREFIX}{name}"))
}

fn from_own_variables(connect_timeout: Duration) -> anyhow::Result<String> {
    let missing: Vec<_> = REQUIRED
        .iter()
        .filter(|name| own(name).is_none())
        .map(|name| format!("{PREFIX}{name}"))
        .collect();
    if !missing.is_empty() {
        bail!("{} must be set", missing.join(", "));
    }
    let mode = own("SSL_MODE").unwrap_or_else(|| "verify-full".to_owned());
    if !["disable", "require", "verify-full"].contains(&mode.as_str()) {
        bail!("{PREFIX}SSL_MODE must be disable, require or verify-full");
    }
    let given = ["host", "dbname", "user", "password"]
        .into_iter()
        .zip(REQUIRED.iter().filter_map(|name| own(name)));
    let rest = [
        ("port", number("PORT", 5432, 1..=65_535)?.to_string()),
        ("sslmode", mode),
        (
            "connect_timeout",
            (connect_timeout.as_secs() + 2).to_string(),
        ),
    ];
    let pairs = given.chain(rest).map(|(keyword, value)| {
        format!(
            "{keyword}='{}'",
            value.replace('\\', "\\\\").replace('\'', "\\'")
        )
    });
    Ok(pairs.collect::<Vec<_>>().join(" "))
}

fn timeout(name: &str) -> anyhow::Result<Duration> {
    number(name, DEFAULT_TIMEOUT_MS, TIMEOUT_MS).map(Duration::from_millis)
}

fn number(name: &str, default: u64, allowed: RangeInclusive<u64>) -> anyhow::Result<u64> {
    let Some(text) = own(name) else {
        return Ok(default);
    };
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|number| allowed.contains(number));
    number.with_context(|| {
        format!(
            "{PREFIX}{name} must be a whole number from {} to {}",
            allowed.start(),
            allowed.end()
        )
    })
}
