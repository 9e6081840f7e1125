//! The person's front end: approval pages, the inbox, the error reference, health and metrics.
//!
//! Pages are static files that call a JSON API. A link's secret or a session's token goes with
//! each call, and never in a cookie, so another site has nothing to ride on.

mod assets;
mod cells;
mod enrolment;
mod failure;
mod inbox;
mod listener;
mod monitoring;
mod perimeter;
mod rate_limit;
mod reference;
mod requests;
mod session;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Extension, Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::listener::Listener;
use crate::pipeline::Engine;

const MAX_CONNECTIONS: usize = 256;
/// Fits a narrowed undo that keeps thousands of rows.
const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Also how long an idle connection stays open.
const HEAD_TIME: Duration = Duration::from_secs(10);
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// Accepting fails while the process has no file descriptor left.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone)]
struct Context {
    engine: Arc<Engine>,
    shutdown: CancellationToken,
}

/// Serves until `shutdown`, then gives requests under way a moment to finish.
pub async fn serve(
    listener: Listener,
    engine: Arc<Engine>,
    shutdown: CancellationToken,
) -> std::io::Result<()> {
    let context = Context { engine, shutdown };
    serve_routes(listener, pages(&context), context).await;
    Ok(())
}

/// The same for `/healthz` and `/metrics` alone.
pub async fn serve_monitoring(
    listener: Listener,
    engine: Arc<Engine>,
    shutdown: CancellationToken,
) {
    serve_routes(listener, Router::new(), Context { engine, shutdown }).await;
}

async fn serve_routes(listener: Listener, pages: Router<Context>, context: Context) {
    let shutdown = context.shutdown.clone();
    let router = monitoring::routes()
        .merge(pages)
        .fallback(failure::no_such_page)
        .layer(middleware::map_response(perimeter::add_security_headers))
        .with_state(context);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = shutdown.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, peer)) => {
                    let router = router.clone().layer(Extension(peer.ip()));
                    connections.spawn(serve_connection(stream, router, shutdown.clone()));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection to the pages");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            },
        }
    }
    drop(listener);
    tokio::time::timeout(DRAIN_TIME, async {
        while connections.join_next().await.is_some() {}
    })
    .await
    .ok();
}

fn pages(context: &Context) -> Router<Context> {
    let api = Router::new()
        .nest("/requests", requests::routes())
        .nest("/enrolment", enrolment::routes())
        .nest("/sign-in", session::routes())
        .nest("/inbox", inbox::routes())
        .layer(middleware::from_fn_with_state(
            Arc::default(),
            rate_limit::limit,
        ))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(
            context.clone(),
            perimeter::require_own_origin,
        ));
    assets::routes()
        .route("/reference/errors/", get(reference::errors))
        .nest("/api", api)
        .layer(middleware::from_fn_with_state(
            context.clone(),
            perimeter::require_own_host,
        ))
}

async fn serve_connection(stream: TcpStream, router: Router, shutdown: CancellationToken) {
    stream.set_nodelay(true).ok();
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    // A connection's errors are the browser's business: it hung up, or it did not speak HTTP.
    if shutdown
        .run_until_cancelled(connection.as_mut())
        .await
        .is_none()
    {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
