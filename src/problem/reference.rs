//! The catalogue as a manual, for the reference page and `docs/errors.md`.

use serde::Serialize;
use strum::IntoEnumIterator;

use super::facts::Filler;
use super::step::Step;
use super::{Actor, Audience, Cause, Channel, Code, Fact, Facts, OperatedBy, catalogue, step};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CodeReference {
    pub code: Code,
    pub anchor: String,
    pub sql_state: &'static str,
    pub meaning: &'static str,
    pub cases: Vec<CaseReference>,
}

#[derive(Serialize)]
pub struct CaseReference {
    pub reason: Option<&'static str>,
    pub message: &'static str,
    /// What the agent does, a sentence a step.
    pub agent: Vec<String>,
    /// What the person does, with commands between backticks.
    pub person: Vec<String>,
}

pub fn reference() -> Vec<CodeReference> {
    let describe = |code: Code| CodeReference {
        code,
        anchor: code.anchor(),
        sql_state: code.sql_state(),
        meaning: code.meaning(),
        cases: Cause::iter()
            .filter(|cause| cause.code() == code)
            .map(describe_case)
            .collect(),
    };
    Code::iter().map(describe).collect()
}

fn describe_case(cause: Cause) -> CaseReference {
    let entry = catalogue::of(cause);
    CaseReference {
        reason: cause.reason(),
        message: entry.message,
        agent: describe_steps(entry.steps, Actor::Agent),
        person: describe_steps(entry.steps, Actor::Person),
    }
}

pub(super) fn describe_steps(steps: &[Step], actor: Actor) -> Vec<String> {
    let filler = Filler {
        facts: &sample_facts(),
        audience: &SAMPLE_AUDIENCE,
    };
    step::fill(steps, filler)
        .into_iter()
        .filter(|step| step.actor == actor)
        .map(|step| match step.tool.or(step.command) {
            Some(name) => format!("{} (`{name}`).", step.text.trim_end_matches('.')),
            None => step.text,
        })
        .collect()
}

pub(super) const SAMPLE_AUDIENCE: Audience<'static> = Audience {
    agent: "NAME",
    origin: "",
    operated_by: OperatedBy::Person,
    channel: Channel::Tool,
};

pub(super) fn sample_facts() -> Facts {
    [
        (Fact::Table, "TABLE"),
        (Fact::Column, "COLUMN"),
        (Fact::Function, "FUNCTION"),
        (Fact::Access, "write"),
        (Fact::Id, "ID"),
        (Fact::Run, "RUN"),
        (Fact::Change, "CHANGE"),
        (Fact::Url, "URL"),
        (Fact::Headline, "HEADLINE"),
        (Fact::Rows, "12"),
        (Fact::Limit, "50"),
        (Fact::ExpiresAt, "TIME"),
        (Fact::Note, "NOTE"),
        (Fact::Scope, "run"),
        (Fact::ScopeId, "ID"),
        (Fact::SetupCode, "CODE"),
    ]
    .into_iter()
    .fold(Facts::default(), |facts, (fact, sample)| {
        facts.with(fact, sample)
    })
}
