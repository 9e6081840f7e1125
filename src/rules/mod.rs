//! SQL text in, verdict out. Nothing here does I/O.
//!
//! A string is cut into statements by its tokens ([`Script`]). Each is parsed by Postgres's own
//! grammar, walked in full and judged ([`judge`]). A verdict speaks of tokens rather than bytes, so
//! it holds for every statement of the same shape, whatever its literals, comments and spacing.

mod catalog;
mod functions;
mod judge;
mod repeats;
mod rewrite;
mod script;
mod search_path;
mod session;
pub mod settings;
mod size;
mod statement;
#[cfg(test)]
mod tests;
mod tracking;
mod verdict;
mod walk;

pub use catalog::{Catalog, Column, Policy, Relation};
pub use judge::{PARSER_STACK_BYTES, judge};
pub use script::{Piece, Script, starts_as_query, utf8};
pub use search_path::{SearchPath, identifiers};
pub use size::is_light;
pub use statement::Statement;
pub use verdict::{Argument, Assignment, Kind, Mode, Op, Refused, Tracked, Verdict, Write};

/// An identifier as SQL. Always quoted, since the keywords differ between Postgres versions.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
