//! What the admin should know about an agent's access before agreeing to it.

use serde::Deserialize;

/// Each variant holds the name of what it is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    LooksSecret(String),
    HiddenAndRequired(String),
    ViewWithheld(String),
    NotYours(String),
    ReadOnlyNotYours(String),
    ReadOnlyKeyless(String),
    Keyless(String),
    SequenceNotYours(String),
    PolicyNotYours(String),
    NoRowsVisible(String),
    HiddenFromUndo(String),
    TriggerWrites(String),
    /// What the role can do beyond its grants, with the SQL that stops it.
    TooMuch(String),
}

impl Remark {
    /// A heading that is the same for all remarks of one kind, and this one's subject.
    pub fn text(&self) -> (&'static str, &str) {
        match self {
            Self::LooksSecret(it) => (
                "These columns look like secrets, so they are hidden. --show TABLE.COLUMN shows one",
                it,
            ),
            Self::HiddenAndRequired(it) => (
                "These hidden columns have no default, so the agent cannot insert into their tables",
                it,
            ),
            Self::ViewWithheld(it) => (
                "These views would reveal a hidden column, so they are left out",
                it,
            ),
            Self::NotYours(it) => ("You may not pass these on, so they are left out", it),
            Self::ReadOnlyNotYours(it) => (
                "Only their owner can guard these, so they are read-only",
                it,
            ),
            Self::ReadOnlyKeyless(it) => (
                "These have no primary key, which undo needs, so they are read-only",
                it,
            ),
            Self::Keyless(it) => (
                "The agent's writes to these are refused until they have a primary key",
                it,
            ),
            Self::SequenceNotYours(it) => (
                "Inserts need these sequences. Their owner must grant the agent USAGE on them",
                it,
            ),
            Self::PolicyNotYours(it) => (
                "Only their owner can add the agent's row-level security policy to these",
                it,
            ),
            Self::NoRowsVisible(it) => (
                "Row-level security hides every row of these. Add a policy for the agent, \
                 or use --agent-rls=all-rows",
                it,
            ),
            Self::HiddenFromUndo(it) => (
                "Row-level security binds you on these, so undo cannot restore the rows that it \
                 hides from you. Add a policy that shows you every row, or take BYPASSRLS",
                it,
            ),
            Self::TriggerWrites(it) => (
                "These triggers seem to write tables that the agent may not, which fails its write. \
                 Add the table to --write, or make the function SECURITY DEFINER",
                it,
            ),
            Self::TooMuch(it) => (
                "With its database password, the agent could do more than you gave it",
                it,
            ),
        }
    }
}

/// What the guard finds once the grants are in place.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Findings {
    gaps: Vec<crate::pipeline::status::Gap>,
    excesses: Vec<crate::pipeline::status::Excess>,
    trigger_needs: Vec<TriggerNeed>,
    closed_by_row_security: Vec<String>,
    hidden_from_undo: Vec<String>,
}

#[derive(Deserialize)]
struct TriggerNeed {
    table: String,
    function: String,
    writes: String,
}

impl Findings {
    /// `role` is an SQL literal.
    pub fn query(role: &str) -> String {
        format!(
            "select jsonb_build_object('gaps', basalt_guard.gaps({role}),
               'excesses', basalt_guard.excesses({role}),
               'triggerNeeds', basalt_guard.trigger_needs({role}),
               'hiddenFromUndo', basalt_guard.hidden_from_undo({role}),
               'closedByRowSecurity', basalt_guard.closed_by_row_security({role}))"
        )
    }

    pub fn into_remarks(self, all_rows: bool) -> impl Iterator<Item = Remark> {
        // A gap with no fix of its own is one that this run is about to close.
        let open = self.gaps.into_iter().filter_map(|gap| {
            Some(format!(
                "It can write {} through PUBLIC. {}",
                gap.table, gap.fix?
            ))
        });
        let excesses = self.excesses.into_iter();
        let excesses = excesses.map(|excess| format!("It {}. {}", excess.what, excess.fix));
        let triggers = self.trigger_needs.into_iter().map(|it| {
            Remark::TriggerWrites(format!(
                "{} on {} writes {}",
                it.function, it.table, it.writes
            ))
        });
        let closed = self.closed_by_row_security.into_iter();
        let closed = closed.filter(move |_| !all_rows).map(Remark::NoRowsVisible);
        let too_much = open.chain(excesses).map(Remark::TooMuch);
        let hidden = self
            .hidden_from_undo
            .into_iter()
            .map(Remark::HiddenFromUndo);
        too_much.chain(triggers).chain(closed).chain(hidden)
    }
}
