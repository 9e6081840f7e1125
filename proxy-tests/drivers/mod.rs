//! Real drivers and ORMs, each doing the same work through `basalt run`.
//!
//! Every program here knows nothing but its URL, and in turn:
//!
//! 1. reflects `customers`, reads through a pool, and streams `events`;
//! 2. renames customer 1 in a transaction whose change to customer 2 is rolled back to a savepoint;
//! 3. is refused a `DROP TABLE`, and goes on;
//! 4. reads customer 3 and pauses while the application edits it, so that its write is stale;
//! 5. places an order with two lines and empties cart 1, which waits for approval at the commit;
//! 6. makes customers 11 to 50 gold, one row at a time in one transaction, which waits as well;
//! 7. empties cart 2 without waiting, and applies that hold once it is approved.

mod libpq_tools;
mod manual;
mod rust;

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::calls::{announced, approve, enrol, run_id, undo_run};
use crate::harness::*;
use crate::signing::Authenticator;

const GRANTS: &str = "--write customers,orders,order_lines,cart_items --read events";
const EVERYTHING: &str = "
    select c::text from customers c union all select o::text from orders o
    union all select l::text from order_lines l union all select i::text from cart_items i order by 1";

struct Shop {
    stack: Stack,
    key: Authenticator,
    before: Vec<String>,
}

impl Shop {
    fn open() -> Self {
        let stack = Stack::serving(include_str!("shop.sql"), GRANTS);
        let before = stack.admin().rows(EVERYTHING);
        Self {
            key: enrol(&stack),
            stack,
            before,
        }
    }

    fn start(&self, flags: &str, program: &Command) -> Process {
        let mut command = self
            .stack
            .command(&format!("run --intent 'Look after the shop' {flags} --"));
        command.arg(program.get_program()).args(program.get_args());
        Process::spawn(
            command.envs(
                program
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            ),
        )
    }

    /// Approves the `nth` hold, once it is seen to have `rows` rows and to keep nothing locked.
    fn approve(&self, program: &mut Process, nth: usize, rows: usize) {
        let id = announced(program, nth);
        assert_eq!(
            self.stack
                .direct()
                .json(&format!("select basalt.hold('{id}')"))["rows"],
            rows
        );
        self.stack
            .admin()
            .run("begin; lock customers, orders, order_lines, cart_items nowait; rollback");
        approve(&self.stack, &self.key, &id);
    }

    fn undo(&self, run_id: &str) {
        undo_run(&self.stack, &self.key, run_id);
        assert_eq!(self.stack.admin().rows(EVERYTHING), self.before);
    }
}

/// Plays the application and the person for a program that follows the steps above.
fn exercise(program: &Command) {
    let shop = Shop::open();
    let mut admin = shop.stack.admin();
    let mut program = shop.start("", program);

    program.wait_for("read customer 3");
    admin.run("update customers set name = name where id = 3");
    program.send("\n");
    shop.approve(&mut program, 0, 4);
    let placed = program.wait_for("placed order ");
    shop.approve(&mut program, 1, 40);
    let held = program.wait_for("held as ");
    shop.approve(&mut program, 2, 1);
    assert_eq!(held, format!("held as {}", announced(&mut program, 2)));
    program.send("\n");
    let finished = program.wait().ok();

    let orders = "select 'placed order ' || o.id, string_agg(sku, ',' order by sku) from orders o join order_lines on order_id = o.id group by 1";
    assert_eq!(admin.value(orders), format!("{placed}|jam,tea"));
    assert_eq!(
        admin.rows("select name, tags, balance from customers where id <= 3 order by id"),
        [
            "Zoë|{new,\"a,b\"}|12.50",
            "Customer 2|{}|0.00",
            "Customer 3|{}|0.00"
        ]
    );
    assert_eq!(admin.value("select count(*), min(id), (select count(*) from cart_items) from customers where tier = 'gold'"), "40|11|0");

    let run_id = run_id(&finished);
    let history = shop.stack.mcp().call(
        "run_history",
        json!({"runId": run_id, "sort": "id", "limit": 200}),
    );
    let records = history["items"].as_array().unwrap();
    let streamed = |record: &serde_json::Value| {
        record["op"] == "SELECT" && record["tables"] == json!(["public.events"])
    };
    assert!(records.iter().any(streamed), "{history:#}");
    let rename = records
        .iter()
        .find(|record| record["op"] == "UPDATE")
        .unwrap();
    let sent = format!("{} {}", rename["statement"], rename["params"]);
    assert!(sent.contains("Zoë") && sent.contains("12.5"), "{sent}");

    shop.undo(run_id);
}

fn python(script: &str) -> Command {
    let mut command = Command::new(repo_path("target/venv/bin/python"));
    command
        .args(["-B", "-u"])
        .arg(repo_path("proxy-tests/drivers/python").join(script));
    command
}

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(repo_path("proxy-tests/drivers/node").join(script));
    command
}

fn java(source: &Path) -> Command {
    let jar =
        std::env::var_os("BASALT_TEST_JDBC_JAR").unwrap_or("/usr/share/java/postgresql.jar".into());
    let mut command = Command::new("java");
    command
        .args(["-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-cp"])
        .arg(jar)
        .arg(source);
    command
}

#[test]
fn psycopg() {
    exercise(&python("with_psycopg.py"));
}

#[test]
fn psycopg2() {
    exercise(&python("with_psycopg2.py"));
}

#[test]
fn asyncpg() {
    exercise(&python("with_asyncpg.py"));
}

#[test]
fn sqlalchemy_on_psycopg() {
    exercise(python("with_sqlalchemy.py").arg("psycopg"));
}

#[test]
fn sqlalchemy_on_asyncpg() {
    exercise(python("with_sqlalchemy.py").arg("asyncpg"));
}

#[test]
fn django() {
    exercise(&python("with_django.py"));
}

#[test]
fn pandas() {
    let shop = Shop::open();
    let mut program = shop.start("", &python("with_pandas.py"));
    shop.approve(&mut program, 0, 40);
    let finished = program.wait().ok();
    assert_eq!(
        shop.stack
            .admin()
            .value("select count(*) from cart_items where sku = 'sample'"),
        "40"
    );
    shop.undo(run_id(&finished));
}

#[test]
fn node_postgres() {
    exercise(&node("pg.js"));
}

#[test]
fn postgres_js() {
    exercise(&node("postgres.js"));
}

#[test]
fn knex() {
    exercise(&node("knex.js"));
}

#[test]
fn drizzle() {
    exercise(&node("drizzle.js"));
}

#[test]
fn jdbc() {
    exercise(&java(&repo_path("proxy-tests/drivers/java/Shop.java")));
}
