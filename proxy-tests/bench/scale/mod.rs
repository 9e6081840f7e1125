//! Every tool, command and page at one size and at ten times that size.

mod ledger;
mod requests;
mod schema;
mod timer;
mod traffic;

use self::timer::Times;
use crate::harness::Postgres;
use crate::report::{Bench, number};

type Scenario = fn(&Bench, &Postgres, usize) -> Times;

const SCENARIOS: [(&str, usize, Scenario); 10] = [
    ("ledger records", 500_000, ledger::large),
    ("records for upkeep", 20_000, ledger::upkeep),
    ("writes in one run", 10_000, ledger::long_run),
    ("reads in one run", 10_000, traffic::many_reads),
    ("bytes in a row", 500_000, traffic::wide_row),
    ("idle connections", 50, traffic::idle_connections),
    ("tables", 500, schema::many_tables),
    ("partitions", 200, schema::many_partitions),
    ("waiting holds", 90, requests::many_holds),
    ("rows in a hold", 500, requests::large_hold),
];

pub fn measure(bench: &Bench, server: &Postgres) {
    for (name, size, scenario) in SCENARIOS {
        if bench.wants(name) {
            Bench::header(&format!("Milliseconds | {size} {name} | {}", size * 10));
            let (small, large) = (
                scenario(bench, server, size),
                scenario(bench, server, size * 10),
            );
            for ((work, small), (_, large)) in small.into_iter().zip(large) {
                println!("| {work} | {} | {} |", number(small), number(large));
            }
            println!();
        }
    }
}
