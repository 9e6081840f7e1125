//! The agent gets none of the guard's rights, and the application never meets the guard.

use super::{Guarded, HELD, NOT_ALLOWED, TOO_MANY, touch};
use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, connect, pg_command, run};

#[test]
fn the_agent_cannot_reach_the_guards_own_objects() {
    let mut guard = Guarded::crm();
    guard.allow_temporary_objects();
    guard
        .agent
        .run("create temp table mine (id int primary key)");
    for attempt in [
        "select * from basalt_guard.install",
        "delete from basalt_guard.row_changes",
        "select basalt_guard.count_row()",
        "create trigger t after insert on mine for each row execute function basalt_guard.capture(1)",
        "create function basalt.stamp() returns int language sql as 'select 1'",
        "alter table leads disable trigger user",
        "set session_replication_role = replica",
        "truncate lead_notes",
    ] {
        assert_eq!(guard.refusal(attempt), "42501", "{attempt}");
    }
    let counter = guard
        .admin
        .value("select budget_lapsed::oid from basalt_guard.agents");
    assert_eq!(
        guard.refusal(&format!("select setval({counter}, 1000)")),
        "42501"
    );
}

#[test]
fn objects_named_like_the_catalogues_change_nothing() {
    let mut guard = Guarded::crm();
    guard.allow_temporary_objects();
    let role = guard.stack.role();
    guard.admin.run(&format!(
        "create schema trap; grant all on schema trap to {role}"
    ));
    guard.agent.run(
        "create temp table pg_attribute (x int); create temp table pg_trigger (x int); create temp table pg_class (x int);
         create domain pg_temp.text as int; create domain pg_temp.uuid as int; create domain pg_temp.jsonb as int;
         create function trap.fail(int, int) returns bool language plpgsql as 'begin raise ''ran''; end';
         create operator trap.> (leftarg = int, rightarg = int, function = trap.fail);
         create function trap.now() returns int language plpgsql as 'begin raise ''ran''; end';
         create function trap.pg_trigger_depth() returns int language plpgsql as 'begin raise ''ran''; end';
         set search_path = pg_temp, trap, public, pg_catalog",
    );
    guard.agent.run(&touch(10));
    assert_eq!(guard.refusal(&touch(11)), HELD);
    assert_eq!(guard.refusal(&touch(51)), TOO_MANY);
    assert_eq!(guard.refusal("delete from leads where id = 1"), HELD);
    assert_eq!(guard.recorded().len(), 10);
}

#[test]
fn every_function_with_the_guards_rights_pins_its_search_path() {
    let unpinned = Guarded::crm().admin.rows(
        "select oid::regprocedure from pg_proc
         where pronamespace in ('basalt'::regnamespace, 'basalt_guard'::regnamespace) and prosecdef
           and not coalesce(proconfig @> array['search_path=pg_catalog, pg_temp', 'client_min_messages=warning'], false)",
    );
    assert_eq!(unpinned, [""; 0]);
}

#[test]
fn a_database_that_defaults_to_replica_mode_is_still_guarded() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let database = &stack.database;
    database.superuser().run(&format!(
        "alter database {} set session_replication_role = replica",
        database.name
    ));
    let mut guard = Guarded::around(stack);
    guard.agent.run(&touch(1));
    assert_eq!(guard.refusal(&touch(11)), HELD);
    assert_eq!(guard.recorded().len(), 1);
}

#[test]
fn the_agents_code_does_not_run_in_a_cascade_as_the_tables_owner() {
    let schema = format!(
        "{CRM} create table audit (who text);
         create function audit() returns trigger language plpgsql as $$ begin insert into audit values ('app'); return old; end $$;
         create trigger audit before delete on lead_notes for each row execute function audit();"
    );
    let mut guard = Guarded::new(&schema, CRM_GRANTS);
    guard.allow_temporary_objects();
    assert_eq!(guard.refusal("delete from leads where id = 1"), HELD);
    let mut fresh = guard.another_connection();
    fresh.run(
        "create temp table audit (who text);
         create function pg_temp.mine() returns trigger language plpgsql as $$ begin raise 'ran as %', current_user; end $$;
         create trigger mine before insert on audit for each row execute function pg_temp.mine()",
    );
    assert_eq!(
        super::cause(&fresh.fails("delete from leads where id = 1")),
        NOT_ALLOWED
    );
    assert_eq!(guard.refusal("delete from leads where id = 1"), HELD);
}

