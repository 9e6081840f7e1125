//! `basalt approve`.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use uuid::Uuid;

use super::signer::{Shown, Signer, SigningFlags, require_open};
use super::{Chosen, Explained, hint, pending, revert, review};
use crate::cli::AgentChoice;
use crate::cli::terminal::{self, count};
use crate::pipeline::signing::{self, Purpose, Request, Status};
use crate::pipeline::{Agent, Engine, holds, undo};

#[derive(clap::Args)]
pub struct Args {
    /// From `basalt pending` or the agent; not needed when only one thing waits
    #[arg(required_if_eq_any([("yes", "true"), ("reject", "true")]))]
    id: Option<Uuid>,
    #[command(flatten)]
    choice: AgentChoice,
    #[command(flatten)]
    flags: SigningFlags,
    /// Then apply the write, or all of a large undo, without waiting for the agent
    #[arg(long)]
    apply: bool,
    /// Reject it, or withdraw an approval that is not yet used
    #[arg(long, conflicts_with_all = ["apply", "open"])]
    reject: bool,
    /// Tell the agent why you rejected it
    #[arg(long, value_name = "TEXT", requires = "reject")]
    note: Option<String>,
    #[command(flatten)]
    shown: review::UndoRows,
}

pub async fn run(args: Args) -> Result<()> {
    let chosen = Chosen::those_ready(&args.choice).await?;
    let id = match args.id {
        Some(id) => id,
        None => the_only_one(&chosen).await?,
    };
    let (agent, request) = find(&chosen, id).await?;
    if args.reject {
        signing::reject(agent, id, args.note.as_deref())
            .await
            .explained(agent)?;
        terminal::success("Rejected");
        return Ok(());
    }
    require_open(&request)?;
    if request.status != Status::Pending {
        return conclude(agent, id, request.purpose, args.apply).await;
    }
    let signer = args.flags.signer(&chosen.engine, agent).await?;
    let outcome = async {
        show_and_sign(&chosen.engine, agent, &request, &signer, args.shown.limit).await?;
        conclude(agent, id, request.purpose, args.apply).await
    };
    let outcome = outcome.await;
    signer.close().await;
    outcome
}

async fn the_only_one(chosen: &Chosen) -> Result<Uuid> {
    let mut items = pending::list(chosen).await?;
    items.retain(|item| item.status == Status::Pending);
    match &items[..] {
        [item] => Ok(item.id),
        [] => bail!("nothing waits for your approval"),
        _ => bail!(
            "{} wait. Give one id from `basalt pending`",
            count(items.len(), "request")
        ),
    }
}

async fn find(chosen: &Chosen, id: Uuid) -> Result<(&Arc<Agent>, Request)> {
    let mut failure =
        anyhow!("no held write, undo or allowance has that id. `basalt pending` lists them");
    for agent in &chosen.agents {
        match signing::find_request(agent, id).await.explained(agent) {
            Ok(Some(request)) if request.purpose != Purpose::SignIn => return Ok((agent, request)),
            Ok(_) => {}
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn show_and_sign(
    engine: &Engine,
    agent: &Agent,
    request: &Request,
    signer: &Signer,
    limit: u32,
) -> Result<()> {
    let (headline, choice) = match request.purpose {
        Purpose::Undo => {
            let plan = undo::review(agent, request.id, None, 0, limit)
                .await
                .explained(agent)?;
            review::undo(&plan);
            (plan.headline, plan.choice)
        }
        Purpose::Allowance => (review::allowance(agent, request).await?, None),
        _ => (review::hold(agent, request).await?, None),
    };
    let shown = Shown {
        request,
        headline: &headline,
        link: &request.link(agent),
        choice: choice.as_deref(),
    };
    signer.sign(engine, agent, &shown).await
}

/// What follows a signature.
async fn conclude(agent: &Agent, id: Uuid, purpose: Purpose, apply: bool) -> Result<()> {
    match purpose {
        Purpose::Hold => return conclude_hold(agent, id, apply).await,
        Purpose::Undo => {
            let revert = undo::apply_if_small(agent, id).await.explained(agent)?;
            if apply || revert.status != undo::Status::Applying {
                return revert::finish(agent, id).await.map(drop);
            }
            terminal::success("Approved. The agent applies an undo of this size in batches.");
            hint(format_args!(
                "To apply it yourself: basalt approve --apply {id}"
            ));
        }
        _ => terminal::success("Approved"),
    }
    Ok(())
}

async fn conclude_hold(agent: &Agent, id: Uuid, apply: bool) -> Result<()> {
    let failure = if apply {
        holds::apply_by_id(agent, id).await.err()
    } else {
        None
    };
    // A client that was waiting may have applied it first, which is just as good.
    let hold = holds::load(agent, id).await.explained(agent)?;
    match (hold.change_id, failure) {
        (Some(change), _) => {
            terminal::success(format_args!(
                "Approved and applied: {} changed",
                count(hold.rows, "row")
            ));
            hint(format_args!("To undo it: basalt revert --change {change}"));
        }
        (None, Some(problem)) => return Err(problem).explained(agent),
        (None, None) => {
            terminal::success(
                "Approved. It applies at once if the agent is waiting, or when the agent sends it again.",
            );
            hint(format_args!(
                "To apply it yourself: basalt approve --apply {id}"
            ));
        }
    }
    Ok(())
}
