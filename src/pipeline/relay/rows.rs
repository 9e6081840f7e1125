//! Takes the columns that the rules appended off a result, and notes the row versions in them.

use bytes::{BufMut, BytesMut};

use crate::pipeline::ledger::Read;
use crate::rules::Tracked;
use crate::upstream::{Fields, FrameError, frames};

/// What follows a column's name in a `RowDescription`: its origin, then its type, then its format.
const ORIGIN_BYTES: usize = 6;
const TYPE_BYTES: usize = 10;
const FORMAT_BYTES: usize = 2;
/// Of an `i64`, with its sign.
const MAX_DIGITS: usize = 20;

/// The start of a `RowDescription` or `DataRow`: the part that the client asked for.
pub struct Visible<'a> {
    count: u16,
    bytes: &'a [u8],
}

impl Visible<'_> {
    #[inline]
    pub fn put(&self, out: &mut BytesMut, tag: u8) {
        frames::put(out, tag, |out| {
            out.put_u16(self.count);
            out.put_slice(self.bytes);
        });
    }
}

/// Also returns a checksum of the visible names and types.
pub fn visible_columns(body: &[u8], hidden: usize) -> Result<(Visible<'_>, u32), FrameError> {
    let mut shape = crc32fast::Hasher::new();
    let (visible, _) = split(body, hidden, |fields| {
        shape.update(fields.cstr()?);
        fields.bytes(ORIGIN_BYTES)?;
        shape.update(fields.bytes(TYPE_BYTES)?);
        fields.bytes(FORMAT_BYTES).map(drop)
    })?;
    Ok((visible, shape.finalize()))
}

/// `binary` is the format of the hidden columns.
#[inline]
pub fn visible_values<'a>(
    body: &'a [u8],
    hidden: usize,
    binary: bool,
    tracked: &[Tracked],
    read: &mut Read,
) -> Result<Visible<'a>, FrameError> {
    let (visible, mut rest) = split(body, hidden, |fields| fields.value().map(drop))?;
    for table in tracked {
        let mut values = rest;
        for _ in 0..=table.key_columns {
            rest.value()?;
        }
        let mut cells = table
            .integer_bytes
            .iter()
            .map_while(|&bytes| Some((values.value().ok().flatten()?, binary && bytes > 0)));
        // The empty side of an outer join has no version.
        if let Some((version, is_integer)) = cells.next() {
            let version = Cell::new(version, is_integer, false);
            let key = cells.map(|(value, is_integer)| Cell::new(value, is_integer, true));
            read.saw(table.table, version.as_ref(), key);
        }
    }
    Ok(visible)
}

/// A hidden value as text.
enum Cell<'a> {
    Text(&'a [u8]),
    Digits([u8; MAX_DIGITS], usize),
}

impl<'a> Cell<'a> {
    #[inline]
    fn new(value: &'a [u8], is_integer: bool, signed: bool) -> Self {
        if !is_integer {
            return Self::Text(value);
        }
        let negative = signed && value.first().is_some_and(|&byte| byte >= 0x80);
        let number = value.iter().fold(-i64::from(negative), |number, &byte| {
            number << 8 | i64::from(byte)
        });
        let (mut digits, mut buffer) = ([0; MAX_DIGITS], itoa::Buffer::new());
        let text = buffer.format(number).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self::Digits(digits, text.len())
    }
}

impl AsRef<[u8]> for Cell<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text,
            Self::Digits(digits, length) => &digits[..*length],
        }
    }
}

#[inline]
fn split<'a>(
    body: &'a [u8],
    hidden: usize,
    mut skip_one: impl FnMut(&mut Fields<'a>) -> Result<(), FrameError>,
) -> Result<(Visible<'a>, Fields<'a>), FrameError> {
    let mut fields = Fields::new(body);
    let hidden = u16::try_from(hidden).map_err(|_| FrameError::Malformed)?;
    let count = fields
        .u16()?
        .checked_sub(hidden)
        .ok_or(FrameError::Malformed)?;
    let all = fields.rest();
    for _ in 0..count {
        skip_one(&mut fields)?;
    }
    Ok((
        Visible {
            count,
            bytes: &all[..all.len() - fields.rest().len()],
        },
        fields,
    ))
}
