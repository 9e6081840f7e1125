//! The pages' own files, built into the binary.

use axum::Router;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::{Context, failure};

#[derive(rust_embed::Embed)]
#[folder = "src/pages/assets"]
struct Assets;

pub fn routes() -> Router<Context> {
    // Every page is the same shell. Its script reads the path and the link's secret.
    let page = get(async || asset("page.html").await);
    Router::new()
        .route("/", page.clone())
        .route("/approvals/{id}", page.clone())
        .route("/reverts/{id}", page.clone())
        .route("/enrol/{id}", page)
        .route(
            "/assets/{*name}",
            get(async |Path(name): Path<String>| asset(&name).await),
        )
}

async fn asset(name: &str) -> Response {
    let content_type = match name.rsplit('.').next() {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    match content_type.zip(Assets::get(name)) {
        Some((content_type, file)) => ([(CONTENT_TYPE, content_type)], file.data).into_response(),
        None => failure::no_such_page().await.into_response(),
    }
}
