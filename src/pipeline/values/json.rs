//! Postgres's text, written as JSON without a tree in between.

use std::collections::{HashMap, HashSet};

use super::shape::{Scalar, Shape};

/// The largest integer below which a double holds every one.
const LARGEST_EXACT_INTEGER: u64 = (1 << 53) - 1;

/// Writes rows as objects keyed by column name.
pub struct RowWriter {
    /// Distinct, in the order of the columns.
    pub names: Vec<String>,
    /// Each column's `"name":`, with the comma before it, and its shape.
    columns: Vec<(Vec<u8>, Shape)>,
}

impl RowWriter {
    pub fn new(names: &[&str], shapes: &[Shape]) -> Self {
        let names = distinct(names);
        let prefix = |(index, name): (usize, &String)| {
            let mut prefix = if index == 0 { Vec::new() } else { vec![b','] };
            write_string(&mut prefix, name.as_bytes());
            prefix.push(b':');
            prefix
        };
        let columns = names
            .iter()
            .enumerate()
            .map(prefix)
            .zip(shapes.iter().copied())
            .collect();
        Self { names, columns }
    }

    /// Takes one value for each column and leaves the rest in `values`.
    pub fn write<'a>(
        &self,
        out: &mut Vec<u8>,
        values: &mut impl Iterator<Item = Option<&'a [u8]>>,
    ) {
        out.push(b'{');
        for ((prefix, shape), value) in self.columns.iter().zip(values) {
            out.extend_from_slice(prefix);
            write_json(out, *shape, value);
        }
        out.push(b'}');
    }
}

/// A repeated name gets a number, but never one that would take another column's own name.
fn distinct(names: &[&str]) -> Vec<String> {
    let given: HashSet<&str> = names.iter().copied().collect();
    let mut last_numbers = HashMap::new();
    let name_of = |name: &&str| {
        let number = last_numbers.entry((*name).to_owned()).or_insert(0);
        loop {
            *number += 1;
            if *number == 1 {
                return (*name).to_owned();
            }
            let numbered = format!("{name}_{number}");
            if !given.contains(numbered.as_str()) {
                return numbered;
            }
        }
    };
    names.iter().map(name_of).collect()
}

#[inline]
pub fn write_json(out: &mut Vec<u8>, shape: Shape, text: Option<&[u8]>) {
    match (text, shape.delimiter) {
        (None, _) => out.extend_from_slice(b"null"),
        (Some(text), None) => write_scalar(out, shape.scalar, text),
        (Some(text @ [b'{', ..]), Some(delimiter)) => {
            write_array(out, shape.scalar, delimiter, text);
        }
        // Such as `[0:1]={5,6}`, whose bounds a JSON array would lose.
        (Some(text), Some(_)) => write_string(out, text),
    }
}

#[inline]
fn write_scalar(out: &mut Vec<u8>, scalar: Scalar, text: &[u8]) {
    match scalar {
        Scalar::Boolean => out.extend_from_slice(if text == b"t" { b"true" } else { b"false" }),
        Scalar::Integer if fits_a_double(text) => out.extend_from_slice(text),
        // NaN and the infinities end in a letter.
        Scalar::Float if text.last().is_some_and(u8::is_ascii_digit) => out.extend_from_slice(text),
        // In valid JSON a line break can only be white space, and results travel one to a line.
        Scalar::Json => out.extend(text.iter().map(|&byte| byte.max(b' '))),
        Scalar::Timestamp => write_timestamp(out, text),
        _ => write_string(out, text),
    }
}

fn fits_a_double(digits: &[u8]) -> bool {
    let parsed = || str::from_utf8(digits).ok()?.parse::<i64>().ok();
    digits.len() < 16
        || parsed().is_some_and(|number| number.unsigned_abs() <= LARGEST_EXACT_INTEGER)
}

/// What RFC 3339 cannot say (infinity, BC, a fifth digit of the year, an offset with seconds) stays
/// as Postgres wrote it.
fn write_timestamp(out: &mut Vec<u8>, text: &[u8]) {
    let Some((date @ [_, _, _, _, b'-', ..], [b' ', rest @ ..])) = text.split_at_checked(10) else {
        return write_string(out, text);
    };
    let time_bytes = rest
        .iter()
        .take_while(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'))
        .count();
    let (time, offset) = rest.split_at(time_bytes);
    let (offset, minutes): (&[u8], &[u8]) = match offset {
        b"+00" => (b"Z", b""),
        [b'+' | b'-', b'0'..=b'9', b'0'..=b'9'] => (offset, b":00"),
        []
        | [
            b'+' | b'-',
            b'0'..=b'9',
            b'0'..=b'9',
            b':',
            b'0'..=b'9',
            b'0'..=b'9',
        ] => (offset, b""),
        _ => return write_string(out, text),
    };
    for part in [b"\"", date, b"T", time, offset, minutes, b"\""] {
        out.extend_from_slice(part);
    }
}

fn write_array(out: &mut Vec<u8>, scalar: Scalar, delimiter: u8, mut text: &[u8]) {
    let mut unquoted = Vec::new();
    while let Some((&byte, rest)) = text.split_first() {
        match byte {
            b'{' | b'}' => {
                out.push(if byte == b'{' { b'[' } else { b']' });
                text = rest;
            }
            b'"' => {
                unquoted.clear();
                let mut bytes = rest.iter();
                while let Some(&byte) = bytes.next().filter(|&&byte| byte != b'"') {
                    unquoted.extend(if byte == b'\\' {
                        bytes.next().copied()
                    } else {
                        Some(byte)
                    });
                }
                write_scalar(out, scalar, &unquoted);
                text = bytes.as_slice();
            }
            _ if byte == delimiter => {
                out.push(b',');
                text = rest;
            }
            _ => {
                let end = memchr::memchr2(delimiter, b'}', text).unwrap_or(text.len());
                match &text[..end] {
                    b"NULL" => out.extend_from_slice(b"null"),
                    element => write_scalar(out, scalar, element),
                }
                text = &text[end..];
            }
        }
    }
}

#[inline]
fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    let needs_escape = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\');
    // Not `any`: a loop with no early exit is vectorised.
    if text
        .iter()
        .fold(false, |found, byte| found | needs_escape(byte))
    {
        // Writing a string to memory cannot fail.
        let _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
    } else {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
}
