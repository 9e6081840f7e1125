//! `basalt init`

mod args;
mod hosts;
mod questions;
mod remote;
mod summary;

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use console::style;
use uuid::Uuid;

pub use self::args::Args;
pub use self::hosts::{mcp_configuration, shell_prefix};
pub use self::remote::issue_upgrade_code;
use super::admin_login::{self, Admin};
use super::terminal::{self, visible};
use super::{person, upkeep};
use crate::config::{AgentConfig, Config, DEFAULT_MAX_CONNECTIONS, Home, OperatedBy};
use crate::guard::Guard;
use crate::guard::install::Installed;
use crate::pipeline::admin::{Login, Plan, Request, Session, end_connections, new_password};
use crate::pipeline::{check, signing};
use crate::problem::{Cause, Problem};
use crate::upstream;

pub async fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load_with(&Home::locate()?, &args.settings())?;
    let named = args.agent.as_deref().and_then(|it| config.agents.get(it));
    let known = named.or_else(|| config.agent(args.agent.as_deref()).ok());
    if let Some(code) = &args.setup_code {
        remote::redeem(&args, &config, code).await?;
    } else if args.remote {
        remote::issue(&args, &config, known).await?;
    } else {
        set_up_here(&args, &config, known).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn set_up_here(args: &Args, config: &Config, known: Option<&AgentConfig>) -> Result<()> {
    if let Some(agent) = known.filter(|agent| agent.operated_by == OperatedBy::Agent) {
        bail!(
            "agent {} runs this computer, so the owner's connection string must not come here. \
             Add --remote to get a setup code, and add passkeys on your own computer",
            agent.name
        );
    }
    if args.only_enrols() && (known.is_some() || args.agent.is_none()) {
        let admin = admin_login::connect().await?;
        Session::open(&admin.client, &admin.target)
            .await?
            .require_guard()?;
        args.settings().save(&config.home)?;
        return enrol(args, config, &admin).await;
    }
    let name = match (&args.agent, known) {
        (Some(name), _) => name.clone(),
        (None, Some(only)) => only.name.clone(),
        (None, None) => questions::agent_name(config)?,
    };
    let admin = admin_login::connect().await?;
    let session = Session::open(&admin.client, &admin.target).await?;
    let login = Login::local(&session, &name, known, args.rotate_password).await?;
    let mut request = args.request();
    if !login.has_access() && request.write.is_empty() && request.read.is_empty() {
        questions::tables(&session, &name, &mut request).await?;
    }
    let job = Job {
        args,
        config,
        admin: &admin,
        session: &session,
        login: &login,
    };
    let is_done = job.carry_out(&request, None).await?;
    if is_done && args.rotate_password {
        end_old_connections(&admin, &name).await;
    }
    if is_done && known.is_none() {
        hosts::print_next_steps(&config.home, &name)?;
    }
    Ok(())
}

/// Whoever had the old password may still be logged in.
async fn end_old_connections(admin: &Admin, name: &str) {
    if let Err(error) = end_connections(&admin.target, name).await {
        terminal::warning(format_args!(
            "connections that used the old password stay open: {error}. If it has leaked, run: \
             basalt pause --agent {name}"
        ));
    }
}

/// One change to one agent, whether flags or a setup code asked for it.
struct Job<'a> {
    args: &'a Args,
    config: &'a Config,
    admin: &'a Admin,
    session: &'a Session<'a>,
    login: &'a Login,
}

