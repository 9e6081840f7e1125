//! `basalt serve`: starts the front ends on one engine, and follows the configuration.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::libc::rlim_t;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use super::{load_config, logging};
use crate::config::{Config, OperatedBy};
use crate::pipeline::{Agent, Engine, notices};
use crate::{mcp, pages, wire};

/// Well inside the time that `basalt init` waits for engines to catch up.
const RELOAD_EVERY: Duration = Duration::from_millis(200);
/// The most that macOS grants.
const OPEN_FILES: rlim_t = 10_240;

#[derive(clap::Args)]
pub struct Args {
    /// Serve no pages; `basalt approve --open` then serves each one where the person is
    #[arg(long)]
    no_pages: bool,
    /// Serve pages although an agent runs this computer and could alter them. For development
    #[arg(long, conflicts_with = "no_pages")]
    dev_local_pages: bool,
    /// Also serve /healthz and /metrics here, with or without pages
    #[arg(long, env = "BASALT_MONITORING", value_name = "IP:PORT")]
    monitoring: Option<SocketAddr>,
    /// The form of the log, which goes to standard error
    #[arg(
        long,
        value_enum,
        default_value_t,
        env = "BASALT_LOG_FORMAT",
        value_name = "FORMAT"
    )]
    pub log_format: logging::Format,
    /// error, warn, info or debug
    #[arg(
        long,
        default_value = "info",
        env = "BASALT_LOG_LEVEL",
        value_name = "LEVEL"
    )]
    pub log_level: LevelFilter,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let config = load_config()?;
    if config.agents.is_empty() {
        config.agent(None)?;
    }
    let mut agents = config.agents.values();
    let untrusted = agents.any(|agent| agent.operated_by == OperatedBy::Agent);
    let with_pages = !args.no_pages && (!untrusted || args.dev_local_pages);
    let shutdown = on_stop_signal()?;
    raise_file_limit()?;
    wire::check_tls(&config)?;
    let proxy = bound(
        TcpListener::bind(config.listen).await,
        config.listen,
        "init --listen",
    )?;
    let pages = if with_pages {
        Some(bound(
            pages::Listener::bind(config.pages).await,
            config.pages,
            "init --pages",
        )?)
    } else {
        None
    };
    let monitoring = match args.monitoring {
        Some(address) => {
            let listener = pages::Listener::bind(address).await;
            Some(bound(listener, address, "serve --monitoring")?)
        }
        None => None,
    };
    let pages_text = if with_pages {
        format!("pages on {}", config.origin())
    } else {
        "no pages".to_owned()
    };
    println!("Basalt is ready: proxy on {}, {pages_text}", config.listen);
    serve(config, proxy, pages, monitoring, shutdown).await?;
    Ok(ExitCode::SUCCESS)
}

/// Runs the engine until `shutdown`, then lets open work end and delivers the spools.
pub async fn serve(
    config: Config,
    proxy: TcpListener,
    pages: Option<pages::Listener>,
    monitoring: Option<pages::Listener>,
    shutdown: CancellationToken,
) -> Result<()> {
    let engine = Engine::new(config, pages.is_some());
    engine.start_upkeep();
    engine.agents().into_iter().for_each(greet);
    tokio::spawn(follow_configuration(Arc::clone(&engine)));
    tokio::spawn(notices::run(Arc::clone(&engine), shutdown.clone()));
    if let Some(listener) = monitoring {
        let engine = Arc::clone(&engine);
        tokio::spawn(pages::serve_monitoring(listener, engine, shutdown.clone()));
    }

    let for_mcp = Arc::clone(&engine);
    let on_mcp =
        move |stream, agent, stop| mcp::serve_stream(stream, Arc::clone(&for_mcp), agent, stop);
    let proxy = tokio::spawn(wire::serve(
        Arc::clone(&engine),
        proxy,
        on_mcp,
        shutdown.clone(),
    ));
    let pages =
        pages.map(|it| tokio::spawn(pages::serve(it, Arc::clone(&engine), shutdown.clone())));
    // Half an engine is worse than none, so either front end takes the other with it.
    let (proxy, pages) = tokio::join!(
        async {
            let _stop = shutdown.clone().drop_guard();
            proxy.await?
        },
        async {
            let Some(pages) = pages else { return Ok(()) };
            let _stop = shutdown.clone().drop_guard();
            pages.await?.context("the pages stopped")
        }
    );
    engine.drain().await;
    tracing::info!("stopped");
    proxy.and(pages)
}

/// A client costs two files, and many systems allow a process only 256 or 1,024 unless it asks.
fn raise_file_limit() -> Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let wanted = soft.max(hard.min(OPEN_FILES));
    Ok(setrlimit(Resource::RLIMIT_NOFILE, wanted, hard)?)
}

fn bound<L>(outcome: io::Result<L>, address: SocketAddr, flag: &str) -> Result<L> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::AddrInUse => bail!(
            "{address} is in use. If that is not another `basalt serve`, choose a free port: \
             basalt {flag} IP:PORT"
        ),
        bound => bound.with_context(|| format!("cannot listen on {address}")),
    }
}

/// The first signal asks for a clean stop. The second does not wait, and the spool keeps the rest.
pub fn on_stop_signal() -> Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let shutdown = CancellationToken::new();
    let asked = shutdown.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if asked.is_cancelled() {
                std::process::exit(1);
            }
            asked.cancel();
        }
    });
    Ok(shutdown)
}

/// The engine starts whatever the database does, so the log is where a problem first shows.
fn greet(agent: Arc<Agent>) {
    tokio::spawn(async move {
        let (name, database) = (&agent.name, agent.config.database.address());
        match agent.ready().await {
            Ok(_) => tracing::info!(agent = name, database, "serving"),
            Err(problem) => tracing::warn!(
                agent = name,
                database,
                "not ready; see `basalt status`: {}",
                problem.message()
            ),
        }
    });
}

async fn follow_configuration(engine: Arc<Engine>) {
    let home = engine.config().home.clone();
    let mut seen = None;
    loop {
        let revision = Some(home.revision());
        if revision != seen {
            seen = revision;
            match Config::load(&home) {
                Ok(wanted) => reload(&engine, wanted),
                Err(error) => tracing::error!("the configuration stays as it was: {error}"),
            }
        }
        tokio::time::sleep(RELOAD_EVERY).await;
    }
}

fn reload(engine: &Engine, wanted: Config) {
    let current = engine.config();
    if !wanted.listens_like(&current) {
        tracing::warn!("the new addresses, origin or TLS settings take effect at the next start");
    }
    let before = engine.agents();
    engine.reload(Config {
        agents: wanted.agents,
        notices: wanted.notices,
        public_address: wanted.public_address,
        ..Config::clone(&current)
    });
    let is_new = |agent: &Arc<Agent>| !before.iter().any(|old| Arc::ptr_eq(old, agent));
    engine.agents().into_iter().filter(is_new).for_each(greet);
    for gone in before.iter().filter(|it| engine.agent(&it.name).is_none()) {
        tracing::info!(agent = gone.name, "no longer served");
    }
}
