//! Held writes, through `write` and `list_pending`.

use serde_json::{Value, json};

use super::{approval_id, approve, enrol, with};
use crate::harness::*;

fn naming(call: &Value, id: &str) -> Value {
    with(call, json!({"approvalId": id}))
}

#[test]
fn a_held_write_waits_for_its_signature_and_applies_once() {
    let stack = Stack::crm();
    let (mut mcp, key, mut admin) = (stack.mcp(), enrol(&stack), stack.admin());
    let sql = "delete from leads where id = any($1) returning name";
    let call =
        json!({"sql": sql, "params": [[1]], "intent": "Spam", "runId": mcp.start_run("Tidy")});
    let held = mcp.fails("write", call.clone());
    let id = approval_id(&held);
    assert_eq!(
        (cause(&held), &held["approval"]["rows"]),
        ("APPROVAL_REQUIRED/HELD".into(), &json!(3))
    );
    assert!(
        text(&held["personMessage"])
            .lines()
            .any(|line| line == held["approval"]["approvalUrl"])
    );
    assert_eq!(
        mcp.fails("write", call.clone())["approval"],
        held["approval"]
    );

    let other_run = mcp.start_run("Another");
    for (more, expected) in [
        (json!({"waitForApproval": 0}), "APPROVAL_INVALID/NOT_SIGNED"),
        (
            json!({"waitForApproval": 1}),
            "APPROVAL_REQUIRED/WAIT_ENDED",
        ),
        (json!({"params": [[2]]}), "APPROVAL_INVALID/DIFFERENT_WRITE"),
        (
            json!({"runId": other_run}),
            "APPROVAL_INVALID/DIFFERENT_WRITE",
        ),
    ] {
        assert_eq!(
            cause(&mcp.fails("write", with(&naming(&call, &id), more))),
            expected
        );
    }
    assert_eq!(admin.value("select count(*) from leads"), "100");

    let waiters = [(); 3].map(|()| mcp.begin("write", naming(&call, &id)));
    approve(&stack, &key, &id);
    let (applied, refused): (Vec<_>, Vec<_>) = waiters
        .map(|waiter| mcp.finish(waiter))
        .into_iter()
        .partition(Result::is_ok);
    let [Ok(applied)] = &applied[..] else {
        panic!("{applied:?} {refused:?}")
    };
    assert_eq!(
        (&applied["rows"], &applied["returning"]),
        (&json!(3), &json!([{"name": "Lead 1"}]))
    );
    for refused in refused {
        assert_eq!(
            cause(&refused.unwrap_err()),
            "APPROVAL_INVALID/ALREADY_USED"
        );
    }
    assert_eq!(admin.value("select count(*) from leads"), "99");
}

#[test]
fn a_write_that_differs_each_time_applies_as_it_was_shown() {
    let schema = "
        create table coupons (id serial primary key, code uuid, ends timestamptz);
        insert into coupons (code) select null from generate_series(1, 12)";
    let stack = Stack::serving(schema, "--write coupons");
    let (mut mcp, key) = (stack.mcp(), enrol(&stack));
    let sql = "update coupons set code = gen_random_uuid(), ends = now() + interval '7 days' returning code";
    let call = json!({"sql": sql, "intent": "Reissue"});
    let id = approval_id(&mcp.fails("write", call.clone()));
    let code = key.code(
        &mut stack.direct(),
        id.parse().unwrap(),
        "basalt-approval.1.",
    );
    let applied = mcp.call(
        "write",
        with(&naming(&call, &id), json!({"approval": code})),
    );
    let returned: Vec<_> = applied["returning"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| text(&row["code"]))
        .collect();
    assert_eq!(
        returned,
        stack
            .admin()
            .rows("select code from coupons where ends > now() order by id")
    );
    let record = &mcp.call("run_history", json!({"runId": applied["runId"]}))["items"][0];
    assert_eq!(
        (&record["changeId"], &record["rows"]),
        (&applied["changeId"], &json!(12))
    );
}

