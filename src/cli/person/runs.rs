//! `basalt runs`.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use console::{Style, style};
use jiff::Timestamp;

use super::{Chosen, Explained, brief, hint, time};
use crate::cli::AgentChoice;
use crate::cli::terminal::{self, Table};
use crate::limits::MAX_PAGE_ITEMS;
use crate::pipeline::Agent;
use crate::pipeline::ledger::{self, ListRuns, RunSummary};

const DEFAULT_RUNS: usize = 30;
const INTENT_CHARACTERS: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: AgentChoice,
    /// Runs that started from this time: 30m, 2h, 7d, a date or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<Timestamp>,
    /// Runs that started before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<Timestamp>,
    /// Show the latest N runs [default: 30; with --since or --json, all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct AgentRun {
    agent: String,
    #[serde(flatten)]
    item: RunSummary,
}

pub async fn run(args: Args) -> Result<()> {
    if args
        .since
        .zip(args.until)
        .is_some_and(|(since, until)| until <= since)
    {
        bail!("--until must be later than --since");
    }
    let chosen = Chosen::all_ready(&args.choice).await?;
    let default = if args.json || args.since.is_some() {
        usize::MAX
    } else {
        DEFAULT_RUNS
    };
    let limit = args.limit.unwrap_or(default);
    let mut runs = Vec::new();
    for agent in &chosen.agents {
        let found = args.newest(agent, limit.saturating_add(1)).await?;
        runs.extend(found.into_iter().map(|item| AgentRun {
            agent: agent.name.clone(),
            item,
        }));
    }
    runs.sort_by_key(|run| Reverse(run.item.started_at));
    let is_cut = runs.len() > limit;
    runs.truncate(limit);
    if args.json {
        return terminal::print_json(&runs);
    }
    if runs.is_empty() {
        hint("No runs.");
    } else {
        print(&runs);
    }
    if is_cut && args.limit.is_none() {
        hint(format_args!(
            "\nThese are the latest {limit}. --limit N or --since TIME shows earlier ones."
        ));
    }
    Ok(())
}

impl Args {
    async fn newest(&self, agent: &Agent, wanted: usize) -> Result<Vec<RunSummary>> {
        let (mut runs, mut cursor) = (Vec::new(), None);
        loop {
            let missing = i64::try_from(wanted - runs.len()).unwrap_or(i64::MAX);
            let query = ListRuns {
                start_time: self.since.map(|time| time.to_string()),
                end_time: self.until.map(|time| time.to_string()),
                limit: Some(missing.min(MAX_PAGE_ITEMS.into())),
                cursor,
                sort: None,
            };
            let page = ledger::list_runs(agent, query).await.explained(agent)?;
            runs.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() || runs.len() >= wanted {
                return Ok(runs);
            }
        }
    }
}

fn print(runs: &[AgentRun]) {
    let number = |value: u64, look: Style| match value {
        0 => style("-").dim().to_string(),
        _ => look.apply_to(indicatif::HumanCount(value)).to_string(),
    };
    let mut table = Table::new(&[
        "RUN", "AGENT", "STARTED", "READS", "WRITES", "ROWS", "HELD", "REFUSED", "UNDONE", "INTENT",
    ]);
    for AgentRun { agent, item: run } in runs {
        table.row([
            run.run_id.to_string(),
            agent.clone(),
            time::relative(run.started_at),
            number(run.reads, Style::new()),
            number(run.applied, Style::new().green()),
            number(run.rows_written, Style::new().green()),
            number(run.held, Style::new().yellow()),
            number(run.refused, Style::new().red()),
            number(run.reverted, Style::new().magenta()),
            brief(run.intent.as_deref().unwrap_or_default(), INTENT_CHARACTERS),
        ]);
    }
    table.print();
}
