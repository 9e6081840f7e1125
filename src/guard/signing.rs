//! Typed calls to the guard's requests, signatures and keys.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::Guard;
use crate::problem::Result;
use crate::upstream::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Purpose {
    Hold,
    Undo,
    Allowance,
    SignIn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Pending,
    Signed,
    Spent,
    Rejected,
    Expired,
}

/// Something that a person is asked to sign.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: Uuid,
    pub purpose: Purpose,
    pub status: Status,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub signed_at: Option<Timestamp>,
    /// The label of the key.
    pub signed_by: Option<String>,
    pub choice: Option<String>,
    pub rejected_at: Option<Timestamp>,
    pub note: Option<String>,
    /// Whether anybody is able to sign.
    pub has_key: bool,
    #[serde(skip_serializing)]
    pub link_seed: Uuid,
    #[serde(skip_serializing)]
    pub reset_link_seed: Option<Uuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum KeyKind {
    Passkey,
    Terminal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Algorithm {
    Es256,
    Rs256,
}

/// The public half of a key, and the one origin on which it may sign.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "WebAuthn's name")]
pub struct Credential {
    pub kind: KeyKind,
    pub label: String,
    pub credential_id: Base64,
    pub algorithm: Algorithm,
    pub public_key: Base64,
    pub rsa_exponent: Option<u32>,
    pub origin: String,
    pub rp_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub id: Uuid,
    #[serde(flatten)]
    pub credential: Credential,
    pub created_at: Timestamp,
    pub last_used_at: Option<Timestamp>,
    pub removed_at: Option<Timestamp>,
}

/// A WebAuthn assertion, with what its challenge was made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Signed {
    pub digests: Vec<Base64>,
    pub choice: Option<String>,
    pub credential_id: Base64,
    pub authenticator_data: Base64,
    pub client_data_json: Base64,
    pub signature: Base64,
}

/// A request that the guard holds to be signed, with the evidence.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SignedRequest {
    pub id: Uuid,
    pub purpose: Purpose,
    pub install_id: Uuid,
    pub subject_hash: String,
    /// The hold, undo or allowance is gone or no longer has that hash, and retention is not why.
    pub has_other_contents: bool,
    pub expires_at: Timestamp,
    pub key_id: Uuid,
    pub digests: Vec<Base64>,
    pub choice: Option<String>,
    pub authenticator_data: Base64,
    pub client_data_json: Base64,
    pub signature: Base64,
}

/// What a signature for some of one agent's requests needs.
#[derive(Deserialize)]
pub struct Signable {
    pub digests: Vec<Base64>,
    pub keys: Vec<Key>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TicketState {
    Open,
    Offered,
    Admitted,
    Refused,
}

#[derive(Deserialize)]
pub struct Ticket {
    pub state: TicketState,
    pub options: Value,
}

/// Bytes that JSON carries as unpadded base64url, as WebAuthn does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Base64(pub Vec<u8>);

impl Base64 {
    pub fn encode(bytes: impl AsRef<[u8]>) -> String {
        base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, bytes)
    }

    pub fn decode(text: &str) -> Option<Vec<u8>> {
        base64::Engine::decode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, text).ok()
    }
}

impl TryFrom<String> for Base64 {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        Self::decode(&text)
            .map(Self)
            .ok_or("expected unpadded base64url")
    }
}

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        Base64::encode(bytes.0)
    }
}

pub async fn request(guard: &Guard, id: Uuid) -> Result<Option<Request>> {
    guard.call("select basalt.request($1)", &[&id]).await
}

pub async fn reissue_link(guard: &Guard, id: Uuid, purpose: Purpose) -> Result<Request> {
    let purpose: &str = purpose.into();
    guard
        .call("select basalt.reissue_link($1, $2)", &[&id, &purpose])
        .await
}

pub async fn signable(guard: &Guard, ids: &[Uuid]) -> Result<Signable> {
    guard.call("select basalt.challenge($1)", &[&ids]).await
}

pub async fn sign(guard: &Guard, ids: &[Uuid], signed: &Signed) -> Result<Vec<Request>> {
    guard
        .call("select basalt.sign($1, $2)", &[&ids, &Json(signed)])
        .await
}

pub async fn reject(guard: &Guard, id: Uuid, note: Option<&str>) -> Result<Request> {
    guard
        .call("select basalt.reject($1, $2)", &[&id, &note])
        .await
}

pub async fn keys(guard: &Guard) -> Result<Vec<Key>> {
    guard.call("select basalt.keys()", &[]).await
}

/// The next page after an id; empty at the end.
pub async fn signed_requests(guard: &Guard, after: Option<Uuid>) -> Result<Vec<SignedRequest>> {
    let sql = "select basalt.signatures($1, 500)";
    guard.call_within(Duration::ZERO, sql, &[&after]).await
}

/// The first changes that were applied under a request which is gone or unsigned.
pub async fn unsigned_changes(guard: &Guard) -> Result<Vec<Uuid>> {
    let sql = "select basalt.unsigned_changes()";
    guard.call_within(Duration::ZERO, sql, &[]).await
}

pub async fn open_sign_in(guard: &Guard, origin: &str) -> Result<Uuid> {
    guard
        .call("select basalt.open_sign_in($1)", &[&origin])
        .await
}

pub async fn ticket(guard: &Guard, id: Uuid, secret: &str) -> Result<Option<Ticket>> {
    guard
        .call("select basalt.enrolment($1, $2)", &[&id, &secret])
        .await
}

pub async fn offer_passkey(
    guard: &Guard,
    id: Uuid,
    secret: &str,
    label: &str,
    credential: &Value,
) -> Result<()> {
    let sql = "select basalt.offer_passkey($1, $2, $3, $4)";
    guard.call(sql, &[&id, &secret, &label, credential]).await
}
