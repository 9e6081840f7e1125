//! `search_catalog`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{Code, Failure};
use super::index::{Hit, Index, Match, Object};
use super::table::NAME_CHARS;
use super::{Reader, check_length, check_range};
use crate::guard::catalog::DIRECTORY_SQL;
use crate::pipeline::describe::words::folded;
use crate::upstream::Param;

const DEFAULT_RESULTS: u32 = 50;
pub const MAX_RESULTS: u32 = 200;
const CURSOR_CHARS: usize = 16_384;
const INDEX_LIFETIME: Duration = Duration::from_mins(15);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SearchArgs {
    query: Option<String>,
    schema: Option<String>,
    name_pattern: Option<String>,
    include_views: Option<bool>,
    max_results: Option<u32>,
    cursor: Option<String>,
    refresh: Option<bool>,
}

#[derive(Serialize)]
struct Found<'a> {
    #[serde(flatten)]
    object: &'a Object,
    matched: Vec<Match>,
}

impl Reader {
    pub async fn search_catalog(&self, args: SearchArgs) -> Result<Value, Failure> {
        check_length("query", args.query.as_deref(), 0..=NAME_CHARS)?;
        check_length("schema", args.schema.as_deref(), 1..=NAME_CHARS)?;
        check_length("namePattern", args.name_pattern.as_deref(), 1..=NAME_CHARS)?;
        check_length("cursor", args.cursor.as_deref(), 1..=CURSOR_CHARS)?;
        check_range("maxResults", args.max_results, 1..=MAX_RESULTS)?;
        let cursor = args.cursor.as_deref().map(decode).transpose()?;

        let index = self
            .index(if args.refresh == Some(true) {
                Duration::ZERO
            } else {
                INDEX_LIFETIME
            })
            .await?;
        let search = args.digest(&index);
        let skipped = match cursor {
            Some((earlier, _)) if earlier != search => {
                return Err(Failure::new(
                    Code::StaleCursor,
                    "the cursor is from another search, or from an earlier reading of the catalogue",
                ));
            }
            cursor => cursor.map_or(0, |(_, skipped)| skipped),
        };

        let hits = args.hits(&index);
        let (total, limit) = (
            hits.len(),
            args.max_results.unwrap_or(DEFAULT_RESULTS) as usize,
        );
        let page = hits.into_iter().skip(skipped).take(limit);
        let results: Vec<_> = page
            .map(|(object, hit)| Found {
                object,
                matched: object.matches(hit),
            })
            .collect();
        let shown = skipped + results.len();
        let mut answer = json!({
            "results": results,
            "total": total,
            "truncated": shown < total,
            "catalog": { "objects": index.objects.len(), "complete": true },
        });
        if shown < total {
            answer["nextCursor"] = URL_SAFE_NO_PAD
                .encode(json!([search, shown]).to_string())
                .into();
        }
        Ok(answer)
    }

    async fn index(&self, max_age: Duration) -> Result<Arc<Index>, Failure> {
        let load = async {
            let directory = self
                .database
                .json(DIRECTORY_SQL, &[&true, &Param::NULL])
                .await?;
            Ok(Index::new(
                &self.verdicts(Duration::ZERO).await?.catalog,
                &directory,
            ))
        };
        self.index.get(max_age, load).await
    }
}

impl SearchArgs {
    /// Equal for calls that page through the same results.
    fn digest(&self, index: &Index) -> u64 {
        let mut hasher = DefaultHasher::new();
        let query = self.query.as_deref().unwrap_or_default();
        (
            index.id,
            query,
            &self.schema,
            &self.name_pattern,
            self.include_views.unwrap_or(true),
        )
            .hash(&mut hasher);
        hasher.finish()
    }

    /// The best first; with no query, all in the order of their names.
    fn hits<'a>(&self, index: &'a Index) -> Vec<(&'a Object, Hit<'a>)> {
        let query = self
            .query
            .as_deref()
            .filter(|query| !query.trim().is_empty());
        let mut found = query.map(|query| index.search(query));
        let schema = self.schema.as_deref().map(folded);
        let pattern: Option<Vec<char>> = self
            .name_pattern
            .as_deref()
            .map(|pattern| folded(pattern).chars().collect());
        let is_wanted = |object: &Object| {
            (self.include_views != Some(false) || object.kind != "view")
                && schema
                    .as_ref()
                    .is_none_or(|schema| folded(&object.schema) == *schema)
                && pattern
                    .as_ref()
                    .is_none_or(|pattern| is_like(&folded(&object.name), pattern))
        };
        let hit = |(number, object)| match &mut found {
            Some(found) => Some((object, found.remove(&number)?)),
            None => Some((object, Hit::default())),
        };
        let mut hits: Vec<_> = index
            .objects
            .iter()
            .enumerate()
            .filter(|(_, object)| is_wanted(object))
            .filter_map(hit)
            .collect();
        hits.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
        hits
    }
}

fn decode(cursor: &str) -> Result<(u64, usize), Failure> {
    let decoded = URL_SAFE_NO_PAD
        .decode(cursor)
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok());
    decoded.ok_or_else(|| {
        Failure::new(
            Code::InvalidCursor,
            "the cursor is not one that search_catalog gave",
        )
    })
}

/// SQL's LIKE, in time proportional to the product of the lengths.
fn is_like(name: &str, pattern: &[char]) -> bool {
    let name: Vec<char> = name.chars().collect();
    // Whether the pattern so far matches the name's first `n` characters.
    let mut matches = vec![false; name.len() + 1];
    matches[0] = true;
    let mut symbols = pattern.iter().copied();
    while let Some(symbol) = symbols.next() {
        if symbol == '%' {
            let first = matches
                .iter()
                .position(|matched| *matched)
                .unwrap_or(matches.len());
            matches[first..].fill(true);
            continue;
        }
        let wanted = match symbol {
            '_' => None,
            '\\' => symbols.next().or(Some('\\')),
            literal => Some(literal),
        };
        for end in (1..matches.len()).rev() {
            matches[end] = matches[end - 1] && wanted.is_none_or(|wanted| wanted == name[end - 1]);
        }
        matches[0] = false;
    }
    matches[name.len()]
}
