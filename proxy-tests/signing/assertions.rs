//! What the guard takes for a person's signature, and what it does not.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::json;

use super::arithmetic::damage;
use super::authenticator::{Ceremony, USER_PRESENT, USER_VERIFIED, base64url, challenge, deliver};
use super::{Authenticator, Desk, cause};
use crate::harness::{Sql, text};

const BAD_SIGNATURE: &str = "APPROVAL_INVALID/BAD_SIGNATURE";
const REVOKED: &str = "APPROVAL_INVALID/PASSKEY_REVOKED";

#[test]
fn a_signature_of_either_algorithm_is_accepted_and_names_its_key() {
    let mut desk = Desk::new();
    let rsa = Authenticator::new_rsa(&desk.stack.origin()).enrolled(&mut desk.admin, "Laptop");
    let (first, second) = (desk.open("HOLD"), desk.open("HOLD"));
    for (passkey, id, label) in [
        (&desk.passkey, first, "Test passkey"),
        (&rsa, second, "Laptop"),
    ] {
        let signed = passkey
            .try_approve(&mut desk.agent, &[id], None)
            .expect("accepted");
        assert_eq!(
            (text(&signed[0]["status"]), text(&signed[0]["signedBy"])),
            ("SIGNED", label)
        );
    }
}

#[test]
fn each_check_of_an_assertion_refuses_on_its_own() {
    let mut desk = Desk::new();
    let id = desk.open("HOLD");
    let challenge = desk.challenge(&[id]);
    let faults: [fn(&mut Ceremony); 11] = [
        |ceremony| ceremony.client_data["type"] = json!("webauthn.create"),
        |ceremony| ceremony.client_data["challenge"] = json!(base64url([7; 32])),
        |ceremony| ceremony.client_data["challenge"] = json!(null),
        |ceremony| ceremony.client_data["origin"] = json!("http://localhost:1"),
        |ceremony| ceremony.client_data["crossOrigin"] = json!(true),
        |ceremony| ceremony.client_data["topOrigin"] = json!("https://example.com"),
        |ceremony| ceremony.client_data["extra"] = json!("\0"),
        |ceremony| ceremony.client_data = json!([]),
        |ceremony| ceremony.rp_id = "example.com".into(),
        |ceremony| ceremony.flags = USER_PRESENT,
        |ceremony| ceremony.flags = USER_VERIFIED,
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let signed = desk.passkey.sign_altered(&challenge, fault);
        assert_eq!(
            desk.refusal(&[id], &signed),
            BAD_SIGNATURE,
            "fault {number}"
        );
    }
    assert_eq!(desk.status(id), "PENDING");
    // Browsers add members to the client data on purpose, and synced passkeys set more flags.
    let signed = desk.passkey.sign_altered(&challenge, |ceremony| {
        ceremony.client_data["other_keys_can_be_added_here"] = json!("é");
        ceremony.flags |= 0x18;
    });
    desk.deliver(&[id], &signed);
    assert_eq!(desk.status(id), "SIGNED");
}

#[test]
fn malformed_parts_are_refused_as_bad_signatures() {
    let mut desk = Desk::new();
    let id = desk.open("HOLD");
    let challenge = desk.challenge(&[id]);
    let valid = desk.passkey.sign(&challenge);
    let junk = [
        json!(null),
        json!(""),
        json!("A"),
        json!("not base64!"),
        json!(7),
        json!([]),
        json!([null]),
        json!({}),
        json!(base64url([0xff; 40])),
        json!("A".repeat(100_000)),
    ];
    for value in junk {
        assert_eq!(desk.refusal(&[id], &value), BAD_SIGNATURE);
        for part in [
            "digests",
            "authenticatorData",
            "clientDataJson",
            "signature",
        ] {
            let mut signed = valid.clone();
            signed[part] = value.clone();
            assert_eq!(desk.refusal(&[id], &signed), BAD_SIGNATURE, "{part}");
        }
    }
    assert_eq!(desk.status(id), "PENDING");
}

#[test]
fn a_signature_serves_no_other_request_choice_or_database() {
    let mut desk = Desk::new();
    let (hold, other, undo) = (desk.open("HOLD"), desk.open("HOLD"), desk.open("UNDO"));
    let challenge = desk.challenge(&[hold]);
    let signed = desk.passkey.sign(&challenge);
    desk.deliver(&[hold], &signed);
    assert_eq!(desk.refusal(&[other], &signed), BAD_SIGNATURE);
    assert_eq!(
        desk.refusal(&[undo], &signed),
        "REVERT_INVALID/BAD_SIGNATURE"
    );
    let mut widened = signed.clone();
    widened["digests"] = desk.challenge(&[hold, other])["digests"].take();
    assert_eq!(desk.refusal(&[other], &widened), BAD_SIGNATURE);
    let mut chosen = signed.clone();
    chosen["choice"] = json!("everything");
    assert_eq!(desk.refusal(&[hold], &chosen), BAD_SIGNATURE);

    // The same request in every respect but the install.
    desk.admin.run(&format!(
        "update basalt_guard.install set id = gen_random_uuid();
         create temp table gone as select * from basalt_guard.requests where id = '{hold}';
         delete from basalt_guard.requests where id = '{hold}';
         select basalt_guard.open_request(id, purpose, agent, '{{}}', expires_at) from gone"
    ));
    assert_eq!(desk.refusal(&[hold], &signed), BAD_SIGNATURE);
}

