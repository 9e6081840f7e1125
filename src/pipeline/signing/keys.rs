//! The list of keys. Anyone with a login reads it; changing it takes the admin's connection.

use anyhow::Context as _;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};
use url::Url;
use uuid::Uuid;

use super::Key;
use crate::guard::signing as calls;
use crate::pipeline::Agent;
use crate::problem::Result;

pub const MAX_LABEL_CHARACTERS: usize = 100;

impl Key {
    pub fn is_active(&self) -> bool {
        self.removed_at.is_none()
    }

    pub fn signs_on(&self, origin: &str) -> bool {
        self.is_active() && self.credential.origin == origin
    }
}

/// The keys of the agent's database, oldest first, removed ones included.
pub async fn keys(agent: &Agent) -> Result<Vec<Key>> {
    calls::keys(&agent.guard).await
}

/// The same list, through the admin's connection.
pub async fn all_keys(admin: &Client) -> anyhow::Result<Vec<Key>> {
    admin_call(admin, "select basalt_guard.all_keys()", &[]).await
}

/// Whatever the key signed and nobody has used yet waits for a new signature.
pub async fn remove_key(admin: &Client, id: Uuid) -> anyhow::Result<Key> {
    admin_call(
        admin,
        "select basalt_guard.remove_key($1)",
        &[(&id, Type::UUID)],
    )
    .await
}

pub fn rp_id(origin: &str) -> anyhow::Result<String> {
    let url = Url::parse(origin)?;
    let domain = url.domain().with_context(|| {
        format!("passkeys need a host name such as localhost, and {origin} has none")
    })?;
    Ok(domain.to_owned())
}

/// Prepares nothing, so a transaction pooler may stand in between.
pub async fn admin_call<Answer: DeserializeOwned>(
    admin: &Client,
    sql: &str,
    params: &[(&(dyn ToSql + Sync), Type)],
) -> anyhow::Result<Answer> {
    let json: Option<Value> = admin.query_typed_one(sql, params).await?.try_get(0)?;
    Ok(serde_json::from_value(json.unwrap_or_default())?)
}