#[test]
fn an_undo_lends_its_rights_to_nothing_of_the_agents() {
    let schema = format!(
        "{CRM} create table audit (who text);
         create function audit() returns trigger language plpgsql as
           $$ begin if new.score < old.score then insert into audit values (current_user); end if; return null; end $$;
         create trigger audit after update on leads for each row execute function audit();"
    );
    let mut guard = Guarded::new(&schema, CRM_GRANTS);
    guard.allow_temporary_objects();
    guard.agent.run(&touch(1));
    let run = guard.agent.value("show basalt.connection_run");
    let preview =
        format!(r#"select basalt.preview_revert('{{"kind": "RUN", "id": "{run}"}}', 0, 10)"#);
    assert_eq!(guard.agent.json(&preview)["rows"], 1);

    let forged = format!(
        "{preview}; set local basalt.revert_token = 1; {}",
        touch(11)
    );
    assert_eq!(guard.refusal(&forged), HELD);
    let after_a_write = format!("update leads set score = 1 where id = 2; {preview}");
    assert_eq!(guard.refusal(&after_a_write), NOT_ALLOWED);
    guard.agent.run(
        "create temp table audit (who text); create temp sequence calls;
         create function pg_temp.mine() returns trigger language plpgsql as $$ begin perform nextval('pg_temp.calls'); return new; end $$;
         create trigger mine before insert on audit for each row execute function pg_temp.mine()",
    );
    assert_eq!(guard.refusal(&preview), NOT_ALLOWED);
    assert_eq!(guard.agent.value("select is_called from calls"), "f");
}

#[test]
fn the_application_is_neither_stopped_nor_recorded() {
    let stack = Stack::new(CRM);
    let application = format!("shop_{}", stack.agent);
    stack.admin().run(&format!(
        "create role {application} login password 'x'; grant all on leads, lead_notes to {application};
         alter default privileges revoke execute on functions from public;
         alter default privileges grant all on tables to {application};
         alter default privileges grant all on schemas to {application}"
    ));
    stack.init(CRM_GRANTS);
    let mut guard = Guarded::around(stack);
    let database = &guard.stack.database;
    let mut app = connect(&format!(
        "postgres://{application}:x@127.0.0.1:{}/{}",
        database.port, database.name
    ));
    app.run("update leads set score = 1; delete from leads where id > 90");
    guard
        .admin
        .run("update leads set score = 2; delete from leads where id > 80");
    assert_eq!(
        app.fails("select * from basalt_guard.install").sql_state,
        "42501"
    );
    assert_eq!(app.fails("select basalt.policy()").sql_state, "42501");
    assert_eq!(guard.recorded(), [""; 0]);

    guard.agent.run(&touch(1));
    let dump = run(pg_command("pg_dump").arg(guard.stack.database.admin_url())).ok();
    assert!(dump.stdout.contains("A test"));
}

#[test]
fn a_login_that_only_looks_like_an_agent_cannot_write() {
    let mut guard = Guarded::crm();
    let agent = guard.stack.agent.clone();
    guard
        .admin
        .run(&format!("select basalt_guard.remove_agent('{agent}')"));
    assert_eq!(guard.refusal(&touch(1)), "PERMISSION_DENIED");
    guard.admin.run(&format!(
        "update basalt_guard.agents set role_name = 'someone else' where name = '{agent}'"
    ));
    assert_eq!(guard.refusal(&touch(1)), "PERMISSION_DENIED");
}
