//! Which tables the listings show, worked out once for each version of the catalogue.

use std::cmp::Reverse;
use std::sync::Arc;

use arc_swap::ArcSwapOption;

use crate::guard::catalog;
use crate::pipeline::Agent;
use crate::problem::Result;
use crate::rules::Relation;

/// Making sure that the catalogue is current takes time in proportion to the schema. Past this many
/// tables, a listing makes do with the one that the rules go by.
const CHECKED_TABLES: usize = 1000;

/// A table's place in a listing: the best score first, then by name.
pub type Rank = (Reverse<u32>, String);

#[derive(Default)]
pub struct Rosters(ArcSwapOption<Roster>);

pub struct Roster {
    generation: u64,
    /// In the overview's order.
    pub tables: Vec<(Rank, Arc<Relation>)>,
    pub unreadable: usize,
}

impl Rosters {
    pub(super) async fn get(&self, agent: &Agent) -> Result<Arc<Roster>> {
        let kept = self.0.load_full();
        let catalog = match &kept {
            Some(roster) if roster.size() > CHECKED_TABLES => {
                agent.checker.recent_catalog(agent).await?
            }
            _ => agent.checker.current_catalog(agent).await?,
        };
        if let Some(roster) = kept.filter(|roster| roster.generation == catalog.generation) {
            return Ok(roster);
        }
        let directory = catalog::directory(&agent.guard, None).await?;
        let entries = directory.entries.iter();
        let relations = entries.filter_map(|entry| catalog.relation(entry.oid));
        let mut tables: Vec<_> = relations.map(|it| (rank(it), Arc::clone(it))).collect();
        tables.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let roster = Arc::new(Roster {
            generation: catalog.generation,
            tables,
            unreadable: directory.unreadable,
        });
        self.0.store(Some(Arc::clone(&roster)));
        Ok(roster)
    }
}

impl Roster {
    pub fn writable(&self) -> usize {
        self.tables
            .partition_point(|(_, table)| table.takes_writes())
    }

    fn size(&self) -> usize {
        self.tables.len() + self.unreadable
    }
}

/// In a large database, the tables that the agent was brought in for come first.
fn rank(table: &Relation) -> Rank {
    (Reverse(table.takes_writes().into()), table.display_name())
}
