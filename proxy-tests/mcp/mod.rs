//! `basalt mcp` as a host meets it.

mod outages;
mod protocol;
mod values;
mod waits;

use std::process::Command;

use crate::harness::{Stack, repo_path, run};

/// A Node script of this repository, told where the stack is.
pub fn node_script(stack: &Stack, path: &str) -> Command {
    let mut command = Command::new("node");
    command
        .arg(repo_path(path))
        .current_dir(repo_path("proxy-tests"))
        .env("BASALT_HOME", &stack.home)
        .env("TEST_BINARY", env!("CARGO_BIN_EXE_basalt"))
        .env("TEST_AGENT", &stack.agent)
        .env("TEST_ADMIN_URL", stack.database.admin_url())
        .env("TEST_ORIGIN", stack.origin());
    command
}

#[test]
fn the_official_typescript_sdk_uses_every_tool() {
    run(&mut node_script(&Stack::crm(), "proxy-tests/mcp/sdk.mjs")).ok();
}
