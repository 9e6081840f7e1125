//! Visits every node of a statement, resolving names as Postgres will.
//!
//! The walk refuses what is not allowed, and any node that it does not know. On the way it notes
//! where each `*` gets its columns and which queries pass rows on one for one, for the rewrite.

mod calls;
mod columns;
mod expression;
mod from;
mod model;
mod select;
mod write;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use pg_query::NodeEnum;
use pg_query::protobuf::Node;

use self::model::{Columns, Level};
pub use self::model::{Field, Origin, Part, Query, QueryId, Source, SourceId, Spot, Star};
use super::judge::node_name;
use super::{Catalog, Mode, Relation, SearchPath};
use crate::problem::{Cause, Problem};

/// Bounds the columns copied and compared for one statement, which a few bytes of SQL can multiply.
const WORK_STEPS: usize = 20_000_000;
/// Keeping a column costs about as much as comparing this many, and holds memory too.
const STEPS_TO_KEEP_COLUMN: usize = 20;

/// The columns that the rewrite adds start with this.
pub const ADDED_COLUMN_PREFIX: &str = "basalt.";

type Visited = Result<(), Problem>;

#[expect(clippy::struct_excessive_bools, reason = "independent findings")]
pub struct Walk<'a> {
    pub catalog: &'a Catalog,
    pub path: &'a SearchPath,
    pub mode: Mode,

    pub tables: Vec<Arc<Relation>>,
    pub sources: Vec<Source<'a>>,
    pub queries: Vec<Query<'a>>,
    pub stars: Vec<Star<'a>>,
    /// Where the statement has a column number, as in `ORDER BY 2`.
    pub ordinals: Vec<i32>,
    pub locks_rows: bool,
    pub used_search_path: bool,
    pub met_unknown_name: bool,
    /// The statement uses a name that an added column could take.
    pub has_reserved_name: bool,

    /// The enclosing queries, innermost last.
    levels: Vec<Level<'a>>,
    table_oids: HashSet<u32>,
    /// The `set_config` calls that have been checked, by location.
    permitted_calls: HashSet<i32>,
    /// Names found for tables, so that a long search path is followed once for each.
    found_on_path: HashMap<&'a str, Option<&'a Arc<Relation>>>,
    /// A FROM item has a name that only Postgres knows, so a qualifier could mean that item.
    has_unnamed_function: bool,
    is_write: bool,
    column_references: usize,
    steps: usize,
}

impl<'a> Walk<'a> {
    pub fn new(catalog: &'a Catalog, path: &'a SearchPath, mode: Mode) -> Self {
        Self {
            catalog,
            path,
            mode,
            tables: Vec::new(),
            sources: Vec::new(),
            queries: Vec::new(),
            stars: Vec::new(),
            ordinals: Vec::new(),
            locks_rows: false,
            used_search_path: false,
            met_unknown_name: false,
            has_reserved_name: false,
            // The statement itself is the outermost level, so there always is one.
            levels: vec![Level::default()],
            table_oids: HashSet::default(),
            permitted_calls: HashSet::default(),
            found_on_path: HashMap::default(),
            has_unnamed_function: false,
            is_write: false,
            column_references: 0,
            steps: 0,
        }
    }

    fn level(&mut self) -> &mut Level<'a> {
        let innermost = self.levels.len() - 1;
        &mut self.levels[innermost]
    }

    fn spend(&mut self, steps: usize) -> Visited {
        self.steps += steps;
        if self.steps > WORK_STEPS {
            return Err(
                Problem::new(Cause::ParseError).saying("the statement is too complex to check")
            );
        }
        Ok(())
    }

    /// Makes a FROM item visible in the current query.
    fn add_source(&mut self, source: Source<'a>) -> Result<SourceId, Problem> {
        self.keep(&source.columns)?;
        let id = self.sources.len();
        self.sources.push(source);
        self.level().sources.push(id);
        Ok(id)
    }

    fn keep(&mut self, columns: &Columns) -> Visited {
        let mut names = columns.fields.iter().filter_map(|field| field.name);
        self.has_reserved_name |= names.any(|name| name.starts_with(ADDED_COLUMN_PREFIX));
        self.spend(columns.fields.len() * STEPS_TO_KEEP_COLUMN)
    }
}

/// The parts of a dotted name, or a list of names.
pub fn names(nodes: &[Node]) -> Vec<&str> {
    nodes.iter().filter_map(name).collect()
}

fn name(node: &Node) -> Option<&str> {
    match &node.node {
        Some(NodeEnum::String(string)) => Some(&string.sval),
        _ => None,
    }
}

fn inner(node: Option<&Node>) -> Option<&NodeEnum> {
    node?.node.as_ref()
}

fn unknown(node: Option<&NodeEnum>) -> Problem {
    let name = node.map_or_else(|| "an empty node".to_owned(), node_name);
    Problem::new(Cause::StatementNotAllowed).saying(format!("{name} is not allowed here"))
}
