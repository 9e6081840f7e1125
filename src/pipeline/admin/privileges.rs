//! Turns the agent's access into GRANT and REVOKE statements and row-level security policies.

use std::collections::BTreeSet;

use super::access::{Entries, Entry, Level};
use super::review::Remark;
use super::session::Step;
use super::survey::{Kind, Survey};

/// Postgres runs no trigger for these, or lets their holder add one.
const NEVER_GRANTED: [&str; 4] = ["TRUNCATE", "TRIGGER", "REFERENCES", "MAINTAIN"];

/// `role` is quoted. None of the statements waits for the application.
pub fn statements(
    survey: &Survey,
    entries: &Entries,
    role: &str,
    remarks: &mut Vec<Remark>,
) -> Vec<String> {
    let mut sql = schemas(survey, entries, role);
    for entry in entries.values() {
        let table = &entry.relation.quoted;
        if entry.after != entry.before || entry.named {
            if entry.before.level > Level::None || !entry.relation.granted.is_empty() {
                sql.push(format!("revoke all on {table} from {role}"));
            }
            sql.extend(privileges(entry).map(|what| format!("grant {what} on {table} to {role}")));
            continue;
        }
        let granted = entry.relation.granted.iter();
        for privilege in granted.filter(|it| NEVER_GRANTED.contains(&it.as_str())) {
            sql.push(format!("revoke {privilege} on {table} from {role}"));
        }
    }
    sql.extend(sequences(entries, role, remarks));
    sql
}

fn privileges(entry: &Entry) -> Option<String> {
    let columns = entry.relation.columns.iter();
    let visible = columns.filter(|column| !entry.after.hidden.contains(&column.name));
    let visible = visible
        .map(|column| &*column.quoted)
        .collect::<Vec<_>>()
        .join(", ");
    // The engine reads xmin to notice stale writes.
    let readable = match entry.relation.kind {
        Kind::Table => format!("{visible}, xmin, tableoid"),
        Kind::View | Kind::Other => visible.clone(),
    };
    match (entry.after.level, entry.after.hidden.is_empty()) {
        (Level::None, _) => None,
        (Level::Read, true) => Some("select".to_owned()),
        (Level::Write, true) => Some("select, insert, update, delete".to_owned()),
        (Level::Read, false) => Some(format!("select ({readable})")),
        (Level::Write, false) => Some(format!(
            "select ({readable}), insert ({visible}), update ({visible}), delete"
        )),
    }
}

/// The tables' schemas, and those of their columns' types, whose operators a query needs.
fn schemas(survey: &Survey, entries: &Entries, role: &str) -> Vec<String> {
    let mut needed = BTreeSet::new();
    for Entry { relation, .. } in entries.values().filter(|entry| entry.is_granted()) {
        needed.insert(&relation.schema);
        needed.extend(relation.columns.iter().map(|column| &column.type_schema));
    }
    let closed = needed
        .iter()
        .filter_map(|it| survey.closed_schemas.get(*it));
    closed
        .filter(|schema| schema.grantable)
        .map(|schema| format!("grant usage on schema {} to {role}", schema.quoted))
        .collect()
}

fn sequences(entries: &Entries, role: &str, remarks: &mut Vec<Remark>) -> Vec<String> {
    let (mut needed, mut once_needed) = (BTreeSet::new(), BTreeSet::new());
    for entry in entries.values() {
        for sequence in &entry.relation.sequences {
            match (entry.before.level, entry.after.level, sequence.grantable) {
                (_, Level::Write, true) => drop(needed.insert(&sequence.quoted)),
                (_, Level::Write, false) => {
                    remarks.push(Remark::SequenceNotYours(sequence.quoted.clone()));
                }
                (Level::Write, _, true) => drop(once_needed.insert(&sequence.quoted)),
                _ => {}
            }
        }
    }
    let revoke = |name| format!("revoke all on sequence {name} from {role}");
    let grant = |name| format!("grant usage on sequence {name} to {role}");
    let revoked = once_needed.difference(&needed).map(revoke);
    revoked.chain(needed.iter().map(grant)).collect()
}

/// Each of these locks its table, so each is a step of its own.
pub fn row_policies(
    survey: &Survey,
    entries: &Entries,
    role: &str,
    all_rows: bool,
    remarks: &mut Vec<Remark>,
) -> Vec<Step> {
    let mut steps = Vec::new();
    for relation in &survey.relations {
        let granted = entries.get(&relation.oid).is_some_and(Entry::is_granted);
        let table = &relation.quoted;
        let sql = match (
            all_rows && granted && relation.row_security,
            relation.agent_policy,
        ) {
            (true, false) if !relation.owned => {
                remarks.push(Remark::PolicyNotYours(table.clone()));
                continue;
            }
            (true, false) => {
                format!("create policy {role} on {table} to {role} using (true) with check (true)")
            }
            (false, true) if !(all_rows && granted) => format!("drop policy {role} on {table}"),
            _ => continue,
        };
        steps.push(Step::on(table, sql));
    }
    steps
}
