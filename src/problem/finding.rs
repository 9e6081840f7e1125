//! What `status` can find wrong.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

use super::catalogue::{
    self, ADD_PASSKEY, CHECK_STATUS, Entry, NEW_SETUP_CODE, RUN_SETUP, START_ENGINE, entry,
};
use super::facts::Filler;
use super::step::Step::{Ask, Operate, Run, Stop};
use super::{Audience, Cause, Facts, NextStep, Warning, step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Finding {
    EngineUnreachable,
    DatabaseUnreachable,
    CredentialRejected,
    GuardMissing,
    GuardOutdated,
    GuardUpgradeAvailable,
    GuardIncomplete,
    RoleTooPowerful,
    AdminUrlExposed,
    NoPasskey,
    SetupNotRun,
    SetupExpired,
    SetupChangePending,
    TooManyConnections,
    DevLocalPages,
    EngineRevoked,
    DirectNotServed,
    LockFileUnusable,
    LedgerReinstalled,
    PortalMismatch,
}

/// Errors sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub code: Finding,
    pub severity: Severity,
    pub message: String,
    pub person_message: String,
    pub next_steps: Vec<NextStep>,
}

impl Finding {
    pub fn report(self, facts: &Facts, audience: &Audience<'_>) -> Report {
        let (entry, filler) = (self.entry(), Filler { facts, audience });
        Report {
            code: self,
            severity: self.severity(),
            message: entry.message.to_owned(),
            person_message: filler.lines(entry.person).unwrap_or_default(),
            next_steps: step::fill(entry.steps, filler),
        }
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::GuardUpgradeAvailable
            | Self::NoPasskey
            | Self::SetupChangePending
            | Self::DevLocalPages
            | Self::DirectNotServed
            | Self::LedgerReinstalled
            | Self::PortalMismatch => Severity::Warning,
            _ => Severity::Error,
        }
    }

    pub(super) const fn entry(self) -> Entry {
        match self {
            Self::EngineUnreachable => Entry {
                steps: &[START_ENGINE],
                ..catalogue::of(Cause::EngineUnreachable)
            },
            Self::DatabaseUnreachable => entry(
                catalogue::of(Cause::DatabaseUnreachable).message,
                "Basalt cannot reach your database. Check that it is running, and that this machine can connect to it.",
                &[Ask("Ask the person to check the database."), CHECK_STATUS],
            ),
            Self::CredentialRejected => catalogue::of(Cause::CredentialRejected),
            Self::GuardMissing => catalogue::of(Cause::GuardMissing),
            Self::GuardOutdated => catalogue::of(Cause::GuardOutdated),
            Self::GuardUpgradeAvailable => Warning::GuardUpgradeAvailable.entry(),
            Self::GuardIncomplete => entry(
                "a table that the agent can change is not properly guarded",
                "Agent {agent} can change a table that the guard does not fully cover.\n{note}\nTo mend it: {$init}",
                &[Run("{$init}", "Bring the guard in line with the schema.")],
            ),
            Self::RoleTooPowerful => entry(
                "the agent's role has rights that go round the guard",
                "The database role of agent {agent} has more rights than is safe.\n{note}\nTo see how to remove them: {$init}",
                &[Run("{$init}", "See which rights to remove, and how.")],
            ),
            Self::AdminUrlExposed => entry(
                "the agent's process can read BASALT_ADMIN_DATABASE_URL",
                "Your admin connection string is in the agent's environment, and would let it remove the guard. Take BASALT_ADMIN_DATABASE_URL out of that environment, and change the password in it.",
                &[Stop(
                    "Do not use that variable; show the person their message.",
                )],
            ),
            Self::NoPasskey => entry(
                "no passkey is enrolled",
                "Holds and undos need a passkey, and none is enrolled.\nTo enrol one: {$add-passkey}",
                &[ADD_PASSKEY],
            ),
            Self::SetupNotRun => catalogue::of(Cause::SetupPending),
            Self::SetupExpired => Entry {
                steps: &[NEW_SETUP_CODE],
                ..catalogue::of(Cause::SetupExpired)
            },
            Self::SetupChangePending => entry(
                "a setup code with a change for this agent has not been run",
                "Agent {agent} has asked for a change to its setup.\nTo review it, run this on your own computer: {$setup}",
                &[RUN_SETUP, Ask("Ask the person to run the setup code.")],
            ),
            Self::TooManyConnections => entry(
                "the database has no connection left for the agent",
                "Your database refuses new connections from agent {agent}. Close idle ones, or raise the limit.",
                &[
                    Ask("Ask the person to free some connections."),
                    CHECK_STATUS,
                ],
            ),
            Self::DevLocalPages => entry(
                "the agent runs this engine, and could alter its pages",
                "The approval pages come from the agent's own computer, which could show you one thing and have you sign another. Approve with `basalt approve --open` on your own computer.",
                &[Operate(
                    "{$serve} --no-pages",
                    "Restart the engine without its pages.",
                )],
            ),
            Self::EngineRevoked => entry(
                "the agent is paused or has been removed",
                "Agent {agent} is paused or was removed.\nTo let a paused agent work again: {$resume}",
                catalogue::of(Cause::Paused).steps,
            ),
            Self::DirectNotServed => entry(
                "a configured public address does not lead to this engine",
                "An address in the configuration does not lead to this engine. Check it, and whatever stands in front of the engine.\n{note}",
                &[Ask("Ask the person to check the address."), CHECK_STATUS],
            ),
            Self::LockFileUnusable => entry(
                "the state folder cannot be locked or written",
                "Basalt cannot write to its state folder, so every read waits for the database to record it. Free some space, or correct the folder's permissions.\n{note}",
                &[
                    Ask("Ask the person to mend the state folder."),
                    CHECK_STATUS,
                ],
            ),
            Self::LedgerReinstalled => entry(
                "the guard in this database is not the one that the agent was set up with",
                "The guard was installed anew, so earlier history, holds and passkeys may be gone.\nIf you expected that, accept it with: {$init}",
                &[
                    Run("{$verify}", "Check the ledger."),
                    Run("{$init}", "Accept the new installation."),
                ],
            ),
            Self::PortalMismatch => entry(
                "no passkey is enrolled for the pages' origin",
                "Your passkeys were made for another address, so they do not work on these pages.\nTo enrol one here: {$add-passkey}",
                &[ADD_PASSKEY],
            ),
        }
    }
}
