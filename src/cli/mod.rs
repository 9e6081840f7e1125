//! The `basalt` command. It alone starts the other front ends.

pub mod admin_login;
mod init;
mod logging;
mod run;
pub mod terminal;
mod upkeep;
mod url;

use std::io;
use std::panic;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use console::style;
use tracing::level_filters::LevelFilter;

use crate::config::{Config, Home};

/// Lets an AI agent read and write a Postgres database without being able to wreck it
#[derive(Parser)]
#[command(
    name = "basalt",
    version,
    after_help = "New here? `basalt demo` starts a private database to try it on.\n\
                  BASALT_HOME names the folder for configuration and state."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Install the guard in your database, and add or change an agent
    Init(Box<init::Args>),
    /// Run a program as one run of an agent, which can be reviewed and undone
    Run(run::Args),
    /// Print an agent's connection URL
    Url(url::Args),
    /// Let a paused agent work again (needs the admin URL)
    Resume(AgentChoice),
    /// Bring the guard up to this version of basalt (needs the admin URL)
    Upgrade(upkeep::UpgradeArgs),
    /// Remove the guard, or one agent (needs the admin URL)
    Uninstall(upkeep::UninstallArgs),
    /// Print a completion script for your shell
    Completions { shell: clap_complete::Shell },
}

/// The `--agent` flag that most commands share.
#[derive(clap::Args)]
pub struct AgentChoice {
    /// The agent, if there are several
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
}

pub fn main() -> ExitCode {
    leave_quietly_when_output_closes();
    let Cli { command } = Cli::parse();
    start(command).unwrap_or_else(|error| {
        let label = style("error:").red().bold().for_stderr();
        eprintln!("{label} {}", terminal::visible_lines(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn start(command: Command) -> Result<ExitCode> {
    logging::start(logging::Format::Text, LevelFilter::WARN);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(dispatch(command));
    // A thread that is blocked on standard input would keep the process alive.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(args) => run::run(args).await,
        Command::Init(args) => init::run(*args).await,
        Command::Resume(choice) => upkeep::resume(choice).await,
        Command::Upgrade(args) => upkeep::upgrade(args).await,
        Command::Uninstall(args) => upkeep::uninstall(args).await,
        Command::Url(args) => url::run(&args),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "basalt", &mut io::stdout());
            Ok(ExitCode::SUCCESS)
        }
    }
}

pub fn load_config() -> Result<Config> {
    Ok(Config::load(&Home::locate()?)?)
}

/// `basalt log | head` is no fault, but `println!` panics on it.
fn leave_quietly_when_output_closes() {
    const KILLED_BY_SIGPIPE: i32 = 141;
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let message = info.payload_as_str().unwrap_or_default();
        if message.starts_with("failed printing to stdout: Broken pipe") {
            std::process::exit(KILLED_BY_SIGPIPE);
        }
        report(info);
    }));
}
