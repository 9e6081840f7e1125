//! Undos of more than 1,000 lines.

use serde_json::{Value, json};

use super::{Scene, WRITE_ALL, cause, items, with};
use crate::harness::{Postgres, Sql, Stack, text, wait_until};

const COUNTERS: &str = "
create table counters (id int primary key, n int not null default 0);
insert into counters select generate_series(1, 1100);
";
const RAISE_ALL: &str = "update counters set n = 1";
const RAISED: &str = "select count(*) from counters where n > 0";

/// Gives the arguments that name the signed plan.
fn signed_plan(scene: &mut Scene, statements: &[&str]) -> Value {
    let run = scene.run(statements);
    let plan = json!({ "revertId": scene.request(&run) });
    scene.sign(&plan["revertId"]);
    plan
}

fn next_batch(scene: &mut Scene, plan: &Value) -> Value {
    let page = scene.mcp.call(
        "revert_plan",
        with(plan, json!({ "pending": true, "limit": 200 })),
    );
    with(
        plan,
        json!({ "lines": items(&page).iter().map(|item| &item["line"]).collect::<Vec<_>>() }),
    )
}

/// The contract's loop. Gives the last batch's result.
fn apply_all(scene: &mut Scene, plan: &Value) -> Value {
    loop {
        let batch = next_batch(scene, plan);
        let result = scene.mcp.call("apply_revert_batch", batch);
        if result["pending"] == 0 {
            return result;
        }
    }
}

#[test]
fn a_large_undo_applies_in_batches_and_skips_rows_that_changed_meanwhile() {
    let mut scene = Scene::new(COUNTERS);
    let run = scene.run(&[RAISE_ALL]);
    scene.app.run("update counters set n = 7 where id = 7");
    let plan = json!({ "revertId": scene.request(&run) });
    let unsigned = scene.mcp.call("revert_plan", plan.clone());
    assert_eq!(
        (&unsigned["status"], &unsigned["pending"]),
        (&json!("PENDING"), &json!(1099))
    );
    assert!(unsigned["revertUrl"].is_string() && unsigned["nextCursor"].is_string());
    let first = next_batch(&mut scene, &plan);
    assert_eq!(
        cause(&scene.mcp.fails("apply_revert_batch", first.clone())),
        "REVERT_INVALID/PLAN_NOT_SIGNED"
    );

    scene.sign(&plan["revertId"]);
    let signed = scene.mcp.call("request_revert", plan.clone());
    assert_eq!(
        (&signed["status"], &signed["batched"]),
        (&json!("APPLYING"), &json!(true))
    );
    assert!(signed["applyBy"].is_string());
    assert_eq!(scene.app.value(RAISED), "1100");
    scene.app.run("update counters set n = 7 where id = 100");

    let result = scene.mcp.call("apply_revert_batch", first.clone());
    assert_eq!(
        (&result["batch"], &result["restored"], &result["pending"]),
        (&json!(1), &json!(199), &json!(899))
    );
    let skipped: Vec<_> = items(&result)
        .iter()
        .filter(|item| item["outcome"] == "SKIPPED")
        .collect();
    assert_eq!(
        (items(&result).len(), skipped.len(), &skipped[0]["conflict"]),
        (200, 1, &json!("CHANGED_AFTER"))
    );
    for lines in [
        first["lines"].clone(),
        json!([500, 500]),
        json!([500, 1101]),
        json!([0]),
    ] {
        let error = scene
            .mcp
            .fails("apply_revert_batch", with(&plan, json!({ "lines": lines })));
        assert_eq!(cause(&error), "REVERT_INVALID/LINE_INVALID");
    }

    let last = apply_all(&mut scene, &plan);
    assert_eq!(
        (&last["status"], &last["restored"], &last["skipped"]),
        (&json!("APPLIED"), &json!(1098), &json!(2))
    );
    assert_eq!(
        scene
            .app
            .rows("select id from counters where n > 0 order by id"),
        ["7", "100"]
    );
    assert_eq!(
        cause(&scene.mcp.fails("apply_revert_batch", first)),
        "REVERT_INVALID/PLAN_FINISHED"
    );

    let done = scene.mcp.call("request_revert", plan);
    assert_eq!(
        scene.preview(&json!({ "changeId": done["changeId"] }))["rows"],
        1098
    );
}

