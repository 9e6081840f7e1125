//! `basalt verify`.

use super::{assert_shows, crm_with_terminal_key, hold, signing, write};
use crate::calls::{approve, enrol, trust_keys};
use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, text};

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
        &["✓ guard", "✓ keys", "✓ signatures  1 signature", "✓ ledger"],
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

#[test]
fn a_key_that_was_slipped_in_is_found_even_once_it_is_removed() {
    let stack = crm_with_terminal_key();
    let slipped = enrol(&stack);
    assert_shows(&faults(&stack, "keys"), &["Test passkey", "passkey trust"]);

    let held = hold(&mut stack.mcp(), "delete from leads where id = 1");
    approve(&stack, &slipped, &held);
    stack.wire().run(&format!("call basalt.apply('{held}')"));
    stack.admin_cli("passkey remove 'Test passkey'").ok();
    assert_shows(&faults(&stack, "keys"), &["Test passkey"]);

    stack.admin().run(
        "delete from basalt_guard.requests; delete from basalt_guard.signatures;
         delete from basalt_guard.keys where kind = 'PASSKEY'",
    );
    assert_shows(&faults(&stack, "signatures"), &["has no signature"]);
}

#[test]
fn a_trusted_key_that_is_swapped_or_brought_back_is_found() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    enrol(&stack);
    stack.cli("passkey trust 00ff").failed();
    trust_keys(&stack);
    stack.cli("verify").ok();

    let mut admin = stack.admin();
    let flip = "update basalt_guard.keys set public_key = set_bit(public_key, 9, 1 - get_bit(public_key, 9))";
    admin.run(flip);
    assert_shows(&faults(&stack, "keys"), &["not enrolled on this computer"]);
    admin.run(flip);

    stack.admin_cli("passkey remove 'Test passkey'").ok();
    stack.cli("verify").ok();
    admin.run("update basalt_guard.keys set removed_at = null");
    assert_shows(&faults(&stack, "keys"), &["can sign again"]);
}

#[test]
fn an_undo_whose_plan_differs_from_the_signed_one_is_found() {
    let stack = crm_with_terminal_key();
    let (mut mcp, mut admin) = (stack.mcp(), stack.admin());
    let run = mcp.start_run("Contact the new leads");
    write(
        &mut mcp,
        &run,
        "update leads set status = 'CONTACTED' where id <= 3",
    );
    write(
        &mut mcp,
        &run,
        "update lead_notes set body = 'Called' where id = 1",
    );
    admin.run("update leads set score = 9 where id = 3");
    signing(
        &stack,
        "revert --last --yes --own-columns --keep public.lead_notes",
    )
    .ok();
    stack.cli("verify").ok();

    admin.run(
        "create temp table lines as table basalt_guard.revert_lines;
         create temp table intents as select intent from basalt_guard.reverts",
    );
    for edit in [
        "update basalt_guard.revert_lines set target[2] = 'Forged' where own_places is null and conflict is null",
        "update basalt_guard.revert_lines set target[own_places[1]] = 'LOST' where own_places is not null",
        "update basalt_guard.revert_lines set conflict = null",
        "delete from basalt_guard.revert_lines",
        "update basalt_guard.reverts set intent = 'Something else'",
    ] {
        admin.run(edit);
        assert_shows(&faults(&stack, "signatures"), &["other contents"]);
        admin.run(
            "delete from basalt_guard.revert_lines; insert into basalt_guard.revert_lines table lines;
             update basalt_guard.reverts set intent = (table intents)",
        );
    }
    // What applying may itself change.
    admin.run(
        "update basalt_guard.revert_lines set target[2] = 'Renamed' where own_places is not null;
         update basalt_guard.revert_lines set conflict = 'ROW_GONE' where conflict is null",
    );
    stack.cli("verify").ok();
}

#[test]
fn every_kind_of_change_to_the_guards_tables_is_found() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let mut admin = stack.admin();
    admin.run("create index on basalt_guard.keys (label)");
    stack.cli("verify").ok();

    let on_leads = admin.value(
        "select pg_get_triggerdef(oid) from pg_trigger where tgrelid = 'leads'::regclass and not tgisinternal",
    );
    let name = on_leads.split(' ').nth(2).unwrap();
    let blinded = format!(
        "{}; alter table leads enable always trigger {name}",
        on_leads
            .replace("CREATE", "CREATE OR REPLACE")
            .replace(" WHEN (", " WHEN (false and ")
    );
    let edits = [
        (&blinded[..], "of public.leads was changed"),
        (
            "alter table lead_notes disable trigger user",
            "public.lead_notes, which has no working trigger",
        ),
        (
            "alter table basalt_guard.keys add note text",
            "column note of basalt_guard.keys is not part",
        ),
        (
            "alter table basalt_guard.keys alter origin drop not null",
            "column origin of basalt_guard.keys was changed",
        ),
        (
            "alter table basalt_guard.keys alter rp_id type varchar(9)",
            "column rp_id of basalt_guard.keys was changed",
        ),
        (
            "alter table basalt_guard.requests alter link_seed set default '00000000-0000-0000-0000-000000000000'",
            "column link_seed of basalt_guard.requests was changed",
        ),
        (
            "alter table basalt_guard.keys drop constraint keys_label_check,
               add constraint keys_label_check check (length(label) between 0 and 100)",
            "a check constraint of basalt_guard.keys was changed",
        ),
        (
            "alter table basalt_guard.keys drop constraint keys_credential_id_key",
            "unique key (credential_id) of basalt_guard.keys is missing",
        ),
        (
            "alter table basalt_guard.signatures drop constraint signatures_key_id_fkey",
            "foreign key (key_id) of basalt_guard.signatures is missing",
        ),
        (
            "drop index basalt_guard.signatures_counter;
             create unique index signatures_counter on basalt_guard.signatures (key_id, counter) where counter > 9",
            "index signatures_counter of basalt_guard.signatures was changed",
        ),
        (
            "create trigger quiet before update on basalt_guard.keys for each row
             execute function suppress_redundant_updates_trigger()",
            "trigger quiet of basalt_guard.keys is not part",
        ),
        (
            "create rule lose as on insert to basalt_guard.seals do instead nothing",
            "rule lose of basalt_guard.seals is not part",
        ),
        (
            "create table more_keys () inherits (basalt_guard.keys)",
            "table public.more_keys is not part",
        ),
        (
            "alter table basalt_guard.enrolments set unlogged",
            "table basalt_guard.enrolments was changed",
        ),
        (
            "alter function basalt_guard.request_status immutable",
            "basalt_guard.request_status(request requests) was changed",
        ),
    ];
    for (edit, _) in edits {
        admin.run(edit);
    }
    assert_shows(&faults(&stack, "guard"), &edits.map(|(_, fault)| fault));
}
