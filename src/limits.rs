//! Limits that more than one module applies.

pub const INTENT_CHARS: usize = 500;
pub const DEFAULT_PAGE_ITEMS: i32 = 50;
pub const MAX_PAGE_ITEMS: i32 = 200;
