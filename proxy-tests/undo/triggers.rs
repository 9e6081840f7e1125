//! The application's triggers run during an undo, and must not spoil it.

use serde_json::json;

use super::{Scene, cause};
use crate::harness::{Sql, Stack};

const STAMPED: &str = "
create table tasks (id int primary key, state text, updated_at timestamptz);
create function stamp() returns trigger language plpgsql as
    'begin new.updated_at := clock_timestamp(); return new; end';
create trigger stamp before update on tasks for each row execute function stamp();
insert into tasks values (1, 'first', null);
";

pub const TOTALS: &str = "
create table orders (id int primary key, state text, total int not null default 0);
create table items (id int primary key, order_id int references orders on delete cascade, price int, note text);
create function keep_total() returns trigger language plpgsql as $$
begin
    update orders set total = total - old.price where id = old.order_id;
    update orders set total = total + new.price where id = new.order_id;
    return null;
end $$;
create trigger keep_total after insert or update or delete on items
    for each row execute function keep_total();
insert into orders values (1, 'open'), (2, 'open');
insert into items values (1, 1, 10), (2, 1, 20), (3, 2, 5);
";

const WRONG_TOTALS: &str = "select id from orders
    where total <> (select coalesce(sum(price), 0) from items where order_id = orders.id)";

#[test]
fn runs_undo_newest_first_although_each_undo_moves_the_timestamp() {
    let mut scene = Scene::new(STAMPED);
    let first = scene.run(&["update tasks set state = 'second'"]);
    let second = scene.run(&["update tasks set state = 'third'"]);
    let state = "select state from tasks";

    scene.undo(&second);
    assert_eq!(scene.app.value(state), "second");
    let third = scene.run(&["update tasks set state = 'fourth'"]);
    scene.undo(&third);
    let undone = scene.undo(&first);
    assert_eq!(scene.app.value(state), "first");

    scene.undo(&json!({ "changeId": undone["changeId"] }));
    assert_eq!(scene.app.value(state), "second");
    scene.undo(&first);
    assert_eq!(scene.app.value(state), "first");
    assert_eq!(
        cause(&scene.mcp.fails("preview_revert", first)),
        "NOTHING_TO_REVERT/ALREADY_REVERTED"
    );
}

#[test]
fn a_run_undoes_past_one_of_its_changes_that_was_undone_before() {
    let mut scene = Scene::new(STAMPED);
    let run = scene.run(&["update tasks set state = 'second'"]);
    let change = scene.write(&run, "update tasks set state = 'third'");
    scene.undo(&change);
    scene.write(&run, "update tasks set state = 'fourth'");

    scene.undo(&run);

    assert_eq!(scene.app.value("select state from tasks"), "first");
}

#[test]
fn a_total_kept_by_a_trigger_is_corrected_once() {
    let mut scene = Scene::new(TOTALS);
    scene.assert_round_trip(&["insert into items values (4, 1, 7), (5, 2, 1)"]);
    scene.assert_round_trip(&["update items set price = price * 2"]);
    scene.assert_round_trip(&[
        "delete from items where id = 1",
        "update orders set state = 'paid'",
    ]);
    scene.assert_round_trip(&["delete from orders where id = 1"]);
}

#[test]
fn a_total_stays_right_when_people_have_changed_its_items() {
    let mut scene = Scene::new(TOTALS);
    let run = scene.run(&["insert into items values (4, 1, 7), (5, 2, 1), (6, 1, 3)"]);
    scene.app.run("insert into items values (9, 2, 100)");
    scene.app.run(
        "alter table items disable trigger keep_total;
         update items set note = 'keep this' where id = 4;
         alter table items enable trigger keep_total",
    );

    scene.undo(&run);

    assert_eq!(
        scene.app.rows("select id from items order by id"),
        ["1", "2", "3", "4", "9"]
    );
    assert_eq!(scene.app.rows(WRONG_TOTALS), [""; 0]);
}

#[test]
fn a_row_that_a_trigger_creates_again_gets_its_old_values() {
    Scene::new(
        "create table users (id int primary key);
         create table profiles (id int primary key references users on delete cascade, bio text);
         create function add_profile() returns trigger language plpgsql as
            'begin insert into profiles values (new.id); return null; end';
         create trigger add_profile after insert on users for each row execute function add_profile();
         insert into users values (1), (2);
         update profiles set bio = 'Written by hand'",
    )
    .assert_round_trip(&["delete from users where id > 0"]);
}

