//! What we know of a prepared statement and of a portal.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use bytes::{BufMut, Bytes, BytesMut};

use super::hazards::FreshFetch;
use super::names::Weighed;
use crate::rules::{Kind, Statement, Tracked};
use crate::upstream::frames::{self, Fields, FrameError};
use crate::upstream::{Param, send};

/// The name of our own prepared statement and portal.
pub const OWN_NAME: &str = "basalt.stamp";

pub struct Prepared {
    /// `None` is the empty query.
    pub statement: Option<Statement>,
    /// As the client gave them: some may be missing or 0.
    declared_types: Vec<u32>,
    pub described_types: OnceLock<Vec<u32>>,
    /// A checksum of the result's names and types, once the server has described them.
    pub shape: OnceLock<u32>,
    /// The shape that the client was told before we prepared other text under its name.
    pub promised_shape: Option<u32>,
    /// Postgres describes a FETCH by the cursor that it named when it was parsed.
    pub cursor_hidden: usize,
}

pub struct Portal {
    pub prepared: Arc<Prepared>,
    /// The Bind message after its two names. Empty for a statement of a Query.
    arguments: Bytes,
    /// It was made by the DECLARE in `prepared`, and runs that statement's query.
    pub is_cursor: bool,
    /// The read that this FETCH named when it was bound.
    pub fetches_from: Option<Arc<Portal>>,
    /// Its Bind gave one binary format for all columns, so for the hidden ones too.
    pub is_all_binary: bool,
    pub has_run: AtomicBool,
    pub rows_read: AtomicU64,
    /// A cursor WITH HOLD whose transaction has committed.
    pub outlives_transaction: AtomicBool,
}

/// What the relay's own doings have left on the connection.
#[derive(Default)]
pub struct OwnState {
    pub stamp_is_prepared: bool,
    /// Storing or applying a hold used the unnamed statement.
    pub unnamed_is_lost: bool,
    /// The open transaction writes by `CALL basalt.apply`, so with no stamp of ours.
    pub applies_hold: bool,
    pub fresh_fetch: Option<FreshFetch>,
}

impl Prepared {
    pub fn new(statement: Option<Statement>, declared_types: Vec<u32>) -> Self {
        Self {
            statement,
            declared_types,
            described_types: OnceLock::new(),
            shape: OnceLock::new(),
            promised_shape: None,
            cursor_hidden: 0,
        }
    }

    /// The same text under a newer verdict.
    pub fn rechecked(&self, statement: Statement) -> Self {
        Self {
            statement: Some(statement),
            declared_types: self.declared_types.clone(),
            described_types: self.described_types.clone(),
            shape: self.shape.clone(),
            promised_shape: self.promised_shape,
            cursor_hidden: self.cursor_hidden,
        }
    }

    /// Text that is to be prepared in this one's place.
    pub fn replaced(&self, statement: Option<Statement>) -> Self {
        let promised_shape = self.promised_shape.or(self.shape.get().copied());
        Self {
            promised_shape,
            cursor_hidden: self.cursor_hidden,
            ..Self::new(statement, self.types().to_vec())
        }
    }

    pub fn kind(&self) -> Option<&Kind> {
        self.statement
            .as_ref()
            .map(|statement| &statement.verdict.kind)
    }

    pub fn hidden_columns(&self) -> usize {
        match &self.statement {
            Some(read) if matches!(read.verdict.kind, Kind::Read { .. }) => {
                read.verdict.hidden_columns()
            }
            _ => self.cursor_hidden,
        }
    }

    pub fn types(&self) -> &[u32] {
        self.described_types.get().unwrap_or(&self.declared_types)
    }

    pub fn put_parse(&self, out: &mut BytesMut, name: &[u8]) {
        send::parse(
            out,
            name,
            self.statement.as_ref().map_or("", Statement::text),
            &self.declared_types,
        );
    }
}

impl Weighed for Prepared {
    fn bytes(&self) -> usize {
        let of = |it: &Statement| it.sql().len() + it.text().len() + it.verdict.approximate_bytes();
        self.statement.as_ref().map_or(0, of) + size_of_val(&*self.declared_types)
    }
}

impl Weighed for Portal {
    fn bytes(&self) -> usize {
        self.prepared.bytes() + self.arguments.len()
    }
}

impl Portal {
    pub fn new(prepared: Arc<Prepared>, arguments: Bytes, cursor: Option<Arc<Self>>) -> Self {
        let is_fetch = matches!(prepared.kind(), Some(Kind::Fetch { .. }));
        Self {
            fetches_from: cursor.filter(|cursor| is_fetch && cursor.query().is_some()),
            prepared,
            arguments,
            is_cursor: false,
            is_all_binary: false,
            has_run: AtomicBool::new(false),
            rows_read: AtomicU64::new(0),
            outlives_transaction: AtomicBool::new(false),
        }
    }

    /// The cursor that this DECLARE opens.
    pub fn cursor(&self) -> Self {
        Self {
            is_cursor: true,
            ..Self::new(
                Arc::clone(&self.prepared),
                Bytes::copy_from_slice(&self.arguments),
                None,
            )
        }
    }

    pub fn statement(&self) -> Option<&Statement> {
        self.prepared.statement.as_ref()
    }

    /// What executing it does. A cursor only gives rows.
    pub fn kind(&self) -> Option<&Kind> {
        self.prepared.kind().filter(|_| !self.is_cursor)
    }

