//! Removes the tests' processes and folders when the test process ends, however it ends.
//!
//! Destructors do not run for statics or after SIGKILL, but the kernel always closes a pipe.
//! A shell waits on one and then cleans up.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

static JANITOR: LazyLock<Janitor> = LazyLock::new(Janitor::hire);

struct Janitor {
    root: PathBuf,
    /// Leads the process group that all children join, and keeps its id from being reused.
    group_leader: Child,
    _sweeper: Child,
}

impl Janitor {
    fn hire() -> Self {
        // Not under the checkout: Postgres may run as a user who cannot enter it.
        let root = tempfile::Builder::new()
            .prefix("basalt-test-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir()
            .expect("a temporary folder")
            .keep();
        let group_leader = detach(Command::new("tail").args(["-f", "/dev/null"]));
        let sweeper = detach(
            Command::new("sh")
                .args(["-c", include_str!("sweep.sh"), "sweep"])
                .arg(&root)
                .arg(group_leader.id().to_string()),
        );
        Self {
            root,
            group_leader,
            _sweeper: sweeper,
        }
    }
}

/// Starts a command in a group of its own, out of reach of a signal meant for the tests.
fn detach(command: &mut Command) -> Child {
    command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("the janitor starts")
}

/// Makes the command's process, and those it starts, end with the tests.
pub(super) fn adopt(command: &mut Command) -> &mut Command {
    command.process_group(JANITOR.group_leader.id().cast_signed())
}

/// A new empty folder that lasts until the test process ends.
pub fn scratch_dir() -> PathBuf {
    let dir = JANITOR.root.join(next_number().to_string());
    fs::create_dir(&dir).expect("a scratch folder");
    dir
}

/// Unique within the test process, and so within its shared server.
pub(super) fn next_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
