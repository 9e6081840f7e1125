//! A catalogue and the verdicts that were given under it, by statement shape.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::parser;
use crate::problem::{Cause, Problem};
use crate::rules::{Catalog, Mode, Refused, Script, SearchPath, Statement, Verdict};

const CACHE_BYTES: u64 = 16 << 20;
/// Of one string. Each short `SELECT *` in it can grow by a table's whole list of columns.
const REWRITTEN_BYTES: usize = 8 << 20;
const EXPECTED_SHAPES: usize = 512;

pub type Outcome = Result<Vec<Statement>, Box<Refused>>;

pub struct Verdicts {
    pub catalog: Arc<Catalog>,
    by_shape: Cache<String, Arc<Verdict>, Bytes>,
}

#[derive(Clone)]
struct Bytes;

impl Weighter<String, Arc<Verdict>> for Bytes {
    fn weight(&self, shape: &String, verdict: &Arc<Verdict>) -> u64 {
        (shape.capacity() + verdict.approximate_bytes()) as u64
    }
}

impl Verdicts {
    pub fn new(catalog: Catalog) -> Self {
        Self {
            catalog: Arc::new(catalog),
            by_shape: Cache::with_weighter(EXPECTED_SHAPES, CACHE_BYTES, Bytes),
        }
    }

    pub async fn check(&self, script: &Script<'_>, mode: Mode, path: &SearchPath) -> Outcome {
        let pieces = script.pieces();
        let mut statements = Vec::with_capacity(pieces.len());
        let mut bytes = 0;
        for piece in pieces {
            let shape = piece.shape(mode, path);
            let verdict = if let Some(known) = self
                .by_shape
                .get(&shape)
                .filter(|known| known.covers(&piece))
            {
                known
            } else {
                let judged = parser::judge(&piece, mode, &self.catalog, path).await;
                let verdict = Arc::new(judged.map_err(|mut refused| {
                    refused.intent = piece.recordable_intent();
                    refused
                })?);
                self.by_shape.insert(shape, verdict.clone());
                verdict
            };
            let statement = Statement::new(&piece, verdict)?;
            bytes += statement.text().len();
            if bytes > REWRITTEN_BYTES {
                return Err(Problem::invalid(format!(
                    "with their columns spelled out the statements are over {REWRITTEN_BYTES} bytes; send fewer at once"
                ))
                .into());
            }
            statements.push(statement);
        }
        Ok(statements)
    }
}

/// Whether a newer catalogue might give another outcome.
pub fn may_change_with_catalog(outcome: &Outcome) -> bool {
    match outcome {
        Ok(statements) => statements
            .iter()
            .any(|statement| statement.verdict.needs_fresh_catalog()),
        Err(refused) => matches!(
            refused.problem.cause(),
            Cause::FunctionNotAllowed
                | Cause::ColumnHidden
                | Cause::PermissionDenied
                | Cause::NoPrimaryKey
                | Cause::TableUnguarded
        ),
    }
}
