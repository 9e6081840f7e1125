use super::{read, try_write};
use crate::harness::{Sql, Stack};

fn sealed_stack() -> Stack {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Seal");
    read(&mut mcp, &run, "select * from leads where id = 1");
    try_write(&mut mcp, &run, "update leads set score = 1 where id = 1").unwrap();
    stack.cli("verify").ok();
    try_write(&mut mcp, &run, "update leads set score = 2 where id = 2").unwrap();
    stack.cli("verify").ok();
    stack
}

#[test]
fn verify_finds_what_the_owner_edited_or_removed() {
    for (tampering, fault) in [
        (
            "update basalt_guard.changes set intent = 'Something else'",
            "was edited",
        ),
        (
            "update basalt_guard.row_changes set after[4] = '7'",
            "was edited",
        ),
        (
            "update basalt_guard.row_changes set before = null, after = null, pruned = true",
            "was edited",
        ),
        (
            "update basalt_guard.read_packs set lines = replace(lines, 'leads', 'plans')",
            "was edited",
        ),
        ("delete from basalt_guard.changes", "was removed"),
        (
            "delete from basalt_guard.seals where number = 1",
            "the one before it was removed",
        ),
        // A new chain over the forged records is sound in itself; only the kept head tells.
        (
            "delete from basalt_guard.seals; delete from basalt_guard.read_packs",
            "differs from the copy",
        ),
    ] {
        let stack = sealed_stack();
        stack.admin().run(tampering);
        stack.direct().run("select basalt.seal(null)");
        let report = stack.cli("verify").failed().text();
        assert!(report.contains(fault), "{tampering}: {report}");
    }
}

#[test]
fn a_write_that_commits_after_a_later_one_is_still_sealed() {
    let stack = Stack::crm();
    let mut slow = stack.direct();
    slow.run("begin; /* intent: Slow */ update leads set score = 1 where id = 1");
    stack
        .direct()
        .run("/* intent: Quick */ update leads set score = 1 where id = 2");
    stack.cli("verify").ok();
    slow.run("commit");
    stack.cli("verify").ok();
    stack
        .admin()
        .run("delete from basalt_guard.changes where intent like 'Slow%'");
    assert!(stack.cli("verify").failed().text().contains("was removed"));
}

#[test]
fn a_writer_that_seals_inside_its_transaction_hides_nothing() {
    let stack = Stack::installed(crate::harness::CRM, crate::harness::CRM_GRANTS);
    let mut sly = stack.direct();
    sly.run("begin; /* intent: First */ update leads set score = 1 where id = 1");
    stack.admin().run("update leads set score = 1 where id = 2");
    sly.run("select basalt.seal(null)");
    sly.run("/* intent: Second */ update leads set score = 1 where id = 3");
    sly.run("commit");
    stack.cli("verify").ok();
    stack
        .admin()
        .run("delete from basalt_guard.changes where intent = 'Second'");
    assert!(stack.cli("verify").failed().text().contains("was removed"));
}
