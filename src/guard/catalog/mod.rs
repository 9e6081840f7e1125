//! Reads what the rules keep in memory.

use serde::Deserialize;

use super::Guard;
use crate::problem::Problem;
use crate::rules::{Catalog, Relation, quoted};

mod directory;
mod table;

pub use self::directory::{DIRECTORY_SQL, Directory, Entry};
pub use self::table::{ForeignKey, Index, TABLE_SQL, Table, TableColumn, UniqueKey};

/// Gives what `Catalog::new` takes, as JSON.
pub const CONTENTS_SQL: &str = include_str!("contents.sql");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub paused: bool,
    pub allowed_functions: Vec<String>,
    /// Changes whenever the schema or a privilege does.
    pub digest: Option<String>,
    pub digest_microseconds: u64,
}

pub async fn state(guard: &Guard, with_digest: bool) -> Result<State, Problem> {
    guard
        .call("select basalt.catalog_state($1)", &[&with_digest])
        .await
}

pub async fn load(guard: &Guard) -> Result<Catalog, Problem> {
    let policy = guard.call("select basalt.catalog_policy()", &[]);
    let (contents, policy) = tokio::try_join!(guard.call(CONTENTS_SQL, &[]), policy)?;
    Ok(Catalog::new(contents, &policy))
}

/// Whether the agent sees no row of a table that seems to have some.
pub async fn hides_every_row(guard: &Guard, table: &Relation) -> Result<bool, Problem> {
    // The agent cannot count what it cannot see, so this goes by the table's storage and statistics.
    let sql = format!(
        "select not exists (select from {}.{}) and exists (
           select from pg_catalog.pg_class c
           where (c.oid = $1::oid or c.oid in (select relid from pg_catalog.pg_partition_tree($1::oid)))
             and pg_catalog.pg_relation_size(c.oid) > 0
             and (pg_catalog.pg_stat_get_live_tuples(c.oid) > 0 or pg_catalog.pg_stat_get_dead_tuples(c.oid) = 0))",
        quoted(&table.schema),
        quoted(&table.name),
    );
    guard.call(&sql, &[&table.oid]).await
}
