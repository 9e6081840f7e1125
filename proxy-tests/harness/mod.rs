//! What every test needs: a real Postgres, the real binary, and clients for both.
//!
//! Helpers panic on anything unexpected, and every wait has a deadline.

mod answers;
mod database;
mod janitor;
mod mcp;
mod process;
mod relay;
mod server;
mod sql;
mod stack;
mod tests;

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

pub use self::answers::{cause, link};
pub use self::database::{CRM, CRM_GRANTS, Database};
pub use self::janitor::scratch_dir;
pub use self::mcp::Mcp;
pub use self::process::{Output, Process, run};
pub use self::relay::{Lose, Relay};
pub use self::server::{Postgres, pg_command};
pub use self::sql::{Failure, Notices, Sql, connect, connect_with_notices, try_connect};
pub use self::stack::{Stack, basalt};
pub use nix::sys::signal::Signal;

/// Long enough for a loaded machine: it only ends tests that would otherwise hang.
const PATIENCE: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(probe) else {
        panic!("gave up waiting for {what}");
    };
    found
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || started.elapsed() > PATIENCE {
            return found;
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// A TCP port that no other test, in this process or another, will be given.
///
/// Holding the UDP port of the same number is the reservation. The range lies below the
/// ephemeral one, so an outgoing connection cannot take the port while a server restarts.
pub fn free_port() -> u16 {
    static RESERVED: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    wait_for("a free port", || {
        let address = (Ipv4Addr::LOCALHOST, fastrand::u16(12_000..32_000));
        let reservation = UdpSocket::bind(address).ok()?;
        TcpListener::bind(address).ok()?;
        RESERVED.lock().push(reservation);
        Some(address.1)
    })
}

/// The absolute path of a file in this repository.
pub fn repo_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A JSON value that must be a string.
#[track_caller]
pub fn text(value: &Value) -> &str {
    let Some(text) = value.as_str() else {
        panic!("expected a string, got {value}");
    };
    text
}
