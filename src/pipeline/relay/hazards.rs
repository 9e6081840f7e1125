//! Requests that are valid protocol but crash the server, and with it every other session (seen on
//! Postgres 15.18). Each is preceded by one of ours that turns it into an ordinary error.

use std::sync::Arc;

use super::Relay;
use super::extended::{Halt, Step};
use super::prepared::Portal;
use super::queue::{Asker, Expected, Own};
use crate::rules::Kind;
use crate::upstream::send;

/// The Describe that would directly follow the Parse or Bind of a FETCH.
#[derive(PartialEq, Eq)]
pub struct FreshFetch {
    segment: u64,
    place: usize,
    target: u8,
    name: Box<[u8]>,
}

impl Relay {
    /// A Query ends the unnamed portal. If it fails inside a transaction, though, Postgres keeps one
    /// whose plan it has freed. So an unnamed portal that the client has not bound is closed first.
    pub(super) fn find_portal(&mut self, name: &[u8]) -> Step<Option<Arc<Portal>>> {
        if name.is_empty() && self.queue.awaits_ready() && !self.portals.is_proposed(name) {
            return Err(Halt::Blocked);
        }
        let portal = self.portals.find(name, self.queue.segment())?;
        if name.is_empty() && portal.is_none() {
            send::close(&mut self.server.link.output, b'P', name);
            self.expect(Expected::Own(Own::Step));
        }
        Ok(portal)
    }

    /// `target` is `b'S'` after a Parse and `b'P'` after a Bind.
    pub(super) fn note_definition(&mut self, kind: Option<&Kind>, target: u8, name: &[u8]) {
        if let Some(Kind::Fetch { .. }) = kind {
            self.own.fresh_fetch = Some(self.fetch_at(self.inbox.place() + 1, target, name));
        }
    }

    /// Postgres describes a FETCH without checking that its cursor is still open. Describing the
    /// cursor first does check. That is needless right after the FETCH was parsed or bound.
    pub(super) fn before_describe(&mut self, kind: Option<&Kind>, target: u8, name: &[u8]) {
        if let Some(Kind::Fetch { name: cursor }) = kind
            && self.own.fresh_fetch.take() != Some(self.fetch_at(self.inbox.place(), target, name))
        {
            send::describe(&mut self.server.link.output, b'P', cursor);
            self.expect(Expected::Columns {
                prepared: None,
                hidden: 0,
                asker: Asker::Relay,
            });
        }
    }

    fn fetch_at(&self, place: usize, target: u8, name: &[u8]) -> FreshFetch {
        FreshFetch {
            segment: self.queue.segment(),
            place,
            target,
            name: name.into(),
        }
    }
}
