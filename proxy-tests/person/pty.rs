//! A command on a real terminal, for what it asks and draws only there.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use parking_lot::Mutex;

use crate::harness::{wait_for, wait_until};

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let size = Winsize {
            ws_row: 50,
            ws_col: 160,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = openpty(&size, None).expect("a terminal");
        let end = || pty.slave.try_clone().expect("a descriptor");
        command.stdin(end()).stdout(end()).stderr(end());
        command
            .env("TERM", "xterm")
            .env_remove("NO_COLOR")
            .env_remove("CLICOLOR");
        let child = command.spawn().expect("the command starts");
        let keyboard = File::from(pty.master);
        let mut output = keyboard.try_clone().expect("a descriptor");
        let screen = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&screen);
        thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                sink.lock().extend_from_slice(&chunk[..length]);
            }
        });
        Self {
            child,
            keyboard,
            screen,
        }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock()).into_owned()
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        wait_until(text, || self.screen().contains(text));
    }

    /// Types once the prompt has switched the echo off, since that discards earlier input.
    #[track_caller]
    pub fn answer(&mut self, prompt: &str, keys: &str) {
        self.expect(prompt);
        wait_until("the prompt to listen", || {
            let settings = tcgetattr(&self.keyboard).expect("the terminal's settings");
            !settings.local_flags.contains(LocalFlags::ECHO)
        });
        self.keyboard
            .write_all(keys.as_bytes())
            .expect("typing works");
    }

    pub fn succeeds(&mut self) -> bool {
        wait_for("the command to end", || {
            self.child.try_wait().expect("our child")
        })
        .success()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Both fail only if the process has already been reaped.
        self.child.kill().ok();
        self.child.wait().ok();
        if thread::panicking() {
            eprintln!("--- the terminal\n{}", self.screen());
        }
    }
}
