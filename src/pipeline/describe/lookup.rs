//! Finds one table by name, without reading the rest of the catalogue.

use std::sync::Arc;

use crate::guard::catalog;
use crate::pipeline::Agent;
use crate::problem::Result;
use crate::rules::{Relation, SearchPath, identifiers};

/// Reads the name as SQL would, and failing that as it is spelled.
pub async fn look_up(agent: &Agent, name: &str) -> Result<Option<Arc<Relation>>> {
    if name.contains('\0') {
        return Ok(None);
    }
    let as_sql = identifiers(name, '.').unwrap_or_default();
    let readings: [Vec<&str>; 2] = [
        as_sql.iter().map(String::as_str).collect(),
        name.splitn(2, '.').collect(),
    ];
    let tables = readings.iter().filter_map(|parts| parts.last().copied());
    let catalog = catalog::load_named(&agent.guard, &tables.collect::<Vec<_>>()).await?;
    let found = readings.iter().find_map(|parts| match parts[..] {
        [schema, table] => catalog.named(schema, table),
        [table] => catalog.on_path(&SearchPath::default(), table),
        _ => None,
    });
    Ok(found.cloned())
}
