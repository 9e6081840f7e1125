//! One test's database, owned by an admin who is no superuser, as on a hosted server.

use postgres::Client;

use super::janitor::next_number;
use super::{Postgres, Sql, connect};

const ADMIN_PASSWORD: &str = "admin-secret";

/// A small schema for tests that need no particular one.
pub const CRM: &str = "
create table leads (
    id serial primary key,
    name text not null,
    status text not null default 'NEW',
    score int not null default 0
);
create table lead_notes (
    id serial primary key,
    lead_id int not null references leads on delete cascade,
    body text not null
);
create table plans (id int primary key, name text not null);
create table secrets (id int primary key, token text not null);

insert into leads (name) select 'Lead ' || n from generate_series(1, 100) n;
insert into lead_notes (lead_id, body) select (n + 1) / 2, 'Note ' || n from generate_series(1, 20) n;
insert into plans values (1, 'Free'), (2, 'Team');
insert into secrets values (1, 'top-secret-token');
";

/// The `basalt init` flags that go with [`CRM`].
pub const CRM_GRANTS: &str = "--write leads,lead_notes --read plans";

#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub admin_role: String,
    /// The port in [`Self::admin_url`]. Change it to send Basalt through a relay or a pooler.
    pub port: u16,
    server_port: u16,
    superuser_url: String,
}

impl Database {
    /// A new database on the shared server, in which the admin has run `schema`.
    #[track_caller]
    pub fn new(schema: &str) -> Self {
        Self::on(Postgres::shared(), schema)
    }

    #[track_caller]
    pub fn on(server: &Postgres, schema: &str) -> Self {
        let number = next_number();
        let (name, admin_role) = (format!("app_{number}"), format!("admin_{number}"));
        let mut superuser = connect(&server.superuser_url("postgres"));
        superuser.run(&format!(
            "create role {admin_role} login createrole password '{ADMIN_PASSWORD}'"
        ));
        superuser.run(&format!(
            "create database {name} owner {admin_role} template template0"
        ));
        let database = Self {
            superuser_url: server.superuser_url(&name),
            name,
            admin_role,
            port: server.port,
            server_port: server.port,
        };
        // Postgres 14 starts with a public schema that anyone may create in; later versions do not.
        if server.version() < 15 {
            database.superuser().run(&format!(
                "revoke create on schema public from public; alter schema public owner to {}",
                database.admin_role
            ));
        }
        database.admin().run(schema);
        database
    }

    pub fn admin_url(&self) -> String {
        self.admin_url_at(self.port)
    }

    pub fn superuser_url(&self) -> String {
        self.superuser_url.clone()
    }

    /// The tables' owner, straight to the server. It also plays the application.
    pub fn admin(&self) -> Client {
        connect(&self.admin_url_at(self.server_port))
    }

    pub fn superuser(&self) -> Client {
        connect(&self.superuser_url)
    }

    fn admin_url_at(&self, port: u16) -> String {
        format!(
            "postgres://{}:{ADMIN_PASSWORD}@127.0.0.1:{port}/{}",
            self.admin_role, self.name
        )
    }
}
