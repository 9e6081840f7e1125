//! Short ways to run SQL and to look at its result or its error.

use std::sync::Arc;

use parking_lot::Mutex;
use postgres::error::DbError;
use postgres::{Client, Config, GenericClient, NoTls, SimpleQueryMessage};
use serde_json::Value;

#[track_caller]
pub fn connect(url: &str) -> Client {
    connect_with_notices(url).0
}

pub fn try_connect(url: &str) -> Result<Client, postgres::Error> {
    Client::connect(url, NoTls)
}

#[track_caller]
pub fn connect_with_notices(url: &str) -> (Client, Notices) {
    let notices = Notices::default();
    let sink = notices.clone();
    let mut config: Config = url.parse().expect("a connection string");
    match config
        .notice_callback(move |notice| sink.0.lock().push(notice))
        .connect(NoTls)
    {
        Ok(client) => (client, notices),
        Err(error) => panic!("cannot connect to {url}: {error:?}"),
    }
}

/// The notices that a connection has received.
#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<Vec<DbError>>>);

impl Notices {
    /// Those since the last call.
    pub fn take(&self) -> Vec<DbError> {
        std::mem::take(&mut self.0.lock())
    }
}

/// SQL over the simple protocol, with values as Postgres prints them.
pub trait Sql: GenericClient {
    #[track_caller]
    fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// Each row as `a|b|NULL`.
    #[track_caller]
    fn rows(&mut self, sql: &str) -> Vec<String> {
        let messages = match self.simple_query(sql) {
            Ok(messages) => messages,
            Err(error) => panic!("{sql:.2000}\nfailed: {error:#?}"),
        };
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        rows.map(|row| {
            let cells: Vec<_> = (0..row.len())
                .map(|at| row.get(at).unwrap_or("NULL"))
                .collect();
            cells.join("|")
        })
        .collect()
    }

    /// The only row.
    #[track_caller]
    fn value(&mut self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql:.2000}\nshould give one row");
        rows.remove(0)
    }

    #[track_caller]
    fn json(&mut self, sql: &str) -> Value {
        let value = self.value(sql);
        serde_json::from_str(&value).unwrap_or_else(|_| panic!("{sql}\ngave no JSON: {value}"))
    }

    #[track_caller]
    fn fails(&mut self, sql: &str) -> Failure {
        match self.simple_query(sql) {
            Ok(_) => panic!("{sql:.2000}\nshould have failed"),
            Err(error) => error.into(),
        }
    }
}

impl<Connection: GenericClient> Sql for Connection {}

/// An error that the server, or the proxy, sent.
#[derive(Debug)]
pub struct Failure {
    pub sql_state: String,
    pub message: String,
    /// Parsed if it is JSON, a string if not, null if absent.
    pub detail: Value,
}

impl From<postgres::Error> for Failure {
    #[track_caller]
    fn from(error: postgres::Error) -> Self {
        let Some(error) = error.as_db_error() else {
            panic!("expected an error from the server, got {error:?}");
        };
        let parse = |detail: &str| serde_json::from_str(detail).unwrap_or_else(|_| detail.into());
        Self {
            sql_state: error.code().code().to_owned(),
            message: error.message().to_owned(),
            detail: error.detail().map_or(Value::Null, parse),
        }
    }
}
