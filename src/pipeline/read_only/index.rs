//! The words in a database's names and comments, and which tables have them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;
use uuid::Uuid;

use crate::guard::catalog::Directory;
use crate::pipeline::describe::shortened;
use crate::pipeline::describe::words::{folded, words};
use crate::rules::Catalog;

pub const DESCRIPTION_CHARS: usize = 160;
const QUERY_WORDS: usize = 16;
const MATCHES_SHOWN: usize = 8;

pub struct Index {
    /// Tells this reading of the catalogue from others, for cursors.
    pub id: Uuid,
    /// By schema and name.
    pub objects: Vec<Object>,
    terms: BTreeMap<String, Vec<Posting>>,
}

#[derive(Serialize)]
pub struct Object {
    pub schema: String,
    pub name: String,
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip)]
    columns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Schema,
    Name,
    Description,
    Column(usize),
    ColumnDescription(usize),
}

struct Posting {
    object: usize,
    place: Place,
}

#[derive(Serialize)]
pub struct Match {
    field: &'static str,
    term: String,
    value: String,
}

#[derive(Default)]
pub struct Hit<'a> {
    pub score: f64,
    places: Vec<(Place, &'a str)>,
}

pub fn kind(relation_kind: char) -> &'static str {
    if matches!(relation_kind, 'v' | 'm') {
        "view"
    } else {
        "table"
    }
}

impl Index {
    pub fn new(catalog: &Catalog, directory: &Directory) -> Self {
        let entries = directory
            .entries
            .iter()
            .filter_map(|entry| Some((catalog.relation(entry.oid)?, entry)));
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|&(relation, _)| (&relation.schema, &relation.name));

        let mut index = Self {
            id: Uuid::new_v4(),
            objects: Vec::new(),
            terms: BTreeMap::new(),
        };
        for (relation, entry) in entries {
            index.file(&relation.schema, Place::Schema);
            index.file(&relation.name, Place::Name);
            index.file(
                entry.comment.as_deref().unwrap_or_default(),
                Place::Description,
            );
            let columns: Vec<_> = relation
                .visible_columns()
                .map(|column| column.name.clone())
                .collect();
            for (number, column) in columns.iter().enumerate() {
                index.file(column, Place::Column(number));
                index.file(
                    entry.column_comments.get(column).map_or("", String::as_str),
                    Place::ColumnDescription(number),
                );
            }
            index.objects.push(Object {
                schema: relation.schema.clone(),
                name: relation.name.clone(),
                kind: kind(relation.kind),
                description: entry
                    .comment
                    .as_deref()
                    .map(|comment| shortened(comment, DESCRIPTION_CHARS)),
                columns,
            });
        }
        index
    }

    /// Files a text of the object that is about to be added.
    fn file(&mut self, text: &str, place: Place) {
        for term in terms(text) {
            self.terms.entry(term).or_default().push(Posting {
                object: self.objects.len(),
                place,
            });
        }
    }

    /// The objects that have a word starting with a word of the query. A word counts once for each
    /// object, in its best place, and for more the fewer objects have it.
    pub fn search(&self, query: &str) -> HashMap<usize, Hit<'_>> {
        let mut hits = HashMap::<_, Hit>::default();
        for word in terms(query).iter().take(QUERY_WORDS) {
            let mut best = HashMap::<_, f64>::default();
            for (term, postings) in self
                .terms
                .range(word.clone()..)
                .take_while(|(term, _)| term.starts_with(word))
            {
                for &Posting { object, place } in postings {
                    let worth = place.weight() * if term == word { 2.0 } else { 1.0 };
                    best.entry(object)
                        .and_modify(|best| *best = best.max(worth))
                        .or_insert(worth);
                    hits.entry(object).or_default().places.push((place, term));
                }
            }
            #[expect(clippy::cast_precision_loss, reason = "counts of tables")]
            let rarity = (1.0 + self.objects.len() as f64 / best.len() as f64).ln();
            for (object, worth) in best {
                hits.entry(object).or_default().score += worth * rarity;
            }
        }
        hits
    }
}

impl Object {
    /// Why the object was found.
    pub fn matches(&self, mut hit: Hit) -> Vec<Match> {
        hit.places.sort_by_key(|(place, _)| *place);
        hit.places.dedup_by_key(|(place, _)| *place);
        let explain = |(place, term): (Place, &str)| {
            let (field, value) = match place {
                Place::Schema => ("schema", self.schema.as_str()),
                Place::Name => ("name", self.name.as_str()),
                Place::Description => (
                    "description",
                    self.description.as_deref().unwrap_or_default(),
                ),
                Place::Column(number) => ("column", self.columns[number].as_str()),
                Place::ColumnDescription(number) => {
                    ("columnDescription", self.columns[number].as_str())
                }
            };
            Match {
                field,
                term: term.to_owned(),
                value: value.to_owned(),
            }
        };
        hit.places
            .into_iter()
            .take(MATCHES_SHOWN)
            .map(explain)
            .collect()
    }
}

impl Place {
    fn weight(self) -> f64 {
        match self {
            Self::Name => 5.0,
            Self::Column(_) | Self::Description => 2.0,
            Self::Schema | Self::ColumnDescription(_) => 1.0,
        }
    }
}

/// `OrderLines` gives `order`, `lines` and `orderlines`.
fn terms(text: &str) -> Vec<String> {
    let (parts, unsplit) = (words(text), words(&folded(text)));
    let mut terms: Vec<String> = Vec::new();
    for term in parts.split('_').chain(unsplit.split('_')) {
        if !term.is_empty() && !terms.iter().any(|known| known == term) {
            terms.push(term.to_owned());
        }
    }
    terms
}
