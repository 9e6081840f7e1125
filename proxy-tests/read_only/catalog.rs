//! `search_catalog` and `describe_table`.

use serde_json::{Value, json};

use super::{Shop, assert_error};
use crate::harness::*;

fn names(answer: &Value) -> Vec<&str> {
    answer["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| text(&result["name"]))
        .collect()
}

#[test]
fn a_search_finds_tables_by_the_starts_of_words() {
    let shop = Shop::new();
    let mut mcp = shop.mcp();
    for (arguments, expected) in [
        (
            json!({}),
            &["OrderLínes", "customers", "orders", "totals"][..],
        ),
        (json!({ "query": "orders" }), &["orders", "totals"]),
        (json!({ "query": "customer" }), &["customers", "orders"]),
        (json!({ "query": "LINES" }), &["OrderLínes"]),
        (json!({ "query": "orderlin" }), &["OrderLínes"]),
        (json!({ "query": "invoice" }), &["customers"]),
        (json!({ "query": "hipped" }), &[]),
        (json!({ "query": "pin private" }), &[]),
        (json!({ "namePattern": "order_ines" }), &["OrderLínes"]),
        (
            json!({ "namePattern": "%t%s", "schema": "SHOP", "includeViews": false }),
            &["customers"],
        ),
        (json!({ "schema": "public" }), &[]),
    ] {
        assert_eq!(
            names(&mcp.call("search_catalog", arguments.clone())),
            expected,
            "{arguments}"
        );
    }
    let revenue = mcp.call("search_catalog", json!({ "query": "Revenue" }));
    assert_eq!(revenue["results"][0]["kind"], "view");
    assert_eq!(
        revenue["results"][0]["matched"],
        json!([{ "field": "description", "term": "revenue", "value": "Revenue of all orders" }])
    );
    assert_eq!(revenue["catalog"]["complete"], true);
}

#[test]
fn a_cursor_belongs_to_one_search_of_one_reading() {
    let shop = Shop::new();
    let mut mcp = shop.mcp();
    let first = mcp.call("search_catalog", json!({ "maxResults": 3 }));
    let cursor = &first["nextCursor"];
    let rest = mcp.call("search_catalog", json!({ "cursor": cursor }));
    assert_eq!(
        (&first["truncated"], &rest["truncated"], names(&rest)),
        (&json!(true), &json!(false), vec!["totals"])
    );

    assert_error(
        &mcp.fails("search_catalog", json!({ "cursor": "nonsense" })),
        "invalid_cursor",
    );
    assert_error(
        &mcp.fails(
            "search_catalog",
            json!({ "cursor": cursor, "query": "orders" }),
        ),
        "stale_cursor",
    );

    shop.database
        .admin()
        .run(&format!("grant select on shop.private to {}", shop.reader));
    assert_eq!(
        names(&mcp.call(
            "search_catalog",
            json!({ "query": "private", "refresh": true })
        )),
        ["private"]
    );
    assert_error(
        &mcp.fails("search_catalog", json!({ "cursor": cursor })),
        "stale_cursor",
    );
}

#[test]
fn a_table_is_described_as_far_as_the_role_can_read_it() {
    let shop = Shop::new();
    let mut mcp = shop.mcp();
    let table = |name: &str| json!({ "schema": "shop", "table": name });
    let orders = mcp.call("describe_table", table("orders"));
    assert_eq!(
        orders["columns"][2],
        json!({ "name": "total", "kind": "decimal", "nativeType": "numeric", "precision": 38, "scale": 4, "nullable": true })
    );
    assert_eq!(orders["primaryKey"], json!(["id"]));
    assert_eq!(orders["foreignKeys"][0]["referencedTable"], "customers");

    let customers = mcp.call("describe_table", table("customers"));
    assert_eq!(customers["uniqueKeys"][0]["columns"], json!(["email"]));
    assert_eq!(customers["columns"].as_array().unwrap().len(), 2);

    for name in ["private", "Orders", "a\0b"] {
        assert_error(
            &mcp.fails("describe_table", table(name)),
            "object_not_found",
        );
    }
    let columns: Vec<_> = (0..513).map(|number| format!("c{number} int")).collect();
    shop.database.admin().run(&format!(
        "create table shop.wide ({}); grant select on shop.wide to public",
        columns.join(",")
    ));
    assert_error(
        &mcp.fails("describe_table", table("wide")),
        "resource_limit",
    );
}
