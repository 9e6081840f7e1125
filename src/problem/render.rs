//! A problem as each front end shows it.

use std::fmt::Write;

use serde::Serialize;
use uuid::Uuid;

use super::facts::Filler;
use super::{Actor, Audience, Code, Fact, NextStep, Problem, catalogue, step};

/// The contract's error body.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Body {
    pub code: Code,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person_message: Option<String>,
    pub next_steps: Vec<NextStep>,
    pub docs_url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql_state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// What the person wrote when rejecting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "the contract's names")]
pub struct Approval {
    approval_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
    expires_at: Option<String>,
    rows: Option<u64>,
    headline: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_url: Option<String>,
    approve_command: String,
    person_message: Option<String>,
}

impl Problem {
    pub fn body(&self, audience: &Audience<'_>) -> Body {
        let (entry, filler) = (catalogue::of(self.cause()), self.filler(audience));
        let (code, reason) = (self.code(), self.cause().reason());
        let person_message = filler.lines(entry.person);
        Body {
            code,
            message: match reason {
                Some(reason) if code == Code::StatementRefused => {
                    format!("{reason}: {}", self.message())
                }
                _ => self.message().to_owned(),
            },
            reason,
            approval: self.approval(filler, person_message.as_deref()),
            person_message,
            next_steps: step::fill(entry.steps, filler),
            docs_url: format!("{}/reference/errors/#{}", audience.origin, code.anchor()),
            sql_state: self.0.sql_state.clone(),
            error_id: self.0.error_id,
            note: filler.text("{note}").filter(|_| reason == Some("REJECTED")),
        }
    }

    /// Many drivers print the primary message alone, so it carries the remedy and the link.
    pub fn wire_message(&self, audience: &Audience<'_>) -> String {
        let filler = self.filler(audience);
        let mut text = self.to_string();
        end_sentence(&mut text);
        let held = self.code() == Code::ApprovalRequired;
        let mut sentences = Vec::new();
        if held {
            sentences.extend(["{headline}.", "{note}"].map(|template| filler.text(template)));
        }
        let steps = step::fill(catalogue::of(self.cause()).steps, filler);
        let first = steps.iter().find(|step| step.actor == Actor::Agent);
        sentences.push(first.map(|step| step.text.clone()));
        // The link comes last, so that no punctuation sticks to it.
        let for_person = steps.iter().filter(|step| step.actor == Actor::Person);
        sentences.extend(for_person.filter(|_| held).map(person_step));
        sentences.push(self.0.error_id.map(|id| format!("Error id: {id}")));
        for sentence in sentences.into_iter().flatten() {
            let _ = write!(text, " {sentence}");
        }
        text
    }

    /// The message, then what the person at the terminal can do about it.
    pub fn terminal_text(&self, audience: &Audience<'_>) -> String {
        let mut text = self.to_string();
        let steps = step::fill(catalogue::of(self.cause()).steps, self.filler(audience));
        for line in steps.iter().filter_map(person_step) {
            let _ = write!(text, "\n  {line}");
        }
        text
    }

    fn approval(&self, filler: Filler<'_>, person_message: Option<&str>) -> Option<Approval> {
        if self.code() != Code::ApprovalRequired {
            return None;
        }
        Some(Approval {
            approval_id: filler.text("{id}")?,
            run_id: filler.text("{run}"),
            expires_at: filler.text("{expiresAt}"),
            rows: self.fact(Fact::Rows).and_then(|rows| rows.parse().ok()),
            headline: filler.text("{headline}"),
            approval_url: filler.text("{url}"),
            approve_command: filler.text("{$approve}")?,
            person_message: person_message.map(str::to_owned),
        })
    }

    fn filler<'a>(&'a self, audience: &'a Audience<'a>) -> Filler<'a> {
        let facts = &self.0.facts;
        Filler { facts, audience }
    }
}

fn person_step(step: &NextStep) -> Option<String> {
    let target = step.url.as_ref().or(step.command.as_ref())?;
    Some(format!("{}: {target}", step.text.trim_end_matches('.')))
}

fn end_sentence(text: &mut String) {
    if !text.ends_with(['.', '?', '!']) {
        text.push('.');
    }
}
