//! `basalt init`: access, limits, passwords, and never getting in the application's way.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use super::*;

#[test]
fn grants_what_is_named_and_stores_no_admin_password() {
    let stack = Stack::new(CRM);
    let output = stack.init(CRM_GRANTS);
    let mut agent = writer(&stack);
    agent.run("insert into leads (name) values ('New')");
    assert_eq!(agent.value("select count(*) from plans"), "2");
    for sql in [
        "update plans set name = 'x'",
        "table secrets",
        "truncate lead_notes",
    ] {
        assert_eq!(agent.fails(sql).sql_state, PERMISSION_DENIED, "{sql}");
    }
    assert_eq!(agent.value("show statement_timeout"), "30s");

    let agent_file = stack.home.join(format!("agents/{}.toml", stack.agent));
    for file in [agent_file, stack.home.join("config.toml")] {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!fs::read_to_string(file).unwrap().contains("admin-secret"));
    }
    for secret in ["admin-secret", "bsl_"] {
        assert!(!output.text().contains(secret), "{}", output.text());
    }
    for host in ["claude mcp add", "Claude Desktop", "Cursor", "VS Code"] {
        assert_has(&output.stdout, host);
    }
}

#[test]
fn a_second_run_keeps_what_it_does_not_name() {
    let stack = Stack::installed(CRM, "--write leads,lead_notes --hold-over 2 --budget off");
    let urls = (stack.wire_url(), stack.direct_url());
    stack.init("--read plans,lead_notes --refuse-over 4");
    assert_eq!((stack.wire_url(), stack.direct_url()), urls);

    let mut agent = writer(&stack);
    let update = |rows| format!("update leads set score = 1 where id <= {rows}");
    agent.run(&update(2));
    assert_eq!(agent.fails(&update(3)).sql_state, HELD);
    assert_eq!(agent.fails(&update(5)).sql_state, TOO_MANY_ROWS);
    assert!(agent.json("select basalt.policy()")["budget"].is_null());
    let demoted = agent.fails("update lead_notes set body = '' where id = 1");
    assert_eq!(demoted.sql_state, PERMISSION_DENIED);

    stack.init("--read 'public.*' --revoke plans,secrets");
    agent.run(&update(1));
    assert_eq!(agent.fails("table plans").sql_state, PERMISSION_DENIED);
}

#[test]
fn tables_take_policies_of_their_own() {
    let flags = "--write leads,lead_notes,plans --always-hold plans --never-delete lead_notes \
                 --table-limits leads=1/3 --volatile leads.score --allow-function pg_sleep";
    let stack = Stack::installed(CRM, flags);
    let mut agent = writer(&stack);
    let rename = "update plans set name = 'x' where id = 1";
    assert_eq!(agent.fails(rename).sql_state, HELD);
    assert_eq!(
        agent.fails("delete from lead_notes where id = 1").sql_state,
        "BS007"
    );
    assert_eq!(
        agent
            .fails("update leads set score = 1 where id <= 2")
            .sql_state,
        HELD
    );
    assert_eq!(
        agent
            .fails("update leads set score = 1 where id <= 4")
            .sql_state,
        TOO_MANY_ROWS
    );
    assert_eq!(
        agent.json("select basalt.policy()")["allowedFunctions"][0],
        "pg_sleep"
    );

    stack.init("--default-policy plans --disallow-function pg_sleep");
    agent.run(rename);
    assert!(agent.json("select basalt.policy()")["allowedFunctions"][0].is_null());
}

#[test]
fn bad_input_is_explained_and_changes_nothing() {
    let stack = Stack::new(CRM);
    let before = schema_dump(&stack.database);
    for (flags, expected) in [
        ("", "--write or --read"),
        ("--write laeds", "Did you mean public.leads?"),
        ("--write 'shop.*'", "matches no table"),
        ("--write 'leads; drop table plans'", "there is no table"),
        ("--write leads --hide leads.nmae", "has: id, name"),
        ("--write leads --hide leads.id", "primary key"),
        ("--write leads --hide plans.name", "does not have"),
        ("--write leads --hold-over 60", "Raise the limit"),
        ("--write leads --budget 3000000000", "number of rows"),
        ("--write leads --table-limits leads=5", "TABLE=HOLD/REFUSE"),
        (
            "--write leads --table-limits leads=1/3000000000",
            "TABLE=HOLD/REFUSE",
        ),
        ("--write leads --always-hold plans", "takes no policy"),
        ("--write leads --allow-function nope", "no function `nope`"),
    ] {
        assert_has(&stack.try_init(flags).failed().stderr, expected);
    }
    let unagreed = stack.admin_cli(&format!("init --agent {} --write leads", stack.agent));
    assert_has(&unagreed.failed().stderr, "--yes");
    let no_url = stack.cli("init --agent bot --write leads --yes");
    assert_has(&no_url.failed().stderr, "BASALT_ADMIN_DATABASE_URL");
    let open_port = stack.admin_cli("init --agent bot --write leads --yes --listen 0.0.0.0:6543");
    assert_has(&open_port.failed().stderr, "TLS");

    assert_same_dump(&schema_dump(&stack.database), &before);
    assert!(!has_role(&stack) && !stack.home.exists());
}

