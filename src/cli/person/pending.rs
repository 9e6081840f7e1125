//! `basalt pending`.

use std::cmp::Reverse;

use anyhow::Result;
use console::style;
use serde::Serialize;
use uuid::Uuid;

use super::{Chosen, Explained, brief, hint, time};
use crate::cli::AgentChoice;
use crate::cli::terminal::{self, Table};
use crate::limits::MAX_PAGE_ITEMS;
use crate::pipeline::holds;
use crate::pipeline::signing::{Purpose, Status};

const COLUMN_CHARACTERS: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: AgentChoice,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub id: Uuid,
    agent: String,
    kind: Purpose,
    pub status: Status,
    headline: String,
    intent: String,
    run_id: Option<Uuid>,
    created_at: jiff::Timestamp,
    expires_at: jiff::Timestamp,
}

pub async fn run(args: Args) -> Result<()> {
    let chosen = Chosen::all_ready(&args.choice).await?;
    let items = list(&chosen).await?;
    if args.json {
        return terminal::print_json(&items);
    }
    if items.is_empty() {
        hint("Nothing waits for you.");
        return Ok(());
    }
    let mut table = Table::new(&["ID", "AGENT", "STATE", "ASKED", "WHAT", "INTENT"]);
    for item in &items {
        table.row([
            item.id.to_string(),
            item.agent.clone(),
            match (item.status, item.kind) {
                (Status::Pending, _) => style("waiting").yellow().to_string(),
                (_, Purpose::Undo) => style("applying").green().to_string(),
                _ => style("approved").green().to_string(),
            },
            time::relative(item.created_at),
            match item.kind {
                Purpose::Undo => format!("Undo: {}", brief(&item.headline, COLUMN_CHARACTERS)),
                _ => brief(&item.headline, COLUMN_CHARACTERS),
            },
            brief(&item.intent, COLUMN_CHARACTERS),
        ]);
    }
    table.print();
    if let Some(item) = items.iter().find(|item| item.status == Status::Pending) {
        hint(format_args!(
            "\nTo review the newest: basalt approve {}",
            item.id
        ));
    }
    Ok(())
}

/// Newest first.
pub async fn list(chosen: &Chosen) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for agent in &chosen.agents {
        let waiting = holds::waiting(agent).await.explained(agent)?;
        if waiting.len() >= MAX_PAGE_ITEMS.unsigned_abs() as usize {
            terminal::warning(format_args!(
                "{} may have more waiting than is listed",
                agent.name
            ));
        }
        items.extend(waiting.into_iter().map(|waiting| Item {
            id: waiting.request.id,
            agent: agent.name.clone(),
            kind: waiting.request.purpose,
            status: waiting.request.status,
            headline: waiting.headline,
            intent: waiting.intent,
            run_id: waiting.run_id,
            created_at: waiting.request.created_at,
            expires_at: waiting.request.expires_at,
        }));
    }
    items.sort_by_key(|item| Reverse(item.created_at));
    Ok(items)
}
