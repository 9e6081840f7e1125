//! The part of the status that concerns the engine's own machine and addresses.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;

use crate::config::Config;
use crate::pipeline::{Agent, notices};
use crate::problem::{Finding, OperatedBy};
use crate::upstream::{Connection, Target};

const LOGIN_TIME: Duration = Duration::from_secs(3);

pub(super) async fn examine(config: &Config, agent: &Agent) -> Vec<(Finding, Option<String>)> {
    let mut findings = Vec::new();
    if agent.site.pages_served && agent.config.operated_by == OperatedBy::Agent {
        findings.push((Finding::DevLocalPages, None));
    }
    let state_dir = config.home.state_dir();
    if let Err(error) = try_writing(&state_dir) {
        let detail = format!("{}: {error}", state_dir.display());
        findings.push((Finding::LockFileUnusable, Some(detail)));
    }
    if let Err(detail) = try_public_address(config, agent).await {
        findings.push((Finding::DirectNotServed, Some(detail)));
    }
    if agent.site.pages_served
        && config.pages_origin.is_some()
        && let Err(why) = notices::reaches_basalt(&agent.site.origin).await
    {
        let detail = format!("pages_origin is {}, and {why}", agent.site.origin);
        findings.push((Finding::DirectNotServed, Some(detail)));
    }
    findings
}

fn try_writing(folder: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut file = tempfile::tempfile_in(folder)?;
    file.try_lock()?;
    file.write_all(b"\n")
}

/// SCRAM proves that whoever answers knows the agent's password, so it is an engine of ours.
async fn try_public_address(config: &Config, agent: &Agent) -> Result<(), String> {
    let Some(address) = &config.public_address else {
        return Ok(());
    };
    let url = config.proxy_login(&agent.config).url();
    let target = Target::parse(url.expose_secret()).map_err(|error| error.to_string())?;
    let login = Connection::open(&target, &[("basalt.protocol", "mcp")]);
    match tokio::time::timeout(LOGIN_TIME, login).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) => Err(format!("public_address is {address}, and {error}")),
        Err(_) => Err(format!(
            "public_address is {address}, which does not answer"
        )),
    }
}
