//! Runs: the unit that a person reviews and undoes.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::delivery::{self, deliver};
use super::entry::{self, Kind};
use super::spool::Position;
use super::versions::{BATCH_WEIGHT, Versions};
use crate::guard::ledger::{self as guard, Batch, RunStart};
use crate::pipeline::status::GuardState;
use crate::pipeline::{Agent, argument};
use crate::problem::{Cause, Channel, Fact, Facts, Notice, Problem, Result, Warning};

/// Runs that tool calls name, kept between calls so that naming one costs no round trip.
const REMEMBERED_RUNS: usize = 1024;

pub struct Run {
    pub id: Uuid,
    /// Until the run has a record, it is not worth one of its own.
    unrecorded: Mutex<Option<RunStart>>,
    pub(super) versions: Mutex<Versions>,
}

pub(super) struct Runs {
    /// One `Run` an id, or its reads would be split between several.
    by_id: Mutex<Living<Uuid>>,
    by_intent: Mutex<Living<String>>,
    remembered: Cache<Uuid, Arc<Run>>,
    none: Arc<Run>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StartRun {
    pub intent: String,
    pub task_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunStarted {
    #[serde(flatten)]
    pub run: RunStart,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Notice>,
}

/// Records the run at once, so that any engine or a direct connection can join it.
pub async fn start_run(agent: &Agent, args: StartRun) -> Result<RunStarted> {
    let intent = argument::intent(&args.intent).map_err(|problem| match problem.cause() {
        Cause::IntentRequired => Problem::invalid("intent is empty"),
        _ => problem,
    })?;
    let task = args.task_id.map(|id| argument::id("taskId", &id));
    let start = new_start(Some(intent), task.transpose()?);
    let upgradable = agent.ready().await? == GuardState::UpgradeAvailable;
    let json = serde_json::to_string(&start).map_err(Problem::internal)?;
    let mut batch = Batch::default();
    batch.runs.push(&json);
    guard::record(&agent.guard, None, &batch).await?;
    agent.ledger.runs.remember(start.run_id, 0);
    Ok(RunStarted {
        run: start,
        warnings: Vec::from_iter(upgradable.then(|| {
            Warning::GuardUpgradeAvailable.notice(&Facts::default(), &agent.audience(Channel::Tool))
        })),
    })
}

/// A run that reaches the ledger with its first record.
pub fn open_run(agent: &Agent, intent: Option<&str>) -> Arc<Run> {
    let start = new_start(intent, None);
    let mut by_id = agent.ledger.runs.by_id.lock();
    by_id.get_or_insert(start.run_id, || Run::new(start.run_id, Some(start), 0))
}

/// The run of all connections that are open together with this intent, so that a pool is one run.
pub fn shared_run(agent: &Agent, intent: &str) -> Arc<Run> {
    let mut by_intent = agent.ledger.runs.by_intent.lock();
    by_intent.get_or_insert(intent.to_owned(), || open_run(agent, Some(intent)))
}

/// For a read that names no run. It is recorded, but no write can be checked against it.
pub fn no_run(agent: &Agent) -> Arc<Run> {
    Arc::clone(&agent.ledger.runs.none)
}

pub async fn join_run(agent: &Agent, id: Uuid) -> Result<Arc<Run>> {
    let runs = &agent.ledger.runs;
    if let Some(run) = runs
        .remembered
        .get(&id)
        .or_else(|| runs.by_id.lock().get(&id))
    {
        return Ok(run);
    }
    deliver(agent).await?;
    let backlog = guard::run_backlog(&agent.guard, id, BATCH_WEIGHT).await?;
    Ok(runs.remember(id, backlog.ok_or_else(|| no_such_run(id))?))
}

pub(super) fn no_such_run(id: Uuid) -> Problem {
    Problem::new(Cause::RunNotFound).with(Fact::Run, id)
}

fn new_start(intent: Option<&str>, task_id: Option<Uuid>) -> RunStart {
    RunStart {
        run_id: Uuid::now_v7(),
        task_id: task_id.unwrap_or_else(Uuid::now_v7),
        intent: intent.map(|intent| entry::storable(intent).into_owned()),
        started_at: Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(),
    }
}

impl Run {
    fn new(id: Uuid, unrecorded: Option<RunStart>, backlog: usize) -> Arc<Self> {
        Arc::new(Self {
            id,
            unrecorded: Mutex::new(unrecorded),
            versions: Mutex::new(Versions::with_backlog(backlog)),
        })
    }

    /// Spools `lines` of this run, and the run itself if they are its first.
    pub(super) async fn keep(&self, agent: &Agent, mut lines: Vec<u8>) -> Result<Position> {
        let first = self.unrecorded.lock().clone();
        if let Some(start) = &first {
            entry::write(&mut lines, Kind::RunStart, self.id, start, b"");
        }
        if lines.is_empty() {
            return Ok(0);
        }
        let position = delivery::keep(agent, &lines).await?;
        if first.is_some() {
            *self.unrecorded.lock() = None;
        }
        Ok(position)
    }
}

impl Runs {
    fn remember(&self, id: Uuid, backlog: usize) -> Arc<Run> {
        let run = self
            .by_id
            .lock()
            .get_or_insert(id, || Run::new(id, None, backlog));
        self.remembered.insert(id, Arc::clone(&run));
        run
    }
}

impl Default for Runs {
    fn default() -> Self {
        Self {
            by_id: Mutex::new(Living::new()),
            by_intent: Mutex::new(Living::new()),
            remembered: Cache::new(REMEMBERED_RUNS),
            none: Run::new(Uuid::nil(), None, 0),
        }
    }
}

/// The runs that somebody still holds.
struct Living<K>(HashMap<K, Weak<Run>>);

impl<K: Hash + Eq> Living<K> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn get(&self, key: &K) -> Option<Arc<Run>> {
        self.0.get(key)?.upgrade()
    }

    fn get_or_insert(&mut self, key: K, make: impl FnOnce() -> Arc<Run>) -> Arc<Run> {
        self.get(&key).unwrap_or_else(|| {
            // Sweeping only when the map would grow keeps the cost of an insertion constant.
            if self.0.len() == self.0.capacity() {
                self.0.retain(|_, run| run.strong_count() > 0);
                self.0.reserve(self.0.len());
            }
            let run = make();
            self.0.insert(key, Arc::downgrade(&run));
            run
        })
    }
}
