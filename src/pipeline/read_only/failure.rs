//! The errors of the read-only mode, which keeps the codes of the server that it replaces.

use serde::Serialize;

use crate::problem::{Cause, Fact, Problem};
use crate::upstream::{self, FrameError, ServerError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidArgument,
    InvalidCursor,
    StaleCursor,
    ResourceLimit,
    ConnectionFailed,
    AuthenticationFailed,
    DatabaseUnavailable,
    WriteNotPermitted,
    QueryTimeout,
    QueryCancelled,
    QueryFailed,
    ObjectNotFound,
    PermissionDenied,
    Deadlock,
    InternalError,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    #[serde(rename = "error")]
    pub code: Code,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery: Option<String>,
}

impl Code {
    fn recovery(self) -> Option<&'static str> {
        Some(match self {
            Self::InvalidArgument => "Correct the arguments and call again.",
            Self::InvalidCursor | Self::StaleCursor => "Search again without cursor.",
            Self::ResourceLimit => "Ask for fewer or shorter columns.",
            Self::ConnectionFailed => {
                "Ask the person to check that the database is up, and the host, port and TLS settings."
            }
            Self::AuthenticationFailed => {
                "Ask the person to check the user, the password, the TLS mode and pg_hba.conf."
            }
            Self::DatabaseUnavailable => "Ask the person to check the name of the database.",
            Self::WriteNotPermitted => {
                "Send one SELECT that only reads. Nothing can be changed through this server."
            }
            Self::QueryTimeout => "Narrow the query, or give a larger timeoutMs.",
            Self::QueryCancelled => "Send the query again if you still need it.",
            Self::QueryFailed => {
                "Correct the SQL; describe_table gives a table's columns and types."
            }
            Self::ObjectNotFound => {
                "Take names from search_catalog and describe_table, and write them as schema.table."
            }
            Self::PermissionDenied => {
                "Use only what search_catalog and describe_table list, or ask the person for a grant."
            }
            Self::Deadlock => "Send the same query again.",
            Self::InternalError => return None,
        })
    }
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            recovery: code.recovery().map(str::to_owned),
        }
    }

    pub fn invalid_argument(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub fn is_invalid_argument(&self) -> bool {
        self.code == Code::InvalidArgument
    }

    /// Logs `error` and keeps it from the client.
    pub fn internal(error: impl std::fmt::Display) -> Self {
        tracing::error!("{error:#}");
        Self::new(
            Code::InternalError,
            "a defect in Basalt stopped the call; its standard error has the details",
        )
    }

    #[must_use]
    pub fn recovering(self, recovery: impl Into<String>) -> Self {
        Self {
            recovery: Some(recovery.into()),
            ..self
        }
    }

    /// For a statement that the rules refused.
    pub(super) fn refused(problem: &Problem, sql: &str) -> Self {
        let message = problem.message();
        match problem.cause() {
            Cause::InvalidArgument => Self::invalid_argument(message),
            Cause::ColumnHidden => Self::new(Code::PermissionDenied, message),
            Cause::Internal => Self::internal(problem),
            // A slip in a query is Postgres's kind of error. Text that is no query at all is refused.
            Cause::ParseError if crate::rules::starts_as_query(sql) => {
                Self::new(Code::QueryFailed, format!("{message} (42601)"))
            }
            _ => {
                let refusal = Self::new(Code::WriteNotPermitted, message);
                match problem.fact(Fact::Function) {
                    Some(_) => refusal.recovering(
                        "Do without it. If it only reads, the person can declare it STABLE or start this server with --allow-function.",
                    ),
                    None => refusal,
                }
            }
        }
    }
}

impl From<&ServerError> for Failure {
    fn from(error: &ServerError) -> Self {
        let code = match error.code() {
            "28000" | "28P01" => Code::AuthenticationFailed,
            "3D000" => Code::DatabaseUnavailable,
            "42501" => Code::PermissionDenied,
            "25006" => Code::WriteNotPermitted,
            "40P01" => Code::Deadlock,
            "42P01" | "42703" | "3F000" => Code::ObjectNotFound,
            "55P03" => Code::QueryTimeout,
            "57014" => Code::QueryCancelled,
            _ if error.is_fatal() => Code::ConnectionFailed,
            _ => Code::QueryFailed,
        };
        let failure = Self::new(code, format!("{} ({})", error.message(), error.code()));
        match error.field(b'H') {
            Some(hint) if matches!(code, Code::QueryFailed | Code::ObjectNotFound) => {
                failure.recovering(hint)
            }
            _ => failure,
        }
    }
}

impl From<upstream::Error> for Failure {
    fn from(error: upstream::Error) -> Self {
        let code = match &error {
            upstream::Error::Server(server) => return server.into(),
            upstream::Error::Shape(..) => return Self::internal(error),
            upstream::Error::Frame(FrameError::TooLong { .. }) => Code::ResourceLimit,
            upstream::Error::Login(_) => Code::AuthenticationFailed,
            _ => Code::ConnectionFailed,
        };
        Self::new(code, error.to_string())
    }
}

impl From<FrameError> for Failure {
    fn from(error: FrameError) -> Self {
        upstream::Error::from(error).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_internal_error_has_no_recovery_and_no_detail() {
        let body = serde_json::to_value(Failure::internal("password=hunter2")).expect("JSON");
        assert_eq!(body["error"], "internal_error");
        assert!(
            body.get("recovery").is_none() && !body.to_string().contains("hunter2"),
            "{body}"
        );
    }
}
