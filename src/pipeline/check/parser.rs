//! The threads on which statements are parsed and judged.
//!
//! A parse tree is decoded, walked and dropped by recursion, so these have very large stacks. They
//! also keep a megabyte of SQL from holding up other connections. An idle one exits, which gives
//! back the stack that it touched.

use std::io;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::problem::Problem;
use crate::rules::{self, Catalog, Mode, Piece, Refused, SearchPath, Verdict};

/// For light statements. With at least two, one does not make the others wait.
const THREADS: std::ops::RangeInclusive<usize> = 2..=4;

static LIGHT: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    parsers(cores.clamp(*THREADS.start(), *THREADS.end()))
});
/// One thread, so that there is one large tree at a time, and each reuses the memory of the last.
static HEAVY: LazyLock<io::Result<Runtime>> = LazyLock::new(|| parsers(1));

pub async fn judge(
    piece: &Piece<'_>,
    mode: Mode,
    catalog: &Arc<Catalog>,
    path: &SearchPath,
) -> Result<Verdict, Box<Refused>> {
    let parsers = if rules::is_light(piece) {
        &LIGHT
    } else {
        &HEAVY
    };
    let parsers = parsers.as_ref().map_err(Problem::internal)?;
    let (sql, catalog, path) = (piece.sql.to_owned(), catalog.clone(), path.clone());
    let job = parsers.spawn_blocking(move || rules::judge(&sql, mode, &catalog, &path));
    // A call that is cancelled must not leave its statement in the queue.
    AbortOnDropHandle::new(job)
        .await
        .map_err(Problem::internal)?
}

fn parsers(threads: usize) -> io::Result<Runtime> {
    Builder::new_current_thread()
        .thread_name("basalt-parser")
        .thread_stack_size(rules::PARSER_STACK_BYTES)
        .max_blocking_threads(threads)
        .build()
}
