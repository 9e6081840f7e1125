//! A big job and its undo, beside the plain statement on a table with no guard.

use serde_json::json;

use crate::authenticator::Authenticator;
use crate::client::Client;
use crate::harness::{Postgres, Sql, Stack, connect, text};
use crate::report::{Bench, milliseconds, number};

const SCHEMA: &str = "
create table accounts (id int primary key, name text not null, balance numeric not null, note text);
create table entries (id int primary key, account_id int not null references accounts on delete cascade, amount int);
create index on entries (account_id);
insert into accounts select n, 'Account ' || n, n, repeat('x', 40) from generate_series(1, ROWS) n;
insert into entries select n, (n + 3) / 4, n from generate_series(1, ROWS * 4 / 5) n;
";

pub fn measure(bench: &Bench, server: &Postgres) {
    Bench::header("Work | Plain statement | Recorded | Preview | Prepare | Apply");
    for rows in [10_000, 100_000] {
        let jobs = [
            (
                "UPDATE",
                "update accounts set balance = balance + 1".to_owned(),
            ),
            (
                "DELETE, four fifths by cascade,",
                format!("delete from accounts where id <= {}", rows / 5),
            ),
        ];
        for (kind, sql) in jobs {
            let name = format!("{kind} of {rows} rows");
            if bench.wants(&name) {
                let schema = SCHEMA.replace("ROWS", &rows.to_string());
                let [plain, rest @ ..] = measure_job(server, &schema, &sql, rows);
                let rest = rest.map(|ms| format!("{} ms ({:.1}×)", number(ms), ms / plain));
                println!("| {name} | {} ms | {} |", number(plain), rest.join(" | "));
            }
        }
    }
}

/// Once only, since each step takes seconds and changes the data.
fn measure_job(server: &Postgres, schema: &str, sql: &str, rows: u64) -> [f64; 5] {
    let mut plain = Stack::on(server, schema).admin();
    plain.run("vacuum analyze");
    let plain = milliseconds(|| plain.run(sql));

    let mut stack = Stack::on(server, schema);
    stack.database.superuser().run("vacuum analyze");
    stack.init("--write accounts,entries");
    stack.serve();
    let passkey = Authenticator::enrol(&mut stack.admin(), &stack.origin());
    let (mut mcp, mut direct) = (Client::start(&mut stack.command("mcp")), stack.direct());
    let run = mcp.ask("run_start", &json!({"intent": "benchmark"}))["runId"].take();
    let allowance = direct.json(&format!(
        "select basalt.request_allowance('{}', 'benchmark', {rows}, null, '1 hour')",
        text(&run)
    ));
    passkey.approve(
        &mut direct,
        text(&allowance["allowanceId"]).parse().unwrap(),
    );
    let mut wire = connect(&stack.wire_url());
    wire.run(&format!(
        "set basalt.run = '{}'; set basalt.intent = 'benchmark'",
        text(&run)
    ));
    let recorded = milliseconds(|| wire.run(sql));

    let preview = milliseconds(|| {
        assert_eq!(
            mcp.ask("preview_revert", &json!({"runId": run}))["rows"],
            rows
        );
    });
    let mut revert = json!(null);
    let prepare = milliseconds(|| {
        revert = mcp.ask(
            "request_revert",
            &json!({"runId": run, "intent": "benchmark"}),
        );
    });
    let id = text(&revert["revertId"]);
    passkey.approve(&mut direct, id.parse().unwrap());
    let apply = milliseconds(|| stack.cli(&format!("approve --apply --yes {id}")).ok());
    let balances = stack
        .admin()
        .value("select count(*) from accounts where balance = id");
    assert_eq!(balances, rows.to_string());
    [plain, recorded, preview, prepare, apply]
}
