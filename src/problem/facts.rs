//! The specifics of one problem, and the catalogue's texts filled in with them.

use std::borrow::Cow;
use std::fmt::Display;

use serde::{Deserialize, Serialize};
use strum::EnumString;

/// Something that a catalogue text can name as `{fact}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "camelCase")]
pub enum Fact {
    Table,
    Column,
    Function,
    /// `read` or `write`: what the agent lacks on the table.
    Access,
    /// Of the hold or undo.
    Id,
    Run,
    Change,
    Url,
    Headline,
    Rows,
    Limit,
    ExpiresAt,
    /// What a person wrote when rejecting, or why a write is held.
    Note,
    /// `change`, `run` or `task`.
    Scope,
    ScopeId,
    SetupCode,
}

#[derive(Clone, Debug, Default)]
pub struct Facts(Vec<(Fact, String)>);

impl Facts {
    #[must_use]
    pub fn with(mut self, fact: Fact, value: impl Display) -> Self {
        self.set(fact, value.to_string());
        self
    }

    pub(super) fn set(&mut self, fact: Fact, value: String) {
        self.0.retain(|(known, _)| *known != fact);
        self.0.push((fact, value));
    }

    pub fn get(&self, fact: Fact) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(known, _)| *known == fact)?;
        Some(value)
    }
}

/// Who reads a problem, which decides the commands and steps that make sense.
#[derive(Clone, Copy, Debug)]
pub struct Audience<'a> {
    pub agent: &'a str,
    /// Where the pages are, without a trailing slash.
    pub origin: &'a str,
    pub operated_by: OperatedBy,
    pub channel: Channel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Tool,
    Wire,
    Terminal,
}

/// Who runs the engine's machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum OperatedBy {
    #[default]
    #[serde(alias = "person")]
    Person,
    #[serde(alias = "agent")]
    Agent,
}

/// Fills in templates. One that names a missing fact gives nothing, so no placeholder is ever shown.
#[derive(Clone, Copy)]
pub(super) struct Filler<'a> {
    pub facts: &'a Facts,
    pub audience: &'a Audience<'a>,
}

impl Filler<'_> {
    pub fn text(self, template: &str) -> Option<String> {
        self.fill(template, |value| Some(Cow::Borrowed(value)))
    }

    /// Values are quoted for a shell: a table's name is the user's text.
    pub fn command(self, template: &str) -> Option<String> {
        self.fill(template, |value| shlex::try_quote(value).ok())
    }

    /// Keeps each line that can be filled.
    pub fn lines(self, template: &str) -> Option<String> {
        let lines: Vec<_> = template
            .lines()
            .filter_map(|line| self.text(line))
            .collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn fill(self, template: &str, quote: fn(&str) -> Option<Cow<'_, str>>) -> Option<String> {
        let mut filled = String::with_capacity(template.len());
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}')?;
            filled.push_str(before);
            match name {
                "agent" => filled.push_str(&quote(self.audience.agent)?),
                _ => match super::command::named(name) {
                    Some(command) => filled.push_str(&self.command(command)?),
                    None => filled.push_str(&quote(self.facts.get(name.parse().ok()?)?)?),
                },
            }
            rest = after;
        }
        filled.push_str(rest);
        Some(filled)
    }
}
