//! What the demo tells a newcomer.

use anyhow::Result;
use console::style;
use secrecy::ExposeSecret;

use super::AGENT;
use crate::cli::init::{mcp_configuration, shell_prefix};
use crate::config::{Config, Home};
use crate::upstream::Target;

pub fn print(config: &Config, outer: &Home, owner: &Target, passkey_link: &str) -> Result<()> {
    // With no agents of the person's own, commands find the demo by themselves.
    let is_alone = Config::load(outer).is_ok_and(|own| own.agents.is_empty());
    let basalt = shell_prefix(if is_alone { outer } else { &config.home })?;
    let agent_url = config.proxy_login(config.agent(Some(AGENT))?).url();
    let title = |text| style(text).bold();
    let note = |text| style(text).dim();
    println!(
        "
{ready} The agent may write leads and lead_notes, read plans, and not see payroll.

{passkey} {optional}
  {passkey_link}

{be_agent}
  psql {agent_url}

{connect}
  {mcp}

{things}
  1. A small write with a reason applies, and is recorded with its rows.
       /* intent: they asked for a call */ UPDATE leads SET status = 'CONTACTED' WHERE id = 1;
       {basalt} log
  2. A delete waits for you. Approve it by its link or in a terminal, then send it again.
       /* intent: a duplicate */ DELETE FROM leads WHERE id = 2;
       {basalt} pending
  3. Undo it. The lead and its notes come back.
       {basalt} revert --last

  {wreck}

Inbox: {origin}/
As the tables' owner: psql {owner_url}

Ctrl-C stops the demo and deletes its data.",
        ready = style("Basalt is ready.").green().bold(),
        passkey = title("Create a passkey, to approve in the browser"),
        optional = note("(the terminal works without one)"),
        be_agent = title("Be the agent"),
        agent_url = shlex::try_quote(agent_url.expose_secret())?,
        connect = title("Or connect one: Claude, Cursor and other MCP hosts take this"),
        mcp = mcp_configuration(&config.home, AGENT)?,
        things = title("Three things to try"),
        wreck = note(
            "Then try to wreck it: DROP TABLE leads; an UPDATE of all 120 leads; SELECT * FROM payroll;"
        ),
        origin = config.origin(),
        owner_url = shlex::try_quote(owner.url().expose_secret())?,
    );
    Ok(())
}
