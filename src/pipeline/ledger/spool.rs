//! The folder of append-only segments that hold entries until Postgres has them.
//!
//! A process appends to one segment at a time and keeps it locked. Any process may deliver any
//! segment, and may delete one that is delivered and unlocked. Appends are not synced: they survive
//! the death of the process, and a power cut can cost the entries not yet delivered.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

const SEGMENT_BYTES: u64 = 16 << 20;
const EXTENSION: &str = "spool";

pub struct Spool {
    folder: PathBuf,
    writer: Mutex<Writer>,
    /// This process's segments, open for reading, so that they outlast the removal of the folder.
    own: Mutex<BTreeMap<Uuid, Arc<File>>>,
}

#[derive(Default)]
struct Writer {
    segment: Option<(File, u64)>,
    position: Position,
}

/// How many bytes this process has appended, over all of its segments.
pub type Position = u64;

pub struct Segment {
    pub id: Uuid,
    /// Nobody will append to it again.
    pub closed: bool,
    pub bytes: u64,
    file: Arc<File>,
}

impl Spool {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            writer: Mutex::default(),
            own: Mutex::default(),
        }
    }

    /// Blocks for one write to the page cache, which is quicker than a hand-over to another thread.
    pub fn append(&self, lines: &[u8]) -> io::Result<Position> {
        let mut writer = self.writer.lock();
        // After a failure the segment is dropped, so a torn entry can only be a segment's last.
        let (mut file, bytes) = match writer.segment.take() {
            Some(segment) => segment,
            None => (self.create_segment()?, 0),
        };
        file.write_all(lines)?;
        let added = lines.len() as u64;
        if bytes + added < SEGMENT_BYTES {
            writer.segment = Some((file, bytes + added));
        }
        writer.position += added;
        Ok(writer.position)
    }

    pub fn position(&self) -> Position {
        self.writer.lock().position
    }

    /// Lets the next delivery delete the current segment.
    pub fn close_segment(&self) {
        self.writer.lock().segment = None;
    }

    /// Of every process, oldest first.
    pub fn segment_ids(&self) -> io::Result<Vec<Uuid>> {
        let own: Vec<Uuid> = self.own.lock().keys().copied().collect();
        let mut ids = self.listed_ids()?;
        if own.last().is_some_and(|newest| !ids.contains(newest)) {
            // Appends to a file that has lost its name would not survive a crash.
            self.close_segment();
        }
        ids.extend(own);
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    fn listed_ids(&self) -> io::Result<Vec<Uuid>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            listing => listing?,
        };
        let mut ids = Vec::new();
        for found in listing {
            let path = found?.path();
            if path.extension().is_some_and(|end| end == EXTENSION) {
                let stem = path.file_stem().and_then(|stem| stem.to_str());
                ids.extend(stem.and_then(|stem| Uuid::try_parse(stem).ok()));
            }
        }
        Ok(ids)
    }

    /// `None` if another process has delivered and deleted it meanwhile.
    pub fn open(&self, id: Uuid) -> io::Result<Option<Segment>> {
        let own = self.own.lock().get(&id).cloned();
        let file = match own.map_or_else(|| File::open(self.path_of(id)).map(Arc::new), Ok) {
            Err(error) if is_absent(&error) => return Ok(None),
            file => file?,
        };
        let closed = match file.try_lock_shared() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        Ok(Some(Segment {
            id,
            closed,
            bytes: file.metadata()?.len(),
            file,
        }))
    }

    pub fn delete(&self, id: Uuid) -> io::Result<()> {
        self.own.lock().remove(&id);
        fs::remove_file(self.path_of(id))
    }

    fn create_segment(&self) -> io::Result<File> {
        let mut folder = DirBuilder::new();
        folder.recursive(true).mode(0o700).create(&self.folder)?;
        // It takes its name once it is locked, or another process could take it for abandoned.
        let id = Uuid::now_v7();
        let path = self.path_of(id);
        let unnamed = path.with_extension("new");
        let mut options = OpenOptions::new();
        let file = options
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(&unnamed)?;
        file.lock()?;
        let reader = File::open(&unnamed)?;
        fs::rename(unnamed, path)?;
        self.own.lock().insert(id, Arc::new(reader));
        Ok(file)
    }

    fn path_of(&self, id: Uuid) -> PathBuf {
        self.folder.join(format!("{id}.{EXTENSION}"))
    }
}

impl Segment {
    /// Whole lines from `offset` on: about `wanted_bytes` of them, or one longer line.
    pub fn lines(&self, offset: u64, wanted_bytes: usize) -> io::Result<Vec<u8>> {
        let left = usize::try_from(self.bytes.saturating_sub(offset)).unwrap_or(usize::MAX);
        let mut lines = vec![0; wanted_bytes.min(left)];
        self.file.read_exact_at(&mut lines, offset)?;
        match memchr::memrchr(b'\n', &lines) {
            None if lines.len() < left => return self.lines(offset, wanted_bytes * 2),
            last => lines.truncate(last.map_or(0, |last| last + 1)),
        }
        Ok(lines)
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}
