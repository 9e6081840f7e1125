//! The read-only mode: the rules and a few connections, with no guard, engine or ledger.
//!
//! Three things stop a write: the rules, a read-only transaction that is always rolled back, and the
//! refusal to run anything for a role that could reach beyond the database.

mod cells;
mod database;
mod failure;
mod index;
mod posture;
mod query;
mod search;
mod source;
mod table;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use self::database::Database;
pub use self::failure::Failure;
use self::index::Index;
pub use self::source::Source;
use super::check::Verdicts;
use crate::guard::catalog::CONTENTS_SQL;
use crate::rules::{Catalog, Policy};
use crate::upstream::Param;

/// How long the rules trust a catalogue. An unknown name or a refusal reads it again at once.
const CATALOG_LIFETIME: Duration = Duration::from_mins(1);
/// The deadline ends these, and without a guard there is no write for them to hold up.
const SLEEPS: [&str; 3] = ["pg_sleep", "pg_sleep_for", "pg_sleep_until"];

pub struct Reader {
    database: Database,
    policy: Policy,
    verdicts: Cached<Verdicts>,
    posture: Cached<posture::Measurement>,
    index: Cached<Index>,
}

impl Reader {
    /// Connects on the first call that needs the database.
    pub fn new(source: Source, allowed_functions: Vec<String>) -> Self {
        Self {
            database: Database::new(source),
            policy: Policy::allowing(
                allowed_functions
                    .into_iter()
                    .chain(SLEEPS.map(str::to_owned)),
            ),
            verdicts: Cached::default(),
            posture: Cached::default(),
            index: Cached::default(),
        }
    }

    async fn verdicts(&self, max_age: Duration) -> Result<Arc<Verdicts>, Failure> {
        let load = async {
            let contents = self.database.json(CONTENTS_SQL, &[&Param::NULL]).await?;
            Ok(Verdicts::new(Catalog::new(contents, &self.policy)))
        };
        self.verdicts.get(max_age, load).await
    }
}

/// A value from the database, with the time at which reading it began.
struct Cached<T>(Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Cached<T> {
    /// Callers who ask together share one load.
    async fn get(
        &self,
        max_age: Duration,
        load: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Arc<T>, Failure> {
        let asked_at = Instant::now();
        let mut kept = self.0.lock().await;
        if let Some((_, value)) = kept
            .as_ref()
            .filter(|(since, _)| *since + max_age > asked_at)
        {
            return Ok(value.clone());
        }
        let began = Instant::now();
        let value = Arc::new(load.await?);
        *kept = Some((began, value.clone()));
        Ok(value)
    }
}

/// Refuses a text argument that is too short or too long.
fn check_length(
    name: &str,
    text: Option<&str>,
    allowed: std::ops::RangeInclusive<usize>,
) -> Result<(), Failure> {
    match text {
        Some(text) if !allowed.contains(&text.chars().count()) => {
            Err(Failure::invalid_argument(format!(
                "{name} must have {} to {} characters",
                allowed.start(),
                allowed.end()
            )))
        }
        _ => Ok(()),
    }
}

fn check_range(
    name: &str,
    number: Option<u32>,
    allowed: std::ops::RangeInclusive<u32>,
) -> Result<(), Failure> {
    match number {
        Some(number) if !allowed.contains(&number) => Err(Failure::invalid_argument(format!(
            "{name} must be from {} to {}",
            allowed.start(),
            allowed.end()
        ))),
        _ => Ok(()),
    }
}
