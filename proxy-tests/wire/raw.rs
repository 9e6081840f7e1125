//! A client that sends exactly the frames that a test lists, and shows what came back as text.

use std::fmt::{self, Display};
use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use serde_json::Value;
use url::Url;

const PATIENCE: Duration = Duration::from_mins(1);

pub struct Raw {
    socket: BufReader<TcpStream>,
    /// All that came between the startup message and the first `ReadyForQuery`.
    pub greeting: Replies,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub tag: u8,
    pub body: Vec<u8>,
}

/// Shown as, say, `1 2 T(id) D(7) C(SELECT 1) E(BS007) Z(I)`.
#[derive(Debug, Default)]
pub struct Replies(pub Vec<Reply>);

#[derive(Clone, Default)]
pub struct Frames(pub Vec<u8>);

impl Raw {
    #[track_caller]
    pub fn to(url: &str) -> Self {
        Self::with(url, &[])
    }

    #[track_caller]
    pub fn with(url: &str, parameters: &[(&str, &str)]) -> Self {
        Self::log_in(url, 0, parameters)
            .unwrap_or_else(|error| panic!("cannot log in: {}", error.field(b'M')))
    }

    pub fn unannounced(url: &str) -> Self {
        let socket =
            TcpStream::connect(("127.0.0.1", Url::parse(url).unwrap().port().unwrap())).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self {
            socket: BufReader::new(socket),
            greeting: Replies::default(),
        }
    }

    pub fn log_in(
        url: &str,
        minor_version: u8,
        parameters: &[(&str, &str)],
    ) -> Result<Self, Reply> {
        let mut raw = Self::unannounced(url);
        let url = Url::parse(url).unwrap();
        let mut startup = vec![0, 3, 0, minor_version];
        for (name, value) in [("user", url.username()), ("database", &url.path()[1..])]
            .iter()
            .chain(parameters)
        {
            startup.extend([cstr(name), cstr(value)].concat());
        }
        startup.push(0);
        raw.send_bytes(&counted(&startup));

        let password: Vec<u8> = percent_decode_str(url.password().unwrap_or_default()).collect();
        let mut scram = ScramSha256::new(&password, ChannelBinding::unsupported());
        loop {
            let reply = raw.next();
            match (reply.tag, reply.body.get(3)) {
                (b'E', _) => return Err(reply),
                (b'Z', _) => return Ok(raw),
                (b'R', Some(10)) => {
                    let first = [cstr(SCRAM_SHA_256), value(Some(scram.message()))].concat();
                    raw.send(&Frames::new().frame(b'p', &first));
                }
                (b'R', Some(11)) => {
                    scram.update(&reply.body[4..]).unwrap();
                    raw.send(&Frames::new().frame(b'p', scram.message()));
                }
                (b'R', Some(12)) => scram.finish(&reply.body[4..]).unwrap(),
                _ => raw.greeting.0.push(reply),
            }
        }
    }

    pub fn send(&mut self, frames: &Frames) {
        self.send_bytes(&frames.0);
    }

