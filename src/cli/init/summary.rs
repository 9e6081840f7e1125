//! What `basalt init` is about to do, for the person who must agree to it.

use console::{StyledObject, style};

use crate::cli::terminal::{self, Table, count, visible};
use crate::pipeline::admin::{Level, Limits, Login, Plan, Session, TableSummary};

/// Unchanged tables beyond this many are counted. A change is always listed in full.
const MAX_UNCHANGED: usize = 12;
const MAX_REMARKS_OF_A_KIND: usize = 20;

pub fn print(plan: &Plan<'_>, login: &Login, session: &Session<'_>) {
    eprintln!(
        "\nAgent {} on database {} at {}\n",
        bold(&login.agent),
        bold(&visible(session.target.database())),
        visible(&session.target.address())
    );
    let mut table = Table::without_headings();
    let mut row = |label: &str, text: String| {
        if !text.is_empty() {
            let label = style(format!("  {label}")).dim().for_stderr();
            table.row([label.to_string(), text]);
        }
    };
    row("Writes", tables_at(&plan.tables, Level::Write));
    row("Reads", tables_at(&plan.tables, Level::Read));
    row("Loses", tables_at(&plan.tables, Level::None));
    row("Hidden", columns(&plan.tables, |table| &table.hidden));
    row("No longer hidden", columns(&plan.tables, |it| &it.revealed));
    row("Also guarded", joined(&plan.reached));
    row("Limits", limits(&plan.limits));
    row("Per table", joined(&plan.table_policies));
    row("Also may call", joined(&plan.limits.allowed_functions));
    if plan.all_rows {
        row("Row security", "sees all rows of its tables".to_owned());
    }
    table.lines().for_each(|line| eprintln!("{line}"));
    eprintln!();
    print_remarks(plan);
    if let Some(databases) = login.locks_out() {
        terminal::warning(format_args!(
            "this replaces the password of {}. Whatever uses the old one, in {}, stops working\n",
            login.role(),
            joined(databases)
        ));
    }
}

fn tables_at(tables: &[TableSummary], level: Level) -> String {
    let at_level = tables.iter().filter(|table| table.after == level);
    let (changed, same): (Vec<_>, Vec<_>) = at_level.partition(|table| table.before != level);
    let had_any = tables.iter().any(|table| table.before > Level::None);
    let mark = if had_any && level > Level::None {
        " (new)"
    } else {
        ""
    };
    let changed = changed
        .iter()
        .map(|it| format!("{}{mark}", visible(&it.name)));
    let mut names: Vec<_> = changed.collect();
    let listed = same.iter().take(MAX_UNCHANGED);
    names.extend(listed.map(|table| visible(&table.name).into_owned()));
    if same.len() > MAX_UNCHANGED {
        let rest = count(same.len() - MAX_UNCHANGED, "more table");
        names.push(format!("and {rest} as before"));
    }
    names.join(", ")
}

fn columns(tables: &[TableSummary], pick: fn(&TableSummary) -> &Vec<String>) -> String {
    let granted = tables.iter().filter(|table| table.after > Level::None);
    let names = granted.flat_map(|table| {
        let columns = pick(table).iter();
        columns.map(|column| format!("{}.{column}", table.name))
    });
    joined(&names.collect::<Vec<_>>())
}

fn limits(limits: &Limits) -> String {
    let budget = match limits.budget {
        Some(rows) => format!("{} an hour without approval", count(rows, "row")),
        None => "no hourly budget".to_owned(),
    };
    format!(
        "holds any DELETE and over {}; refuses over {}; {budget}",
        count(limits.hold_over, "row"),
        count(limits.refuse_over, "row")
    )
}

fn print_remarks(plan: &Plan<'_>) {
    for kind in plan.remarks.chunk_by(|a, b| a.text().0 == b.text().0) {
        terminal::warning(format_args!("{}:", kind[0].text().0));
        for remark in kind.iter().take(MAX_REMARKS_OF_A_KIND) {
            eprintln!("  {}", visible(remark.text().1));
        }
        if kind.len() > MAX_REMARKS_OF_A_KIND {
            eprintln!("  and {} more", kind.len() - MAX_REMARKS_OF_A_KIND);
        }
        eprintln!();
    }
}

fn joined<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names
        .into_iter()
        .map(|name| visible(name))
        .collect::<Vec<_>>()
        .join(", ")
}

fn bold(text: &str) -> StyledObject<&str> {
    style(text).bold().for_stderr()
}