#[test]
fn an_approval_is_only_for_the_rows_that_were_shown() {
    let stack = Stack::crm();
    let (mut mcp, key, mut admin) = (stack.mcp(), enrol(&stack), stack.admin());
    let call = json!({"sql": "update leads set score = 5 where id <= 12 and status = 'NEW'", "intent": "Score"});
    for (now_lost, expected) in [
        (3, "APPROVAL_INVALID/ROWS_CHANGED"),
        (12, "SQL_ERROR/NO_ROWS_NOW"),
    ] {
        admin.run("update leads set status = 'NEW'");
        let id = approval_id(&mcp.fails("write", call.clone()));
        approve(&stack, &key, &id);
        admin.run(&format!(
            "update leads set status = 'LOST' where id <= {now_lost}"
        ));
        // Sent again with no approvalId it is still the held write, though now small enough to pass.
        assert_eq!(cause(&mcp.fails("write", call.clone())), expected);
        assert_eq!(admin.value("select sum(score) from leads"), "0");
    }
    assert_eq!(mcp.call("list_pending", json!({}))["items"], json!([]));
}

#[test]
fn a_rejection_reaches_the_agent_with_its_note() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let call = json!({"sql": "delete from leads where id = 50", "intent": "Spam"});
    let held = mcp.fails("write", call.clone());
    assert_eq!(cause(&held), "APPROVAL_REQUIRED/NO_PASSKEY");
    let id = approval_id(&held);
    stack
        .direct()
        .run(&format!("select basalt.reject('{id}', 'That one is real')"));
    for call in [call.clone(), naming(&call, &id)] {
        let refused = mcp.fails("write", call);
        assert_eq!(
            (cause(&refused), text(&refused["note"])),
            ("APPROVAL_INVALID/REJECTED".into(), "That one is real")
        );
    }
    assert_ne!(approval_id(&mcp.fails("write", call)), id);
}

#[test]
fn a_rejected_transaction_that_is_sent_again_hears_the_note_once() {
    let stack = Stack::crm();
    let mut wire = stack.wire();
    let mut send = || {
        wire.fails("begin; /* intent: Spam */ delete from leads where id = 50; commit")
            .detail
    };
    let id = approval_id(&send());
    stack
        .direct()
        .run(&format!("select basalt.reject('{id}', 'That one is real')"));
    assert_eq!(send()["note"], "That one is real");
    assert_ne!(approval_id(&send()), id);
}

#[test]
fn list_pending_pages_through_holds_and_undos() {
    let stack = Stack::crm();
    let (mut mcp, key) = (stack.mcp(), enrol(&stack));
    let run = mcp.call("run_start", json!({"intent": "Tidy"}));
    let run_id = text(&run["runId"]);
    let sql = "update leads set status = $1 where id between $2 and $2 + 11";
    let mut hold = |from: i32| {
        approval_id(&mcp.fails(
            "write",
            json!({"sql": sql, "params": ["COLD", from], "intent": "Cool", "runId": run_id}),
        ))
    };
    let (first, second) = (hold(20), hold(40));
    let written = mcp.call(
        "write",
        json!({"sql": "update leads set score = 1 where id = 1", "intent": "Score"}),
    );
    let undo = mcp.call(
        "request_revert",
        json!({"runId": written["runId"], "intent": "Oops"}),
    );
    let undo = text(&undo["revertId"]).to_owned();
    approve(&stack, &key, &first);

    let mut ids = |filter: Value| {
        let page = mcp.call("list_pending", filter);
        let items = page["items"].as_array().unwrap().iter();
        let ids: Vec<_> = items
            .map(|item| text(item.get("revertId").unwrap_or(&item["approvalId"])))
            .collect();
        (ids.join(" "), page["nextCursor"].clone())
    };
    let (newest, cursor) = ids(json!({"limit": 2}));
    assert_eq!(newest, format!("{undo} {second}"));
    assert_eq!(ids(json!({"cursor": cursor})), (first.clone(), Value::Null));
    assert_eq!(ids(json!({"kind": "REVERT"})).0, undo);
    assert_eq!(
        ids(json!({"runId": run_id, "sort": "id"})).0,
        format!("{first} {second}")
    );
    assert_eq!(
        ids(json!({"status": "PENDING", "kind": "APPROVAL"})).0,
        second
    );

    let mut link = |reissue: bool| {
        mcp.call(
            "list_pending",
            json!({"kind": "APPROVAL", "reissueLink": reissue}),
        )["items"][0]["approvalUrl"]
            .take()
    };
    let (old, same, new) = (link(false), link(false), link(true));
    assert!(old == same && old != new);

    let item = &mcp.call("list_pending", json!({"status": "APPROVED"}))["items"][0];
    assert_eq!(item["taskId"], run["taskId"]);
    assert_eq!(item["assignedColumns"], json!(["status"]));
    let call = json!({"sql": item["statement"], "params": item["params"], "intent": item["intent"], "runId": item["runId"]});
    assert_eq!(mcp.call("write", naming(&call, &first))["rows"], 12);
}
