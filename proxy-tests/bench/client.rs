//! An MCP client that does as little as it can, so that the server is what is timed.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use memchr::memmem::find;
use serde_json::{Value, json};

pub struct Client {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    last_id: u64,
}

impl Client {
    /// Returns once the server has answered its first `tools/list`.
    pub fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let mut client = Self {
            input: child.stdin.take().unwrap(),
            output: BufReader::with_capacity(1 << 20, child.stdout.take().unwrap()),
            child,
            line: Vec::new(),
            last_id: 0,
        };
        let info = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        client.send("initialize", &hello);
        client.receive();
        client.write_line(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client.send("tools/list", &json!({}));
        client.receive();
        client
    }

    pub fn process_id(&self) -> u32 {
        self.child.id()
    }

    pub fn begin(&mut self, tool: &str, arguments: &Value) {
        self.send("tools/call", &json!({"name": tool, "arguments": arguments}));
    }

    /// Waits for one answer, which must be a success.
    pub fn receive(&mut self) {
        self.next_line();
        let failed = find(&self.line, br#""isError":true"#).is_some()
            || find(&self.line, br#""result""#).is_none();
        assert!(!failed, "{}", String::from_utf8_lossy(&self.line));
    }

    pub fn call(&mut self, tool: &str, arguments: &Value) {
        self.begin(tool, arguments);
        self.receive();
    }

    /// The body of the answer to a call, whether it worked or not.
    pub fn ask(&mut self, tool: &str, arguments: &Value) -> Value {
        self.begin(tool, arguments);
        self.next_line();
        let reply: Value = serde_json::from_slice(&self.line).unwrap();
        serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    fn next_line(&mut self) {
        self.line.clear();
        self.output.read_until(b'\n', &mut self.line).unwrap();
    }

    fn send(&mut self, method: &str, params: &Value) {
        self.last_id += 1;
        self.write_line(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
    }

    fn write_line(&mut self, message: &Value) {
        self.input
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
