//! `basalt run`: one program, one run.

use std::collections::HashSet;
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use console::style;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use uuid::Uuid;

use super::person::PASSPHRASE_VARIABLE;
use super::terminal::{self, count, visible};
use super::{AgentChoice, load_config};
use crate::config::{ADMIN_URL_VARIABLE, ProxyLogin, reachable};
use crate::pipeline::holds::{self, Allowance};
use crate::pipeline::ledger::{self, StartRun};
use crate::pipeline::signing::{Request, Status};
use crate::pipeline::{Agent, Engine};
use crate::problem::{Cause, Channel, Problem, command};
use crate::upstream::{Connection, Target};

/// How soon a hold's link is printed.
const HOLD_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// What would let the program get round the agent's limits.
const WITHHELD_VARIABLES: [&str; 2] = [ADMIN_URL_VARIABLE, PASSPHRASE_VARIABLE];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: AgentChoice,
    /// Why the program runs, in a sentence that a person can review
    #[arg(long, value_name = "TEXT")]
    intent: String,
    /// Approve up to N rows once, in place of a hold for each write
    #[arg(long, value_name = "N")]
    max_rows: Option<NonZeroU32>,
    /// The tables that --max-rows covers [default: all that the agent can change]
    #[arg(long, value_name = "T,…", value_delimiter = ',', requires = "max_rows")]
    tables: Option<Vec<String>>,
    /// Join a task, so that several runs can be undone together
    #[arg(long, value_name = "ID")]
    task: Option<Uuid>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let config = load_config()?;
    let settings = config.agent(args.choice.agent.as_deref())?;
    let (name, login) = (settings.name.clone(), config.proxy_login(settings));
    let pages_served = TcpStream::connect(reachable(config.pages)).await.is_ok();
    let agent = Engine::new(config, pages_served)
        .agent(&name)
        .context("the agent is not configured")?;
    supervise(&agent, login, args)
        .await
        .map_err(|error| match error.downcast::<Problem>() {
            Ok(problem) => anyhow!(problem.terminal_text(&agent.audience(Channel::Terminal))),
            Err(other) => other,
        })
}

async fn supervise(agent: &Agent, mut login: ProxyLogin, args: Args) -> Result<ExitCode> {
    // Both are checked first, so that nobody signs for a program that cannot start.
    let program = &args.command[0];
    which::which(program).map_err(|_| anyhow!("cannot find the program {}", program.display()))?;
    reach_engine(&login).await?;
    let start = StartRun {
        intent: args.intent.clone(),
        task_id: args.task.map(|id| id.to_string()),
    };
    let started = ledger::start_run(agent, start).await?;
    for warning in &started.warnings {
        terminal::warning(terminal::visible_lines(&warning.person_message));
    }
    let run_id = started.run.run_id;
    // The run travels in the user name: the one part of a login that every driver passes on.
    login.user = format!("{}.{run_id}", login.user);
    let command = prepare(&args.command, &login, run_id)?;
    let mut signals = Signals::listen()?;

    let allowance = match args.max_rows {
        Some(rows) => {
            let tables = args.tables.as_deref();
            Some(holds::request_allowance(agent, run_id, &args.intent, rows.get(), tables).await?)
        }
        None => None,
    };
    let ended = execute(agent, run_id, command, allowance.as_ref(), &mut signals).await;
    if let Some(allowance) = &allowance
        && let Err(problem) = holds::end_allowance(agent, allowance).await
    {
        warn_of("the allowance stays open until it expires", &problem);
    }
    let status = ended?;
    if let Err(problem) = summarise(agent, run_id).await {
        warn_of(&format!("cannot summarise run {run_id}"), &problem);
    }
    Ok(exit_code(status))
}

async fn execute(
    agent: &Agent,
    run_id: Uuid,
    mut command: Command,
    allowance: Option<&Allowance>,
    signals: &mut Signals,
) -> Result<ExitStatus> {
    if let Some(allowance) = allowance {
        announce(agent, &allowance.headline, &allowance.request);
        tokio::select! {
            signed = holds::await_allowance(agent, allowance) => signed?,
            _ = signals.next() => bail!("stopped before it was approved; the program did not start"),
        }
        terminal::success("Approved");
    }
    let child = command.spawn().context("cannot start the program")?;
    tokio::select! {
        status = wait_for_exit(child, signals) => status,
        never = announce_holds(agent, run_id) => match never {},
    }
}

fn warn_of(what: &str, problem: &Problem) {
    terminal::warning(format!("{what}: {}", visible(&problem.to_string())));
}

