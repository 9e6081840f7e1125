//! Whole answers, for statements whose results are small.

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
}

impl Rows {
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
        let mut replies = Replies::default();
        let mut current = Rows::default();
        loop {
            let message = self.next().await?;
            match message.tag {
                b'T' => current.columns = frames::columns(message.body())?,
                b'D' => current.data.push(message),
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
