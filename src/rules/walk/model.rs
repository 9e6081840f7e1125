//! What the walk learns about a statement's queries and FROM items.

use std::sync::Arc;

use crate::problem::{Cause, Fact, Problem};
use crate::rules::{Column, Relation};

pub type QueryId = usize;
pub type SourceId = usize;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// `None` where only Postgres knows what it will call the column.
    pub name: Option<&'a str>,
    pub hidden: Option<(&'a Relation, &'a Column)>,
}

impl<'a> Field<'a> {
    pub fn plain(name: Option<&'a str>) -> Self {
        Self { name, hidden: None }
    }

    /// Refuses a use of the field if it is hidden, adding `advice` to the message.
    pub fn check_visible(&self, advice: &str) -> Result<(), Problem> {
        let Some((table, column)) = self.hidden else {
            return Ok(());
        };
        let (table, column) = (table.display_name(), &column.name);
        Err(Problem::new(Cause::ColumnHidden)
            .saying(format!(
                "the column {table}.{column} is hidden from this agent{advice}"
            ))
            .with(Fact::Table, table)
            .with(Fact::Column, column)
            .with_sql_state("42501"))
    }
}

/// The columns of a FROM item or query, in order. The default is "nothing is known".
#[derive(Clone, Default)]
pub struct Columns<'a> {
    pub fields: Vec<Field<'a>>,
    /// `fields` has them all.
    pub complete: bool,
    /// The list has a table's `*` in it, so it changes when the table does.
    pub from_catalog: bool,
}

impl<'a> Columns<'a> {
    pub fn empty() -> Self {
        Self {
            complete: true,
            ..Self::default()
        }
    }

    pub fn of(relation: &'a Relation) -> Self {
        // `--hide` is a column privilege, so a column that is added later starts out hidden. A table
        // with no readable column is left for Postgres to refuse.
        let reads_some = relation.allows("SELECT");
        let field = |column: &'a Column| Field {
            name: Some(&column.name),
            hidden: (reads_some && !column.readable).then_some((relation, column)),
        };
        let fields: Vec<_> = relation.columns.iter().map(field).collect();
        Self {
            complete: !fields.is_empty(),
            fields,
            from_catalog: true,
        }
    }

    pub fn find(&self, name: &str) -> impl Iterator<Item = &Field<'a>> {
        self.fields
            .iter()
            .filter(move |field| field.name == Some(name))
    }

    pub fn all_named(&self) -> bool {
        self.complete && self.fields.iter().all(|field| field.name.is_some())
    }

    pub fn first_hidden(&self) -> Option<&Field<'a>> {
        self.fields.iter().find(|field| field.hidden.is_some())
    }

    /// Applies the column names of `AS alias (a, b)`.
    pub fn renamed(mut self, aliases: &[&'a str]) -> Self {
        if !self.complete && !aliases.is_empty() {
            // With gaps in the list, there is no telling which of the known names survive.
            self.fields.retain(|field| field.hidden.is_some());
            self.fields
                .splice(..0, aliases.iter().map(|alias| Field::plain(Some(alias))));
            return self;
        }
        for (field, alias) in self.fields.iter_mut().zip(aliases) {
            field.name = Some(alias);
        }
        self
    }
}

/// A FROM item.
pub struct Source<'a> {
    pub name: Option<&'a str>,
    /// Set for a table with no alias, which `schema.table.column` can reach.
    pub schema: Option<&'a str>,
    pub columns: Columns<'a>,
    pub origin: Origin<'a>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Table(&'a Arc<Relation>),
    /// A subquery or a WITH query.
    Query(QueryId),
    Other,
}

pub struct Query<'a> {
    pub columns: Columns<'a>,
    /// The FROM items that its select list can name.
    pub sources: Vec<SourceId>,
    /// Where columns can be added to its select list. `None` if that would change its meaning.
    pub end: Option<Spot>,
    /// Some use of it, such as a whole-row reference, would notice added columns.
    pub sealed: bool,
}

/// A place in the statement, by a location in its parse tree.
#[derive(Clone, Copy)]
pub enum Spot {
    /// An entry of a select list.
    Target(i32),
    /// The table of `TABLE name`.
    TableCommand(i32),
}

/// A `*` or `name.*` in a select or RETURNING list.
pub struct Star<'a> {
    pub spot: Spot,
    /// `None` in RETURNING.
    pub query: Option<QueryId>,
    pub is_last_target: bool,
    pub parts: Vec<Part<'a>>,
}

/// A run of the columns that a `*` stands for.
#[derive(Clone)]
pub enum Part<'a> {
    Source {
        id: SourceId,
        /// The columns that a join has merged.
        without: Vec<&'a str>,
    },
    /// A column of `JOIN … USING`, which only its bare name can reach.
    Merged { name: &'a str, unambiguous: bool },
    /// Whatever a NATURAL JOIN merges when one side's columns are not known.
    Unknown,
}

/// A query that is being walked.
#[derive(Default)]
pub struct Level<'a> {
    pub sources: Vec<SourceId>,
    pub with_queries: Vec<WithQuery<'a>>,
    pub aggregated: bool,
    /// The walk is in a clause where an aggregate of this query could stand.
    pub in_output: bool,
    /// Column references known to mean one of its FROM items.
    pub references: usize,
}

pub struct WithQuery<'a> {
    pub name: &'a str,
    pub aliases: Vec<&'a str>,
    /// `None` until it has been walked, which under WITH RECURSIVE can be after its first use.
    pub query: Option<QueryId>,
    pub used_early: bool,
}
