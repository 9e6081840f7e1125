//! What only a person can do: narrow an undo, restore own columns, and undo across agents.

use serde_json::{Value, json};

use super::shapes::PETS;
use super::{Scene, cause, items, with};
use crate::harness::{CRM, Process, Sql, Stack, link, text};
use crate::pages::http;
use crate::signing::Authenticator;

const VISITORS: &str = "
create table visitors (id int primary key, tier text, visits int default 0, updated_at timestamptz);
create function stamp() returns trigger language plpgsql as
    'begin new.updated_at := clock_timestamp(); return new; end';
create trigger stamp before update on visitors for each row execute function stamp();
insert into visitors values (1, 'free'), (2, 'free'), (3, 'free');
";

/// The revert page, by the calls that its script makes.
pub struct Page(Value);

impl Page {
    pub fn at(url: &str) -> Self {
        Self(link(url))
    }

    fn for_request(scene: &mut Scene, scope: &Value) -> Self {
        let asked = scene.mcp.call(
            "request_revert",
            with(scope, json!({ "intent": "A mistake" })),
        );
        Self::at(text(&asked["revertUrl"]))
    }

    fn post(stack: &Stack, call: &str, body: &Value) -> Result<Value, Value> {
        let response = http::post(stack, &format!("/api/requests/{call}"), body);
        let body = serde_json::from_str(response.body()).expect("JSON");
        if response.status().is_success() {
            Ok(body)
        } else {
            Err(body)
        }
    }

    pub fn view(&self, stack: &Stack) -> Result<Value, Value> {
        Self::post(stack, "view", &json!({ "link": self.0 }))
    }

    fn narrow(&self, stack: &Stack, narrowing: &Value) -> Value {
        Self::post(
            stack,
            "narrow",
            &json!({ "link": self.0, "narrowing": narrowing }),
        )
        .unwrap();
        self.view(stack).unwrap()
    }

    fn approve(&self, scene: &Scene, view: &Value) -> Result<Value, Value> {
        self.sign(&scene.stack, &scene.key, view)
    }

    pub fn sign(&self, stack: &Stack, key: &Authenticator, view: &Value) -> Result<Value, Value> {
        let signed = key.sign(&view["challenge"]);
        Self::post(
            stack,
            "sign",
            &json!({ "links": [self.0], "signed": signed }),
        )
    }
}

#[test]
fn own_columns_return_while_the_application_goes_on_writing_the_others() {
    let mut scene = Scene::new(VISITORS);
    let run = scene.run(&["update visitors set tier = 'gold'"]);
    scene.app.run("update visitors set visits = 1 where id = 2; update visitors set tier = 'vip' where id = 3");
    let page = Page::for_request(&mut scene, &run);
    let offer = &page.view(&scene.stack).unwrap()["detail"];
    assert_eq!(
        (&offer["rows"], &offer["ownColumnRows"]),
        (&json!(1), &json!(1))
    );

    let view = page.narrow(&scene.stack, &json!({ "ownColumns": true }));
    assert_eq!(items(&view["detail"])[1]["columns"], json!(["tier"]));
    scene.app.run("update visitors set visits = 2 where id = 2");
    page.approve(&scene, &view).unwrap();

    let rows = scene
        .app
        .rows("select tier, visits from visitors order by id");
    assert_eq!(rows, ["free|0", "free|2", "vip|0"]);
}

#[test]
fn own_columns_reach_back_past_an_edit_in_the_middle_of_the_run() {
    let mut scene = Scene::new(VISITORS);
    let run = scene.run(&["update visitors set tier = 'silver' where id = 1"]);
    scene.app.run("update visitors set visits = 5 where id = 1");
    scene.write(&run, "update visitors set tier = 'gold' where id = 1");
    let page = Page::for_request(&mut scene, &run);

    let view = page.narrow(&scene.stack, &json!({ "ownColumns": true }));
    page.approve(&scene, &view).unwrap();

    assert_eq!(
        scene
            .app
            .value("select tier, visits from visitors where id = 1"),
        "free|5"
    );
}

#[test]
fn keeping_a_row_keeps_the_rows_that_need_it() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["delete from owners where id < 3"]);
    let page = Page::for_request(&mut scene, &run);
    let first_owner = items(&page.view(&scene.stack).unwrap()["detail"])[0]["rowId"].clone();

    let view = page.narrow(&scene.stack, &json!({ "keepRows": [first_owner] }));
    let conflicts: Vec<_> = items(&view["detail"])
        .iter()
        .filter_map(|line| line["conflict"].as_str())
        .collect();
    assert_eq!(conflicts, ["KEPT", "CASCADE", "CASCADE", "CASCADE"]);
    page.approve(&scene, &view).unwrap();

    assert_eq!(scene.app.rows("select name from pets"), ["Kit"]);
    assert_eq!(
        scene.undo(&run)["rows"],
        4,
        "what was kept can be undone later"
    );
}

#[test]
fn a_signature_for_one_plan_does_not_apply_another() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&[
        "update pets set name = 'Pet'",
        "update owners set name = name || '!'",
    ]);
    let after = scene.snapshot();
    let page = Page::for_request(&mut scene, &run);
    let seen = page.narrow(&scene.stack, &json!({ "keepTables": ["public.pets"] }));

    page.narrow(&scene.stack, &json!({}));

    assert_eq!(
        cause(&page.approve(&scene, &seen).unwrap_err()),
        "REVERT_INVALID/ROWS_CHANGED"
    );
    assert_eq!(scene.snapshot(), after);
}

