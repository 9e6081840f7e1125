//! What to tell the agent and the person about a hold or an undo that is under way.

use serde::Serialize;
use strum::EnumIter;

use super::catalogue::{
    ADD_PASSKEY, HAND_OVER, OPEN_HOLD, OPEN_REVERT, PENDING_LINES, TELL_APPROVED,
};
use super::facts::Filler;
use super::step::Argument::{Text, True};
use super::step::Step::{self, Ask, Call, EndTurn, Revise, Run, Stop};
use super::{Audience, Fact, Facts, NextStep, step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter)]
pub enum Situation {
    HoldPending,
    HoldApproved,
    RevertPreviewed,
    RevertPending,
    /// The agent has waited once, and the undo is still unsigned.
    RevertWaitEnded,
    /// The undo waits, and no key is enrolled that could sign it.
    RevertNoPasskey,
    RevertApplying,
    RevertApplied,
    RevertExpired,
    RevertRejected,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person_message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next_steps: Vec<NextStep>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Link {
    pub label: &'static str,
    pub url: String,
}

const REVERT_WAITS: &str = "An undo is waiting for your approval: {headline}.\n{url}\nIn a terminal: {$approve}\nIt expires at {expiresAt}.";

impl Situation {
    pub fn advice(self, facts: &Facts, audience: &Audience<'_>) -> Advice {
        let ((person, steps), filler) = (self.texts(), Filler { facts, audience });
        let link = facts.get(Fact::Url).map(|url| Link {
            label: match self {
                Self::HoldPending | Self::HoldApproved => "Review the held write",
                _ => "Review the undo",
            },
            url: url.to_owned(),
        });
        Advice {
            person_message: filler.lines(person),
            links: link.into_iter().collect(),
            next_steps: step::fill(steps, filler),
        }
    }

    pub(super) fn texts(self) -> (&'static str, &'static [Step]) {
        match self {
            Self::HoldPending => (
                "Waiting for your approval: {headline}.\n{url}\nIn a terminal: {$approve}",
                &[
                    OPEN_HOLD,
                    Run("{$approve}", "Or check and approve it from a terminal."),
                    TELL_APPROVED,
                    Call(
                        "list_pending",
                        &[("reissueLink", True)],
                        "Only if the person has lost the link, get a new one.",
                    ),
                ],
            ),
            Self::HoldApproved => (
                "You approved this, and the agent can now apply it: {headline}.",
                &[Revise(
                    "Apply it: call write with its statement, params, intent and runId, and approvalId {id}.",
                )],
            ),
            Self::RevertPreviewed => (
                "Nothing has been undone yet. An undo would give: {headline}.\nTo go ahead, tell the agent or run: {$revert}",
                &[
                    Ask(
                        "Ask the person whether to go ahead; if so, call request_revert with the same scope and their reason.",
                    ),
                    Run("{$revert}", "Or start the undo yourself."),
                ],
            ),
            Self::RevertPending => (
                REVERT_WAITS,
                &[
                    OPEN_REVERT,
                    Call(
                        "request_revert",
                        &[("revertId", Text("{id}"))],
                        "Show the person their message, then wait for the signature once.",
                    ),
                ],
            ),
            Self::RevertWaitEnded => (
                REVERT_WAITS,
                &[
                    OPEN_REVERT,
                    TELL_APPROVED,
                    EndTurn("Give the person the link and its expiry, and end your turn."),
                ],
            ),
            Self::RevertNoPasskey => (
                "An undo is waiting for your approval: {headline}.\nYou need a passkey first: {$add-passkey}\n{url}",
                &[ADD_PASSKEY, OPEN_REVERT, TELL_APPROVED, HAND_OVER],
            ),
            Self::RevertApplying => (
                "You approved a large undo, which is applied in batches.",
                &[
                    PENDING_LINES,
                    Revise(
                        "Pass those line numbers, in order, to apply_revert_batch, and repeat until none is pending.",
                    ),
                ],
            ),
            Self::RevertApplied => (
                "The undo is done.\n{headline}.",
                &[Stop("The undo is done; tell the person.")],
            ),
            Self::RevertExpired => (
                "The undo expired.\nTo start it again: {$revert}",
                &[Ask("Ask the person whether they still want the undo.")],
            ),
            Self::RevertRejected => (
                "You rejected the undo, and nothing was restored.",
                &[Stop(
                    "The person does not want this undo; read their note if they left one.",
                )],
            ),
        }
    }
}
