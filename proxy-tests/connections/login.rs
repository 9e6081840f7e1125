//! Connection strings, TLS and password methods, against servers that insist on each.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::harness::*;

/// The superuser's line keeps the harness working whatever `rules` say.
fn admit(server: &Postgres, rules: &str) {
    let rules = format!("host all postgres 127.0.0.1/32 scram-sha-256\n{rules}\n");
    fs::write(server.data_dir.join("pg_hba.conf"), rules).unwrap();
    server.restart();
}

fn plan(stack: &Stack, connection: &str) -> Output {
    let mut command = stack.command("init --agent probe --read plans --yes --dry-run");
    run(command.env("BASALT_ADMIN_DATABASE_URL", connection))
}

fn init_and_read(stack: &mut Stack, connection: &str) -> serde_json::Value {
    let Stack {
        agent,
        port,
        pages_port,
        ..
    } = &stack;
    let words = format!(
        "init --agent {agent} {CRM_GRANTS} --yes --listen 127.0.0.1:{port} --pages 127.0.0.1:{pages_port}"
    );
    run(stack
        .command(&words)
        .env("BASALT_ADMIN_DATABASE_URL", connection))
    .ok();
    stack.serve();
    stack.mcp().call(
        "query",
        json!({"sql": "select count(*) as plans from plans"}),
    )["rows"]
        .take()
}

fn self_signed(common_name: &str) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

#[test]
fn each_sslmode_does_what_libpq_does() {
    let server = Postgres::with_tls();
    let mut stack = Stack::on(&server, CRM);
    admit(&server, "hostssl all all 127.0.0.1/32 scram-sha-256");
    let url = stack.database.admin_url();
    let ours = format!("sslrootcert={}", server.ca_file().display());
    let stranger = scratch_dir().join("stranger.crt");
    fs::write(&stranger, self_signed("Stranger").0).unwrap();
    let theirs = format!("sslrootcert={}", stranger.display());
    let misnamed = "host=db.invalid&hostaddr=127.0.0.1";

    for query in [
        "sslmode=allow",
        "sslmode=prefer",
        "sslmode=require&channel_binding=require",
        "sslmode=require&ssl_max_protocol_version=TLSv1.2&require_auth=scram-sha-256",
        &format!("sslmode=verify-ca&{ours}&{misnamed}"),
        &format!("sslmode=verify-full&{ours}"),
    ] {
        plan(&stack, &format!("{url}?{query}")).ok();
    }
    for (query, complaint) in [
        ("sslmode=disable", "pg_hba.conf"),
        ("sslmode=verify-ca", "needs sslrootcert"),
        ("sslmode=verify-full", "TLS"),
        ("sslmode=require&sslrootcert=/nowhere.crt", "/nowhere.crt"),
        (&format!("sslmode=require&{theirs}"), "unknown authority"),
        (&format!("sslmode=prefer&{theirs}"), "unknown authority"),
        (
            &format!("sslmode=verify-full&{ours}&{misnamed}"),
            "db.invalid",
        ),
        ("require_auth=md5", "require_auth"),
    ] {
        let refused = plan(&stack, &format!("{url}?{query}")).failed().text();
        assert!(
            refused.contains(complaint) && !refused.contains("admin-secret"),
            "{query}: {refused}"
        );
    }

    let strictest = format!("{url}?sslmode=verify-full&{ours}&channel_binding=require");
    assert_eq!(init_and_read(&mut stack, &strictest), json!([{"plans": 2}]));
}

#[test]
fn a_self_signed_certificate_can_be_its_own_authority() {
    let server = Postgres::with_tls();
    let stack = Stack::on(&server, CRM);
    let (certificate, key) = self_signed("db.invalid");
    let file = server.data_dir.join("server.crt");
    fs::write(&file, certificate).unwrap();
    fs::write(server.data_dir.join("server.key"), key).unwrap();
    server.restart();
    let url = format!(
        "{}?sslmode=verify-full&sslrootcert={}",
        stack.database.admin_url(),
        file.display()
    );
    plan(&stack, &format!("{url}&host=db.invalid&hostaddr=127.0.0.1")).ok();
    plan(&stack, &url).failed();
}

