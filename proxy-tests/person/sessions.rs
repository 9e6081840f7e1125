//! Links and inbox sessions, through the pages' API.

use serde_json::{Value, json};

use super::{api, each, hold, link};
use crate::calls::enrol;
use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, text};
use crate::pages::http;
use crate::signing::Authenticator;

fn proof(stack: &Stack, passkey: &Authenticator) -> Value {
    let begun = api(stack, "/sign-in/begin", &json!({}));
    json!({"ids": begun["ids"], "signed": passkey.sign(&begun)})
}

fn sign_in(stack: &Stack, passkey: &Authenticator) -> String {
    text(&api(stack, "/sign-in/finish", &proof(stack, passkey))["token"]).to_owned()
}

fn inbox(stack: &Stack, call: &str, token: &str) -> u16 {
    let request = http::request(stack, "POST", &format!("/api/inbox/{call}"))
        .header("origin", stack.origin())
        .header("authorization", format!("Bearer {token}"));
    http::send(request, "{}").status().as_u16()
}

fn is_refused(stack: &Stack, path: &str, body: &Value) -> bool {
    http::post(stack, &format!("/api{path}"), body)
        .status()
        .is_client_error()
}

#[test]
fn a_session_outlasts_a_restart_and_ends_with_sign_out_age_or_its_key() {
    let mut stack = Stack::crm();
    let passkey = enrol(&stack);
    let aged = sign_in(&stack, &passkey);
    stack
        .admin()
        .run("update basalt_guard.requests set signed_at = signed_at - interval '13 hours'");
    let (kept, left) = (sign_in(&stack, &passkey), sign_in(&stack, &passkey));
    assert_eq!(inbox(&stack, "sign-out", &left), 200);
    stack.serve();
    let forged = format!("{}{}", &kept[..22], &left[22..]);
    let answers = [&kept, &left, &aged, &forged, ""].map(|token| inbox(&stack, "session", token));
    assert_eq!(answers, [200, 401, 401, 401, 401]);
    passkey.remove(&mut stack.admin());
    assert_eq!(inbox(&stack, "session", &kept), 401);
}

#[test]
fn neither_a_replay_nor_an_approval_opens_the_inbox() {
    let stack = Stack::crm();
    let passkey = enrol(&stack);
    let proof = proof(&stack, &passkey);
    api(&stack, "/sign-in/finish", &proof);
    assert!(is_refused(&stack, "/sign-in/finish", &proof));

    let id = hold(&mut stack.mcp(), "delete from leads where id = 1");
    let challenge = stack
        .direct()
        .json(&format!("select basalt.challenge('{{{id}}}')"));
    assert!(is_refused(
        &stack,
        "/sign-in/finish",
        &json!({"ids": [id], "signed": passkey.sign(&challenge)})
    ));
}

#[test]
fn a_link_stays_the_same_until_it_is_reissued_and_is_stored_nowhere() {
    let mut stack = Stack::crm();
    enrol(&stack);
    let call = json!({"sql": "delete from leads where id = 1", "intent": "Tidy"});
    let first = stack.mcp().fails("write", call)["approval"]["approvalUrl"].take();
    stack.serve();
    let mut mcp = stack.mcp();
    let mut listed =
        |arguments| mcp.call("list_pending", arguments)["items"][0]["approvalUrl"].take();
    assert_eq!(listed(json!({})), first);
    let (old, new) = (
        link(text(&first)),
        link(text(&listed(json!({"reissueLink": true})))),
    );
    api(&stack, "/requests/view", &json!({"link": new}));
    for secret in [text(&old["secret"]), "", "!", &text(&new["secret"])[..20]] {
        assert!(is_refused(
            &stack,
            "/requests/view",
            &json!({"link": {"id": new["id"], "secret": secret}})
        ));
    }
    let stored = stack
        .admin()
        .value("select r::text from basalt_guard.requests r");
    assert!(!stored.contains(text(&new["secret"])));
}

#[test]
fn one_touch_signs_in_for_all_agents_and_approves_holds_of_several() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let colleague = stack.add_agent("--write leads");
    stack.serve();
    let passkey = enrol(&stack);
    assert_eq!(inbox(&stack, "session", &sign_in(&stack, &passkey)), 200);
    let links = [(&stack, 21), (&colleague, 22), (&stack, 23)].map(|(agent, id)| {
        let call = json!({"sql": format!("delete from leads where id = {id}"), "intent": "Tidy"});
        link(text(
            &agent.mcp().fails("write", call)["approval"]["approvalUrl"],
        ))
    });
    let challenge = api(&stack, "/requests/challenge", &json!({"links": links[..2]}));
    let signed = passkey.sign(&challenge);
    api(
        &stack,
        "/requests/sign",
        &json!({"links": links[..2], "signed": signed}),
    );
    assert!(is_refused(
        &stack,
        "/requests/sign",
        &json!({"links": links, "signed": signed})
    ));
    assert_eq!(
        each(&stack.cli("pending --json").ok().json(), "status"),
        ["PENDING", "SIGNED", "SIGNED"]
    );
    crate::calls::trust_keys(&stack);
    assert_eq!(
        stack
            .cli("verify")
            .ok()
            .stdout
            .matches("2 signatures")
            .count(),
        2
    );
}
