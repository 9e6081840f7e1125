//! `basalt verify`.

use super::{assert_shows, crm_with_terminal_key, hold, signing};
use crate::harness::{Sql, Stack, text};

/// The faults of one check, which must have failed.
#[track_caller]
fn faults(stack: &Stack, name: &str) -> String {
    let checks = stack.cli("verify --json").failed().json();
    let check = checks
        .as_array()
        .unwrap()
        .iter()
        .find(|check| text(&check["check"]) == name)
        .unwrap();
    assert_eq!(check["ok"], false, "{checks:#}");
    check["faults"].to_string()
}

#[test]
fn an_approval_that_was_forged_or_edited_in_the_database_is_found() {
    let stack = crm_with_terminal_key();
    let mut mcp = stack.mcp();
    let [signed, unsigned] =
        [1, 2].map(|id| hold(&mut mcp, &format!("delete from leads where id = {id}")));
    signing(&stack, &format!("approve --yes {signed}")).ok();
    assert_shows(
        &stack.cli("verify").ok().stdout,
        &["✓ guard", "✓ signatures  1 signature", "✓ ledger"],
    );

    let borrow = format!(
        "(select signature_id, signed_at from basalt_guard.requests where id = '{signed}')"
    );
    let edits = [
        (
            "requests",
            format!("(signature_id, signed_at) = {borrow} where id = '{unsigned}'"),
            &format!("(signature_id, signed_at) = (null, null) where id = '{unsigned}'")[..],
            "something else",
        ),
        (
            "requests",
            "expires_at = expires_at + '1 day'".into(),
            "expires_at = expires_at - interval '1 day'",
            "something else",
        ),
        (
            "holds",
            r#"effect = effect || '{"more": 1}'"#.into(),
            "effect = effect - 'more'",
            "other contents",
        ),
        (
            "signatures",
            r"signature = signature || '\x00'".into(),
            "signature = substr(signature, 1, length(signature) - 1)",
            "does not match its key",
        ),
    ];
    let mut admin = stack.admin();
    for (table, edit, repair, fault) in edits {
        admin.run(&format!("update basalt_guard.{table} set {edit}"));
        assert_shows(&faults(&stack, "signatures"), &[fault]);
        admin.run(&format!("update basalt_guard.{table} set {repair}"));
        stack.cli("verify").ok();
    }
}

#[test]
fn a_guard_whose_signature_check_was_replaced_is_found() {
    let stack = Stack::crm();
    stack.admin().run(
        "create or replace function basalt_guard.verify_es256(public_key bytea, message bytea, signature bytea)
         returns boolean language sql as 'select true'",
    );
    assert_shows(&faults(&stack, "guard"), &["verify_es256"]);
}
