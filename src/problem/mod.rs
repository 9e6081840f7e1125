//! The one catalogue of errors, warnings, status findings and next steps, for every front end.

mod advice;
mod catalogue;
mod cause;
mod code;
pub mod command;
mod facts;
mod finding;
mod reference;
mod render;
mod step;
#[cfg(test)]
mod tests;
mod warning;

use std::fmt::{self, Display};

use serde::Deserialize;
use serde_json::{Map, Value};
use uuid::Uuid;

pub use advice::{Advice, Situation};
pub use cause::Cause;
pub use code::Code;
pub use facts::{Audience, Channel, Fact, Facts, OperatedBy};
pub use finding::{Finding, Report, Severity};
pub use reference::{CodeReference, reference};
pub use step::{Actor, NextStep};
pub use warning::{Notice, Warning};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// A failure that is fit to show to a client. Boxed, to keep the results of hot paths small.
#[derive(Clone, Debug)]
pub struct Problem(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    cause: Cause,
    message: Option<String>,
    facts: Facts,
    sql_state: Option<String>,
    error_id: Option<Uuid>,
}

impl Problem {
    pub fn new(cause: Cause) -> Self {
        let has_id = matches!(cause.code(), Code::Unavailable | Code::Internal);
        Self(Box::new(Details {
            cause,
            message: None,
            facts: Facts::default(),
            sql_state: None,
            error_id: has_id.then(Uuid::now_v7),
        }))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Cause::InvalidArgument).saying(message)
    }

    /// Logs `error` and keeps it from the client, who gets only the id of the log line.
    pub fn internal(error: impl Display) -> Self {
        let problem = Self::new(Cause::Internal);
        let error_id = problem.0.error_id.map(tracing::field::display);
        tracing::error!(error_id, "{error:#}");
        problem
    }

    /// Reads an error that `basalt_guard.refuse` raised.
    pub fn from_guard(message: &str, detail: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Detail {
            code: Code,
            reason: Option<String>,
            facts: Option<Map<String, Value>>,
        }

        let detail: Detail = serde_json::from_str(detail).ok()?;
        let cause = Cause::find(detail.code, detail.reason.as_deref())?;
        if cause == Cause::Internal {
            return Some(Self::internal(message));
        }
        // The guard leads with the code, for those who connect directly.
        let message = match message.split_once(": ") {
            Some((lead, rest)) if lead.starts_with(detail.code.as_str()) => rest,
            _ => message,
        };
        let mut problem = Self::new(cause).saying(message);
        for (name, value) in detail.facts.unwrap_or_default() {
            problem = match (name.parse(), value) {
                (Err(_), _) | (_, Value::Null) => problem,
                (Ok(fact), Value::String(text)) => problem.with(fact, text),
                (Ok(fact), other) => problem.with(fact, other),
            };
        }
        Some(problem)
    }

    /// Replaces the catalogue's general message with a specific one.
    #[must_use]
    pub fn saying(mut self, message: impl Into<String>) -> Self {
        self.0.message = Some(message.into());
        self
    }

    #[must_use]
    pub fn with(mut self, fact: Fact, value: impl Display) -> Self {
        self.0.facts.set(fact, value.to_string());
        self
    }

    #[must_use]
    pub fn with_sql_state(mut self, sql_state: impl Into<String>) -> Self {
        self.0.sql_state = Some(sql_state.into());
        self
    }

    /// The same specifics under another cause, for a caller who knows more of the context.
    #[must_use]
    pub fn because(self, cause: Cause) -> Self {
        let mut problem = Self::new(cause);
        problem.0.facts = self.0.facts;
        problem
    }

    pub fn cause(&self) -> Cause {
        self.0.cause
    }

    pub fn code(&self) -> Code {
        self.0.cause.code()
    }

    pub fn fact(&self, fact: Fact) -> Option<&str> {
        self.0.facts.get(fact)
    }

    pub fn message(&self) -> &str {
        let general = catalogue::of(self.0.cause).message;
        self.0.message.as_deref().unwrap_or(general)
    }

    pub fn sql_state(&self) -> &str {
        let own = self.0.cause.sql_state();
        self.0.sql_state.as_deref().unwrap_or(own)
    }
}

impl From<Cause> for Problem {
    fn from(cause: Cause) -> Self {
        Self::new(cause)
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause().reason() {
            Some(reason) => write!(f, "{} ({reason}): {}", self.code(), self.message()),
            None => write!(f, "{}: {}", self.code(), self.message()),
        }
    }
}

impl std::error::Error for Problem {}
