//! `basalt init` on the shapes that real databases have.

use super::*;

const SHOP: &str = r#"
create schema "Sales, EU";
create schema types;
create type types.mood as enum ('glad', 'sad');
create table "Sales, EU"."Pets" (id serial primary key, mood types.mood);
create table "a.b" (id int primary key, "it's" text);
create table events (id int, at int, primary key (id, at)) partition by range (at);
create table events_1 partition of events for values from (0) to (10);
create table animals (id int primary key, name text);
create table dogs (breed text, primary key (id)) inherits (animals);
create table logs (line text);
create view named_animals as select id, name from animals;
create materialized view animal_count as select count(*) from animals;
insert into dogs values (1, 'Rex', 'pug');
"#;

fn recorded_rows(stack: &Stack) -> String {
    stack
        .admin()
        .value("select count(*) from basalt_guard.row_changes")
}

#[test]
fn quoted_names_partitions_inheritance_and_types_are_guarded() {
    let stack = Stack::new(SHOP);
    stack.init(r#"--write '"Sales, EU".Pets,"a.b"' --write events,animals"#);
    let mut agent = writer(&stack);
    agent.run(r#"insert into "Sales, EU"."Pets" (mood) values ('glad'::types.mood)"#);
    agent.run(r#"insert into "a.b" values (1, 'x')"#);
    agent.run("insert into events values (1, 5)");
    agent.run("update animals set name = 'Max'");
    assert_eq!(recorded_rows(&stack), "4");
    assert_eq!(agent.fails("table events_1").sql_state, PERMISSION_DENIED);
    assert_has(
        &stack.try_init("--write events_1").failed().stderr,
        "Name its table, public.events",
    );
}

#[test]
fn a_whole_schema_gives_what_can_be_guarded_and_says_what_cannot() {
    let stack = Stack::new(SHOP);
    stack
        .database
        .superuser()
        .run("create table theirs (id int primary key)");
    let said = stack.init("--write 'public.*'").stderr;
    assert_has(&said, "so they are read-only:\n  public.logs");
    assert_has(&said, "so they are left out:\n  public.theirs");
    let mut agent = writer(&stack);
    agent.run(
        "table logs; table animal_count; table named_animals; insert into events values (1, 1)",
    );
    for sql in [
        "insert into logs values ('x')",
        "update named_animals set name = ''",
        "table theirs",
    ] {
        assert_eq!(agent.fails(sql).sql_state, PERMISSION_DENIED, "{sql}");
    }
    assert_has(
        &stack.try_init("--write animal_count").failed().stderr,
        "Use --read",
    );
}

#[test]
fn a_writable_view_gets_its_tables_guarded() {
    let stack = Stack::installed(SHOP, "--write named_animals");
    let mut agent = writer(&stack);
    agent.run("update named_animals set name = 'Max'");
    assert_eq!(recorded_rows(&stack), "1");
    assert_eq!(agent.fails("table animals").sql_state, PERMISSION_DENIED);
}

#[test]
fn names_that_differ_only_in_case_need_quotes() {
    let stack = Stack::new(
        r#"create table pets (id int primary key); create table "Pets" (id int primary key)"#,
    );
    assert_has(
        &stack.try_init("--read Pets").failed().stderr,
        "differ only in case",
    );
    stack.init(r#"--read '"Pets"'"#);
    stack.direct().run(r#"table "Pets""#);
    assert_eq!(
        stack.direct().fails("table pets").sql_state,
        PERMISSION_DENIED
    );
}

#[test]
fn the_admins_search_path_finds_tables_for_the_agent_too() {
    let stack = Stack::new("create schema shop; create table shop.orders (id int primary key)");
    stack
        .admin()
        .run("alter role current_user set search_path = shop, public");
    stack.init("--write orders");
    writer(&stack).run("insert into orders values (1)");
    assert_eq!(recorded_rows(&stack), "1");
}

#[test]
fn more_tables_than_fit_in_one_pipeline_are_all_guarded() {
    const TABLES: u32 = 150;
    let stack = Stack::new(&format!(
        "do $$ begin for n in 1..{TABLES} loop
           execute format('create table t%s (id int primary key)', n);
         end loop; end $$"
    ));
    stack.init("--write 'public.*'");
    let guarded =
        "select count(*) from pg_trigger where tgname like '!basalt%' and tgenabled = 'A'";
    assert_eq!(stack.admin().value(guarded), TABLES.to_string());
    assert_eq!(
        writer(&stack).rows("insert into t150 values (1) returning id"),
        ["1"]
    );
}

#[test]
fn what_public_may_do_is_reported_with_sql_that_closes_it() {
    let stack = Stack::new(&format!(
        "{CRM}
        grant create on schema public to public;
        grant update, truncate on plans to public;
        grant select on secrets to public;
        create function promote() returns void security definer language sql as 'update plans set id = id';"
    ));
    let said = stack.init("--write leads").stderr;
    for finding in [
        "can create objects in schema public",
        "can write public.plans through PUBLIC",
        "has TRUNCATE on public.plans",
        "can read all of public.secrets",
        "can call public.promote()",
    ] {
        assert_has(&said, finding);
    }
    for line in said.lines() {
        if let Some(start) = line.find("REVOKE") {
            stack.admin().run(&line[start..]);
        }
    }
    assert!(!stack.init("").stderr.contains("REVOKE"));
}

#[test]
fn a_trigger_that_writes_elsewhere_is_pointed_out() {
    let stack = Stack::new(&format!(
        "{CRM}
        create table audit (id serial primary key, what text);
        create function note() returns trigger language plpgsql as
          $$ begin INSERT INTO Audit (what) values (tg_op); return null; end $$;
        create trigger note after update on leads for each row execute function note();"
    ));
    let finding = "public.note() on public.leads writes public.audit";
    assert_has(&stack.init("--write leads").stderr, finding);
    assert!(!stack.init("--write audit").stderr.contains(finding));
    writer(&stack).run("update leads set score = 1 where id = 1");
    assert_eq!(recorded_rows(&stack), "2");
}

#[test]
fn the_applications_migrations_go_through_and_the_engine_follows() {
    let stack = Stack::crm();
    let mut agent = stack.wire();
    agent.run("set basalt.intent = 'Testing'; table leads");
    stack.admin().run(
        "alter table leads add column city text, drop column status, alter column score type numeric;
         alter table leads rename to prospects;
         drop table lead_notes",
    );
    assert_eq!(
        agent.rows("select * from prospects where id = 1"),
        ["1|Lead 1|0|NULL"]
    );
    agent.run("update prospects set city = 'Oslo', score = 0.5 where id = 1");
    assert_eq!(
        agent.rows("select * from prospects where id = 1"),
        ["1|Lead 1|0.5|Oslo"]
    );
    stack.init("");
    assert_eq!(codes(&status(&stack)), [""; 0]);
}

#[test]
fn one_disabled_trigger_among_many_partitions_stops_a_cascade() {
    let stack = Stack::installed(
        "create table accounts (id int primary key);
         create table events (account int primary key references accounts on update cascade) partition by list (account);
         do $$ begin
           for n in 1..120 loop execute format('create table events_%s partition of events for values in (%1$s, -%1$s)', n); end loop;
         end $$;
         create table other (id int primary key);
         insert into accounts values (1), (2), (3);
         insert into events values (1), (2), (3)",
        "--write accounts,other",
    );
    let (mut agent, mut admin) = (writer(&stack), stack.admin());
    agent.run("update accounts set id = -1 where id = 1");
    admin.run("alter table other disable trigger user");
    agent.run("update accounts set id = -2 where id = 2");
    admin.run("alter table other enable trigger user; alter table events_3 disable trigger user");
    let refusal = agent.fails("update accounts set id = -3 where id = 3");
    assert_has(&refusal.message, "would reach public.events");
    assert_eq!(recorded_rows(&stack), "4");
}

#[test]
fn row_security_that_would_bind_an_undo_is_pointed_out() {
    let stack = Stack::new(
        "create table notes (id int primary key); alter table notes enable row level security",
    );
    let warning = "undo cannot restore";
    assert!(!stack.init("--write notes").text().contains(warning));
    stack
        .admin()
        .run("alter table notes force row level security");
    assert_has(&stack.init("--write notes").text(), warning);
}
