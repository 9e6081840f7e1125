//! People win: a row that someone else changed is kept, with the reason.

use serde_json::json;

use super::shapes::PETS;
use super::{Scene, cause, items};
use crate::harness::{Sql, wait_until};

#[test]
fn an_edited_or_deleted_row_is_kept_and_the_rest_return() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["update pets set name = 'Pet'"]);
    scene
        .app
        .run("update pets set owner_id = 3 where id = 1; delete from pets where id = 2");

    assert_eq!(
        scene.skips(&run),
        [
            r#"public.pets {"id":1} CHANGED_AFTER"#,
            r#"public.pets {"id":2} ROW_GONE"#
        ]
    );
    let preview = scene.preview(&run);
    let edited = items(&preview)
        .iter()
        .find(|line| line["key"]["id"] == 1)
        .expect("its line");
    assert_eq!(edited["changedColumns"], json!(["owner_id"]));

    let done = scene.undo(&run);
    assert_eq!((&done["rows"], &done["skipped"]), (&json!(1), &json!(2)));
    assert_eq!(
        scene.app.rows("select * from pets order by id"),
        ["1|3|Pet", "3|2|Kit"]
    );
}

#[test]
fn a_reused_key_keeps_its_new_row_and_gets_none_of_the_old_children() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["delete from owners where id < 3"]);
    scene.app.run("insert into owners values (1, 'Stranger')");

    assert_eq!(
        scene.skips(&run),
        [
            r#"public.owners {"id":1} KEY_TAKEN"#,
            r#"public.pets {"id":1} CASCADE"#,
            r#"public.pets {"id":2} CASCADE"#,
            r#"public.tags {"id":1} CASCADE"#,
        ]
    );
    scene.undo(&run);
    assert_eq!(
        scene.app.rows("select name from owners order by id"),
        ["Stranger", "Ben", "Cy"]
    );
    assert_eq!(scene.app.rows("select name from pets"), ["Kit"]);
}

#[test]
fn a_parent_stays_while_a_persons_child_needs_it() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&[
        "insert into owners values (6, 'F'), (7, 'G'), (8, 'H'), (9, 'I')",
        "insert into pets values (8, 8, 'Pup')",
    ]);
    scene.app.run(
        "insert into pets values (60, 6, 'Mine'); insert into tags values (70, 7);
         update pets set name = 'Renamed' where id = 8",
    );

    assert_eq!(
        scene.skips(&run),
        [
            r#"public.owners {"id":6} CASCADE"#,
            r#"public.owners {"id":7} CASCADE"#,
            r#"public.owners {"id":8} CASCADE"#,
            r#"public.pets {"id":8} CHANGED_AFTER"#,
        ]
    );
    scene.undo(&run);
    assert_eq!(
        scene
            .app
            .rows("select id from owners where id > 5 order by 1"),
        ["6", "7", "8"]
    );
    assert_eq!(
        scene.app.value("select owner_id from tags where id = 70"),
        "7"
    );
}

#[test]
fn a_parent_stays_when_its_child_cannot_move_back() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&[
        "insert into owners values (9, 'New')",
        "update pets set owner_id = 9 where id = 3",
        "update owners set name = 'Di' where id = 3",
    ]);
    scene.app.run("alter table pets add check (owner_id <> 2)");

    scene.undo(&run);

    assert_eq!(
        scene.app.value("select owner_id from pets where id = 3"),
        "9"
    );
    assert_eq!(
        scene.app.value("select name from owners where id = 3"),
        "Cy"
    );
}

#[test]
fn a_key_stays_while_changing_it_back_would_drag_a_persons_row_along() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["update owners set id = id + 10 where id > 1"]);
    scene.app.run("insert into pets values (50, 13, 'Mine')");

    assert_eq!(scene.skips(&run), [r#"public.owners {"id":13} CASCADE"#]);
}

#[test]
fn a_broken_constraint_skips_only_its_row_and_gives_only_the_sqlstate() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&[
        "update owners set name = name || '!' where id <> 2",
        "delete from pets where id = 3",
    ]);
    scene
        .app
        .run("insert into owners values (4, 'Ada'); delete from owners where id = 2");

    let preview = scene.preview(&run);
    let mut states: Vec<_> = items(&preview)
        .iter()
        .filter(|line| line["conflict"] == "CONSTRAINT")
        .map(|line| format!("{} {}", line["table"], line["sqlState"]))
        .collect();
    states.sort();
    assert_eq!(
        states,
        [r#""public.owners" "23505""#, r#""public.pets" "23503""#]
    );

    scene.undo(&run);
    assert_eq!(
        scene.app.rows("select name from owners order by id"),
        ["Ada!", "Cy", "Ada"]
    );
}