    /// A peer that has hung up is noticed by the next read.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).ok();
    }

    #[track_caller]
    pub fn next(&mut self) -> Reply {
        self.next_or_end().expect("the connection ended")
    }

    #[track_caller]
    pub fn next_or_end(&mut self) -> Option<Reply> {
        let mut header = [0; 5];
        if let Err(error) = self.socket.read_exact(&mut header) {
            assert_ne!(
                error.kind(),
                std::io::ErrorKind::WouldBlock,
                "no reply came"
            );
            return None;
        }
        let [tag, length @ ..] = header;
        let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
        self.socket.read_exact(&mut body).ok()?;
        Some(Reply { tag, body })
    }

    /// Up to and including the first reply with this tag.
    #[track_caller]
    pub fn until(&mut self, tag: u8) -> Replies {
        let mut replies = Replies::default();
        while replies.0.last().is_none_or(|reply| reply.tag != tag) {
            let Some(reply) = self.next_or_end() else {
                panic!("the connection ended after {replies:#}")
            };
            replies.0.push(reply);
        }
        replies
    }

    pub fn until_end(&mut self) -> Replies {
        Replies(std::iter::from_fn(|| self.next_or_end()).collect())
    }

    /// Says that nothing more will be sent.
    pub fn finish_sending(&mut self) {
        self.socket
            .get_ref()
            .shutdown(std::net::Shutdown::Write)
            .ok();
    }

    #[track_caller]
    pub fn ask(&mut self, frames: &Frames) -> Replies {
        self.send(frames);
        self.until(b'Z')
    }

    #[track_caller]
    pub fn query(&mut self, sql: &str) -> Replies {
        self.ask(&Frames::new().query(sql))
    }

    /// Returns when the request has been dealt with, as libpq's does.
    pub fn cancel(&self, url: &str) {
        send_cancel(url, &self.greeting.first(b'K').body);
    }
}

pub fn send_cancel(url: &str, key: &[u8]) {
    let mut other = Raw::unannounced(url);
    other.send_bytes(&counted(&[&80_877_102_u32.to_be_bytes(), key].concat()));
    other.until_end().are("");
}

impl Frames {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn frame(mut self, tag: u8, body: &[u8]) -> Self {
        self.0.push(tag);
        self.0.extend(counted(body));
        self
    }

    pub fn query(self, sql: &str) -> Self {
        self.frame(b'Q', &cstr(sql))
    }

    pub fn parse(self, name: &str, sql: &str) -> Self {
        self.frame(b'P', &[cstr(name), cstr(sql), vec![0, 0]].concat())
    }

    /// Text both ways.
    pub fn bind(self, portal: &str, statement: &str, params: &[&str]) -> Self {
        let params: Vec<_> = params.iter().map(|param| Some(param.as_bytes())).collect();
        self.bind_as(portal, statement, &[], &params, &[])
    }

    pub fn bind_as(
        self,
        portal: &str,
        statement: &str,
        formats: &[u16],
        params: &[Option<&[u8]>],
        results: &[u16],
    ) -> Self {
        let codes =
            |formats: &[u16]| list(formats.iter().map(|format| format.to_be_bytes().to_vec()));
        let params = list(params.iter().copied().map(value));
        self.frame(
            b'B',
            &[
                cstr(portal),
                cstr(statement),
                codes(formats),
                params,
                codes(results),
            ]
            .concat(),
        )
    }

    /// `target` is `b'S'` or `b'P'`.
    pub fn describe(self, target: u8, name: &str) -> Self {
        self.frame(b'D', &[vec![target], cstr(name)].concat())
    }

    pub fn close(self, target: u8, name: &str) -> Self {
        self.frame(b'C', &[vec![target], cstr(name)].concat())
    }

    pub fn execute(self, portal: &str, max_rows: u32) -> Self {
        self.frame(
            b'E',
            &[cstr(portal), max_rows.to_be_bytes().to_vec()].concat(),
        )
    }

    pub fn flush(self) -> Self {
        self.frame(b'H', &[])
    }

    pub fn sync(self) -> Self {
        self.frame(b'S', &[])
    }

    /// Parse, Bind and Execute, all unnamed.
    pub fn run(self, sql: &str, params: &[&str]) -> Self {
        self.parse("", sql).bind("", "", params).execute("", 0)
    }
}

impl Reply {
    /// Of an error or a notice. Empty if it is absent.
    pub fn field(&self, kind: u8) -> String {
        let field = self
            .body
            .split(|&byte| byte == 0)
            .find(|field| field.first() == Some(&kind));
        field
            .map(|field| String::from_utf8_lossy(&field[1..]).into_owned())
            .unwrap_or_default()
    }

    pub fn detail(&self) -> Value {
        serde_json::from_str(&self.field(b'D')).unwrap()
    }

