//! The MCP tools beside MCP Toolbox and the reference Postgres server.

use std::process::Command;

use serde_json::{Value, json};

use crate::client::Client;
use crate::harness::{Postgres, Sql, Stack, repo_path};
use crate::report::{Bench, Unit, milliseconds, resident_megabytes};

const SCHEMA: &str = "
create table leads (
    id int primary key, name text not null, email text not null, score int not null, created_at timestamptz not null
);
insert into leads select n, 'Lead ' || n, 'lead' || n || '@example.com', n % 100, now() - n * interval '1 min'
from generate_series(1, 100000) n;
create table unguarded (like leads including all);
insert into unguarded table leads;
";
const IN_FLIGHT: usize = 8;

/// A running server, with the tool that takes SQL and what else that tool needs.
struct Server {
    client: Client,
    tool: &'static str,
    arguments: Value,
}

pub fn measure(bench: &Bench, postgres: &Postgres) {
    let mut stack = Stack::on(postgres, SCHEMA);
    stack.database.superuser().run("vacuum analyze");
    stack.init("--write leads --budget 1000000000");
    stack.serve();
    let url = stack.database.admin_url();
    Bench::header("Work | Basalt | Peers, and how many times better Basalt is");
    let start = |mut command: Command| milliseconds(|| Client::start(&mut command));
    bench.compare(
        "Start to the first `tools/list`",
        Unit::Milliseconds,
        &mut [
            ("Basalt", &mut || start(stack.command("mcp"))),
            ("Toolbox", &mut || start(toolbox_command(&url))),
            ("server-postgres", &mut || start(reference_command(&url))),
        ],
    );

    let mut basalt = Server::start(stack.command("mcp"), "query");
    let run = basalt
        .client
        .ask("run_start", &json!({"intent": "benchmark"}));
    basalt.arguments["runId"] = run["runId"].clone();
    let mut servers = [
        basalt,
        Server::start(toolbox_command(&url), "execute_sql"),
        Server::start(reference_command(&url), "query"),
    ];
    measure_reads(bench, &mut servers);

    let [mut basalt, mut toolbox, reference] = servers;
    let resident = |server: &Server| resident_megabytes(server.client.process_id());
    let engine = stack.engine().id();
    bench.compare(
        "Memory after those reads, bridge and engine together",
        Unit::Megabytes,
        &mut [
            ("Basalt", &mut || {
                resident(&basalt) + resident_megabytes(engine)
            }),
            ("Toolbox", &mut || resident(&toolbox)),
            ("server-postgres", &mut || resident(&reference)),
        ],
    );

    let run = basalt
        .client
        .ask("run_start", &json!({"intent": "benchmark"}));
    basalt.tool = "write";
    basalt.arguments = json!({"intent": "benchmark", "runId": run["runId"]});
    let update = |table| {
        format!(
            "update {table} set score = score + 1 where id = {}",
            any_id()
        )
    };
    bench.compare(
        "One-row write",
        Unit::Milliseconds,
        &mut [
            ("Basalt", &mut || {
                basalt.latency_ms(bench, || update("leads"))
            }),
            ("Toolbox, unguarded", &mut || {
                toolbox.latency_ms(bench, || update("unguarded"))
            }),
        ],
    );
}

fn measure_reads(bench: &Bench, [basalt, toolbox, reference]: &mut [Server; 3]) {
    let mut compare = |name, unit, work: &dyn Fn(&mut Server) -> f64| {
        bench.compare(
            name,
            unit,
            &mut [
                ("Basalt", &mut || work(basalt)),
                ("Toolbox", &mut || work(toolbox)),
                ("server-postgres", &mut || work(reference)),
            ],
        );
    };
    let point = || format!("select * from leads where id = {}", any_id());
    let range = || {
        format!(
            "select * from leads where id >= {} order by id limit 1000",
            any_id()
        )
    };
    compare("Point read, one at a time", Unit::Milliseconds, &|server| {
        server.latency_ms(bench, point)
    });
    compare("Point read, 8 in flight", Unit::PerSecond, &|server| {
        server.rate(bench, IN_FLIGHT, point)
    });
    compare("Read of 1,000 rows", Unit::Milliseconds, &|server| {
        server.latency_ms(bench, range)
    });
}

fn any_id() -> u32 {
    fastrand::u32(1..99_000)
}

impl Server {
    fn start(mut command: Command, tool: &'static str) -> Self {
        Self {
            client: Client::start(&mut command),
            tool,
            arguments: json!({}),
        }
    }

    fn latency_ms(&mut self, bench: &Bench, sql: impl Fn() -> String) -> f64 {
        1000.0 / self.rate(bench, 1, sql)
    }

    fn rate(&mut self, bench: &Bench, in_flight: usize, sql: impl Fn() -> String) -> f64 {
        (1..in_flight).for_each(|_| self.begin(sql()));
        let rate = bench.rate(|| {
            self.begin(sql());
            self.client.receive();
            1
        });
        (1..in_flight).for_each(|_| self.client.receive());
        rate
    }

    fn begin(&mut self, sql: String) {
        self.arguments["sql"] = sql.into();
        self.client.begin(self.tool, &self.arguments);
    }
}

/// The binary itself: its npm launcher would add Node's start to Toolbox's.
fn toolbox_command(url: &str) -> Command {
    let url = url::Url::parse(url).unwrap();
    let binary = "proxy-tests/bench/node_modules/@toolbox-sdk/server-linux-x64/bin/toolbox";
    let mut command = Command::new(repo_path(binary));
    command
        .args([
            "--prebuilt",
            "postgres",
            "--stdio",
            "--disable-version-check",
            "--disable-reload",
        ])
        .env("POSTGRES_HOST", url.host_str().unwrap())
        .env("POSTGRES_PORT", url.port().unwrap().to_string())
        .env("POSTGRES_DATABASE", &url.path()[1..])
        .env("POSTGRES_USER", url.username())
        .env("POSTGRES_PASSWORD", url.password().unwrap());
    command
}

fn reference_command(url: &str) -> Command {
    let script =
        "proxy-tests/bench/node_modules/@modelcontextprotocol/server-postgres/dist/index.js";
    let mut command = Command::new("node");
    command.arg(repo_path(script)).arg(url);
    command
}
