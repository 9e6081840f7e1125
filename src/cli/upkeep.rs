//! `basalt resume`, `basalt upgrade` and `basalt uninstall`

use std::cell::Cell;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::ProgressBar;

use super::terminal::{self, count, visible};
use super::{AgentChoice, admin_login, init, load_config};
use crate::config::OperatedBy;
use crate::guard::install::{Comparison, GuardState};
use crate::pipeline::admin::{self, Removal, Session};
use crate::pipeline::check;

#[derive(clap::Args)]
pub struct UpgradeArgs {
    #[command(flatten)]
    choice: AgentChoice,
    /// Print the SQL and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before an upgrade that stops older engines
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct UninstallArgs {
    /// Remove only this agent. The guard and the ledger stay
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Do not ask, not even before dropping the ledger
    #[arg(long, short)]
    yes: bool,
}

pub async fn resume(choice: AgentChoice) -> Result<ExitCode> {
    let admin = admin_login::connect().await?;
    let session = Session::open(&admin.client, &admin.target).await?;
    let resumed = admin::resume(&session, choice.agent.as_deref()).await?;
    if resumed.is_empty() {
        eprintln!("Nothing was paused.");
    }
    for name in resumed {
        terminal::success(format_args!("Agent {} works again", visible(&name)));
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn upgrade(args: UpgradeArgs) -> Result<ExitCode> {
    let config = load_config()?;
    let agent = config.agent(args.choice.agent.as_deref()).ok();
    if let Some(agent) = agent.filter(|agent| agent.operated_by == OperatedBy::Agent) {
        init::issue_upgrade_code(&config, agent)?;
        return Ok(ExitCode::SUCCESS);
    }
    let admin = admin_login::connect().await?;
    let session = Session::open(&admin.client, &admin.target).await?;
    let installed = session.require_guard()?;
    let before = Comparison::with(installed);
    if args.dry_run {
        print!("{}", admin::upgrade_script(&session)?);
        return Ok(ExitCode::SUCCESS);
    }
    if before.state == GuardState::Outdated && terminal::is_interactive() {
        let question = "Engines of an older basalt stop working after this upgrade. Go on?";
        terminal::require_consent(args.yes, question, true)?;
    }
    admin::upgrade(&session, None).await?;
    if installed.version == before.build {
        terminal::success(format_args!(
            "The guard is at version {}, with this basalt's functions",
            before.build
        ));
    } else {
        terminal::success(format_args!(
            "Upgraded the guard from version {} to {}",
            installed.version, before.build
        ));
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn uninstall(args: UninstallArgs) -> Result<ExitCode> {
    let config = load_config()?;
    let admin = admin_login::connect().await?;
    let session = Session::open(&admin.client, &admin.target).await?;
    let install_id = session.require_guard()?.install_id;
    let removal = Removal::plan(&session, args.agent.as_deref()).await?;
    let database = visible(admin.target.database());
    let question = match &args.agent {
        Some(agent) => format!(
            "Remove agent {agent} from database {database}? Its work can then no longer be undone."
        ),
        None => format!(
            "Drop the guard of database {database}, with {} and a ledger of {}? Nothing in it can be undone afterwards.",
            count(removal.agents.len(), "agent"),
            count(removal.records, "record")
        ),
    };
    terminal::require_consent(args.yes, &question, false)?;

    let progress = TableProgress::new(removal.table_step_count(), "Releasing tables");
    let kept = removal
        .apply(|done, waiting| progress.show(done, waiting))
        .await?;
    drop(progress);
    let removed = removal.agents.iter().filter_map(|it| config.agents.get(it));
    for agent in removed.filter(|agent| agent.install_id == Some(install_id)) {
        agent.remove(&config.home)?;
    }
    check::settle().await;
    for reason in kept {
        terminal::warning(format_args!("a login stays: {}", visible(&reason)));
    }
    match &args.agent {
        Some(agent) => terminal::success(format_args!("Removed agent {agent}")),
        None => terminal::success(format_args!("Removed the guard from {database}")),
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows steps that each lock a table, and says so when the application holds one up.
pub struct TableProgress {
    bar: ProgressBar,
    has_waited: Cell<bool>,
}

impl TableProgress {
    pub fn new(steps: usize, label: &str) -> Self {
        Self {
            bar: terminal::progress(steps as u64, label),
            has_waited: Cell::new(false),
        }
    }

    pub fn show(&self, done: usize, waiting_for: Option<&str>) {
        self.bar.set_position(done as u64);
        if let Some(table) = waiting_for.filter(|_| !self.has_waited.replace(true)) {
            let table = visible(table);
            self.bar.suspend(|| {
                eprintln!(
                    "Waiting for a transaction that uses {table}. The application is not held up."
                );
            });
        }
    }
}

impl Drop for TableProgress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
