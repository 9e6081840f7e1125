//! From the first byte to the first `ReadyForQuery`.

use std::io::Write;
use std::process::Command;

use super::raw::{Frames, Raw};
use crate::harness::{CRM, CRM_GRANTS, Process, Stack, pg_command, run};

#[test]
fn a_wrong_password_and_an_unknown_agent_look_alike() {
    let stack = Stack::crm();
    let mut url = url::Url::parse(&stack.wire_url()).unwrap();
    let database_password = url::Url::parse(&stack.direct_url())
        .unwrap()
        .password()
        .map(str::to_owned);
    url.set_password(database_password.as_deref()).unwrap();
    let wrong_password = Raw::log_in(url.as_str(), 0, &[]).err().unwrap();
    url.set_username("nobody").unwrap();
    let unknown_agent = Raw::log_in(url.as_str(), 0, &[]).err().unwrap();
    assert_eq!(wrong_password.field(b'C'), "28P01");
    assert_eq!(
        format!("{wrong_password:#}").replace(&stack.agent, "nobody"),
        format!("{unknown_agent:#}")
    );
}

#[test]
fn the_client_gets_the_servers_own_parameters() {
    let stack = Stack::crm();
    let parameters = |url: &str| {
        let raw = Raw::with(
            url,
            &[("application_name", "report"), ("TimeZone", "Asia/Tokyo")],
        );
        let mut reported: Vec<_> = raw
            .greeting
            .0
            .iter()
            .filter(|reply| reply.tag == b'S')
            .map(ToString::to_string)
            .collect();
        reported.sort();
        reported
    };
    // The second time, the database connection is a warm one.
    for _ in 0..2 {
        assert_eq!(
            parameters(&stack.wire_url()),
            parameters(&stack.direct_url())
        );
    }
}

#[test]
fn startup_options_apply_or_are_refused_by_name() {
    let stack = Stack::crm();
    let url = stack.wire_url();
    let mut raw = Raw::with(
        &url,
        &[("options", "-c search_path=shop -c statement_timeout=750")],
    );
    raw.query("set search_path = public; reset all").ok();
    assert_eq!(raw.query("show search_path").value(), "shop");
    assert_eq!(raw.query("show statement_timeout").value(), "750ms");

    for (name, value, named) in [
        ("options", "-c statement_timeout=0", "statement_timeout"),
        ("options", "-c role=x", "role"),
        (
            "session_replication_role",
            "replica",
            "session_replication_role",
        ),
        ("client_encoding", "SJIS", "client_encoding"),
        ("replication", "database", "replication"),
    ] {
        let error = Raw::log_in(&url, 0, &[(name, value)]).err().unwrap();
        assert!(
            error.field(b'S') == "FATAL" && error.field(b'M').contains(named),
            "{error:#}"
        );
    }
}

#[test]
fn newer_versions_and_unknown_extensions_are_negotiated_down() {
    let stack = Stack::crm();
    let url = stack.wire_url();
    let exact = Raw::log_in(&url, 2, &[]).unwrap();
    assert_eq!(
        (
            exact.greeting.count(b'v'),
            exact.greeting.first(b'K').body.len()
        ),
        (0, 20)
    );

    let mut newer = Raw::log_in(&url, 9, &[("_pq_.shiny", "on")]).unwrap();
    assert_eq!(
        newer.greeting.first(b'v').body,
        b"\0\x03\0\x02\0\0\0\x01_pq_.shiny\0"
    );
    assert_eq!(newer.query("select 1").value(), "1");

    let mut ancient = Raw::unannounced(&url);
    ancient.send_bytes(&super::raw::counted(b"\0\x02\0\0user\0x\0\0"));
    ancient.until_end().are("E(0A000)");
}

#[test]
fn nothing_runs_before_the_login_is_done() {
    let stack = Stack::crm();
    let mut raw = Raw::unannounced(&stack.wire_url());
    raw.send_bytes(&super::raw::counted(
        format!("\0\x03\0\0user\0{}\0\0", stack.agent).as_bytes(),
    ));
    raw.send(&Frames::new().query("select * from leads"));
    raw.until_end().are("R E(08P01)");
}

fn serving_tls() -> (Stack, std::path::PathBuf) {
    let (mut stack, certificate) = installed_with_tls();
    stack.serve();
    (stack, certificate)
}

