//! The flags of `basalt init`.

use std::net::SocketAddr;
use std::num::NonZeroU16;

use clap::value_parser;
use url::Url;

use crate::config::{Address, SettingsChange, check_agent_name, parse_listener, parse_origin};
use crate::pipeline::admin::{AgentRls, Budget, MAX_ROWS, Request, split_list};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
#[command(after_help = "\
A table is `table`, `schema.table` or `'schema.*'`. Whatever is not named stays as it is.
The owner's connection string comes from a prompt, or from BASALT_ADMIN_DATABASE_URL.

Example:
  basalt init --agent support --write tickets,replies --read 'public.*'")]
pub struct Args {
    /// The agent to add or change
    #[arg(long, value_name = "NAME", value_parser = check_agent_name)]
    pub agent: Option<String>,
    /// Do not ask before changing the database
    #[arg(long, short)]
    pub yes: bool,
    /// Print the SQL and change nothing
    #[arg(long, conflicts_with_all = ["add_passkey", "add_terminal_key", "remote"])]
    pub dry_run: bool,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    engine: EngineArgs,
    /// The most connections that the agent may have open through the engine [default: 20]
    #[arg(long, value_name = "N", help_heading = "Engine")]
    pub max_connections: Option<NonZeroU16>,

    /// Enrol a passkey, with which you approve writes and undos
    #[arg(long, help_heading = "Keys and passwords", conflicts_with = "remote")]
    pub add_passkey: bool,
    /// Make a key with a passphrase, to approve without a browser
    #[arg(long, help_heading = "Keys and passwords", conflicts_with = "remote")]
    pub add_terminal_key: bool,
    /// Give the agent new database and proxy passwords
    #[arg(long, help_heading = "Keys and passwords")]
    pub rotate_password: bool,

    /// On the agent's computer: print a setup code for a person to run
    #[arg(long, help_heading = "An agent on its own computer")]
    pub remote: bool,
    /// With --remote: where the database is, as a connection string with no password
    #[arg(
        long,
        value_name = "URL",
        requires = "remote",
        help_heading = "An agent on its own computer"
    )]
    pub database: Option<String>,
    /// On your computer: review and grant what a setup code asks for
    #[arg(
        long,
        value_name = "CODE",
        conflicts_with_all = ["remote", "PolicyArgs"],
        help_heading = "An agent on its own computer"
    )]
    pub setup_code: Option<String>,
}

#[derive(clap::Args)]
struct PolicyArgs {
    /// Tables that the agent may read and change
    #[arg(long, value_name = "TABLES", help_heading = "Access")]
    write: Vec<String>,
    /// Tables that it may only read
    #[arg(long, value_name = "TABLES", help_heading = "Access")]
    read: Vec<String>,
    /// Tables to take away
    #[arg(long, value_name = "TABLES", help_heading = "Access")]
    revoke: Vec<String>,
    /// Columns that it can neither see nor set. Those that look like secrets are hidden anyway
    #[arg(long, value_name = "TABLE.COLUMN,…", help_heading = "Access")]
    hide: Vec<String>,
    /// Hidden columns to show
    #[arg(long, value_name = "TABLE.COLUMN,…", help_heading = "Access")]
    show: Vec<String>,
    /// Under row-level security: `all-rows`, or only what your `policies` allow [default: policies]
    #[arg(long, value_name = "MODE", help_heading = "Access")]
    agent_rls: Option<AgentRls>,
    /// Functions that it may call although the rules would refuse them
    #[arg(long, value_name = "FUNCTIONS", help_heading = "Access")]
    allow_function: Vec<String>,
    /// Functions to take off that list
    #[arg(long, value_name = "FUNCTIONS", help_heading = "Access")]
    disallow_function: Vec<String>,

    /// Hold a transaction that changes more rows than this [default: 10]
    #[arg(long, value_name = "N", help_heading = "Limits", value_parser = value_parser!(u32).range(..=i64::from(MAX_ROWS)))]
    hold_over: Option<u32>,
    /// Refuse a transaction that changes more rows than this [default: 50]
    #[arg(long, value_name = "N", help_heading = "Limits", value_parser = value_parser!(u32).range(..=i64::from(MAX_ROWS)))]
    refuse_over: Option<u32>,
    /// Unapproved rows an hour, after which writes are held [default: 500]
    #[arg(long, value_name = "N|off", help_heading = "Limits")]
    budget: Option<Budget>,
    /// Tables on which every write is held
    #[arg(long, value_name = "TABLES", help_heading = "Limits")]
    always_hold: Vec<String>,
    /// Tables on which deleting is refused
    #[arg(long, value_name = "TABLES", help_heading = "Limits")]
    never_delete: Vec<String>,
    /// A table's own thresholds, as in orders=2/20
    #[arg(long, value_name = "TABLE=HOLD/REFUSE,…", help_heading = "Limits")]
    table_limits: Vec<String>,
    /// Tables that go back to the agent's limits
    #[arg(long, value_name = "TABLES", help_heading = "Limits")]
    default_policy: Vec<String>,
    /// Columns that your triggers set anew on each try, and that an approval so leaves open
    #[arg(long, value_name = "TABLE.COLUMN,…", help_heading = "Limits")]
    volatile: Vec<String>,
}

#[derive(clap::Args)]
struct EngineArgs {
    /// Where the proxy listens [default: 127.0.0.1:6543]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listener, help_heading = "Engine")]
    listen: Option<SocketAddr>,
    /// Where the approval pages listen [default: 127.0.0.1:8787]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listener, help_heading = "Engine")]
    pages: Option<SocketAddr>,
    /// The HTTPS origin in front of the pages. Passkeys are bound to it
    #[arg(long, value_name = "URL", help_heading = "Engine", value_parser = parse_origin)]
    pages_origin: Option<Url>,
    /// Where other machines reach the proxy
    #[arg(long, value_name = "HOST:PORT", help_heading = "Engine")]
    public_address: Option<Address>,
    /// Let other machines connect without TLS. Only for a private network
    #[arg(long, help_heading = "Engine")]
    allow_plaintext: bool,
}

impl Args {
    pub fn request(&self) -> Request {
        let policy = &self.policy;
        Request {
            write: split_list(&policy.write),
            read: split_list(&policy.read),
            revoke: split_list(&policy.revoke),
            hide: split_list(&policy.hide),
            show: split_list(&policy.show),
            volatile: split_list(&policy.volatile),
            allow_function: split_list(&policy.allow_function),
            disallow_function: split_list(&policy.disallow_function),
            always_hold: split_list(&policy.always_hold),
            never_delete: split_list(&policy.never_delete),
            table_limits: split_list(&policy.table_limits),
            default_policy: split_list(&policy.default_policy),
            hold_over: policy.hold_over,
            refuse_over: policy.refuse_over,
            budget: policy.budget,
            agent_rls: policy.agent_rls,
            ticked: false,
        }
    }

    pub fn settings(&self) -> SettingsChange {
        SettingsChange {
            listen: self.engine.listen,
            pages: self.engine.pages,
            pages_origin: self.engine.pages_origin.clone(),
            public_address: self.engine.public_address.clone(),
            allow_plaintext: self.engine.allow_plaintext,
        }
    }

    /// Whether enrolling a key is all that was asked for.
    pub fn only_enrols(&self) -> bool {
        (self.add_passkey || self.add_terminal_key)
            && self.request() == Request::default()
            && self.setup_code.is_none()
            && self.max_connections.is_none()
            && !self.rotate_password
    }
}
