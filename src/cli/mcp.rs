//! `basalt mcp`

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use secrecy::ExposeSecret;

use super::{AgentChoice, load_config};
use crate::config::{ADMIN_URL_VARIABLE, AgentConfig, Config, DEFAULT_ORIGIN, OperatedBy};
use crate::mcp::{self, BridgeTarget};
use crate::pipeline::status::Caller;
use crate::upstream::Target;

/// The agent's proxy URL, for a process that cannot read the engine's files.
const URL_VARIABLE: &str = "BASALT_URL";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: AgentChoice,
    /// Only read, straight from a database with no guard and no engine
    #[arg(long, conflicts_with = "agent")]
    read_only: bool,
    /// What `basalt url` prints, in place of the configuration (or set `BASALT_URL`).
    /// With --read-only, the database's URL (or set `DATABASE_URL`, or PG*)
    #[arg(long, conflicts_with = "agent")]
    url: Option<String>,
    /// With --read-only: functions to allow although the rules would refuse them
    #[arg(
        long,
        value_name = "FUNCTIONS",
        value_delimiter = ',',
        requires = "read_only"
    )]
    allow_function: Vec<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    if args.read_only {
        mcp::read_only::serve(args.url, args.allow_function).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let agent = args.choice.agent.as_deref();
    let from_environment = || env::var(URL_VARIABLE).ok().filter(|url| !url.is_empty());
    let mut target = if let Some(url) = args.url.or_else(from_environment) {
        let target = from_url(&url)?;
        anyhow::ensure!(
            agent.is_none_or(|agent| agent == target.agent_name),
            "{URL_VARIABLE} is the login of another agent, {}",
            target.agent_name
        );
        target
    } else {
        let config = load_config()?;
        from_config(&config, config.agent(agent)?)?
    };
    target.caller.sees_admin_url = env::var_os(ADMIN_URL_VARIABLE).is_some_and(|it| !it.is_empty());
    mcp::bridge(target).await?;
    Ok(ExitCode::SUCCESS)
}

pub fn from_config(config: &Config, agent: &AgentConfig) -> Result<BridgeTarget> {
    Ok(BridgeTarget {
        agent_name: agent.name.clone(),
        origin: config.origin(),
        proxy: Target::parse(config.local_login(agent).url().expose_secret())?,
        caller: Caller {
            sees_admin_url: false,
            sees_database_password: true,
            operated_by: agent.operated_by,
        },
    })
}

fn from_url(url: &str) -> Result<BridgeTarget> {
    let proxy = Target::parse(url).context("cannot use the agent's proxy URL")?;
    // A URL keeps the database password from this process only if the files are out of its reach.
    let config = load_config().ok();
    let on_disk = config.as_ref().and_then(|it| it.agents.get(proxy.user()));
    Ok(BridgeTarget {
        agent_name: proxy.user().to_owned(),
        origin: config
            .as_ref()
            .map_or_else(|| DEFAULT_ORIGIN.to_owned(), Config::origin),
        caller: Caller {
            sees_admin_url: false,
            sees_database_password: on_disk.is_some(),
            operated_by: on_disk.map_or(OperatedBy::Person, |agent| agent.operated_by),
        },
        proxy,
    })
}
