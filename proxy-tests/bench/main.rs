//! Measures Basalt and its peers, interleaved in one run. `docs/performance.md` has the method.

#![expect(
    clippy::unwrap_used,
    clippy::cast_precision_loss,
    reason = "a benchmark fails by panicking, and its counts are small"
)]

#[path = "../signing/authenticator.rs"]
#[allow(dead_code, reason = "shared with the tests")]
mod authenticator;
#[path = "../harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "shared with the tests")]
mod harness;
#[path = "../pages/http.rs"]
#[allow(dead_code, reason = "shared with the tests")]
mod http;

mod client;
mod holds;
mod report;
mod scale;
mod tools;
mod undo;
mod wire;

use clap::Parser;

use crate::harness::{Postgres, Sql, connect};
use crate::report::Bench;

/// Measures one group of figures on the given server.
type Group = fn(&Bench, &Postgres);

const GROUPS: [(&str, Group); 5] = [
    ("wire", wire::measure),
    ("tools", tools::measure),
    ("holds", holds::measure),
    ("undo", undo::measure),
    ("scale", scale::measure),
];

fn main() {
    let bench = Bench::parse();
    let server = durable_server();
    println!("Postgres {}, {} rounds", server.version(), bench.rounds);
    for (name, measure) in GROUPS {
        if bench.groups.is_empty() || bench.groups.iter().any(|group| group == name) {
            println!("\n## {name}\n");
            measure(&bench, &server);
        }
    }
}

/// Takes back the shortcuts that the tests' servers use.
fn durable_server() -> Postgres {
    let server = Postgres::private();
    let mut superuser = connect(&server.superuser_url("postgres"));
    for setting in [
        "fsync = on",
        "full_page_writes = on",
        "jit = on",
        "max_connections = 700",
    ] {
        superuser.run(&format!("alter system set {setting}"));
    }
    server.restart();
    server
}
