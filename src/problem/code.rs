//! The contract's error codes.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter, IntoStaticStr,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    IntentRequired,
    StaleRead,
    StatementRefused,
    RowLimitExceeded,
    QueryTimeout,
    ApprovalRequired,
    ApprovalExpired,
    ApprovalInvalid,
    RevertInvalid,
    RevertExpired,
    NothingToRevert,
    PermissionDenied,
    NotFound,
    SqlError,
    InvalidArgument,
    Unavailable,
    Internal,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The code's place on the reference page.
    pub fn anchor(self) -> String {
        self.as_str().to_ascii_lowercase().replace('_', "-")
    }

    /// What a SQL client gets, unless Postgres gave a state of its own.
    pub(super) fn sql_state(self) -> &'static str {
        match self {
            Self::IntentRequired => "BS001",
            Self::ApprovalRequired => "BS002",
            Self::RowLimitExceeded => "BS003",
            Self::StaleRead => "BS004",
            Self::ApprovalExpired
            | Self::ApprovalInvalid
            | Self::RevertInvalid
            | Self::RevertExpired
            | Self::NotFound
            | Self::SqlError => "BS005",
            Self::Internal => "BS006",
            Self::StatementRefused => "BS007",
            Self::NothingToRevert => "BS009",
            Self::QueryTimeout => "57014",
            Self::PermissionDenied => "42501",
            Self::InvalidArgument => "22023",
            Self::Unavailable => "08006",
        }
    }

    pub(super) fn meaning(self) -> &'static str {
        match self {
            Self::IntentRequired => {
                "Every write states why it is made, and this one did not. It is the one refusal that the ledger does not keep."
            }
            Self::StaleRead => {
                "Someone else changed a row between the run's read of it and its write, so the write rested on old values. Rows that a run never read may be written, and are marked as blind writes."
            }
            Self::StatementRefused => {
                "The rules do not let an agent run this statement, or not through this tool."
            }
            Self::RowLimitExceeded => {
                "One transaction changed more rows than the agent's limit (50 by default), counting cascades. For a bigger job, sign an allowance with `basalt run --max-rows`."
            }
            Self::QueryTimeout => {
                "A statement or an undo was stopped at a limit on time, rows or size, or was cancelled. A result is never cut short silently."
            }
            Self::ApprovalRequired => {
                "The write was rolled back and is held until a person approves its exact rows. By default that goes for 11 to 50 rows, for any DELETE, and for the first write past the hourly budget."
            }
            Self::ApprovalExpired => {
                "A hold lasts 24 hours, and this one was not approved and applied in that time."
            }
            Self::ApprovalInvalid => {
                "An approval covers one write, by one agent, on the rows that were shown, once. This call falls outside that."
            }
            Self::RevertInvalid => "The guard would not apply this undo, and restored nothing.",
            Self::RevertExpired => {
                "An undo has one hour to be signed, and a large one 24 hours more to be finished. Lines applied before then stay applied."
            }
            Self::NothingToRevert => "No row in the scope can be put back.",
            Self::PermissionDenied => {
                "The agent was not given this table, column or kind of access, or it is paused."
            }
            Self::NotFound => {
                "The id names nothing of this agent's. Another agent's id gets the same answer as one that never existed."
            }
            Self::SqlError => {
                "Postgres rejected the statement. `sqlState` and the message are its own, less any values that the agent may not read."
            }
            Self::InvalidArgument => {
                "An argument is missing, unknown, of the wrong type or out of range."
            }
            Self::Unavailable => {
                "The engine, the database or the guard is out of reach or not ready. `basalt status` says which, and how to mend it."
            }
            Self::Internal => {
                "Basalt itself failed. The engine's log has the details under the `errorId`."
            }
        }
    }
}
