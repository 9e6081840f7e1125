//! The overview and the search: pages of tables.

use std::cmp::Reverse;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;

use super::policy::{Budget, Policy, WritePolicy};
use super::words::folded;
use super::{kind, shortened};
use crate::guard::catalog::{DIRECTORY_SQL, Directory, Entry};
use crate::pipeline::{Agent, statement};
use crate::problem::{Problem, Result};
use crate::rules::{Catalog, Relation, settings};

const COMMENT_CHARS: usize = 160;
const MATCHED_COLUMNS: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    form: &'static str,
    counts: Counts,
    limits: Limits,
    tables: Vec<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    form: &'static str,
    total: usize,
    items: Vec<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Serialize)]
struct Counts {
    readable: usize,
    writable: usize,
    unreadable: u64,
}

#[derive(Serialize)]
struct Limits {
    read: ReadLimits,
    write: WritePolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    budget: Option<Budget>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReadLimits {
    max_rows: u64,
    max_bytes: usize,
    timeout_seconds: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    resource: String,
    kind: &'static str,
    allowed: Vec<&'static str>,
    column_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    matched_columns: Vec<String>,
}

/// A table's place in a listing: the best score first, then by name.
type Rank = (Reverse<u32>, String);

/// A cursor is the rank of the last table shown, so tables that come and go shift no page.
pub struct Paging {
    limit: usize,
    after: Option<Rank>,
}

struct Candidate<'a> {
    rank: Rank,
    relation: &'a Relation,
    entry: &'a Entry,
    matched_columns: Vec<&'a str>,
}

impl Paging {
    pub fn new(limit: i32, cursor: Option<&str>) -> Result<Self> {
        let decode = |cursor| {
            let rank = URL_SAFE_NO_PAD
                .decode(cursor)
                .ok()
                .and_then(|json| serde_json::from_slice(&json).ok());
            rank.ok_or_else(|| Problem::invalid("cursor is not the nextCursor of an earlier page"))
        };
        Ok(Self {
            limit: limit.unsigned_abs() as usize,
            after: cursor.map(decode).transpose()?,
        })
    }

    fn page(
        &self,
        mut candidates: Vec<Candidate>,
        policy: &Policy,
    ) -> (Vec<Summary>, Option<String>) {
        candidates.retain(|candidate| {
            self.after
                .as_ref()
                .is_none_or(|after| candidate.rank > *after)
        });
        candidates.sort_unstable_by(|a, b| a.rank.cmp(&b.rank));
        let has_more = candidates.len() > self.limit;
        candidates.truncate(self.limit);
        let last = candidates.last().filter(|_| has_more);
        let cursor = last
            .and_then(|last| serde_json::to_vec(&last.rank).ok())
            .map(|json| URL_SAFE_NO_PAD.encode(json));
        (
            candidates
                .into_iter()
                .map(|candidate| candidate.summary(policy))
                .collect(),
            cursor,
        )
    }
}

impl Candidate<'_> {
    fn summary(self, policy: &Policy) -> Summary {
        Summary {
            resource: self.rank.1,
            kind: kind(self.relation),
            allowed: policy.allowed(self.relation),
            column_count: self.relation.visible_columns().count(),
            estimated_rows: self.entry.estimated_rows,
            comment: self
                .entry
                .comment
                .as_deref()
                .map(|comment| shortened(comment, COMMENT_CHARS)),
            matched_columns: self
                .matched_columns
                .into_iter()
                .map(str::to_owned)
                .collect(),
        }
    }

    /// What one word of a query is worth. Notes the columns that it matches.
    fn score(&mut self, word: &str) -> u32 {
        let (name, schema) = (folded(&self.relation.name), folded(&self.relation.schema));
        let qualified = format!("{schema}.{name}");
        let mut score = match () {
            () if name == word || qualified == word || folded(&self.rank.1) == word => 100,
            () if name.starts_with(word) => 60,
            () if name.contains(word) => 40,
            () if qualified.contains(word) => 5,
            () => 0,
        };
        let mut best_column = 0;
        for column in self.relation.visible_columns() {
            let name = folded(&column.name);
            if name.contains(word) {
                best_column = best_column.max(if name == word { 20 } else { 10 });
                if self.matched_columns.len() < MATCHED_COLUMNS
                    && !self.matched_columns.contains(&&*column.name)
                {
                    self.matched_columns.push(&column.name);
                }
            }
        }
        if self
            .entry
            .comment
            .as_deref()
            .is_some_and(|comment| folded(comment).contains(word))
        {
            score += 8;
        }
        score + best_column
    }
}

pub async fn overview(agent: &Agent, paging: &Paging) -> Result<Overview> {
    let (catalog, directory, policy) = load(agent).await?;
    let mut all = candidates(&catalog, &directory);
    // In a large database, the tables that the agent was brought in for come first.
    for candidate in &mut all {
        candidate.rank.0 = Reverse(candidate.relation.takes_writes().into());
    }
    let counts = Counts {
        readable: all.len(),
        writable: all
            .iter()
            .filter(|candidate| candidate.relation.takes_writes())
            .count(),
        unreadable: directory.unreadable,
    };
    let read = ReadLimits {
        max_rows: statement::MAX_READ_ROWS,
        max_bytes: statement::MAX_RESULT_BYTES,
        timeout_seconds: settings::STATEMENT_TIMEOUT.as_secs(),
    };
    let (tables, next_cursor) = paging.page(all, &policy);
    let limits = Limits {
        read,
        write: policy.writes(None),
        budget: policy.budget(),
    };
    Ok(Overview {
        form: "OVERVIEW",
        counts,
        limits,
        tables,
        next_cursor,
    })
}

pub async fn search(agent: &Agent, query: &str, paging: &Paging) -> Result<Search> {
    let (catalog, directory, policy) = load(agent).await?;
    let query = folded(query);
    let mut found = candidates(&catalog, &directory);
    found.retain_mut(|candidate| {
        candidate.rank.0 = Reverse(
            query
                .split_whitespace()
                .map(|word| candidate.score(word))
                .sum(),
        );
        candidate.rank.0.0 > 0
    });
    let total = found.len();
    let (items, next_cursor) = paging.page(found, &policy);
    Ok(Search {
        form: "SEARCH",
        total,
        items,
        next_cursor,
    })
}

async fn load(agent: &Agent) -> Result<(std::sync::Arc<Catalog>, Directory, Policy)> {
    let directory = agent.guard.call(DIRECTORY_SQL, &[&false]);
    tokio::try_join!(
        agent.checker.current_catalog(agent),
        directory,
        Policy::load(agent)
    )
}

fn candidates<'a>(catalog: &'a Catalog, directory: &'a Directory) -> Vec<Candidate<'a>> {
    let candidate = |entry: &'a Entry| {
        let relation = catalog.relation(entry.oid)?;
        Some(Candidate {
            rank: (Reverse(0), relation.display_name()),
            relation,
            entry,
            matched_columns: Vec::new(),
        })
    };
    directory.entries.iter().filter_map(candidate).collect()
}
