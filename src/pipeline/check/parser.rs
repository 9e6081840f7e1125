//! The threads on which statements are parsed and judged.
//!
//! A parse tree is decoded, walked and dropped by recursion, so these have very large stacks. They
//! also keep a megabyte of SQL from holding up other connections. An idle one exits, which gives
//! back the stack that it touched.

use std::io;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Runtime};

use crate::problem::Problem;
use crate::rules::{self, Catalog, Mode, Refused, SearchPath, Verdict};

/// With at least two, one long statement does not make the others wait.
const THREADS: std::ops::RangeInclusive<usize> = 2..=4;

static PARSERS: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    Builder::new_current_thread()
        .thread_name("basalt-parser")
        .thread_stack_size(rules::PARSER_STACK_BYTES)
        .max_blocking_threads(cores.clamp(*THREADS.start(), *THREADS.end()))
        .build()
});

pub async fn judge(
    sql: &str,
    mode: Mode,
    catalog: &Arc<Catalog>,
    path: &SearchPath,
) -> Result<Verdict, Box<Refused>> {
    let parsers = PARSERS.as_ref().map_err(Problem::internal)?;
    let (sql, catalog, path) = (sql.to_owned(), catalog.clone(), path.clone());
    let job = parsers.spawn_blocking(move || rules::judge(&sql, mode, &catalog, &path));
    job.await.map_err(Problem::internal)?
}
