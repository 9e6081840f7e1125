//! Undo of a change, a run or a task. The guard plans and applies it; this validates, waits and
//! explains.

mod person;
mod revert;
mod review;
mod scope;
mod tools;

pub use self::person::{
    Prepared, apply_if_small, dry_run, finish, last_run, narrow, prepare, review,
};
pub use self::revert::{Progress, Revert, Status};
pub use self::review::{Line, Review};
pub use self::scope::Scope;
pub use self::tools::{apply_batch, plan, preview, request};
pub use crate::guard::undo::Narrowing;
