//! The harness's own promises, which other tests and the benchmarks rely on.

use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{Database, Postgres, Process, Relay, Signal, Sql, connect, wait_until};

const VICTIM_VARIABLE: &str = "BASALT_TEST_VICTIM";

#[test]
fn a_killed_test_process_leaves_no_server_or_folder() {
    if std::env::var_os(VICTIM_VARIABLE).is_some() {
        let server = Postgres::shared();
        println!("\nserver {} {}", server.port, server.data_dir.display());
        std::io::stdin().lines().next();
        return;
    }
    let mut victim = Process::spawn(
        Command::new(std::env::current_exe().expect("the test binary"))
            .args([
                "a_killed_test_process_leaves_no_server_or_folder",
                "--nocapture",
            ])
            .env(VICTIM_VARIABLE, "1"),
    );
    let line = victim.wait_for("server ");
    let (port, data_dir) = line["server ".len()..]
        .split_once(' ')
        .expect("a port and a folder");
    let address = (Ipv4Addr::LOCALHOST, port.parse().expect("a port"));
    let root = Path::new(data_dir).parent().expect("the scratch folder");
    assert!(TcpStream::connect(address).is_ok() && root.exists());

    victim.signal(Signal::SIGKILL);

    wait_until("the folder to go", || !root.exists());
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn the_relay_counts_a_round_trip_and_delays_both_halves() {
    let (mut database, relay) = (Database::new(""), Relay::to(Postgres::shared().port));
    database.port = relay.port;
    let mut client = connect(&database.admin_url());
    let (one_way, before) = (Duration::from_millis(20), relay.round_trips());
    relay.set_delay(one_way);

    let started = Instant::now();
    client.run("select 1");

    assert!(started.elapsed() >= 2 * one_way);
    assert_eq!(relay.round_trips(), before + 1);
}
