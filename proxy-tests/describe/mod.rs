//! The `describe` tool.

use serde_json::{Value, json};

use crate::harness::*;

const SHOP: &str = "
create type stage as enum ('new', 'paid');
create table vaults (id int primary key);
create table customers (
    id bigint generated always as identity primary key,
    email text not null unique,
    salary int check (salary > 31337),
    vault_id int references vaults
);
create index on customers ((salary * 2));
create index on customers (email) where salary > 5;
create table orders (
    id serial primary key,
    customer_id bigint not null references customers on delete cascade,
    stage stage not null default 'new',
    total numeric(10, 2) check (total >= 0),
    notes text
);
create index orders_open on orders (customer_id) where stage = 'new';
create table \"Order.Lines\" (id int primary key, sku text);
create view big_orders as select id from orders where total > 100;
comment on table \"Order.Lines\" is 'What was bought';
comment on column orders.total is 'In euros';
insert into customers (email) values ('ada@example.com');
insert into orders (customer_id) select 1 from generate_series(1, 30);
analyze orders;
";
const GRANTS: &str = "--write orders,customers --read big_orders,'\"Order.Lines\"' --hide customers.salary --never-delete customers";

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| text(&item[field]))
        .collect()
}

#[test]
fn the_overview_names_only_what_the_agent_can_read() {
    let stack = Stack::serving(SHOP, &format!("{GRANTS} --hold-over 7"));
    let overview = stack.mcp().call("describe", json!({}));
    assert_eq!(overview["form"], "OVERVIEW");
    assert_eq!(
        overview["counts"],
        json!({ "readable": 4, "writable": 2, "unreadable": 1 })
    );
    assert_eq!(
        each(&overview["tables"], "resource"),
        [
            "public.customers",
            "public.orders",
            "public.\"Order.Lines\"",
            "public.big_orders"
        ]
    );
    assert_eq!(
        overview["tables"][0]["allowed"],
        json!(["SELECT", "INSERT", "UPDATE"])
    );
    assert_eq!(overview["tables"][1]["estimatedRows"], 30);
    assert_eq!(overview["limits"]["read"]["maxRows"], 1000);
    assert_eq!(overview["limits"]["write"]["holdOverRows"], 7);
    assert_eq!(
        overview["limits"]["budget"],
        json!({ "rowsPerHour": 500, "used": 0 })
    );
    assert!(!overview.to_string().contains("vault"), "{overview}");
}

#[test]
fn a_search_ranks_names_above_columns_and_comments() {
    let stack = Stack::serving(SHOP, GRANTS);
    let mut mcp = stack.mcp();
    let mut search = |query: &str| mcp.call("describe", json!({ "query": query }))["items"].take();
    let found = search("Customer");
    assert_eq!(
        each(&found, "resource"),
        ["public.customers", "public.orders"]
    );
    assert_eq!(found[1]["matchedColumns"], json!(["customer_id"]));
    assert_eq!(
        each(&search("orders"), "resource"),
        ["public.orders", "public.big_orders"]
    );
    assert_eq!(
        each(&search("bought"), "resource"),
        ["public.\"Order.Lines\""]
    );
    for query in ["salary", "vaults", "%", "'; drop table orders; --"] {
        assert_eq!(search(query), json!([]), "{query}");
    }
}

#[test]
fn a_resource_has_its_structure_and_policy() {
    let stack = Stack::serving(SHOP, &format!("{GRANTS} --always-hold orders"));
    let mut mcp = stack.mcp();
    let orders = mcp.call("describe", json!({ "resource": "public.orders" }));
    assert_eq!(orders["form"], "RESOURCE");
    assert_eq!(
        orders["columns"][2],
        json!({ "name": "stage", "type": "stage", "nullable": false, "default": "'new'::stage", "enumLabels": ["new", "paid"], "piiClass": "PUBLIC" })
    );
    assert_eq!(orders["columns"][3]["comment"], "In euros");
    assert_eq!(orders["columns"][4]["piiClass"], "FREE_TEXT");
    assert_eq!(orders["primaryKey"], json!(["id"]));
    assert_eq!(
        each(&orders["indexes"], "name"),
        ["orders_open", "orders_pkey"]
    );
    assert_eq!(
        orders["foreignKeys"],
        json!([{ "resource": "public.customers", "columns": ["customer_id"], "referencedColumns": ["id"], "onDelete": "CASCADE" }])
    );
    assert_eq!(orders["estimatedRows"], 30);
    assert_eq!(orders["writePolicy"]["alwaysHold"], true);

    let customers = mcp.call("describe", json!({ "resource": "public.customers" }));
    assert_eq!(
        each(&customers["columns"], "name"),
        ["id", "email", "vault_id"]
    );
    assert_eq!(
        (
            &customers["unreadableColumns"],
            &customers["unlistedForeignKeys"]
        ),
        (&json!(1), &json!(1))
    );
    assert_eq!(
        each(&customers["referencedBy"], "resource"),
        ["public.orders"]
    );
    assert_eq!(customers["writePolicy"]["deletes"], "REFUSED");
    for secret in ["salary", "31337", "vaults", "ada@"] {
        assert!(
            !customers.to_string().contains(secret),
            "{secret} in {customers}"
        );
    }

    for name in [
        "public.\"Order.Lines\"",
        "public.Order.Lines",
        "\"Order.Lines\"",
    ] {
        let lines = mcp.call("describe", json!({ "resource": name }));
        assert_eq!(
            (&lines["allowed"], &lines["writePolicy"]),
            (&json!(["SELECT"]), &Value::Null),
            "{name}"
        );
    }
    let mut missing = |name: &str| mcp.fails("describe", json!({ "resource": name }));
    assert_eq!(missing("public.vaults")["code"], "NOT_FOUND");
    assert_eq!(missing("public.vaults"), missing("public.nothing"));
}

