//! `basalt mcp --read-only`, on a database with no guard.

mod catalog;
mod connecting;
mod queries;

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const SHOP: &str = "
create schema shop;
create type shop.mood as enum ('calm', 'cross');
create table shop.customers (id int primary key, email varchar(80) unique, pin text);
create table shop.orders (id bigint primary key, customer_id int not null references shop.customers, total numeric(38, 4), shipped_at timestamptz);
create table shop.\"OrderLínes\" (sku text);
create view shop.totals as select sum(total) from shop.orders;
comment on view shop.totals is 'Revenue of all orders';
comment on column shop.customers.email is 'Where invoices go';
insert into shop.customers values (1, 'ada@example.com', '1234');
insert into shop.orders select n, 1, n from generate_series(1, 1200) n;
create table shop.private (id int);
";
const PASSWORD: &str = "it's a \\ secret";

/// A database and a role that may read some of it.
struct Shop {
    database: Database,
    reader: String,
}

impl Shop {
    fn new() -> Self {
        Self::on(Postgres::shared())
    }

    fn on(server: &Postgres) -> Self {
        let database = Database::on(server, SHOP);
        let reader = format!("{}_reader", database.name);
        database.admin().run(&format!(
            "create role {reader} login password $${PASSWORD}$$;
             grant usage on schema shop to {reader};
             grant select on shop.orders, shop.\"OrderLínes\", shop.totals to {reader};
             grant select (id, email) on shop.customers to {reader}"
        ));
        Self { database, reader }
    }

    /// Configured as the server that this mode replaces.
    fn command(&self) -> Command {
        let mut command = basalt("mcp --read-only");
        command.envs([
            ("SEZZLEE_POSTGRES_SERVER", "127.0.0.1"),
            ("SEZZLEE_POSTGRES_PORT", &self.database.port.to_string()),
            ("SEZZLEE_POSTGRES_DATABASE", &self.database.name),
            ("SEZZLEE_POSTGRES_USER", &self.reader),
            ("SEZZLEE_POSTGRES_PASSWORD", PASSWORD),
            ("SEZZLEE_POSTGRES_SSL_MODE", "disable"),
        ]);
        command
    }

    fn mcp(&self) -> Mcp {
        Mcp::start(&mut self.command())
    }
}

fn sql(text: &str) -> Value {
    json!({ "sql": text })
}

/// Asserts an error's code and that it has the three fields.
#[track_caller]
fn assert_error(body: &Value, code: &str) {
    assert_eq!(body["error"], code, "{body}");
    let fields: Vec<_> = body.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["error", "message", "recovery"]);
    assert!(!body.to_string().contains("secret"), "{body}");
}
