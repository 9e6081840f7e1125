//! Enrolling a passkey.
//!
//! The page has only an agent's login, so it can only offer a credential. The admin's command,
//! which began the ceremony and waits, verifies the offer and adds the key.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_postgres::Client;
use tokio_postgres::types::Type;
use url::Url;
use uuid::Uuid;
use webauthn_rs::prelude::{
    COSEAlgorithm, COSEKeyType, ECDSACurve, Passkey, PasskeyRegistration, Webauthn, WebauthnBuilder,
};

use super::keys::{MAX_LABEL_CHARACTERS, admin_call, rp_id};
use super::link::{SECRET_BYTES, search_agents};
use super::{Key, KeyKind, POLL_INTERVAL, Standing, all_keys, random, sha256};
use crate::config::Home;
use crate::guard::signing::{self as calls, Algorithm, Base64, Credential, Ticket, TicketState};
use crate::pipeline::{Agent, Engine};
use crate::problem::{Cause, Problem, Result};

const TICKET_SECONDS: u16 = 15 * 60;
/// How long the page waits for the admin's command to answer an offer.
const ADMISSION_PATIENCE: Duration = Duration::from_secs(20);
const DEFAULT_LABEL: &str = "Passkey";

pub struct Enrolment {
    id: Uuid,
    link: String,
    origin: String,
    webauthn: Webauthn,
    ceremony: PasskeyRegistration,
    opened: Instant,
}

#[derive(Deserialize)]
struct Offer {
    label: String,
    credential: Value,
}

impl Enrolment {
    /// The passkey will sign on `origin` and nowhere else.
    pub async fn open(admin: &Client, origin: &str) -> anyhow::Result<Self> {
        let (rp_id, url) = (rp_id(origin)?, Url::parse(origin)?);
        let webauthn = WebauthnBuilder::new(&rp_id, &url)?
            .rp_name("Basalt")
            .build()?;
        let database: String =
            admin_call(admin, "select to_jsonb(current_database())", &[]).await?;
        let account = format!("Basalt approvals for {database}");
        let known = all_keys(admin)
            .await?
            .into_iter()
            .filter(|key| key.signs_on(origin));
        let known = known.map(|key| key.credential.credential_id.0).collect();
        // A new user id each time, or the authenticator would overwrite an earlier passkey.
        let (options, ceremony) =
            webauthn.start_passkey_registration(Uuid::new_v4(), &account, &account, Some(known))?;
        let mut options = serde_json::to_value(options)?;
        options["publicKey"]["pubKeyCredParams"] = [COSEAlgorithm::ES256, COSEAlgorithm::RS256]
            .map(|algorithm| json!({"type": "public-key", "alg": algorithm as i64}))
            .into();

        let secret = Base64::encode(&random()?[..SECRET_BYTES]);
        let id = admin_call(
            admin,
            "select to_jsonb(basalt_guard.open_enrolment($1, $2, $3))",
            &[
                (&sha256(&secret), Type::BYTEA),
                (&options, Type::JSONB),
                (&i32::from(TICKET_SECONDS), Type::INT4),
            ],
        )
        .await?;
        Ok(Self {
            id,
            link: format!("{origin}/enrol/{id}#s={secret}"),
            origin: origin.to_owned(),
            webauthn,
            ceremony,
            opened: Instant::now(),
        })
    }

    pub fn link(&self) -> &str {
        &self.link
    }

    /// Waits until the link is used, then adds the passkey.
    pub async fn admit(self, admin: &Client, home: &Home) -> anyhow::Result<Key> {
        let verdict = self.verify(self.offer(admin).await?, home);
        let sql = "select basalt_guard.close_enrolment($1, $2)";
        let key: Option<Key> = admin_call(
            admin,
            sql,
            &[
                (&self.id, Type::UUID),
                (&verdict.as_ref().ok(), Type::JSONB),
            ],
        )
        .await?;
        verdict.context("the passkey was refused")?;
        key.context("the guard did not add the passkey")
    }

    async fn offer(&self, admin: &Client) -> anyhow::Result<Offer> {
        while self.opened.elapsed().as_secs() <= u64::from(TICKET_SECONDS) {
            let sql = "select basalt_guard.enrolment_offer($1)";
            if let Some(offer) = admin_call(admin, sql, &[(&self.id, Type::UUID)]).await? {
                return Ok(offer);
            }
            sleep(POLL_INTERVAL).await;
        }
        bail!("the link expired unused; `basalt init --add-passkey` prints a new one")
    }

