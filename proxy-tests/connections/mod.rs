//! How Basalt reaches Postgres: logins, TLS, poolers and the connection limit.

mod limit;
mod login;
mod pooler;
