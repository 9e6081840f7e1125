//! Keys, foreign keys and unique columns: the order and the identity of restored rows.

use super::{Scene, cause, items};
use crate::harness::Sql;

pub const PETS: &str = "
create table owners (id int primary key, name text unique);
create table pets (
    id int primary key,
    owner_id int not null references owners on delete cascade on update cascade,
    name text
);
create table tags (id int primary key, owner_id int references owners on delete set null on update cascade);
insert into owners values (1, 'Ada'), (2, 'Ben'), (3, 'Cy');
insert into pets values (1, 1, 'Rex'), (2, 1, 'Tom'), (3, 2, 'Kit');
insert into tags values (1, 1);
";

#[test]
fn cascaded_and_nulled_rows_return_with_their_owner() {
    let mut scene = Scene::new(PETS);
    scene.assert_round_trip(&["delete from owners where id = 1"]);

    let run = scene.run(&["delete from owners where id = 1"]);
    let preview = scene.preview(&run);
    let lines: Vec<_> = items(&preview)
        .iter()
        .map(|line| format!("{} {} {}", line["op"], line["table"], line["cascaded"]))
        .collect();
    assert_eq!(
        lines,
        [
            r#""INSERT" "public.owners" false"#,
            r#""INSERT" "public.pets" true"#,
            r#""INSERT" "public.pets" true"#,
            r#""UPDATE" "public.tags" true"#,
        ]
    );
}

#[test]
fn inserted_parents_go_after_their_children_have_moved_back() {
    Scene::new(PETS).assert_round_trip(&[
        "insert into owners values (9, 'New')",
        "insert into pets values (9, 9, 'Pup')",
        "update pets set owner_id = 9 where id = 3",
        "update tags set owner_id = 9",
    ]);
}

#[test]
fn a_self_referencing_tree_returns() {
    Scene::new(
        "create table nodes (id int primary key, parent int references nodes on delete cascade);
         insert into nodes values (9, null), (5, 9), (7, 9), (1, 5), (2, 5), (3, 1)",
    )
    .assert_round_trip(&["delete from nodes where id = 9"]);
}

#[test]
fn a_foreign_key_cycle_returns() {
    Scene::new(
        "create table teams (id int primary key, captain int not null);
         create table players (id int primary key, team int not null references teams on delete cascade);
         insert into teams values (1, 10);
         insert into players values (10, 1), (11, 1);
         alter table teams add foreign key (captain) references players on delete cascade",
    )
    .assert_round_trip(&["delete from teams where id = 1"]);
}

#[test]
fn unique_values_that_were_swapped_shifted_or_reused_return() {
    let mut scene = Scene::new(PETS);
    scene.assert_round_trip(&[
        "update owners set name = 'spare' where id = 1",
        "update owners set name = 'Ada' where id = 2",
        "update owners set name = 'Ben' where id = 1",
    ]);
    scene.assert_round_trip(&[
        "update owners set name = 'Dee' where id = 2",
        "update owners set name = 'Ben' where id = 3",
        "update owners set name = 'Cy' where id = 1",
    ]);
    scene.assert_round_trip(&[
        "delete from owners where id = 2",
        "insert into owners values (4, 'Ben')",
        "update pets set owner_id = 4 where id = 1",
    ]);
}

#[test]
fn a_row_that_came_and_went_needs_no_undo() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&[
        "insert into owners values (9, 'New')",
        "delete from owners where id = 9",
    ]);

    assert_eq!(
        cause(&scene.mcp.fails("preview_revert", run)),
        "NOTHING_TO_REVERT/READS_ONLY"
    );
}

#[test]
fn a_key_that_was_deleted_and_inserted_again_gets_its_first_row() {
    Scene::new(PETS).assert_round_trip(&[
        "delete from owners where id = 1",
        "insert into owners values (1, 'Other')",
    ]);
}

#[test]
fn changed_keys_return() {
    let mut scene = Scene::new(PETS);
    scene.assert_round_trip(&[
        "update owners set id = 10 where id = 1",
        "update owners set id = 20 where id = 10",
    ]);
    scene.assert_round_trip(&[
        "update owners set id = 10 where id = 1",
        "insert into owners values (1, 'Heir')",
    ]);
    scene.assert_round_trip(&[
        "update owners set id = 10 where id = 1",
        "update owners set id = 1 where id = 2",
        "update owners set id = 2 where id = 10",
    ]);
}

