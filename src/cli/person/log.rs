//! `basalt log`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use console::{Style, style};
use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

use super::feed::Feed;
use super::follow::Follower;
use super::review::{REDACTED, notes, print_statement};
use super::rows::{RowDiff, Values};
use super::{Chosen, brief, hint, time};
use crate::cli::AgentChoice;
use crate::cli::terminal::{self, count, visible};
use crate::pipeline::describe;
use crate::pipeline::ledger::{Change, Filter, Op, RowChange, Status};

const DEFAULT_RECORDS: usize = 50;
const ROWS_PER_RECORD: usize = 10;
const READ_CHARACTERS: usize = 60;
const STATEMENT_CHARACTERS: usize = 160;

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Args {
    #[command(flatten)]
    choice: AgentChoice,
    /// Show the latest N records [default: 50; with --json, all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Show all records
    #[arg(long, conflicts_with_all = ["limit", "follow"])]
    all: bool,
    /// Show every row and whole values
    #[arg(long)]
    full: bool,
    /// Go on printing records as they come
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
    /// Print a JSON array, or with --follow one object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct Filters {
    /// One run
    #[arg(long, value_name = "ID")]
    run: Option<Uuid>,
    /// One record, in full
    #[arg(long, value_name = "ID")]
    change: Option<Uuid>,
    /// One table: `leads` or `public.leads`
    #[arg(long)]
    table: Option<String>,
    /// One row of --table: its key's value, or JSON such as '{"shop":1,"id":7}'
    #[arg(long, requires = "table")]
    key: Option<String>,
    /// Leave out the reads
    #[arg(long, conflicts_with = "op")]
    writes: bool,
    /// select, insert, update, delete, revert or other
    #[arg(long, value_delimiter = ',', value_parser = parse_op)]
    op: Vec<Op>,
    /// applied, held, expired, refused or reverted
    #[arg(long, value_delimiter = ',', value_parser = parse_status)]
    status: Vec<Status>,
    /// From this time: 30m, 2h, 7d, a date or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<Timestamp>,
}

pub async fn run(args: Args) -> Result<()> {
    let chosen = Chosen::all_ready(&args.choice).await?;
    if let Some(name) = &args.filters.table {
        warn_if_unknown(&chosen, name).await;
    }
    let is_full = args.full || args.filters.change.is_some();
    let filter = args.filters.into_filter(is_full || args.json);
    let mut printer = Printer::new(args.json, args.follow, is_full);
    let is_unlimited = args.all || (args.json && !args.follow && args.limit.is_none());
    if is_unlimited {
        let mut feed = Feed::oldest_first(&chosen.agents, &filter, None);
        while let Some(change) = feed.next().await? {
            printer.print(&change)?;
        }
        return printer.finish(&filter);
    }

    let limit = args.limit.unwrap_or(DEFAULT_RECORDS);
    let mut feed = Feed::newest_first(&chosen.agents, &filter, limit.saturating_add(1));
    let (mut latest, mut left_out) = (Vec::new(), None);
    while let Some(change) = feed.next().await? {
        if latest.len() == limit {
            left_out = Some(change.change_id);
            break;
        }
        latest.push(change);
    }
    latest
        .iter()
        .rev()
        .try_for_each(|change| printer.print(change))?;
    if args.follow {
        let shown: BTreeSet<Uuid> = latest.iter().map(|change| change.change_id).collect();
        let follower = Follower::new(&chosen.agents, &filter, shown, left_out);
        return follower.run(|change| printer.print(change)).await;
    }
    if left_out.is_some() && args.limit.is_none() {
        hint(format_args!(
            "These are the latest {limit}. --limit N or --all shows earlier ones."
        ));
    }
    printer.finish(&filter)
}

/// Only a warning, since a table that was dropped or taken away still has its records.
async fn warn_if_unknown(chosen: &Chosen, name: &str) {
    for agent in &chosen.agents {
        if !matches!(describe::look_up(agent, name).await, Ok(None)) {
            return;
        }
    }
    terminal::warning(format_args!(
        "found no table named {}. For one outside the search path, write schema.table",
        visible(name)
    ));
}