#[test]
fn a_dry_run_prints_sql_that_does_the_same() {
    let stack = Stack::new(CRM);
    let before = schema_dump(&stack.database);
    let script = stack.init(&format!("{CRM_GRANTS} --dry-run")).stdout;
    assert_same_dump(&schema_dump(&stack.database), &before);
    assert!(!has_role(&stack) && !stack.home.exists());
    assert!(!script.contains("SCRAM-SHA-256$"));

    stack.admin().run(&script);
    let by_hand = schema_dump(&stack.database);
    stack.init(&format!("{CRM_GRANTS} --rotate-password"));
    assert_same_dump(&schema_dump(&stack.database), &by_hand);
}

#[test]
fn waits_for_the_application_without_stalling_it_and_resumes() {
    let stack = Stack::new(CRM);
    let mut long_transaction = stack.admin();
    long_transaction.run("begin; update lead_notes set body = 'busy' where id = 1");
    let words = format!("init --agent {} --yes {CRM_GRANTS}", stack.agent);
    let mut init = Process::spawn(&mut stack.admin_command(&words));
    init.wait_for("Waiting for a transaction that uses public.lead_notes");

    // Behind a plain CREATE TRIGGER, this would queue until the long transaction ends.
    let mut application = stack.admin();
    application.run("update lead_notes set body = 'through' where id = 2");
    init.signal(Signal::SIGKILL);
    init.wait();
    let half_done = format!(
        "select rolcanlogin, has_table_privilege(oid, 'leads', 'select'),
           has_schema_privilege(oid, 'basalt', 'usage')
         from pg_roles where rolname = '{}'",
        stack.role()
    );
    assert_eq!(application.rows(&half_done), ["f|f|f"]);

    let mut init = Process::spawn(&mut stack.admin_command(&words));
    init.wait_for("Waiting for a transaction");
    long_transaction.run("commit");
    init.wait().ok();
    assert_eq!(
        writer(&stack)
            .fails("delete from lead_notes where id = 1")
            .sql_state,
        HELD
    );
}

#[test]
fn rotating_replaces_both_passwords() {
    let stack = Stack::crm();
    let old = [stack.wire_url(), stack.direct_url()];
    stack.init("--rotate-password");
    for url in old {
        wait_until("the old password to fail", || try_connect(&url).is_err());
    }
    assert_eq!(stack.wire().value("select count(*) from plans"), "2");
}

#[test]
fn a_login_in_use_elsewhere_is_not_taken_by_accident() {
    let first = Stack::installed(CRM, CRM_GRANTS);
    let mut second = Stack::new(CRM);
    second.agent.clone_from(&first.agent);
    let refusal = second.try_init(CRM_GRANTS).failed().stderr;
    assert_has(
        &refusal,
        &format!("already in use, in database {}", first.database.name),
    );

    second.home.clone_from(&first.home);
    assert_has(
        &second.try_init(CRM_GRANTS).failed().stderr,
        "Choose another name",
    );
    assert_eq!(first.direct().value("select count(*) from plans"), "2");
}

#[test]
fn an_agent_follows_its_database_to_a_new_server() {
    let mut stack = Stack::installed(CRM, "--write leads --hold-over 1");
    let old = stack.database.clone();
    let server = Postgres::private();
    let dump =
        run(pg_command("pg_dumpall").args(["--roles-only", "-d", &old.superuser_url()])).ok();
    let ours = |line: &&str| {
        let mut words = line.split([' ', ';']);
        matches!(words.next(), Some("CREATE" | "ALTER" | "GRANT"))
            && words.any(|word| word == old.admin_role || word == stack.role())
    };
    let roles: Vec<_> = dump.stdout.lines().filter(ours).collect();
    connect(&server.superuser_url("postgres")).run(&roles.join("\n"));
    let file = scratch_dir().join("dump.sql");
    run(pg_command("pg_dump")
        .args(["--create", &old.admin_url(), "--file"])
        .arg(&file))
    .ok();
    let restore = [
        "-v",
        "ON_ERROR_STOP=1",
        &server.superuser_url("postgres"),
        "--file",
    ];
    run(pg_command("psql").args(restore).arg(&file)).ok();

    stack.database.port = server.port;
    stack.init("");
    let mut agent = writer(&stack);
    assert_eq!(
        agent.value("select inet_server_port()"),
        server.port.to_string()
    );
    assert_eq!(
        agent
            .fails("update leads set score = 1 where id <= 2")
            .sql_state,
        HELD
    );
}

#[test]
fn an_admin_who_lacks_a_right_is_told_which() {
    let stack = Stack::new(CRM);
    let Database {
        name, admin_role, ..
    } = &stack.database;
    let mut superuser = stack.database.superuser();
    superuser.run(&format!("alter role {admin_role} nocreaterole"));
    assert_has(&stack.try_init(CRM_GRANTS).failed().stderr, "CREATEROLE;");
    superuser.run(&format!(
        "revoke create on database {name} from {admin_role}"
    ));
    assert_has(
        &stack.try_init(CRM_GRANTS).failed().stderr,
        "GRANT CREATE ON DATABASE",
    );
    superuser.run("create schema basalt");
    assert_has(&stack.try_init(CRM_GRANTS).failed().stderr, "Rename it");
}

#[test]
fn only_the_admin_resumes() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let update = "update leads set score = 1 where id = 1";
    stack.cli("pause").ok();
    stack.cli("resume").failed();
    stack.init("--read secrets --show secrets.token");
    assert_eq!(writer(&stack).fails(update).detail["reason"], "PAUSED");
    stack.admin_cli("resume").ok();
    writer(&stack).run(update);
}
