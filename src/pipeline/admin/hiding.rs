//! Works out which columns the agent will not see, and closes the other ways to their values.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};

use super::access::{Entries, Entry, Level};
use super::request::Request;
use super::review::Remark;
use super::survey::{Column, Oid, Relation, Survey};
use crate::pipeline::describe::looks_secret;

type Columns = BTreeSet<(Oid, String)>;

/// `shown` holds the columns that look like secrets and that the admin wants seen anyway.
pub fn hide(
    survey: &Survey,
    request: &Request,
    shown: &mut BTreeSet<String>,
    entries: &mut Entries,
    remarks: &mut Vec<Remark>,
) -> Result<()> {
    let mut hidden = Columns::new();
    for (oid, entry) in entries.iter().filter(|(_, entry)| entry.is_granted()) {
        hidden.extend(entry.before.hidden.iter().map(|name| (*oid, name.clone())));
    }
    let relatives = Relatives::new(survey);
    let named_shown = named(survey, &request.show, entries)?;
    for (oid, name) in relatives.spread(named_shown.clone()) {
        shown.extend(survey.get(oid).map(|it| format!("{}.{name}", it.quoted)));
        hidden.remove(&(oid, name));
    }
    hidden.extend(named(survey, &request.hide, entries)?);
    let mut guessed = Vec::new();
    for entry in entries.values().filter(|entry| entry.is_granted()) {
        let relation = entry.relation;
        for column in relation.columns.iter().filter(|column| !column.key) {
            if looks_secret(&column.name, &column.type_name)
                && !shown.contains(&format!("{}.{}", relation.quoted, column.name))
                && hidden.insert((relation.oid, column.name.clone()))
            {
                guessed.push((relation.oid, full_name(relation, column)));
            }
        }
    }
    let hidden = relatives.spread(hidden);
    if let Some((_, name)) = named_shown.intersection(&hidden).next() {
        bail!("{name} cannot be shown while it, or a column that it is computed from, is hidden");
    }
    settle(&hidden, entries, remarks)?;
    withhold_views(survey, &hidden, entries, remarks)?;
    guessed.retain(|(oid, _)| entries[oid].is_granted());
    remarks.extend(
        guessed
            .into_iter()
            .map(|(_, name)| Remark::LooksSecret(name)),
    );
    Ok(())
}

fn named(survey: &Survey, names: &[String], entries: &Entries) -> Result<Columns> {
    let mut columns = Columns::new();
    for text in names {
        let (relation, column) = survey.find_column(text)?;
        if !entries.get(&relation.oid).is_some_and(Entry::is_granted) {
            bail!(
                "`{text}` is in {}, which the agent does not have. Add the table with --read or --write",
                relation.quoted
            );
        }
        columns.insert((relation.oid, column.name.clone()));
    }
    Ok(columns)
}

/// Parents show their children's rows, and children have their parents' columns.
struct Relatives<'a> {
    survey: &'a Survey,
    children: HashMap<Oid, Vec<Oid>>,
}

impl<'a> Relatives<'a> {
    fn new(survey: &'a Survey) -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for relation in &survey.relations {
            for parent in &relation.parents {
                children.entry(*parent).or_default().push(relation.oid);
            }
        }
        Self { survey, children }
    }

    /// Adds the same column in related tables, and every column computed from one of these.
    fn spread(&self, columns: Columns) -> Columns {
        let mut all = Columns::new();
        let mut waiting = Vec::from_iter(columns);
        while let Some((oid, name)) = waiting.pop() {
            let has_it = |it: &&Relation| it.columns.iter().any(|column| column.name == name);
            let Some(relation) = self.survey.get(oid).filter(has_it) else {
                continue;
            };
            if !all.insert((oid, name.clone())) {
                continue;
            }
            let children = self.children.get(&oid).into_iter().flatten();
            let family = relation.parents.iter().chain(children);
            waiting.extend(family.map(|relative| (*relative, name.clone())));
            let computed = relation.columns.iter();
            let computed = computed.filter(|column| column.generated_from.contains(&name));
            waiting.extend(computed.map(|column| (oid, column.name.clone())));
        }
        all
    }
}

fn settle(hidden: &Columns, entries: &mut Entries, remarks: &mut Vec<Remark>) -> Result<()> {
    for entry in entries.values_mut().filter(|entry| entry.is_granted()) {
        let relation = entry.relation;
        let columns = relation.columns.iter();
        let columns: Vec<_> = columns
            .filter(|column| hidden.contains(&(relation.oid, column.name.clone())))
            .collect();
        entry.after.hidden = columns.iter().map(|it| it.name.clone()).collect();
        if !columns.is_empty() && columns.len() == relation.columns.len() {
            if entry.named {
                bail!(
                    "every column of {} would be hidden. Name one with --show, or leave it out",
                    relation.quoted
                );
            }
            entry.after.level = Level::None;
        }
        for column in columns.iter().filter(|_| entry.after.level == Level::Write) {
            let name = full_name(relation, column);
            if column.key {
                bail!(
                    "{name} is in the primary key, by which changes are recorded, so it cannot be hidden"
                );
            }
            if column.required && entry.after != entry.before {
                remarks.push(Remark::HiddenAndRequired(name));
            }
        }
    }
    Ok(())
}

fn withhold_views(
    survey: &Survey,
    hidden: &Columns,
    entries: &mut Entries,
    remarks: &mut Vec<Remark>,
) -> Result<()> {
    for entry in entries.values_mut().filter(|entry| entry.is_granted()) {
        let exposed = entry.relation.sources.iter().find_map(|source| {
            let mut of_source = hidden
                .range((source.oid, String::new())..)
                .take_while(|(oid, _)| *oid == source.oid);
            let read = |(_, name): &&(Oid, String)| source.column.as_ref() == Some(name);
            let (oid, name) = of_source.find(|it| source.whole_row || read(it))?;
            Some(format!("{}.{name}", survey.get(*oid)?.quoted))
        });
        let Some(column) = exposed else { continue };
        let view = &entry.relation.quoted;
        if entry.named {
            bail!(
                "the view {view} reads {column}, which is hidden. Leave the view out, or add --show {column}"
            );
        }
        entry.after.level = Level::None;
        remarks.push(Remark::ViewWithheld(format!("{view} (reads {column})")));
    }
    Ok(())
}

fn full_name(relation: &Relation, column: &Column) -> String {
    format!("{}.{}", relation.quoted, column.quoted)
}