impl Filters {
    fn into_filter(self, all_rows: bool) -> Filter {
        let writes = vec![Op::Insert, Op::Update, Op::Delete, Op::Revert, Op::Other];
        Filter {
            run_id: self.run,
            change_id: self.change,
            table: self.table,
            key: self.key.map(|text| match serde_json::from_str(&text) {
                Ok(parts @ (Value::Object(_) | Value::Array(_))) => parts,
                _ => text.into(),
            }),
            ops: if self.writes { writes } else { self.op },
            statuses: self.status,
            since: self.since,
            until: self.until,
            all_rows,
        }
    }
}

fn parse_op(text: &str) -> Result<Op, &'static str> {
    text.parse()
        .map_err(|_| "choose from select, insert, update, delete, revert and other")
}

/// The words that the log prints, or the contract's.
fn parse_status(text: &str) -> Result<Status, &'static str> {
    match &*text.to_uppercase() {
        "HELD" => Ok(Status::ApprovalPending),
        "EXPIRED" => Ok(Status::ApprovalExpired),
        other => other
            .parse()
            .map_err(|_| "choose from applied, held, expired, refused and reverted"),
    }
}

struct Printer {
    format: Format,
    printed: u64,
    last_run: Option<Uuid>,
    last_was_line: bool,
}

#[derive(Clone, Copy)]
enum Format {
    Text(Values),
    JsonArray,
    JsonLines,
}

impl Printer {
    fn new(json: bool, follow: bool, is_full: bool) -> Self {
        let format = match (json, follow) {
            (true, true) => Format::JsonLines,
            (true, false) => Format::JsonArray,
            _ if is_full => Format::Text(Values::Whole),
            _ => Format::Text(Values::Shortened),
        };
        Self {
            format,
            printed: 0,
            last_run: None,
            last_was_line: false,
        }
    }

    fn print(&mut self, change: &Change) -> Result<()> {
        match self.format {
            Format::JsonLines => println!("{}", terminal::json_line(change)?),
            Format::JsonArray => {
                let lead = if self.printed == 0 { '[' } else { ',' };
                print!("{lead}\n{}", terminal::json_line(change)?);
            }
            Format::Text(values) => self.print_text(change, values),
        }
        self.printed += 1;
        self.last_run = change.actor.run_id;
        Ok(())
    }

    /// Reads take a line each, and all else a paragraph.
    fn print_text(&mut self, change: &Change, values: Values) {
        let is_line = matches!(
            (change.op, change.status, values),
            (Op::Select, Status::Applied, Values::Shortened)
        );
        let starts_run = self.printed == 0 || self.last_run != change.actor.run_id;
        if self.printed > 0 && (starts_run || !(is_line && self.last_was_line)) {
            println!();
        }
        if starts_run {
            print_run_heading(change);
        }
        if is_line {
            print_read(change);
        } else {
            print_record(change, values);
        }
        self.last_was_line = is_line;
    }

    fn finish(&self, filter: &Filter) -> Result<()> {
        match (self.format, self.printed, filter.change_id) {
            (_, 0, Some(id)) => bail!("no record matches --change {id}"),
            (Format::JsonArray, 0, _) => println!("[]"),
            (Format::JsonArray, ..) => println!("\n]"),
            (_, 0, _) => hint("No records."),
            _ => {}
        }
        Ok(())
    }
}

fn print_run_heading(change: &Change) {
    let run = change
        .actor
        .run_id
        .map_or("no run".to_owned(), |id| format!("run {id}"));
    println!(
        "{}\n",
        style(format!("── {} · {run}", visible(&change.actor.name))).cyan()
    );
}

