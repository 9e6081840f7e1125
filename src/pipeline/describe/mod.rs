//! The map of the database that an agent is given: structure and statistics, never a row's values.

mod classes;
mod listing;
mod lookup;
mod policy;
mod resource;
mod roster;
pub mod words;

use serde::{Deserialize, Serialize};

pub use self::classes::looks_secret;
pub use self::lookup::look_up;
pub use self::roster::Rosters;
use super::{Agent, page};
use crate::problem::{Problem, Result};
use crate::rules::Relation;

const QUERY_CHARS: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DescribeArgs {
    query: Option<String>,
    resource: Option<String>,
    if_fingerprint: Option<String>,
    limit: Option<i64>,
    cursor: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Description {
    Overview(listing::Overview),
    Search(listing::Search),
    Resource(Box<resource::Resource>),
    Unchanged(resource::Confirmation),
}

pub async fn describe(agent: &Agent, args: DescribeArgs) -> Result<Description> {
    check(&args)?;
    let paging = listing::Paging::new(page::limit(args.limit)?, args.cursor.as_deref())?;
    agent.checker.admit(agent).await?;
    match (&args.resource, &args.query) {
        (Some(name), _) => resource::describe(agent, name, args.if_fingerprint.as_deref()).await,
        (_, Some(query)) => listing::search(agent, query, &paging)
            .await
            .map(Description::Search),
        _ => listing::overview(agent, &paging)
            .await
            .map(Description::Overview),
    }
}

fn check(args: &DescribeArgs) -> Result<()> {
    let is_bad_query =
        |query: &String| query.trim().is_empty() || query.chars().count() > QUERY_CHARS;
    let complaint = match &args.resource {
        Some(_) if args.query.is_some() => "give query or resource, not both".to_owned(),
        Some(_) if args.limit.is_some() || args.cursor.is_some() => {
            "limit and cursor do not go with resource".to_owned()
        }
        Some(name) if name.trim().is_empty() => {
            "resource must name a table, as schema.table".to_owned()
        }
        None if args.if_fingerprint.is_some() => "ifFingerprint needs resource".to_owned(),
        None if args.query.as_ref().is_some_and(is_bad_query) => {
            format!("query must have 1 to {QUERY_CHARS} characters")
        }
        _ => return Ok(()),
    };
    Err(Problem::invalid(complaint))
}

fn kind(relation: &Relation) -> &'static str {
    match relation.kind {
        'p' => "PARTITIONED_TABLE",
        'v' => "VIEW",
        'm' => "MATERIALIZED_VIEW",
        'f' => "FOREIGN_TABLE",
        'S' => "SEQUENCE",
        _ => "TABLE",
    }
}

/// The start of a text that a database user wrote, marked if it goes on.
pub fn shortened(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
