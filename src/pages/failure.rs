//! Problems as HTTP responses.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::pipeline::Agent;
use crate::problem::{Audience, Channel, Code, OperatedBy, Problem};

pub type Reply<T> = Result<Json<T>, Failure>;

pub enum Failure {
    SignedOut,
    Problem(Problem, Option<Arc<Agent>>),
}

/// Names the agent that a problem concerns, which the commands in its next steps need.
pub trait About<T> {
    fn about(self, agent: &Arc<Agent>) -> Result<T, Failure>;
}

impl<T> About<T> for Result<T, Problem> {
    fn about(self, agent: &Arc<Agent>) -> Result<T, Failure> {
        self.map_err(|problem| Failure::Problem(problem, Some(agent.clone())))
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem, None)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self::Problem(problem, agent) = self else {
            return (
                StatusCode::UNAUTHORIZED,
                "Your session has ended. Reload the page to sign in again.",
            )
                .into_response();
        };
        let status = match problem.code() {
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::CONFLICT,
        };
        let body = if let Some(agent) = agent {
            problem.body(&agent.audience(Channel::Terminal))
        } else {
            let nobody = Audience {
                agent: "",
                origin: "",
                operated_by: OperatedBy::Person,
                channel: Channel::Terminal,
            };
            let mut body = problem.body(&nobody);
            body.next_steps.retain(|step| step.command.is_none());
            body.person_message = None;
            body
        };
        (status, Json(body)).into_response()
    }
}

pub async fn no_such_page() -> (StatusCode, &'static str) {
    (StatusCode::NOT_FOUND, "There is no such page.")
}
