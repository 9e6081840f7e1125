//! What the rules say about a statement.

use std::sync::Arc;

use super::rewrite::Edit;
use super::{Piece, Relation, SearchPath};
use crate::problem::Problem;

/// The way in by which a statement came. Each allows different statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Wire,
    Query,
    Write,
    ReadOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Select,
    Insert,
    Update,
    Delete,
    Other,
}

impl Op {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Other => "OTHER",
        }
    }
}

/// A refusal, with what the ledger records about it.
#[derive(Debug)]
pub struct Refused {
    pub problem: Problem,
    pub op: Op,
    pub intent: Option<String>,
}

impl From<Problem> for Box<Refused> {
    fn from(problem: Problem) -> Self {
        Self::new(Refused {
            problem,
            op: Op::Other,
            intent: None,
        })
    }
}

/// Leave to run every statement of one shape.
#[derive(Debug)]
pub struct Verdict {
    pub kind: Kind,
    /// Every relation that the statement names, once each.
    pub tables: Vec<Arc<Relation>>,
    pub table_names: Arc<[String]>,
    /// The tables whose row versions end each result row, in order.
    pub tracked: Vec<Tracked>,
    pub(super) edits: Vec<Edit>,
    pub(super) basis: Basis,
}

/// What a verdict took for granted, beyond the statement's shape.
#[derive(Debug, Default)]
pub(super) struct Basis {
    pub generation: u64,
    /// Set when a name exists in several schemas.
    pub search_path: Option<SearchPath>,
    /// The literals that a rule read, by token.
    pub literals: Vec<(usize, Box<str>)>,
    pub needs_fresh_catalog: bool,
}

impl Verdict {
    pub fn op(&self) -> Op {
        match &self.kind {
            Kind::Read { .. } | Kind::Declare { .. } | Kind::Fetch { .. } => Op::Select,
            Kind::Write(write) => write.op,
            _ => Op::Other,
        }
    }

    /// How many columns at the end of each result row are not the client's.
    pub fn hidden_columns(&self) -> usize {
        self.tracked
            .iter()
            .map(|tracked| 1 + tracked.key_columns)
            .sum()
    }

    pub fn has_row_security(&self) -> bool {
        self.tables.iter().any(|table| table.row_security)
    }

    /// Whether a pause stops the statement. A paused agent may still end its transaction.
    pub fn touches_data(&self) -> bool {
        self.op() != Op::Other || matches!(self.kind, Kind::Move { .. } | Kind::Apply)
    }

    /// Whether the verdict met an unknown name or spelled out a table's `*`, so that even a
    /// slightly old catalogue could make it wrong.
    pub fn needs_fresh_catalog(&self) -> bool {
        self.basis.needs_fresh_catalog
    }

    /// The memory that keeping the verdict holds on to.
    pub fn approximate_bytes(&self) -> usize {
        let edits = self
            .edits
            .iter()
            .map(|edit| edit.text.len() + size_of::<Edit>());
        // A literal that was read is kept twice: as a token and in the statement's kind.
        let literals = self
            .basis
            .literals
            .iter()
            .map(|(_, text)| 2 * text.len() + size_of::<Assignment>());
        let names = self
            .table_names
            .iter()
            .map(|name| name.len() + size_of::<String>());
        size_of::<Self>() + edits.chain(literals).chain(names).sum::<usize>()
    }

    /// Of the catalogue under which it was given.
    pub fn generation(&self) -> u64 {
        self.basis.generation
    }

    pub fn rests_on(&self, generation: u64, search_path: &SearchPath) -> bool {
        self.basis.generation == generation
            && self
                .basis
                .search_path
                .as_ref()
                .is_none_or(|own| own == search_path)
    }

    /// Whether a statement of this verdict's shape also has the literals that the rules read.
    pub fn covers(&self, piece: &Piece) -> bool {
        self.basis
            .literals
            .iter()
            .all(|(index, text)| piece.token_text(*index) == &**text)
    }
}

/// One table's columns at the end of a result row: `xmin`, then the primary key.
/// Through an inheritance parent, `xmin` is followed by `@` and the oid of the table that has the row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracked {
    pub table: u32,
    pub key_columns: usize,
    /// For each of these columns: the size of an integer that is not cast, or 0 for text. Casts are
    /// left out where they can be, as they cost Postgres more than the columns do.
    pub integer_bytes: Vec<u8>,
}

#[derive(Debug)]
pub enum Kind {
    Read {
        locking: bool,
        settings: Vec<Assignment>,
    },
    Write(Write),
    Begin,
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Set(Assignment),
    SetTransaction,
    SetConstraints,
    ResetAll,
    DiscardAll,
    /// `None` is `ALL`.
    Deallocate(Option<String>),
    Declare {
        name: String,
        hold: bool,
    },
    Fetch {
        name: String,
    },
    Move {
        name: String,
    },
    /// `None` is `ALL`.
    Close(Option<String>),
    /// `CALL basalt.apply(…)`.
    Apply,
    Show,
    /// UNLISTEN and the lesser DISCARDs.
    Harmless,
}

#[derive(Debug)]
pub struct Write {
    pub op: Op,
    /// `None` when there is no such table, which Postgres will report.
    pub table: Option<Arc<Relation>>,
    pub returning: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    Text(String),
    /// `$n`, counted from 1.
    Parameter(usize),
}

/// A change to a setting. A text value has passed the allow-list; a parameter has yet to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub name: String,
    /// `None` goes back to the default.
    pub value: Option<Argument>,
    pub local: bool,
}
