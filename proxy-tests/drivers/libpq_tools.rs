//! psql and pgbench.

use std::fs;

use super::{Shop, exercise};
use crate::calls::{announced, approve, run_id};
use crate::harness::*;

#[test]
fn psql() {
    exercise(
        pg_command("psql")
            .args(["-X", "-q", "-f"])
            .arg(repo_path("proxy-tests/drivers/shop.psql")),
    );
}

#[test]
fn psql_describes_the_database_as_it_does_directly() {
    let stack = Shop::open().stack;
    let commands = [
        "d",
        "d customers",
        "d+ orders",
        "d order_lines_pkey",
        "dt+",
        "di+",
        "ds",
        "dv",
        "dn+",
        "dT+",
        "df",
        "df+ lower",
        "do ||",
        "dp",
        "du",
        "dx",
        "dD",
        "dP",
        "dF",
        "dy",
        "l",
        "sf pg_catalog.pg_sleep_for",
    ];
    let describe = |url: String| {
        let mut psql = pg_command("psql");
        psql.args(["-X", "-v", "ON_ERROR_STOP=1", &url]);
        run(psql.args(commands.map(|command| format!("--command=\\{command}"))))
            .ok()
            .stdout
    };
    // Other tests add roles and databases to the server meanwhile.
    let own = |listing: String| -> Vec<String> {
        let lines = listing.lines().filter(|line| {
            !["admin_", "basalt_agent_", "app_"]
                .iter()
                .any(|name| line.trim_start().starts_with(name))
        });
        lines
            .map(|line| line.replace([' ', '-'], ""))
            .filter(|line| !line.ends_with("rows)"))
            .collect()
    };
    assert_eq!(
        own(describe(stack.wire_url())),
        own(describe(stack.direct_url()))
    );
}

#[test]
fn pgbench_in_each_mode() {
    let shop = Shop::open();
    let script = scratch_dir().join("pay.sql");
    // Each client keeps to its own rows, since another's write would rightly make its read stale.
    let transaction = "\\set id 1 + :client_id + 2 * random(0, 49)\nbegin;\nselect balance from customers where id = :id;\n\
                       update customers set balance = balance + 1 where id = :id;\nend;\n";
    fs::write(&script, transaction).unwrap();
    for mode in ["simple", "extended", "prepared"] {
        let mut pgbench = pg_command("pgbench");
        pgbench
            .args([
                "--no-vacuum",
                "--client=2",
                "--transactions=90",
                "--protocol",
                mode,
                "--file",
            ])
            .arg(&script);
        // Together the three runs are past the hourly budget.
        let mut program = shop.start("--max-rows 180", &pgbench);
        approve(&shop.stack, &shop.key, &announced(&mut program, 0));
        let finished = program.wait().ok();
        assert!(
            finished.stderr.contains("180 reads, 180 writes"),
            "{}",
            finished.stderr
        );
        assert_eq!(
            shop.stack
                .admin()
                .value("select sum(balance) from customers"),
            "180.00"
        );
        shop.undo(run_id(&finished));
    }
}
