//! Works out what the agent will be able to read and write. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::request::Request;
use super::review::Remark;
use super::survey::{Found, Kind, Oid, Relation, Survey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    None,
    Read,
    Write,
}

#[derive(Clone, PartialEq)]
pub struct Access {
    pub level: Level,
    pub hidden: BTreeSet<String>,
}

/// One relation that the agent has, gets or loses.
pub struct Entry<'a> {
    pub relation: &'a Relation,
    pub before: Access,
    pub after: Access,
    /// Asked for by its own name, so it is an error to leave it out.
    pub named: bool,
}

pub type Entries<'a> = BTreeMap<Oid, Entry<'a>>;

impl Access {
    /// Postgres's privileges are the only record of what an agent has.
    fn held_on(relation: &Relation) -> Self {
        let whole = |privilege: &str| relation.granted.iter().any(|it| it == privilege);
        let on_columns = || relation.columns.iter().flat_map(|column| &column.granted);
        let any = |privilege: &str| whole(privilege) || on_columns().any(|it| it == privilege);
        let level = if any("INSERT") || any("UPDATE") || any("DELETE") {
            Level::Write
        } else if any("SELECT") {
            Level::Read
        } else {
            Level::None
        };
        let in_part = any("SELECT") && !whole("SELECT");
        let columns = relation.columns.iter();
        let hidden = columns.filter(|it| in_part && !it.granted.iter().any(|it| it == "SELECT"));
        Self {
            level,
            hidden: hidden.map(|column| column.name.clone()).collect(),
        }
    }
}

impl<'a> Entry<'a> {
    fn unchanged(relation: &'a Relation) -> Self {
        let before = Access::held_on(relation);
        Self {
            relation,
            after: before.clone(),
            before,
            named: false,
        }
    }

    pub fn is_granted(&self) -> bool {
        self.after.level > Level::None
    }
}

/// A name beats `schema.*`. Among equals, `--revoke` beats `--write`, which beats `--read`.
pub fn levels<'a>(
    survey: &'a Survey,
    request: &Request,
    remarks: &mut Vec<Remark>,
) -> Result<Entries<'a>> {
    let held = survey.relations.iter().map(Entry::unchanged);
    let mut entries: Entries = held
        .filter(|entry| entry.is_granted() || !entry.relation.granted.is_empty())
        .map(|entry| (entry.relation.oid, entry))
        .collect();
    let mut asked = BTreeMap::new();
    let lists = [
        (Level::Read, &request.read),
        (Level::Write, &request.write),
        (Level::None, &request.revoke),
    ];
    for (level, list) in lists {
        for text in list {
            let (relations, named) = match survey.find(text)? {
                Found::One(relation) => (vec![relation], !request.ticked),
                Found::Schema(relations) => (relations, false),
            };
            for relation in relations {
                if named || !matches!(asked.get(&relation.oid), Some((_, _, true))) {
                    asked.insert(relation.oid, (relation, level, named));
                }
            }
        }
    }
    for (relation, level, named) in asked.into_values() {
        let entry = entries
            .entry(relation.oid)
            .or_insert_with(|| Entry::unchanged(relation));
        entry.named = named;
        entry.after.level = match (named, level) {
            (_, Level::None) => Level::None,
            (true, _) => require(survey, relation, level).map(|()| level)?,
            (false, _) => most_possible(survey, relation, level, remarks).max(entry.before.level),
        };
    }
    remark_on_keyless(&entries, remarks);
    Ok(entries)
}

/// `schema.*` gives what it can, and says what it left out.
fn most_possible(
    survey: &Survey,
    relation: &Relation,
    level: Level,
    remarks: &mut Vec<Remark>,
) -> Level {
    if require(survey, relation, Level::Read).is_err() {
        remarks.push(Remark::NotYours(relation.quoted.clone()));
        return Level::None;
    }
    if level == Level::Read || relation.kind != Kind::Table {
        return Level::Read;
    }
    if !relation.owned {
        remarks.push(Remark::ReadOnlyNotYours(relation.quoted.clone()));
        return Level::Read;
    }
    if is_keyless(relation) {
        remarks.push(Remark::ReadOnlyKeyless(relation.quoted.clone()));
        return Level::Read;
    }
    Level::Write
}

fn require(survey: &Survey, relation: &Relation, level: Level) -> Result<()> {
    let Relation { quoted, owner, .. } = relation;
    if let Some(root) = relation.partition_of.and_then(|oid| survey.get(oid)) {
        bail!("{quoted} is a partition. Name its table, {}", root.quoted);
    }
    if level == Level::Write && relation.kind == Kind::Other {
        bail!("{quoted} cannot be guarded, since it is not a plain table or view. Use --read");
    }
    if level == Level::Write && !relation.owned {
        bail!(
            "{quoted} belongs to {owner}, and only its owner can guard it. Run this as {owner}, \
             or as a member of that role"
        );
    }
    if !relation.grantable {
        bail!(
            "{quoted} belongs to {owner}, and you may not pass it on. Run this as {owner}, or have \
             them give you SELECT on it WITH GRANT OPTION"
        );
    }
    match survey.closed_schemas.get(&relation.schema) {
        Some(schema) if !schema.grantable => bail!(
            "schema {} belongs to {}, and you may not let the agent use it. Have them give you \
             USAGE on it WITH GRANT OPTION",
            schema.quoted,
            schema.owner
        ),
        _ => Ok(()),
    }
}

fn remark_on_keyless(entries: &Entries, remarks: &mut Vec<Remark>) {
    for Entry {
        relation, after, ..
    } in entries.values()
    {
        if after.level == Level::Write && is_keyless(relation) {
            remarks.push(Remark::Keyless(relation.quoted.clone()));
        }
    }
}

fn is_keyless(relation: &Relation) -> bool {
    relation.kind == Kind::Table && !relation.columns.iter().any(|column| column.key)
}
