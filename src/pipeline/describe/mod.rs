//! The map of the database that an agent is given.

mod classes;

pub use self::classes::looks_secret;