async fn reach_engine(login: &ProxyLogin) -> Result<()> {
    let target = Target::parse(login.url().expose_secret())?;
    match Connection::open(&target, &[]).await {
        Ok(_) => Ok(()),
        Err(error) if error.sql_state().is_some() => {
            Err(anyhow!("the engine refused the login: {error}"))
        }
        Err(error) => Err(Problem::new(Cause::EngineUnreachable)
            .saying(error.to_string())
            .into()),
    }
}

fn prepare(words: &[OsString], login: &ProxyLogin, run_id: Uuid) -> Result<Command> {
    let url = login.url();
    let target = Target::parse(url.expose_secret())?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    // A leftover PGHOSTADDR or PGSERVICE would send the program past the proxy.
    for name in Target::variable_names().chain(WITHHELD_VARIABLES) {
        command.env_remove(name);
    }
    command
        .envs(target.variables())
        .env("DATABASE_URL", url.expose_secret())
        .env("JDBC_DATABASE_URL", jdbc_url(&target, login))
        .env("BASALT_RUN_ID", run_id.to_string());
    Ok(command)
}

fn jdbc_url(target: &Target, login: &ProxyLogin) -> String {
    let [database, user, password] = [&login.database, &login.user, login.password.expose_secret()]
        .map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
    let tls = if login.tls { "&sslmode=require" } else { "" };
    format!(
        "jdbc:postgresql://{}/{database}?user={user}&password={password}{tls}",
        target.address()
    )
}

/// A failed look is passed over: the program meets the same fault, and reports it better.
async fn announce_holds(agent: &Agent, run_id: Uuid) -> std::convert::Infallible {
    let mut announced = HashSet::new();
    loop {
        tokio::time::sleep(HOLD_POLL_INTERVAL).await;
        for hold in holds::of_run(agent, run_id).await.unwrap_or_default() {
            if hold.request.status == Status::Pending && announced.insert(hold.id) {
                announce(agent, &hold.headline, &hold.request);
            }
        }
    }
}

fn announce(agent: &Agent, headline: &str, request: &Request) {
    let label = style("Waiting for your approval:")
        .yellow()
        .bold()
        .for_stderr();
    eprintln!("{label} {}", visible(headline));
    if agent.site.pages_served {
        eprintln!("  {}", request.link(agent));
    }
    eprintln!("  {}", command::approve(&agent.name, request.id));
    if !request.has_key {
        let problem = Problem::new(Cause::NoPasskey);
        terminal::warning(problem.terminal_text(&agent.audience(Channel::Terminal)));
    }
}

async fn summarise(agent: &Agent, run_id: Uuid) -> Result<(), Problem> {
    let run = ledger::run(agent, run_id).await?;
    let name = &agent.name;
    let tables = if run.tables.is_empty() {
        String::new()
    } else {
        format!(" in {}", run.tables.join(", "))
    };
    let (reads, writes, rows) = (
        count(run.reads, "read"),
        count(run.applied, "write"),
        count(run.rows_written, "row"),
    );
    eprintln!(
        "\n{} {run_id}: {reads}, {writes}, {rows} changed{}",
        style("Run").bold().for_stderr(),
        visible(&tables)
    );
    if run.last_change_at.is_none() {
        terminal::warning(
            "the program sent nothing through Basalt. It must connect with DATABASE_URL or the PG* variables",
        );
    }
    if run.refused > 0 {
        let refused = count(run.refused, "statement");
        terminal::warning(format!(
            "{refused} failed or refused. See: basalt log --agent {name} --run {run_id}"
        ));
    }
    for hold in holds::of_run(agent, run_id).await? {
        let (headline, id) = (visible(&hold.headline), hold.id);
        terminal::warning(format!(
            "not applied: {headline}. To apply it: basalt approve --agent {name} --apply {id}"
        ));
    }
    if run.rows_written > 0 {
        eprintln!("To undo it: {}", command::revert(name, "run", run_id));
    }
    Ok(())
}

/// The signals that would otherwise end this process before the program and its summary.
struct Signals([tokio::signal::unix::Signal; 3]);

impl Signals {
    fn listen() -> Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::SIGINT,
            _ = terminate.recv() => Signal::SIGTERM,
            _ = hangup.recv() => Signal::SIGHUP,
        }
    }
}

async fn wait_for_exit(mut child: Child, signals: &mut Signals) -> Result<ExitStatus> {
    loop {
        let signal = tokio::select! {
            status = child.wait() => return Ok(status?),
            signal = signals.next() => signal,
        };
        // A terminal has already sent its Ctrl-C to the program as well.
        let is_delivered = signal == Signal::SIGINT && is_in_foreground();
        if let Some(id) = child.id().filter(|_| !is_delivered) {
            kill(Pid::from_raw(id.cast_signed()), signal)?;
        }
    }
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|terminal| nix::unistd::tcgetpgrp(terminal) == Ok(nix::unistd::getpgrp()))
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from)
}
