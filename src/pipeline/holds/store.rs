//! From a commit that the gate stopped to a stored hold. Nobody is asked to approve what cannot be
//! applied, so the way to apply it is tried first, in a transaction that always rolls back.

use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;

use super::apply::Rerun;
use super::saved::Saved;
use super::stamp::{Fingerprint, Source, with_search_path};
use super::{Hold, Statement};
use crate::guard::holds::{HoldStatus, Method};
use crate::pipeline::metrics::Outcome;
use crate::pipeline::{Agent, failure, values};
use crate::problem::{Cause, Code, Problem, Result};
use crate::upstream::{Connection, Json, Param, ServerError, ToParam, send};

const HELD: &str = "BS002";
/// How the gate ends a trial whose effect came out the same.
const REPEATED: &str = "BS010";

/// If a person has rejected this very write and the agent has not heard, that hold is the answer.
const STORE_SQL: &str = concat!(
    "select coalesce(
        (select earlier from basalt.find_hold(key) earlier where earlier ->> 'status' = 'REJECTED'),
        basalt.store_hold($1, $2, key, pg_catalog.jsonb_set($4, '{settings}', (
            select pg_catalog.jsonb_object_agg(name, pg_catalog.current_setting(name))
            from pg_catalog.unnest('{search_path,TimeZone,DateStyle,IntervalStyle}'::pg_catalog.text[]) name))))
    from (select ",
    with_search_path!("$3"),
    ") fingerprint (key)"
);

/// The rows that a transaction would change, sealed by the guard.
#[derive(Clone, Debug)]
pub struct Effect(Param);

impl Effect {
    pub fn from_notice(notice: &ServerError) -> Option<Self> {
        let is_effect = notice.code() == HELD && notice.message() == "basalt.effect";
        notice
            .detail()
            .filter(|_| is_effect)
            .map(|sealed| Self(Param::text(sealed)))
    }
}

/// A transaction that the gate stopped.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub change_id: Uuid,
    pub run_id: Uuid,
    pub intent: String,
    /// Its writes.
    pub statements: Vec<Statement>,
    /// The client may have acted on values that a second run would not give, such as new ids.
    pub results_seen: bool,
    /// A checksum of the rows that it has seen.
    pub rows_digest: u32,
    /// The replies that were kept from it.
    pub answer: Bytes,
}

impl Attempt {
    fn single_statement(&self) -> Option<&Statement> {
        match &self.statements[..] {
            [statement] if !self.results_seen => Some(statement),
            _ => None,
        }
    }

    fn fingerprint(&self, source: Source) -> String {
        let mut fingerprint = Fingerprint::new(source, &self.intent);
        for statement in &self.statements {
            fingerprint.add_statement(statement, &values::readable(&statement.params));
        }
        if self.results_seen {
            fingerprint.add(&self.rows_digest.to_be_bytes());
        }
        fingerprint.finish()
    }
}

/// `connection` is the idle one on which the attempt was made, so that its settings hold.
pub async fn hold(
    agent: &Agent,
    connection: &mut Connection,
    effect: Effect,
    attempt: Attempt,
) -> Result<Hold> {
    hold_from(Source::Wire, agent, connection, effect, attempt).await
}

pub async fn hold_from(
    source: Source,
    agent: &Agent,
    connection: &mut Connection,
    effect: Effect,
    attempt: Attempt,
) -> Result<Hold> {
    let (method, saved) = choose_method(agent, connection, &effect, &attempt).await?;
    let params = [
        effect.0,
        Param::text(<&str>::from(method)),
        Param::text(attempt.fingerprint(source)),
        Json(saved).to_param(),
    ];
    let hold: Hold = connection.run(STORE_SQL, &params).await?.decode()?;
    if hold.status == HoldStatus::Rejected {
        super::wait(agent, &hold, Duration::ZERO).await?;
    } else if !hold.again {
        agent.metrics.count(Outcome::Hold);
    }
    Ok(hold)
}

async fn choose_method(
    agent: &Agent,
    connection: &mut Connection,
    effect: &Effect,
    attempt: &Attempt,
) -> Result<(Method, Saved)> {
    // Under the session's own search path a statement can pass where it would not under the default.
    if let Some(statement) = attempt.single_statement()
        && let Ok(rerun) = Rerun::prepare(agent, statement.clone(), attempt.run_id).await
    {
        begin_trial(connection, effect);
        rerun.queue(
            &mut connection.link.output,
            attempt.change_id,
            &attempt.intent,
            &[],
        );
        if end_trial(connection).await?.is_none() {
            return Ok((Method::Rerun, Saved::to_rerun(statement)));
        }
    }
    begin_trial(connection, effect);
    send::statement(&mut connection.link.output, "call basalt.replay()", &[]);
    let Some(error) = end_trial(connection).await? else {
        return Ok((Method::Replay, Saved::to_replay(&attempt.answer)));
    };
    let problem = failure::problem(agent, &error).await;
    // What might pass on another try is told as it is.
    let is_passing = error.general_cause().is_some() || problem.code() != Code::SqlError;
    Err(if is_passing {
        problem
    } else {
        not_repeatable(&problem)
    })
}

fn not_repeatable(reason: &Problem) -> Problem {
    let reason = reason.message();
    Problem::new(Cause::NotRepeatable).saying(format!(
        "this write could not be applied as it would be shown: {reason}"
    ))
}

fn begin_trial(connection: &mut Connection, effect: &Effect) {
    send::statement(
        &mut connection.link.output,
        "select basalt.trial($1)",
        std::slice::from_ref(&effect.0),
    );
}

/// The error that spoilt the trial, if any did.
async fn end_trial(connection: &mut Connection) -> Result<Option<ServerError>> {
    send::sync(&mut connection.link.output);
    match connection.replies_within(0).await?.error {
        Some(error) => Ok(Some(error).filter(|error| error.code() != REPEATED)),
        None => Err(Problem::internal("the guard let a trial commit")),
    }
}
