//! Times tools, commands and the pages' calls on one stack.

use std::process::Command;

use serde_json::{Value, json};

use crate::authenticator::Authenticator;
use crate::client::Client;
use crate::harness::{Stack, text};
use crate::http;
use crate::report::{Bench, milliseconds};

/// Times at one size, in a fixed order.
pub type Times = Vec<(String, f64)>;

pub struct Timer<'a> {
    bench: &'a Bench,
    stack: &'a Stack,
    pub mcp: Client,
    pub times: Times,
    /// The inbox's, once a person has signed in.
    token: String,
}

impl<'a> Timer<'a> {
    pub fn new(bench: &'a Bench, stack: &'a Stack) -> Self {
        Self {
            bench,
            stack,
            mcp: Client::start(&mut stack.command("mcp")),
            times: Vec::new(),
            token: String::new(),
        }
    }

    pub fn median(&mut self, label: &str, mut work: impl FnMut(&mut Self)) {
        let bench = self.bench;
        let time = bench.median_ms(|| work(self));
        self.times.push((label.to_owned(), time));
    }

    /// For work that takes seconds, or that leaves nothing to do for a second call.
    pub fn once<T>(&mut self, label: &str, work: impl FnOnce(&mut Self) -> T) {
        let time = milliseconds(|| work(self));
        self.times.push((format!("{label} (once)"), time));
    }

    pub fn tool(&mut self, label: &str, tool: &str, arguments: &Value) {
        self.median(&format!("`{tool}` {label}"), |timer| {
            timer.mcp.call(tool, arguments);
        });
    }

    pub fn command(&mut self, words: &str) {
        self.median(&format!("`basalt {words}`"), |timer| {
            finish(&mut timer.stack.command(words));
        });
    }

    pub fn admin_command_once(&mut self, words: &str) {
        self.once(&format!("`basalt {words}`"), |timer| {
            finish(&mut timer.stack.admin_command(words));
        });
    }

    pub fn page(&mut self, label: &str, path: &str, body: &Value) {
        self.median(&format!("Page: {label}"), |timer| {
            timer.api(path, body);
        });
    }

    /// What the inbox asks for to list runs, and to show this one.
    pub fn run_pages(&mut self, run: &Value) {
        let agent = &self.stack.agent;
        self.page("runs", "inbox/runs", &json!({"agent": agent}));
        let mut body = json!({"agent": agent, "runId": run});
        self.page("a run's summary", "inbox/run", &body);
        self.page("its timeline", "inbox/changes", &body);
        body["withReads"] = true.into();
        self.page("its timeline with reads", "inbox/changes", &body);
    }

    pub fn api(&self, path: &str, body: &Value) -> Value {
        let request = http::request(self.stack, "POST", &format!("/api/{path}"))
            .header("origin", self.stack.origin())
            .header("authorization", format!("Bearer {}", self.token));
        let response = http::send(request, &body.to_string());
        assert!(response.status().is_success(), "{path}: {response:?}");
        serde_json::from_str(response.body()).unwrap()
    }

    pub fn sign_in(&mut self) -> Authenticator {
        let passkey = Authenticator::enrol(&mut self.stack.admin(), &self.stack.origin());
        let begun = self.api("sign-in/begin", &json!({}));
        let proof = json!({"ids": begun["ids"], "signed": passkey.sign(&begun)});
        text(&self.api("sign-in/finish", &proof)["token"]).clone_into(&mut self.token);
        passkey
    }

    pub fn start_run(&mut self) -> Value {
        self.mcp.ask("run_start", &json!({"intent": "benchmark"}))["runId"].take()
    }
}

/// The harness's own way to wait polls, which would add to the time.
pub fn finish(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
