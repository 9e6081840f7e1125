//! A tokio-postgres client on a socket that was opened here, so that it follows the same connection
//! string as everything else.

use std::convert::Infallible;
use std::future::{Ready, ready};

use tokio_postgres::config::{self, SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_postgres::{Client, Config};

use super::{Connection, Error, ServerError, Stream, Target, dial};

pub async fn client(target: &Target) -> Result<Client, Error> {
    // The driver cannot refuse a login method, so our own login vets the server first.
    if target.get("require_auth").is_some() {
        Connection::open(target, &[]).await?;
    }
    let config = &configure(target);
    let start = |stream, _| async move {
        let (client, connection) = config.connect_raw(stream, AlreadyOpen).await?;
        target.check_session(|name| connection.parameter(name))?;
        // If the connection fails, so does the client's next call.
        tokio::spawn(connection);
        Ok(client)
    };
    Box::pin(dial::connect(target, start)).await
}

fn configure(target: &Target) -> Config {
    let mut config = Config::new();
    config
        .user(target.user())
        .dbname(target.database())
        .application_name(target.application_name())
        // Together these make the driver hand the socket straight to `AlreadyOpen`.
        .ssl_mode(SslMode::Require)
        .ssl_negotiation(SslNegotiation::Direct)
        .channel_binding(match target.get("channel_binding") {
            Some("disable") => config::ChannelBinding::Disable,
            Some("require") => config::ChannelBinding::Require,
            _ => config::ChannelBinding::Prefer,
        });
    if let Some(password) = target.password() {
        config.password(password);
    }
    if let Some(options) = target.get("options") {
        config.options(options);
    }
    config
}

struct AlreadyOpen;

impl TlsConnect<Stream> for AlreadyOpen {
    type Stream = Stream;
    type Error = Infallible;
    type Future = Ready<Result<Stream, Infallible>>;

    fn connect(self, stream: Stream) -> Self::Future {
        ready(Ok(stream))
    }
}

impl TlsStream for Stream {
    fn channel_binding(&self) -> ChannelBinding {
        Stream::channel_binding(self)
            .map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(reported) = error.as_db_error() else {
            let cause = std::error::Error::source(&error);
            let reason =
                cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
            return Self::Lost(std::io::Error::other(reason));
        };
        let mut server = ServerError::new(
            reported.severity(),
            reported.code().code(),
            reported.message(),
        );
        if let Some(detail) = reported.detail() {
            server.set(b'D', detail);
        }
        server.into()
    }
}
