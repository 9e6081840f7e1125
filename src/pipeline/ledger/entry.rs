//! One line of the spool: `CRC KIND RUN JSON VERSIONS`, separated by tabs.
//!
//! The CRC-32 covers the rest of the line. Lines make a damaged entry cost only itself.

use std::borrow::Cow;

use serde::Serialize;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

const CRC_BYTES: usize = 8;
/// More of one parameter than this tells a reviewer nothing, and one can be 64 MiB.
const PARAMETER_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    RunStart = b'S',
    /// The JSON is the line that a pack of reads stores.
    Read = b'R',
    /// More versions of a read that is being streamed.
    Versions = b'V',
    /// The totals of a read whose record had to be written before it ended.
    ReadEnd = b'E',
    Refusal = b'X',
}

#[derive(Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub kind: Kind,
    pub run: Uuid,
    pub json: &'a str,
    pub versions: &'a str,
}

pub fn write(out: &mut Vec<u8>, kind: Kind, run: Uuid, json: &impl Serialize, versions: &[u8]) {
    let start = out.len();
    out.extend_from_slice(&[b'0'; CRC_BYTES]);
    out.extend_from_slice(&[b'\t', kind as u8, b'\t']);
    let mut id = [0; Hyphenated::LENGTH];
    out.extend_from_slice(run.hyphenated().encode_lower(&mut id).as_bytes());
    out.push(b'\t');
    // Neither a vector nor these plain records can fail to take JSON.
    let _ = serde_json::to_writer(&mut *out, json);
    out.push(b'\t');
    out.extend_from_slice(versions);
    let (crc, rest) = out[start..].split_at_mut(CRC_BYTES);
    let _ = hex::encode_to_slice(crc32fast::hash(rest).to_be_bytes(), crc);
    out.push(b'\n');
}

/// `line` is without its newline. `None` if it is damaged.
pub fn read(line: &[u8]) -> Option<Entry<'_>> {
    let (crc, rest) = line.split_at_checked(CRC_BYTES)?;
    let mut expected = [0; 4];
    hex::decode_to_slice(crc, &mut expected).ok()?;
    if u32::from_be_bytes(expected) != crc32fast::hash(rest) {
        return None;
    }
    let mut fields = str::from_utf8(rest).ok()?.splitn(5, '\t').skip(1);
    Some(Entry {
        kind: match fields.next()? {
            "S" => Kind::RunStart,
            "R" => Kind::Read,
            "V" => Kind::Versions,
            "E" => Kind::ReadEnd,
            "X" => Kind::Refusal,
            _ => return None,
        },
        run: Uuid::try_parse(fields.next()?).ok()?,
        json: fields.next()?,
        versions: fields.next()?,
    })
}

/// Text that Postgres can store: it has no NUL, and one that got in would block the spool.
pub fn storable(text: &str) -> Cow<'_, str> {
    match memchr::memchr(0, text.as_bytes()) {
        Some(_) => text.replace('\0', "\u{2400}").into(),
        None => text.into(),
    }
}

/// Shortens `text` to about `max_bytes`, and says so.
pub fn shortened(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return storable(text);
    }
    let kept = storable(&text[..text.floor_char_boundary(max_bytes)]);
    format!("{kept}… ({} bytes in all)", text.len()).into()
}

pub fn parameters(params: &[Option<String>]) -> Vec<Option<Cow<'_, str>>> {
    let shorten = |text| shortened(text, PARAMETER_BYTES);
    params.iter().map(|p| p.as_deref().map(shorten)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        let mut line = Vec::new();
        let json = ["a\tb\nc", "é"];
        write(&mut line, Kind::Read, Uuid::max(), &json, b"\t1[\"7\"]=9;");
        assert_eq!(line.pop(), Some(b'\n'));
        line
    }

    #[test]
    fn an_entry_is_one_line_and_reads_back() {
        let line = sample();
        assert!(!line.contains(&b'\n'));
        let expected = Entry {
            kind: Kind::Read,
            run: Uuid::max(),
            json: r#"["a\tb\nc","é"]"#,
            versions: "\t1[\"7\"]=9;",
        };
        assert_eq!(read(&line), Some(expected));
    }

    #[test]
    fn a_damaged_or_torn_entry_is_never_taken_for_another() {
        let (line, mut random) = (sample(), fastrand::Rng::with_seed(7));
        for _ in 0..20_000 {
            let mut damaged = line.clone();
            for _ in 0..random.usize(1..4) {
                damaged[random.usize(..line.len())] = random.u8(..);
            }
            damaged.truncate(random.usize(..line.len() * 2));
            assert!(read(&damaged).is_none_or(|entry| Some(entry) == read(&line)));
        }
    }

    #[test]
    fn long_text_is_cut_between_characters_and_says_so() {
        assert_eq!(shortened("a\0éé", 3), "a\u{2400}… (6 bytes in all)");
    }
}