#[test]
fn a_trigger_that_would_delete_a_persons_rows_keeps_the_row() {
    let mut scene = Scene::new(
        "create table users (id int primary key);
         create table posts (id int primary key, author int);
         create function drop_posts() returns trigger language plpgsql as
            'begin delete from posts where author = old.id; return null; end';
         create trigger drop_posts after delete on users for each row execute function drop_posts()",
    );
    let run = scene.run(&["insert into users values (1), (2)"]);
    scene.app.run("insert into posts values (1, 1)");

    assert_eq!(scene.skips(&run), [r#"public.users {"id":1} CASCADE"#]);
}

#[test]
fn a_trigger_that_swallows_the_write_is_not_reported_as_a_restore() {
    let mut scene = Scene::new(
        "create table notes (id int primary key, locked boolean);
         create function keep() returns trigger language plpgsql as
            'begin if old.locked then return null; end if; return old; end';
         create trigger keep before delete on notes for each row execute function keep()",
    );
    let run = scene.run(&["insert into notes values (1, true), (2, false)"]);

    assert_eq!(scene.skips(&run), [r#"public.notes {"id":1} CONSTRAINT"#]);
}

const AUDITED: &str = "
create table leads (id int primary key, state text);
create table audit (state text);
create function audit() returns trigger language plpgsql security definer as
    'begin insert into audit values (new.state); return null; end';
create trigger audit after update on leads for each row execute function audit();
insert into leads values (1, 'new');
";

#[test]
fn an_audit_trigger_runs_for_the_undo_and_not_for_its_preview() {
    let mut scene = Scene::of(Stack::serving(AUDITED, "--write leads"));
    let run = scene.run(&["update leads set state = 'won'"]);

    scene.preview(&run);
    scene.undo(&run);

    assert_eq!(scene.app.rows("select state from audit"), ["won", "new"]);
}

#[test]
fn a_connection_with_temporary_objects_cannot_start_an_undo() {
    let mut scene = Scene::of(Stack::serving(AUDITED, "--write leads"));
    let run = scene.run(&["update leads set state = 'won'"]);
    let scope = json!({ "kind": "RUN", "id": run["runId"] });
    let preview = format!("select basalt.preview_revert('{scope}', 0, 10)");
    assert_eq!(scene.direct.json(&preview)["rows"], 1);

    scene.direct.run("create temp table audit (state text)");

    assert_eq!(scene.direct.fails(&preview).sql_state, "BS007");
}

#[test]
fn a_triggers_own_error_text_does_not_reach_the_agent() {
    let mut scene = Scene::new(STAMPED);
    let run = scene.run(&[
        "update tasks set state = 'second'",
        "insert into tasks values (2)",
    ]);
    scene.app.run(
        "create or replace function stamp() returns trigger language plpgsql as
            $$ begin raise exception 'secret-value'; end $$",
    );

    let preview = scene.preview(&run).to_string();

    assert!(
        preview.contains(r#""sqlState":"P0001""#) && !preview.contains("secret-value"),
        "{preview}"
    );
}

#[test]
fn movements_that_a_trigger_appends_are_reversed_once() {
    let mut scene = Scene::new(
        "create table sales (id int primary key, amount int);
         create table movements (id serial primary key, amount int);
         create function book() returns trigger language plpgsql as
            'begin insert into movements (amount) values (coalesce(new.amount, -old.amount)); return null; end';
         create trigger book after insert or delete on sales for each row execute function book()",
    );
    let run = scene.run(&["insert into sales values (1, 7)"]);

    scene.undo(&run);

    assert_eq!(
        scene.app.rows("select amount from movements order by id"),
        ["7", "-7"]
    );
}

#[test]
fn a_total_is_not_restored_without_its_items() {
    let mut scene = Scene::new(TOTALS);
    let run = scene.run(&[
        "insert into items values (4, 1, 7)",
        "update orders set state = 'paid' where id = 2",
    ]);

    scene.undo(&super::with(&run, json!({ "tables": ["public.orders"] })));

    assert_eq!(
        scene
            .app
            .rows("select state, total from orders order by id"),
        ["open|37", "open|5"]
    );
}
