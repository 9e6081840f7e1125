//! Whole answers, for statements whose results are small.

use bytes::BytesMut;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_postgres::types::Type;

use super::frames::{self, Column, Fields};
use super::{Connection, Error, Message, Param, ServerError, send};

/// What one statement returned.
#[derive(Debug, Default)]
pub struct Rows {
    /// Empty unless the statement was described.
    pub columns: Vec<Column>,
    pub data: Vec<Message>,
    /// Such as `UPDATE 3`.
    pub tag: String,
    description: Option<Message>,
    bytes: usize,
}

impl Rows {
    /// The description, rows and tag as they were sent.
    pub fn to_frames(&self) -> BytesMut {
        let mut out = BytesMut::new();
        for message in self.description.iter().chain(&self.data) {
            out.extend_from_slice(&message.raw);
        }
        frames::put(&mut out, b'C', |out| frames::put_cstr(out, &self.tag));
        out
    }

    pub fn text(&self, row: usize, column: usize) -> Option<&str> {
        let value = frames::row(self.data.get(row)?.body())
            .ok()?
            .nth(column)??;
        str::from_utf8(value).ok()
    }

    /// The first column of the first row: JSON, booleans and integers as such, any other type as a
    /// string, and nothing as null.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let type_oid = self.columns.first().map_or(0, |column| column.type_oid);
        let decoded = match (Type::from_oid(type_oid), self.text(0, 0)) {
            (Some(Type::VOID), _) | (_, None) => serde_json::from_str("null"),
            (Some(Type::BOOL), Some(text)) => T::deserialize(Value::Bool(text == "t")),
            (
                Some(Type::JSON | Type::JSONB | Type::INT2 | Type::INT4 | Type::INT8 | Type::OID),
                Some(text),
            ) => serde_json::from_str(text),
            (_, Some(text)) => T::deserialize(Value::from(text)),
        };
        decoded.map_err(|error| Error::Shape(std::any::type_name::<T>(), error))
    }
}

/// All that came before one `ReadyForQuery`.
#[derive(Debug, Default)]
pub struct Replies {
    /// One for each statement that finished.
    pub results: Vec<Rows>,
    /// Of the last statement that was described before it was bound.
    pub parameter_types: Vec<u32>,
    pub notices: Vec<ServerError>,
    pub error: Option<ServerError>,
    pub status: u8,
}

impl Replies {
    pub fn into_results(self) -> Result<Vec<Rows>, Error> {
        self.error
            .map_or(Ok(self.results), |error| Err(error.into()))
    }
}

impl Connection {
    /// Sends what is queued and reads up to the next `ReadyForQuery`.
    pub async fn replies(&mut self) -> Result<Replies, Error> {
        self.replies_within(usize::MAX).await
    }

    /// As `replies`, but a statement whose rows come to more than `max_bytes` keeps none of them.
    pub async fn replies_within(&mut self, max_bytes: usize) -> Result<Replies, Error> {
        self.status = Self::BUSY;
        let mut replies = Replies::default();
        let mut current = Rows::default();
        loop {
            let message = self.next().await?;
            match message.tag {
                b'T' => {
                    current.columns = frames::columns(message.body())?;
                    current.description = Some(message);
                }
                b'D' => {
                    current.bytes += message.raw.len();
                    current.data.push(message);
                    if current.bytes > max_bytes {
                        current.data.clear();
                        current.description = None;
                    }
                }
                b't' => replies.parameter_types = frames::parameter_types(message.body())?,
                b'C' => {
                    Fields::new(message.body())
                        .str()?
                        .clone_into(&mut current.tag);
                    replies.results.push(std::mem::take(&mut current));
                }
                b's' | b'I' => replies.results.push(std::mem::take(&mut current)),
                b'N' => replies.notices.push(ServerError::parse(message.body())),
                b'E' => replies.error = Some(ServerError::parse(message.body())),
                b'Z' => {
                    replies.status = self.status;
                    return Ok(replies);
                }
                _ => {}
            }
        }
    }

    /// Runs one statement in one round trip.
    pub async fn run(&mut self, sql: &str, params: &[Param]) -> Result<Rows, Error> {
        send::described(&mut self.link.output, sql, params);
        send::sync(&mut self.link.output);
        Ok(self
            .replies()
            .await?
            .into_results()?
            .pop()
            .unwrap_or_default())
    }

    /// Runs statements that are separated by semicolons, in one round trip.
    pub async fn batch(&mut self, sql: &str) -> Result<Vec<Rows>, Error> {
        send::query(&mut self.link.output, sql);
        self.replies().await?.into_results()
    }
}
