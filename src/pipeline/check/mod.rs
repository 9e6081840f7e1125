//! check

#[derive(Default)]
pub struct Checker;
