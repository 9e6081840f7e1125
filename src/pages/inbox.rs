//! The calls of the inbox. Each needs a signed-in person.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use uuid::Uuid;

use super::Context;
use super::cells::with_text_cells;
use super::failure::{About, Reply};
use super::session::Person;
use crate::pipeline::ledger::{self, Bucket, Filter, ListRuns, Op, RunSummary};
use crate::pipeline::page::{Page, Paging};
use crate::pipeline::undo::{self, Scope};
use crate::pipeline::{holds, signing};
use crate::problem::Problem;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Below the idle timeout of common reverse proxies.
const LONG_POLL_TIME: Duration = Duration::from_secs(25);
const ITEMS_PER_PAGE: i64 = 30;
const ALL_BUT_READS: [Op; 5] = [Op::Insert, Op::Update, Op::Delete, Op::Revert, Op::Other];

pub fn routes() -> Router<Context> {
    Router::new()
        .route("/session", post(session))
        .route("/sign-out", post(sign_out))
        .route("/waiting", post(waiting))
        .route("/activity", post(activity))
        .route("/runs", post(runs))
        .route("/run", post(run))
        .route("/changes", post(changes))
        .route("/search", post(search))
        .route("/undo", post(prepare_undo))
}

async fn session(Person { session, .. }: Person) -> Json<Value> {
    let agents: Vec<&str> = session
        .agents
        .iter()
        .map(|agent| agent.name.as_str())
        .collect();
    Json(json!({ "agents": agents, "keyLabel": session.key_label }))
}

async fn sign_out(State(context): State<Context>, person: Person) -> Reply<()> {
    Ok(Json(
        signing::sign_out(&context.engine, &person.token).await?,
    ))
}

#[derive(Deserialize)]
struct Known {
    version: Option<String>,
}

/// Answers as soon as the list differs from the version that the page has.
async fn waiting(
    State(context): State<Context>,
    person: Person,
    Json(known): Json<Known>,
) -> Json<Value> {
    let deadline = Instant::now() + LONG_POLL_TIME;
    loop {
        let mut list = waiting_now(&person).await;
        let mut hasher = DefaultHasher::new();
        list.hash(&mut hasher);
        let version = format!("{:x}", hasher.finish());
        let keep_waiting = known.version.as_ref() == Some(&version) && Instant::now() < deadline;
        let pause = context
            .shutdown
            .run_until_cancelled(tokio::time::sleep(POLL_INTERVAL));
        if !keep_waiting || pause.await.is_none() {
            list["version"] = version.into();
            return Json(list);
        }
    }
}

/// One agent's database being down does not hide what waits for the others.
async fn waiting_now(person: &Person) -> Value {
    let agents = &person.session.agents;
    let (mut items, mut troubles) = (Vec::new(), Vec::new());
    for (agent, outcome) in agents
        .iter()
        .zip(join_all(agents.iter().map(|agent| holds::waiting(agent))).await)
    {
        match outcome {
            Ok(waiting) => items.extend(waiting.into_iter().map(|item| (agent, item))),
            Err(problem) => {
                troubles.push(json!({ "agent": agent.name, "message": problem.message() }));
            }
        }
    }
    items.sort_by_key(|(_, item)| Reverse(item.request.created_at));
    let items: Vec<Value> = items
        .into_iter()
        .map(|(agent, holds::Waiting { request, headline, intent, .. })| {
            json!({ "agent": agent.name, "url": request.link(agent), "request": request, "headline": headline, "intent": intent })
        })
        .collect();
    json!({ "items": items, "troubles": troubles })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Period {
    agent: String,
    since: Timestamp,
    bucket_seconds: i32,
}

async fn activity(person: Person, Json(period): Json<Period>) -> Reply<Vec<Bucket>> {
    let agent = person.agent(&period.agent)?;
    ledger::activity(agent, period.since, period.bucket_seconds)
        .await
        .map(Json)
        .about(agent)
}

#[derive(Deserialize)]
struct Runs {
    agent: String,
    cursor: Option<String>,
}

async fn runs(person: Person, Json(Runs { agent, cursor }): Json<Runs>) -> Reply<Page<RunSummary>> {
    let agent = person.agent(&agent)?;
    let listing = ListRuns {
        start_time: None,
        end_time: None,
        limit: Some(ITEMS_PER_PAGE),
        cursor,
        sort: None,
    };
    ledger::list_runs(agent, listing)
        .await
        .map(Json)
        .about(agent)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OneRun {
    agent: String,
    run_id: Uuid,
    #[serde(default)]
    with_reads: bool,
    cursor: Option<String>,
}

async fn run(person: Person, Json(run): Json<OneRun>) -> Reply<RunSummary> {
    let agent = person.agent(&run.agent)?;
    ledger::run(agent, run.run_id).await.map(Json).about(agent)
}

async fn changes(person: Person, Json(run): Json<OneRun>) -> Reply<Value> {
    let agent = person.agent(&run.agent)?;
    let ops = if run.with_reads {
        Vec::new()
    } else {
        ALL_BUT_READS.to_vec()
    };
    let filter = Filter {
        run_id: Some(run.run_id),
        ops,
        ..Filter::default()
    };
    let page = ledger::changes(agent, &filter, paging(run.cursor.as_deref())?)
        .await
        .about(agent)?;
    Ok(with_text_cells(&page)?)
}

#[derive(Deserialize)]
struct Search {
    table: String,
    key: String,
    cursor: Option<String>,
}

/// Change ids grow with time, so one cursor serves the ledgers of all agents.
async fn search(person: Person, Json(Search { table, key, cursor }): Json<Search>) -> Reply<Value> {
    let key = match key.as_str() {
        "" => None,
        columns if columns.starts_with('{') => Some(
            serde_json::from_str(columns)
                .map_err(|error| Problem::invalid(format!("the key is not valid JSON: {error}")))?,
        ),
        _ => Some(Value::String(key)),
    };
    let filter = Filter {
        table: Some(table),
        key,
        ops: ALL_BUT_READS.to_vec(),
        ..Filter::default()
    };
    let paging = paging(cursor.as_deref())?;
    let pages = try_join_all(
        person
            .session
            .agents
            .iter()
            .map(|agent| ledger::changes(agent, &filter, paging)),
    )
    .await?;
    Ok(with_text_cells(
        &paging.merge(pages, |change| change.change_id),
    )?)
}

fn paging(cursor: Option<&str>) -> Result<Paging, Problem> {
    Paging::new(Some(ITEMS_PER_PAGE), cursor, None)
}

#[derive(Deserialize)]
struct UndoTarget {
    agent: String,
    scope: ScopeKind,
    id: Uuid,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum ScopeKind {
    Change,
    Run,
    Task,
}

async fn prepare_undo(person: Person, Json(target): Json<UndoTarget>) -> Reply<Value> {
    let owner = person.agent(&target.agent)?;
    let mut agents = vec![owner.clone()];
    let scope = match target.scope {
        ScopeKind::Change => Scope::Change(target.id),
        ScopeKind::Run => Scope::Run(target.id),
        ScopeKind::Task => {
            agents.extend(
                person
                    .session
                    .agents
                    .iter()
                    .filter(|agent| agent.name != owner.name)
                    .cloned(),
            );
            Scope::Task(target.id)
        }
    };
    let prepared = undo::prepare(&agents, scope, "Requested from the inbox")
        .await
        .about(owner)?;
    Ok(Json(json!({ "url": prepared.url })))
}
