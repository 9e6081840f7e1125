//! SCRAM-SHA-256 against an agent's proxy password.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use parking_lot::Mutex;
use pgwire::api::auth::sasl::scram::{
    SCRAM_ITERATIONS, ScramSecret, ScramServerAuth, gen_salted_password,
};
use pgwire::error::PgWireError;
use ring::hmac;
use secrecy::ExposeSecret;
use uuid::Uuid;

use crate::pipeline::relay::Client;
use crate::pipeline::{Agent, Engine};
use crate::upstream::Message;
use crate::upstream::frames::{self, Fields};

const PLAIN: &str = "SCRAM-SHA-256";
const BOUND: &str = "SCRAM-SHA-256-PLUS";
const SALT_BYTES: usize = 16;

/// Why a connection ends before it is logged in.
pub enum Rejection {
    Gone,
    Refused {
        sql_state: &'static str,
        message: String,
    },
}

impl Rejection {
    pub fn new(sql_state: &'static str, message: impl Into<String>) -> Self {
        Self::Refused {
            sql_state,
            message: message.into(),
        }
    }

    pub fn protocol(message: impl Into<String>) -> Self {
        Self::new("08P01", message)
    }
}

/// The authentication requests that we send, by their number in the protocol.
#[derive(Clone, Copy)]
enum Step {
    Done = 0,
    Offer = 10,
    Challenge = 11,
    Proof = 12,
}

/// Stretched passwords, kept because stretching one costs more than the rest of a login.
pub struct Verifiers {
    salt_key: hmac::Key,
    by_agent: Mutex<HashMap<String, Stretched>>,
}

struct Stretched {
    /// Tells when the configured password has changed.
    password_tag: hmac::Tag,
    salted_password: Vec<u8>,
}

impl Verifiers {
    pub fn new() -> Self {
        Self {
            salt_key: hmac::Key::new(hmac::HMAC_SHA256, Uuid::new_v4().as_bytes()),
            by_agent: Mutex::default(),
        }
    }

    /// Runs the exchange. The last messages are left in the client's output, to go out with the greeting.
    pub async fn log_in(
        &self,
        client: &mut Client,
        scram: &ScramServerAuth,
        engine: &Engine,
        user: &str,
    ) -> Result<Arc<Agent>, Rejection> {
        let denied = |error| match error {
            PgWireError::InvalidScramMessage(why) => {
                Rejection::protocol(format!("malformed SCRAM message: {why}"))
            }
            _ => wrong_password(user),
        };
        let offered: &[&str] = if scram.supports_channel_binding() {
            &[BOUND, PLAIN]
        } else {
            &[PLAIN]
        };
        ask(
            &mut client.output,
            Step::Offer,
            &format!("{}\0\0", offered.join("\0")),
        );

        let first = answer(client).await?;
        let mut fields = Fields::new(first.body());
        let (mechanism, client_first) = (fields.str()?, fields.value()?.unwrap_or_default());
        if !offered.contains(&mechanism) || (mechanism == BOUND) != client_first.starts_with(b"p=")
        {
            return Err(Rejection::protocol(
                "the client chose a SASL mechanism that was not offered",
            ));
        }
        let agent = engine
            .agent(user)
            .or_else(|| engine.agent(user.strip_prefix("basalt_agent_")?));
        let secret = self.secret(user, agent.as_deref()).map_err(denied)?;
        let (challenge, exchange) = scram
            .on_client_first_message_with_secret(client_first, secret)
            .map_err(denied)?;
        ask(&mut client.output, Step::Challenge, &challenge);

        let proof = exchange
            .on_client_final_message(answer(client).await?.body())
            .map_err(denied)?;
        let agent = agent.ok_or_else(|| wrong_password(user))?;
        ask(&mut client.output, Step::Proof, &proof);
        ask(&mut client.output, Step::Done, "");
        Ok(agent)
    }

    /// An unknown user gets a steady salt and a password that nobody has, so that the exchange does
    /// not tell which agents exist.
    fn secret(&self, user: &str, agent: Option<&Agent>) -> Result<ScramSecret, PgWireError> {
        let name = agent.map_or(user, |agent| &agent.name);
        let salt = hmac::sign(&self.salt_key, name.as_bytes()).as_ref()[..SALT_BYTES].to_vec();
        let salted_password = match agent {
            Some(agent) => self.stretch(agent, &salt)?,
            None => Uuid::new_v4().as_bytes().to_vec(),
        };
        Ok(ScramSecret::verifier_from_salted_password(
            salt,
            salted_password,
            SCRAM_ITERATIONS,
        ))
    }

    fn stretch(&self, agent: &Agent, salt: &[u8]) -> Result<Vec<u8>, PgWireError> {
        let password = agent.config.proxy_password.expose_secret();
        let password_tag = hmac::sign(&self.salt_key, password.as_bytes());
        let mut by_agent = self.by_agent.lock();
        if let Some(known) = by_agent.get(&agent.name)
            && known.password_tag.as_ref() == password_tag.as_ref()
        {
            return Ok(known.salted_password.clone());
        }
        let salted_password = gen_salted_password(password, salt, SCRAM_ITERATIONS)?;
        by_agent.insert(
            agent.name.clone(),
            Stretched {
                password_tag,
                salted_password: salted_password.clone(),
            },
        );
        Ok(salted_password)
    }
}

fn ask(out: &mut BytesMut, step: Step, data: &str) {
    frames::put(out, b'R', |out| {
        out.put_i32(step as i32);
        out.put_slice(data.as_bytes());
    });
}

async fn answer(client: &mut Client) -> Result<Message, Rejection> {
    // libpq hangs up here when it has to ask its user for the password.
    let message = client.next().await.map_err(|_| Rejection::Gone)?;
    if message.tag == b'p' {
        Ok(message)
    } else {
        Err(Rejection::protocol("expected a SASL response"))
    }
}

fn wrong_password(user: &str) -> Rejection {
    Rejection::new(
        "28P01",
        format!(
            "password authentication failed for user {user:?}: `basalt url` prints an agent's login for this port"
        ),
    )
}
