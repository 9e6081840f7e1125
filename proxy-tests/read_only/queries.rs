//! `run_query`.

use serde_json::{Value, json};

use super::{Shop, assert_error, sql};
use crate::harness::*;

#[test]
fn values_keep_every_digit_and_follow_their_kind() {
    let shop = Shop::new();
    let mut mcp = shop.mcp();
    for (expression, kind, native_type, value) in [
        (
            "9007199254740993::int8",
            "bigint",
            "int8",
            json!("9007199254740993"),
        ),
        ("1::int8", "bigint", "int8", json!("1")),
        ("-7::int2", "integer", "int2", json!(-7)),
        (
            "12.5::numeric(38, 4)",
            "decimal",
            "numeric",
            json!("12.5000"),
        ),
        ("0.25::float8", "float", "float8", json!(0.25)),
        ("'-Infinity'::float4", "float", "float4", json!("-Infinity")),
        ("true", "boolean", "bool", json!(true)),
        ("null::int", "integer", "int4", Value::Null),
        ("'a\"é'::varchar", "text", "varchar", json!("a\"é")),
        ("'\\x00ff'::bytea", "binary", "bytea", json!("AP8=")),
        (
            "'2031-05-04 01:02:03.456789'::timestamp",
            "timestamp",
            "timestamp",
            json!("2031-05-04 01:02:03.456789"),
        ),
        (
            "'{\"k\": 7000000000000000123}'::jsonb",
            "json",
            "jsonb",
            json!("{\"k\": 7000000000000000123}"),
        ),
        ("array[1, 2]", "unknown", "_int4", json!("{1,2}")),
        ("'calm'::shop.mood", "unknown", "mood", json!("calm")),
    ] {
        let answer = mcp.call("run_query", sql(&format!("select {expression} as v")));
        let column = &answer["columns"][0];
        assert_eq!(
            (text(&column["kind"]), text(&column["nativeType"])),
            (kind, native_type),
            "{expression}"
        );
        assert_eq!(answer["rows"], json!([[value]]), "{expression}");
    }
    let total = mcp.call("run_query", sql("select total from shop.orders limit 0"));
    assert_eq!(
        total["columns"],
        json!([{ "name": "total", "kind": "decimal", "nativeType": "numeric", "precision": 38, "scale": 4 }])
    );

    let with_params = json!({
        "sql": "select $1::int8, $2::text, $3::int[], $4::jsonb, $5::shop.mood[], $6::bool",
        "params": [9_007_199_254_740_993_u64, "'; drop table x; --", [1, null], [1, "a"], ["calm"], null],
    });
    assert_eq!(
        mcp.call("run_query", with_params)["rows"],
        json!([[
            "9007199254740993",
            "'; drop table x; --",
            "{1,NULL}",
            "[1, \"a\"]",
            "{calm}",
            null
        ]])
    );
    assert_eq!(
        mcp.call("run_query", sql("select * from shop.customers"))["rows"],
        json!([[1, "ada@example.com"]])
    );
}

#[test]
fn truncated_is_true_only_when_rows_were_cut() {
    let shop = Shop::new();
    let mut mcp = shop.mcp();
    for (arguments, rows, reason) in [
        (sql("select id from shop.orders"), 100, json!("maxRows")),
        (
            sql("select id from shop.orders limit 100"),
            100,
            Value::Null,
        ),
        (
            json!({ "sql": "select id from shop.orders", "maxRows": 1000 }),
            1000,
            json!("maxRows"),
        ),
        // The rows past the cut are never computed.
        (
            json!({ "sql": "select 1 / (5 - n) from generate_series(1, 9) n", "maxRows": 3 }),
            3,
            json!("maxRows"),
        ),
        (
            json!({ "sql": "select repeat('x', 4000) from shop.orders", "maxRows": 1000 }),
            129,
            json!("maxPayloadBytes"),
        ),
    ] {
        let answer = mcp.call("run_query", arguments.clone());
        assert_eq!(
            answer["rows"].as_array().unwrap().len(),
            rows,
            "{arguments}"
        );
        assert_eq!(
            (&answer["truncated"], &answer["truncationReason"]),
            (&json!(!reason.is_null()), &reason),
            "{arguments}"
        );
        assert!(answer.to_string().len() <= 512 << 10);
    }

    let long = mcp.call(
        "run_query",
        sql("select repeat('é', 4096), repeat('é', 4097)"),
    );
    assert_eq!(long["rows"][0][0], long["rows"][0][1]);
    assert_eq!(
        (&long["truncated"], &long["cutCells"]),
        (&json!(false), &json!([[0, 1]]))
    );

    let wide = format!("select {}", vec!["repeat('x', 4000)"; 140].join(", "));
    assert_error(&mcp.fails("run_query", sql(&wide)), "resource_limit");
    assert_eq!(mcp.call("run_query", sql("select 1"))["rows"], json!([[1]]));
}

