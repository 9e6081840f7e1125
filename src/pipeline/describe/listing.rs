//! The overview and the search: pages of tables.

use std::cmp::Reverse;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use foldhash::HashMap;
use serde::Serialize;

use super::policy::{Budget, Policy, WritePolicy};
use super::roster::Rank;
use super::words::folded;
use super::{kind, shortened};
use crate::guard::catalog::{self, Entry};
use crate::pipeline::{Agent, statement};
use crate::problem::{Problem, Result};
use crate::rules::{Relation, settings};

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
    unreadable: usize,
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

/// A cursor is the rank of the last table shown, so tables that come and go shift no page.
pub struct Paging {
    limit: usize,
    after: Option<Rank>,
}

struct Candidate<'a> {
    rank: Rank,
    relation: &'a Relation,
    matched_columns: Vec<&'a str>,
}

struct Page {
    items: Vec<Summary>,
    next_cursor: Option<String>,
    policy: Policy,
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

    /// Takes the candidates in the order of their ranks. Comments and sizes change with no change to
    /// the catalogue, so they are read for each page.
    async fn page(
        &self,
        agent: &Agent,
        candidates: impl Iterator<Item = Candidate<'_>>,
    ) -> Result<Page> {
        let mut candidates: Vec<_> = candidates.take(self.limit + 1).collect();
        let has_more = candidates.len() > self.limit;
        candidates.truncate(self.limit);
        let last = candidates.last().filter(|_| has_more);
        let next_cursor = last
            .and_then(|last| serde_json::to_vec(&last.rank).ok())
            .map(|json| URL_SAFE_NO_PAD.encode(json));
        let tables: Vec<_> = candidates.iter().map(|it| it.relation).collect();
        let oids: Vec<_> = tables.iter().map(|table| table.oid).collect();
        let directory = catalog::directory(&agent.guard, Some(&oids));
        let (directory, policy) = tokio::try_join!(directory, Policy::load(agent, &tables))?;
        let entries: HashMap<_, _> = directory.entries.iter().map(|it| (it.oid, it)).collect();
        let summary = |candidate: Candidate| {
            let entry = entries.get(&candidate.relation.oid)?;
            Some(candidate.summary(entry, &policy))
        };
        Ok(Page {
            items: candidates.into_iter().filter_map(summary).collect(),
            next_cursor,
            policy,
        })
    }

    fn has_shown(&self, rank: &Rank) -> bool {
        self.after.as_ref().is_some_and(|after| rank <= after)
    }
}

impl<'a> Candidate<'a> {
    fn new((rank, relation): &'a (Rank, Arc<Relation>)) -> Self {
        Self {
            rank: rank.clone(),
            relation,
            matched_columns: Vec::new(),
        }
    }

    fn summary(self, entry: &Entry, policy: &Policy) -> Summary {
        let comment = entry.comment.as_deref();
        Summary {
            resource: self.rank.1,
            kind: kind(self.relation),
            allowed: policy.allowed(self.relation),
            column_count: self.relation.visible_columns().count(),
            estimated_rows: entry.estimated_rows,
            comment: comment.map(|comment| shortened(comment, COMMENT_CHARS)),
            matched_columns: self
                .matched_columns
                .into_iter()
                .map(str::to_owned)
                .collect(),
        }
    }

    /// What one word of a query is worth. Notes the columns that it matches.
    fn score(&mut self, word: &str, comment: Option<&String>) -> u32 {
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
        if comment.is_some_and(|comment| folded(comment).contains(word)) {
            score += 8;
        }
        score + best_column
    }
}

pub async fn overview(agent: &Agent, paging: &Paging) -> Result<Overview> {
    let roster = agent.rosters.get(agent).await?;
    let shown = roster
        .tables
        .partition_point(|(rank, _)| paging.has_shown(rank));
    let rest = roster.tables[shown..].iter().map(Candidate::new);
    let page = paging.page(agent, rest).await?;
    let read = ReadLimits {
        max_rows: statement::MAX_READ_ROWS,
        max_bytes: statement::MAX_RESULT_BYTES,
        timeout_seconds: settings::STATEMENT_TIMEOUT.as_secs(),
    };
    Ok(Overview {
        form: "OVERVIEW",
        counts: Counts {
            readable: roster.tables.len(),
            writable: roster.writable(),
            unreadable: roster.unreadable,
        },
        limits: Limits {
            read,
            write: page.policy.writes(None),
            budget: page.policy.budget(),
        },
        tables: page.items,
        next_cursor: page.next_cursor,
    })
}

pub async fn search(agent: &Agent, query: &str, paging: &Paging) -> Result<Search> {
    let (roster, comments) =
        tokio::try_join!(agent.rosters.get(agent), catalog::comments(&agent.guard))?;
    let query = folded(query);
    let mut found: Vec<_> = roster.tables.iter().map(Candidate::new).collect();
    found.retain_mut(|candidate| {
        let comment = comments.get(&candidate.relation.oid);
        let words = query.split_whitespace();
        candidate.rank.0 = Reverse(words.map(|word| candidate.score(word, comment)).sum());
        candidate.rank.0.0 > 0
    });
    let total = found.len();
    found.retain(|candidate| !paging.has_shown(&candidate.rank));
    found.sort_unstable_by(|a, b| a.rank.cmp(&b.rank));
    let page = paging.page(agent, found.into_iter()).await?;
    Ok(Search {
        form: "SEARCH",
        total,
        items: page.items,
        next_cursor: page.next_cursor,
    })
}