#[test]
fn a_signed_plan_cannot_be_narrowed() {
    let mut scene = Scene::new(PETS);
    let run = scene.run(&["update pets set name = 'Pet'"]);
    let id = scene.request(&run);
    scene.sign(&id);

    let refusal = scene.direct.fails(&format!(
        "select basalt.narrow_revert('{}', null, '{{}}')",
        text(&id)
    ));

    assert_eq!(cause(&refusal.detail), "REVERT_INVALID/PLAN_FINISHED");
}

/// Two agents' runs in one task, on one row and on a table that only the second may read.
/// Gives the first agent's scene, the task, the first agent's run and the rows before it all.
fn shared_task() -> (Scene, String, Value, Vec<String>) {
    let mut stack = Stack::installed(CRM, "--write leads");
    let colleague = stack.add_agent("--write leads,plans");
    stack.serve();
    let (mut scene, mut second) = (Scene::of(stack), colleague.mcp());
    let before = scene.snapshot();
    let run = scene.mcp.call("run_start", json!({ "intent": "Lead" }));
    let joined = second.call(
        "run_start",
        json!({ "intent": "Help", "taskId": run["taskId"] }),
    );
    scene.write(&run, "update leads set status = 'A' where id <= 2");
    for sql in [
        "update leads set status = 'B' where id = 2",
        "update plans set name = 'colleagues-plan' where id = 1",
    ] {
        second.call(
            "write",
            json!({ "sql": sql, "intent": "Help", "runId": joined["runId"] }),
        );
    }
    (
        scene,
        text(&run["taskId"]).to_owned(),
        json!({ "runId": run["runId"] }),
        before,
    )
}

/// `basalt revert --task --open`, held by the scene's agent.
fn open_task_undo(scene: &Scene, task: &str) -> (Process, Page) {
    let mut command =
        Process::spawn(&mut scene.stack.command(&format!("revert --task {task} --open")));
    let page = Page::at(&command.wait_for("#s="));
    assert_eq!(page.view(&scene.stack).unwrap()["agent"], scene.stack.agent);
    (command, page)
}

#[test]
fn a_person_undoes_a_task_across_agents_and_no_agent_sees_the_others_rows() {
    let (mut scene, task, run, before) = shared_task();
    let after = scene.snapshot();
    assert_eq!(scene.preview(&json!({ "taskId": task }))["rows"], 1);
    let (mut command, page) = open_task_undo(&scene, &task);
    let view = page.view(&scene.stack).unwrap();
    assert!(view.to_string().contains("colleagues-plan"));

    let id = json!({ "revertId": page.0["id"] });
    assert!(items(&scene.mcp.call("list_pending", json!({}))).is_empty());
    assert_eq!(
        cause(&scene.mcp.fails("revert_plan", id.clone())),
        "NOT_FOUND/REVERT"
    );
    assert!(
        scene.mcp.call(
            "request_revert",
            with(&id, json!({ "waitForSignature": 0 }))
        )["revertUrl"]
            .is_null()
    );
    let agents_part = text(&page.0["secret"]).split('.').next();
    assert!(
        Page(json!({ "id": page.0["id"], "secret": agents_part }))
            .view(&scene.stack)
            .is_err()
    );

    page.approve(&scene, &view).unwrap();
    command.wait().ok();
    assert_eq!(scene.snapshot(), before);
    let history = scene.mcp.call("run_history", run);
    assert!(!history.to_string().contains("public.plans"), "{history:#}");

    let undo = text(&items(&history)[0]["changeId"]);
    let mut redo = Process::spawn(
        &mut scene
            .stack
            .command(&format!("revert --change {undo} --open")),
    );
    let page = Page::at(&redo.wait_for("#s="));
    page.approve(&scene, &page.view(&scene.stack).unwrap())
        .unwrap();
    assert_eq!(scene.snapshot(), after);
}

#[test]
fn an_agent_that_asks_for_the_link_of_such_an_undo_gets_one_for_its_own_work() {
    let (mut scene, task, ..) = shared_task();
    let (_command, persons) = open_task_undo(&scene, &task);

    let reissued = scene.mcp.call(
        "request_revert",
        json!({ "revertId": persons.0["id"], "reissueLink": true }),
    );

    assert_eq!(
        cause(&persons.view(&scene.stack).unwrap_err()),
        "NOT_FOUND/LINK_RESET"
    );
    let agents = Page::at(text(&reissued["revertUrl"]));
    agents
        .approve(&scene, &agents.view(&scene.stack).unwrap())
        .unwrap();
    assert_eq!(
        scene
            .app
            .rows("select status from leads where id <= 2 order by id"),
        ["NEW", "B"]
    );
    assert_eq!(
        scene.app.value("select name from plans where id = 1"),
        "colleagues-plan"
    );
}

#[test]
fn a_made_up_consent_brings_in_no_other_agents_work() {
    let (mut scene, task, ..) = shared_task();
    let colleague = scene.app.value(&format!(
        "select name from basalt_guard.agents where name <> '{}'",
        scene.stack.agent
    ));
    let own_consent = scene.direct.value(&format!(
        "select basalt.consent_to_revert('TASK', '{task}')"
    ));
    let work = json!({ "kind": "TASK", "id": task, "consents": { colleague: own_consent } });

    let preview = scene
        .direct
        .json(&format!("select basalt.preview_revert('{work}', 0, 10)"));

    assert_eq!(preview["agents"], json!([scene.stack.agent]));
}
