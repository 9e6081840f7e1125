//! Signing in to the inbox, and knowing who has.

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::routing::post;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Context;
use super::failure::{Failure, Reply};
use super::perimeter::header_text;
use crate::pipeline::Agent;
use crate::pipeline::signing::{self, Session, SignIn, Signed};
use crate::problem::Problem;

pub fn routes() -> Router<Context> {
    Router::new()
        .route("/begin", post(begin))
        .route("/finish", post(finish))
}

async fn begin(State(context): State<Context>) -> Reply<SignIn> {
    Ok(Json(signing::begin_sign_in(&context.engine).await?))
}

#[derive(Deserialize)]
struct Proof {
    ids: Vec<Uuid>,
    signed: Signed,
}

async fn finish(State(context): State<Context>, Json(proof): Json<Proof>) -> Reply<Value> {
    let token = signing::finish_sign_in(&context.engine, &proof.ids, &proof.signed).await?;
    Ok(Json(json!({ "token": token })))
}

/// A handler that takes this runs only for a person who has signed in.
pub struct Person {
    pub session: Session,
    pub token: String,
}

impl FromRequestParts<Context> for Person {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, context: &Context) -> Result<Self, Failure> {
        let token = header_text(&request.headers, &AUTHORIZATION)
            .strip_prefix("Bearer ")
            .ok_or(Failure::SignedOut)?;
        let session = signing::session(&context.engine, token)
            .await?
            .ok_or(Failure::SignedOut)?;
        Ok(Self {
            session,
            token: token.to_owned(),
        })
    }
}

impl Person {
    pub fn agent(&self, name: &str) -> Result<&Arc<Agent>, Problem> {
        let agent = self.session.agents.iter().find(|agent| agent.name == name);
        agent.ok_or_else(|| {
            Problem::invalid("there is no such agent in this session; sign in again if it is new")
        })
    }
}
