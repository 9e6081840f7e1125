//! `basalt status`

use std::process::ExitCode;

use anyhow::{Context, Result};
use console::style;
use futures_util::future::try_join_all;

use super::terminal::{self, Table, count, visible, visible_lines};
use super::{AgentChoice, load_config};
use crate::config::{AgentConfig, Config};
use crate::mcp;
use crate::pipeline::Engine;
use crate::pipeline::admin::is_person_login;
use crate::pipeline::status::{self, Enforcement, GuardState, SetupState, Status};
use crate::problem::{Report, Severity};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: AgentChoice,
    /// Print JSON: the `status` tool's result, or an array of them for several agents
    #[arg(long)]
    json: bool,
}

/// Fails when an agent is not ready, so that scripts and health checks can use it.
pub async fn run(args: Args) -> Result<ExitCode> {
    let config = load_config()?;
    let agents = match args.choice.agent.as_deref() {
        None if config.agents.len() > 1 => config.agents.values().collect(),
        name => vec![config.agent(name)?],
    };
    let statuses = try_join_all(agents.iter().map(|agent| ask(&config, agent))).await?;
    match (args.json, &statuses[..]) {
        (true, [only]) => terminal::print_json(only)?,
        (true, all) => terminal::print_json(&all)?,
        (false, all) => {
            let texts = all
                .iter()
                .zip(agents)
                .map(|(it, agent)| describe(it, agent, &config));
            println!("{}", texts.collect::<Vec<_>>().join("\n\n"));
        }
    }
    let ready = statuses.iter().all(|status| status.ready);
    Ok(if ready {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn ask(config: &Config, agent: &AgentConfig) -> Result<Status> {
    let target = super::mcp::from_config(config, agent)?;
    let why_not = if is_person_login(agent) {
        None
    } else {
        match mcp::ask_status(&target).await {
            Ok(json) => {
                return serde_json::from_str(&json)
                    .context("the engine is of another version of basalt; restart it");
            }
            Err(problem) => Some(problem),
        }
    };
    let engine = Engine::new(config.clone(), false);
    let agent = engine.agent(&agent.name).context("the agent is gone")?;
    Ok(status::from_here(&agent, &target.caller, why_not.as_ref()).await)
}

fn describe(status: &Status, agent: &AgentConfig, config: &Config) -> String {
    let verdict = if status.ready {
        style("ready").green()
    } else {
        style("not ready").red()
    };
    let mut lines = vec![format!("{} is {verdict}", style(&agent.name).bold())];
    let mut table = Table::without_headings();
    let mut row = |label: &str, text: &str| {
        table.row([
            format!("  {}", style(label).dim()),
            visible(text).into_owned(),
        ]);
    };
    let database = &agent.database;
    row(
        "Database",
        &format!("{} at {}", database.database(), database.address()),
    );
    row("Guard", &guard(status));
    let engine = match &status.engine.build {
        Some(build) => format!("{build} on {}", config.listen),
        None if is_person_login(agent) => "on the agent's own computer".to_owned(),
        None if status.engine.reachable => "refuses this agent's login".to_owned(),
        None => "not running".to_owned(),
    };
    row("Engine", &engine);
    row("Pages", status.pages.url.as_deref().unwrap_or("not served"));
    if !matches!(
        status.guard.state,
        GuardState::Unknown | GuardState::Missing
    ) {
        row("Keys", &count(status.passkeys.active, "active key"));
    }
    let enforcement = match status.enforcement {
        Enforcement::EngineAndGuard => "engine and guard",
        Enforcement::GuardOnly => "guard only, for an agent that can read this user's files",
    };
    row("Enforced by", enforcement);
    if let Some(code) = &status.setup.code {
        let state = match status.setup.state {
            SetupState::Pending => "waits to be run",
            SetupState::Expired => "has expired",
            SetupState::Done | SetupState::None => "was run",
        };
        row("Setup code", &format!("{} {state}", code.fingerprint));
    }
    lines.extend(table.lines());
    lines.extend(status.problems.iter().map(problem));
    lines.join("\n")
}

fn guard(status: &Status) -> String {
    let state = match status.guard.state {
        GuardState::Missing => return "not installed".to_owned(),
        GuardState::Unknown => return "unknown".to_owned(),
        GuardState::Ok => "up to date",
        GuardState::UpgradeAvailable => "can be upgraded",
        GuardState::Outdated => "too old for this basalt",
        GuardState::Newer => "newer than this basalt",
    };
    format!(
        "version {}, {state}",
        status.guard.installed.unwrap_or_default()
    )
}

fn problem(report: &Report) -> String {
    let label = match report.severity {
        Severity::Error => style("error").red(),
        Severity::Warning => style("warning").yellow(),
    };
    // The message repeats the lines that the person's text lists.
    let headline = match report.message.split_once(": ") {
        Some((general, _)) if report.person_message.lines().count() > 2 => general,
        _ => &report.message,
    };
    let mut lines = vec![format!(
        "\n{} {}: {}",
        label.bold(),
        report.code,
        visible(headline)
    )];
    let text = visible_lines(&report.person_message);
    lines.extend(text.lines().map(|line| format!("  {line}")));
    let commands = report
        .next_steps
        .iter()
        .filter_map(|it| it.command.as_deref());
    let unsaid =
        commands.filter(|command| !text.contains(command) && !command.starts_with("basalt status"));
    lines.extend(unsaid.map(|command| format!("  Run: {}", visible(command))));
    lines.join("\n")
}