fn installed_with_tls() -> (Stack, std::path::PathBuf) {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let identity =
        rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])
            .unwrap();
    let certificate = stack.home.join("cert.pem");
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(
        stack.home.join("key.pem"),
        identity.signing_key.serialize_pem(),
    )
    .unwrap();
    let mut config = std::fs::OpenOptions::new()
        .append(true)
        .open(stack.home.join("config.toml"))
        .unwrap();
    writeln!(
        config,
        "\n[tls]\ncertificate = \"cert.pem\"\nkey = \"key.pem\""
    )
    .unwrap();
    (stack, certificate)
}

#[test]
fn libpq_verifies_the_certificate_and_binds_the_channel() {
    let (stack, certificate) = serving_tls();
    // libpq 14 matches only names in a certificate, not addresses.
    let url = stack.wire_url().replace("127.0.0.1", "localhost");
    let base = url.split('?').next().unwrap();
    let url = format!(
        "{base}?sslmode=verify-full&channel_binding=require&sslrootcert={}",
        certificate.display()
    );
    let output = run(pg_command("psql").args(["-XAtc", "select count(*) from leads", &url])).ok();
    assert_eq!(output.stdout.trim(), "100");

    // `./dev postgres 18` has a libpq that can ask for these.
    if run(pg_command("psql").arg("--version"))
        .stdout
        .contains(") 18.")
    {
        let newest = format!("{url}&sslnegotiation=direct&min_protocol_version=3.2");
        let mut psql = pg_command("psql");
        psql.args([
            "-XAt",
            "-c",
            "\\conninfo",
            "-c",
            "select pg_typeof(1)",
            &newest,
        ]);
        let shown = run(&mut psql).ok().stdout;
        for line in ["Protocol Version|3.2", "ALPN|postgresql", "integer"] {
            assert!(shown.contains(line), "{shown}");
        }
    }
}

#[test]
#[expect(
    deprecated,
    reason = "ring is the only provider that this project builds"
)]
fn tls_may_start_at_once_if_it_names_the_protocol() {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;
    use std::io::Read;

    let (stack, certificate) = serving_tls();
    let first_reply = |alpn: &[&[u8]]| {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(&certificate).unwrap())
            .unwrap();
        let mut config = rustls::ClientConfig::builder()
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = alpn.iter().map(|name| name.to_vec()).collect();
        let tls =
            rustls::ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        let mut stream = rustls::StreamOwned::new(
            tls,
            std::net::TcpStream::connect(("127.0.0.1", stack.port)).unwrap(),
        );
        stream
            .write_all(&super::raw::counted(
                format!("\0\x03\0\0user\0{}\0\0", stack.agent).as_bytes(),
            ))
            .ok()?;
        let mut reply = [0; 27];
        stream
            .read_exact(&mut reply)
            .ok()
            .map(|()| String::from_utf8_lossy(&reply[9..]).into_owned())
    };
    assert_eq!(
        first_reply(&[b"postgresql"]).as_deref(),
        Some("SCRAM-SHA-256-PLUS")
    );
    assert_eq!(first_reply(&[]), None);
}

#[test]
#[ignore = "needs leave to make a network namespace, and iproute2"]
fn beyond_loopback_a_login_needs_tls() {
    let (stack, _) = installed_with_tls();
    let (url, settings) = (stack.wire_url(), stack.home.join("config.toml"));
    let local = std::fs::read_to_string(&settings).unwrap();
    std::fs::write(&settings, local.replacen("127.0.0.1", "0.0.0.0", 1)).unwrap();
    let script = r#"ip link set lo up && ip address add 192.0.2.1/32 dev lo && exec "$0" serve"#;
    let mut apart = Command::new("unshare");
    apart.args(["-rn", "sh", "-c", script, env!("CARGO_BIN_EXE_basalt")]);
    let mut engine = Process::spawn(apart.env("BASALT_HOME", &stack.home));
    engine.wait_for("Basalt is ready");

    let refusal = |host: &str, mode: &str| {
        let base = url.split('?').next().unwrap().replace("127.0.0.1", host);
        let mut psql = Command::new("nsenter");
        psql.args([
            "--preserve-credentials",
            "-U",
            "-n",
            "-t",
            &engine.id().to_string(),
        ])
        .arg(pg_command("psql").get_program())
        .args(["-Xc", "select", &format!("{base}?sslmode={mode}")]);
        run(&mut psql).failed().stderr
    };
    // Postgres is outside the namespace, so a login that succeeds ends there.
    for (host, mode, expected) in [
        ("192.0.2.1", "disable", "this port needs TLS"),
        ("192.0.2.1", "require", "UNAVAILABLE"),
        ("127.0.0.1", "disable", "UNAVAILABLE"),
    ] {
        let told = refusal(host, mode);
        assert!(told.contains(expected), "{host} {mode}: {told}");
    }
}
