//! What the rules know of a database, as one role sees it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::SearchPath;
use super::functions::{Function, Functions};

/// Shared by all catalogues, so that a verdict is never taken for another catalogue's.
static GENERATIONS: AtomicU64 = AtomicU64::new(1);

/// What Postgres's own catalogues say.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    role: String,
    search_path: String,
    relations: Vec<Relation>,
    functions: Vec<Function>,
    unsafe_operators: HashSet<String>,
    types: HashSet<String>,
}

/// What the guard says.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    allowed_functions: HashSet<String>,
    /// The relations whose changes the guard would record.
    guarded: HashSet<u32>,
    /// The tables behind the views and inheritance parents that the role may write to.
    #[serde(default)]
    written_through: HashSet<u32>,
}

impl Policy {
    /// For a database with no guard.
    pub fn allowing(functions: impl IntoIterator<Item = String>) -> Self {
        Self {
            allowed_functions: functions.into_iter().collect(),
            guarded: HashSet::default(),
            written_through: HashSet::default(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Relation {
    pub oid: u32,
    /// The top of its partition tree, or itself.
    pub root: u32,
    pub schema: String,
    pub name: String,
    qualified: String,
    /// `pg_class.relkind`.
    pub kind: char,
    /// Empty when the role has no privilege on the relation.
    pub columns: Vec<Column>,
    pub key: Vec<String>,
    /// Which of `SELECT`, `INSERT`, `UPDATE` and `DELETE` the role may run on it.
    privileges: Vec<String>,
    pub row_security: bool,
    /// Whether it is a table whose `xmin` the role can read.
    pub(super) versioned: bool,
    /// Whether the role can update or delete any row that reading it gives, by any name.
    pub(super) changeable: bool,
    /// The other tables that reading it reads, partitions aside.
    pub(super) heirs: Vec<Heir>,
    #[serde(skip)]
    pub guarded: bool,
}

/// A table that inherits from another. Its primary key is its own.
#[derive(Debug, Deserialize)]
pub(super) struct Heir {
    oid: u32,
    key: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Column {
    pub name: String,
    pub readable: bool,
    /// Whether a cast to text gives the same result under any settings.
    pub(super) casts_exactly: bool,
    /// Its type is json or jsonb, or a domain over one.
    pub holds_json: bool,
    /// 2, 4 or 8 for an integer, else 0.
    pub(super) integer_bytes: u8,
}

impl Relation {
    /// `schema.table`, quoted where SQL needs it.
    pub fn display_name(&self) -> String {
        self.qualified.clone()
    }

    pub fn allows(&self, privilege: &str) -> bool {
        self.privileges.iter().any(|held| held == privilege)
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, 'r' | 'p')
    }

    /// Whether the rules let through a write that the role has the privilege for.
    pub fn takes_writes(&self) -> bool {
        self.guarded && !(self.is_table() && self.key.is_empty())
    }

    /// Each primary key that a row read from it can have.
    pub(super) fn keys(&self) -> BTreeSet<&[String]> {
        let keys = self.keyed_tables().map(|(_, key)| key);
        keys.collect()
    }

    /// The tables whose rows come with it, but go by another key than this.
    pub(super) fn keyed_otherwise(&self, key: &[String]) -> impl Iterator<Item = u32> {
        let others = self.keyed_tables().filter(move |(_, own)| *own != key);
        others.map(|(oid, _)| oid)
    }

    fn keyed_tables(&self) -> impl Iterator<Item = (u32, &[String])> {
        let heirs = self.heirs.iter().map(|heir| (heir.oid, &heir.key[..]));
        let tables = heirs.chain([(self.oid, &self.key[..])]);
        tables.filter(|(_, key)| !key.is_empty())
    }

    pub fn visible_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.readable)
    }
}

pub struct Catalog {
    pub generation: u64,
    role: String,
    default_path: SearchPath,
    by_oid: HashMap<u32, Arc<Relation>>,
    by_name: HashMap<String, Vec<Arc<Relation>>>,
    pub(super) functions: Functions,
    pub(super) unsafe_operators: HashSet<String>,
    pub(super) types: HashSet<String>,
}

impl Catalog {
    pub fn new(contents: Contents, policy: &Policy) -> Self {
        let mut by_oid = HashMap::default();
        let mut by_name = HashMap::<_, Vec<_>>::default();
        let mut changeable = policy.written_through.clone();
        let granted = contents.relations.iter().filter(|it| it.changeable);
        changeable.extend(granted.map(|it| it.oid));
        for mut relation in contents.relations {
            relation.guarded = policy.guarded.contains(&relation.oid);
            let mut read = relation.heirs.iter().map(|heir| heir.oid);
            relation.changeable =
                changeable.contains(&relation.oid) || read.any(|oid| changeable.contains(&oid));
            let relation = Arc::new(relation);
            by_name
                .entry(relation.name.clone())
                .or_default()
                .push(relation.clone());
            by_oid.insert(relation.oid, relation);
        }
        let default_path = SearchPath::parse(&contents.search_path).unwrap_or_default();
        Self {
            generation: GENERATIONS.fetch_add(1, Ordering::Relaxed),
            role: contents.role,
            functions: Functions::new(contents.functions, &policy.allowed_functions, &default_path),
            default_path,
            by_oid,
            by_name,
            unsafe_operators: contents.unsafe_operators,
            types: contents.types,
        }
    }

    pub fn relation(&self, oid: u32) -> Option<&Arc<Relation>> {
        self.by_oid.get(&oid)
    }

    pub fn named(&self, schema: &str, name: &str) -> Option<&Arc<Relation>> {
        self.namesakes(name)
            .iter()
            .find(|relation| relation.schema == schema)
    }

    /// The relations of this name in every schema.
    pub(super) fn namesakes(&self, name: &str) -> &[Arc<Relation>] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The relation that Postgres finds for a name without a schema.
    pub fn on_path(&self, path: &SearchPath, name: &str) -> Option<&Arc<Relation>> {
        let schemas = path
            .schemas()
            .or(self.default_path.schemas())
            .unwrap_or_default();
        let implicit =
            (!schemas.iter().any(|schema| schema == "pg_catalog")).then_some("pg_catalog");
        implicit
            .into_iter()
            .chain(schemas.iter().map(|schema| {
                if schema == "$user" {
                    &self.role
                } else {
                    schema
                }
                .as_str()
            }))
            .find_map(|schema| self.named(schema, name))
    }
}
