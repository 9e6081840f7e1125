//! `preview_revert` and `request_revert`, argument by argument.

use serde_json::json;

use super::{Scene, cause, items, with};
use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, text};

pub const CONTACT_THREE: &str = "update leads set status = 'CONTACTED' where id <= 3";
pub const CONTACTED: &str = "select count(*) from leads where status = 'CONTACTED'";
pub const UNKNOWN_ID: &str = "0193a4c2-7d1e-7b3a-9f00-3c1d5e8a2b44";

pub fn crm() -> Scene {
    Scene::of(Stack::crm())
}

#[test]
fn a_preview_shows_each_line_and_changes_nothing() {
    let mut scene = crm();
    let run = scene.run(&[]);
    let change = scene.write(&run, CONTACT_THREE);
    scene.app.run("update leads set name = 'Mine' where id = 3");
    let before = scene.snapshot();

    let preview = scene.preview(&run);

    assert_eq!(scene.snapshot(), before);
    assert_eq!(
        (&preview["scope"], &preview["scopeId"]),
        (&json!("RUN"), &run["runId"])
    );
    assert_eq!(
        (&preview["rows"], &preview["skipped"]),
        (&json!(2), &json!(1))
    );
    let (agent, run_id) = (&scene.stack.agent, text(&run["runId"]));
    assert_eq!(
        preview["command"],
        format!("basalt revert --agent {agent} --run {run_id} --open")
    );
    assert!(text(&preview["personMessage"]).contains("2 rows restored, 1 kept as it was"));
    let line = items(&preview)
        .iter()
        .find(|line| line["key"] == json!({ "id": 1 }))
        .expect("its line");
    assert_eq!(
        (&line["action"], &line["op"]),
        (&json!("RESTORE"), &json!("UPDATE"))
    );
    assert_eq!(
        line["now"],
        json!({ "id": 1, "name": "Lead 1", "status": "CONTACTED", "score": 0 })
    );
    assert_eq!(
        line["set"],
        json!({ "id": 1, "name": "Lead 1", "status": "NEW", "score": 0 })
    );
    assert_eq!(line["changeIds"], json!([change["changeId"]]));
}

#[test]
fn pages_cover_every_line_until_the_rows_change() {
    let mut scene = crm();
    let run = with(
        &scene.run(&["update leads set score = 1 where id <= 5"]),
        json!({ "limit": 3 }),
    );
    let first = scene.mcp.call("preview_revert", run.clone());
    let next = with(&run, json!({ "cursor": first["nextCursor"] }));

    let second = scene.mcp.call("preview_revert", next.clone());
    let mut ids: Vec<_> = [&first, &second]
        .into_iter()
        .flat_map(items)
        .map(|line| line["key"]["id"].to_string())
        .collect();
    ids.sort();
    assert_eq!(ids, ["1", "2", "3", "4", "5"]);
    assert!(second["nextCursor"].is_null());

    scene.app.run("update leads set score = 2 where id = 1");
    assert_eq!(
        cause(&scene.mcp.fails("preview_revert", next)),
        "INVALID_ARGUMENT/STALE_CURSOR"
    );
}

#[test]
fn a_waiting_call_applies_the_undo_as_soon_as_it_is_signed() {
    let mut scene = crm();
    let run = scene.run(&[CONTACT_THREE]);
    let asked = scene.mcp.call(
        "request_revert",
        with(&run, json!({ "intent": "A mistake" })),
    );
    let wait = json!({ "revertId": asked["revertId"] });
    assert!(
        text(&asked["personMessage"])
            .lines()
            .any(|line| asked["revertUrl"] == line)
    );
    assert_eq!(
        scene.mcp.call(
            "request_revert",
            with(&wait, json!({ "waitForSignature": 0 }))
        )["status"],
        "PENDING"
    );
    let listed = scene.mcp.call("list_pending", json!({ "kind": "REVERT" }));
    assert_eq!(items(&listed)[0]["revertId"], asked["revertId"]);
    assert_eq!(scene.app.value(CONTACTED), "3");

    let call = scene.mcp.begin("request_revert", wait.clone());
    scene.sign(&asked["revertId"]);
    let done = scene.mcp.finish(call).expect("the undo applies");

    assert_eq!(done["status"], "APPLIED");
    assert_eq!(scene.app.value(CONTACTED), "0");
    assert_eq!(
        scene.mcp.call("request_revert", wait)["changeId"],
        done["changeId"]
    );
    assert!(items(&scene.mcp.call("list_pending", json!({}))).is_empty());
    let history = scene.mcp.call("run_history", run.clone());
    let [revert, change] = items(&history) else {
        panic!("two records: {history:#}")
    };
    assert_eq!(
        (&revert["op"], &revert["rows"], &revert["intent"]),
        (&json!("REVERT"), &json!(3), &json!("A mistake"))
    );
    assert_eq!(
        (&change["status"], &change["revertedBy"]),
        (&json!("REVERTED"), &done["changeId"])
    );

    let again = scene.mcp.fails("preview_revert", run);
    assert_eq!(cause(&again), "NOTHING_TO_REVERT/ALREADY_REVERTED");
    assert!(
        again["nextSteps"]
            .to_string()
            .contains(text(&done["changeId"]))
    );
}

