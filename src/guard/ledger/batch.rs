//! Runs, reads and refusals, packed for `basalt.record`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use memchr::memmem::FinderRev;
use serde::Serialize;
use uuid::Uuid;

use crate::upstream::Param;

/// History unpacks a whole pack to show one read of it.
const PACK_READS: usize = 1000;
/// History relies on this bound to find a page's packs by index.
const PACK_SPAN_MS: u128 = 1000;
/// Where a read's line has its id.
const ID_IN_LINE: Range<usize> = 2..38;

/// Its strings are JSON, as the spool has them.
#[derive(Default)]
pub struct Batch<'a> {
    pub runs: Vec<&'a str>,
    pub read_ends: Vec<&'a str>,
    pub refusals: Vec<&'a str>,
    reads: BTreeMap<Uuid, Vec<(Uuid, &'a str)>>,
    versions: BTreeMap<Uuid, Vec<&'a str>>,
}

/// A stretch of the payload. Bulk text travels there, where nothing escapes or parses it.
#[derive(Serialize)]
struct Piece {
    run_id: Uuid,
    start: usize,
    bytes: usize,
    #[serde(flatten)]
    pack: Option<Pack>,
}

#[derive(Serialize)]
struct Pack {
    first_id: Uuid,
    last_id: Uuid,
    reads: usize,
    tables: BTreeSet<String>,
}

impl<'a> Batch<'a> {
    pub fn add_read(&mut self, run: Uuid, line: &'a str) {
        if let Some(Ok(id)) = line.get(ID_IN_LINE).map(Uuid::try_parse) {
            self.reads.entry(run).or_default().push((id, line));
        }
    }

    pub fn add_versions(&mut self, run: Uuid, versions: &'a str) {
        if !versions.is_empty() {
            self.versions.entry(run).or_default().push(versions);
        }
    }

    /// The table of contents as JSON, and the payload.
    pub(super) fn encode(&self) -> (String, Param) {
        let mut payload = Vec::new();
        let packs = self.write_packs(&mut payload);
        let versions = self.write_versions(&mut payload);
        let contents = format!(
            r#"{{"runs":[{}],"read_ends":[{}],"refusals":[{}],"packs":{},"versions":{}}}"#,
            self.runs.join(","),
            self.read_ends.join(","),
            self.refusals.join(","),
            serde_json::json!(packs),
            serde_json::json!(versions),
        );
        let payload = Param {
            binary: true,
            value: Some(payload.into()),
            ..Param::NULL
        };
        (contents, payload)
    }

    fn write_packs(&self, payload: &mut Vec<u8>) -> Vec<Piece> {
        let millisecond = |id: Uuid| id.as_u128() >> 80;
        let mut pieces = Vec::new();
        for (&run_id, reads) in &self.reads {
            let mut reads = reads.clone();
            reads.sort_unstable_by_key(|(id, _)| *id);
            let mut rest = reads.as_slice();
            while let Some(&(first_id, _)) = rest.first() {
                let fits = |(id, _): &(Uuid, &str)| {
                    millisecond(*id) - millisecond(first_id) < PACK_SPAN_MS
                };
                let (pack, later) = rest.split_at(rest.partition_point(fits).min(PACK_READS));
                let start = payload.len();
                for (_, line) in pack {
                    payload.extend_from_slice(line.as_bytes());
                    payload.push(b'\n');
                }
                pieces.push(Piece {
                    run_id,
                    start,
                    bytes: payload.len() - start - 1,
                    pack: pack.last().map(|&(last_id, _)| Pack {
                        first_id,
                        last_id,
                        reads: pack.len(),
                        tables: tables_of(pack),
                    }),
                });
                rest = later;
            }
        }
        pieces
    }

    /// Newest first, so that the first match of a search is the last read.
    fn write_versions(&self, payload: &mut Vec<u8>) -> Vec<Piece> {
        let write = |(&run_id, versions): (&Uuid, &Vec<&str>)| {
            let start = payload.len();
            for text in versions.iter().rev() {
                payload.extend_from_slice(text.as_bytes());
            }
            Piece {
                run_id,
                start,
                bytes: payload.len() - start,
                pack: None,
            }
        };
        self.versions.iter().map(write).collect()
    }
}

/// A read's tables are the last array of its line. Most reads of a pack have the same ones.
fn tables_of(reads: &[(Uuid, &str)]) -> BTreeSet<String> {
    let start = FinderRev::new(r#"],[""#);
    let lists = reads.iter().filter_map(|(_, line)| {
        let line = line.strip_suffix(']')?;
        line.get(start.rfind(line)? + 2..)
    });
    let distinct = lists.collect::<BTreeSet<_>>().into_iter();
    distinct
        .filter_map(|list| serde_json::from_str::<Vec<String>>(list).ok())
        .flatten()
        .collect()
}
