//! Real schemas, and migrations after `init`.

use uuid::Uuid;

use super::{Guarded, HELD, NOT_ALLOWED, TOO_MANY, apply, touch};
use crate::harness::Sql;

const PARTITIONED: &str = "
create table events (id int, zone text, note text, primary key (id, zone)) partition by list (zone);
create table events_north partition of events for values in ('north');
create table events_south (note text, junk int, zone text not null, id int not null);
alter table events_south drop column junk;
alter table events attach partition events_south for values in ('south');
create table tags (id int primary key, event int, zone text, foreign key (event, zone) references events on delete cascade);
create table loose (id int, zone text, note text, primary key (id, zone));
insert into events values (1, 'north', 'a'), (2, 'south', 'b'), (3, 'south', 'c');
insert into tags values (1, 3, 'south');
";

fn unguarded(guard: &mut Guarded) -> Vec<String> {
    let role = guard.stack.role();
    guard.admin.rows(&format!(
        "select * from basalt_guard.unguarded_tables('{role}') order by 1"
    ))
}

fn stamped(table: &str, sql: &str) -> String {
    let id = Uuid::now_v7();
    format!(
        "select basalt.stamp('{id}', '{id}', 'Why', 'UPDATE', 'x', target => '{table}'::regclass); {sql}"
    )
}

#[test]
fn partitions_old_and_new_are_recorded_as_their_table() {
    let mut guard = Guarded::new(PARTITIONED, "--write events,loose");
    guard.admin.run(
        "create table events_east partition of events for values in ('east');
         alter table events attach partition loose for values in ('west')",
    );
    guard.agent.run("update events set note = 'x' where id = 2; insert into events values (4, 'east', 'd'), (5, 'west', 'e')");
    let id = guard
        .approved("update events set zone = 'south' where id = 1; delete from events where id = 3");
    guard.agent.run(&apply(id));
    assert_eq!(
        guard.admin.rows("select basalt_guard.table_name(table_id), origin, before, after from basalt_guard.row_changes order by seq"),
        [
            "public.events|STATEMENT|{2,south,b}|{2,south,x}",
            "public.events|STATEMENT|NULL|{4,east,d}",
            "public.events|STATEMENT|NULL|{5,west,e}",
            "public.events|STATEMENT|{1,north,a}|NULL",
            "public.events|STATEMENT|NULL|{1,south,a}",
            "public.events|STATEMENT|{3,south,c}|NULL",
            "public.tags|CASCADE|{1,3,south}|NULL",
        ]
    );
    assert_eq!(unguarded(&mut guard), [""; 0]);
    assert_eq!(
        guard.refusal("insert into events select n, 'west' from generate_series(10, 59) n"),
        HELD
    );
    assert_eq!(
        guard.refusal("insert into events select n, 'west' from generate_series(10, 60) n"),
        TOO_MANY
    );
}

#[test]
fn a_row_that_moves_between_partitions_leaves_cascades_known_as_cascades() {
    let mut guard = Guarded::new(PARTITIONED, "--write events");
    let id = guard
        .hold("update events set zone = 'north' where id = 2; delete from events where id = 3");
    assert_eq!(
        guard.review(id)["headline"],
        "Delete 2 rows in public.events, insert 1 row in public.events + 1 cascaded row (public.tags 1)"
    );
}

#[test]
fn a_held_move_between_partitions_is_replayed_as_a_move() {
    let mut guard = Guarded::new(PARTITIONED, "--write events --hide events.note");
    let (change, moves) = (
        Uuid::now_v7(),
        "update events set zone = 'north' where id in (1, 2)",
    );
    let id = guard.approved(&format!(
        "select basalt.stamp('{change}', '{change}', 'Why', 'UPDATE', 'x'); {moves}"
    ));
    guard.agent.run(&apply(id));
    assert_eq!(
        guard.admin.rows("select * from events_north order by id"),
        ["1|north|a", "2|north|b"]
    );
}

