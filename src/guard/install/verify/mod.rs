//! Compares the guard in the database with the one in this binary.
//!
//! The catalogue is read back as the DDL that would make it. That and the shipped SQL are then
//! boiled down to facts in the same way, so nothing here knows what the guard consists of.

mod facts;
mod spelling;

use std::collections::BTreeSet;

use self::facts::Facts;
use super::Release;
use crate::guard::Guard;
use crate::problem::Result;

/// Reads the catalogue itself: a guard that was tampered with cannot vouch for itself.
const INSTALLED: &str = include_str!("installed.sql");
/// These two may, since their own definitions are compared.
const WANTED_TRIGGERS: &str = "select basalt.wanted_triggers()";
const UNGUARDED_TABLES: &str =
    "select pg_catalog.jsonb_path_query_array(basalt.health(), '$.gaps[*].table')";

/// A sentence for each part of the guard that is changed, missing or extra.
pub async fn verify(guard: &Guard) -> Result<Vec<String>> {
    let release = Release::shipped();
    let mut shipped = Facts::default();
    for migration in release.migrations_after(0) {
        shipped.learn(&migration.sql)?;
    }
    shipped.learn(release.functions())?;
    shipped.pin_settings();
    shipped.learn(&guard.call::<String>(WANTED_TRIGGERS, &[]).await?)?;

    let mut installed = Facts::default();
    installed.learn(&guard.call::<String>(INSTALLED, &[]).await?)?;

    let parts: BTreeSet<_> = shipped.parts().chain(installed.parts()).collect();
    let differences = parts.into_iter().filter_map(|part| {
        let state = match (shipped.about(part), installed.about(part)) {
            (_, None) => "is missing",
            (None, _) => "is not part of the guard",
            (wanted, found) if wanted != found => "was changed",
            _ => return None,
        };
        Some(format!("{part} {state}"))
    });
    let unguarded: Vec<String> = guard.call(UNGUARDED_TABLES, &[]).await?;
    let gaps = unguarded
        .iter()
        .map(|table| format!("the agent can change {table}, which has no working trigger"));
    Ok(differences.chain(gaps).collect())
}