#[test]
fn nothing_is_written_even_by_a_role_that_could() {
    let shop = Shop::new();
    shop.database.admin().run(&format!(
        "grant all on shop.orders to {0};
         create function shop.wipe() returns void language sql as 'delete from shop.orders';
         create view shop.trap as select shop.wipe()::text;
         create function shop.zone() returns text language sql as $$select set_config('TimeZone', 'Asia/Tokyo', false)$$;
         grant select on shop.trap to {0}",
        shop.reader
    ));
    let mut mcp = Mcp::start(shop.command().args(["--allow-function", "zone"]));
    for statement in [
        "delete from shop.orders",
        "with g as (delete from shop.orders returning id) select * from g",
        "commit; delete from shop.orders",
        "select 1; select 2",
        "select * into copy from shop.orders",
        "select * from shop.orders for update",
        "select set_config('transaction_read_only', 'off', true)",
        "select pg_advisory_lock(1)",
        "select pg_cancel_backend(0)",
        "select query_to_xml('select 1', true, true, '')",
        "select shop.wipe()",
        "select * from shop.trap",
        "set role none",
        "select 'open",
        "please",
        " ",
    ] {
        assert_error(
            &mcp.fails("run_query", sql(statement)),
            "write_not_permitted",
        );
    }
    assert_eq!(
        shop.database
            .admin()
            .value("select count(*) from shop.orders"),
        "1200"
    );

    mcp.call("run_query", sql("select shop.zone()"));
    assert_ne!(
        mcp.call("run_query", sql("select current_setting('TimeZone')"))["rows"],
        json!([["Asia/Tokyo"]])
    );
}

#[test]
fn each_failure_of_a_query_has_its_code() {
    let shop = Shop::new();
    let mut mcp = shop.mcp();
    for (statement, code, part) in [
        ("select 1 +", "query_failed", "(42601)"),
        ("select 'x'::int", "query_failed", "(22P02)"),
        ("select nope()", "query_failed", "(42883)"),
        ("select * from shop.nope", "object_not_found", "shop.nope"),
        ("select nope from shop.orders", "object_not_found", "nope"),
        ("select * from shop.private", "permission_denied", "private"),
        ("select pin from shop.customers", "permission_denied", "pin"),
    ] {
        let body = mcp.fails("run_query", sql(statement));
        assert_error(&body, code);
        assert!(text(&body["message"]).contains(part), "{body}");
    }
    assert_error(
        &mcp.fails(
            "run_query",
            json!({ "sql": "select pg_sleep(50)", "timeoutMs": 100 }),
        ),
        "query_timeout",
    );
    let mut hurried = Mcp::start(
        shop.command()
            .env("SEZZLEE_POSTGRES_QUERY_TIMEOUT_MS", "100"),
    );
    assert_error(
        &hurried.fails("run_query", sql("select pg_sleep(50)")),
        "query_timeout",
    );
}

fn backends(shop: &Shop, condition: &str) -> Vec<String> {
    shop.database.superuser().rows(&format!(
        "select pid from pg_stat_activity where usename = '{}' and {condition}",
        shop.reader
    ))
}

#[test]
fn a_cancel_stops_the_statement_in_postgres() {
    let shop = Shop::new();
    let mut mcp = shop.mcp();
    let slow = json!({ "sql": "select pg_sleep(500)", "timeoutMs": 600_000 });
    let sleeper = || backends(&shop, "wait_event = 'PgSleep'").pop();

    let call = mcp.begin("run_query", slow.clone());
    shop.database.superuser().run(&format!(
        "select pg_cancel_backend({})",
        wait_for("the query", sleeper)
    ));
    assert_error(&mcp.finish(call).unwrap_err(), "query_cancelled");

    let call = mcp.begin("run_query", slow);
    wait_for("the query", sleeper);
    mcp.notify("notifications/cancelled", json!({ "requestId": call }));
    wait_until("the query stops", || sleeper().is_none());
}

#[test]
fn calls_beyond_the_queue_are_refused() {
    let shop = Shop::new();
    let (mut mcp, mut admin) = (shop.mcp(), shop.database.admin());
    let read = json!({ "sql": "select count(*) from shop.orders", "timeoutMs": 600_000 });
    mcp.call("run_query", read.clone());
    admin.run("begin; lock shop.orders");
    let calls: Vec<_> = (0..37)
        .map(|_| mcp.begin("run_query", read.clone()))
        .collect();
    wait_until("four wait in Postgres", || {
        backends(&shop, "wait_event_type = 'Lock'").len() == 4
    });
    wait_until("one is refused", || {
        mcp.process.text().contains("resource_limit")
    });
    admin.run("commit");
    let refusals: Vec<_> = calls
        .into_iter()
        .filter_map(|call| mcp.finish(call).err())
        .collect();
    assert_eq!(refusals.len(), 1);
    assert_error(&refusals[0], "resource_limit");
}

#[test]
fn a_deadlock_says_to_try_again() {
    let shop = Shop::new();
    let (mut mcp, mut other) = (shop.mcp(), shop.database.superuser());
    mcp.call("run_query", sql("select 1"));
    let mut gate = shop.database.admin();
    // The reader takes customers, waits at the gate, and then wants orders; the other goes the opposite way.
    gate.run("begin; lock shop.\"OrderLínes\"");
    other.run("begin; set local deadlock_timeout = '10min'; lock shop.orders");
    let call = mcp.begin(
        "run_query",
        sql("select 1 from shop.customers, shop.\"OrderLínes\", shop.orders"),
    );
    wait_until("the reader waits", || {
        !backends(&shop, "wait_event_type = 'Lock'").is_empty()
    });
    let locker = std::thread::spawn(move || other.run("lock shop.customers; commit"));
    let waiting =
        "select count(*) from pg_locks where not granted and relation = 'shop.customers'::regclass";
    wait_until("the other waits", || gate.value(waiting) == "1");
    gate.run("commit");
    assert_error(&mcp.finish(call).unwrap_err(), "deadlock");
    locker.join().unwrap();
}