impl Job<'_> {
    /// Gives false after a dry run.
    async fn carry_out(&self, request: &Request, setup_id: Option<Uuid>) -> Result<bool> {
        let Self { args, login, .. } = self;
        let agreed = args.yes && !args.dry_run;
        let mut plan = Plan::make(self.session, login, request, agreed).await?;
        if let Some(setup_id) = setup_id {
            plan.spend(setup_id);
        }
        summary::print(&plan, login, self.session, !agreed);
        if args.dry_run {
            print!("{}", plan.script());
            return Ok(false);
        }
        terminal::require_consent(args.yes, "Apply this?", setup_id.is_none())?;
        // This also shows that the home can be written before a password depends on it.
        args.settings().save(&self.config.home)?;
        let progress = upkeep::TableProgress::new(plan.table_step_count(), "Guarding tables");
        let install_id = plan
            .apply(|done, waiting| progress.show(done, waiting))
            .await?;
        drop(progress);
        let agent = self.agent_config(install_id);
        agent.save(&self.config.home)?;
        prove(&agent).await?;
        // An engine may be running, and the next command should find it up to date.
        if login.has_access() || !self.config.agents.is_empty() {
            check::settle().await;
        }
        terminal::success(format_args!(
            "Agent {} is set up",
            style(&agent.name).bold().for_stderr()
        ));
        let config = Config::load(&self.config.home)?;
        enrol(args, &config, self.admin).await?;
        Ok(true)
    }

    fn agent_config(&self, install_id: Uuid) -> AgentConfig {
        let known = self.config.agents.get(&self.login.agent);
        stored_agent(
            self.args,
            known,
            &self.login.agent,
            self.login.target.clone(),
            Some(install_id),
        )
    }
}

/// The agent's file as it will be, keeping what the flags do not name.
fn stored_agent(
    args: &Args,
    known: Option<&AgentConfig>,
    name: &str,
    database: upstream::Target,
    install_id: Option<Uuid>,
) -> AgentConfig {
    let kept_password = known.filter(|_| !args.rotate_password);
    let asked_connections = args.max_connections.map(|limit| limit.get().into());
    AgentConfig {
        name: name.to_owned(),
        database,
        proxy_password: kept_password.map_or_else(new_password, |it| it.proxy_password.clone()),
        max_connections: asked_connections
            .or(known.map(|known| known.max_connections))
            .unwrap_or(DEFAULT_MAX_CONNECTIONS),
        install_id,
        operated_by: OperatedBy::Person,
        setup: None,
    }
}

/// Logs in as the agent, which `pg_hba.conf` or a pooler may forbid where the admin gets in.
async fn prove(agent: &AgentConfig) -> Result<()> {
    let (name, target) = (&agent.name, &agent.database);
    let reached = Guard::new(agent)
        .call::<Installed>(Installed::QUERY, &[])
        .await;
    let installed = reached.map_err(|problem: Problem| {
        let cure = match problem.cause() {
            Cause::CredentialRejected => format!(
                "Let that login in (pg_hba.conf, or your pooler's list of users), or give it a new \
                 password: basalt init --agent {name} --rotate-password"
            ),
            _ => format!("`basalt status --agent {name}` checks again"),
        };
        let (user, address) = (target.user(), target.address());
        anyhow::anyhow!(
            "the agent is set up, but {user} cannot work on {address}: {}.\n{cure}",
            problem.message()
        )
    })?;
    ensure!(
        Some(installed.install_id) == agent.install_id,
        "the agent's login leads to another database than the admin's does"
    );
    let is_pooler = upstream::is_transaction_pooler(target).await;
    if is_pooler.context("cannot tell whether the address is a pooler's")? {
        terminal::warning(format_args!(
            "{} is a transaction pooler. MCP works through it, but drivers on the proxy port need \
             a session of their own. For them, run this again with the direct or session-mode address",
            visible(&target.address())
        ));
    }
    Ok(())
}

/// Holds and undos need a key, so a person with none is offered one.
async fn enrol(args: &Args, config: &Config, admin: &Admin) -> Result<()> {
    let (mut passkey, mut terminal_key) = (args.add_passkey, args.add_terminal_key);
    let keys = signing::all_keys(&admin.client).await?;
    if !passkey && !terminal_key && !keys.iter().any(signing::Key::is_active) {
        if terminal::is_interactive() && !args.yes {
            (passkey, terminal_key) = questions::key_kind()?;
        }
        if !passkey && !terminal_key {
            terminal::warning(
                "nobody can approve a held write or an undo yet. Run `basalt init --add-passkey`, \
                 or `basalt init --add-terminal-key` where there is no browser",
            );
        }
    }
    if terminal_key {
        person::add_terminal_key(config, &admin.client).await?;
    }
    if passkey {
        person::add_passkey(config, &admin.client).await?;
    }
    Ok(())
}
