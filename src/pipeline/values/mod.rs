//! Values between Postgres and JSON, with no digit lost either way.

mod binary;
mod json;
mod param;
mod shape;
#[cfg(test)]
mod tests;

pub use binary::readable;
pub use json::RowWriter;
pub use param::param;
pub use shape::{Shape, Shapes};
