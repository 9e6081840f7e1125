//! What the pages refuse.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde_json::{Value, json};

use super::http::{get, post, request, send};
use crate::harness::{Sql, Stack, text};
use crate::signing::Authenticator;

/// Holds a delete and gives its link as the API takes it.
fn hold(stack: &Stack, lead: i32) -> Value {
    let write = json!({ "sql": "delete from leads where id = $1", "params": [lead], "intent": "Remove a duplicate" });
    let approval = &stack.mcp().fails("write", write)["approval"];
    crate::harness::link(text(&approval["approvalUrl"]))
}

#[test]
fn every_response_forbids_framing_caching_and_foreign_code() {
    let stack = Stack::crm();
    for path in [
        "/",
        "/approvals/any",
        "/assets/main.js",
        "/reference/errors/",
        "/healthz",
        "/api/requests/view",
        "/nowhere",
    ] {
        let response = get(&stack, path);
        let policy = response.headers()["content-security-policy"]
            .to_str()
            .unwrap();
        assert!(
            policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"),
            "{path}"
        );
        assert!(
            !policy.contains("unsafe") && !policy.contains('*'),
            "{path}"
        );
        assert_eq!(response.headers()["cache-control"], "no-store", "{path}");
        assert_eq!(
            response.headers()["x-content-type-options"],
            "nosniff",
            "{path}"
        );
    }
    assert_eq!(get(&stack, "/assets/..%2Freference.html").status(), 404);
}

#[test]
fn other_hosts_and_origins_are_turned_away() {
    let stack = Stack::crm();
    let body = json!({ "link": hold(&stack, 50) });
    let view = || request(&stack, "POST", "/api/requests/view");
    assert_eq!(post(&stack, "/api/requests/view", &body).status(), 200);
    assert_eq!(send(view(), &body.to_string()).status(), 403);
    for origin in [
        "null",
        "http://localhost:1",
        "https://other.example",
        &format!("{}0", stack.origin()),
    ] {
        assert_eq!(
            send(view().header("origin", origin), &body.to_string()).status(),
            403,
            "{origin}"
        );
    }

    let rebound = format!("other.example:{}", stack.pages_port);
    assert_eq!(
        send(
            view()
                .header("host", &rebound)
                .header("origin", stack.origin()),
            &body.to_string()
        )
        .status(),
        421
    );
    assert_eq!(
        send(request(&stack, "GET", "/").header("host", &rebound), "").status(),
        421
    );
    assert_eq!(
        send(
            request(&stack, "GET", "/metrics").header("host", &rebound),
            ""
        )
        .status(),
        404
    );
    let by_address = send(
        request(&stack, "GET", "/approvals/7").header("host", "127.0.0.1"),
        "",
    );
    assert_eq!(
        by_address.headers()["location"],
        format!("{}/approvals/7", stack.origin())
    );
}

#[test]
fn a_link_opens_only_its_own_request_and_approves_nothing() {
    let stack = Stack::crm();
    let person = Authenticator::enrol(&mut stack.admin(), &stack.origin());
    let (first, second) = (hold(&stack, 50), hold(&stack, 51));
    let mixed = json!({ "id": first["id"], "secret": second["secret"] });
    for call in ["view", "status", "reject", "finish"] {
        let refusal = post(
            &stack,
            &format!("/api/requests/{call}"),
            &json!({ "link": mixed }),
        );
        assert!(
            refusal.status() == 404 && refusal.body().contains(r#""reason":"LINK""#),
            "{call}: {refusal:?}"
        );
    }
    for call in [
        "session", "waiting", "runs", "run", "changes", "activity", "search", "undo",
    ] {
        let call =
            request(&stack, "POST", &format!("/api/inbox/{call}")).header("origin", stack.origin());
        assert_eq!(
            send(
                call.header(
                    "authorization",
                    format!("Bearer {}", text(&first["secret"]))
                ),
                "{}"
            )
            .status(),
            401
        );
    }

    let view: Value =
        serde_json::from_str(post(&stack, "/api/requests/view", &json!({ "link": first })).body())
            .unwrap();
    let signed = person.sign(&view["challenge"]);
    let sign = |links: Value| {
        post(
            &stack,
            "/api/requests/sign",
            &json!({ "links": links, "signed": signed }),
        )
    };
    assert!(
        sign(json!([first, second]))
            .body()
            .contains("BAD_SIGNATURE")
    );
    assert_eq!(sign(json!([])).status(), 400);
    assert_eq!(sign(json!([first])).status(), 200);

    let stored = stack.admin().rows("select r::text from basalt_guard.requests r union all select h::text from basalt_guard.holds h");
    assert!(!stored.concat().contains(text(&first["secret"])));
}

#[test]
fn oversized_requests_are_cut_off_and_guessing_is_slowed_without_locking_the_person_out() {
    let stack = Stack::crm();
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, stack.pages_port)).unwrap();
    let (port, origin) = (stack.pages_port, stack.origin());
    write!(socket, "POST /api/requests/view HTTP/1.1\r\nhost: localhost:{port}\r\norigin: {origin}\r\ncontent-length: 999999999\r\n\r\n").unwrap();
    socket.write_all(&vec![b' '; (256 << 10) + 1]).unwrap();
    let mut status_line = [0; 12];
    socket.read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 413");

    let link = hold(&stack, 50);
    let guess = json!({ "link": { "id": link["id"], "secret": "guess" } });
    let flood = |calls| {
        for _ in 0..calls {
            assert_eq!(post(&stack, "/api/requests/view", &guess).status(), 404);
        }
    };
    flood(60);
    let started = std::time::Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| flood(10));
        }
        let person = post(&stack, "/api/requests/view", &json!({ "link": link }));
        assert_eq!(person.status(), 200);
        assert_eq!(post(&stack, "/api/sign-in/begin", &json!({})).status(), 200);
    });
    // Twenty a second, less the few that the recovering allowance lets through.
    assert!(started.elapsed().as_millis() > 1500);
}

#[test]
fn an_error_links_to_its_place_in_the_reference() {
    let stack = Stack::crm();
    let error = stack
        .mcp()
        .fails("query", json!({ "sql": "drop table leads" }));
    let (path, anchor) = text(&error["docsUrl"])
        .strip_prefix(&stack.origin())
        .unwrap()
        .split_once('#')
        .unwrap();
    let page = get(&stack, path).into_body();
    let section = page
        .split("<section")
        .find(|section| section.contains(&format!(r#"id="{anchor}""#)))
        .unwrap();
    assert!(section.contains("DDL_NOT_ALLOWED") && section.contains("BS007"));
    assert_eq!(page.matches("<section").count(), 17);
}
