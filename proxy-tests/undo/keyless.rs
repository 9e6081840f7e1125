//! Tables with no primary key, which only a cascade or a trigger can change.

use super::Scene;
use crate::harness::{Sql, Stack};

const POSTS: &str = "
create table posts (id int primary key);
create table likes (post int references posts on delete cascade, name text);
create table visits (
    post int references posts on delete set null on update cascade,
    came_from int references posts on delete set null,
    at timestamptz default '2030-01-02 03:04:05+00',
    details json
);
insert into posts values (1), (2), (3);
insert into likes values (1, 'Ada'), (1, 'Ada'), (1, 'Ben');
insert into visits (post, came_from) values (1, 1), (1, 2), (1, null), (1, null), (2, 1), (null, null), (3, null);
";
const VISITS: &str = "select post, came_from, details from visits order by 1, 2, details::text";

fn posts() -> Scene {
    Scene::of(Stack::serving(POSTS, "--write posts"))
}

#[test]
fn rows_that_a_cascade_deleted_or_updated_return() {
    let mut scene = posts();
    scene.assert_round_trip(&["delete from posts where id = 1"]);
    scene.assert_round_trip(&["update posts set id = 30 where id = 3"]);
    scene.assert_round_trip(&[
        "update posts set id = 30 where id = 3",
        "delete from posts where id = 1",
        "delete from posts where id > 1",
    ]);
}

#[test]
fn partitioned_rows_return_under_any_time_zone() {
    let schema = "
        create table posts (id int primary key);
        create table visits (post int references posts on delete set null, at timestamptz) partition by range (at);
        create table early partition of visits for values from (minvalue) to ('2030-01-01');
        create table late partition of visits default;
        insert into posts values (1), (2);
        insert into visits values (1, '2029-05-05'), (2, '2031-05-05'), (2, '2029-06-06'), (1, '2031-06-06');
        do $$ begin execute format('alter database %I set timezone = ''Asia/Tokyo''', current_database()); end $$";
    Scene::of(Stack::serving(schema, "--write posts"))
        .assert_round_trip(&["delete from posts where id = 1"]);
}

#[test]
fn a_row_that_a_person_edited_is_kept_and_its_twin_returns() {
    let mut scene = posts();
    scene
        .app
        .run("delete from visits; insert into visits (post) values (1), (1)");
    let run = scene.run(&["delete from posts where id = 1"]);
    scene
        .app
        .run("update visits set details = '1' where ctid = (select min(ctid) from visits)");

    assert_eq!(scene.skips(&run), ["public.visits null CHANGED_AFTER"]);
    scene.undo(&run);

    assert_eq!(scene.app.rows(VISITS), ["1|NULL|NULL", "NULL|NULL|1"]);
}

#[test]
fn an_edit_after_the_plan_stops_the_undo() {
    let mut scene = posts();
    let run = scene.run(&["delete from posts where id = 1"]);
    let id = scene.request(&run);
    scene
        .app
        .run("update visits set details = '1' where post = 2");
    let edited = scene.snapshot();
    scene.sign(&id);

    let error = scene
        .mcp
        .fails("request_revert", serde_json::json!({ "revertId": id }));

    assert_eq!(error["reason"], "ROWS_CHANGED");
    assert_eq!(scene.snapshot(), edited);
}

#[test]
fn rows_return_after_a_column_was_added() {
    let mut scene = posts();
    let before = scene.app.rows(VISITS);
    let run = scene.run(&["delete from posts where id = 1"]);
    scene
        .app
        .run("alter table visits add source text default 'web'");

    scene.undo(&run);

    assert_eq!(scene.app.rows(VISITS), before);
}

#[test]
fn a_trigger_may_not_delete_a_persons_rows() {
    let mut scene = posts();
    scene.app.run(
        "create function purge() returns trigger language plpgsql security definer as
            'begin delete from public.likes where name = ''Cy''; return null; end';
         create trigger purge after insert on posts for each row execute function purge()",
    );
    let run = scene.run(&[
        "delete from posts where id = 1",
        "delete from posts where id = 3",
    ]);
    scene.app.run("insert into likes values (2, 'Cy')");

    let error = scene.mcp.fails("preview_revert", run);

    assert_eq!(error["reason"], "ALL_CHANGED_BY_PEOPLE");
}

#[test]
fn random_runs_return() {
    let mut scene = Scene::of(Stack::serving(
        "create table posts (id int primary key);
         create table links (
             a int references posts on delete set null on update cascade,
             b int references posts on delete set null on update cascade,
             c int references posts on delete cascade on update set null
         );
         insert into posts select generate_series(1, 4);
         insert into links select nullif(n % 5, 0), nullif(n % 3, 0), nullif(n / 5, 0) from generate_series(1, 20) n;
         insert into links select * from links where a < 3",
        "--write posts --refuse-over 500 --budget off",
    ));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..4 {
        let (mut taken, mut free, mut writes) = (vec![1, 2, 3, 4], vec![5], Vec::new());
        for fresh in 6..11 {
            random.shuffle(&mut taken);
            random.shuffle(&mut free);
            if taken.len() > 1 && random.u8(..3) == 0 {
                writes.push(format!("delete from posts where id = {}", taken[0]));
                free.push(taken.remove(0));
            } else {
                writes.push(format!(
                    "update posts set id = {} where id = {}",
                    free[0], taken[0]
                ));
                taken[0] = std::mem::replace(&mut free[0], fresh);
            }
        }
        println!("{writes:?}");
        scene.assert_round_trip(&writes.iter().map(String::as_str).collect::<Vec<_>>());
    }
}
