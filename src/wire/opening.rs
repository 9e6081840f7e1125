//! The first packet of a connection, after TLS is settled: a startup message or a cancel request.

use bytes::{BufMut, BytesMut};

use super::login::Rejection;
use super::registry::Key;
use crate::pipeline::relay::Client;
use crate::upstream::frames::{self, Fields, FrameError};

/// Postgres's own limit.
const MAX_PACKET_BYTES: usize = 10_000;
const CANCEL_REQUEST: (u16, u16) = (1234, 5678);
const MAJOR_VERSION: u16 = 3;
const NEWEST_MINOR_VERSION: u16 = 2;

pub enum Opening {
    Cancel(Key),
    Startup(Startup),
}

#[derive(Default)]
pub struct Startup {
    pub minor_version: u16,
    pub user: String,
    /// What follows a dot in the user name.
    pub run: Option<String>,
    /// The client wants to speak MCP once it is logged in.
    pub mcp: bool,
    /// Run-time settings, `options` among them, in the order sent.
    pub settings: Vec<(String, String)>,
    unknown_extensions: Vec<String>,
}

impl Opening {
    pub async fn read(client: &mut Client) -> Result<Self, Rejection> {
        fill_to(client, 4).await?;
        let length = Fields::new(&client.input).u32()? as usize;
        if !(8..=MAX_PACKET_BYTES).contains(&length) {
            return Err(Rejection::protocol("invalid length of startup packet"));
        }
        fill_to(client, length).await?;
        let packet = client.input.split_to(length);
        let mut fields = Fields::new(&packet[4..]);
        match (fields.u16()?, fields.u16()?) {
            CANCEL_REQUEST => Ok(Self::Cancel(Key {
                process_id: fields.i32()?,
                secret: fields.rest().into(),
            })),
            (MAJOR_VERSION, minor) => {
                let mut startup = Startup::parse(minor, fields)?;
                startup.negotiate(&mut client.output);
                Ok(Self::Startup(startup))
            }
            (major, minor) => Err(Rejection::new(
                "0A000",
                format!(
                    "unsupported frontend protocol {major}.{minor}: Basalt supports 3.0 to 3.2"
                ),
            )),
        }
    }
}

impl Startup {
    fn parse(minor_version: u16, mut fields: Fields<'_>) -> Result<Self, Rejection> {
        let mut startup = Self {
            minor_version,
            ..Self::default()
        };
        loop {
            let name = fields.str()?;
            if name.is_empty() {
                break;
            }
            match (name, fields.str()?) {
                ("user", user) => {
                    let (user, run) = user
                        .split_once('.')
                        .map_or((user, None), |(user, run)| (user, Some(run)));
                    (startup.user, startup.run) = (user.to_owned(), run.map(str::to_owned));
                }
                // An agent has one database, and libpq makes a name up when it is given none.
                ("database", _) | ("replication", "false" | "off" | "no" | "0") => {}
                ("replication", _) => {
                    return Err(Rejection::new(
                        "0A000",
                        "Basalt does not relay replication connections",
                    ));
                }
                ("basalt.protocol", "mcp") => startup.mcp = true,
                _ if name.starts_with("_pq_.") => startup.unknown_extensions.push(name.to_owned()),
                (_, value) => startup.settings.push((name.to_owned(), value.to_owned())),
            }
        }
        if startup.user.is_empty() {
            return Err(Rejection::new(
                "28000",
                "no user name in the startup packet: log in with the agent's name",
            ));
        }
        Ok(startup)
    }

    /// Tells a client that asked for more than we speak what it gets instead.
    fn negotiate(&mut self, out: &mut BytesMut) {
        if self.minor_version <= NEWEST_MINOR_VERSION && self.unknown_extensions.is_empty() {
            return;
        }
        self.minor_version = self.minor_version.min(NEWEST_MINOR_VERSION);
        frames::put(out, b'v', |out| {
            out.put_u16(MAJOR_VERSION);
            out.put_u16(self.minor_version);
            out.put_uint(self.unknown_extensions.len() as u64, 4);
            for name in &self.unknown_extensions {
                out.put_slice(name.as_bytes());
                out.put_u8(0);
            }
        });
    }
}

async fn fill_to(client: &mut Client, bytes: usize) -> Result<(), Rejection> {
    while client.input.len() < bytes {
        if !matches!(client.fill().await, Ok(1..)) {
            return Err(Rejection::Gone);
        }
    }
    Ok(())
}

impl From<FrameError> for Rejection {
    fn from(_: FrameError) -> Self {
        Self::protocol("malformed login message, or text in it that is not UTF-8")
    }
}
