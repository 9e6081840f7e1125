//! A connection is cut at each round trip of a write, a hold, an approval and an undo in turn.

use serde_json::{Value, json};

use super::audit::{Audit, fits};
use super::caller::{Caller, Told};
use super::{GRANTS, SCHEMA, behind_relay};
use crate::calls::enrol;
use crate::harness::{Lose, Mcp, Relay, Sql, Stack, text, wait_for, wait_until};

/// Held for its size, and visibly wrong if it is applied twice.
const HELD_WRITE: &str = "update events set hits = hits + 1 where token < 0";
const HITS: &str = "select distinct hits from events where token < 0";

/// Calls `step` once for each place where a cut can fall in it. `step` calls what it is given
/// around the part that is to be cut.
fn at_each_cut(relay: &Relay, mut step: impl FnMut(&mut dyn FnMut(&mut dyn FnMut()))) {
    for lose in [Lose::Request, Lose::Reply] {
        let (mut round_trips, mut spared) = (0, false);
        while !spared {
            step(&mut |part| {
                relay.cut_after(round_trips, lose);
                part();
                spared = relay.spare();
            });
            round_trips += 1;
        }
        assert!(round_trips > 1, "no cut fell");
    }
}

#[test]
fn a_write_or_a_read_cut_off_from_postgres_happens_at_most_once() {
    let (stack, relay) = behind_relay();
    let audit = Audit::start(&stack);

    for mut caller in Caller::both(&stack, &audit.run) {
        at_each_cut(&relay, |cut| {
            wait_until("service", || audit.write(&mut caller) == Told::Done);
            cut(&mut || {
                audit.read(&mut caller);
                audit.write(&mut caller);
            });
        });
    }

    audit.verify(&stack);
}

#[test]
fn a_client_cut_off_at_any_step_from_its_login_on_writes_at_most_once() {
    let stack = Stack::serving(SCHEMA, GRANTS);
    let (audit, relay) = (Audit::start(&stack), Relay::to(stack.port));
    let url = stack
        .wire_url()
        .replace(&format!(":{}/", stack.port), &format!(":{}/", relay.port));

    at_each_cut(&relay, |cut| {
        cut(&mut || {
            let mut caller = Caller::on_wire(url.clone(), &audit.run);
            audit.read(&mut caller);
            audit.write(&mut caller);
        });
    });

    audit.verify(&stack);
}

/// The ids of the holds that wait. A cut that was meant for earlier may still fall here.
fn waiting(mcp: &mut Mcp) -> Vec<String> {
    let listed = wait_for("the list", || mcp.try_call("list_pending", json!({})).ok());
    let items = listed["items"].as_array().expect("items");
    items
        .iter()
        .map(|item| text(&item["approvalId"]).to_owned())
        .collect()
}

/// Sends the write until it is held, and gives the one hold that there must then be.
fn hold(caller: &mut Caller, mcp: &mut Mcp) -> String {
    let mut holds = wait_for("a hold", || {
        let holds = waiting(mcp);
        if holds.is_empty() {
            assert_ne!(caller.write(HELD_WRITE), Told::Done);
        }
        Some(holds).filter(|holds| !holds.is_empty())
    });
    assert_eq!(holds.len(), 1);
    holds.remove(0)
}

#[test]
fn a_held_write_applies_once_wherever_holding_or_applying_it_is_cut() {
    let (stack, relay) = behind_relay();
    let (key, mut mcp, mut admin) = (enrol(&stack), stack.mcp(), stack.admin());
    let run = mcp.start_run("Keep busy");
    let mut hits = || admin.value(HITS).parse::<usize>().expect("a count");
    let sign = |id: &str| {
        wait_until("a signature", || {
            key.try_approve(&mut stack.direct(), &[id.parse().unwrap()], None)
                .is_ok()
        });
    };

    for mut caller in Caller::both(&stack, &run) {
        for cut_while_holding in [true, false] {
            at_each_cut(&relay, |cut| {
                let before = hits();
                if cut_while_holding {
                    cut(&mut || assert_ne!(caller.write(HELD_WRITE), Told::Done));
                }
                let id = hold(&mut caller, &mut mcp);
                assert_eq!(hits(), before);
                sign(&id);
                if !cut_while_holding {
                    let mut told = Told::Unknown;
                    cut(&mut || told = caller.apply(HELD_WRITE, &id));
                    assert!(
                        fits(told, hits() - before),
                        "{told:?}, with {before} hits before"
                    );
                }
                wait_until("the hold to be spent", || {
                    waiting(&mut mcp).is_empty() || caller.apply(HELD_WRITE, &id) == Told::Done
                });
                assert_eq!(hits(), before + 1);
            });
        }
    }
}

#[test]
fn an_undo_applies_once_wherever_delivering_its_signature_is_cut() {
    let (stack, relay) = behind_relay();
    let (key, mut mcp, mut admin) = (enrol(&stack), stack.mcp(), stack.admin());
    let mut undos = 0;

    at_each_cut(&relay, |cut| {
        let mut served = |tool: &str, arguments: &Value| {
            wait_for(tool, || mcp.try_call(tool, arguments.clone()).ok())
        };
        let write = json!({ "sql": "update events set hits = 1 where id = 1", "intent": "Count" });
        let change = served("write", &write)["changeId"].take();
        let id = served(
            "request_revert",
            &json!({ "changeId": change, "intent": "A mistake" }),
        )["revertId"]
            .take();
        let code = key.code(
            &mut stack.direct(),
            text(&id).parse().unwrap(),
            "basalt-revert.1.",
        );
        let deliver = json!({ "revertId": id, "signature": code });

        cut(&mut || {
            if let Err(error) = mcp.try_call("request_revert", deliver.clone()) {
                assert_eq!(error["code"], "UNAVAILABLE", "{error:#}");
            }
        });
        let done = wait_for("the undo", || {
            mcp.try_call("request_revert", deliver.clone()).ok()
        });

        undos += 1;
        assert_eq!(done["status"], "APPLIED");
        assert_eq!(admin.value(HITS), "0");
        assert_eq!(
            admin.value("select count(*) from basalt_guard.changes where op = 'REVERT'"),
            undos.to_string()
        );
    });
}
