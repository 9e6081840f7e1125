//! One connection, from accept to the relay or to MCP.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use pgwire::api::ClientInfo;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::tokio::server::negotiate_tls;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::Port;
use super::login::Rejection;
use super::opening::{Opening, Startup};
use super::registry::Key;
use crate::pipeline::Agent;
use crate::pipeline::relay::{self, Client, Severity, Stream};
use crate::upstream::{Link, frames};

const LOGIN_TIME: Duration = Duration::from_secs(10);
const MAX_LOGIN_MESSAGE_BYTES: usize = 4096;
/// A client that vanished without a word would otherwise keep its database connection for ever.
const KEEPALIVE_AFTER: Duration = Duration::from_mins(1);

/// Serves a Postgres client to its end. An MCP client is returned, logged in.
pub async fn serve(
    port: &Port,
    socket: TcpStream,
    peer: SocketAddr,
    login_place: OwnedSemaphorePermit,
) -> Option<(Stream, Arc<Agent>)> {
    let admitted = port
        .shutdown
        .run_until_cancelled(Box::pin(admit(port, socket, peer)))
        .await;
    drop(login_place);
    let (mut client, startup, agent) = admitted??;
    if startup.mcp {
        greet(&mut client.output, &Key::new(0, startup.minor_version));
        client.flush().await.ok()?;
        return Some((client.io, agent));
    }

    let _open = agent.metrics.connection();
    let opened = match port
        .shutdown
        .run_until_cancelled(Box::pin(relay::open(
            &agent,
            startup.run.as_deref(),
            startup.settings,
        )))
        .await?
    {
        Ok(opened) => opened,
        Err(problem) => {
            relay::put_problem(&mut client.output, Severity::Fatal, &agent, &problem);
            relay::hang_up(&mut client).await;
            return None;
        }
    };
    let (entry, interrupts) = port
        .registry
        .enter(Key::new(opened.process_id(), startup.minor_version));
    // A shutdown that began before the line above did not find this connection.
    if !port.shutdown.is_cancelled() {
        opened.put_greeting(&mut client.output);
        greet(&mut client.output, &entry.key);
        opened.serve(client, interrupts).await;
    }
    None
}

/// Settles TLS and the login. A cancel request ends here.
async fn admit(
    port: &Port,
    socket: TcpStream,
    peer: SocketAddr,
) -> Option<(Client, Startup, Arc<Agent>)> {
    let deadline = Instant::now() + LOGIN_TIME;
    SockRef::from(&socket)
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))
        .ok()?;
    let acceptor = port.tls.as_ref().map(|tls| tls.acceptor.clone());
    let framed = timeout_at(deadline, negotiate_tls::<()>(socket, acceptor))
        .await
        .ok()?
        .ok()??;
    let encrypted = framed.is_secure();
    let parts = framed.into_parts();
    let mut client: Client = Link::new(Box::new(parts.io), MAX_LOGIN_MESSAGE_BYTES);
    client.input = parts.read_buf;

    match timeout_at(deadline, log_in(port, &mut client, peer, encrypted))
        .await
        .ok()?
    {
        Ok((startup, agent)) => return Some((client, startup, agent)),
        Err(Rejection::Gone) => {}
        Err(Rejection::Refused { sql_state, message }) => {
            tracing::info!(%peer, sql_state, "refused a login on the proxy port");
            relay::put_message(&mut client.output, Severity::Fatal, sql_state, &message);
        }
    }
    relay::hang_up(&mut client).await;
    None
}

async fn log_in(
    port: &Port,
    client: &mut Client,
    peer: SocketAddr,
    encrypted: bool,
) -> Result<(Startup, Arc<Agent>), Rejection> {
    let startup = match Opening::read(client).await? {
        Opening::Startup(startup) => startup,
        // libpq before 17 sends these in the clear even when the connection itself has TLS.
        Opening::Cancel(key) => {
            port.registry.cancel(&key).await;
            return Err(Rejection::Gone);
        }
    };
    if !encrypted
        && !peer.ip().to_canonical().is_loopback()
        && !port.engine.config().allow_plaintext
    {
        return Err(Rejection::new(
            "28000",
            "this port needs TLS: connect with sslmode=require or stricter",
        ));
    }
    let scram = match &port.tls {
        Some(tls) if encrypted => tls.scram.clone(),
        _ => ScramServerAuth::new(),
    };
    let agent = port
        .verifiers
        .log_in(client, &scram, &port.engine, &startup.user)
        .await?;
    if startup.mcp && !client.input.is_empty() {
        return Err(Rejection::protocol(
            "wait for ReadyForQuery before you send MCP messages",
        ));
    }
    Ok((startup, agent))
}

fn greet(out: &mut BytesMut, key: &Key) {
    frames::put(out, b'K', |out| {
        out.put_i32(key.process_id);
        out.put_slice(&key.secret);
    });
    frames::put(out, b'Z', |out| out.put_u8(b'I'));
}
