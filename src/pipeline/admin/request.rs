//! What `basalt init` was asked to change. Whatever is not named stays as it is.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The guard keeps limits as Postgres integers, and counts a little past them.
pub const MAX_ROWS: u32 = 1_000_000_000;

/// Tables are `table`, `schema.table` or `schema.*`; columns are a table, a dot and a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoke: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hide: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub show: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volatile: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_function: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disallow_function: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub always_hold: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub never_delete: Vec<String>,
    /// Each is `TABLE=HOLD/REFUSE`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub table_limits: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub default_policy: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_over: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refuse_over: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_rls: Option<AgentRls>,
    /// The tables were ticked in a list, so one that cannot be given is left out, as with `schema.*`.
    #[serde(skip)]
    pub ticked: bool,
}

/// Unapproved rows an hour.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Budget {
    Off,
    Rows(u32),
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.parse()) {
            ("off", _) => Ok(Self::Off),
            (_, Ok(rows @ 1..=MAX_ROWS)) => Ok(Self::Rows(rows)),
            _ => Err("expected a number of rows from 1 to a billion, or `off`"),
        }
    }
}

/// What the agent sees of tables that have row-level security.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AgentRls {
    AllRows,
    /// Only what the application's own policies let through.
    Policies,
}

impl FromStr for AgentRls {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all-rows" => Ok(Self::AllRows),
            "policies" => Ok(Self::Policies),
            _ => Err("expected `all-rows` or `policies`"),
        }
    }
}
