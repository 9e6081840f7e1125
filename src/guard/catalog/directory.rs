//! The tables that are worth listing, with what the rules' catalogue does not hold about them.

use foldhash::HashMap;
use serde::Deserialize;

/// Takes whether to read column comments too. Gives a [`Directory`] as JSON.
pub const DIRECTORY_SQL: &str = include_str!("directory.sql");

#[derive(Deserialize)]
pub struct Directory {
    pub unreadable: u64,
    pub entries: Vec<Entry>,
}

#[derive(Deserialize)]
pub struct Entry {
    pub oid: u32,
    pub estimated_rows: Option<u64>,
    pub comment: Option<String>,
    /// By column name, readable or not.
    pub column_comments: HashMap<String, String>,
}