#[test]
fn a_signature_can_come_as_a_code() {
    let mut scene = crm();
    let run = scene.run(&[CONTACT_THREE]);
    let (id, other) = (scene.request(&run), scene.request(&run));
    let code = scene.key.code(
        &mut scene.direct,
        text(&id).parse().expect("a UUID"),
        "basalt-revert.1.",
    );

    let misused = scene.mcp.fails(
        "request_revert",
        json!({ "revertId": other, "signature": code }),
    );
    assert_eq!(cause(&misused), "REVERT_INVALID/BAD_SIGNATURE");
    assert_eq!(scene.app.value(CONTACTED), "3");

    let done = scene.mcp.call(
        "request_revert",
        json!({ "revertId": id, "signature": code }),
    );
    assert_eq!(done["status"], "APPLIED");
}

#[test]
fn an_unsigned_rejected_or_expired_undo_restores_nothing() {
    let mut scene = crm();
    let run = scene.run(&[CONTACT_THREE]);
    let [unsigned, rejected, expired] = [(); 3].map(|()| scene.request(&run));
    scene.direct.run(&format!(
        "select basalt.reject('{}', 'They were right')",
        text(&rejected)
    ));
    scene.app.run(&format!(
        "update basalt_guard.requests set expires_at = now() where id = '{}'",
        text(&expired)
    ));

    let answer = scene
        .mcp
        .call("request_revert", json!({ "revertId": rejected }));
    assert_eq!(
        (&answer["status"], &answer["note"]),
        (&json!("REJECTED"), &json!("They were right"))
    );
    assert!(answer["rejectedAt"].is_string());
    assert_eq!(
        scene
            .mcp
            .call("request_revert", json!({ "revertId": expired }))["status"],
        "EXPIRED"
    );
    for (id, expected) in [
        (unsigned, "REVERT_INVALID/PLAN_NOT_SIGNED"),
        (rejected, "REVERT_INVALID/REJECTED"),
        (expired, "REVERT_EXPIRED/NOT_SIGNED"),
    ] {
        let refusal = scene
            .direct
            .fails(&format!("select basalt.apply_revert('{}', 10)", text(&id)));
        assert_eq!(cause(&refusal.detail), expected);
    }
    assert_eq!(scene.app.value(CONTACTED), "3");
}

#[test]
fn a_small_undo_whose_rows_changed_after_it_was_shown_restores_none() {
    let mut scene = crm();
    let run = scene.run(&[CONTACT_THREE]);
    let id = scene.request(&run);
    scene.app.run("update leads set score = 9 where id = 2");
    scene.sign(&id);

    let error = scene.mcp.fails("request_revert", json!({ "revertId": id }));

    assert_eq!(cause(&error), "REVERT_INVALID/ROWS_CHANGED");
    assert_eq!(error["nextSteps"][0]["arguments"]["runId"], run["runId"]);
    assert_eq!(scene.app.value(CONTACTED), "3");
    assert!(items(&scene.mcp.call("list_pending", json!({}))).is_empty());
    assert_eq!(scene.undo(&run)["rows"], 2);
}