#[test]
fn one_touch_signs_exactly_the_requests_that_it_covers_across_agents() {
    let mut desk = Desk::new();
    let colleague = desk.stack.add_agent("--write leads");
    let mut theirs = colleague.direct();
    let (first, second, left_out) = (desk.open("HOLD"), desk.open("HOLD"), desk.open("HOLD"));
    let foreign = desk.open_for(&colleague.agent, "HOLD");
    let joint = desk.admin.json(&format!(
        "select jsonb_build_object('digests', jsonb_agg(basalt_guard.to_base64url(digest)),
           'challenge', basalt_guard.to_base64url(basalt_guard.joint_challenge(array_agg(digest), null)))
         from basalt_guard.requests where id <> '{left_out}'"
    ));
    let signed = desk
        .passkey
        .sign_altered(&joint, |ceremony| ceremony.counter = 5);

    assert_eq!(desk.refusal(&[first, left_out], &signed), BAD_SIGNATURE);
    assert_eq!(
        desk.refusal(&[first, foreign], &signed),
        "NOT_FOUND/APPROVAL"
    );
    assert_eq!(desk.status(first), "PENDING");
    desk.deliver(&[second, first], &signed);
    deliver(&mut theirs, &[foreign], &signed).expect("the same touch, with the same counter");
    let statuses = [first, second, foreign, left_out].map(|id| desk.status(id));
    assert_eq!(statuses, ["SIGNED", "SIGNED", "SIGNED", "PENDING"]);

    let too_many = challenge(&mut desk.agent, &[first; 101], None).expect_err("over the limit");
    assert_eq!(cause(&too_many.into()), "INVALID_ARGUMENT");
}

#[test]
fn a_counter_must_rise_once_it_has_started() {
    let mut desk = Desk::new();
    let steps = [
        (0, true),
        (0, true),
        (7, true),
        (7, false),
        (3, false),
        (0, false),
        (u32::MAX, true),
    ];
    for (counter, is_accepted) in steps {
        let id = desk.open("HOLD");
        let challenge = desk.challenge(&[id]);
        let signed = desk
            .passkey
            .sign_altered(&challenge, |ceremony| ceremony.counter = counter);
        if is_accepted {
            desk.deliver(&[id], &signed);
        } else {
            assert_eq!(
                desk.refusal(&[id], &signed),
                BAD_SIGNATURE,
                "counter {counter}"
            );
        }
    }
}

#[test]
fn an_unknown_or_removed_key_signs_nothing_and_its_signatures_lapse() {
    let mut desk = Desk::new();
    let (before, after) = (desk.open("HOLD"), desk.open("HOLD"));
    let challenge = desk.challenge(&[after]);
    let stranger = Authenticator::new(&desk.stack.origin());
    assert_eq!(desk.refusal(&[after], &stranger.sign(&challenge)), REVOKED);
    let mut borrowed = stranger.sign(&challenge);
    borrowed["credentialId"] = desk.passkey.sign(&challenge)["credentialId"].take();
    assert_eq!(desk.refusal(&[after], &borrowed), BAD_SIGNATURE);

    desk.passkey.approve(&mut desk.agent, before);
    desk.passkey.remove(&mut desk.admin);
    assert_eq!(
        desk.refusal(&[after], &desk.passkey.sign(&challenge)),
        REVOKED
    );
    assert_eq!(desk.status(before), "PENDING");
    stranger
        .enrolled(&mut desk.admin, "New")
        .approve(&mut desk.agent, before);
    assert_eq!(desk.status(before), "SIGNED");
}

#[test]
fn an_agent_cannot_add_a_key() {
    let mut desk = Desk::new();
    for sql in [
        "select basalt_guard.add_key('{}')",
        "select basalt_guard.open_enrolment('', '{}', 60)",
        "update basalt_guard.keys set removed_at = null",
    ] {
        assert_eq!(desk.agent.fails(sql).sql_state, "42501", "{sql}");
    }
    let ticket = desk
        .admin
        .value("select basalt_guard.open_enrolment(sha256('right'), '{}', 60)");
    let offer =
        |secret| format!("select basalt.offer_passkey('{ticket}', '{secret}', 'Mine', '{{}}')");
    assert_eq!(cause(&desk.agent.fails(&offer("wrong"))), "NOT_FOUND/LINK");
    desk.agent.run(&offer("right"));
    assert_eq!(cause(&desk.agent.fails(&offer("right"))), "NOT_FOUND/LINK");
    assert_eq!(
        desk.agent.value("select jsonb_array_length(basalt.keys())"),
        "1"
    );
}

#[test]
fn no_seeded_damage_to_a_delivered_assertion_is_accepted_or_breaks_the_guard() {
    let mut desk = Desk::new();
    let id = desk.open("HOLD");
    let challenge = desk.challenge(&[id]);
    let (valid, mut random) = (desk.passkey.sign(&challenge), fastrand::Rng::with_seed(7));
    for part in ["authenticatorData", "clientDataJson", "signature"].repeat(40) {
        let mut bytes = BASE64_URL_SAFE_NO_PAD
            .decode(text(&valid[part]))
            .expect("base64url");
        damage(&mut bytes, &mut random);
        let mut signed = valid.clone();
        signed[part] = base64url(bytes).into();
        assert_eq!(desk.refusal(&[id], &signed), BAD_SIGNATURE, "{signed}");
    }
    desk.deliver(&[id], &valid);
}
