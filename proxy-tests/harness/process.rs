//! Child processes whose output is kept, and shown when a test fails.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::Value;

use super::{janitor, poll, wait_for};

/// How much of a process's output a failing test prints.
const SHOWN_LINES: usize = 40;

/// Runs a command to its end, with no input.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    let mut process = Process::spawn(command);
    process.close_input();
    process.wait()
}

/// A running child. Dropping it kills it.
pub struct Process {
    label: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let label = words
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ");
        let spawned = janitor::adopt(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start `{label}`: {error}"));
        let stdout = Capture::of(child.stdout.take().expect("stdout is piped"));
        let stderr = Capture::of(child.stderr.take().expect("stderr is piped"));
        Self {
            label,
            child,
            stdout,
            stderr,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    #[track_caller]
    pub fn send(&mut self, input: &str) {
        let stdin = self.child.stdin.as_mut().expect("the input is open");
        stdin
            .write_all(input.as_bytes())
            .expect("the process takes input");
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Does nothing once the process has ended, since its id may then be another's.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill(Pid::from_raw(self.id().cast_signed()), signal).expect("our child takes signals");
        }
    }

    /// Both streams so far. A line that is still being written does not run into the other stream.
    pub fn text(&self) -> String {
        let mut text = self.stdout.text();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text + &self.stderr.text()
    }

    /// Waits for a line, on either stream, that contains `needle`.
    #[track_caller]
    pub fn wait_for(&mut self, needle: &str) -> String {
        self.wait_while_running(&format!("{needle:?}"), |process| {
            process
                .text()
                .lines()
                .find(|line| line.contains(needle))
                .map(str::to_owned)
        })
    }

    /// Polls `probe`, and fails at once if the process ends first.
    #[track_caller]
    pub(super) fn wait_while_running<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&Self) -> Option<T>,
    ) -> T {
        wait_for(&format!("{what} from `{}`", self.label), || {
            let ended = self.has_ended();
            let found = probe(self);
            assert!(
                found.is_some() || !ended,
                "`{}` ended before {what}",
                self.label
            );
            found
        })
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        wait_for(&format!("`{}` to end", self.label), || {
            self.has_ended().then_some(())
        });
        Output {
            label: self.label.clone(),
            code: self.child.wait().expect("the process has ended").code(),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }

    /// Removes and returns the first complete line of standard output.
    pub(super) fn take_line(&self) -> Option<Vec<u8>> {
        let mut bytes = self.stdout.bytes.lock();
        let end = memchr::memchr(b'\n', &bytes)?;
        Some(bytes.drain(..=end).collect())
    }

    fn has_ended(&mut self) -> bool {
        !self.is_running() && self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    /// Asks the process to end, and gives it time to.
    pub(super) fn stop(&mut self, signal: Signal) {
        self.signal(signal);
        poll(|| (!self.is_running()).then_some(()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process has already been reaped.
        self.child.kill().ok();
        self.child.wait().ok();
        if thread::panicking() {
            let text = self.text();
            let lines: Vec<_> = text.lines().collect();
            let tail = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
            eprintln!("--- `{}`\n{}", self.label, tail.join("\n"));
        }
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut chunk = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = stream.read(&mut chunk) {
                sink.lock().extend_from_slice(&chunk[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }
}

/// What a finished process left.
#[derive(Debug)]
pub struct Output {
    label: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(
            self.code == Some(0),
            "`{}` exited {:?}:\n{}",
            self.label,
            self.code,
            self.text()
        );
        self
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        assert!(
            self.code != Some(0),
            "`{}` should have failed:\n{}",
            self.label,
            self.text()
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| {
            panic!(
                "`{}` printed no JSON ({error}):\n{}",
                self.label,
                self.text()
            )
        })
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}
