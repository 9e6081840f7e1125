//! Nothing is lost and nothing happens twice, whatever dies and whenever.

mod audit;
mod caller;
mod crashes;
mod cuts;
mod memory;
mod shutdown;
mod state_folder;
mod two_engines;

use std::path::PathBuf;

use crate::harness::{Postgres, Relay, Stack};

/// Nothing keeps `token` unique, so a write that is applied twice shows as two rows.
const SCHEMA: &str = "
create table events (id bigserial primary key, token bigint not null, hits int not null default 0);
insert into events (token) select -n from generate_series(1, 12) n;
";
const GRANTS: &str = "--write events --budget off";

/// An engine that reaches Postgres through a relay.
fn behind_relay() -> (Stack, Relay) {
    let relay = Relay::to(Postgres::shared().port);
    let mut stack = Stack::new(SCHEMA);
    stack.database.port = relay.port;
    stack.init(GRANTS);
    stack.serve();
    (stack, relay)
}

fn spool_folder(stack: &Stack) -> PathBuf {
    stack.home.join("state/spool").join(&stack.agent)
}
