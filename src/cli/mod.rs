//! The `basalt` command. It alone starts the other front ends.

pub mod admin_login;
mod demo;
mod init;
mod logging;
mod mcp;
mod person;
mod run;
mod serve;
mod status;
pub mod terminal;
mod upkeep;
mod url;

use std::io;
use std::panic;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use console::style;
use tokio::runtime;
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
    /// Try Basalt on a private database with sample data
    Demo(demo::Args),
    /// Install the guard in your database, and add or change an agent
    Init(Box<init::Args>),
    /// Run the engine: the proxy port and the approval pages
    Serve(serve::Args),
    /// Serve an agent's tools to an MCP host, on standard input and output
    Mcp(mcp::Args),
    /// Run a program as one run of an agent, which can be reviewed and undone
    Run(run::Args),
    /// Print an agent's connection URL
    Url(url::Args),
    /// Check the database, the guard and the engine, and say what to mend
    Status(status::Args),
    #[command(flatten)]
    Person(person::Command),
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
    match &command {
        Command::Serve(args) => logging::start(args.log_format, args.log_level),
        _ => logging::start(logging::Format::Text, LevelFilter::WARN),
    }
    // A statement costs Postgres and the client more than it costs the engine, and threads that have
    // no core to themselves only wake each other.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2);
    let mut builder = match command {
        // The bridge only passes lines on, and a host waits for it to start.
        Command::Mcp(_) => runtime::Builder::new_current_thread(),
        Command::Serve(_) if workers <= 1 => runtime::Builder::new_current_thread(),
        _ => runtime::Builder::new_multi_thread(),
    };
    builder.worker_threads(workers.max(2));
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(dispatch(command));
    // A thread that is blocked on standard input would keep the process alive.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Init(args) => init::run(*args).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Mcp(args) => mcp::run(args).await,
        Command::Run(args) => run::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Person(command) => person::run(command).await,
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

/// Someone who has no agent of their own yet means the demo's, if it is running.
pub fn load_config() -> Result<Config> {
    let home = Home::locate()?;
    let own = Config::load(&home)?;
    if own.agents.is_empty() && demo::is_running(&home.demo()) {
        return Ok(Config::load(&home.demo())?);
    }
    Ok(own)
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