    /// Of a `DataRow`.
    pub fn values(&self) -> Vec<Option<&[u8]>> {
        let mut rest = &self.body[2..];
        let next = || {
            let length = i32::from_be_bytes(rest.split_off(..4)?.try_into().unwrap());
            Some(
                usize::try_from(length)
                    .ok()
                    .map(|length| rest.split_off(..length).unwrap()),
            )
        };
        let values: Vec<_> = std::iter::from_fn(next).collect();
        assert_eq!(
            values.len(),
            usize::from(u16::from_be_bytes([self.body[0], self.body[1]]))
        );
        values
    }

    /// Of a `RowDescription`: each name, and its type and format.
    pub fn columns(&self) -> Vec<(String, &[u8])> {
        let mut rest = &self.body[2..];
        let next = || {
            let name = rest.split_off(..rest.iter().position(|&byte| byte == 0)?)?;
            Some((
                String::from_utf8_lossy(name).into_owned(),
                &rest.split_off(..19)?[7..],
            ))
        };
        std::iter::from_fn(next).collect()
    }
}

/// The alternate form adds types, formats, and the words and position of errors.
impl Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printable = |bytes: &[u8]| bytes.escape_ascii().to_string();
        let parts: Vec<String> = match self.tag {
            b'T' if f.alternate() => self
                .columns()
                .iter()
                .map(|(name, rest)| format!("{name}:{}", hex::encode(rest)))
                .collect(),
            b'T' => self.columns().into_iter().map(|(name, _)| name).collect(),
            b'D' => self
                .values()
                .into_iter()
                .map(|value| value.map_or("NULL".to_owned(), printable))
                .collect(),
            b'E' | b'N' if f.alternate() => b"CMP".map(|kind| self.field(kind)).into(),
            b'E' | b'N' => vec![self.field(b'C')],
            b't' if f.alternate() => vec![hex::encode(&self.body)],
            b'C' | b'Z' | b'S' => self
                .body
                .split(|&byte| byte == 0)
                .filter(|part| !part.is_empty())
                .map(printable)
                .collect(),
            _ => return write!(f, "{}", char::from(self.tag)),
        };
        write!(f, "{}({})", char::from(self.tag), parts.join(","))
    }
}

impl Replies {
    #[track_caller]
    pub fn first(&self, tag: u8) -> &Reply {
        let Some(found) = self.0.iter().find(|reply| reply.tag == tag) else {
            panic!("no {:?} in {self:#}", char::from(tag));
        };
        found
    }

    pub fn count(&self, tag: u8) -> usize {
        self.0.iter().filter(|reply| reply.tag == tag).count()
    }

    /// The first value of the first row.
    #[track_caller]
    pub fn value(&self) -> String {
        String::from_utf8(self.first(b'D').values()[0].unwrap().to_vec()).unwrap()
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.count(b'E'), 0, "{self:#}");
        self
    }

    #[track_caller]
    pub fn are(&self, expected: &str) -> &Self {
        assert_eq!(self.to_string(), expected, "\n  in full: {self:#}");
        self
    }
}

impl Display for Replies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, reply) in self.0.iter().enumerate() {
            f.write_str(if place == 0 { "" } else { " " })?;
            reply.fmt(f)?;
        }
        Ok(())
    }
}

pub fn counted(body: &[u8]) -> Vec<u8> {
    [&u32::try_from(body.len() + 4).unwrap().to_be_bytes(), body].concat()
}

fn cstr(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

fn value(bytes: Option<&[u8]>) -> Vec<u8> {
    let length = bytes.map_or(-1, |bytes| i32::try_from(bytes.len()).unwrap());
    [&length.to_be_bytes(), bytes.unwrap_or_default()].concat()
}

fn list(items: impl ExactSizeIterator<Item = Vec<u8>>) -> Vec<u8> {
    let count = u16::try_from(items.len()).unwrap().to_be_bytes().to_vec();
    std::iter::once(count)
        .chain(items)
        .collect::<Vec<_>>()
        .concat()
}
