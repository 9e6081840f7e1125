//! `basalt uninstall`

use super::*;

const SCHEMA: &str = "
create schema shop;
create table shop.orders (id serial primary key, api_key text, total int);
alter table shop.orders enable row level security;
create table shop.lines (id int, order_id int references shop.orders on delete cascade, primary key (id))
  partition by range (id);
create table shop.lines_1 partition of shop.lines for values from (0) to (100);
create table dropped (id int primary key);
do $$ begin execute format('revoke connect on database %I from public', current_database()); end $$;
";
const GRANTS: &str = "--write 'shop.*',dropped --agent-rls=all-rows";

#[test]
fn leaves_the_schema_as_it_was() {
    let stack = Stack::new(SCHEMA);
    let before = schema_dump(&stack.database);
    stack.init(GRANTS);
    let other = stack.add_agent("--read shop.orders");
    writer(&stack).run("insert into shop.orders (total) values (5)");
    stack
        .admin()
        .run("drop table dropped; create table dropped (id int primary key)");

    let question = stack.admin_cli("uninstall").failed().stderr;
    assert_has(&question, "2 agents and a ledger of 1 record");
    stack
        .admin()
        .run("create view activity as select at from basalt_guard.changes");
    assert_has(
        &stack.admin_cli("uninstall --yes").failed().stderr,
        "activity",
    );
    stack.admin().run("drop view activity");

    stack.cli("verify").ok();
    stack.admin_cli("uninstall --yes").ok();
    assert_same_dump(&schema_dump(&stack.database), &before);
    assert_eq!(stack.admin().value("select total from shop.orders"), "5");
    assert!(!has_role(&stack) && !has_role(&other));
    assert_has(&stack.cli("url").failed().stderr, "no agent is set up");
    stack.init(GRANTS);
    stack.cli("verify").ok();
}

#[test]
fn one_agent_goes_and_the_ledger_stays() {
    let stack = Stack::installed(SCHEMA, GRANTS);
    let other = stack.add_agent(GRANTS);
    let insert = "insert into shop.orders (total) values (5)";
    let mut still_open = writer(&other);
    still_open.run(insert);
    stack
        .admin_cli(&format!("uninstall --yes --agent {}", other.agent))
        .ok();

    assert!(still_open.batch_execute(insert).is_err());
    assert!(!has_role(&other));
    writer(&stack).run(insert);
    assert_eq!(
        stack
            .admin()
            .value("select count(*) from basalt_guard.changes"),
        "2"
    );
}
