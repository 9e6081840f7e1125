//! The proxy port beside PgBouncer and a direct connection.

use std::fs;
use std::process::Command;

use postgres::fallible_iterator::FallibleIterator;

use crate::harness::{
    Postgres, Process, Sql, Stack, connect, free_port, pg_command, run, scratch_dir, try_connect,
    wait_for,
};
use crate::report::{Bench, Unit, milliseconds, peak_megabytes};

/// Copies of pgbench's accounts: one that the agent writes, one with no guard, and one with the
/// least that a trigger could record.
const SCHEMA: &str = "
create table unguarded (aid int primary key, bid int, abalance int, filler char(84));
insert into unguarded select n, 1, 0, '' from generate_series(1, 1000000) n;
create table guarded (like unguarded including all);
insert into guarded table unguarded;
create table audited (like unguarded including all);
insert into audited table unguarded;
create table audit (id bigserial primary key, before jsonb, after jsonb);
create function audit() returns trigger language plpgsql
  as 'begin insert into audit (before, after) values (to_jsonb(old), to_jsonb(new)); return null; end';
create trigger audit after update on audited for each row execute function audit();
";
const READ: &str = "\\set aid random(1, 1000000)\nSELECT abalance FROM guarded WHERE aid = :aid;";
/// Few enough rows that they stay in memory, and the commit is what is measured.
const WRITE: &str = "\\set aid random(1, 100000)\n/* intent: benchmark */ UPDATE TABLE SET abalance = abalance + 1 WHERE aid = :aid;";

pub fn measure(bench: &Bench, server: &Postgres) {
    let mut stack = Stack::on(server, SCHEMA);
    stack.database.superuser().run("vacuum analyze");
    stack.init("--write guarded --budget 1000000000");
    stack.serve();
    let direct = stack.database.admin_url();
    let (_pgbouncer, pooled) = start_pgbouncer(&direct);
    let urls = Urls {
        basalt: stack.wire_url(),
        pooled,
        direct,
    };
    Bench::header("Work | Basalt | Peers, and how many times better Basalt is");
    for mode in ["prepared", "simple"] {
        for clients in [1, 8] {
            let name = format!("Point read, {mode}, {clients} clients");
            urls.compare(bench, &name, |url| {
                pgbench(bench, url, READ, &format!("-M {mode} -c {clients}"))
            });
        }
    }
    urls.compare(bench, "A new connection for each query", |url| {
        pgbench(bench, url, READ, "-C")
    });
    urls.compare(bench, "A million rows streamed, in rows", stream);
    bench.alone(
        "The engine's peak memory, with rows streamed",
        Unit::Megabytes,
        || peak_megabytes(stack.engine().id()),
    );
    stack.database.superuser().run("checkpoint");
    measure_writes(bench, &urls);
}

struct Urls {
    basalt: String,
    pooled: String,
    direct: String,
}

impl Urls {
    fn compare(&self, bench: &Bench, name: &str, work: impl Fn(&str) -> f64) {
        bench.compare(
            name,
            Unit::PerSecond,
            &mut [
                ("Basalt", &mut || work(&self.basalt)),
                ("PgBouncer", &mut || work(&self.pooled)),
                ("direct", &mut || work(&self.direct)),
            ],
        );
    }
}

fn measure_writes(bench: &Bench, urls: &Urls) {
    let update = |url, table| {
        pgbench(
            bench,
            url,
            &WRITE.replace("TABLE", table),
            "-M prepared -c 8",
        )
    };
    bench.compare(
        "One-row UPDATE, 8 clients",
        Unit::PerSecond,
        &mut [
            ("Basalt", &mut || update(&urls.basalt, "guarded")),
            ("unguarded through PgBouncer", &mut || {
                update(&urls.pooled, "unguarded")
            }),
            ("a bare audit trigger through PgBouncer", &mut || {
                update(&urls.pooled, "audited")
            }),
        ],
    );
    bench.compare(
        "The application's one-row UPDATE, 8 clients",
        Unit::PerSecond,
        &mut [
            ("guarded", &mut || update(&urls.direct, "guarded")),
            ("unguarded", &mut || update(&urls.direct, "unguarded")),
        ],
    );
    let bulk = |table| {
        let mut application = connect(&urls.direct);
        application.run(&format!("vacuum {table}"));
        milliseconds(|| {
            application.run(&format!(
                "update {table} set abalance = abalance + 1 where aid > 900000"
            ));
        })
    };
    bench.compare(
        "The application's UPDATE of 100,000 rows",
        Unit::Milliseconds,
        &mut [
            ("guarded", &mut || bulk("guarded")),
            ("unguarded", &mut || bulk("unguarded")),
        ],
    );
}

fn pgbench(bench: &Bench, url: &str, script: &str, flags: &str) -> f64 {
    let file = scratch_dir().join("script.sql");
    fs::write(&file, script).unwrap();
    let mut command = pg_command("pgbench");
    command
        .args(["-n", "-T", &bench.seconds.to_string(), "-f"])
        .arg(file);
    let output = run(command.args(flags.split(' ')).arg(url)).ok().stdout;
    let (_, rest) = output.split_once("tps = ").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}

fn stream(url: &str) -> f64 {
    let (mut client, mut rows) = (connect(url), 0);
    let elapsed = milliseconds(|| {
        let no_params: [i32; 0] = [];
        rows = client
            .query_raw("select * from guarded", no_params)
            .unwrap()
            .count()
            .unwrap();
    });
    assert_eq!(rows, 1_000_000);
    1e9 / elapsed
}

/// In session mode with SCRAM, as Basalt is. Gives the process and the URL through it.
fn start_pgbouncer(direct_url: &str) -> (Process, String) {
    let mut url = url::Url::parse(direct_url).unwrap();
    let (folder, port) = (scratch_dir(), free_port());
    let users = folder.join("users.txt");
    fs::write(
        &users,
        format!("\"{}\" \"{}\"\n", url.username(), url.password().unwrap()),
    )
    .unwrap();
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\npool_mode = session\n\
         log_connections = 0\nlog_disconnections = 0\n",
        url.port().unwrap(),
        users.display(),
    );
    fs::write(folder.join("pgbouncer.ini"), settings).unwrap();
    let mut command = Command::new("/usr/sbin/pgbouncer");
    if nix::unistd::Uid::effective().is_root() {
        command.args(["--user", "nobody"]);
    }
    let process = Process::spawn(command.arg(folder.join("pgbouncer.ini")));
    url.set_port(Some(port)).unwrap();
    wait_for("PgBouncer", || try_connect(url.as_str()).ok());
    (process, url.into())
}
