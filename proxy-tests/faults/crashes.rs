//! The engine or Postgres dies under load, and service returns with no help.

use super::audit::Audit;
use super::{GRANTS, SCHEMA, behind_relay};
use crate::harness::{Postgres, Stack};

#[test]
fn killing_the_engine_loses_and_repeats_nothing() {
    let mut stack = Stack::serving(SCHEMA, GRANTS);
    let audit = Audit::start(&stack);

    audit.under_load(&mut stack, 5, |stack| {
        stack.kill_engine();
        stack.serve();
    });

    audit.verify(&stack);
    stack.cli("verify").ok();
}

#[test]
fn restarting_or_crashing_postgres_loses_and_repeats_nothing() {
    let server = Postgres::private();
    let mut stack = Stack::on(&server, SCHEMA);
    stack.init(GRANTS);
    stack.serve();
    let audit = Audit::start(&stack);

    audit.under_load(&mut stack, 2, |_| server.restart());
    audit.under_load(&mut stack, 2, |_| {
        server.crash();
        server.start();
    });
    audit.under_load(&mut stack, 1, |stack| {
        server.crash();
        stack.kill_engine();
        stack.serve();
        server.start();
    });

    audit.verify(&stack);
    stack.cli("verify").ok();
}

#[test]
fn cutting_every_connection_to_postgres_loses_and_repeats_nothing() {
    let (mut stack, relay) = behind_relay();
    let audit = Audit::start(&stack);

    audit.under_load(&mut stack, 8, |_| relay.cut());

    audit.verify(&stack);
}