#[test]
fn a_rekeyed_row_that_a_person_edited_is_not_duplicated() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["update pets set id = id + 10 where id < 3"]);
    scene.app.run("update pets set name = 'Max' where id = 11");

    scene.undo(&run);

    assert_eq!(
        scene.app.rows("select id, name from pets order by id"),
        ["2|Tom", "3|Kit", "11|Max"]
    );
}

#[test]
fn keys_shifted_under_a_deferred_constraint_return() {
    Scene::new(
        "create table seats (place int primary key deferrable, guest text);
         insert into seats values (1, 'a'), (2, 'b'), (3, 'c')",
    )
    .assert_round_trip(&["update seats set place = place + 1"]);
}

#[test]
fn composite_keys_and_rows_moved_between_partitions_return() {
    let mut scene = Scene::new(
        "create table stock (region text, sku text, count int, primary key (sku, region))
            partition by list (region);
         create table stock_eu partition of stock for values in ('eu');
         create table stock_us (count int, sku text not null, region text not null);
         alter table stock attach partition stock_us for values in ('us');
         insert into stock values ('eu', 'a,b', 1), ('eu', 'c', 2), ('us', 'd', 3)",
    );
    scene.assert_round_trip(&["update stock set count = 0"]);
    scene.assert_round_trip(&["update stock set region = 'us' where sku = 'a,b'"]);

    let run = scene.run(&["update stock set region = 'us' where region = 'eu'"]);
    scene.app.run("update stock set count = 9 where sku = 'c'");
    scene.undo(&run);
    assert_eq!(
        scene.app.rows("select * from stock order by sku"),
        ["eu|a,b|1", "us|c|9", "us|d|3"]
    );
}

#[test]
fn rows_of_an_inheriting_table_return_to_that_table() {
    Scene::new(
        "create table animals (id int primary key, name text);
         create table birds (wings int, primary key (id)) inherits (animals);
         insert into animals values (1, 'cat');
         insert into birds values (1, 'crow', 2)",
    )
    .assert_round_trip(&[
        "update animals set name = name || '!'",
        "delete from birds where id = 1",
    ]);
}

#[test]
fn tables_and_columns_with_awkward_names_return() {
    Scene::new(
        r#"create table "Pets" ("Id" int primary key, "na""me %s" text, line text, target text);
           create table pets ("Id" int primary key, t text);
           create table "a.b" ("select" text primary key, "$1" int);
           insert into "Pets" values (1, 'Rex', 'x', 'y');
           insert into pets values (1, 'other');
           insert into "a.b" values ('it''s', 1)"#,
    )
    .assert_round_trip(&[
        r#"update "Pets" set "na""me %s" = 'Max', line = null"#,
        r#"delete from "a.b" where "$1" = 1"#,
    ]);
}

#[test]
fn keys_with_a_collation_or_a_domain_find_their_rows() {
    Scene::new(
        r#"create type mood as enum ('glad', 'sad');
           create domain feeling as mood;
           create table words (word text collate "POSIX" primary key, uses int);
           create table moods (id feeling primary key, uses int);
           create table diary (day char(3) primary key, mood feeling unique);
           insert into words values ('a', 1);
           insert into moods values ('glad', 1);
           insert into diary values ('mo', 'sad')"#,
    )
    .assert_round_trip(&[
        "update words set uses = 2",
        "update moods set uses = 2",
        "update diary set mood = 'glad'",
    ]);
}

#[test]
fn text_keys_are_looked_up_by_their_index() {
    let mut scene = Scene::new(
        "create table words (word text primary key, uses int);
         insert into words select n::text, n from generate_series(1, 1000) n",
    );
    let run = scene.run(&["update words set uses = 0 where uses = 500"]);
    let scope = serde_json::json!({ "kind": "RUN", "id": run["runId"] });

    scene.direct.run(&format!(
        "begin; select basalt.preview_revert('{scope}', 0, 10)"
    ));

    let read = scene.direct.value(
        "select seq_tup_read + idx_tup_fetch from pg_stat_xact_user_tables where relname = 'words'",
    );
    assert!(read.parse::<u32>().expect("a count") < 10, "{read} rows");
}
