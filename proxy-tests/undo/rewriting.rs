//! BEFORE triggers that put values of their own into a row that the undo writes.

use serde_json::json;

use super::{Scene, WRITE_ALL};
use crate::harness::Sql;

fn users(when: &str, body: &str) -> Scene {
    Scene::new(&format!(
        "create table users (id int primary key, name text, word text, joined timestamptz, version int, updated_by text, conversion int default 0);
         insert into users values (1, 'Ada', 'a', '2020-01-01', 1, 'app'), (2, 'Ben', 'b', '2021-01-01', 1, 'app');
         create table spare (id int primary key);
         create function rewrite() returns trigger language plpgsql as $$ begin {body}; return new; end $$;
         create trigger rewrite before {when} on users for each row execute function rewrite()"
    ))
}

#[test]
fn a_trigger_on_one_column_fires_only_when_that_column_returns() {
    let mut scene = users("update of word", "new.word := md5(new.word)");
    scene.assert_round_trip(&["update users set name = 'Cy'"]);

    let run = scene.run(&[
        "update users set name = 'Cy' where id = 1",
        "update users set word = 'x' where id = 2",
    ]);
    assert_eq!(scene.skips(&run), [r#"public.users {"id":2} CONSTRAINT"#]);
}

#[test]
fn what_a_trigger_fills_in_on_insert_gets_its_old_value() {
    users("insert", "new.joined := now(); new.word := 'fresh'")
        .assert_round_trip(&["delete from users where id > 0"]);
}

#[test]
fn the_same_holds_in_batches() {
    let mut scene = users("insert", "new.word := 'fresh'");
    scene
        .app
        .run("insert into users select generate_series(3, 1100); update users set word = id::text");
    let before = scene.snapshot();
    let run = scene.run(&[
        "update users set name = 'x' where id > 5",
        "delete from users where id <= 5",
    ]);
    let id = scene.request(&run);
    scene.sign(&id);

    let batch = scene.mcp.call(
        "apply_revert_batch",
        json!({ "revertId": id, "lines": [1, 2] }),
    );

    assert_eq!(batch["status"], "APPLIED");
    assert_eq!(scene.snapshot(), before);
}

#[test]
fn a_row_that_a_trigger_would_spoil_is_kept() {
    for (when, body, write) in [
        (
            "insert or update",
            "new.word := md5(new.word)",
            "delete from users where id = 1",
        ),
        (
            "update",
            "new.conversion := old.conversion + 1",
            "update users set name = 'Cy' where id = 1",
        ),
        (
            "insert",
            "new.id := new.id + 100",
            "delete from users where id = 1",
        ),
        (
            "update",
            "if old.name = 'closed' then new.name := old.name; end if",
            "update users set name = 'closed' where id = 1",
        ),
    ] {
        let mut scene = users(when, body);
        let run = scene.run(&[write, "insert into spare values (1)"]);
        assert_eq!(
            scene.skips(&run),
            [r#"public.users {"id":1} CONSTRAINT"#],
            "{body}"
        );
    }
}

#[test]
fn stamps_and_volatile_columns_may_differ() {
    let mut scene = users(
        "insert or update",
        "new.version := coalesce(old.version, 0) + 1; new.updated_by := current_user; new.word := random()",
    );
    scene
        .stack
        .init(&format!("{WRITE_ALL} --volatile users.word"));
    let run = scene.run(&[
        "update users set name = 'Cy' where id = 1",
        "delete from users where id = 2",
    ]);

    assert_eq!(scene.undo(&run)["skipped"], 0);

    assert_eq!(
        scene.app.rows("select name from users order by id"),
        ["Ada", "Ben"]
    );
}
