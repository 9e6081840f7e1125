//! The replies that the server still owes, in order.

use std::collections::VecDeque;
use std::sync::Arc;

use uuid::Uuid;

use super::admission::Execution;
use super::prepared::{Portal, Prepared};
use super::refusal::Refusal;
use crate::rules::Kind;

/// A longer pipeline waits for replies before more of it is sent.
const MAX_EXPECTED_REPLIES: usize = 4096;

pub enum Expected {
    Parsed {
        prepared: Arc<Prepared>,
        asker: Asker,
    },
    /// `None`: the statement is unknown to us, so the server will refuse it.
    Bound(Option<Arc<Portal>>),
    StatementClosed(Box<[u8]>),
    PortalClosed(Box<[u8]>),
    Parameters {
        prepared: Option<Arc<Prepared>>,
        asker: Asker,
    },
    Columns {
        prepared: Option<Arc<Prepared>>,
        hidden: usize,
        asker: Asker,
    },
    Result(Execution),
    /// The error of the statement that stands in for a refused one.
    Refusal(Box<Refusal>),
    Own(Own),
    /// Not a reply: the place where the client asked for all replies so far.
    Flush,
    Ready(Boundary),
}

/// Replies to what the relay asked for itself do not reach the client.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    Client,
    Relay,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Own {
    /// A `BindComplete` or `CloseComplete`.
    Step,
    StampParsed,
    Stamp,
    /// The statement that we add to a Query so that its last write completes before the commit.
    Trailer,
}

/// What ends a segment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Boundary {
    Sync(Asker),
    /// The relay asks when it sends only the first part of the client's Query.
    Query(Asker),
}

pub struct Entry {
    pub expected: Expected,
    pub origin: Origin,
}

/// Which request a reply answers.
#[derive(Clone, Copy)]
pub struct Origin {
    pub segment: u64,
    /// The request's place in the segment.
    pub place: usize,
    /// After an error the server skips to the end of a Query, but otherwise to the next Sync.
    pub in_query: bool,
}

#[derive(Default)]
pub struct Queue {
    entries: VecDeque<Entry>,
    segment: u64,
    /// Segments that were sent whole and are not yet answered whole.
    awaited_segments: usize,
    /// The oldest unanswered segment does more than read.
    exclusive: bool,
    progress: SegmentProgress,
}

/// How far the segment that is being sent has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum SegmentProgress {
    #[default]
    NotBegun,
    Unflushed,
    Flushed,
}

impl Queue {
    pub fn push(&mut self, expected: Expected, place: usize, in_query: bool) {
        let origin = Origin {
            segment: self.segment,
            place,
            in_query,
        };
        self.progress = match expected {
            Expected::Ready(_) => {
                self.segment += 1;
                self.awaited_segments += 1;
                SegmentProgress::NotBegun
            }
            Expected::Flush if self.progress == SegmentProgress::NotBegun => {
                SegmentProgress::NotBegun
            }
            Expected::Flush => SegmentProgress::Flushed,
            _ => SegmentProgress::Unflushed,
        };
        self.entries.push_back(Entry { expected, origin });
    }

    pub fn front(&self) -> Option<&Entry> {
        self.entries.front()
    }

    pub fn front_expected(&mut self) -> Option<&mut Expected> {
        self.entries.front_mut().map(|entry| &mut entry.expected)
    }

    pub fn pop(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        if matches!(entry.expected, Expected::Ready(_)) {
            self.awaited_segments -= 1;
        }
        Some(entry)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= MAX_EXPECTED_REPLIES
    }

    /// The number of the segment that is being sent.
    pub fn segment(&self) -> u64 {
        self.segment
    }

    pub fn is_mid_segment(&self) -> bool {
        self.progress != SegmentProgress::NotBegun
    }

    /// Whether the server needs a Flush before it answers what it was sent.
    pub fn take_unflushed(&mut self) -> bool {
        let unflushed = self.progress == SegmentProgress::Unflushed && !self.entries.is_empty();
        if unflushed {
            self.progress = SegmentProgress::Flushed;
        }
        unflushed
    }

    /// Gives the segment that is being sent the connection to itself, unless others are unanswered.
    pub fn try_make_exclusive(&mut self) -> bool {
        self.exclusive |= self.awaited_segments == 0;
        self.awaited_segments == 0
    }

    pub fn make_exclusive(&mut self) {
        self.exclusive = true;
    }

    pub fn is_exclusive(&self) -> bool {
        self.exclusive
    }

    pub fn end_exclusive(&mut self) {
        self.exclusive = false;
    }

    pub fn is_exclusively_busy(&self) -> bool {
        self.exclusive && self.awaited_segments > 0
    }

    /// The write that was sent last, if it is unanswered.
    pub fn unsettled_change(&self) -> Option<Uuid> {
        self.executions()
            .rev()
            .find_map(|execution| Some(execution.write.as_ref()?.change_id))
    }

    pub fn awaits_commit(&self) -> bool {
        self.executions()
            .any(|execution| matches!(execution.kind(), Some(Kind::Commit { .. })))
    }

    pub fn awaits_description(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| matches!(entry.expected, Expected::Columns { .. }))
    }

    pub fn awaits_ready(&self) -> bool {
        self.awaited_segments > 0
    }

    pub fn executions(&self) -> impl DoubleEndedIterator<Item = &Execution> {
        self.entries
            .iter()
            .filter_map(|entry| match &entry.expected {
                Expected::Result(execution) => Some(execution),
                _ => None,
            })
    }
}
