//! Values between Postgres and JSON, with no digit lost either way.

mod binary;
mod json;
mod param;
mod shape;
#[cfg(test)]
mod tests;

pub use binary::{readable, text_of};
pub use json::{RowWriter, write_json};
pub use param::param;
pub use shape::{Shape, Shapes};
