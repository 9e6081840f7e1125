//! An MCP client on a child's standard input and output.

use std::collections::HashMap;
use std::process::Command;

use serde_json::{Value, json};

use super::{Process, text};

const PROTOCOL_VERSION: &str = "2025-06-18";

pub struct Mcp {
    /// The result of `initialize`.
    pub server_info: Value,
    pub process: Process,
    last_id: u64,
    replies: HashMap<u64, Value>,
    notifications: Vec<Value>,
}

// Arguments are taken by value so that callers can write `json!(…)` in place.
#[expect(clippy::needless_pass_by_value)]
impl Mcp {
    /// Starts a server and completes the handshake.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut mcp = Self {
            server_info: Value::Null,
            process: Process::spawn(command),
            last_id: 0,
            replies: HashMap::new(),
            notifications: Vec::new(),
        };
        let hello = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "capabilities": {},
            "clientInfo": { "name": "proxy-tests", "version": "1" },
        });
        mcp.server_info = mcp.request("initialize", hello)["result"].take();
        mcp.notify("notifications/initialized", json!({}));
        mcp
    }

    /// The result of a call that must work.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        match self.try_call(tool, arguments) {
            Ok(result) => result,
            Err(error) => panic!("{tool} failed: {error:#}"),
        }
    }

    /// The error body of a call that must fail.
    #[track_caller]
    pub fn fails(&mut self, tool: &str, arguments: Value) -> Value {
        match self.try_call(tool, arguments) {
            Ok(result) => panic!("{tool} should have failed: {result:#}"),
            Err(error) => error,
        }
    }

    #[track_caller]
    pub fn try_call(&mut self, tool: &str, arguments: Value) -> Result<Value, Value> {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    /// Starts a run and gives its id.
    #[track_caller]
    pub fn start_run(&mut self, intent: &str) -> String {
        text(&self.call("run_start", json!({ "intent": intent }))["runId"]).to_owned()
    }

    /// Sends a call without waiting for its answer.
    #[track_caller]
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send_request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    }

    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Result<Value, Value> {
        let reply = self.reply(id);
        let content = reply["result"]["content"][0]["text"].as_str();
        let Some(body) = content.and_then(|body| serde_json::from_str(body).ok()) else {
            panic!("expected a tool result that holds JSON, got {reply:#}");
        };
        if reply["result"]["isError"] == true {
            Err(body)
        } else {
            Ok(body)
        }
    }

    /// The whole JSON-RPC reply to any request.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send_request(method, params);
        self.reply(id)
    }

    #[track_caller]
    pub fn send_request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
        self.last_id
    }

    #[track_caller]
    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    #[track_caller]
    pub fn reply(&mut self, id: u64) -> Value {
        loop {
            if let Some(reply) = self.replies.remove(&id) {
                return reply;
            }
            let line = self
                .process
                .wait_while_running("a reply", Process::take_line);
            self.file(&line);
        }
    }

    /// The notifications that have come since the last call to this.
    pub fn notifications(&mut self) -> Vec<Value> {
        while let Some(line) = self.process.take_line() {
            self.file(&line);
        }
        std::mem::take(&mut self.notifications)
    }

    #[track_caller]
    fn send(&mut self, message: Value) {
        self.process.send(&format!("{message}\n"));
    }

    fn file(&mut self, line: &[u8]) {
        let message: Value = serde_json::from_slice(line).unwrap_or_else(|_| {
            panic!(
                "standard output is for JSON-RPC only: {}",
                String::from_utf8_lossy(line)
            )
        });
        match message["id"].as_u64() {
            Some(id) => drop(self.replies.insert(id, message)),
            None => self.notifications.push(message),
        }
    }
}
