//! The tables that are worth listing, with what the rules' catalogue does not hold about them.

use foldhash::HashMap;
use serde::Deserialize;

use crate::guard::Guard;
use crate::problem::Result;

/// Takes whether to read column comments too, and the oids to look at or null for all. Gives a [`Directory`] as JSON.
pub const DIRECTORY_SQL: &str = include_str!("directory.sql");

const COMMENTS_SQL: &str = "
    select coalesce(pg_catalog.json_object_agg(objoid, pg_catalog.left(description, 500)), '{}')
    from pg_catalog.pg_description
    where objoid >= 16384 and classoid = 'pg_catalog.pg_class'::pg_catalog.regclass and objsubid = 0";

/// All of it, or the part about the relations in `only`.
pub async fn directory(guard: &Guard, only: Option<&[u32]>) -> Result<Directory> {
    guard.call(DIRECTORY_SQL, &[&false, &only]).await
}

/// The comment of each of the users' relations that has one.
pub async fn comments(guard: &Guard) -> Result<HashMap<u32, String>> {
    guard.call(COMMENTS_SQL, &[]).await
}

#[derive(Deserialize)]
pub struct Directory {
    pub unreadable: usize,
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
