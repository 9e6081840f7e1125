//! The admin's connection, and short transactions on it that give way to the application.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{StreamExt, stream};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, SimpleQueryMessage};

use crate::guard::install::{Installed, Release};
use crate::upstream::Target;

const OLDEST_POSTGRES: u32 = 14;
/// How long one step may be put off by the application's locks.
const PATIENCE: Duration = Duration::from_mins(1);
const RETRY_PAUSE: Duration = Duration::from_millis(400);
/// Steps in flight. The server still runs them one by one, but a far one costs no round trip each.
const PIPELINE_DEPTH: usize = 64;

/// While we wait for a lock, the application's writes queue behind us, so we wait only briefly.
pub const PRELUDE: &str = "set local search_path = pg_catalog, pg_temp;
set local lock_timeout = '100ms';
set local statement_timeout = 0;";

const FACTS: &str = "
    select pg_catalog.json_build_object(
      'version', pg_catalog.current_setting('server_version_num')::int / 10000,
      'encoding', pg_catalog.current_setting('server_encoding'),
      'readOnly', pg_catalog.current_setting('transaction_read_only')::boolean,
      'database', pg_catalog.current_database(),
      'user', current_user,
      'createsRoles', (select rolcreaterole or rolsuper from pg_catalog.pg_roles where rolname = current_user),
      'createsSchemas', pg_catalog.has_database_privilege(pg_catalog.current_database(), 'create'),
      'searchPath', pg_catalog.current_schemas(false),
      'ownSearchPath', (select source in ('user', 'database user', 'client')
                        from pg_catalog.pg_settings where name = 'search_path'),
      'schemaTaken', exists (select from pg_catalog.pg_namespace where nspname in ('basalt', 'basalt_guard')),
      'guard', (select pg_catalog.json_build_object(
                  'owner', pg_catalog.pg_get_userbyid(n.nspowner),
                  'mine', pg_catalog.pg_has_role(n.nspowner, 'usage'))
                from pg_catalog.pg_namespace n join pg_catalog.pg_class c on c.relnamespace = n.oid
                where n.nspname = 'basalt_guard' and c.relname = 'migrations'))";

/// Read from the tables, so that a guard whose functions are damaged can still be mended.
const INSTALLED: &str = "
    select pg_catalog.json_build_object(
      'version', pg_catalog.max(version),
      'lastBreaking', pg_catalog.max(version) filter (where breaking),
      'fingerprint', coalesce((select fingerprint from basalt_guard.loaded_functions), ''),
      'installId', (select id from basalt_guard.install))
    from basalt_guard.migrations";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(super) struct Facts {
    version: u32,
    encoding: String,
    read_only: bool,
    pub database: String,
    pub user: String,
    pub creates_roles: bool,
    creates_schemas: bool,
    pub search_path: Vec<String>,
    /// The admin has a search path that other roles do not get by default.
    pub own_search_path: bool,
    schema_taken: bool,
    guard: Option<GuardOwner>,
}

#[derive(Deserialize)]
struct GuardOwner {
    owner: String,
    mine: bool,
}

pub struct Session<'a> {
    client: &'a Client,
    pub target: &'a Target,
    pub(super) facts: Facts,
    /// The guard as it was when the session began.
    pub installed: Option<Installed>,
}

/// One transaction.
pub struct Step {
    /// The table that it locks, if it locks one of the application's.
    table: Option<String>,
    pub sql: String,
}

impl Step {
    pub(super) fn new(statements: &[String]) -> Self {
        let sql = statements.iter().map(|it| it.trim_end_matches(';'));
        Self {
            table: None,
            sql: sql.collect::<Vec<_>>().join(";\n"),
        }
    }

    pub(super) fn on(table: &str, sql: String) -> Self {
        Self {
            table: Some(table.to_owned()),
            sql,
        }
    }

    /// The step as a person would run it.
    pub fn script(&self) -> String {
        format!("begin;\n{PRELUDE}\n{};\ncommit;\n", self.sql)
    }
}

/// Another session was in the way, and the same statements may well succeed later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Contended(String);

impl<'a> Session<'a> {
    pub async fn open(client: &'a Client, target: &'a Target) -> Result<Self> {
        let facts: Facts = json(client, FACTS).await?;
        if facts.version < OLDEST_POSTGRES {
            bail!(
                "this is Postgres {}; the guard needs {OLDEST_POSTGRES} or later. \
                 `basalt mcp --read-only` needs no guard",
                facts.version
            );
        }
        if facts.read_only {
            bail!(
                "this connection is read-only, as on a replica. Use the primary, \
                 or `basalt mcp --read-only`, which installs nothing"
            );
        }
        let installed = match &facts.guard {
            Some(GuardOwner { mine: true, .. }) => Some(json(client, INSTALLED).await?),
            Some(GuardOwner { owner, .. }) => bail!(
                "the guard in this database belongs to {owner}. Connect as that role, or as a member of it"
            ),
            None => None,
        };
        Ok(Self {
            client,
            target,
            facts,
            installed,
        })
    }

    pub fn require_guard(&self) -> Result<&Installed> {
        self.installed.as_ref().with_context(|| {
            let database = &self.facts.database;
            format!("there is no guard in database {database}. `basalt init` installs it")
        })
    }