#[test]
fn an_admin_can_log_in_with_a_certificate() {
    let server = Postgres::with_tls();
    let stack = Stack::on(&server, CRM);
    let (certificate, key) = self_signed(&stack.database.admin_role);
    let folder = scratch_dir();
    let (certificate_file, key_file) = (folder.join("admin.crt"), folder.join("admin.key"));
    fs::write(&certificate_file, certificate).unwrap();
    fs::write(&key_file, key).unwrap();
    let trust = format!(
        "alter system set ssl_ca_file = '{}'",
        certificate_file.display()
    );
    stack.database.superuser().run(&trust);
    admit(&server, "hostssl all all 127.0.0.1/32 cert");
    let url = format!(
        "{}?sslcert={}&sslkey={}",
        stack.database.admin_url(),
        certificate_file.display(),
        key_file.display()
    );
    plan(&stack, &url).ok();
    plan(&stack, &format!("{url}&sslcertmode=disable")).failed();
}

#[test]
fn older_password_methods_work_unless_the_string_demands_more() {
    let server = Postgres::private();
    let mut stack = Stack::on(&server, CRM);
    let (url, admin) = (
        stack.database.admin_url(),
        stack.database.admin_role.clone(),
    );
    let as_md5 = |role: &str, password: &str| {
        format!("set password_encryption = md5; alter role {role} password '{password}'")
    };
    stack
        .database
        .superuser()
        .run(&as_md5(&admin, "admin-secret"));
    admit(&server, "host all all 127.0.0.1/32 password");
    assert_eq!(init_and_read(&mut stack, &url), json!([{"plans": 2}]));

    let direct: postgres::Config = stack.direct_url().parse().unwrap();
    let password = str::from_utf8(direct.get_password().unwrap()).unwrap();
    stack
        .database
        .superuser()
        .run(&as_md5(&stack.role(), password));
    admit(&server, "host all all 127.0.0.1/32 md5");
    assert_eq!(stack.wire().value("select count(*) from plans"), "2");

    plan(&stack, &format!("{url}?require_auth=md5")).ok();
    for query in [
        "sslmode=require",
        "channel_binding=require",
        "require_auth=!md5",
        "target_session_attrs=standby",
    ] {
        plan(&stack, &format!("{url}?{query}")).failed();
    }
}

#[test]
fn a_string_may_name_a_socket_several_hosts_or_no_password() {
    let server = Postgres::shared();
    let mut stack = Stack::new(CRM);
    let (admin, name, port) = (
        stack.database.admin_role.clone(),
        stack.database.name.clone(),
        server.port,
    );
    stack
        .admin()
        .run(&format!("alter role {admin} password 'a b#@/'"));
    let closed = free_port();
    plan(
        &stack,
        &format!("postgres://{admin}:a%20b%23%40%2F@127.0.0.1:{closed},127.0.0.1:{port}/{name}"),
    )
    .ok();

    let passfile = scratch_dir().join("pgpass");
    fs::write(&passfile, format!("127.0.0.1:{port}:*:{admin}:a b#@/\n")).unwrap();
    fs::set_permissions(&passfile, fs::Permissions::from_mode(0o600)).unwrap();
    let mut command = stack.command("init --agent probe --read plans --yes --dry-run");
    command
        .env("BASALT_ADMIN_DATABASE_URL", format!("dbname={name}"))
        .env("PGPASSFILE", passfile);
    run(command
        .env("PGHOST", "127.0.0.1")
        .env("PGPORT", port.to_string())
        .env("PGUSER", &admin))
    .ok();

    let socket = format!(
        "host={} port={port} user={admin} password='a b#@/' dbname={name}",
        server.data_dir.display()
    );
    assert_eq!(init_and_read(&mut stack, &socket), json!([{"plans": 2}]));
}
