//! What a notice says. It leaves out the intent and the SQL, since either may quote a row.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use ring::hmac;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::pipeline::Agent;
use crate::pipeline::holds::Waiting;
use crate::pipeline::signing::Purpose;
use crate::problem::command;

/// Serialized, this is the body of a webhook.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Announcement<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    pub id: Uuid,
    agent: &'a str,
    headline: &'a str,
    /// Absent when the engine serves no pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    command: String,
    expires_at: Timestamp,
}

impl<'a> Announcement<'a> {
    pub fn of(
        agent: &'a Agent,
        Waiting {
            request, headline, ..
        }: &'a Waiting,
    ) -> Self {
        Self {
            kind: match request.purpose {
                Purpose::Undo => "undo.pending",
                Purpose::Allowance => "allowance.pending",
                Purpose::Hold | Purpose::SignIn => "hold.pending",
            },
            id: request.id,
            agent: &agent.name,
            headline,
            url: agent.site.pages_served.then(|| request.link(agent)),
            command: command::approve(&agent.name, request.id),
            expires_at: request.expires_at,
        }
    }

    pub fn for_slack(&self) -> Value {
        // These three are all that Slack lets a sender escape, and what its links and mentions need.
        let headline = self
            .headline
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        let action = self.url.as_ref().map_or_else(
            || format!("`{}`", self.command),
            |url| format!("<{url}|Review>"),
        );
        json!({ "text": format!("`{}` needs your approval: {headline}\n{action}", self.agent), "unfurl_links": false })
    }
}

/// The `webhook-signature` header of the Standard Webhooks specification.
pub fn signature(secret: &[u8], id: &str, timestamp: i64, body: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
    format!(
        "v1,{}",
        STANDARD.encode(hmac::sign(
            &key,
            format!("{id}.{timestamp}.{body}").as_bytes()
        ))
    )
}
