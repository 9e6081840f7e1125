//! Runs statements, each in a read-only transaction that is rolled back, in one round trip.

use std::time::{Duration, Instant};

use bytes::BytesMut;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Source;
use super::failure::{Code, Failure};
use crate::upstream::{Message, Param, Pool, Rows, ServerError, ToParam, frames, send};

pub const CONNECTIONS: usize = 4;
pub const WAITING_CALLS: usize = 32;
/// Postgres keeps the deadline. If it has not answered this much later, the connection is given up.
const GRACE: Duration = Duration::from_secs(2);
/// Reading the catalogue is not the agent's query, so a short deadline for those does not bind it.
const CATALOG_DEADLINE: Duration = Duration::from_secs(30);

/// Names no session state, so a transaction pooler may stand in between.
const PREPARE: &str = "select pg_catalog.set_config('statement_timeout', $1, true), \
    pg_catalog.set_config('lock_timeout', $1, true), pg_catalog.set_config('bytea_output', 'hex', true), \
    pg_catalog.set_config('extra_float_digits', '3', true)";

pub struct Database {
    pub source: Source,
    pool: Pool,
    places: Semaphore,
}

impl Database {
    pub fn new(source: Source) -> Self {
        let pool = Pool::new(source.target.clone(), CONNECTIONS);
        Self {
            source,
            pool,
            places: Semaphore::new(CONNECTIONS + WAITING_CALLS),
        }
    }

    /// Runs one of our own queries, which gives a JSON value or nothing.
    pub async fn json<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: &[&dyn ToParam],
    ) -> Result<T, Failure> {
        let params: Vec<Param> = params.iter().map(ToParam::to_param).collect();
        let mut rows = Rows::default();
        let take = |message: Message| {
            match message.tag {
                b'T' => rows.columns = frames::columns(message.body())?,
                b'D' => rows.data.push(message),
                _ => {}
            }
            Ok(())
        };
        let deadline = self.source.query_timeout.max(CATALOG_DEADLINE);
        self.exchange(deadline, |out| send::described(out, sql, &params), take)
            .await?;
        Ok(rows.decode()?)
    }

    /// Sends the messages that `write` adds, and hands each of their replies to `take`.
    pub async fn exchange(
        &self,
        deadline: Duration,
        write: impl FnOnce(&mut BytesMut),
        mut take: impl FnMut(Message) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let _place = self.places.try_acquire().map_err(|_| {
            Failure::new(
                Code::ResourceLimit,
                format!("{WAITING_CALLS} calls are already waiting for a connection"),
            )
            .recovering("Wait for earlier calls to finish, then call again.")
        })?;
        let slot = self.pool.slot().await;
        let connected = timeout(self.source.connect_timeout, slot.connect(&[])).await;
        let mut lease = connected.map_err(|_| self.unanswered())??;

        let out = &mut lease.link.output;
        send::statement(out, "begin read only", &[]);
        send::statement(
            out,
            PREPARE,
            &[Param::text(deadline.as_millis().to_string())],
        );
        write(out);
        send::statement(out, "rollback", &[]);
        send::sync(out);

        let started = Instant::now();
        let replies = async {
            let (mut preamble, mut error) = (2, None);
            loop {
                let message = lease.next().await?;
                match message.tag {
                    b'Z' => return Ok::<_, Failure>(error),
                    b'E' => error = Some(ServerError::parse(message.body())),
                    b'C' if preamble > 0 => preamble -= 1,
                    _ if preamble == 0 => take(message)?,
                    _ => {}
                }
            }
        };
        let late = || {
            Failure::new(
                Code::QueryTimeout,
                format!(
                    "the statement ran past its deadline of {} ms",
                    deadline.as_millis()
                ),
            )
        };
        let error = timeout(deadline + GRACE, replies)
            .await
            .map_err(|_| late())??;
        lease.keep();
        match error {
            None => Ok(()),
            // A timeout and a cancel share their SQLSTATE, and the message may be in any language.
            Some(error) if error.code() == "57014" && started.elapsed() >= deadline => Err(late()),
            Some(error) => Err((&error).into()),
        }
    }

    fn unanswered(&self) -> Failure {
        let (address, limit) = (
            self.source.target.address(),
            self.source.connect_timeout.as_millis(),
        );
        Failure::new(
            Code::ConnectionFailed,
            format!("{address} did not answer within {limit} ms"),
        )
    }
}