/// The time, the outcome and the id, in columns of a fixed width.
fn stamp(change: &Change) -> String {
    let (word, look) = match (change.status, change.op) {
        (Status::Applied, Op::Select) => ("read", Style::new().dim()),
        (Status::Applied, _) => ("applied", Style::new().green().bold()),
        (Status::ApprovalPending, _) if change.applied_as.is_some() => {
            ("approved", Style::new().yellow())
        }
        (Status::ApprovalPending, _) => ("held", Style::new().yellow().bold()),
        (Status::ApprovalExpired, _) => ("expired", Style::new().yellow()),
        (Status::Refused, _) => ("refused", Style::new().red().bold()),
        (Status::Reverted, _) => ("reverted", Style::new().magenta().bold()),
    };
    let word = look.apply_to(format!("{word:<8}"));
    format!(
        "{}  {word}  {}",
        time::local(change.at),
        style(change.change_id).dim()
    )
}

fn print_read(change: &Change) {
    let rows = change
        .rows
        .map_or("cut off".to_owned(), |rows| count(rows, "row"));
    let mut sql = one_line(change.statement.as_deref().unwrap_or_default());
    if !change.params.is_empty() {
        sql = format!("{sql} -- {}", Value::from(&change.params[..]));
    }
    println!(
        "{}  {rows:<8}  {}",
        stamp(change),
        brief(&sql, READ_CHARACTERS)
    );
}

fn one_line(sql: &str) -> String {
    sql.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn print_record(change: &Change, values: Values) {
    println!("{}  {}", stamp(change), summary(change));
    if let Some(intent) = change.intent.as_deref().filter(|_| change.op != Op::Select) {
        println!("  {}", visible(intent));
    }
    match (change.statement.as_deref(), values) {
        (None, _) => {}
        (Some(sql), Values::Shortened) => {
            print_statement(
                Some(&brief(&one_line(sql), STATEMENT_CHARACTERS)),
                &change.params,
                values,
            );
        }
        (sql, Values::Whole) => print_statement(sql, &change.params, values),
    }
    if let Some(reason) = change
        .reason
        .as_ref()
        .filter(|_| change.status == Status::Refused)
    {
        let cause = reason.reason.as_ref().unwrap_or(&reason.code);
        println!(
            "  {}",
            style(visible(&format!("{cause}: {}", reason.message))).red()
        );
    }
    // The rows of an approved hold are in the record that applied it.
    match change.applied_as {
        Some(applied) => println!("  {}", style(format!("Applied as {applied}")).dim()),
        None => print_rows(change, values),
    }
    if let Some(label) = &change.signed_by {
        println!(
            "  {}",
            style(format!("Signed with \"{}\"", visible(label))).dim()
        );
    }
    if let Some(undo) = change.reverted_by {
        println!("  {}", style(format!("Undone by {undo}")).dim());
    }
}

/// `DELETE 3 rows (2 cascaded) in public.leads, public.lead_notes`.
fn summary(change: &Change) -> String {
    let mut words = vec![change.op.to_string()];
    words.extend(
        change
            .rows
            .filter(|_| change.status != Status::Refused)
            .map(|rows| count(rows, "row")),
    );
    if change.cascaded_rows > 0 {
        words.push(format!("({} cascaded)", change.cascaded_rows));
    }
    if !change.tables.is_empty() {
        words.push(format!("in {}", visible(&change.tables.join(", "))));
    }
    words.join(" ")
}

fn print_rows(change: &Change, values: Values) {
    let most = match values {
        Values::Whole => usize::MAX,
        Values::Shortened => ROWS_PER_RECORD,
    };
    for row in change.row_changes.iter().take(most) {
        diff(row, &row.op.to_string()).print(values);
    }
    if change.row_changes.len() > most {
        let rest = count(
            change.rows.unwrap_or_default().saturating_sub(most as u64),
            "more row",
        );
        let more = format!("… and {rest}: basalt log --change {}", change.change_id);
        println!("  {}", style(more).dim());
    }
}

fn diff<'a>(row: &'a RowChange, op: &'a str) -> RowDiff<'a> {
    RowDiff {
        table: &row.table,
        op,
        key: row.key.as_ref(),
        before: row.before.as_ref(),
        after: row.after.as_ref(),
        notes: notes(&[
            (row.cascaded, "cascaded"),
            (row.blind_write, "not read first"),
            (row.redacted, REDACTED),
            (row.pruned, "values are past their retention"),
        ]),
        ..RowDiff::default()
    }
}
