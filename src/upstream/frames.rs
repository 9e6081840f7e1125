//! Frames of the Postgres protocol, found in place. After login both directions share one layout:
//! a tag, a length that counts itself, and a body.

use bytes::{BufMut, BytesMut};

pub const HEADER_BYTES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a message of {bytes} bytes is over the limit of {max_bytes}")]
    TooLong {
        tag: u8,
        bytes: usize,
        max_bytes: usize,
    },
    #[error("a message does not follow the Postgres protocol")]
    Malformed,
}

#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub tag: u8,
    pub body: &'a [u8],
    /// The whole frame, header included.
    pub raw: &'a [u8],
}

/// The tag and whole length of the frame that starts `buffer`, once its header has arrived.
#[inline]
pub fn header(buffer: &[u8]) -> Result<Option<(u8, usize)>, FrameError> {
    let Some(&[tag, length @ ..]) = buffer.first_chunk::<HEADER_BYTES>() else {
        return Ok(None);
    };
    match usize::try_from(i32::from_be_bytes(length)) {
        Ok(length) if length >= 4 => Ok(Some((tag, length + 1))),
        _ => Err(FrameError::Malformed),
    }
}

/// The frame that starts `buffer`, once all of it has arrived. One that is too long is refused on
/// its header, before anything is buffered for it.
#[inline]
pub fn first(buffer: &[u8], max_bytes: usize) -> Result<Option<Frame<'_>>, FrameError> {
    let Some((tag, bytes)) = header(buffer)? else {
        return Ok(None);
    };
    if bytes > max_bytes {
        return Err(FrameError::TooLong {
            tag,
            bytes,
            max_bytes,
        });
    }
    Ok(buffer.get(..bytes).map(|raw| Frame {
        tag,
        body: &raw[HEADER_BYTES..],
        raw,
    }))
}

/// The whole frames at the start of `buffer`.
pub fn all(mut buffer: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        let frame = first(buffer, usize::MAX).ok()??;
        buffer = &buffer[frame.raw.len()..];
        Some(frame)
    })
}

/// Appends a frame whose body is what `body` writes.
#[inline]
pub fn put(out: &mut BytesMut, tag: u8, body: impl FnOnce(&mut BytesMut)) {
    out.put_u8(tag);
    put_counted(out, body);
}

/// Appends a length and a body with no tag, as the messages before login are sent.
#[inline]
pub fn put_counted(out: &mut BytesMut, body: impl FnOnce(&mut BytesMut)) {
    let start = out.len();
    out.put_i32(0);
    body(out);
    let length = length_word(out.len() - start);
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// Every input has a limit far below 2 GiB. Postgres would refuse the saturated length.
pub(super) fn length_word(bytes: usize) -> i32 {
    i32::try_from(bytes).unwrap_or(i32::MAX)
}

/// Appends a terminated string. A NUL in `text` would start another field, so it ends the text;
/// SQL is checked for NULs before it gets here.
pub fn put_cstr(out: &mut BytesMut, text: impl AsRef<[u8]>) {
    let text = text.as_ref();
    out.put_slice(&text[..memchr::memchr(0, text).unwrap_or(text.len())]);
    out.put_u8(0);
}

/// Reads the fields of a body in order.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        Self(body)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], FrameError> {
        self.0.split_off(..count).ok_or(FrameError::Malformed)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], FrameError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(FrameError::Malformed)?;
        self.0 = rest;
        Ok(*head)
    }

    pub fn u8(&mut self) -> Result<u8, FrameError> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, FrameError> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, FrameError> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn i32(&mut self) -> Result<i32, FrameError> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, FrameError> {
        self.array().map(u32::from_be_bytes)
    }

    /// A terminated string, without its terminator.
    pub fn cstr(&mut self) -> Result<&'a [u8], FrameError> {
        let end = memchr::memchr(0, self.0).ok_or(FrameError::Malformed)?;
        Ok(&self.bytes(end + 1)?[..end])
    }

    pub fn str(&mut self) -> Result<&'a str, FrameError> {
        str::from_utf8(self.cstr()?).map_err(|_| FrameError::Malformed)
    }

    /// A value behind its length. `None` is SQL NULL.
    #[inline]
    pub fn value(&mut self) -> Result<Option<&'a [u8]>, FrameError> {
        match self.i32()? {
            -1 => Ok(None),
            length => {
                let length = usize::try_from(length).map_err(|_| FrameError::Malformed)?;
                self.bytes(length).map(Some)
            }
        }
    }
}

/// One column of a `RowDescription`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub table: u32,
    pub attribute: i16,
    pub type_oid: u32,
    pub type_modifier: i32,
    pub binary: bool,
}

pub fn columns(body: &[u8]) -> Result<Vec<Column>, FrameError> {
    let mut fields = Fields::new(body);
    (0..fields.u16()?)
        .map(|_| {
            let name = fields.str()?.to_owned();
            let (table, attribute, type_oid) = (fields.u32()?, fields.i16()?, fields.u32()?);
            let _type_bytes = fields.i16()?;
            Ok(Column {
                name,
                table,
                attribute,
                type_oid,
                type_modifier: fields.i32()?,
                binary: fields.i16()? != 0,
            })
        })
        .collect()
}

/// The type oids of a `ParameterDescription`.
pub fn parameter_types(body: &[u8]) -> Result<Vec<u32>, FrameError> {
    let mut fields = Fields::new(body);
    (0..fields.u16()?).map(|_| fields.u32()).collect()
}

/// The values of a `DataRow`. The row is checked first, so the iterator cannot end early.
pub fn row(body: &[u8]) -> Result<impl Iterator<Item = Option<&[u8]>> + Clone, FrameError> {
    let mut fields = Fields::new(body);
    let count = fields.u16()?;
    let mut checked = fields;
    for _ in 0..count {
        checked.value()?;
    }
    Ok((0..count).map(move |_| fields.value().unwrap_or(None)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_appears_only_when_it_is_whole() {
        let mut out = BytesMut::new();
        put(&mut out, b'Q', |out| put_cstr(out, "select 1"));
        for cut in 0..out.len() {
            assert!(matches!(first(&out[..cut], 100), Ok(None)));
        }
        let bodies: Vec<_> = all(&out).map(|frame| (frame.tag, frame.body)).collect();
        assert_eq!(bodies, [(b'Q', &b"select 1\0"[..])]);
    }

    #[test]
    fn lengths_are_judged_on_the_header() {
        assert!(matches!(
            first(b"B\x7f\xff\xff\xff", 100),
            Err(FrameError::TooLong { tag: b'B', .. })
        ));
        assert_eq!(header(b"B\0\0\0\x03"), Err(FrameError::Malformed));
        assert_eq!(header(b"B\xff\xff\xff\xff"), Err(FrameError::Malformed));
    }

    #[test]
    fn random_bytes_never_yield_more_than_they_hold() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..random.usize(..40))
                .map(|_| [0, 0, 0, 1, 5, 255, random.u8(..)][random.usize(..7)])
                .collect();
            assert!(all(&bytes).map(|frame| frame.raw.len()).sum::<usize>() <= bytes.len());
            assert!(columns(&bytes).map_or(0, |columns| columns.len()) <= bytes.len() / 19);
            assert!(row(&bytes).map_or(0, Iterator::count) <= bytes.len() / 4);
        }
    }
}
