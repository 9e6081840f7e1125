//! The tools behind PgBouncer in transaction mode, where no session state survives a call.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::calls::{approval_id, approve, with};
use crate::harness::*;

/// Takes its idle backends in turn, so that consecutive transactions never share one.
fn start_pgbouncer(database: &Database) -> (Process, u16) {
    let (port, folder) = (free_port(), scratch_dir());
    let superuser: postgres::Config = database.superuser_url().parse().unwrap();
    let password = str::from_utf8(superuser.get_password().unwrap()).unwrap();
    let users = folder.join("users.txt");
    fs::write(&users, format!("\"postgres\" \"{password}\"\n")).unwrap();
    let settings = format!(
        "[databases]\n{} = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\nauth_user = postgres\n\
         pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3\n",
        database.name,
        database.port,
        users.display()
    );
    fs::write(folder.join("pgbouncer.ini"), settings).unwrap();
    let program = which::which("pgbouncer").unwrap_or_else(|_| "/usr/sbin/pgbouncer".into());
    let mut command = Command::new(program);
    if nix::unistd::Uid::effective().is_root() {
        command.args(["--user", "nobody"]);
    }
    let mut pgbouncer = Process::spawn(command.arg(folder.join("pgbouncer.ini")));
    pgbouncer.wait_for("process up");
    (pgbouncer, port)
}

#[test]
fn reads_writes_holds_and_undo_work_behind_a_transaction_pooler() {
    let mut stack = Stack::new(CRM);
    let (_pgbouncer, port) = start_pgbouncer(&stack.database);
    stack.database.port = port;
    let said = stack.init(CRM_GRANTS).text();
    assert!(said.contains("transaction"), "{said}");
    stack.serve();
    let (mut mcp, key) = (stack.mcp(), crate::calls::enrol(&stack));
    let run_id = mcp.start_run("Tidy the leads");

    for id in 1..=8 {
        let read = json!({"sql": "select score from leads where id = any($1)", "params": [[id]], "runId": run_id});
        assert_eq!(mcp.call("query", read)["rows"], json!([{"score": 0}]));
        let sql = "update leads set score = $1 where id = $1";
        mcp.call(
            "write",
            json!({"sql": sql, "params": [id], "intent": "Score it", "runId": run_id}),
        );
    }
    let delete =
        json!({"sql": "delete from leads where id = 9", "intent": "Spam", "runId": run_id});
    let id = approval_id(&mcp.fails("write", delete.clone()));
    approve(&stack, &key, &id);
    assert_eq!(
        mcp.call("write", with(&delete, json!({"approvalId": id})))["rows"],
        3
    );
    assert_eq!(
        stack
            .admin()
            .value("select count(*), sum(score) from leads"),
        "99|36"
    );

    crate::calls::undo_run(&stack, &key, &run_id);
    assert_eq!(
        stack
            .admin()
            .value("select count(*), sum(score) from leads"),
        "100|0"
    );
}
