//! The application's migrations between a run and its undo.

use super::{Scene, WRITE_ALL};
use crate::harness::{Database, Postgres, Sql, Stack, pg_command, run, scratch_dir};

const PEOPLE: &str = "
create table people (id int primary key, gap int, first varchar(9), last text, age int);
create table spare (id int primary key);
alter table people drop column gap;
insert into people values (1, 'Ann', 'Ash', 30), (2, 'Bo', 'Bay', 40);
";
const ROWS: &str = "select * from people order by id";

/// One update, one delete and one insert, beside a row that no migration touches.
fn after_migration(migration: &str) -> (Scene, serde_json::Value) {
    let mut scene = Scene::new(PEOPLE);
    let run = scene.run(&[
        "update people set first = 'Ash' where id = 1",
        "delete from people where id = 2",
        "insert into people values (3, 'Cy', 'Cox', 50)",
        "insert into spare values (1)",
    ]);
    scene.app.run(migration);
    (scene, run)
}

#[test]
fn an_added_column_keeps_its_value_or_gets_its_default() {
    let (mut scene, run) = after_migration(
        "alter table people add tier text not null default 'basic';
         update people set tier = 'gold' where id = 1",
    );
    scene.undo(&run);
    assert_eq!(
        scene.app.rows(ROWS),
        ["1|Ann|Ash|30|gold", "2|Bo|Bay|40|basic"]
    );
}

#[test]
fn a_row_is_not_deleted_once_a_person_has_filled_in_an_added_column() {
    let (mut scene, run) = after_migration(
        "alter table people add note text; update people set note = 'x' where id = 3",
    );
    assert_eq!(
        scene.skips(&run),
        [r#"public.people {"id":3} CHANGED_AFTER"#]
    );
}

#[test]
fn a_dropped_column_is_left_out() {
    let (mut scene, run) = after_migration("alter table people drop column last");
    scene.undo(&run);
    assert_eq!(scene.app.rows(ROWS), ["1|Ann|30", "2|Bo|40"]);
}

#[test]
fn values_follow_renamed_columns_and_tables() {
    let (mut scene, run) = after_migration(
        "alter table people rename first to swap; alter table people rename last to first;
         alter table people rename swap to last; alter table people rename to folk",
    );
    scene.undo(&run);
    assert_eq!(
        scene.app.rows("select last, first from folk order by id"),
        ["Ann|Ash", "Bo|Bay"]
    );
}

#[test]
fn values_follow_a_renamed_type() {
    let mut scene = Scene::new(
        "create type mood as enum ('glad', 'sad');
         create table diary (mood mood primary key, next mood);
         insert into diary values ('glad', 'sad'), ('sad', null)",
    );
    let before = scene.snapshot();
    let run = scene.run(&[
        "update diary set next = 'glad'",
        "delete from diary where mood = 'sad'",
    ]);
    scene.app.run("alter type mood rename to feeling");

    let undone = scene.undo(&run);
    assert_eq!(scene.snapshot(), before);

    scene.app.run("alter table diary add note text");
    let redone = scene.undo(&serde_json::json!({ "changeId": undone["changeId"] }));
    assert_eq!(redone["rows"], 2);
}

#[test]
fn a_key_that_no_longer_fits_its_type_does_not_stop_other_tables() {
    for write in ["update diary set note = 'x'", "delete from diary"] {
        let mut scene = Scene::new(&format!(
            "{PEOPLE} create type mood as enum ('glad');
             create table diary (mood mood primary key, note text);
             insert into diary values ('glad')"
        ));
        let run = scene.run(&[write, "insert into spare values (1)"]);
        scene
            .app
            .run("alter type mood rename value 'glad' to 'happy'");

        assert_eq!(
            scene.skips(&run),
            [r#"public.diary {"mood":"glad"} CONSTRAINT"#]
        );
        assert_eq!(scene.undo(&run)["rows"], 1);
    }
}

#[test]
fn a_new_column_with_an_old_name_gets_no_old_values() {
    let (mut scene, run) =
        after_migration("alter table people drop column first; alter table people add first text");
    assert_eq!(
        scene.skips(&run),
        [r#"public.people {"id":1} SCHEMA_CHANGED"#]
    );
    scene.undo(&run);
    assert_eq!(scene.app.rows("select first from people"), ["NULL", "NULL"]);
}

#[test]
fn a_retyped_column_or_a_dropped_table_skips_the_rows_that_need_it() {
    for (migration, skipped) in [
        ("alter table people alter age type bigint using age * 12", 2),
        ("alter table people alter last type varchar(3)", 2),
        ("alter table people drop constraint people_pkey", 3),
        ("drop table people", 3),
    ] {
        let (mut scene, run) = after_migration(migration);
        let skips = scene.skips(&run);
        assert_eq!(skips.len(), skipped, "{skips:?}");
        assert!(
            skips.iter().all(|skip| skip.ends_with("SCHEMA_CHANGED")),
            "{skips:?}"
        );
        assert_eq!(scene.undo(&run)["rows"], 4 - skipped);
    }
}

#[test]
fn a_string_column_that_was_given_more_room_is_restored() {
    for wider in ["varchar(10)", "varchar", "text"] {
        let (mut scene, run) =
            after_migration(&format!("alter table people alter first type {wider}"));
        scene.undo(&run);
        assert_eq!(scene.app.rows(ROWS), ["1|Ann|Ash|30", "2|Bo|Bay|40"]);
    }
}

#[test]
fn a_run_that_spans_a_migration_is_undone_whole() {
    let mut scene = Scene::new(PEOPLE);
    let run = scene.run(&["update people set age = 31 where id = 1"]);
    scene.app.run("alter table people add note text");
    scene.write(&run, "update people set age = 32, note = 'x' where id = 1");

    scene.undo(&run);

    assert_eq!(
        scene.app.value("select age, note from people where id = 1"),
        "30|NULL"
    );
}

#[test]
fn undo_works_after_a_dump_is_restored_to_a_new_cluster() {
    let (old, new) = (Postgres::private(), Postgres::private());
    let mut stack = Stack::on(&old, PEOPLE);
    let relay = crate::harness::Relay::to(old.port);
    stack.database.port = relay.port;
    stack.init(WRITE_ALL);
    stack.serve();
    let mut scene = Scene::of(stack);
    let before = scene.snapshot();
    let work = scene.run(&[
        "update people set age = 0",
        "delete from people where id = 2",
    ]);

    // Other objects first, so that the restored tables get other OIDs.
    Database::on(&new, PEOPLE);
    let dump = scratch_dir().join("dump.sql");
    let (from, to) = (old.superuser_url("postgres"), new.superuser_url("postgres"));
    run(pg_command("pg_dumpall")
        .env("PGPASSWORD", Postgres::SUPERUSER_PASSWORD)
        .args(["--dbname", &from, "--file"])
        .arg(&dump))
    .ok();
    run(pg_command("psql")
        .env("PGPASSWORD", Postgres::SUPERUSER_PASSWORD)
        .args([&to, "--quiet", "--file"])
        .arg(&dump))
    .ok();
    relay.redirect(new.port);
    drop(old);
    scene.app = crate::harness::connect(&scene.stack.database.admin_url());
    scene.direct = scene.stack.direct();

    scene.undo(&work);

    assert_eq!(scene.snapshot(), before);
}
