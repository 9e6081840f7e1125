//! The two changes that the engine makes to a statement's text.
//!
//! A read gains each writable table's row version and key as its last columns, and a `*` that covers
//! a hidden column is spelled out. The client's own text is kept and spliced, never printed from the
//! tree, so it means to any Postgres version what it meant before. Where adding columns could change
//! a result or an error, none are added and the rows count as unread.

use std::fmt::Write as _;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use pg_query::protobuf::Token as Lexeme;

use super::tracking::Reading;
use super::walk::{ADDED_COLUMN_PREFIX, Field, Origin, Part, QueryId, SourceId, Spot, Star, Walk};
use super::{Piece, Tracked, quoted};
use crate::problem::{Cause, Problem};

/// Postgres allows 1,664 entries in a select list, and takes some for sort keys and row locks.
const SELECT_LIST_COLUMNS: usize = 1630;
/// A statement that would grow by more than this is refused.
const ADDED_TEXT_BYTES: usize = 4 << 20;

/// Puts `text` in the place of some tokens, or before a token if the range is empty.
#[derive(Debug)]
pub struct Edit {
    tokens: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn bytes(&self, piece: &Piece) -> Range<usize> {
        let start = piece.token_bytes(self.tokens.start).start;
        start
            ..self
                .tokens
                .clone()
                .next_back()
                .map_or(start, |last| piece.token_bytes(last).end)
    }
}

pub struct Rewrite {
    /// In the order of the text.
    pub edits: Vec<Edit>,
    pub tracked: Vec<Tracked>,
    /// A `*` was spelled out that would otherwise take in a column added to its table.
    pub spells_out_table: bool,
}

/// `result` is the query whose rows are to be tracked. A cursor can be binary without its
/// FETCH saying so, so it needs `as_text`.
pub fn plan(
    walk: &Walk,
    piece: &Piece,
    result: Option<QueryId>,
    as_text: bool,
) -> Result<Rewrite, Problem> {
    let mut planner = Planner::new(walk, piece, as_text);
    let tracked = match result {
        Some(query) if !walk.has_reserved_name => planner.widen(query, 0),
        _ => Vec::new(),
    };
    planner.finish(tracked.into_iter().map(|version| version.tracked).collect())
}

/// One table's version and key among a query's added columns.
#[derive(Clone)]
struct Version {
    tracked: Tracked,
    /// The numbers in the columns' names.
    columns: Range<usize>,
}

struct Planner<'p, 'a> {
    walk: &'p Walk<'a>,
    piece: &'p Piece<'p>,
    as_text: bool,
    /// For each subquery, the stars that cover it, and through which FROM item.
    covering: HashMap<QueryId, Vec<(usize, SourceId)>>,
    widened: HashMap<QueryId, Vec<Version>>,
    /// What each widened query gains at the end of its select list.
    additions: HashMap<QueryId, String>,
    /// FROM items whose added columns a `*` must leave out.
    listed: HashSet<SourceId>,
    columns_added: usize,
    spells_out_table: bool,
}

impl<'p, 'a> Planner<'p, 'a> {
    fn new(walk: &'p Walk<'a>, piece: &'p Piece<'p>, as_text: bool) -> Self {
        let mut covering = HashMap::<_, Vec<_>>::default();
        for (index, star) in walk.stars.iter().enumerate() {
            for source in sources_of(star) {
                if let Origin::Query(query) = walk.sources[source].origin {
                    covering.entry(query).or_default().push((index, source));
                }
            }
        }
        Self {
            walk,
            piece,
            as_text,
            covering,
            widened: HashMap::default(),
            additions: HashMap::default(),
            listed: HashSet::default(),
            columns_added: 0,
            spells_out_table: false,
        }
    }

    /// Adds columns to a query for the tables that it reads, and gives them in order. `widest` is
    /// the longest select list that they will pass through further out.
    fn widen(&mut self, id: QueryId, widest: usize) -> Vec<Version> {
        if let Some(done) = self.widened.get(&id) {
            return done.clone();
        }
        let query = &self.walk.queries[id];
        let widest = widest.max(query.columns.fields.len());
        let (mut passed_on, mut added, mut text) = (Vec::new(), Vec::new(), String::new());
        let has_end = query.end.is_some_and(|end| self.end_token(end).is_some());
        for &source in query.sources.iter().filter(|_| has_end) {
            let Some(qualifier) = self
                .qualifier(source)
                .or_else(|| self.passes_on(id, source).then(String::new))
            else {
                continue;
            };
            let groups = match self.walk.sources[source].origin {
                Origin::Table(table) => Reading {
                    table,
                    source: &self.walk.sources[source],
                    qualifier: &qualifier,
                    as_text: self.as_text,
                }
                .expressions(),
                Origin::Query(inner) if self.passes_on(id, source) => {
                    passed_on = self.widen(inner, widest);
                    continue;
                }
                Origin::Query(inner) => self.subquery_columns(id, inner, &qualifier, widest),
                Origin::Other => continue,
            };
            for (tracked, expressions) in groups {
                if widest + self.columns_added + expressions.len() > SELECT_LIST_COLUMNS {
                    break;
                }
                let first = self.columns_added + 1;
                for expression in expressions {
                    self.columns_added += 1;
                    let _ = write!(text, ", {expression} AS {}", added_name(self.columns_added));
                }
                added.push(Version {
                    tracked,
                    columns: first..self.columns_added + 1,
                });
            }
        }
        if !text.is_empty() {
            self.additions.insert(id, text);
        }
        passed_on.append(&mut added);
        self.widened.insert(id, passed_on.clone());
        passed_on
    }

