//! `basalt demo`: a private Postgres with a small CRM, an agent and the engine.

mod postgres;
mod tour;

use std::fs::{self, File, TryLockError};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use postgres_protocol::escape::escape_literal;
use secrecy::ExposeSecret;
use tokio::net::TcpListener;

use self::postgres::Postgres;
use super::admin_login::Admin;
use super::{serve, terminal};
use crate::config::{
    AgentConfig, Config, DEFAULT_MAX_CONNECTIONS, Home, OperatedBy, SettingsChange, parse_listener,
    write_private,
};
use crate::pipeline::admin::{Login, Plan, Request, Session, new_password};
use crate::pipeline::signing::{self, Enrolment};
use crate::upstream::Target;

const AGENT: &str = "demo";
const OWNER: &str = "crm_owner";
const DATABASE: &str = "crm";

#[derive(clap::Args)]
pub struct Args {
    /// Where the proxy listens [default: 127.0.0.1:6543, or any free port]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listener)]
    listen: Option<SocketAddr>,
    /// Where the pages listen [default: 127.0.0.1:8787, or any free port]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listener)]
    pages: Option<SocketAddr>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let shutdown = serve::on_stop_signal()?;
    let outer = Home::locate()?;
    let folder = DemoHome::claim(outer.demo())?;
    let home = &folder.home;
    let defaults = Config::load(home)?;
    let proxy = listen(args.listen, defaults.listen, TcpListener::bind).await?;
    let pages = listen(args.pages, defaults.pages, crate::pages::Listener::bind).await?;
    let settings = SettingsChange {
        listen: Some(proxy.local_addr()?),
        pages: Some(pages.local_addr()?),
        ..SettingsChange::default()
    };
    settings.save(home)?;

    eprintln!("Starting a private Postgres…");
    let server = Postgres::start()?;
    let admin = create_crm(&server.superuser).await?;
    add_agent(&admin, home).await?;
    signing::enrol_terminal_key(&admin.client, home, "Demo terminal key", None).await?;
    let config = Config::load(home)?;
    let origin = config.origin();
    let enrolment = Enrolment::open(&admin.client, &origin).await?;
    tour::print(&config, &outer, &admin.target, enrolment.link())?;

    tokio::select! {
        outcome = serve::serve(config, proxy, Some(pages), None, shutdown) => outcome?,
        Err(error) = offer_passkey(&admin, home, &origin, enrolment) => return Err(error),
    }
    drop((admin, server, folder));
    eprintln!("The demo has stopped, and its data is gone.");
    Ok(ExitCode::SUCCESS)
}

pub fn is_running(home: &Home) -> bool {
    let lock = File::open(home.demo_lock());
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The demo's configuration and state. They last as long as its database does.
struct DemoHome {
    home: Home,
    _lock: File,
}

impl DemoHome {
    fn claim(home: Home) -> Result<Self> {
        let (path, lock_path) = (home.path(), home.demo_lock());
        // The lock file also marks the folder as ours to empty.
        if !lock_path.exists() {
            let is_empty = fs::read_dir(path).map_or(true, |mut it| it.next().is_none());
            ensure!(
                is_empty,
                "{} is in the demo's way. Move it, or set BASALT_HOME",
                path.display()
            );
            write_private(&lock_path, b"")
                .with_context(|| format!("cannot write in {}", path.display()))?;
        }
        let lock = File::open(&lock_path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("the demo is already running. Ctrl-C in its terminal stops it")
            }
            locked => locked?,
        }
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                fs::remove_dir_all(entry.path())?;
            } else if entry.path() != lock_path {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(Self { home, _lock: lock })
    }
}

impl Drop for DemoHome {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.home.path());
    }
}

async fn listen<L>(
    asked: Option<SocketAddr>,
    usual: SocketAddr,
    bind: impl AsyncFn(SocketAddr) -> std::io::Result<L>,
) -> Result<L> {
    let address = asked.unwrap_or(usual);
    ensure!(
        address.ip().is_loopback(),
        "the demo listens only on this machine"
    );
    let listener = match bind(address).await {
        Err(_) if asked.is_none() => bind((Ipv4Addr::LOCALHOST, 0).into()).await,
        bound => bound,
    };
    listener.with_context(|| format!("cannot listen on {address}"))
}

/// As on a hosted server, the owner is no superuser.
async fn create_crm(superuser: &Target) -> Result<Admin> {
    let password = new_password();
    let client = Admin::open(superuser.clone()).await?.client;
    let literal = escape_literal(password.expose_secret());
    let create_owner = format!("create role {OWNER} login createrole password {literal}");
    client.batch_execute(&create_owner).await?;
    let create_database = format!("create database {DATABASE} owner {OWNER}");
    client.batch_execute(&create_database).await?;

    let in_crm = superuser.with_database(DATABASE);
    let close_public =
        format!("revoke create on schema public from public; alter schema public owner to {OWNER}");
    let client = Admin::open(in_crm.clone()).await?.client;
    client.batch_execute(&close_public).await?;
    let admin = Admin::open(in_crm.with_login(OWNER, password.expose_secret())).await?;
    admin.client.batch_execute(include_str!("crm.sql")).await?;
    Ok(admin)
}

async fn add_agent(admin: &Admin, home: &Home) -> Result<()> {
    let request = Request {
        write: vec!["leads".to_owned(), "lead_notes".to_owned()],
        read: vec!["plans".to_owned()],
        ..Request::default()
    };
    let session = Session::open(&admin.client, &admin.target).await?;
    let login = Login::local(&session, AGENT, None, false).await?;
    let plan = Plan::make(&session, &login, &request, true).await?;
    let agent = AgentConfig {
        name: AGENT.to_owned(),
        database: login.target.clone(),
        proxy_password: new_password(),
        max_connections: DEFAULT_MAX_CONNECTIONS,
        install_id: Some(plan.apply(|_, _| ()).await?),
        operated_by: OperatedBy::Person,
        setup: None,
    };
    Ok(agent.save(home)?)
}

/// A link lasts a quarter of an hour, so there is a new one until a passkey exists.
async fn offer_passkey(
    admin: &Admin,
    home: &Home,
    origin: &str,
    mut enrolment: Enrolment,
) -> Result<()> {
    while enrolment.admit(&admin.client, home).await.is_err() {
        enrolment = Enrolment::open(&admin.client, origin).await?;
        println!(
            "\nThe passkey link has lapsed. A new one: {}",
            enrolment.link()
        );
    }
    terminal::success("Your passkey is enrolled. It approves holds and opens the inbox.");
    Ok(())
}
