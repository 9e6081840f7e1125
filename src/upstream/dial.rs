//! Finds a server that will have us: each host and address in turn, with and without TLS as
//! `sslmode` says.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, UnixStream, lookup_host};

use super::target::Endpoint;
use super::{Error, Stream, Target, tls};

/// For each address, unless `connect_timeout` says otherwise. libpq would wait for ever.
const CONNECT_SECONDS: u32 = 10;
/// Short enough to keep an idle connection alive through a cloud's address translation.
const KEEPALIVE_IDLE_SECONDS: u32 = 60;
const KEEPALIVE_INTERVAL_SECONDS: u32 = 10;
const KEEPALIVE_COUNT: u32 = 3;
/// After a failover the old server is silent, and the kernel would resend for a quarter of an hour.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_MILLISECONDS: u32 = 90_000;

/// One exact way to a server. A cancel request has to take the same one as its connection.
#[derive(Clone, Debug)]
pub enum Route {
    Unix(PathBuf),
    Tcp {
        host: String,
        address: SocketAddr,
        asks_for_tls: bool,
    },
}

/// Offers each route to `log_in` until one succeeds.
pub async fn connect<T, F>(target: &Target, log_in: impl Fn(Stream, Route) -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut failure = None;
    for endpoint in target.endpoints() {
        let routes = within_timeout(target, routes(target, &endpoint)).await;
        let routes = routes.unwrap_or_else(|error| {
            failure = Some(error.at(&endpoint));
            Vec::new()
        });
        for route in routes {
            match try_both_ways(target, route, &log_in).await {
                Ok(connection) => return Ok(connection),
                Err(error) if error.is_final() => return Err(error),
                // An address where nothing listens says less than one that answered.
                Err(Error::Lost(_))
                    if matches!(failure, Some(Error::Tls(_) | Error::Server(_))) => {}
                Err(error) => failure = Some(error.at(&endpoint)),
            }
        }
    }
    Err(failure.unwrap_or(Error::Protocol("the host name has no address")))
}

/// `prefer` and `allow` try the other way when the handshake or `pg_hba.conf` turns the first down.
async fn try_both_ways<T, F>(
    target: &Target,
    mut route: Route,
    log_in: &impl Fn(Stream, Route) -> F,
) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let attempt = |route: Route| {
        within_timeout(target, async move {
            log_in(open(target, &route).await?, route).await
        })
    };
    let first = match attempt(route.clone()).await {
        Ok(connection) => return Ok(connection),
        Err(error) => error,
    };
    let turned_down = matches!(first, Error::Tls(_)) || first.sql_state() == Some("28000");
    // Naming an authority asks for a checked server, so a failed check never ends in the clear.
    let may_switch = !target.requires_tls() && !target.is("sslmode", "disable");
    let check_failed = matches!(first, Error::Tls(_)) && target.get("sslrootcert").is_some();
    match &mut route {
        Route::Tcp { asks_for_tls, .. } if turned_down && may_switch && !check_failed => {
            *asks_for_tls = !*asks_for_tls;
            attempt(route)
                .await
                .map_err(|second| match second.sql_state() {
                    Some("28000") | None => first,
                    Some(_) => second,
                })
        }
        _ => Err(first),
    }
}

async fn routes(target: &Target, endpoint: &Endpoint) -> Result<Vec<Route>, Error> {
    let Endpoint { host, port, .. } = endpoint;
    let addresses = match endpoint.address {
        Some(address) => vec![SocketAddr::new(address, *port)],
        None if host.starts_with('/') => {
            return Ok(vec![Route::Unix(format!("{host}/.s.PGSQL.{port}").into())]);
        }
        None => lookup_host((host.as_str(), *port)).await?.collect(),
    };
    let asks_for_tls = !target.is("sslmode", "disable") && !target.is("sslmode", "allow");
    let route = |address| Route::Tcp {
        host: host.clone(),
        address,
        asks_for_tls,
    };
    Ok(addresses.into_iter().map(route).collect())
}

pub async fn open(target: &Target, route: &Route) -> Result<Stream, Error> {
    match route {
        Route::Unix(path) => {
            let socket = UnixStream::connect(path).await?;
            check_peer(target, &socket)?;
            Ok(Stream::Unix(socket))
        }
        Route::Tcp {
            host,
            address,
            asks_for_tls,
        } => {
            let socket = TcpStream::connect(address).await?;
            tune(target, &socket)?;
            if *asks_for_tls {
                // Boxed, as the handshake's state would make every caller's future large.
                Box::pin(tls::negotiate(target, host, socket)).await
            } else {
                Ok(Stream::Tcp(socket))
            }
        }
    }
}

fn check_peer(target: &Target, socket: &UnixStream) -> Result<(), Error> {
    let Some(wanted) = target.get("requirepeer") else {
        return Ok(());
    };
    match nix::unistd::User::from_uid(socket.peer_cred()?.uid().into()) {
        Ok(Some(user)) if user.name == wanted => Ok(()),
        _ => Err(Error::Login(
            "the server does not run as the user in requirepeer",
        )),
    }
}

fn tune(target: &Target, socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // Keepalives only watch an idle socket. Elsewhere than on Linux, libpq has no such limit either.
    #[cfg(target_os = "linux")]
    SockRef::from(socket).set_tcp_user_timeout(Some(Duration::from_millis(
        target
            .positive("tcp_user_timeout")
            .unwrap_or(UNACKNOWLEDGED_MILLISECONDS)
            .into(),
    )))?;
    if target.is("keepalives", "0") {
        return Ok(());
    }
    let keepalive = TcpKeepalive::new()
        .with_time(seconds(target, "keepalives_idle", KEEPALIVE_IDLE_SECONDS))
        .with_interval(seconds(
            target,
            "keepalives_interval",
            KEEPALIVE_INTERVAL_SECONDS,
        ))
        .with_retries(
            target
                .positive("keepalives_count")
                .unwrap_or(KEEPALIVE_COUNT),
        );
    SockRef::from(socket).set_tcp_keepalive(&keepalive)
}

pub async fn within_timeout<T>(
    target: &Target,
    step: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let limit = seconds(target, "connect_timeout", CONNECT_SECONDS);
    tokio::time::timeout(limit, step).await.unwrap_or_else(|_| {
        let reason = format!("no answer in {} s", limit.as_secs());
        Err(io::Error::new(io::ErrorKind::TimedOut, reason).into())
    })
}

fn seconds(target: &Target, keyword: &str, default: u32) -> Duration {
    Duration::from_secs(target.positive(keyword).unwrap_or(default).into())
}