#[test]
fn rows_that_depend_on_each_other_return_across_batches() {
    let mut scene = Scene::new(
        "create table owners (id int primary key);
         create table pets (id int primary key, owner_id int references owners on delete cascade);
         create table links (id int primary key, next int references links, place int unique);
         insert into owners select generate_series(1, 300);
         insert into pets select n, n % 300 + 1 from generate_series(1, 900) n;
         insert into links select n, n % 1100 + 1, n from generate_series(1, 1100) n",
    );
    let before = scene.snapshot();
    for statements in [
        &["delete from owners where id > 0"][..],
        &["delete from links where id > 0"],
        &[
            "update links set place = -place",
            "update links set place = 1101 + place",
        ],
    ] {
        let plan = signed_plan(&mut scene, statements);
        assert_eq!(apply_all(&mut scene, &plan)["skipped"], 0);
        assert_eq!(scene.snapshot(), before, "{statements:?}");
    }
}

#[test]
fn a_key_taken_between_batches_gets_none_of_the_old_children() {
    let mut scene = Scene::new(
        "create table owners (id int primary key);
         create table pets (id int primary key, owner_id int references owners on delete cascade);
         insert into owners values (1), (2);
         insert into pets select n, n % 2 + 1 from generate_series(1, 1100) n",
    );
    let plan = signed_plan(&mut scene, &["delete from owners where id > 0"]);
    scene.app.run("insert into owners values (1)");

    apply_all(&mut scene, &plan);

    assert_eq!(
        scene
            .app
            .rows("select owner_id, count(*) from pets group by 1"),
        ["2|550"]
    );
}

#[test]
fn totals_stay_right_whichever_lines_come_first() {
    let mut scene = Scene::new(super::triggers::TOTALS);
    let before = scene.snapshot();
    let plan = signed_plan(
        &mut scene,
        &["insert into items select n, 1, 1 from generate_series(10, 1109) n"],
    );

    let result = scene.mcp.call(
        "apply_revert_batch",
        with(&plan, json!({ "lines": [1, 1101] })),
    );

    assert_eq!(result["pending"], 0);
    assert_eq!(scene.snapshot(), before);
}

#[test]
fn a_plan_that_is_not_finished_in_a_day_expires() {
    let mut scene = Scene::new(COUNTERS);
    let plan = signed_plan(&mut scene, &[RAISE_ALL]);
    let batch = next_batch(&mut scene, &plan);
    scene
        .app
        .run("update basalt_guard.requests set signed_at = signed_at - interval '25 hours'");

    assert_eq!(
        cause(&scene.mcp.fails("apply_revert_batch", batch)),
        "REVERT_EXPIRED/NOT_FINISHED"
    );
    assert_eq!(scene.mcp.call("revert_plan", plan)["status"], "EXPIRED");
}

#[test]
fn each_line_applies_once_when_the_engine_and_postgres_die_in_a_batch() {
    let server = Postgres::private();
    let mut stack = Stack::on(&server, COUNTERS);
    stack.init(WRITE_ALL);
    stack.serve();
    let mut scene = Scene::of(stack);
    let plan = signed_plan(&mut scene, &[RAISE_ALL]);
    let first = next_batch(&mut scene, &plan);
    scene.mcp.call("apply_revert_batch", first);

    for postgres_dies in [false, true] {
        let mut blocker = scene.stack.admin();
        blocker.run(
            "begin; select from counters where n > 0 order by id offset 100 limit 1 for update",
        );
        let batch = next_batch(&mut scene, &plan);
        scene.mcp.begin("apply_revert_batch", batch);
        wait_until("the batch to block", || {
            !scene
                .app
                .rows("select from pg_locks where not granted")
                .is_empty()
        });
        scene.stack.kill_engine();
        if postgres_dies {
            server.crash();
            server.start();
        } else {
            blocker.run("rollback");
        }
        scene.stack.serve();
        (scene.app, scene.mcp) = (scene.stack.admin(), scene.stack.mcp());
        // The killed engine's batch may still commit. This waits until it has, or has not.
        scene
            .app
            .run("select from basalt_guard.requests for update");
    }
    assert_eq!(apply_all(&mut scene, &plan)["restored"], 1100);

    assert_eq!(scene.app.value(RAISED), "0");
    let recorded = scene.app.value(&format!(
        "select count(*), count(distinct r.key) from basalt_guard.row_changes r
         join basalt_guard.changes c on c.id = r.change_id where c.revert_id = '{}'",
        text(&plan["revertId"])
    ));
    assert_eq!(recorded, "1100|1100");
}
