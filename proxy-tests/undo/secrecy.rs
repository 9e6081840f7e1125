//! What an undo does not show, and for how long it keeps row values.

use serde_json::{Value, json};

use super::tools::{CONTACT_THREE, CONTACTED, UNKNOWN_ID, crm};
use super::{Scene, cause, items, with};
use crate::harness::{CRM, CRM_GRANTS, Sql, Stack};

#[test]
fn another_agents_work_reads_like_an_unknown_id() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let other = stack.add_agent(CRM_GRANTS);
    stack.serve();
    let (mut stranger, mut scene) = (other.mcp(), Scene::of(stack));
    let run = scene.mcp.call("run_start", json!({ "intent": "Mine" }));
    let change = scene.write(&run, CONTACT_THREE);
    let revert = json!({ "revertId": scene.request(&change) });
    scene.sign(&revert["revertId"]);

    for (tool, arguments, expected) in [
        ("preview_revert", change, "NOT_FOUND/CHANGE"),
        (
            "preview_revert",
            json!({ "runId": run["runId"] }),
            "NOT_FOUND/RUN",
        ),
        (
            "preview_revert",
            json!({ "taskId": run["taskId"] }),
            "NOT_FOUND/TASK",
        ),
        ("request_revert", revert.clone(), "NOT_FOUND/REVERT"),
        ("revert_plan", revert.clone(), "NOT_FOUND/REVERT"),
        (
            "apply_revert_batch",
            with(&revert, json!({ "lines": [1] })),
            "REVERT_INVALID/NOT_THIS_AGENT",
        ),
    ] {
        let real = arguments
            .as_object()
            .and_then(|fields| fields.values().find_map(Value::as_str))
            .expect("an id");
        let unknown =
            serde_json::from_str(&arguments.to_string().replace(real, UNKNOWN_ID)).expect("JSON");
        let error = stranger.fails(tool, arguments.clone());
        assert_eq!(cause(&error), expected);
        assert_eq!(
            error.to_string().replace(real, UNKNOWN_ID),
            stranger.fails(tool, unknown).to_string()
        );
    }
    assert_eq!(scene.app.value(CONTACTED), "3");
}

#[test]
fn values_that_the_agent_may_not_read_are_restored_unseen() {
    let mut scene = Scene::of(Stack::serving(CRM, "--write leads --hide leads.name"));
    let before = scene.snapshot();
    let run = scene.run(&["delete from leads where id = 1"]);

    let preview = scene.preview(&run);

    let shown = preview.to_string();
    assert!(
        !shown.contains("Lead 1") && !shown.contains("Note 1"),
        "{shown}"
    );
    let note = &items(&preview)[1];
    assert_eq!(
        (&note["table"], &note["redacted"]),
        (&json!("public.lead_notes"), &json!(true))
    );
    assert!(note["rowHash"].is_string() && note["key"].is_null());
    scene.undo(&run);
    assert_eq!(scene.snapshot(), before);
}

#[test]
fn what_a_person_wrote_in_a_row_now_hidden_by_row_security_is_not_shown() {
    let mut scene = Scene::new(
        "create table cases (id int primary key, open boolean, note text);
         insert into cases values (1, true, 'a'), (2, true, 'b');
         alter table cases enable row level security;
         create policy only_open on cases using (open)",
    );
    let run = scene.run(&["update cases set note = 'seen'"]);
    scene
        .app
        .run("update cases set open = false, note = 'confidential' where id = 1");

    assert!(!scene.preview(&run).to_string().contains("confidential"));
    scene.undo(&run);

    assert_eq!(
        scene.app.rows("select note from cases order by id"),
        ["confidential", "b"]
    );
}

#[test]
fn pruned_values_cannot_be_restored() {
    let mut scene = crm();
    let run = scene.run(&[CONTACT_THREE]);
    scene.app.run("update basalt_guard.row_changes set before = null, after = null, pruned = true where key = '{2}'");

    assert_eq!(
        scene.skips(&run),
        [r#"public.leads {"id":2} VALUES_PRUNED"#]
    );
}

#[test]
fn a_plans_copies_of_row_values_are_pruned_and_the_undo_stays_on_record() {
    let mut scene = crm();
    let run = scene.run(&[]);
    let change = scene.write(&run, CONTACT_THREE);
    let (_unsigned, done) = (scene.request(&run), scene.undo(&run));
    let lines = "select count(*) from basalt_guard.revert_lines";

    scene.direct.run("select basalt.prune()");
    assert_eq!(scene.app.value(lines), "6");
    scene
        .app
        .run("update basalt_guard.requests set created_at = now() - interval '31 days'");
    scene.direct.run("select basalt.prune()");

    assert_eq!(scene.app.value(lines), "0");
    let history = scene.mcp.call("run_history", run);
    let undone = items(&history)
        .iter()
        .find(|record| record["changeId"] == change["changeId"]);
    assert_eq!(undone.expect("its record")["revertedBy"], done["changeId"]);
}
