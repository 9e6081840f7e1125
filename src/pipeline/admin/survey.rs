//! The application's tables as `basalt_guard.survey` found them, and looking them up by name.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;

use super::names::{self, Part};

pub type Oid = u32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Relation {
    pub oid: Oid,
    pub schema: String,
    pub name: String,
    /// `schema.table`, fit for SQL and for people.
    pub quoted: String,
    pub kind: Kind,
    pub partition_of: Option<Oid>,
    pub parents: Vec<Oid>,
    pub owner: String,
    /// Whether the guard's owner has the rights of the relation's.
    pub owned: bool,
    pub grantable: bool,
    pub in_extension: bool,
    pub row_security: bool,
    /// Whether the agent has the policy that `--agent-rls=all-rows` makes.
    pub agent_policy: bool,
    /// Privileges granted to the agent's role itself on the whole relation.
    pub granted: Vec<String>,
    pub columns: Vec<Column>,
    pub sequences: Vec<Sequence>,
    pub sources: Vec<Source>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Kind {
    Table,
    View,
    /// A materialized view or a foreign table.
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    pub name: String,
    pub quoted: String,
    pub type_name: String,
    pub type_schema: String,
    pub key: bool,
    /// An INSERT must give it a value.
    pub required: bool,
    pub granted: Vec<String>,
    pub generated_from: Vec<String>,
}

#[derive(Deserialize)]
pub struct Sequence {
    pub quoted: String,
    pub grantable: bool,
}

/// Something that a view reads.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub oid: Oid,
    pub column: Option<String>,
    pub whole_row: bool,
}

#[derive(Deserialize)]
pub struct ClosedSchema {
    pub quoted: String,
    pub owner: String,
    pub grantable: bool,
}

pub struct Survey {
    pub relations: Vec<Relation>,
    pub closed_schemas: BTreeMap<String, ClosedSchema>,
    search_path: Vec<String>,
    by_oid: HashMap<Oid, usize>,
    by_name: HashMap<String, Vec<usize>>,
}

/// What a table's name or `schema.*` stood for.
pub enum Found<'a> {
    One(&'a Relation),
    Schema(Vec<&'a Relation>),
}

impl Survey {
    pub fn new(
        relations: Vec<Relation>,
        closed_schemas: BTreeMap<String, ClosedSchema>,
        search_path: Vec<String>,
    ) -> Self {
        let mut by_oid = HashMap::new();
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (place, relation) in relations.iter().enumerate() {
            by_oid.insert(relation.oid, place);
            by_name
                .entry(relation.name.clone())
                .or_default()
                .push(place);
        }
        Self {
            relations,
            closed_schemas,
            search_path,
            by_oid,
            by_name,
        }
    }

    pub fn get(&self, oid: Oid) -> Option<&Relation> {
        self.by_oid.get(&oid).map(|place| &self.relations[*place])
    }

    pub fn find(&self, text: &str) -> Result<Found<'_>> {
        match &names::parts(text)?[..] {
            [schema, Part::Star] => self.schema(schema, text).map(Found::Schema),
            [Part::Star] => bail!("name the schema too, as in 'public.*'"),
            table => self.table(table, text).map(Found::One),
        }
    }

    pub fn find_column(&self, text: &str) -> Result<(&Relation, &Column)> {
        let parts = names::parts(text)?;
        let [table @ .., name] = &parts[..] else {
            bail!("a column's name is empty");
        };
        if table.is_empty() {
            bail!("`{text}` needs its table, as in users.{text}");
        }
        let relation = self.table(table, text)?;
        let readings = name.readings();
        let columns = relation.columns.iter();
        let named = columns.filter(|column| readings.contains(&column.name));
        let column = only(named, text)?.ok_or_else(|| {
            let all: Vec<_> = relation.columns.iter().map(|it| &*it.quoted).collect();
            anyhow!(
                "there is no column `{text}`. {} has: {}",
                relation.quoted,
                all.join(", ")
            )
        })?;
        Ok((relation, column))
    }

    /// A partition goes with its table, and an extension's tables are not the application's.
    fn schema(&self, schema: &Part, text: &str) -> Result<Vec<&Relation>> {
        let readings = schema.readings();
        let present = |name: &&String| self.relations.iter().any(|it| it.schema == **name);
        let name = only(readings.iter().filter(present), text)?
            .ok_or_else(|| anyhow!("`{text}` matches no table"))?;
        let members = self.relations.iter().filter(|it| it.schema == *name);
        Ok(members
            .filter(|it| it.partition_of.is_none() && !it.in_extension)
            .collect())
    }

    fn table(&self, parts: &[Part], text: &str) -> Result<&Relation> {
        let (schemas, name) = match parts {
            [name] => (None, name),
            [schema, name] => (Some(schema.readings()), name),
            _ => bail!("`{text}` has too many parts"),
        };
        let readings = name.readings();
        let places = readings.iter().filter_map(|name| self.by_name.get(name));
        let named = places.flatten().map(|place| &self.relations[*place]);
        let schemas = schemas.unwrap_or_else(|| {
            let has_it = |schema: &&String| named.clone().any(|it| it.schema == **schema);
            Vec::from_iter(self.search_path.iter().find(has_it).cloned())
        });
        only(named.filter(|it| schemas.contains(&it.schema)), text)?
            .ok_or_else(|| self.no_such_table(text, &readings))
    }

    fn no_such_table(&self, text: &str, readings: &[String]) -> anyhow::Error {
        const SUGGESTIONS: usize = 3;
        let wanted = readings.first().map(|name| name.to_lowercase());
        let wanted = wanted.unwrap_or_default();
        let alike = |relation: &&Relation| {
            !wanted.is_empty() && strsim::osa_distance(&relation.name.to_lowercase(), &wanted) <= 2
        };
        let alike = self.relations.iter().filter(alike).take(SUGGESTIONS);
        let alike: Vec<_> = alike.map(|relation| &*relation.quoted).collect();
        if alike.is_empty() {
            return anyhow!("there is no table for `{text}`");
        }
        anyhow!(
            "there is no table for `{text}`. Did you mean {}?",
            alike.join(" or ")
        )
    }
}

fn only<T>(mut candidates: impl Iterator<Item = T>, text: &str) -> Result<Option<T>> {
    let first = candidates.next();
    if candidates.next().is_some() {
        bail!(
            "`{text}` fits names that differ only in case. Put the one you mean in double \
             quotes, inside single quotes for the shell"
        );
    }
    Ok(first)
}
