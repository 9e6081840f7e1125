//! Basalt as a user sets it up: a database, a home folder, an agent and an engine.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use postgres::Client;

use super::janitor::next_number;
use super::{
    CRM, CRM_GRANTS, Database, Mcp, Output, Postgres, Process, connect, free_port, run, scratch_dir,
};

/// The real binary with `words` split as a shell would, deaf to the caller's settings.
#[track_caller]
pub fn basalt(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_basalt"));
    command.args(shlex::split(words).expect("balanced quotes"));
    forget_caller(&mut command);
    command.env("BASALT_HOME", scratch_dir().join("home"));
    command
}

/// Keeps a developer's own database, configuration and browser out of the tests.
pub(super) fn forget_caller(command: &mut Command) {
    const PREFIXES: [&str; 6] = [
        "PG",
        "BASALT_",
        "SEZZLEE_",
        "DATABASE_URL",
        "DISPLAY",
        "WAYLAND_DISPLAY",
    ];
    for (name, _) in std::env::vars_os() {
        if PREFIXES
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
}

pub struct Stack {
    pub database: Database,
    /// Unique, because logins belong to the whole server.
    pub agent: String,
    pub home: PathBuf,
    pub port: u16,
    pub pages_port: u16,
    engine: Option<Process>,
}

impl Stack {
    /// [`CRM`], served.
    #[track_caller]
    pub fn crm() -> Self {
        Self::serving(CRM, CRM_GRANTS)
    }

    /// After `basalt init FLAGS` and `basalt serve`.
    #[track_caller]
    pub fn serving(schema: &str, flags: &str) -> Self {
        let mut stack = Self::installed(schema, flags);
        stack.serve();
        stack
    }

    /// After `basalt init FLAGS`.
    #[track_caller]
    pub fn installed(schema: &str, flags: &str) -> Self {
        let stack = Self::new(schema);
        stack.init(flags);
        stack
    }

    /// A database with `schema`, and nothing of Basalt yet.
    #[track_caller]
    pub fn new(schema: &str) -> Self {
        Self::on(Postgres::shared(), schema)
    }

    #[track_caller]
    pub fn on(server: &Postgres, schema: &str) -> Self {
        Self::around(Database::on(server, schema))
    }

    /// A new home, agent name and ports for a database that exists.
    pub fn around(database: Database) -> Self {
        Self {
            database,
            agent: new_agent_name(),
            home: scratch_dir().join("home"),
            port: free_port(),
            pages_port: free_port(),
            engine: None,
        }
    }

    /// Another agent of the same database and engine.
    #[track_caller]
    pub fn add_agent(&self, flags: &str) -> Self {
        let other = Self {
            database: self.database.clone(),
            agent: new_agent_name(),
            home: self.home.clone(),
            engine: None,
            ..*self
        };
        other.init(flags);
        other
    }

    /// Another engine for this agent, set up as an operator would: with a copy of the agent's file.
    #[track_caller]
    pub fn second_engine(&self) -> Self {
        let mut second = Self::around(self.database.clone());
        second.agent.clone_from(&self.agent);
        let file = format!("agents/{}.toml", self.agent);
        fs::create_dir_all(second.home.join("agents")).expect("a new home");
        fs::copy(self.home.join(&file), second.home.join(&file)).expect("the agent's file");
        let addresses = format!(
            "listen = '127.0.0.1:{}'\npages = '127.0.0.1:{}'\n",
            second.port, second.pages_port
        );
        fs::write(second.home.join("config.toml"), addresses).expect("its settings");
        second.serve();
        second
    }

    /// The agent's login in Postgres.
    pub fn role(&self) -> String {
        format!("basalt_agent_{}", self.agent)
    }

    pub fn origin(&self) -> String {
        format!("http://localhost:{}", self.pages_port)
    }

    #[track_caller]
    pub fn init(&self, flags: &str) -> Output {
        self.try_init(flags).ok()
    }

    #[track_caller]
    pub fn try_init(&self, flags: &str) -> Output {
        let Self {
            agent,
            port,
            pages_port,
            ..
        } = self;
        self.admin_cli(&format!(
            "init --agent {agent} --yes --listen 127.0.0.1:{port} --pages 127.0.0.1:{pages_port} {flags}"
        ))
    }

    #[track_caller]
    pub fn serve(&mut self) {
        self.serve_with("");
    }

    /// Starts the engine, in place of any earlier one, and waits until its ports answer.
    #[track_caller]
    pub fn serve_with(&mut self, flags: &str) {
        self.kill_engine();
        let mut engine = Process::spawn(&mut self.command(&format!("serve {flags}")));
        let pages_port = (!flags.contains("--no-pages")).then_some(self.pages_port);
        for port in [Some(self.port), pages_port].into_iter().flatten() {
            engine.wait_while_running("an open port", |_| {
                TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()
            });
        }
        self.engine = Some(engine);
    }

    #[track_caller]
    pub fn engine(&mut self) -> &mut Process {
        self.engine.as_mut().expect("the engine was started")
    }

    /// `kill -9`.
    pub fn kill_engine(&mut self) {
        self.engine = None;
    }

    #[track_caller]
    pub fn command(&self, words: &str) -> Command {
        let mut command = basalt(words);
        command.env("BASALT_HOME", &self.home);
        command
    }

    #[track_caller]
    pub fn admin_command(&self, words: &str) -> Command {
        let mut command = self.command(words);
        command.env("BASALT_ADMIN_DATABASE_URL", self.database.admin_url());
        command
    }

    #[track_caller]
    pub fn cli(&self, words: &str) -> Output {
        run(&mut self.command(words))
    }

    #[track_caller]
    pub fn admin_cli(&self, words: &str) -> Output {
        run(&mut self.admin_command(words))
    }

    #[track_caller]
    pub fn wire_url(&self) -> String {
        self.url("")
    }

    #[track_caller]
    pub fn direct_url(&self) -> String {
        self.url("--direct")
    }

    /// The agent, through the proxy port.
    #[track_caller]
    pub fn wire(&self) -> Client {
        connect(&self.wire_url())
    }

    /// The agent, with its database password.
    #[track_caller]
    pub fn direct(&self) -> Client {
        connect(&self.direct_url())
    }

    #[track_caller]
    pub fn admin(&self) -> Client {
        self.database.admin()
    }

    #[track_caller]
    pub fn mcp(&self) -> Mcp {
        Mcp::start(&mut self.command(&format!("mcp --agent {}", self.agent)))
    }

    #[track_caller]
    fn url(&self, flags: &str) -> String {
        self.cli(&format!("url --agent {} {flags}", self.agent))
            .ok()
            .stdout
            .trim()
            .to_owned()
    }
}

fn new_agent_name() -> String {
    format!("bot_{}", next_number())
}