    /// Whether a subquery's added columns come out last through the outer query's own `*`.
    fn passes_on(&self, outer: QueryId, source: SourceId) -> bool {
        let Origin::Query(inner) = self.walk.sources[source].origin else {
            return false;
        };
        let Some(&[(star, _)]) = self.covering.get(&inner).map(Vec::as_slice) else {
            return false;
        };
        let star = &self.walk.stars[star];
        let is_last = match star.parts.last() {
            // Being last, it is asked after the others have had their `*` spelled out.
            Some(Part::Source { id, without }) => {
                *id == source && (without.is_empty() || !self.is_spelled_out(star))
            }
            _ => false,
        };
        is_last
            && !self.listed.contains(&source)
            && star.is_last_target
            && star.query == Some(outer)
            && !self.walk.queries[inner].sealed
    }

    /// Widens a subquery whose added columns the outer query has to name.
    fn subquery_columns(
        &mut self,
        outer: QueryId,
        inner: QueryId,
        qualifier: &str,
        widest: usize,
    ) -> Vec<(Tracked, Vec<String>)> {
        if !self.widened.contains_key(&inner) {
            let uses = self.covering.get(&inner).cloned().unwrap_or_default();
            let through: HashSet<_> = uses.iter().map(|(_, source)| *source).collect();
            let stars: HashSet<_> = uses.iter().map(|(star, _)| *star).collect();
            let can_leave_out = stars
                .into_iter()
                .map(|star| &self.walk.stars[star])
                .all(|star| {
                    star.query == Some(outer)
                        && self
                            .spell_out(star, |id| through.contains(&id) || self.must_list(id))
                            .is_some()
                });
            if self.walk.queries[inner].sealed || !can_leave_out {
                return Vec::new();
            }
            if !self.widen(inner, widest).is_empty() {
                self.listed.extend(through);
            }
        }
        let select = |version: Version| {
            (
                version.tracked.clone(),
                version
                    .columns
                    .map(|number| format!("{qualifier}.{}", added_name(number)))
                    .collect(),
            )
        };
        self.widen(inner, widest).into_iter().map(select).collect()
    }

    fn qualifier(&self, source: SourceId) -> Option<String> {
        let source = &self.walk.sources[source];
        let name = quoted(source.name?);
        let has_namesakes = source
            .name
            .is_some_and(|name| self.walk.catalog.namesakes(name).len() > 1);
        Some(match source.schema {
            // `FROM a.t, b.t` is legal, and then `t` alone is ambiguous.
            Some(schema) if has_namesakes && self.shares_name(source.name, schema) => {
                format!("{}.{name}", quoted(schema))
            }
            _ => name,
        })
    }

    fn shares_name(&self, name: Option<&str>, schema: &str) -> bool {
        self.walk
            .tables
            .iter()
            .any(|table| Some(&*table.name) == name && table.schema != schema)
    }

    fn must_list(&self, source: SourceId) -> bool {
        self.listed.contains(&source) || self.walk.sources[source].columns.first_hidden().is_some()
    }

    fn is_spelled_out(&self, star: &Star) -> bool {
        sources_of(star).any(|source| self.must_list(source))
    }

    /// The star as a list, and whether that fixes the columns of a table. `None` if some column
    /// cannot be named.
    fn spell_out(
        &self,
        star: &Star,
        must_list: impl Fn(SourceId) -> bool,
    ) -> Option<(String, bool)> {
        let (mut entries, mut fixes_table) = (Vec::new(), false);
        for part in &star.parts {
            match part {
                Part::Merged {
                    name,
                    unambiguous: true,
                } => entries.push(quoted(name)),
                Part::Source { id, without } if without.is_empty() && !must_list(*id) => {
                    entries.push(format!("{}.*", self.qualifier(*id)?));
                }
                Part::Source { id, without } => {
                    let (qualifier, columns) =
                        (self.qualifier(*id)?, &self.walk.sources[*id].columns);
                    let names: HashSet<_> = columns
                        .fields
                        .iter()
                        .filter_map(|field| field.name)
                        .collect();
                    if !columns.complete || names.len() < columns.fields.len() {
                        return None;
                    }
                    let visible = columns
                        .fields
                        .iter()
                        .filter(|field| field.hidden.is_none())
                        .filter_map(|field| field.name);
                    entries.extend(
                        visible
                            .filter(|name| !without.contains(name))
                            .map(|name| format!("{qualifier}.{}", quoted(name))),
                    );
                    // A table with hidden columns shows a new one only once that is granted.
                    fixes_table |= columns.from_catalog && columns.first_hidden().is_none();
                }
                Part::Merged { .. } | Part::Unknown => return None,
            }
        }
        (!entries.is_empty()).then(|| (entries.join(", "), fixes_table))
    }

