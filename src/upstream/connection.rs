//! A connection that has logged in.

use bytes::Bytes;

use super::dial::{self, Route};
use super::frames::Fields;
use super::statements::Statements;
use super::{Canceller, Error, Link, Message, ServerError, Stream, Target, login};

const MAX_LOGIN_FRAME_BYTES: usize = 64 << 10;
/// One row or notice. A hold's effect arrives as one notice, with up to 50 rows twice over.
const MAX_FRAME_BYTES: usize = 256 << 20;

pub struct Connection {
    pub link: Link<Stream>,
    /// The latest value of each setting that the server reports.
    pub parameters: Vec<(String, String)>,
    /// From the last `ReadyForQuery` that `next` saw: `b'I'`, `b'T'` or `b'E'`.
    pub status: u8,
    canceller: Canceller,
    pub(super) statements: Statements,
}

impl Connection {
    /// The `status` while replies are owed.
    pub const BUSY: u8 = 0;

    pub async fn open(target: &Target, startup: &[(&str, &str)]) -> Result<Self, Error> {
        let start = |stream, route| Self::start(target, startup, stream, route);
        Box::pin(dial::connect(target, start)).await
    }

    async fn start(
        target: &Target,
        startup: &[(&str, &str)],
        stream: Stream,
        route: Route,
    ) -> Result<Self, Error> {
        let mut link = Link::new(stream, MAX_LOGIN_FRAME_BYTES);
        login::log_in(&mut link, target, startup).await?;
        let canceller = |key| Canceller::new(target.clone(), route.clone(), key);
        let mut connection = Self {
            link,
            parameters: Vec::new(),
            status: b'I',
            canceller: canceller(Bytes::new()),
            statements: Statements::default(),
        };
        loop {
            let message = connection.next().await?;
            match message.tag {
                b'K' => connection.canceller = canceller(Bytes::copy_from_slice(message.body())),
                b'E' => return Err(ServerError::parse(message.body()).into()),
                b'Z' => break,
                _ => {}
            }
        }
        connection.link.max_frame_bytes = MAX_FRAME_BYTES;
        target.check_session(|name| connection.parameter(name))?;
        Ok(connection)
    }

    /// The next message. An error after which the server hangs up is returned as `Err`.
    pub async fn next(&mut self) -> Result<Message, Error> {
        let message = self.link.next().await?;
        match message.tag {
            b'S' => self.note_parameter(message.body()),
            b'Z' => self.status = Fields::new(message.body()).u8()?,
            b'E' => {
                self.statements.forget();
                let error = ServerError::parse(message.body());
                if error.is_fatal() {
                    return Err(error.into());
                }
            }
            _ => {}
        }
        Ok(message)
    }

    /// Takes the body of a `ParameterStatus` that was read past `next`.
    pub fn note_parameter(&mut self, body: &[u8]) {
        let mut fields = Fields::new(body);
        let (Ok(name), Ok(value)) = (fields.str(), fields.str()) else {
            return;
        };
        match self.parameters.iter_mut().find(|known| known.0 == name) {
            Some(known) => value.clone_into(&mut known.1),
            None => self.parameters.push((name.to_owned(), value.to_owned())),
        }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let found = self
            .parameters
            .iter()
            .find(|known| known.0.eq_ignore_ascii_case(name));
        found.map(|known| known.1.as_str())
    }

    /// As the server announced it.
    pub fn major_version(&self) -> Option<u32> {
        let version = self.parameter("server_version")?;
        version
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }

    pub fn process_id(&self) -> Option<i32> {
        self.canceller.process_id()
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Whether nothing is pending and the server has not hung up, as it does when it restarts.
    pub fn is_usable(&self) -> bool {
        self.status == b'I'
            && self.link.input.is_empty()
            && self.link.output.is_empty()
            && self.link.io.is_quiet()
    }

    /// Whether the peer is the backend itself. A pooler makes up the process id that it announces.
    pub async fn is_direct(&mut self) -> Result<bool, Error> {
        Ok(self.backend_id().await? == self.process_id())
    }

    async fn backend_id(&mut self) -> Result<Option<i32>, Error> {
        let rows = self.run("select pg_catalog.pg_backend_pid()", &[]).await?;
        Ok(rows.text(0, 0).and_then(|id| id.parse().ok()))
    }
}

/// Whether `target` lends a backend to one client after another between transactions.
pub async fn is_transaction_pooler(target: &Target) -> Result<bool, Error> {
    /// Enough for a pooler that takes its idle backends in turn to show a second one.
    const ROUNDS: usize = 3;

    let mut first = Connection::open(target, &[]).await?;
    if first.is_direct().await? {
        return Ok(false);
    }
    let mut second = Connection::open(target, &[]).await?;
    let backend = first.backend_id().await?;
    for _ in 0..ROUNDS {
        if second.backend_id().await? == backend || first.backend_id().await? != backend {
            return Ok(true);
        }
    }
    Ok(target.looks_like_transaction_pooler())
}
