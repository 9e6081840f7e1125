//! The calls of the page that creates a passkey.

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::Value;

use super::Context;
use super::failure::Reply;
use super::requests::{Link, Linked};
use crate::pipeline::signing;

pub fn routes() -> Router<Context> {
    Router::new()
        .route("/options", post(options))
        .route("/offer", post(offer))
}

async fn options(
    State(context): State<Context>,
    Json(Linked { link }): Json<Linked>,
) -> Reply<Value> {
    Ok(Json(
        signing::enrolment_options(&context.engine, link.id()?, &link.secret).await?,
    ))
}

#[derive(Deserialize)]
struct Offer {
    link: Link,
    label: String,
    credential: Value,
}

async fn offer(
    State(context): State<Context>,
    Json(Offer {
        link,
        label,
        credential,
    }): Json<Offer>,
) -> Reply<()> {
    Ok(Json(
        signing::offer_passkey(
            &context.engine,
            link.id()?,
            &link.secret,
            &label,
            credential,
        )
        .await?,
    ))
}
