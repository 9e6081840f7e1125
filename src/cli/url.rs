//! `basalt url`

use std::process::ExitCode;

use anyhow::Result;
use secrecy::ExposeSecret;

use super::{AgentChoice, load_config};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: AgentChoice,
    /// Print the agent's database login. It bypasses the engine, so reads are not recorded
    #[arg(long)]
    direct: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = load_config()?;
    let agent = config.agent(args.choice.agent.as_deref())?;
    let url = if args.direct {
        agent.database.url()
    } else {
        config.proxy_login(agent).url()
    };
    println!("{}", url.expose_secret());
    Ok(ExitCode::SUCCESS)
}