    /// The read whose rows it gives, if it is one.
    pub fn query(&self) -> Option<&Statement> {
        self.statement().filter(|statement| {
            self.is_cursor || matches!(statement.verdict.kind, Kind::Read { .. })
        })
    }

    /// The portal whose read gives this one's rows.
    pub fn source(self: &Arc<Self>) -> Option<&Arc<Self>> {
        self.query()
            .map_or(self.fetches_from.as_ref(), |_| Some(self))
    }

    pub fn tracked(&self) -> &[Tracked] {
        self.query().map_or(&[], |query| &query.verdict.tracked)
    }

    pub fn hidden_columns(&self) -> usize {
        self.query()
            .map_or(0, |query| query.verdict.hidden_columns())
    }

    pub fn params(&self) -> Vec<Param> {
        let types = self.prepared.types();
        let mut params = Vec::new();
        // A Query has no arguments, and those of a Bind were read once before.
        Arguments::walk(&self.arguments, |binary, value| {
            let type_oid = types.get(params.len()).copied().unwrap_or(0);
            params.push(Param {
                type_oid,
                binary,
                value: value.map(|value| self.arguments.slice_ref(value)),
            });
        })
        .ok();
        params
    }

    /// Equal for two writes if the rows that one returned can be given to the other's client.
    pub fn answer_form(&self) -> Vec<u8> {
        if !matches!(self.kind(), Some(Kind::Write(write)) if write.returning) {
            return Vec::new();
        }
        let formats =
            Arguments::walk(&self.arguments, |_, _| {}).map(|arguments| arguments.result_formats);
        formats.map_or(vec![b'Q'], |formats| [b"B", formats].concat())
    }

    pub fn result_formats(&self) -> Vec<i16> {
        let formats =
            Arguments::walk(&self.arguments, |_, _| {}).map(|arguments| arguments.result_formats);
        formats
            .unwrap_or_default()
            .as_chunks()
            .0
            .iter()
            .map(|&code| i16::from_be_bytes(code))
            .collect()
    }
}

/// The part of a Bind message that follows its names.
pub struct Arguments<'a> {
    /// Two bytes for each.
    result_formats: &'a [u8],
}

impl<'a> Arguments<'a> {
    /// Gives `visit` each parameter: whether it is binary, and its value.
    pub fn walk(
        bytes: &'a [u8],
        mut visit: impl FnMut(bool, Option<&'a [u8]>),
    ) -> Result<Self, FrameError> {
        let mut fields = Fields::new(bytes);
        let count = usize::from(fields.u16()?);
        let (formats, _) = fields.bytes(2 * count)?.as_chunks::<2>();
        for place in 0..usize::from(fields.u16()?) {
            let format = if count == 1 {
                formats.first()
            } else {
                formats.get(place)
            };
            visit(format.is_some_and(|&code| code != [0, 0]), fields.value()?);
        }
        let count = usize::from(fields.u16()?);
        let result_formats = fields.bytes(2 * count)?;
        if fields.rest().is_empty() {
            Ok(Self { result_formats })
        } else {
            Err(FrameError::Malformed)
        }
    }

    pub fn is_all_binary(&self) -> bool {
        matches!(self.result_formats, [high, low] if high | low != 0)
    }

    /// Forwards the Bind that these end. One that lists a format for each column needs more.
    pub fn put_bind(&self, out: &mut BytesMut, frame: &[u8], hidden_columns: usize) {
        let listed = self.result_formats.len() / 2;
        if hidden_columns == 0 || listed <= 1 {
            out.extend_from_slice(frame);
            return;
        }
        frames::put(out, b'B', |out| {
            out.put_slice(&frame[5..frame.len() - self.result_formats.len() - 2]);
            out.put_uint((listed + hidden_columns) as u64, 2);
            out.put_slice(self.result_formats);
            out.put_bytes(0, 2 * hidden_columns);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_reads_as_a_bind_is_forwarded_with_the_same_values() {
        let values = |bytes: &[u8]| {
            let mut all = Vec::new();
            let walked = Arguments::walk(bytes, |binary, value| {
                all.push((binary, value.map(<[u8]>::to_vec)));
            });
            walked.ok().map(|_| all)
        };
        let whole = b"\0\x01\0\x01\0\x02\0\0\0\x01a\xff\xff\xff\xff\0\x02\0\0\0\x01";
        let (mut random, mut forwarded) = (fastrand::Rng::with_seed(4), 0);
        for _ in 0..20_000 {
            let mut bytes = whole.to_vec();
            bytes[random.usize(..whole.len())] = [0, 1, 2, random.u8(..)][random.usize(..4)];
            bytes.truncate(random.usize(..2 * whole.len()));
            let Ok(arguments) = Arguments::walk(&bytes, |_, _| {}) else {
                continue;
            };
            let (mut frame, mut out) = (BytesMut::new(), BytesMut::new());
            frames::put(&mut frame, b'B', |it| {
                it.put_slice(&[&[0, 0], &bytes[..]].concat());
            });
            arguments.put_bind(&mut out, &frame, 2);
            assert_eq!(values(&out[frames::HEADER_BYTES + 2..]), values(&bytes));
            forwarded += 1;
        }
        assert!(forwarded > 500);
    }
}
