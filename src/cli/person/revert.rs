//! `basalt revert`.

use std::sync::Arc;

use anyhow::{Result, bail};
use uuid::Uuid;

use super::signer::{Shown, Signer, SigningFlags};
use super::{Chosen, Explained, hint, review};
use crate::cli::AgentChoice;
use crate::cli::terminal::{self, count, visible};
use crate::pipeline::signing::{self, Purpose};
use crate::pipeline::undo::{self, Narrowing, Prepared, Revert, Scope};
use crate::pipeline::{Agent, Engine};
use crate::problem::Cause;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("no_question").args(["dry_run", "yes", "open"]))]
pub struct Args {
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    choice: AgentChoice,
    /// Show what would be restored and kept, and change nothing
    #[arg(long, conflicts_with_all = ["open", "yes", "own_columns", "keep"])]
    dry_run: bool,
    #[command(flatten)]
    flags: SigningFlags,
    /// In rows that someone changed since, restore the columns that only the agent touched
    #[arg(long)]
    own_columns: bool,
    /// Leave these tables as they are
    #[arg(long, value_name = "SCHEMA.TABLE", value_delimiter = ',')]
    keep: Vec<String>,
    /// Why, for the ledger
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "Undone by a person with basalt revert"
    )]
    intent: String,
    #[command(flatten)]
    shown: review::UndoRows,
    /// Print the plan of a dry run, or the outcome, as JSON
    #[arg(long, requires = "no_question")]
    json: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct What {
    /// Undo one change; the change of an undo brings the agent's work back
    #[arg(long, value_name = "ID")]
    change: Option<Uuid>,
    /// Undo all that a run changed
    #[arg(long, value_name = "ID")]
    run: Option<Uuid>,
    /// Undo a task: the work of all its agents, or of --agent alone
    #[arg(long, value_name = "ID")]
    task: Option<Uuid>,
    /// Undo the newest run that changed a row
    #[arg(long)]
    last: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let chosen = Chosen::all_ready(&args.choice).await?;
    let agents = &chosen.agents;
    let scope = args.what.scope(agents).await?;
    if args.dry_run {
        let plan = undo::dry_run(agents, scope, args.shown.limit)
            .await
            .explained(&agents[0])?;
        if args.json {
            return terminal::print_json(&plan);
        }
        review::undo(&plan);
        hint("This was a dry run. Without --dry-run, you are asked to sign it.");
        return Ok(());
    }
    let prepared = undo::prepare(agents, scope, &args.intent)
        .await
        .explained(&agents[0])?;
    let (agent, id) = (&*prepared.agent, prepared.revert_id);
    let signer = match args.flags.signer(&chosen.engine, agent).await {
        Ok(signer) => signer,
        Err(error) => return withdraw(agent, id, error).await,
    };
    let outcome = match args.show_and_sign(&chosen.engine, &prepared, &signer).await {
        Ok(()) => args.apply(agent, id).await,
        Err(error) => withdraw(agent, id, error).await,
    };
    signer.close().await;
    outcome
}

impl What {
    async fn scope(&self, agents: &[Arc<Agent>]) -> Result<Scope> {
        let named = self
            .change
            .map(Scope::Change)
            .or(self.run.map(Scope::Run))
            .or(self.task.map(Scope::Task));
        match (named, agents) {
            (Some(scope), _) => Ok(scope),
            (None, [agent]) => Ok(Scope::Run(undo::last_run(agent).await.explained(agent)?)),
            _ => bail!("there are several agents; say whose last run with --agent"),
        }
    }
}

impl Args {
    async fn show_and_sign(
        &self,
        engine: &Engine,
        prepared: &Prepared,
        signer: &Signer,
    ) -> Result<()> {
        let (agent, id, secret) = (
            &*prepared.agent,
            prepared.revert_id,
            Some(&prepared.secret[..]),
        );
        let mut plan = undo::review(agent, id, secret, 0, self.shown.limit)
            .await
            .explained(agent)?;
        if self.own_columns || !self.keep.is_empty() {
            let is_in_plan = |name: &&String| plan.tables.iter().any(|table| table.table == **name);
            if let Some(name) = self.keep.iter().find(|name| !is_in_plan(name)) {
                let known: Vec<&str> = plan.tables.iter().map(|table| &table.table[..]).collect();
                bail!(
                    "--keep {name}: the tables of this undo are {}",
                    visible(&known.join(", "))
                );
            }
            let narrowing = Narrowing {
                own_columns: self.own_columns,
                keep_tables: self.keep.clone(),
                ..Narrowing::default()
            };
            undo::narrow(agent, id, secret, narrowing)
                .await
                .explained(agent)?;
            plan = undo::review(agent, id, secret, 0, self.shown.limit)
                .await
                .explained(agent)?;
        }
        if !self.json {
            review::undo(&plan);
        }
        // A page can still offer the agent's own columns when no whole row returns.
        if plan.rows == 0 && matches!(signer, Signer::Terminal { .. }) {
            return Err(Cause::AllChangedByPeople.into()).explained(agent);
        }
        let request = &signing::request(agent, id, Purpose::Undo)
            .await
            .explained(agent)?;
        let shown = Shown {
            request,
            headline: &plan.headline,
            link: &prepared.url,
            choice: plan.choice.as_deref(),
        };
        signer.sign(engine, agent, &shown).await
    }

    async fn apply(&self, agent: &Agent, id: Uuid) -> Result<()> {
        let revert = finish(agent, id).await?;
        if self.json {
            terminal::print_json(&revert)?;
        }
        Ok(())
    }
}

/// An undo that this command prepared and nobody signed should not stay in the inbox.
async fn withdraw(agent: &Agent, id: Uuid, error: anyhow::Error) -> Result<()> {
    let request = signing::request(agent, id, Purpose::Undo).await;
    if request.is_ok_and(|request| request.status == signing::Status::Pending) {
        // If this fails too, the undo expires by itself.
        let _ = signing::reject(agent, id, None).await;
    }
    Err(error)
}

/// Applies what is left of a signed undo, and reports.
pub async fn finish(agent: &Agent, id: Uuid) -> Result<Revert> {
    let mut revert = undo::apply_if_small(agent, id).await.explained(agent)?;
    if revert.status != undo::Status::Applied {
        hint(format_args!(
            "If this is interrupted, go on with: basalt approve --apply {id}"
        ));
        let bar = terminal::progress(
            revert
                .progress
                .map_or(revert.rows, |progress| progress.lines),
            "Restoring",
        );
        bar.tick();
        let finished = undo::finish(agent, id, |progress| {
            bar.set_position(progress.lines.saturating_sub(progress.pending));
        });
        let finished = finished.await;
        bar.finish_and_clear();
        revert = finished.explained(agent)?;
    }
    let (restored, kept) = revert
        .progress
        .map_or((revert.rows, revert.skipped), |done| {
            (done.restored, done.skipped)
        });
    let kept = if kept == 0 {
        String::new()
    } else {
        format!(" and kept {}", count(kept, "row"))
    };
    terminal::success(format_args!(
        "Undo {id} restored {}{kept}",
        count(restored, "row")
    ));
    if let Some(change) = revert.change_id {
        hint(format_args!(
            "To undo the undo: basalt revert --change {change}"
        ));
    }
    Ok(revert)
}