#[test]
fn filters_pick_runs_and_tables_of_a_task() {
    let mut scene = crm();
    let first = scene.mcp.call("run_start", json!({ "intent": "First" }));
    let task = json!({ "taskId": first["taskId"] });
    let second = scene
        .mcp
        .call("run_start", with(&task, json!({ "intent": "Second" })));
    scene.write(&first, CONTACT_THREE);
    scene.write(&second, "update leads set score = 5 where id = 50");
    scene.write(&second, "update lead_notes set body = 'x' where id <= 2");
    let outside = scene.run(&["update leads set score = 1 where id = 99"]);

    for (filter, rows) in [
        (json!({}), 6),
        (json!({ "runs": [second["runId"]] }), 3),
        (json!({ "tables": ["public.leads"] }), 4),
        (
            json!({ "runs": [second["runId"]], "tables": ["public.lead_notes"] }),
            2,
        ),
    ] {
        assert_eq!(scene.preview(&with(&task, filter))["rows"], rows);
    }
    for (filter, expected) in [
        (
            json!({ "runs": [outside["runId"]] }),
            "INVALID_ARGUMENT/SCOPE_FILTER",
        ),
        (
            json!({ "tables": ["public.secrets"] }),
            "INVALID_ARGUMENT/SCOPE_FILTER",
        ),
        (
            json!({ "tables": vec!["public.leads"; 21] }),
            "INVALID_ARGUMENT/SCOPE_FILTER_CAP",
        ),
    ] {
        assert_eq!(
            cause(&scene.mcp.fails("preview_revert", with(&task, filter))),
            expected
        );
    }
    scene.undo(&with(&task, json!({ "runs": [first["runId"]] })));
    assert_eq!(
        scene
            .app
            .value("select count(*) from leads where status <> 'NEW' or score > 0"),
        "2"
    );
}

#[test]
fn wrong_arguments_are_refused() {
    let mut scene = crm();
    let run = scene.run(&[CONTACT_THREE]);
    let wait = json!({ "revertId": UNKNOWN_ID });
    for (tool, arguments) in [
        ("preview_revert", json!({})),
        (
            "preview_revert",
            with(&run, json!({ "taskId": UNKNOWN_ID })),
        ),
        (
            "preview_revert",
            with(&run, json!({ "runs": [UNKNOWN_ID] })),
        ),
        ("preview_revert", with(&run, json!({ "tables": [] }))),
        (
            "preview_revert",
            with(&run, json!({ "cursor": "nonsense" })),
        ),
        ("preview_revert", with(&run, json!({ "limit": 201 }))),
        ("preview_revert", json!({ "runId": "7" })),
        ("request_revert", run.clone()),
        (
            "request_revert",
            with(&run, json!({ "intent": "x".repeat(501) })),
        ),
        (
            "request_revert",
            with(&run, json!({ "intent": "x", "waitForSignature": 1 })),
        ),
        ("request_revert", with(&wait, json!({ "intent": "x" }))),
        (
            "request_revert",
            with(&wait, json!({ "waitForSignature": 111 })),
        ),
        (
            "request_revert",
            with(&wait, json!({ "waitForSignature": 1, "reissueLink": true })),
        ),
        ("apply_revert_batch", with(&wait, json!({ "lines": [] }))),
        (
            "apply_revert_batch",
            with(&wait, json!({ "lines": (1..=201).collect::<Vec<_>>() })),
        ),
    ] {
        assert_eq!(
            cause(&scene.mcp.fails(tool, arguments.clone())),
            "INVALID_ARGUMENT",
            "{arguments}"
        );
    }
}

#[test]
fn reads_alone_leave_nothing_to_revert() {
    let mut scene = crm();
    let run = scene.run(&[]);
    let read = scene
        .mcp
        .call("query", with(&run, json!({ "sql": "select * from leads" })));

    for scope in [run, json!({ "changeId": read["changeId"] })] {
        assert_eq!(
            cause(&scene.mcp.fails("preview_revert", scope)),
            "NOTHING_TO_REVERT/READS_ONLY"
        );
    }
}

#[test]
fn work_on_the_wire_and_on_a_direct_connection_is_undone_even_while_paused() {
    let mut scene = crm();
    let before = scene.snapshot();
    let run = scene.run(&[]);
    let join = format!(
        "set basalt.run = '{}'; set basalt.intent = 'Tidy up'",
        text(&run["runId"])
    );
    for (id, mut client) in [(1, scene.stack.wire()), (2, scene.stack.direct())] {
        client.run(&join);
        client.run(&format!("begin; update leads set score = 1 where id = {id}; insert into leads (name) values ('New'); commit"));
    }
    scene.stack.cli("pause").ok();

    assert_eq!(scene.undo(&run)["rows"], 4);

    assert_eq!(scene.snapshot(), before);
}

#[test]
fn a_row_that_stays_locked_ends_the_preview_with_the_reason() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    stack.admin().run(&format!(
        "alter role {} in database {} set lock_timeout = 50",
        stack.role(),
        stack.database.name
    ));
    stack.serve();
    let mut scene = Scene::of(stack);
    let run = scene.run(&[CONTACT_THREE]);
    scene
        .app
        .run("begin; select from leads where id = 2 for update");

    let error = scene.mcp.fails("preview_revert", run);

    assert_eq!(cause(&error), "QUERY_TIMEOUT/TIME_LIMIT");
    assert!(text(&error["message"]).contains("locked"), "{error:#}");
}
