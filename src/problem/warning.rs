//! What a call that worked may still have to point out.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

use super::catalogue::{Entry, UPGRADE, entry};
use super::facts::Filler;
use super::step::Step::{Ask, Run};
use super::{Audience, Fact, Facts, NextStep, step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    RlsHidesRows,
    GuardUpgradeAvailable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub code: Warning,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    pub person_message: String,
    pub next_steps: Vec<NextStep>,
}

impl Warning {
    pub fn notice(self, facts: &Facts, audience: &Audience<'_>) -> Notice {
        let (entry, filler) = (self.entry(), Filler { facts, audience });
        Notice {
            code: self,
            message: entry.message.to_owned(),
            table: facts.get(Fact::Table).map(str::to_owned),
            person_message: filler.lines(entry.person).unwrap_or_default(),
            next_steps: step::fill(entry.steps, filler),
        }
    }

    pub(super) const fn entry(self) -> Entry {
        match self {
            Self::RlsHidesRows => entry(
                "a table looks empty to this agent because of row-level security",
                "Row-level security lets agent {agent} see no row of {table}.\nTo show it all rows of its tables: {$all-rows}",
                &[
                    Ask(
                        "The table may not be empty; ask the person whether you should see its rows.",
                    ),
                    Run("{$all-rows}", "Let the agent see all rows of its tables."),
                ],
            ),
            Self::GuardUpgradeAvailable => entry(
                "a newer guard is available; the installed one still works",
                "This build of Basalt has a newer guard. Nothing is blocked.\nWhen it suits you: {$upgrade}",
                &[UPGRADE],
            ),
        }
    }
}