    /// The statements that install the guard or bring it up to this binary's.
    pub(super) fn install_sql(&self) -> Result<String> {
        let release = Release::shipped();
        let Some((installed, guard)) = self.installed.as_ref().zip(self.facts.guard.as_ref())
        else {
            return self.check_fit_for_guard().map(|()| release.script(0));
        };
        if installed.version > release.version() {
            bail!(
                "the guard is at version {}, and this basalt knows only up to {}. Use a newer basalt",
                installed.version,
                release.version()
            );
        }
        // Whoever runs an upgrade, all of the guard must keep one owner.
        Ok(format!(
            "set local role {};\n{}\nset local role {}",
            escape_identifier(&guard.owner),
            release.script(installed.version),
            escape_identifier(&self.facts.user),
        ))
    }

    fn check_fit_for_guard(&self) -> Result<()> {
        let Facts { database, user, .. } = &self.facts;
        if self.facts.encoding != "UTF8" {
            bail!(
                "database {database} is encoded in {}, and the ledger needs UTF8",
                self.facts.encoding
            );
        }
        if self.facts.schema_taken {
            bail!(
                "database {database} has a schema named basalt or basalt_guard that is not the \
                 guard's. Rename it first"
            );
        }
        if !self.facts.creates_schemas {
            bail!(
                "{user} may not create the guard's schemas. The database's owner can allow it: \
                 GRANT CREATE ON DATABASE {} TO {};",
                escape_identifier(database),
                escape_identifier(user)
            );
        }
        Ok(())
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, sql: &str) -> Result<T> {
        json(self.client, sql).await
    }

    pub(super) async fn execute(&self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).await.map_err(explain)
    }

    /// Runs `work` in a transaction, again if need be, and commits only if `keep` says so.
    pub(super) async fn transaction<T>(
        &self,
        keep: bool,
        work: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let begin = format!("begin isolation level read committed; {PRELUDE}");
            self.execute(&begin).await?;
            let outcome = work().await;
            let end = if keep && outcome.is_ok() {
                "commit"
            } else {
                "rollback"
            };
            let ended = self.execute(end).await;
            match outcome {
                Err(error) if error.is::<Contended>() && Instant::now() < deadline => {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome.and_then(|value| ended.map(|()| value)),
            }
        }
    }

    pub(super) async fn run(&self, step: &Step) -> Result<()> {
        self.transaction(true, async || self.execute(&step.sql).await)
            .await
    }

    /// Runs steps that do not depend on each other. Those that meet a lock are tried again last.
    /// `waiting` hears how many are done, and which table holds up the rest.
    pub(super) async fn run_all(
        &self,
        steps: &[Step],
        mut progress: impl FnMut(usize, Option<&str>),
    ) -> Result<()> {
        let mut left: Vec<&Step> = steps.iter().collect();
        let (mut done, mut last_success) = (0, Instant::now());
        loop {
            let mut put_off = Vec::new();
            let attempts = stream::iter(left).map(|step| self.attempt(step));
            let mut attempts = attempts.buffered(PIPELINE_DEPTH);
            while let Some((step, outcome)) = attempts.next().await {
                match outcome {
                    Ok(()) => (done, last_success) = (done + 1, Instant::now()),
                    Err(error) if error.is::<Contended>() => put_off.push(step),
                    Err(error) => {
                        let table = step.table.as_deref().unwrap_or("the guard");
                        return Err(error.context(format!("cannot change {table}")));
                    }
                }
                progress(done, None);
            }
            let Some(first) = put_off.first() else {
                return Ok(());
            };
            if last_success.elapsed() > PATIENCE {
                return Err(self.blocked(first).await);
            }
            progress(done, first.table.as_deref());
            tokio::time::sleep(RETRY_PAUSE).await;
            left = put_off;
        }
    }

    /// Several statements in one message are one transaction. A later commit makes it durable.
    async fn attempt<'s>(&self, step: &'s Step) -> (&'s Step, Result<()>) {
        let sql = format!("{PRELUDE} set local synchronous_commit = off; {}", step.sql);
        (step, self.execute(&sql).await)
    }

    async fn blocked(&self, step: &Step) -> anyhow::Error {
        let table = step.table.as_deref().unwrap_or("basalt_guard.agents");
        let holders = format!(
            "select pg_catalog.to_json(array(select distinct pid::text from pg_catalog.pg_locks
               where relation = pg_catalog.to_regclass({}) and granted and pid is not null))",
            escape_literal(table)
        );
        let holders: Vec<String> = self.json(&holders).await.unwrap_or_default();
        anyhow!(
            "{table} stayed locked for {} s (by Postgres process {}). Run the same command again \
             when that transaction has ended; it goes on from here",
            PATIENCE.as_secs(),
            holders.join(", ")
        )
    }
}

/// Reads JSON from the last row of a simple query, which leaves nothing behind in a pooler.
async fn json<T: DeserializeOwned>(client: &Client, sql: &str) -> Result<T> {
    let messages = client.simple_query(sql).await.map_err(explain)?;
    let text = messages.iter().rev().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    serde_json::from_str(text.unwrap_or("null")).context("the guard's answer has another shape")
}

fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    let Some(server) = error.as_db_error() else {
        return anyhow::Error::new(error).context("the admin's connection failed");
    };
    let text = match server.hint() {
        Some(hint) => format!("{}. {hint}", server.message()),
        None => server.message().to_owned(),
    };
    let contended = [
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::T_R_SERIALIZATION_FAILURE,
    ];
    // Two GRANTs on one object take no lock, and the later one fails with no code of its own.
    if contended.contains(server.code()) || text.starts_with("tuple concurrently") {
        return Contended(text).into();
    }
    anyhow!(text)
}
