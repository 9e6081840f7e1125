//! The calls of the pages where a person decides: a hold, an allowance or an undo.
//!
//! A link lets its holder look, narrow and reject. Only a passkey approves.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Context;
use super::cells::with_text_cells;
use super::failure::{About, Reply};
use crate::pipeline::signing::{self, Challenge, Purpose, Request, Signed, Status};
use crate::pipeline::undo::{self, Narrowing};
use crate::pipeline::{Agent, holds};
use crate::problem::{Cause, Problem, Result};

const LINES_PER_PAGE: u32 = 200;
/// The most that one signature can cover.
const MAX_LINKS: usize = 100;

pub fn routes() -> Router<Context> {
    Router::new()
        .route("/view", post(view))
        .route("/status", post(status))
        .route("/lines", post(lines))
        .route("/narrow", post(narrow))
        .route("/challenge", post(challenge))
        .route("/sign", post(sign))
        .route("/reject", post(reject))
        .route("/finish", post(finish))
}

#[derive(Deserialize)]
pub struct Link {
    id: String,
    pub secret: String,
}

#[derive(Deserialize)]
pub struct Linked {
    pub link: Link,
}

impl Link {
    pub fn id(&self) -> Result<Uuid> {
        self.id
            .parse()
            .map_err(|_| Problem::new(Cause::LinkNotFound))
    }

    async fn open(&self, context: &Context) -> Result<(Arc<Agent>, Request)> {
        signing::open_link(&context.engine, self.id()?, &self.secret).await
    }
}

/// The challenge comes with the rows, so that the page signs what it shows and nothing newer.
async fn view(State(context): State<Context>, Json(Linked { link }): Json<Linked>) -> Reply<Value> {
    let (agent, request) = link.open(&context).await?;
    let view = async {
        let (detail, choice) = match request.purpose {
            Purpose::Hold => (
                with_text_cells(&holds::review(&agent, request.id).await?)?,
                None,
            ),
            Purpose::Allowance => (
                with_text_cells(&holds::review_allowance(&agent, request.id).await?)?,
                None,
            ),
            Purpose::Undo => {
                let review =
                    undo::review(&agent, request.id, Some(&link.secret), 0, LINES_PER_PAGE).await?;
                (with_text_cells(&review)?, review.choice)
            }
            Purpose::SignIn => return Err(Problem::new(Cause::LinkNotFound)),
        };
        let challenge = match request.status {
            Status::Pending => {
                Some(signing::challenge(&[(&agent, request.id)], choice.as_deref()).await?)
            }
            _ => None,
        };
        Ok(
            json!({ "agent": agent.name, "request": request, "challenge": challenge, "detail": detail.0 }),
        )
    };
    view.await.map(Json).about(&agent)
}

async fn status(
    State(context): State<Context>,
    Json(Linked { link }): Json<Linked>,
) -> Reply<Request> {
    Ok(Json(link.open(&context).await?.1))
}

#[derive(Deserialize)]
struct Lines {
    link: Link,
    after: u32,
    limit: Option<u32>,
}

async fn lines(
    State(context): State<Context>,
    Json(Lines { link, after, limit }): Json<Lines>,
) -> Reply<Value> {
    let (agent, request) = link.open(&context).await?;
    let limit = limit.unwrap_or(LINES_PER_PAGE).min(LINES_PER_PAGE);
    let review = undo::review(&agent, request.id, Some(&link.secret), after, limit)
        .await
        .about(&agent)?;
    Ok(with_text_cells(&review)?)
}

#[derive(Deserialize)]
struct Narrow {
    link: Link,
    narrowing: Narrowing,
}

async fn narrow(
    State(context): State<Context>,
    Json(Narrow { link, narrowing }): Json<Narrow>,
) -> Reply<()> {
    let (agent, request) = link.open(&context).await?;
    undo::narrow(&agent, request.id, Some(&link.secret), narrowing)
        .await
        .about(&agent)?;
    Ok(Json(()))
}

#[derive(Deserialize)]
struct Several {
    links: Vec<Link>,
}

async fn challenge(
    State(context): State<Context>,
    Json(Several { links }): Json<Several>,
) -> Reply<Challenge> {
    let opened = open_all(&context, &links).await?;
    Ok(Json(signing::challenge(&subjects(&opened), None).await?))
}

#[derive(Deserialize)]
struct Sign {
    links: Vec<Link>,
    signed: Signed,
}

async fn sign(
    State(context): State<Context>,
    Json(Sign { links, signed }): Json<Sign>,
) -> Reply<()> {
    let opened = open_all(&context, &links).await?;
    signing::sign(&subjects(&opened), &signed)
        .await
        .about(&opened[0].0)?;
    for (agent, request) in opened
        .iter()
        .filter(|(_, request)| request.purpose == Purpose::Undo)
    {
        undo::apply_if_small(agent, request.id).await.about(agent)?;
    }
    Ok(Json(()))
}

#[derive(Deserialize)]
struct Reject {
    link: Link,
    note: Option<String>,
}

async fn reject(
    State(context): State<Context>,
    Json(Reject { link, note }): Json<Reject>,
) -> Reply<Request> {
    let (agent, request) = link.open(&context).await?;
    signing::reject(&agent, request.id, note.as_deref())
        .await
        .map(Json)
        .about(&agent)
}

/// Applies what is left of a signed undo, in a task that goes on if the page is closed.
async fn finish(State(context): State<Context>, Json(Linked { link }): Json<Linked>) -> Reply<()> {
    let (agent, request) = link.open(&context).await?;
    let work =
        tokio::spawn(async move { undo::finish(&agent, request.id, |_| {}).await.about(&agent) });
    work.await.map_err(Problem::internal)??;
    Ok(Json(()))
}

/// Never empty.
async fn open_all(context: &Context, links: &[Link]) -> Result<Vec<(Arc<Agent>, Request)>> {
    if !(1..=MAX_LINKS).contains(&links.len()) {
        return Err(Problem::invalid(format!(
            "one signature covers 1 to {MAX_LINKS} requests"
        )));
    }
    try_join_all(links.iter().map(|link| link.open(context))).await
}

fn subjects(opened: &[(Arc<Agent>, Request)]) -> Vec<(&Agent, Uuid)> {
    opened
        .iter()
        .map(|(agent, request)| (&**agent, request.id))
        .collect()
}
