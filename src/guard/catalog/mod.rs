//! Reads what the rules keep in memory.

use serde::Deserialize;

use super::Guard;
use crate::problem::Problem;
use crate::rules::{Catalog, Relation, quoted};
use crate::upstream::{Param, ToParam};

mod directory;
mod table;

pub use self::directory::{DIRECTORY_SQL, Directory, Entry, comments, directory};
pub use self::table::{ForeignKey, Index, TABLE_SQL, Table, TableColumn, UniqueKey};

/// Takes relations' names, or null for everything. Gives what `Catalog::new` takes, as JSON.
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
    let (contents, policy) = tokio::try_join!(guard.call(CONTENTS_SQL, &[&Param::NULL]), policy)?;
    Ok(Catalog::new(contents, &policy))
}

/// Only the relations of these names, in any schema: enough to describe them, not to judge a statement.
pub async fn load_named(guard: &Guard, names: &[&str]) -> Result<Catalog, Problem> {
    let names: &[&dyn ToParam] = &[&names];
    let policy = guard.call("select basalt.catalog_policy_of($1)", names);
    let (contents, policy) = tokio::try_join!(guard.call(CONTENTS_SQL, names), policy)?;
    Ok(Catalog::new(contents, &policy))
}

/// Whether the agent sees no row of a table that seems to have some.
pub async fn hides_every_row(guard: &Guard, table: &Relation) -> Result<bool, Problem> {
    // The agent cannot count what it cannot see, so this goes by the table's storage and statistics.
    let sql = format!(
        "select not exists (select from {}.{}) and exists (
           select from pg_catalog.pg_class c
           where c.oid = any ($1::oid || array(select relid::oid from pg_catalog.pg_partition_tree($1::oid)))
             and pg_catalog.pg_relation_size(c.oid) > 0
             and (pg_catalog.pg_stat_get_live_tuples(c.oid) > 0 or pg_catalog.pg_stat_get_dead_tuples(c.oid) = 0))",
        quoted(&table.schema),
        quoted(&table.name),
    );
    guard.call(&sql, &[&table.oid]).await
}
