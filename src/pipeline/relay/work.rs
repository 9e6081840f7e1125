//! What the open transaction has done, in case its commit is held.

use std::sync::Arc;

use uuid::Uuid;

use super::admission::Write;
use super::prepared::Portal;
use super::session::Session;

/// The rows are what a person signs. The statements only explain them, so the first will do.
const MAX_LISTED_WRITES: usize = 1000;
const MAX_LISTED_BYTES: usize = 16 * 1024 * 1024;

#[derive(Default)]
pub struct Work {
    writes: Vec<Write>,
    listed_bytes: usize,
    /// A held transaction is rolled back, and these with it.
    setting_statements: Vec<Arc<Portal>>,
    rows_written: u64,
    /// Of the rows that the client was given since the first write: they can hold generated ids.
    rows_digest: crc32fast::Hasher,
}

impl Work {
    pub fn note_write(&mut self, write: Write, rows: u64) {
        self.rows_written += rows;
        if self.writes.len() < MAX_LISTED_WRITES && self.listed_bytes < MAX_LISTED_BYTES {
            let values = write
                .statement
                .params
                .iter()
                .filter_map(|param| param.value.as_ref());
            self.listed_bytes +=
                write.statement.sql.len() + values.map(bytes::Bytes::len).sum::<usize>();
            self.writes.push(write);
        }
    }

    pub fn note_setting(&mut self, portal: Arc<Portal>) {
        if self.setting_statements.len() < MAX_LISTED_WRITES {
            self.setting_statements.push(portal);
        }
    }

    pub fn note_row(&mut self, row: &[u8]) {
        self.rows_digest.update(row);
    }

    /// Forgets what a rollback to a savepoint undid.
    pub fn follow(&mut self, session: &Session) {
        self.writes.truncate(session.writes());
        self.setting_statements
            .truncate(session.setting_statements());
    }

    pub fn writes(&self) -> &[Write] {
        &self.writes
    }

    pub fn setting_statements(&self) -> &[Arc<Portal>] {
        &self.setting_statements
    }

    pub fn rows_written(&self) -> u64 {
        self.rows_written
    }

    pub fn rows_digest(&self) -> u32 {
        self.rows_digest.clone().finalize()
    }

    pub fn last_change_id(&self) -> Option<Uuid> {
        self.writes.last().map(|write| write.change_id)
    }

    pub fn clear(&mut self) {
        if !self.writes.is_empty() || !self.setting_statements.is_empty() || self.listed_bytes > 0 {
            *self = Self::default();
        }
    }
}
