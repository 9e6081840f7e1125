//! The one round trip of a write, and what to do when its answer is lost.

use super::{Call, params};
use crate::pipeline::holds::{self, Applied, Attempt, Effect, Hold, Source, Stamp, Statement};
use crate::pipeline::ledger::{self, Seen};
use crate::pipeline::metrics::Outcome;
use crate::pipeline::pool::Lease;
use crate::problem::{Cause, Fact, Problem, Result};
use crate::rules::{self, Mode};
use crate::upstream::{self, Connection, Replies, ServerError, send};

pub enum Sent {
    Applied(Applied),
    Held(Box<Hold>),
    Failed(ServerError),
}

/// Sends the write, and once more if it failed only because the schema had just changed.
pub async fn send_current(
    call: &Call<'_>,
    checked: &mut rules::Statement,
    source: Source,
) -> Result<Sent> {
    match send_write(call, checked, source).await? {
        Sent::Failed(error) if call.was_outdated(checked, &error).await? => {
            *checked = call.check(Mode::Write).await?;
            Box::pin(send_write(call, checked, source)).await
        }
        sent => Ok(sent),
    }
}

async fn send_write(call: &Call<'_>, checked: &rules::Statement, source: Source) -> Result<Sent> {
    let agent = call.agent;
    let versions = ledger::versions_for_write(agent, call.run, &Seen::default()).await?;
    let mut lease = agent.pool.shared().await?;
    let params = match params::bind(agent, &mut lease, checked, call.params).await {
        Ok(params) => params,
        Err(problem) => {
            lease.keep();
            return Err(problem);
        }
    };
    let write = Write {
        call,
        checked,
        source,
        stamp: Stamp {
            change_id: call.change_id,
            run_id: call.run.id,
            intent: call.intent.unwrap_or_default(),
            op: checked.verdict.op().as_str(),
            statement: &Statement {
                sql: call.sql.into(),
                params,
                answer_form: Vec::new(),
            },
            target: holds::target_of(checked),
            versions: &versions,
            alone: true,
        },
    };
    let Ok(replies) = write.exchange(&mut lease).await else {
        drop(lease);
        return Box::pin(write.settle()).await;
    };
    write.conclude(lease, replies).await
}

struct Write<'a> {
    call: &'a Call<'a>,
    checked: &'a rules::Statement,
    source: Source,
    stamp: Stamp<'a>,
}

impl Write<'_> {
    async fn exchange(&self, connection: &mut Connection) -> Result<Replies, upstream::Error> {
        connection
            .keep_statements_of(self.checked.verdict.generation())
            .await?;
        connection.send_kept(holds::STAMP_SQL, &self.stamp.params_from(self.source));
        // Not kept: its parameters would stay of the types that their columns had before a migration.
        send::described(
            &mut connection.link.output,
            self.checked.text(),
            &self.stamp.statement.params,
        );
        connection.send_kept(holds::ROWS_SQL, &[]);
        send::sync(&mut connection.link.output);
        connection.replies_within(holds::MAX_ANSWER_BYTES).await
    }

    async fn conclude(&self, mut lease: Lease, replies: Replies) -> Result<Sent> {
        let agent = self.call.agent;
        let answer = replies
            .results
            .get(1)
            .map(upstream::Rows::to_frames)
            .unwrap_or_default()
            .freeze();
        let effect = replies.notices.iter().find_map(Effect::from_notice);
        if let (Some(effect), Some(_)) = (effect, &replies.error) {
            let attempt = Attempt {
                change_id: self.stamp.change_id,
                run_id: self.stamp.run_id,
                intent: self.stamp.intent.to_owned(),
                statements: vec![self.stamp.statement.clone()],
                results_seen: false,
                rows_digest: 0,
                answer,
            };
            let hold = Box::pin(holds::hold_from(
                self.source,
                agent,
                &mut lease,
                effect,
                attempt,
            ))
            .await;
            lease.keep();
            return Ok(Sent::Held(hold?.into()));
        }
        lease.keep();
        let Some(error) = replies.error else {
            let rows = replies
                .results
                .get(2)
                .and_then(|shown| shown.text(0, 0)?.parse().ok());
            return Ok(self.applied(rows.unwrap_or(0), &answer));
        };
        Ok(match holds::held_before(&error) {
            Some(id) => Sent::Held(holds::load(agent, id).await?.into()),
            None => Sent::Failed(error),
        })
    }

    /// The connection was lost with the write under way, and the old backend may yet commit it. The
    /// ledger takes a change id once, so a second stamp waits for the first, and fails if it committed.
    async fn settle(&self) -> Result<Sent> {
        let (agent, change_id) = (self.call.agent, self.stamp.change_id);
        let unknown = || {
            Problem::new(Cause::OutcomeUnknown)
                .with(Fact::Change, change_id)
                .with(Fact::Run, self.stamp.run_id)
        };
        let mut lease = agent.pool.shared().await.map_err(|_| unknown())?;
        let replies = self.exchange(&mut lease).await.map_err(|_| unknown())?;
        let was_stamped = !replies.results.is_empty();
        if was_stamped
            || replies
                .error
                .as_ref()
                .and_then(holds::held_before)
                .is_some()
        {
            return self.conclude(lease, replies).await;
        }
        lease.keep();
        match agent.guard.rows_written_by(change_id).await {
            Ok(Some(rows)) => Ok(self.applied(rows, &[])),
            _ => Err(unknown()),
        }
    }

    fn applied(&self, rows: u64, replies: &[u8]) -> Sent {
        let Stamp {
            change_id,
            run_id,
            op,
            ..
        } = self.stamp;
        self.call.agent.metrics.count(Outcome::Write);
        self.call.agent.metrics.rows_written(rows);
        Sent::Applied(Applied::new(change_id, run_id, op, rows, replies))
    }
}
