//! `/healthz` and `/metrics`, for supervisors and scrapers.

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::{Context, failure, perimeter};
use crate::pipeline::metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Router<Context> {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(scrape))
}

async fn health(State(context): State<Context>) -> impl IntoResponse {
    let (status, text) = if metrics::all_databases_answer(&context.engine).await {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "a database does not answer; run `basalt status`\n",
        )
    };
    (status, [(metrics::HEALTH_HEADER, "1")], text)
}

/// Not under a public name, where it would tell the world the agents' names.
async fn scrape(State(context): State<Context>, headers: HeaderMap) -> Response {
    if !perimeter::is_internal_host(&headers) {
        return failure::no_such_page().await.into_response();
    }
    (
        [(CONTENT_TYPE, OPEN_METRICS)],
        metrics::exposition(&context.engine).await,
    )
        .into_response()
}
