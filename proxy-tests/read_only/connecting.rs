//! Finding the database, failing to, and the role's posture.

use serde_json::json;

use super::{Shop, assert_error, sql};
use crate::harness::*;

#[test]
fn it_lists_its_tools_with_no_database() {
    let mut mcp = Mcp::start(&mut basalt(&format!(
        "mcp --read-only --url postgres://a:secret@127.0.0.1:{}/d",
        free_port()
    )));
    let tools = mcp.request("tools/list", json!({}))["result"]["tools"].take();
    let names: Vec<_> = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| text(&tool["name"]))
        .collect();
    assert_eq!(
        names,
        [
            "describe_connection",
            "search_catalog",
            "describe_table",
            "run_query"
        ]
    );
    assert_error(
        &mcp.fails("describe_connection", json!({})),
        "connection_failed",
    );

    for (tool, arguments, accepted) in [
        ("describe_connection", json!({ "x": 1 }), "no arguments"),
        ("describe_table", json!({ "schema": "a" }), "schema, table"),
        (
            "search_catalog",
            json!({ "maxResults": 201 }),
            "namePattern",
        ),
        (
            "run_query",
            json!({ "sql": "select 1", "maxRows": "5" }),
            "maxRows",
        ),
        (
            "run_query",
            json!({ "sql": "select 1", "maxRows": 1001 }),
            "maxRows",
        ),
        (
            "run_query",
            json!({ "sql": "select 1", "timeoutMs": 0 }),
            "timeoutMs",
        ),
    ] {
        let body = mcp.fails(tool, arguments);
        assert_error(&body, "invalid_argument");
        assert!(text(&body["recovery"]).contains(accepted), "{body}");
    }
}

#[test]
fn each_way_to_fail_to_connect_has_its_code() {
    let shop = Shop::new();
    for (name, value, code) in [
        ("PASSWORD", "wrong secret", "authentication_failed"),
        ("DATABASE", "nowhere", "database_unavailable"),
        // Unset, it is verify-full, and this server has no TLS.
        ("SSL_MODE", "", "connection_failed"),
    ] {
        let mut mcp = Mcp::start(
            shop.command()
                .env(format!("SEZZLEE_POSTGRES_{name}"), value),
        );
        assert_error(&mcp.fails("run_query", sql("select 1")), code);
    }

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = shop.command();
    command.env(
        "SEZZLEE_POSTGRES_PORT",
        silent.local_addr().unwrap().port().to_string(),
    );
    let mut mcp = Mcp::start(command.env("SEZZLEE_POSTGRES_CONNECT_TIMEOUT_MS", "100"));
    assert_error(
        &mcp.fails("run_query", sql("select 1")),
        "connection_failed",
    );

    shop.database.admin().run(&format!(
        "revoke connect on database {} from public",
        shop.database.name
    ));
    assert_error(
        &shop.mcp().fails("run_query", sql("select 1")),
        "permission_denied",
    );
}

#[test]
fn a_bad_setting_stops_it_by_name() {
    let shop = Shop::new();
    for (name, value) in [
        ("USER", ""),
        ("PORT", "70000"),
        ("SSL_MODE", "prefer"),
        ("QUERY_TIMEOUT_MS", "0"),
    ] {
        let name = format!("SEZZLEE_POSTGRES_{name}");
        let output = run(shop.command().env(&name, value)).failed();
        assert!(output.stderr.contains(&name), "{}", output.stderr);
    }
    assert!(
        run(&mut basalt("mcp --read-only"))
            .failed()
            .stderr
            .contains("--url")
    );
}

#[test]
fn it_takes_the_usual_variables() {
    let shop = Shop::new();
    let mut by_url =
        Mcp::start(basalt("mcp --read-only").env("DATABASE_URL", shop.database.admin_url()));
    assert_eq!(
        by_url.call("describe_connection", json!({}))["principal"],
        shop.database.admin_role
    );

    let mut command = basalt("mcp --read-only");
    command.envs([
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &shop.database.port.to_string()),
        ("PGDATABASE", &shop.database.name),
        ("PGUSER", &shop.reader),
        ("PGPASSWORD", super::PASSWORD),
    ]);
    let connection = Mcp::start(&mut command).call("describe_connection", json!({}));
    assert_eq!(
        (
            text(&connection["principal"]),
            text(&connection["database"])
        ),
        (&*shop.reader, &*shop.database.name)
    );
    assert_eq!(connection["limits"]["queryTimeoutMs"], 30_000);
    assert!(!connection.to_string().contains("secret"));
}

#[test]
fn a_role_that_can_administer_runs_no_query() {
    let shop = Shop::new();
    let (mut mcp, mut superuser, reader) = (shop.mcp(), shop.database.superuser(), &shop.reader);
    let posture = |mcp: &mut Mcp| {
        mcp.call("describe_connection", json!({}))["readOnly"]["principalPosture"].take()
    };
    assert_eq!(posture(&mut mcp), "read_only");
    superuser.run(&format!("grant insert on shop.orders to {reader}"));
    assert_eq!(posture(&mut mcp), "writable");

    let mut recovery = String::new();
    for (give, take) in [
        ("alter role ? superuser", "alter role ? nosuperuser"),
        ("alter role ? createrole", "alter role ? nocreaterole"),
        ("alter role ? replication", "alter role ? noreplication"),
        (
            "grant pg_read_server_files to ?",
            "revoke pg_read_server_files from ?",
        ),
        (
            "grant pg_signal_backend to ?",
            "revoke pg_signal_backend from ?",
        ),
    ] {
        superuser.run(&give.replace('?', reader));
        assert_eq!(posture(&mut mcp), "administrator", "{give}");
        let body = mcp.fails("run_query", sql("select 1"));
        assert_error(&body, "write_not_permitted");
        text(&body["recovery"]).clone_into(&mut recovery);
        superuser.run(&take.replace('?', reader));
        mcp.call("run_query", sql("select 1"));
    }

    // The SQL in the recovery runs as it is written.
    let statements =
        &recovery[recovery.find("CREATE ROLE").unwrap()..=recovery.rfind(';').unwrap()];
    superuser.run(&format!("begin; {statements} rollback"));
}

#[test]
fn the_next_call_works_after_the_server_drops_its_connections() {
    let shop = Shop::new();
    let mut mcp = shop.mcp();
    mcp.call("run_query", sql("select 1"));
    let terminate = format!(
        "select pg_terminate_backend(pid, 30000) from pg_stat_activity where usename = '{}'",
        shop.reader
    );
    shop.database.superuser().run(&terminate);
    assert_eq!(mcp.call("run_query", sql("select 2"))["rows"], json!([[2]]));
}

#[test]
fn it_verifies_a_server_by_its_own_authority() {
    let server = Postgres::with_tls();
    let shop = Shop::on(&server);
    let mut command = shop.command();
    command.env_remove("SEZZLEE_POSTGRES_SSL_MODE");
    assert_error(
        &Mcp::start(&mut command).fails("run_query", sql("select 1")),
        "connection_failed",
    );
    let mut mcp = Mcp::start(command.env("PGSSLROOTCERT", server.ca_file()));
    let encrypted = mcp.call(
        "run_query",
        sql("select ssl from pg_stat_ssl where pid = pg_backend_pid()"),
    );
    assert_eq!(encrypted["rows"], json!([[true]]));
}