#[test]
fn quoted_names_inheritance_and_extension_types_are_held_and_applied() {
    let mut guard = Guarded::new(
        r#"create schema "My schema"; create extension citext schema "My schema";
           create table "My schema"."a.b" ("Key %s" "My schema".citext primary key, t text, w text, "it's" int);
           create table "My schema".child (extra int, primary key ("Key %s")) inherits ("My schema"."a.b");
           insert into "My schema"."a.b" values ('One'); insert into "My schema".child values ('One');"#,
        r#"--write '"My schema".*' --hold-over 0"#,
    );
    let id =
        guard.approved(r#"update "My schema"."a.b" set "Key %s" = 'Two', t = '%', "it's" = 1"#);
    guard.agent.run(&apply(id));
    assert_eq!(
        guard.recorded(),
        [
            r#""My schema"."a.b"|UPDATE|STATEMENT|Two"#,
            r#""My schema".child|UPDATE|STATEMENT|Two"#
        ]
    );
    assert_eq!(
        guard
            .admin
            .rows("select distinct old_key from basalt_guard.row_changes"),
        ["{One}"]
    );
}

#[test]
fn migrations_still_work_and_the_ledger_follows_them() {
    let mut guard = Guarded::crm();
    guard.agent.run(&touch(1));
    guard.admin.run(
        "alter table leads drop column status, add column status text default 'added', alter column score type bigint;
         alter table leads rename column name to title; alter table leads rename to prospects; drop table lead_notes",
    );
    guard
        .agent
        .run("update prospects set score = 5 where id = 1");
    assert_eq!(
        guard.admin.rows("select s.columns, r.after from basalt_guard.row_changes r join basalt_guard.shapes s on s.id = shape_id order by seq"),
        [r#"{id,name,status,score}|{1,"Lead 1",NEW,1}"#, r#"{id,title,score,status}|{1,"Lead 1",5,added}"#]
    );
    let map =
        "select basalt_guard.shape_map(min(shape_id), max(shape_id)) from basalt_guard.row_changes";
    assert_eq!(guard.admin.value(map), "{1,2,NULL,NULL}");
    assert_eq!(guard.recorded(), ["public.prospects|UPDATE|STATEMENT|1"; 2]);
    guard.admin.run("drop table prospects");
    assert_eq!(guard.recorded().len(), 2);
}

#[test]
fn an_open_connection_notices_each_kind_of_migration() {
    let mut guard = Guarded::new(PARTITIONED, "--write events,loose");
    let last = "select s.columns, r.after, r.key from basalt_guard.row_changes r
                join basalt_guard.shapes s on s.id = shape_id order by seq desc limit 1";
    let write = "insert into loose (id, zone) values (1, 'x') on conflict do nothing;
                 update events set id = id where id = 2";
    for (migration, expected) in [
        ("select 1", "{id,zone,note}|{2,south,b}|{2,south}"),
        (
            "alter table events rename note to memo",
            "{id,zone,memo}|{2,south,b}|{2,south}",
        ),
        (
            "alter table events drop memo, add memo int default 1",
            "{id,zone,memo}|{2,south,1}|{2,south}",
        ),
        (
            "alter table events drop constraint events_pkey cascade, add primary key (zone, id)",
            "{id,zone,memo}|{2,south,1}|{south,2}",
        ),
    ] {
        guard.admin.run(migration);
        // The first write makes the new shape and loses it again; the next two find it missing, then there.
        guard.agent.run(&format!("begin; {write}; rollback"));
        for _ in 0..2 {
            guard.agent.run(write);
            assert_eq!(guard.admin.value(last), expected, "{migration}");
            guard
                .admin
                .run("alter table events_south set (fillfactor = 90)");
        }
        guard.agent.run(write);
    }
}

#[test]
fn a_cascade_that_was_added_after_init_is_refused_until_it_is_guarded() {
    let mut guard = Guarded::crm();
    guard.admin.run(
        "create table calls (lead_id int references leads on update cascade on delete set null, note text);
         insert into calls values (99, 'a')",
    );
    guard.agent.run("update leads set score = 1 where id = 99");
    assert_eq!(
        guard.refusal("update leads set id = 999 where id = 99"),
        NOT_ALLOWED
    );
    assert_eq!(
        guard.refusal("delete from leads where id = 99"),
        NOT_ALLOWED
    );
    assert_eq!(unguarded(&mut guard), ["calls"]);

    guard.stack.init("");
    guard.agent.run("update leads set id = 999 where id = 99");
    assert_eq!(
        guard.recorded()[1..],
        [
            "public.leads|UPDATE|STATEMENT|999",
            "public.calls|UPDATE|CASCADE|"
        ]
    );
}

#[test]
fn a_gap_made_after_init_is_found_and_no_stamped_write_passes_it() {
    let mut guard = Guarded::crm();
    let role = guard.stack.role();
    guard.admin.run(&format!(
        "grant update on plans to {role}; alter table lead_notes disable trigger user; create table old_leads () inherits (leads)"
    ));
    assert_eq!(unguarded(&mut guard), ["lead_notes", "plans", "old_leads"]);
    assert_eq!(
        guard.refusal(&stamped("plans", "update plans set name = ''")),
        NOT_ALLOWED
    );
    assert_eq!(
        guard.refusal(&stamped("lead_notes", "update lead_notes set body = ''")),
        NOT_ALLOWED
    );
    assert_eq!(guard.refusal(&stamped("leads", &touch(1))), NOT_ALLOWED);
    assert_eq!(guard.refusal("delete from leads where id = 1"), NOT_ALLOWED);

    guard
        .admin
        .run("drop table old_leads; alter table lead_notes enable trigger user");
    guard.agent.run(&stamped("leads", &touch(1)));
    guard
        .admin
        .run("alter table lead_notes drop constraint lead_notes_pkey");
    assert_eq!(
        guard.refusal("update lead_notes set body = '' where id = 1"),
        "STATEMENT_REFUSED/NO_PRIMARY_KEY"
    );
}
