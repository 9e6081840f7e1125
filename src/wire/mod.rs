//! The proxy port: TLS, login and cancel requests. What a client says after login is the relay's.

mod connection;
mod login;
mod opening;
mod registry;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
pub use crate::pipeline::relay::Stream;
use crate::pipeline::{Agent, Engine};

/// How long open transactions get to finish once the engine is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// Connections that have not proved who they are. Further ones wait in the kernel's backlog.
const MAX_UNFINISHED_LOGINS: usize = 512;
/// Accepting fails when the process is out of file descriptors; trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What all connections of one listener share.
struct Port {
    engine: Arc<Engine>,
    tls: Option<tls::Tls>,
    verifiers: login::Verifiers,
    registry: registry::Registry,
    shutdown: CancellationToken,
}

/// Serves the proxy port until `shutdown`, then lets open transactions finish.
///
/// A client that logs in with `basalt.protocol=mcp` is handed to `on_mcp`.
pub async fn serve<F, Fut>(
    engine: Arc<Engine>,
    listener: TcpListener,
    on_mcp: F,
    shutdown: CancellationToken,
) -> anyhow::Result<()>
where
    F: Fn(Stream, Arc<Agent>, CancellationToken) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = ()> + Send + 'static,
{
    let port = Arc::new(Port {
        tls: tls::Tls::load(&engine.config())?,
        engine,
        verifiers: login::Verifiers::new(),
        registry: registry::Registry::default(),
        shutdown,
    });
    let on_mcp = Arc::new(on_mcp);
    let logins = Arc::new(Semaphore::new(MAX_UNFINISHED_LOGINS));
    let mut connections = JoinSet::new();
    loop {
        let next = async {
            let place = Arc::clone(&logins).acquire_owned().await?;
            anyhow::Ok((place, listener.accept().await?))
        };
        match port.shutdown.run_until_cancelled(next).await {
            None => break,
            Some(Ok((place, (socket, peer)))) => {
                let (port, on_mcp) = (Arc::clone(&port), Arc::clone(&on_mcp));
                connections.spawn(async move {
                    if let Some((stream, agent)) =
                        connection::serve(&port, socket, peer, place).await
                    {
                        Box::pin(on_mcp(stream, agent, port.shutdown.clone())).await;
                    }
                });
            }
            Some(Err(error)) => {
                tracing::warn!(%error, "the proxy port cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
    drop(listener);
    port.registry.drain();
    let all_ended = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(DRAIN_TIME, all_ended).await.is_err() {
        tracing::warn!(
            connections = connections.len(),
            "closing connections that are still busy"
        );
        connections.shutdown().await;
    }
    Ok(())
}

/// Fails as [`serve`] would if the configured certificate or key cannot be used.
pub fn check_tls(config: &Config) -> anyhow::Result<()> {
    tls::Tls::load(config).map(drop)
}
