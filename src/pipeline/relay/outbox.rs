//! Replies that are kept from the client until it is known whether their transaction commits.

use bytes::{Bytes, BytesMut};

/// Past this the client gets its results early, as it does when it asks with a Flush.
const MAX_KEPT_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub struct Outbox {
    kept: BytesMut,
    keeping: bool,
    /// Where in `kept` the latest `CommandComplete` starts.
    last_completion: Option<usize>,
}

impl Outbox {
    /// Where the next reply goes.
    pub fn target<'a>(&'a mut self, client_output: &'a mut BytesMut) -> &'a mut BytesMut {
        if self.kept.len() > MAX_KEPT_BYTES {
            self.release(client_output);
        }
        if self.keeping {
            &mut self.kept
        } else {
            client_output
        }
    }

    pub fn keep(&mut self) {
        self.keeping = true;
    }

    pub fn is_keeping(&self) -> bool {
        self.keeping
    }

    pub fn note_completion(&mut self) {
        self.last_completion = self.keeping.then_some(self.kept.len());
    }

    /// A Query's last statement does not complete if its implicit transaction fails to commit.
    pub fn withdraw_last_completion(&mut self) {
        if let Some(start) = self.last_completion.take() {
            self.kept.truncate(start);
        }
    }

    pub fn take(&mut self) -> Bytes {
        self.keeping = false;
        self.last_completion = None;
        self.kept.split().freeze()
    }

    pub fn release(&mut self, client_output: &mut BytesMut) {
        if self.keeping {
            client_output.extend_from_slice(&self.take());
        }
    }
}
