//! The handshake, the tool list, and messages that are wrong.

use serde_json::{Value, json};

use crate::harness::{Process, Stack, text};

const MAX_TOOL_LIST_BYTES: usize = 10_000;

fn bare_bridge(stack: &Stack) -> Process {
    Process::spawn(&mut stack.command("mcp"))
}

/// All that the bridge says to these lines before it exits.
fn replies_to(stack: &Stack, lines: &[String]) -> Vec<Value> {
    let mut bridge = bare_bridge(stack);
    bridge.send(&(lines.join("\n") + "\n"));
    bridge.close_input();
    let output = bridge.wait().ok();
    output
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn request(id: impl Into<Value>, method: &str, params: impl Into<Value>) -> String {
    json!({ "jsonrpc": "2.0", "method": method, "params": params.into(), "id": id.into() })
        .to_string()
}

fn handshake(version: &str) -> String {
    let client = json!({ "name": "proxy-tests", "version": "1" });
    request(
        0,
        "initialize",
        json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client }),
    )
}

fn reply(replies: &[Value], id: impl Into<Value>) -> &Value {
    let id = id.into();
    let found: Vec<_> = replies.iter().filter(|reply| reply["id"] == id).collect();
    assert_eq!(found.len(), 1, "replies to {id} among {replies:#?}");
    found[0]
}

#[test]
fn the_tool_list_is_small_flat_and_true() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let list = mcp.request("tools/list", json!({}));
    assert!(list.to_string().len() < MAX_TOOL_LIST_BYTES);
    let tools = list["result"]["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 12);

    for tool in tools {
        let (name, schema) = (text(&tool["name"]), &tool["inputSchema"]);
        assert!(
            tool["description"].is_string() && tool["annotations"]["title"].is_string(),
            "{name}"
        );
        assert_eq!(
            (&schema["type"], &schema["additionalProperties"]),
            (&json!("object"), &json!(false)),
            "{name}"
        );
        for keyword in ["oneOf", "anyOf", "allOf", "$ref", "nullable"] {
            assert!(
                !schema.to_string().contains(keyword),
                "{name} uses {keyword}"
            );
        }
        let properties = schema["properties"].as_object().unwrap();
        for (field, property) in properties {
            let is_typed =
                text(&property["type"]) != "array" || property["items"]["type"].is_string();
            assert!(is_typed, "{name}.{field}");
        }

        // The refusal of an unknown argument lists the known ones, which must be the schema's.
        let refusal = mcp.fails(name, json!({ "surprise": 1 }));
        assert_eq!(refusal["code"], "INVALID_ARGUMENT", "{name}");
        let quoted = text(&refusal["message"]).split('`').skip(1).step_by(2);
        let mut accepted: Vec<&str> = quoted.filter(|field| *field != "surprise").collect();
        let mut listed: Vec<&str> = properties.keys().map(String::as_str).collect();
        accepted.sort_unstable();
        listed.sort_unstable();
        assert_eq!(accepted, listed, "{name}");
    }
}

#[test]
fn every_protocol_version_is_spoken() {
    let stack = Stack::crm();
    let call = json!({ "name": "query", "arguments": { "sql": "select 7 as n" } });
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let replies = replies_to(
            &stack,
            &[handshake(version), request("a", "tools/call", call.clone())],
        );
        assert_eq!(reply(&replies, 0)["result"]["protocolVersion"], version);
        let result = &reply(&replies, "a")["result"];
        assert!(text(&result["content"][0]["text"]).contains(r#"{"n":7}"#));
        assert_eq!(result.get("resultType"), None);
    }

    // This version has no handshake: each request says what it speaks.
    let dated = |version: &str, mut params: Value| {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": { "name": "proxy-tests", "version": "1" },
        });
        params
    };
    let replies = replies_to(
        &stack,
        &[
            request(1, "server/discover", dated("2026-07-28", json!({}))),
            request(2, "tools/call", dated("2026-07-28", call.clone())),
            request(3, "tools/list", dated("2026-07-28", json!({}))),
            request(4, "tools/call", dated("2099-01-01", call)),
        ],
    );
    assert!(
        reply(&replies, 1)["result"]["supportedVersions"]
            .to_string()
            .contains("2026-07-28")
    );
    assert_eq!(reply(&replies, 2)["result"]["resultType"], "complete");
    assert_eq!(reply(&replies, 3)["result"]["resultType"], "complete");
    assert!(reply(&replies, 4)["error"].is_object());
}

#[test]
fn bad_messages_are_refused_and_the_next_one_works() {
    let stack = Stack::crm();
    let call = |id: i32, name: &str, arguments: Value| {
        request(
            id,
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        )
    };
    let deep = format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000));
    let replies = replies_to(
        &stack,
        &[
            handshake("2025-06-18"),
            "this is not JSON".into(),
            String::new(),
            call(1, "no_such_tool", json!({})),
            request(2, "no/such/method", json!({})),
            call(3, "query", json!(["select 1"])),
            call(4, "query", json!({ "sql": 7 })),
            call(
                5,
                "query",
                json!({ "sql": "select $1", "params": ["x".repeat(17 << 20)] }),
            ),
            call(6, "query", json!({ "sql": "select $1", "params": "DEEP" }))
                .replace(r#""DEEP""#, &deep),
            call(7, "query", json!({ "sql": "select 1" })) + "\r",
            request(8, "tools/call", json!({ "name": "status" })),
        ],
    );
    assert_eq!(reply(&replies, 1)["error"]["code"], -32602);
    assert_eq!(reply(&replies, 2)["error"]["code"], -32601);
    for id in [3, 4, 6] {
        assert!(
            text(&reply(&replies, id)["result"]["content"][0]["text"]).contains("INVALID_ARGUMENT"),
            "{id}"
        );
    }
    assert!(text(&reply(&replies, 5)["error"]["message"]).contains("16 MiB"));
    for id in [7, 8] {
        assert_eq!(reply(&replies, id)["result"]["isError"], false, "{id}");
    }
}

#[test]
fn many_calls_at_once_each_get_their_own_answer() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let ids: Vec<u64> = (0..300)
        .map(|n| {
            mcp.begin(
                "query",
                json!({ "sql": "select $1::int as n", "params": [n] }),
            )
        })
        .collect();
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(mcp.finish(id).unwrap()["rows"], json!([{ "n": n }]));
    }
}
