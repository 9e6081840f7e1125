//! The contract's twelve tools, each one call into the pipeline.

use std::sync::Arc;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use strum::{EnumString, IntoStaticStr};

use super::{Answer, Listing, Tools};
use crate::pipeline::status::{self, Caller};
use crate::pipeline::{Agent, Engine, argument, describe, holds, ledger, statement, undo};
use crate::problem::{Audience, Cause, Channel, Problem, Result};

pub const LISTING: Listing = Listing {
    instructions: include_str!("instructions.txt"),
    tools_json: include_str!("tools.json"),
};

#[derive(Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Tool {
    RunStart,
    Describe,
    Query,
    Write,
    RunHistory,
    ListPending,
    PreviewRevert,
    RequestRevert,
    RevertPlan,
    ApplyRevertBatch,
    ListRuns,
    Status,
}

impl Tool {
    pub fn changes_rows(self) -> bool {
        matches!(
            self,
            Self::Write | Self::RequestRevert | Self::ApplyRevertBatch
        )
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoArguments {}

pub struct AgentTools {
    pub engine: Arc<Engine>,
    /// The agent as it was at login. Calls use its latest configuration.
    pub agent: Arc<Agent>,
    pub caller: Caller,
}

impl Tools for AgentTools {
    async fn call(&self, name: &str, arguments: &RawValue) -> Answer {
        let outcome = match (self.engine.agent(&self.agent.name), name.parse::<Tool>()) {
            (Some(agent), Ok(tool)) => {
                let started = Instant::now();
                let outcome = self.run(&agent, tool, arguments).await;
                agent.metrics.tool_call(tool.into(), started.elapsed());
                outcome
            }
            (None, _) => Err(Problem::new(Cause::CredentialRejected)
                .saying("the engine no longer serves this agent")),
            (_, Err(_)) => Err(Problem::invalid(
                "this engine has no such tool; it may be older than `basalt mcp`",
            )),
        };
        answer(outcome, &self.agent.audience(Channel::Tool))
    }

    fn crashed(&self) -> Answer {
        failure(
            &Problem::internal("a tool call panicked"),
            &self.agent.audience(Channel::Tool),
        )
    }
}

impl AgentTools {
    async fn run(&self, agent: &Agent, tool: Tool, arguments: &RawValue) -> Result<String> {
        if tool != Tool::Status {
            agent.ready().await?;
        }
        match tool {
            Tool::RunStart => encode(&ledger::start_run(agent, decode(arguments)?).await?),
            Tool::Describe => encode(&describe::describe(agent, decode(arguments)?).await?),
            Tool::Query => statement::query(agent, decode(arguments)?).await,
            Tool::Write => statement::write(agent, decode(arguments)?).await,
            Tool::RunHistory => encode(&ledger::run_history(agent, decode(arguments)?).await?),
            Tool::ListPending => encode(&holds::list(agent, decode(arguments)?).await?),
            Tool::PreviewRevert => encode(&undo::preview(agent, decode(arguments)?).await?),
            Tool::RequestRevert => encode(&undo::request(agent, decode(arguments)?).await?),
            Tool::RevertPlan => encode(&undo::plan(agent, decode(arguments)?).await?),
            Tool::ApplyRevertBatch => encode(&undo::apply_batch(agent, decode(arguments)?).await?),
            Tool::ListRuns => encode(&ledger::list_runs(agent, decode(arguments)?).await?),
            Tool::Status => {
                let NoArguments {} = decode(arguments)?;
                encode(&status::report(&self.engine, agent, &self.caller).await)
            }
        }
    }
}

pub fn decode<T: DeserializeOwned>(arguments: &RawValue) -> Result<T> {
    // Serde would fill a struct from an array, by position.
    if !arguments.get().starts_with('{') {
        return Err(Problem::invalid("arguments must be a JSON object"));
    }
    argument::parse(arguments.get())
}

pub fn encode(result: &impl Serialize) -> Result<String> {
    serde_json::to_string(result).map_err(Problem::internal)
}

pub fn answer(outcome: Result<String>, audience: &Audience<'_>) -> Answer {
    outcome.map_or_else(
        |problem| failure(&problem, audience),
        |json| Answer {
            json,
            is_error: false,
        },
    )
}

pub fn failure(problem: &Problem, audience: &Audience<'_>) -> Answer {
    let json =
        serde_json::to_string(&problem.body(audience)).expect("an error body has only string keys");
    Answer {
        json,
        is_error: true,
    }
}
