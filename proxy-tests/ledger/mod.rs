//! Runs, read records, history, retention and seals.

mod history;
mod retention;
mod seals;
mod spool;
mod tallies;
mod versions;

use serde_json::{Value, json};

use crate::harness::{Mcp, text};

fn read(mcp: &mut Mcp, run: &str, sql: &str) -> Value {
    mcp.call("query", json!({"sql": sql, "runId": run}))
}

fn try_write(mcp: &mut Mcp, run: &str, sql: &str) -> Result<Value, Value> {
    mcp.try_call("write", json!({"sql": sql, "intent": "Test", "runId": run}))
}

/// Every item of a list tool, following its cursors.
fn all_pages(mcp: &mut Mcp, tool: &str, mut arguments: Value) -> Vec<Value> {
    let mut items = Vec::new();
    loop {
        let mut page = mcp.call(tool, arguments.clone());
        items.append(page["items"].as_array_mut().unwrap());
        if page["nextCursor"].is_null() {
            return items;
        }
        arguments["cursor"] = page["nextCursor"].take();
    }
}

fn history(mcp: &mut Mcp, run: &str) -> Vec<Value> {
    all_pages(mcp, "run_history", json!({"runId": run, "sort": "id"}))
}

fn field<'a>(items: &'a [Value], name: &str) -> Vec<&'a str> {
    items.iter().map(|item| text(&item[name])).collect()
}