    /// The key, as `basalt_guard.add_key` takes it.
    fn verify(&self, offer: Offer, home: &Home) -> anyhow::Result<Value> {
        let response = serde_json::from_value(offer.credential)?;
        let passkey = self
            .webauthn
            .finish_passkey_registration(&response, &self.ceremony)?;
        let (algorithm, public_key, rsa_exponent) = public_key(&passkey)?;
        let credential = Credential {
            kind: KeyKind::Passkey,
            label: offer.label,
            credential_id: Base64(passkey.cred_id().clone()),
            algorithm,
            public_key: Base64(public_key),
            rsa_exponent,
            origin: self.origin.clone(),
            rp_id: rp_id(&self.origin)?,
        };
        Standing::Trusted.keep(home, &credential)?;
        let mut key = serde_json::to_value(credential)?;
        key["counter"] = serde_json::to_value(&passkey)?["cred"]["counter"].take();
        Ok(key)
    }
}

/// What the enrolment page needs for `navigator.credentials.create`.
pub async fn enrolment_options(engine: &Engine, id: Uuid, secret: &str) -> Result<Value> {
    let (_, ticket) = open_ticket(engine, id, secret).await?;
    Ok(json!({"label": DEFAULT_LABEL, "options": ticket.options}))
}

/// Returns once the admin's command has added the passkey.
pub async fn offer_passkey(
    engine: &Engine,
    id: Uuid,
    secret: &str,
    label: &str,
    credential: Value,
) -> Result<()> {
    let label = Some(label.trim())
        .filter(|label| !label.is_empty())
        .unwrap_or(DEFAULT_LABEL);
    if label.chars().count() > MAX_LABEL_CHARACTERS || label.contains(char::is_control) {
        return Err(Problem::invalid(format!(
            "a label is one line of at most {MAX_LABEL_CHARACTERS} characters"
        )));
    }
    let (agent, _) = open_ticket(engine, id, secret).await?;
    calls::offer_passkey(&agent.guard, id, secret, label, &credential).await?;
    let offered = Instant::now();
    while offered.elapsed() < ADMISSION_PATIENCE {
        match calls::ticket(&agent.guard, id, secret)
            .await?
            .map(|ticket| ticket.state)
        {
            Some(TicketState::Admitted) => return Ok(()),
            Some(TicketState::Refused) => {
                return Err(Problem::invalid(
                    "the passkey was refused; the terminal says why",
                ));
            }
            _ => sleep(POLL_INTERVAL).await,
        }
    }
    Err(Problem::new(Cause::LinkNotFound).saying(
        "the command that printed this link has stopped; run basalt init --add-passkey again",
    ))
}

async fn open_ticket(engine: &Engine, id: Uuid, secret: &str) -> Result<(Arc<Agent>, Ticket)> {
    if Base64::decode(secret).is_none_or(|bytes| bytes.len() != SECRET_BYTES) {
        return Err(Problem::new(Cause::LinkNotFound));
    }
    search_agents(engine, |agent| async move {
        let ticket = calls::ticket(&agent.guard, id, secret).await?;
        Ok(ticket.filter(|ticket| ticket.state == TicketState::Open))
    })
    .await
}

fn public_key(passkey: &Passkey) -> anyhow::Result<(Algorithm, Vec<u8>, Option<u32>)> {
    const UNCOMPRESSED: &[u8] = &[4];
    let key = passkey.get_public_key();
    match (key.type_, &key.key) {
        (COSEAlgorithm::ES256, COSEKeyType::EC_EC2(point))
            if point.curve == ECDSACurve::SECP256R1 =>
        {
            Ok((
                Algorithm::Es256,
                [UNCOMPRESSED, &point.x, &point.y].concat(),
                None,
            ))
        }
        (COSEAlgorithm::RS256, COSEKeyType::RSA(rsa)) => {
            let exponent = u32::from_be_bytes([0, rsa.e[0], rsa.e[1], rsa.e[2]]);
            Ok((Algorithm::Rs256, rsa.n.clone(), Some(exponent)))
        }
        (other, _) => bail!("it signs with {other:?}, and the guard verifies ES256 and RS256"),
    }
}
