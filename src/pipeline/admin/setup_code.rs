//! Setup codes: an agent on its own computer asks for access, and a person grants it from theirs.
//!
//! A code holds no secret, so it may travel through a chat. It comes from the agent, so nothing
//! in it is trusted: the person sees what it asks for before anything is granted.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use postgres_protocol::escape::escape_literal;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::request::Request;
use super::session::Session;
use crate::config::{Setup, SetupKind, check_agent_name};

const PREFIX: &str = "basalt-setup.1.";
const LIFETIME: SignedDuration = SignedDuration::from_hours(24);
/// The two computers' clocks need not agree.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);
/// A code is one argument of a command, and Linux allows that 128 KiB.
const MAX_CODE_BYTES: usize = 100_000;
const MAX_SCRAM_ITERATIONS: u32 = 100_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetupCode {
    pub id: Uuid,
    pub kind: SetupKind,
    pub agent: String,
    /// The name of the database that the agent will connect to.
    pub database: String,
    pub expires_at: Timestamp,
    /// The SCRAM verifier of the agent's password, when it needs a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verifier: Option<String>,
    pub request: Request,
}

impl SetupCode {
    pub fn new(
        kind: SetupKind,
        agent: &str,
        database: &str,
        password: Option<&str>,
        request: Request,
    ) -> Result<Self> {
        Ok(Self {
            id: Uuid::now_v7(),
            kind,
            agent: agent.to_owned(),
            database: database.to_owned(),
            expires_at: Timestamp::from_second((Timestamp::now() + LIFETIME).as_second())?,
            verifier: password.map(super::login::verifier),
            request,
        })
    }

    pub fn issue(&self) -> Result<Setup> {
        let payload = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self)?);
        let code = format!("{PREFIX}{payload}.{}", checksum(&payload));
        ensure!(
            code.len() <= MAX_CODE_BYTES,
            "that is too much for one setup code. Name whole schemas, as in 'public.*'"
        );
        Ok(Setup {
            id: self.id,
            kind: self.kind,
            expires_at: self.expires_at,
            fingerprint: self.fingerprint()?,
            code,
        })
    }

    /// Chats and terminals wrap long lines, so white space in a code means nothing.
    pub fn decode(text: &str) -> Result<Self> {
        ensure!(
            text.len() <= 2 * MAX_CODE_BYTES,
            "that is too long for a setup code"
        );
        let text: String = text.split_whitespace().collect();
        let rest = text
            .strip_prefix(PREFIX)
            .with_context(|| format!("a setup code starts with {PREFIX}"))?;
        let payload = rest
            .split_once('.')
            .filter(|(payload, sum)| *sum == checksum(payload))
            .and_then(|(payload, _)| BASE64_URL_SAFE_NO_PAD.decode(payload).ok())
            .context("the setup code was cut short or changed on its way. Copy all of it again")?;
        let code: Self = serde_json::from_slice(&payload)
            .context("this basalt cannot read the setup code; use the version that made it")?;
        check_agent_name(&code.agent).map_err(anyhow::Error::msg)?;
        ensure!(
            code.verifier.as_deref().is_none_or(is_scram_verifier),
            "the setup code's password verifier is not one"
        );
        Ok(code)
    }

    /// Short enough to compare by eye, on the agent's screen and on the person's.
    pub fn fingerprint(&self) -> Result<String> {
        let hash = digest(&SHA256, &serde_json::to_vec(self)?);
        let groups = hash.as_ref()[..10].chunks(2).map(hex::encode_upper);
        Ok(groups.collect::<Vec<_>>().join("-"))
    }

    pub fn check_current(&self) -> Result<()> {
        let left = self.expires_at.duration_since(Timestamp::now());
        if left.is_negative() {
            bail!(
                "the setup code expired at {}. Ask the agent for a new one",
                self.expires_at
            );
        }
        ensure!(
            left <= LIFETIME + CLOCK_SKEW,
            "the setup code claims to last longer than a day. Check both computers' clocks"
        );
        Ok(())
    }

    pub async fn check_usable(&self, session: &Session<'_>) -> Result<()> {
        let database = &session.facts.database;
        ensure!(
            self.database == session.target.database(),
            "the setup code is for database {}, and this connection is to {database}",
            self.database
        );
        if session.installed.is_some() {
            let sql = format!(
                "select pg_catalog.to_json(exists (select from basalt_guard.setups where id = '{}'))",
                self.id
            );
            let used: bool = session.json(&sql).await?;
            ensure!(!used, "this setup code has been used. Each works once");
        }
        Ok(())
    }
}

/// The primary key is what makes a code single-use.
pub(super) fn spend_sql(id: Uuid, agent: &str) -> String {
    let agent = escape_literal(agent);
    format!("insert into basalt_guard.setups (id, agent) values ('{id}', {agent})")
}

fn checksum(payload: &str) -> String {
    format!("{:08x}", crc32fast::hash(payload.as_bytes()))
}

/// Postgres would take anything else for a password in the clear.
fn is_scram_verifier(text: &str) -> bool {
    let decoded_length = |part: &str| BASE64_STANDARD.decode(part).map_or(0, |bytes| bytes.len());
    let parts: Vec<_> = text.split(['$', ':']).collect();
    let ["SCRAM-SHA-256", iterations, salt, stored_key, server_key] = parts[..] else {
        return false;
    };
    text == format!("SCRAM-SHA-256${iterations}:{salt}${stored_key}:{server_key}")
        && matches!(iterations.parse(), Ok(4096..=MAX_SCRAM_ITERATIONS))
        && decoded_length(salt) > 0
        && [stored_key, server_key].map(decoded_length) == [32, 32]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code() -> SetupCode {
        let request = Request {
            write: vec!["leads".to_owned()],
            ..Request::default()
        };
        SetupCode::new(SetupKind::Install, "bot", "crm", Some("hunter2"), request).expect("a code")
    }

    #[test]
    fn survives_line_wrapping() {
        let code = code();
        let mut text = code.issue().expect("it is short").code;
        text.insert_str(40, "\r\n  ");
        assert_eq!(SetupCode::decode(&text).expect("it decodes"), code);
    }

    #[test]
    fn any_cut_or_changed_character_is_noticed() {
        let text = code().issue().expect("it is short").code;
        for place in 0..text.len() {
            let other = if &text[place..=place] == "A" {
                "B"
            } else {
                "A"
            };
            let mut changed = text.clone();
            changed.replace_range(place..=place, other);
            assert!(SetupCode::decode(&changed).is_err(), "changed at {place}");
            assert!(SetupCode::decode(&text[..place]).is_err(), "cut at {place}");
        }
    }

    #[test]
    fn a_clear_password_is_no_verifier() {
        let mut code = code();
        code.verifier = Some("hunter2".to_owned());
        assert!(SetupCode::decode(&code.issue().expect("it is short").code).is_err());
    }

    #[test]
    fn lasts_a_day_at_most() {
        let mut code = code();
        assert!(code.check_current().is_ok());
        for hours in [-1, 48] {
            code.expires_at = Timestamp::now() + SignedDuration::from_hours(hours);
            assert!(code.check_current().is_err());
        }
    }
}