    fn finish(mut self, tracked: Vec<Tracked>) -> Result<Rewrite, Problem> {
        let (walk, mut edits, mut bytes) = (self.walk, Vec::new(), 0);
        for star in &walk.stars {
            let list = self
                .is_spelled_out(star)
                .then(|| self.list_for(star))
                .transpose()?;
            let (tokens, text) = match (star.spot, list) {
                (Spot::Target(_), None) => continue,
                (Spot::Target(location), Some(list)) => {
                    (self.star_tokens(location), format!(" {list} "))
                }
                (Spot::TableCommand(_), list) => {
                    let added = star.query.and_then(|query| self.additions.remove(&query));
                    if list.is_none() && added.is_none() {
                        continue;
                    }
                    let text = format!(
                        "SELECT {}{} FROM ",
                        list.as_deref().unwrap_or("*"),
                        added.unwrap_or_default()
                    );
                    (
                        self.end_token(star.spot).map(|table| table..table + 1),
                        text,
                    )
                }
            };
            bytes += text.len();
            if bytes > ADDED_TEXT_BYTES {
                return Err(
                    Problem::new(Cause::ParseError).saying("the statement is too complex to check")
                );
            }
            edits.push(Edit {
                tokens: tokens.ok_or_else(|| Problem::internal("a * has no token"))?,
                text,
            });
        }
        for (query, text) in &self.additions {
            let from = walk.queries[*query].end.and_then(|end| self.end_token(end));
            let from = from.ok_or_else(|| Problem::internal("a select list has no end"))?;
            edits.push(Edit {
                tokens: from..from,
                text: format!("{text} "),
            });
        }
        edits.sort_by_key(|edit| edit.tokens.start);
        Ok(Rewrite {
            edits,
            tracked,
            spells_out_table: self.spells_out_table,
        })
    }

    fn list_for(&mut self, star: &Star) -> Result<String, Problem> {
        if let Some((list, fixes_table)) = self.spell_out(star, |source| self.must_list(source)) {
            self.spells_out_table |= fixes_table;
            return Ok(list);
        }
        let hidden =
            sources_of(star).find_map(|source| self.walk.sources[source].columns.first_hidden());
        let advice = ", and this * cannot leave it out; name the columns that you need";
        Err(hidden
            .and_then(|field: &Field| field.check_visible(advice).err())
            .unwrap_or_else(|| Problem::internal("a * cannot be spelled out")))
    }

    /// From the start of `name.*` to its end.
    fn star_tokens(&self, location: i32) -> Option<Range<usize>> {
        let first = self.piece.token_at(location)?;
        let length = self.piece.tokens[first..]
            .iter()
            .position(|token| token.is(Lexeme::Ascii42))?;
        Some(first..first + length + 1)
    }

    /// The `FROM` that ends a select list, or the `TABLE` that stands for one.
    fn end_token(&self, spot: Spot) -> Option<usize> {
        let tokens = self.piece.tokens;
        let last_target = match spot {
            Spot::Target(location) => self.piece.token_at(location)?,
            Spot::TableCommand(location) => {
                return tokens[..self.piece.token_at(location)?]
                    .iter()
                    .rposition(|token| token.is(Lexeme::Table));
            }
        };
        // Any keyword can follow AS or a dot as a name, and IS DISTINCT FROM has a FROM of its own.
        let (mut depth, mut is_name, mut in_predicate) = (0_usize, false, false);
        for (index, token) in tokens.iter().enumerate().skip(last_target) {
            if std::mem::take(&mut is_name) {
                continue;
            }
            if token.is(Lexeme::From)
                && depth == 0
                && !(in_predicate && tokens[index - 1].is(Lexeme::Distinct))
            {
                return Some(index);
            }
            in_predicate = token.is(Lexeme::Is)
                || (in_predicate && (token.is(Lexeme::Not) || token.is(Lexeme::Distinct)));
            is_name = depth == 0 && (token.is(Lexeme::As) || token.is(Lexeme::Ascii46));
            if token.is(Lexeme::Ascii40) {
                depth += 1;
            } else if token.is(Lexeme::Ascii41) {
                depth = depth.checked_sub(1)?;
            }
        }
        None
    }
}

fn sources_of(star: &Star) -> impl Iterator<Item = SourceId> {
    star.parts.iter().filter_map(|part| match part {
        Part::Source { id, .. } => Some(*id),
        _ => None,
    })
}

fn added_name(number: usize) -> String {
    format!("\"{ADDED_COLUMN_PREFIX}{number}\"")
}
