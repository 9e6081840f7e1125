//! The ledger records of several agents as one sequence, a page of each in memory at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use uuid::Uuid;

use super::Explained;
use crate::limits::MAX_PAGE_ITEMS;
use crate::pipeline::Agent;
use crate::pipeline::ledger::{self, Change, Filter};
use crate::pipeline::page::Paging;

pub struct Feed<'a> {
    filter: &'a Filter,
    ascending: bool,
    sources: Vec<Source<'a>>,
}

struct Source<'a> {
    agent: &'a Agent,
    page: VecDeque<Change>,
    /// `None` after the last page.
    next: Option<Paging>,
}

impl<'a> Feed<'a> {
    pub fn oldest_first(agents: &'a [Arc<Agent>], filter: &'a Filter, after: Option<Uuid>) -> Self {
        Self::new(
            agents,
            filter,
            Paging {
                limit: MAX_PAGE_ITEMS,
                after,
                ascending: true,
            },
        )
    }

    /// `expected` is how many records the caller means to take.
    pub fn newest_first(agents: &'a [Arc<Agent>], filter: &'a Filter, expected: usize) -> Self {
        let limit = i32::try_from(expected)
            .unwrap_or(i32::MAX)
            .clamp(1, MAX_PAGE_ITEMS);
        Self::new(
            agents,
            filter,
            Paging {
                limit,
                after: None,
                ascending: false,
            },
        )
    }

    fn new(agents: &'a [Arc<Agent>], filter: &'a Filter, first: Paging) -> Self {
        let source = |agent: &'a Arc<Agent>| Source {
            agent,
            page: VecDeque::new(),
            next: Some(first),
        };
        Self {
            filter,
            ascending: first.ascending,
            sources: agents.iter().map(source).collect(),
        }
    }

    pub async fn next(&mut self) -> Result<Option<Change>> {
        for source in &mut self.sources {
            source.refill(self.filter).await?;
        }
        let ready = self
            .sources
            .iter_mut()
            .filter(|source| !source.page.is_empty());
        let head = |source: &&mut Source<'_>| source.page[0].change_id;
        let source = if self.ascending {
            ready.min_by_key(head)
        } else {
            ready.max_by_key(head)
        };
        Ok(source.and_then(|source| source.page.pop_front()))
    }
}

impl Source<'_> {
    async fn refill(&mut self, filter: &Filter) -> Result<()> {
        if let Some(paging) = self.next.filter(|_| self.page.is_empty()) {
            let page = ledger::changes(self.agent, filter, paging)
                .await
                .explained(self.agent)?;
            let after = page.items.last().map(|change| change.change_id);
            self.next = page.next_cursor.map(|_| Paging { after, ..paging });
            self.page = page.items.into();
        }
        Ok(())
    }
}
