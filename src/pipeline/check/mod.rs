//! Puts an agent's statements through the rules, against a catalogue that follows the database.

mod parser;
mod row_security;
mod verdicts;
mod watch;

use std::sync::Arc;

use tokio::sync::Mutex;

pub use self::verdicts::{Verdicts, may_change_with_catalog};
pub use self::watch::settle;
use self::watch::{Age, Watch};
use super::Agent;
use crate::problem::{Cause, Channel, Notice, Problem};
use crate::rules::{Catalog, Mode, Refused, Script, SearchPath, Statement, Verdict};

/// Tokens take up to 60 times the room of their text, so longer strings are checked one at a time.
const LONG_SQL_BYTES: usize = 64 << 10;
static LONG_SQL: Mutex<()> = Mutex::const_new(());

#[derive(Default)]
pub struct Checker {
    watch: Arc<Watch>,
    row_security: row_security::Probes,
}

impl Checker {
    /// Checks every statement of a string before any runs. With a cached verdict it never waits.
    pub async fn check(
        &self,
        agent: &Agent,
        sql: &str,
        mode: Mode,
        path: &SearchPath,
    ) -> Result<Vec<Statement>, Box<Refused>> {
        let _turn = if sql.len() > LONG_SQL_BYTES {
            // A database that does not answer must not keep the turn from other agents.
            self.watch.view(&agent.guard, Age::Recent).await?;
            Some(LONG_SQL.lock().await)
        } else {
            None
        };
        let script = Script::scan(sql, mode)?;
        let mut view = self.watch.view(&agent.guard, Age::Recent).await?;
        let mut outcome = view.verdicts.check(&script, mode, path).await;
        // A resume, a grant or a new table works at once, without waiting for the next poll.
        if view.paused || may_change_with_catalog(&outcome) {
            view = self.watch.view(&agent.guard, Age::Now).await?;
            outcome = view.verdicts.check(&script, mode, path).await;
        }
        let statements = outcome?;
        match statements
            .iter()
            .find(|statement| view.paused && statement.verdict.touches_data())
        {
            None => Ok(statements),
            Some(stopped) => Err(Box::new(Refused {
                problem: Cause::Paused.into(),
                op: stopped.verdict.op(),
                intent: stopped.intent().map(str::to_owned),
            })),
        }
    }

    /// Whether a statement checked earlier may run again as it is. If not, check it once more.
    pub fn is_current(&self, verdict: &Verdict, path: &SearchPath) -> bool {
        self.watch.peek(|view| {
            verdict.rests_on(view.verdicts.catalog.generation, path)
                && !verdict.needs_fresh_catalog()
                && !(view.paused && verdict.touches_data())
        }) == Some(true)
    }

    /// Refuses a paused agent.
    pub async fn admit(&self, agent: &Agent) -> Result<(), Problem> {
        for age in [Age::Recent, Age::Now] {
            if !self.watch.view(&agent.guard, age).await?.paused {
                return Ok(());
            }
        }
        Err(Cause::Paused.into())
    }

    /// For a rewritten statement that Postgres refused: whether the schema has changed since it was
    /// checked, so that checking it again could help.
    pub async fn is_outdated(&self, agent: &Agent, verdict: &Verdict) -> Result<bool, Problem> {
        Ok(self.current_catalog(agent).await?.generation != verdict.generation())
    }

    /// The catalogue as it is now, for one round trip.
    pub async fn current_catalog(&self, agent: &Agent) -> Result<Arc<Catalog>, Problem> {
        Ok(self
            .watch
            .view(&agent.guard, Age::Now)
            .await?
            .verdicts
            .catalog
            .clone())
    }

    /// The catalogue that statements are judged by, which in a large schema may be seconds behind.
    pub async fn recent_catalog(&self, agent: &Agent) -> Result<Arc<Catalog>, Problem> {
        let view = self.watch.view(&agent.guard, Age::Recent).await?;
        Ok(view.verdicts.catalog.clone())
    }

    /// For a statement that read or changed no row: a warning for each of its tables whose rows
    /// are all hidden by row-level security.
    pub async fn rls_warnings(
        &self,
        agent: &Agent,
        verdict: &Verdict,
        channel: Channel,
    ) -> Vec<Notice> {
        self.row_security.warnings(agent, verdict, channel).await
    }
}
