//! What `basalt init` is about to do, for the person who must agree to it.

use console::{StyledObject, style};

use crate::cli::terminal::{self, count, visible};
use crate::pipeline::admin::{Level, Limits, Login, Plan, Session, TableSummary};

/// Names beyond this many are counted, unless a person is about to decide on them.
const MAX_LISTED: usize = 20;
const LABEL_WIDTH: usize = 18;
const LINE_WIDTH: usize = 100;

/// `in_full` lists every change, however many there are.
pub fn print(plan: &Plan<'_>, login: &Login, session: &Session<'_>, in_full: bool) {
    eprintln!(
        "\nAgent {} on database {} at {}\n",
        bold(&login.agent),
        bold(&visible(session.target.database())),
        visible(&session.target.address())
    );
    let limit = if in_full { usize::MAX } else { MAX_LISTED };
    let tables = &plan.tables;
    row("Writes", tables_at(tables, Level::Write, limit));
    row("Reads", tables_at(tables, Level::Read, limit));
    row("Loses", tables_at(tables, Level::None, limit));
    row("Hidden", some(columns(tables, |it| &it.hidden), MAX_LISTED));
    row("No longer hidden", columns(tables, |it| &it.revealed));
    row("Also guarded", some(plan.reached.clone(), MAX_LISTED));
    row("Limits", limits(&plan.limits));
    row("Per table", plan.table_policies.clone());
    row("Also may call", plan.limits.allowed_functions.clone());
    row(
        "Row security",
        plan.all_rows
            .then(|| "sees all rows of its tables".to_owned()),
    );
    eprintln!();
    print_remarks(plan, limit);
    if let Some(databases) = login.locks_out() {
        terminal::warning(format_args!(
            "this replaces the password of {}. Whatever uses the old one, in {}, stops working\n",
            login.role(),
            visible(&databases.join(", "))
        ));
    }
}

/// Prints nothing for an empty list, and breaks a long one between its items.
fn row(label: &str, items: impl IntoIterator<Item = String>) {
    let mut lines = Vec::<String>::new();
    for item in items {
        let item = visible(&item);
        match lines.last_mut() {
            Some(line) if LABEL_WIDTH + line.len() + item.len() < LINE_WIDTH => {
                line.extend([", ", &item]);
            }
            _ => lines.push(item.into_owned()),
        }
    }
    if !lines.is_empty() {
        let label = style(format!("{label:LABEL_WIDTH$}")).dim().for_stderr();
        eprintln!(
            "  {label}{}",
            lines.join(&format!(",\n  {:LABEL_WIDTH$}", ""))
        );
    }
}

fn some(mut names: Vec<String>, limit: usize) -> Vec<String> {
    if names.len() > limit {
        let rest = names.split_off(limit).len();
        names.push(format!("and {rest} more"));
    }
    names
}

/// What changes comes first.
fn tables_at(tables: &[TableSummary], level: Level, limit: usize) -> Vec<String> {
    let at_level = tables.iter().filter(|table| table.after == level);
    let (changed, same): (Vec<_>, Vec<_>) = at_level.partition(|table| table.before != level);
    let had_any = tables.iter().any(|table| table.before > Level::None);
    let mark = if had_any && level > Level::None {
        " (new)"
    } else {
        ""
    };
    let limit = changed.len().min(limit).max(MAX_LISTED);
    let changed = changed.iter().map(|table| format!("{}{mark}", table.name));
    some(
        changed
            .chain(same.iter().map(|it| it.name.clone()))
            .collect(),
        limit,
    )
}

fn columns(tables: &[TableSummary], pick: fn(&TableSummary) -> &Vec<String>) -> Vec<String> {
    let granted = tables.iter().filter(|table| table.after > Level::None);
    let names = granted.flat_map(|table| {
        let columns = pick(table).iter();
        columns.map(|column| format!("{}.{column}", table.name))
    });
    names.collect()
}

fn limits(limits: &Limits) -> [String; 3] {
    [
        format!(
            "holds any DELETE and over {}",
            count(limits.hold_over, "row")
        ),
        format!("refuses over {}", count(limits.refuse_over, "row")),
        match limits.budget {
            Some(rows) => format!("holds after {} an hour", count(rows, "row")),
            None => "no hourly budget".to_owned(),
        },
    ]
}

fn print_remarks(plan: &Plan<'_>, limit: usize) {
    for kind in plan.remarks.chunk_by(|a, b| a.text().0 == b.text().0) {
        terminal::warning(format_args!("{}:", kind[0].text().0));
        let subjects = kind.iter().map(|remark| remark.text().1.to_owned());
        for subject in some(subjects.collect(), limit) {
            eprintln!("  {}", visible(&subject));
        }
        eprintln!();
    }
}

fn bold(text: &str) -> StyledObject<&str> {
    style(text).bold().for_stderr()
}
