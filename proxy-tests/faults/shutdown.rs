//! SIGTERM lets work in progress end, and leaves nothing in the spool.

use std::{fs, thread};

use super::audit::Audit;
use super::caller::{Caller, Told};
use super::{GRANTS, SCHEMA, spool_folder};
use crate::harness::{Signal, Sql, Stack, try_connect, wait_until};

#[test]
fn statements_and_transactions_in_progress_finish_while_new_logins_are_refused() {
    let mut stack = Stack::serving(SCHEMA, GRANTS);
    let (url, run) = (stack.wire_url(), stack.mcp().start_run("Keep busy"));
    let (mut blocker, mut open, _idle) = (stack.admin(), stack.wire(), stack.wire());
    open.run("set basalt.intent = 'Count'; begin; update events set hits = 1 where id = 2");
    blocker.run("begin; select from events where id = 1 for update");

    thread::scope(|scope| {
        let writes = Caller::both(&stack, &run).map(|mut caller| {
            scope.spawn(move || caller.write("update events set hits = hits + 1 where id = 1"))
        });
        let waiting = format!(
            "select count(*) from pg_stat_activity where usename = '{}' and wait_event_type = 'Lock'",
            stack.role()
        );
        let mut watcher = stack.database.superuser();
        wait_until("both writes to block", || watcher.value(&waiting) == "2");

        stack.engine().signal(Signal::SIGTERM);

        wait_until("the port to close", || try_connect(&url).is_err());
        blocker.run("commit");
        open.run("commit");
        assert_eq!(writes.map(|write| write.join().unwrap()), [Told::Done; 2]);
    });

    stack.engine().wait().ok();
    assert_eq!(
        blocker.rows("select hits from events where id <= 2 order by id"),
        ["2", "1"]
    );
}

#[test]
fn stopping_under_load_delivers_the_whole_spool() {
    let mut stack = Stack::serving(SCHEMA, GRANTS);
    let audit = Audit::start(&stack);

    audit.under_load(&mut stack, 3, |stack| {
        stack.engine().signal(Signal::SIGTERM);
        stack.engine().wait().ok();
        assert_eq!(fs::read_dir(spool_folder(stack)).unwrap().count(), 0);
        stack.serve();
    });

    audit.verify(&stack);
}
