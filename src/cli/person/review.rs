//! What a person reads before signing: a held write, an allowance or an undo.

use anyhow::Result;
use console::style;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::rows::{Row, RowDiff, Values, show};
use super::{Explained, time};
use crate::cli::terminal::{Table, count, visible};
use crate::pipeline::signing::Request;
use crate::pipeline::{Agent, holds, undo};

pub const REDACTED: &str = "the agent may not read this row";
const TRIGGER_INTERFERED: &str = "09000";

#[derive(clap::Args)]
pub struct UndoRows {
    /// Show this many rows of an undo; the signature covers all of them
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub limit: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hold {
    headline: String,
    run_id: Uuid,
    why_text: Option<String>,
    statements: Vec<Statement>,
    unguarded_tables: Option<Vec<String>>,
    lines: Vec<HeldRow>,
}

#[derive(Deserialize)]
struct Statement {
    intent: String,
    #[serde(rename = "statement")]
    sql: Option<String>,
    params: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeldRow {
    table: String,
    op: String,
    key: Option<Row>,
    before: Option<Row>,
    after: Option<Row>,
    cascaded: bool,
    redacted: bool,
    columns: Option<Vec<String>>,
    database_columns: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allowance {
    headline: String,
    intent: String,
    run_id: Uuid,
    max_rows: u64,
    tables: Vec<String>,
}

/// Prints the hold and gives its headline.
pub async fn hold(agent: &Agent, request: &Request) -> Result<String> {
    let review = holds::review(agent, request.id).await.explained(agent)?;
    let hold: Hold = serde_json::from_value(review)?;
    let mut facts = heading(&hold.headline, &agent.name);
    fact(&mut facts, "Run", &hold.run_id.to_string());
    let mut intents: Vec<&str> = hold
        .statements
        .iter()
        .map(|statement| &statement.intent[..])
        .collect();
    intents.dedup();
    for intent in intents {
        fact(&mut facts, "Intent", intent);
    }
    fact(
        &mut facts,
        "Held",
        hold.why_text.as_deref().unwrap_or_default(),
    );
    fact(&mut facts, "Expires", &time::relative(request.expires_at));
    facts.print();

    println!("\n{}", style("SQL, as reported by the agent").dim());
    for statement in &hold.statements {
        print_statement(
            statement.sql.as_deref(),
            statement.params.as_deref().unwrap_or_default(),
            Values::Whole,
        );
    }
    println!("\n{}", style("Rows, as the guard saw them").dim());
    for row in &hold.lines {
        RowDiff {
            table: &row.table,
            op: &row.op,
            key: row.key.as_ref(),
            before: row.before.as_ref(),
            after: row.after.as_ref(),
            columns: row.columns.as_deref().unwrap_or_default(),
            unsigned: row.database_columns.as_deref().unwrap_or_default(),
            notes: notes(&[(row.cascaded, "cascaded"), (row.redacted, REDACTED)]),
        }
        .print(Values::Whole);
    }
    for table in hold.unguarded_tables.iter().flatten() {
        let warning = format!(
            "A trigger also writes to {}. Those rows are not shown, signed or recorded.",
            visible(table)
        );
        println!("\n{}", style(warning).yellow());
    }
    println!();
    Ok(hold.headline)
}

/// Prints the allowance and gives its headline.
pub async fn allowance(agent: &Agent, request: &Request) -> Result<String> {
    let review = holds::review_allowance(agent, request.id)
        .await
        .explained(agent)?;
    let allowance: Allowance = serde_json::from_value(review)?;
    let mut facts = heading(&allowance.headline, &agent.name);
    fact(&mut facts, "Run", &allowance.run_id.to_string());
    fact(&mut facts, "Intent", &allowance.intent);
    fact(&mut facts, "Up to", &count(allowance.max_rows, "row"));
    fact(&mut facts, "Tables", &allowance.tables.join(", "));
    fact(&mut facts, "Expires", &time::relative(request.expires_at));
    facts.print();
    println!(
        "\nYou will not see the rows first, deletions included. They are recorded and can be undone.\n"
    );
    Ok(allowance.headline)
}

pub fn undo(review: &undo::Review) {
    let scope = <&str>::from(review.scope);
    let headline = format!("Undo {scope} {}: {}", review.scope_id, review.headline);
    let mut facts = heading(&headline, &review.agents.join(", "));
    fact(
        &mut facts,
        "Intent",
        review.intent.as_deref().unwrap_or_default(),
    );
    for run in &review.runs {
        fact(
            &mut facts,
            "Run",
            &format!(
                "{} {}",
                run.run_id,
                run.intent.as_deref().unwrap_or_default()
            ),
        );
    }
    facts.print();
    println!();
    review.items.iter().for_each(print_undo_line);
    let not_shown = review.lines.saturating_sub(review.items.len() as u64);
    if not_shown > 0 {
        println!(
            "  … and {}. --limit shows up to 1,000, and --open all of them.\n",
            count(not_shown, "more row")
        );
        let mut totals = Table::new(&["TABLE", "RESTORED", "KEPT"]);
        for table in &review.tables {
            totals.row([
                visible(&table.table).into_owned(),
                table.rows.to_string(),
                table.skipped.to_string(),
            ]);
        }
        totals.print();
    }
    if review.own_column_rows > 0 && !review.narrowing.own_columns {
        let rows = count(review.own_column_rows, "kept row");
        println!(
            "\nIn {rows}, nobody touched the agent's own columns. `basalt revert --own-columns` restores just those."
        );
    }
    println!();
}

fn print_undo_line(line: &undo::Line) {
    fn row(value: Option<&Value>) -> Option<&Row> {
        value?.as_object()
    }
    let mut diff = RowDiff {
        table: &line.table,
        key: row(line.key.as_ref()),
        columns: &line.columns,
        notes: notes(&[(line.cascaded, "cascaded"), (line.redacted, REDACTED)]),
        ..RowDiff::default()
    };
    if line.action == "RESTORE" {
        (diff.op, diff.before, diff.after) =
            (&line.op, row(line.now.as_ref()), row(line.set.as_ref()));
    } else {
        diff.notes.insert(0, format!("kept: {}", why_kept(line)));
    }
    diff.print(Values::Whole);
}

fn why_kept(line: &undo::Line) -> String {
    let reason = match line.conflict.as_deref().unwrap_or_default() {
        "CHANGED_AFTER" if !line.changed_columns.is_empty() => {
            return format!("someone changed {} since", line.changed_columns.join(", "));
        }
        "CONSTRAINT" if line.sql_state.as_deref() == Some(TRIGGER_INTERFERED) => {
            "a trigger would skip the write, or put in other values"
        }
        "CONSTRAINT" => {
            return format!(
                "Postgres refuses it with {}",
                line.sql_state.as_deref().unwrap_or("an error")
            );
        }
        "CHANGED_AFTER" => "someone changed it since",
        "ROW_GONE" => "someone deleted it since",
        "KEY_TAKEN" => "another row has its key now",
        "ALREADY_REVERTED" => "it was undone already",
        "VALUES_PRUNED" => "its old values are past their retention",
        "SCHEMA_CHANGED" => "its table has changed",
        "CASCADE" => "undoing it would reach other rows",
        "KEPT" => "you left it out",
        other => other,
    };
    reason.to_owned()
}

/// Behind a bar on every line, so that it cannot pass for the rows.
pub fn print_statement(sql: Option<&str>, params: &[Value], values: Values) {
    let bar = style("│").dim();
    for line in sql.unwrap_or("(none)").trim().lines() {
        println!("  {bar} {}", visible(&line.replace('\t', "  ")));
    }
    for (value, number) in params.iter().zip(1..) {
        println!(
            "  {bar} {} {}",
            style(format_args!("${number} =")).dim(),
            show(value, values)
        );
    }
}

/// The remarks that apply.
pub fn notes(remarks: &[(bool, &str)]) -> Vec<String> {
    remarks
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|&(_, text)| text.to_owned())
        .collect()
}

fn heading(headline: &str, agent: &str) -> Table {
    println!("{}\n", style(visible(headline)).bold());
    let mut facts = Table::without_headings();
    fact(&mut facts, "Agent", agent);
    facts
}

fn fact(facts: &mut Table, label: &str, value: &str) {
    if !value.is_empty() {
        facts.row([
            format!("  {}", style(label).dim()),
            visible(value).into_owned(),
        ]);
    }
}
