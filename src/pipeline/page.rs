//! Paging of lists that are ordered by id.

use serde::Serialize;
use uuid::Uuid;

use crate::limits::{DEFAULT_PAGE_ITEMS, MAX_PAGE_ITEMS};
use crate::problem::{Problem, Result};

#[derive(Clone, Copy, Debug)]
pub struct Paging {
    pub limit: i32,
    pub after: Option<Uuid>,
    pub ascending: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub items: Vec<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Paging {
    pub fn new(size: Option<i64>, cursor: Option<&str>, sort: Option<&str>) -> Result<Self> {
        let bad_cursor = |_| Problem::invalid("cursor is not the nextCursor of an earlier page");
        Ok(Self {
            limit: limit(size)?,
            after: cursor
                .map(Uuid::try_parse)
                .transpose()
                .map_err(bad_cursor)?,
            ascending: match sort {
                Some("id") => true,
                Some("-id") | None => false,
                Some(_) => return Err(Problem::invalid("sort must be id or -id")),
            },
        })
    }

    /// One more than a page, which shows whether another page follows.
    pub fn fetch(self) -> i32 {
        self.limit + 1
    }

    pub fn page<T>(self, mut items: Vec<T>, id: impl Fn(&T) -> Uuid) -> Page<T> {
        let limit = usize::try_from(self.limit).unwrap_or_default();
        let more = items.len() > limit;
        items.truncate(limit);
        let last = items.last().filter(|_| more);
        let next_cursor = last.map(|item| id(item).to_string());
        Page { items, next_cursor }
    }

    /// One page from the same page of several agents.
    pub fn merge<T>(self, pages: Vec<Page<T>>, id: impl Fn(&T) -> Uuid) -> Page<T> {
        let more = pages.iter().any(|page| page.next_cursor.is_some());
        let mut items: Vec<T> = pages.into_iter().flat_map(|page| page.items).collect();
        items.sort_by_key(&id);
        if !self.ascending {
            items.reverse();
        }
        let mut page = self.page(items, &id);
        if more {
            page.next_cursor = page.items.last().map(|item| id(item).to_string());
        }
        page
    }
}

pub fn limit(size: Option<i64>) -> Result<i32> {
    match size.map_or(Ok(DEFAULT_PAGE_ITEMS), i32::try_from) {
        Ok(size @ 1..=MAX_PAGE_ITEMS) => Ok(size),
        _ => Err(Problem::invalid(format!(
            "limit must be from 1 to {MAX_PAGE_ITEMS}"
        ))),
    }
}
