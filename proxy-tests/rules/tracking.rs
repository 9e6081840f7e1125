//! Which reads count as having seen a row: only those make a later write stale.

use super::{PETS, PETS_GRANTS};
use crate::harness::*;

/// Whether, after `read` and a person's `edit`, the same edit by the agent is refused as stale.
fn is_stale_after(stack: &Stack, read: &str, edit: &str) -> bool {
    let mut wire = stack.wire();
    wire.run(read);
    stack.admin().run(edit);
    match wire
        .simple_query(&format!("/* intent: test */ {edit}"))
        .map_err(Failure::from)
    {
        Ok(_) => false,
        Err(failure) => {
            assert_eq!(failure.sql_state, "BS004", "{read}: {failure:?}");
            true
        }
    }
}

const EDIT: &str = "update pets set age = age where id = 1";

#[test]
fn rows_are_tracked_through_joins_subqueries_and_cursors() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    for read in [
        "select name from pets",
        "table only (pets)",
        "select 1 from public.pets as \"P\" (a, b)",
        "select name is distinct from 'x' as from from pets",
        "select distinct on (owner_id) name from pets order by owner_id, id",
        "select name, count(*) over () from pets",
        "select *, (select count(*) from owners o where o.id = p.owner_id), (select max(id) from owners) from pets p",
        "select name, (select string_agg(value, ',') from jsonb_each_text(doc)) from pets",
        "select * from owners left join pets using (id)",
        "select * from (select name from pets limit 9) s",
        "select s.*, 1 from (select * from pets) s",
        "select name from (select * from (table pets) a) b order by 1",
        "with p as (select * from pets) select * from p join breeds b on b.id = p.id",
        "with p as materialized (select id, name from pets) select name, (select count(*) from p) from p",
        "with p as (table pets) select a.id, b.* from p a, p b where a.id = 3",
        "select o.name, p.name from owners o, lateral (select name from pets where owner_id = o.id) p",
        "begin; declare c cursor for select name from pets order by id; fetch 1 from c; commit",
    ] {
        assert!(is_stale_after(&stack, read, EDIT), "{read}");
    }
}

#[test]
fn rows_seen_only_in_bulk_count_as_unread() {
    let schema = format!("{PETS} create view pet_names as select name from pets;");
    let stack = Stack::serving(&schema, &format!("{PETS_GRANTS},pet_names"));
    for read in [
        "select name from pets where id = 2",
        "select count(*) from pets",
        "select id, name from pets group by id",
        "select distinct name from pets",
        "select name from pets union all select name from owners",
        "select name from pet_names",
        "select name from owners where id in (select owner_id from pets)",
        "with pets as (select 1 as id) select * from pets",
    ] {
        assert!(!is_stale_after(&stack, read, EDIT), "{read}");
    }
}

#[test]
fn keys_of_any_type_are_tracked_under_any_settings() {
    let schema = "
        create table events (at timestamptz, weight float8, \"A \"\"b\"\"\" char(3), note text, primary key (weight, at, \"A \"\"b\"\"\"));
        insert into events values ('2030-01-02 03:04:05.678+00', 0.1::float8 + 0.2::float8, 'x', '');
        create table parts (id int primary key, note text) partition by range (id);
        create table parts_low partition of parts for values from (0) to (10);
        insert into parts values (1, '');
        create schema shop;
        create table shop.parts (code text primary key, note text);
        insert into shop.parts values ('a', '');";
    let stack = Stack::serving(schema, "--write events,parts,shop.parts");
    let odd = "set TimeZone = 'Asia/Tokyo'; set DateStyle = German; set extra_float_digits = -5";
    assert!(is_stale_after(
        &stack,
        &format!("{odd}; select note from events"),
        "update events set note = note"
    ));
    assert!(is_stale_after(
        &stack,
        "select note from parts",
        "update public.parts set note = note"
    ));
    assert!(is_stale_after(
        &stack,
        "select 1 from public.parts, shop.parts",
        "update shop.parts set note = note"
    ));

    let in_shop = "set search_path = shop, public; select note from parts";
    assert!(is_stale_after(
        &stack,
        in_shop,
        "update shop.parts set note = note"
    ));
    assert!(!is_stale_after(
        &stack,
        in_shop,
        "update public.parts set note = note"
    ));
}

#[test]
fn a_row_read_through_its_parent_is_tracked_in_its_own_table() {
    let schema = "
        create table animals (id int primary key, name text);
        create table dogs (primary key (id)) inherits (animals);
        insert into animals values (1, 'Tom');
        insert into dogs values (1, 'Rex');";
    let stack = Stack::serving(schema, "--write animals");
    let edit_dog = "update animals set name = name where name = 'Rex'";
    assert!(is_stale_after(&stack, "select name from animals", edit_dog));
    assert!(!is_stale_after(
        &stack,
        "select name from only animals",
        edit_dog
    ));

    // The two rows share a key, and neither makes the other look changed.
    stack
        .wire()
        .run("select name from animals; /* intent: test */ update animals set name = name");
}

#[test]
fn each_table_behind_a_parent_is_tracked_by_its_own_key() {
    let schema = "
        create table animals (id int, tag int, name text);
        create table dogs (primary key (id)) inherits (animals);
        create table puppies (primary key (tag, id)) inherits (dogs);
        create table cats (primary key (tag)) inherits (animals);
        insert into dogs values (1, 2, 'Rex');
        insert into puppies values (1, 2, 'Bit');
        insert into cats values (1, 2, 'Tom');
        insert into cats values (2, 1, 'Kit');";
    let stack = Stack::serving(schema, "--write dogs,puppies,cats --read animals");
    for table in ["dogs", "puppies", "cats"] {
        let edit = format!("update only {table} set name = name where id = 1");
        let read = "select name from (table animals) a";
        assert!(is_stale_after(&stack, read, &edit), "{table}");
    }

    // Tom's id is Kit's key.
    let edit_kit = "update cats set name = name where name = 'Kit'";
    let read_tom = "select name from animals where name = 'Tom'";
    assert!(!is_stale_after(&stack, read_tom, edit_kit));
}

#[test]
fn a_table_is_tracked_when_the_agent_can_change_it_only_through_another() {
    let schema = format!(
        "{PETS} create view young as select * from pets where age < 5;
         create table animals (id int primary key, name text);
         create table dogs (primary key (id)) inherits (animals);
         insert into dogs values (1, 'Rex');"
    );
    let stack = Stack::serving(&schema, "--write young,animals --read pets,dogs");
    for (read, edit) in [
        ("select name from pets", "update young set age = age"),
        ("select name from dogs", "update animals set name = name"),
    ] {
        assert!(is_stale_after(&stack, read, edit), "{read}");
    }
}
