//! How to connect an MCP host or a driver to a new agent.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use console::style;
use serde::Serialize;
use serde_json::json;

use crate::config::Home;

/// A server entry, in the form that all the hosts share.
#[derive(Serialize)]
struct Server {
    /// Desktop applications do not have the shell's PATH.
    command: String,
    args: [String; 3],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<&'static str, String>,
}

impl Server {
    fn new(home: &Home, agent: &str) -> Result<Self> {
        let program = std::env::current_exe().context("cannot tell where basalt is installed")?;
        let env = unusual(home).map(|path| (Home::VARIABLE, path));
        Ok(Self {
            command: program.display().to_string(),
            args: ["mcp", "--agent", agent].map(str::to_owned),
            env: env.into_iter().collect(),
        })
    }

    fn claude_code_command(&self) -> Result<String> {
        let env = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let env: Vec<_> = env.flat_map(|pair| ["--env".to_owned(), pair]).collect();
        let words = ["claude", "mcp", "add", "basalt"]
            .into_iter()
            .chain(env.iter().map(String::as_str))
            .chain(["--", &self.command])
            .chain(self.args.iter().map(String::as_str));
        Ok(shlex::try_join(words)?)
    }
}

/// The `mcpServers` object of Claude Desktop, Cursor and most other hosts, on one line.
pub fn mcp_configuration(home: &Home, agent: &str) -> Result<String> {
    Ok(json!({"mcpServers": {"basalt": Server::new(home, agent)?}}).to_string())
}

/// What starts a `basalt` command for this home in a new terminal.
pub fn shell_prefix(home: &Home) -> Result<String> {
    let program = std::env::current_exe()?;
    let on_path = which::which("basalt").map(|found| found.canonicalize().ok());
    let program = match on_path {
        Ok(Some(found)) if found == program => "basalt".into(),
        _ => shlex::try_quote(&program.to_string_lossy())?.into_owned(),
    };
    Ok(match unusual(home) {
        Some(path) => format!("{}={} {program}", Home::VARIABLE, shlex::try_quote(&path)?),
        None => program,
    })
}

pub fn print_next_steps(home: &Home, agent: &str) -> Result<()> {
    let (server, basalt) = (Server::new(home, agent)?, shell_prefix(home)?);
    let section = |title: &str, text: &str| println!("\n{}\n  {text}", style(title).bold());
    section("Start the engine", &format!("{basalt} serve"));
    section("Claude Code", &server.claude_code_command()?);
    section(
        "Claude Desktop (claude_desktop_config.json) and Cursor (.cursor/mcp.json)",
        &mcp_configuration(home, agent)?,
    );
    let mut typed = json!(server);
    typed["type"] = json!("stdio");
    section(
        "VS Code (.vscode/mcp.json)",
        &json!({"servers": {"basalt": typed}}).to_string(),
    );
    section(
        "psql, or any driver",
        &format!("psql \"$({basalt} url --agent {agent})\""),
    );
    Ok(())
}

/// The home's path, unless it is where basalt looks anyway.
fn unusual(home: &Home) -> Option<String> {
    let is_usual = Home::by_convention().is_ok_and(|usual| usual == *home);
    (!is_usual).then(|| home.path().display().to_string())
}