#[test]
fn a_deferred_constraint_is_met_in_the_preview_not_at_commit() {
    let mut scene = Scene::new(
        "create table slots (id int primary key, place int unique deferrable initially deferred);
         insert into slots values (1, 1), (2, 2)",
    );
    let run = scene.run(&["update slots set place = place + 10"]);
    scene.app.run("insert into slots values (3, 1)");

    assert_eq!(scene.skips(&run), [r#"public.slots {"id":1} CONSTRAINT"#]);
    scene.undo(&run);
    assert_eq!(
        scene.app.rows("select place from slots order by id"),
        ["11", "2", "1"]
    );
}

#[test]
fn an_edit_between_two_writes_of_the_agent_survives() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["update pets set owner_id = 3 where id = 1"]);
    scene.app.run("update pets set name = 'Max' where id = 1");
    scene.write(&run, "update pets set owner_id = 2 where id = 1");

    assert_eq!(
        items(&scene.preview(&run))[0]["changedColumns"],
        json!(["name"])
    );
    scene.undo(&run);

    assert_eq!(
        scene.app.value("select * from pets where id = 1"),
        "1|3|Max"
    );
}

#[test]
fn with_every_row_changed_there_is_nothing_to_revert() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["update pets set name = 'Pet'"]);
    scene.app.run("update pets set name = 'Mine'");

    let error = scene.mcp.fails(
        "request_revert",
        super::with(&run, json!({ "intent": "Oops" })),
    );

    assert_eq!(cause(&error), "NOTHING_TO_REVERT/ALL_CHANGED_BY_PEOPLE");
    assert!(error["personMessage"].is_string());
}

#[test]
fn an_edit_that_commits_while_the_undo_waits_for_the_row_wins() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["update pets set name = 'Pet'"]);
    let id = scene.request(&run);
    scene.sign(&id);
    let mut person = scene.stack.admin();
    person.run("begin; update pets set name = 'Mine' where id = 2");

    let call = scene.mcp.begin("request_revert", json!({ "revertId": id }));
    let backend = person.value("select pg_backend_pid()");
    let waiting = format!("select from pg_locks where {backend} = any (pg_blocking_pids(pid))");
    wait_until("the undo to wait for the row", || {
        !scene.app.rows(&waiting).is_empty()
    });
    person.run("commit");

    let error = scene
        .mcp
        .finish(call)
        .expect_err("the signed rows have changed");
    assert_eq!(cause(&error), "REVERT_INVALID/ROWS_CHANGED");
    assert_eq!(
        scene.app.rows("select name from pets order by id"),
        ["Pet", "Mine", "Pet"]
    );
}

#[test]
fn a_policy_that_is_forced_on_the_guards_owner_keeps_only_its_tables_rows() {
    for (policy, sql_state) in [
        ("false", "42501"),
        ("tenant = current_setting('app.tenant')", "42704"),
    ] {
        let mut scene = Scene::new(
            "create table cases (id int primary key, tenant text, note text);
             create table spare (id int primary key);
             insert into cases values (1, 'a')",
        );
        let run = scene.run(&[
            "update cases set note = 'x'",
            "insert into spare values (1)",
        ]);
        scene.app.run(&format!(
            "alter table cases enable row level security, force row level security;
             create policy tenants on cases using ({policy})"
        ));

        let preview = scene.preview(&run);

        let line = &super::items(&preview)[0];
        assert_eq!(
            [&line["conflict"], &line["sqlState"]],
            ["CONSTRAINT", sql_state]
        );
        assert_eq!(scene.undo(&run)["rows"], 1);
    }
}
