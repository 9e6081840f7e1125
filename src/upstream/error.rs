//! What can go wrong between us and the server, and the problem that each is to an agent.

use std::io;

use super::target::Endpoint;
use super::{FrameError, ServerError};
use crate::problem::{Cause, Problem};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach {address}: {reason}")]
    Connect { address: String, reason: io::Error },
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot log in: {0}")]
    Login(&'static str),
    #[error("{0}")]
    Protocol(&'static str),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("the connection was lost: {0}")]
    Lost(io::Error),
    #[error(transparent)]
    Server(#[from] ServerError),
    #[error("the answer is not a {0}: {1}")]
    Shape(&'static str, serde_json::Error),
}

impl Error {
    pub fn sql_state(&self) -> Option<&str> {
        match self {
            Self::Server(error) => Some(error.code()),
            _ => None,
        }
    }

    pub(super) fn closed() -> Self {
        Self::Lost(io::Error::new(
            io::ErrorKind::UnexpectedEof,
            "the server closed it",
        ))
    }

    /// Names the server in a failure to connect.
    pub(super) fn at(self, endpoint: &Endpoint) -> Self {
        match self {
            Self::Lost(reason) => Self::Connect {
                address: endpoint.to_string(),
                reason,
            },
            other => other,
        }
    }

    /// Whether a server has turned the login down, so that no other is tried. One that is starting
    /// or stopping has not.
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::Login(_)) || self.sql_state().is_some_and(|state| state != "57P03")
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Lost(error)
    }
}

/// For the engine's own statements. `pipeline::failure` judges those of an agent.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let cause = match &error {
            Error::Server(server) => return server.into(),
            Error::Shape(..) => return Self::internal(error),
            Error::Frame(FrameError::TooLong { .. }) => Cause::SizeLimit,
            Error::Login(_) => Cause::CredentialRejected,
            _ => Cause::DatabaseUnreachable,
        };
        Self::new(cause).saying(error.to_string())
    }
}

impl From<&ServerError> for Problem {
    fn from(error: &ServerError) -> Self {
        if let Some(problem) = error.guard_problem() {
            return problem;
        }
        // Postgres names the schema that it misses, or that this role may not use.
        let names_guard = error.field(b'W').is_none() && error.message().contains("basalt");
        let cause = match error.code() {
            "3F000" | "42501" if names_guard => Cause::GuardMissing,
            "42883" if names_guard => Cause::GuardOutdated,
            _ => match error.general_cause() {
                Some(cause) => cause,
                None => return Self::internal(error),
            },
        };
        Self::new(cause)
            .saying(error.message())
            .with_sql_state(error.code())
    }
}

impl ServerError {
    /// The problem that the guard raised, if it is the guard's.
    pub fn guard_problem(&self) -> Option<Problem> {
        Problem::from_guard(self.message(), self.detail()?)
    }

    /// The cause of an error that means the same whichever statement met it.
    pub fn general_cause(&self) -> Option<Cause> {
        Some(match self.code() {
            "28000" | "28P01" => Cause::CredentialRejected,
            "53300" => Cause::TooManyConnections,
            "57014" if self.message().contains("user request") => Cause::Cancelled,
            "57014" | "55P03" => Cause::TimeLimit,
            "40P01" => Cause::Deadlock,
            _ if self.is_fatal() => Cause::DatabaseUnreachable,
            // A full disk, no memory, or a standby: nothing that the caller or Basalt did wrong.
            "53100" | "53200" | "58030" | "25006" => Cause::DatabaseUnreachable,
            "40001" | "22021" | "22P05" => Cause::SqlError,
            _ => return None,
        })
    }
}