#[test]
fn a_fingerprint_follows_structure_and_policy_but_not_rows() {
    let stack = Stack::serving(SHOP, GRANTS);
    let mut mcp = stack.mcp();
    let first = mcp.call("describe", json!({ "resource": "public.orders" }))["fingerprint"].take();
    let mut since = |fingerprint: &Value| {
        mcp.call(
            "describe",
            json!({ "resource": "public.orders", "ifFingerprint": fingerprint }),
        )
    };

    stack
        .admin()
        .run("delete from orders where id > 3; analyze orders");
    assert_eq!(
        since(&first),
        json!({ "resource": "public.orders", "fingerprint": first, "unchanged": true })
    );
    stack.admin().run("alter table orders add column rush bool");
    let second = since(&first);
    assert_eq!(second["columns"][5]["name"], "rush");
    stack.init("--table-limits orders=2/4");
    assert_eq!(
        since(&second["fingerprint"])["writePolicy"]["refuseOverRows"],
        4
    );
}

#[test]
fn a_large_schema_stays_short_and_paged() {
    let schema = "
        create table events (id int primary key) partition by list (id);
        do $$ begin
          for n in 1..60 loop
            execute format('create table events_%s partition of events for values in (%s)', n, n);
            execute format('create view v_%s as select 1 as id', n);
          end loop;
        end $$";
    let stack = Stack::serving(schema, "--read public.*");
    let mut mcp = stack.mcp();
    assert_eq!(
        mcp.call("describe", json!({}))["tables"]
            .as_array()
            .unwrap()
            .len(),
        50
    );
    assert_eq!(
        mcp.call("describe", json!({ "resource": "public.events" }))["partitions"],
        60
    );

    let (mut seen, mut arguments) = (
        std::collections::BTreeSet::new(),
        json!({ "query": "id", "limit": 25 }),
    );
    loop {
        let page = mcp.call("describe", arguments.clone());
        for name in each(&page["items"], "resource") {
            assert!(seen.insert(name.to_owned()), "{name} twice");
        }
        let Some(cursor) = page.get("nextCursor") else {
            break;
        };
        arguments["cursor"] = cursor.clone();
    }
    assert_eq!(seen.len(), 61);

    for arguments in [
        json!({ "query": "a", "resource": "public.events" }),
        json!({ "query": "" }),
        json!({ "query": "a".repeat(101) }),
        json!({ "query": "a", "limit": 201 }),
        json!({ "query": "a", "cursor": "nonsense" }),
        json!({ "ifFingerprint": "a" }),
        json!({ "resource": "public.events", "limit": 1 }),
        json!({ "table": "events" }),
    ] {
        assert_eq!(
            mcp.fails("describe", arguments.clone())["code"],
            "INVALID_ARGUMENT",
            "{arguments}"
        );
    }
}

#[test]
fn a_large_schema_is_listed_whole_and_one_table_is_described_as_it_is_now() {
    let mut stack = Stack::new("create table notes (id int primary key)");
    let mut admin = stack.admin();
    admin.run("do $$ begin for n in 1..1001 loop execute format('create view v%s as select 1 as one', n); end loop; end $$");
    stack.init("--write notes --read public.*");
    stack.serve();
    let mut mcp = stack.mcp();
    let (mut names, mut arguments) = (std::collections::BTreeSet::new(), json!({"limit": 100}));
    loop {
        let mut page = mcp.call("describe", arguments.clone());
        let tables = page["tables"].as_array().unwrap().iter();
        names.extend(tables.map(|table| table["resource"].to_string()));
        arguments["cursor"] = page["nextCursor"].take();
        if arguments["cursor"].is_null() {
            break;
        }
    }
    assert_eq!(names.len(), 1002);

    admin.run("comment on table notes is 'Fresh'; alter table notes disable trigger user");
    assert_eq!(
        mcp.call("describe", json!({"query": "fresh"}))["items"][0]["comment"],
        "Fresh"
    );
    assert_eq!(
        mcp.call("describe", json!({"resource": "notes"}))["allowed"],
        json!(["SELECT"])
    );
    crate::harness::wait_until("the listing to follow", || {
        mcp.call("describe", json!({}))["counts"]["writable"] == 0
    });
}
