//! Installing and upgrading the guard, and telling how an installed one compares with ours.

mod release;
mod verify;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use release::Release;
pub use verify::verify;

/// What `basalt.installed()` answers.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub version: u32,
    pub last_breaking: u32,
    pub fingerprint: String,
    pub install_id: Uuid,
    /// The last setup code that was used for the calling agent.
    pub last_setup: Option<Uuid>,
}

impl Installed {
    pub const QUERY: &str = "select basalt.installed()";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum GuardState {
    Ok,
    UpgradeAvailable,
    Outdated,
    Newer,
    Missing,
    Unknown,
}

/// An installed guard against the one in this binary.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub state: GuardState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installed: Option<u32>,
    pub build: u32,
    pub missing_breaking: usize,
    pub missing_non_breaking: usize,
    /// Whether this binary can work with that guard.
    #[serde(skip)]
    pub usable: bool,
}

impl Comparison {
    pub fn with(installed: &Installed) -> Self {
        let release = Release::shipped();
        let missing = release.migrations_after(installed.version);
        let missing_breaking = missing.iter().filter(|step| step.breaking).count();
        let state = if installed.version > release.version() {
            GuardState::Newer
        } else if missing_breaking > 0 {
            GuardState::Outdated
        } else if !missing.is_empty() || installed.fingerprint != release.fingerprint() {
            GuardState::UpgradeAvailable
        } else {
            GuardState::Ok
        };
        Self {
            state,
            installed: Some(installed.version),
            build: release.version(),
            missing_breaking,
            missing_non_breaking: missing.len() - missing_breaking,
            usable: missing_breaking == 0 && installed.last_breaking <= release.version(),
        }
    }

    /// For a guard that is missing or cannot be reached.
    pub fn without(state: GuardState) -> Self {
        Self {
            state,
            installed: None,
            build: Release::shipped().version(),
            missing_breaking: 0,
            missing_non_breaking: 0,
            usable: false,
        }
    }
}
