//! A database shaped like a hosted one: TLS from a private CA, row-level security on every table,
//! broad default grants, and a cascade into a table of the platform's.

use serde_json::json;

use super::*;
use crate::calls::{approval_id, enrol, with};

const PLATFORM: &str = "
create role anon;
create role platform;
alter default privileges for role OWNER grant all on tables to anon;
alter default privileges for role OWNER grant all on schemas to anon;
alter default privileges for role OWNER revoke execute on functions from public;
revoke connect on database DATABASE_NAME from public;
revoke all on schema public from public;
";

const APPLICATION: &str = "
create table profiles (id serial primary key, name text not null);
create table posts (id serial primary key, author int references profiles on delete cascade);
alter table profiles enable row level security;
alter table posts enable row level security;
create policy own_rows on profiles to anon using (false);
insert into profiles (name) values ('Ada'), ('Bo');
insert into posts (author) values (1), (1);
";

const UPLOADS: &str = "
create table uploads (id int primary key, owner int references profiles on delete cascade);
alter table uploads owner to platform;
insert into uploads values (1, 1);
";

#[test]
fn goes_from_init_to_undo_once_told_what_to_change() {
    let server = Postgres::with_tls();
    let mut stack = Stack::on(&server, "");
    let Database {
        name, admin_role, ..
    } = stack.database.clone();
    let mut superuser = stack.database.superuser();
    superuser.run(
        &PLATFORM
            .replace("OWNER", &admin_role)
            .replace("DATABASE_NAME", &name),
    );
    stack.admin().run(APPLICATION);
    superuser.run(UPLOADS);
    let url = format!(
        "{}?sslmode=verify-full&sslrootcert={}",
        stack.database.admin_url(),
        server.ca_file().display()
    );
    let init = |flags: &str| {
        let Stack {
            agent,
            port,
            pages_port,
            ..
        } = &stack;
        let mut command = stack.command(&format!(
            "init --agent {agent} --yes --listen 127.0.0.1:{port} --pages 127.0.0.1:{pages_port} {flags}"
        ));
        run(command.env("BASALT_ADMIN_DATABASE_URL", &url))
    };

    let refusal = init("--write profiles,posts").failed().stderr;
    let cure = format!("ALTER TABLE public.uploads OWNER TO \"{admin_role}\";");
    assert_has(&refusal, &cure);
    superuser.run(&cure);
    assert_has(
        &init("--write profiles,posts").ok().stderr,
        "--agent-rls=all-rows",
    );
    init("--agent-rls=all-rows").ok();
    assert_has(&stack.direct_url(), "verify-full");
    let leaked = "select has_schema_privilege('anon', 'basalt_guard', 'usage')
                  or has_table_privilege('anon', 'basalt_guard.row_changes', 'select')";
    assert_eq!(superuser.value(leaked), "f");

    stack.serve();
    let mut mcp = stack.mcp();
    let key = enrol(&stack);
    assert_eq!(codes(&mcp.call("status", json!({}))), [""; 0]);
    let run_id = mcp.start_run("Remove Ada");
    let delete =
        json!({"sql": "delete from profiles where id = 1", "intent": "She asked", "runId": run_id});
    let id = approval_id(&mcp.fails("write", delete.clone()));
    // The harness's own client knows no TLS settings.
    let direct = stack.direct_url();
    key.approve(
        &mut connect(direct.split('?').next().unwrap()),
        id.parse().unwrap(),
    );
    assert_eq!(
        mcp.call("write", with(&delete, json!({"approvalId": id})))["rows"],
        4
    );

    let asked = mcp.call(
        "request_revert",
        json!({"runId": run_id, "intent": "A mistake"}),
    );
    let revert_id = text(&asked["revertId"]);
    key.approve(
        &mut connect(direct.split('?').next().unwrap()),
        revert_id.parse().unwrap(),
    );
    assert_eq!(
        mcp.call("request_revert", json!({"revertId": revert_id}))["status"],
        "APPLIED"
    );
    let counts = "select (select count(*) from profiles), (select count(*) from posts), count(*) from uploads";
    assert_eq!(stack.admin().rows(counts), ["2|2|1"]);
}

#[test]
fn all_rows_covers_later_tables_and_can_be_taken_back() {
    let schema = format!(
        "{CRM} alter table leads enable row level security; alter table plans enable row level security"
    );
    let stack = Stack::installed(&schema, "--write leads --agent-rls=all-rows");
    stack.init("--read plans");
    let counts = "select (select count(*) from leads), count(*) from plans";
    assert_eq!(stack.direct().rows(counts), ["100|2"]);
    stack.init("--agent-rls=policies");
    assert_eq!(stack.direct().rows(counts), ["0|0"]);
}
