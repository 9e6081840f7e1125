//! The client's requests, in the order in which they are to be dealt with.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use super::admission::Execution;
use super::{Client, End};
use crate::rules::Statement;
use crate::upstream::frames;

/// A segment that is longer than this is not tried again after a schema change.
const MAX_REMEMBERED_FRAMES: usize = 16;

pub enum Request {
    /// A whole frame, tag and length included.
    Frame(Bytes),
    /// What is still to run of a Query that passed the rules.
    Statements(VecDeque<Statement>),
    /// The write of a Query whose stamp went ahead of it.
    Stamped(Box<Execution>),
    /// A frame past the size limit. Its bytes are thrown away as they come.
    TooLong { tag: u8, bytes: usize },
}

#[derive(Default)]
pub struct Inbox {
    /// Requests that come before anything in the socket's buffer.
    backlog: VecDeque<Request>,
    unwanted_bytes: usize,
    /// An extended-protocol request failed, and the client's Sync has not come yet.
    discarding: bool,
    remembered: Vec<Bytes>,
    remembered_segment: u64,
    frames_in_segment: usize,
    /// Part of the segment is answered, or this is its second try.
    past_retry: bool,
}

impl Inbox {
    pub fn next(&mut self, client: &mut Client) -> Result<Option<Request>, End> {
        if let Some(request) = self.backlog.pop_front() {
            return Ok(Some(request));
        }
        let unwanted = self.unwanted_bytes.min(client.input.len());
        client.input.advance(unwanted);
        self.unwanted_bytes -= unwanted;
        Ok(match frames::header(&client.input)? {
            Some((tag, bytes)) if bytes > client.max_frame_bytes => {
                self.unwanted_bytes = bytes;
                Some(Request::TooLong { tag, bytes })
            }
            Some((_, bytes)) if bytes <= client.input.len() => {
                Some(Request::Frame(client.input.split_to(bytes).freeze()))
            }
            _ => None,
        })
    }

    /// The tag of the request after the one being dealt with, once it has arrived.
    pub fn next_tag(&self, client: &Client) -> Option<u8> {
        match self.backlog.front() {
            Some(Request::Frame(frame)) => Some(frame[0]),
            Some(Request::Statements(_) | Request::Stamped(_)) => Some(b'Q'),
            Some(Request::TooLong { tag, .. }) => Some(*tag),
            None => client.input.first().copied(),
        }
    }

    pub fn put_back(&mut self, frame: Bytes) {
        self.frames_in_segment -= 1;
        self.remembered.truncate(self.frames_in_segment);
        self.backlog.push_front(Request::Frame(frame));
    }

    pub fn defer(&mut self, statements: VecDeque<Statement>) {
        self.backlog.push_front(Request::Statements(statements));
    }

    pub fn defer_stamped(&mut self, write: Execution) {
        self.backlog.push_front(Request::Stamped(Box::new(write)));
    }

    /// Drops the rest of a Query whose earlier part failed.
    pub fn drop_deferred(&mut self) {
        self.backlog.pop_front_if(|request| {
            matches!(request, Request::Statements(_) | Request::Stamped(_))
        });
    }

    pub fn is_discarding(&self) -> bool {
        self.discarding
    }

    pub fn discard_until_sync(&mut self) {
        self.discarding = true;
    }

    pub fn note_sync(&mut self) {
        self.discarding = false;
    }

    pub fn remember(&mut self, frame: &Bytes, segment: u64) {
        if segment != self.remembered_segment {
            self.forget();
            self.remembered_segment = segment;
        }
        if self.frames_in_segment < MAX_REMEMBERED_FRAMES {
            self.remembered.push(frame.clone());
        }
        self.frames_in_segment += 1;
    }

    /// Lets go of the frames, which keep the socket's buffer from being reused.
    fn forget(&mut self) {
        self.remembered.clear();
        self.frames_in_segment = 0;
    }

    /// The place in its segment of the frame being dealt with.
    pub fn place(&self) -> usize {
        self.frames_in_segment.saturating_sub(1)
    }

    pub fn note_answer(&mut self) {
        self.past_retry = true;
    }

    pub fn note_ready(&mut self, idle: bool) {
        self.past_retry = false;
        if idle {
            self.forget();
        }
    }

    /// Queues the segment's frames again, from the one at `place` on.
    pub fn try_rewind(&mut self, segment: u64, place: usize) -> bool {
        let whole = segment == self.remembered_segment
            && (1..=MAX_REMEMBERED_FRAMES).contains(&self.frames_in_segment);
        if !whole || std::mem::replace(&mut self.past_retry, true) {
            return false;
        }
        for frame in self.remembered.drain(..).skip(place).rev() {
            self.backlog.push_front(Request::Frame(frame));
        }
        self.forget();
        true
    }
}
