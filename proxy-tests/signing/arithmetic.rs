//! The guard's ES256 and RS256 against ring's, on valid and damaged input.

use fastrand::Rng;
use p256::ecdsa::signature::Signer as _;
use p256::ecdsa::{RecoveryId, Signature, SigningKey, VerifyingKey};
use postgres::Client;
use ring::signature::{
    ECDSA_P256_SHA256_ASN1, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA512, RsaKeyPair,
    RsaPublicKeyComponents, UnparsedPublicKey,
};

use super::authenticator::{RSA_KEYS, rsa_modulus, sign_rs256};
use crate::harness::{CRM, CRM_GRANTS, Stack};

const GROUP_ORDER: &str = "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551";

#[derive(Clone, Debug)]
struct Case {
    key: Vec<u8>,
    message: Vec<u8>,
    signature: Vec<u8>,
}

#[test]
fn es256_agrees_with_ring_on_valid_and_damaged_signatures() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let (mut admin, mut random) = (stack.admin(), Rng::with_seed(256));
    for _ in 0..12 {
        let case = sign_es256(&bytes(&mut random, 32), &mut random);
        assert!(es256(&mut admin, &case));
        for _ in 0..12 {
            es256(&mut admin, &damaged(&case, &mut random));
        }
    }
}

#[test]
fn es256_handles_keys_that_meet_the_generator() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let (mut admin, mut random) = (stack.admin(), Rng::with_seed(1));
    // With Q = G or Q = -G, some additions are of equal points and some of opposite ones.
    for secret in [small(1), order_minus(1), small(2)] {
        for _ in 0..8 {
            assert!(es256(&mut admin, &sign_es256(&secret, &mut random)));
        }
    }
}

#[test]
fn es256_accepts_extreme_scalars_and_an_x_beyond_the_order() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let mut admin = stack.admin();
    let mut accepted = [0, 0];
    // Any (r, s) is a valid signature under the key that is recovered from it.
    for r in (1..=6).map(small) {
        for (s, is_x_reduced) in [(small(1), false), (order_minus(1), true)] {
            let signature = Signature::from_slice(&[&r[..], &s].concat()).expect("two scalars");
            let recovery = RecoveryId::new(false, is_x_reduced);
            let Ok(key) = VerifyingKey::recover_from_msg(b"edge", &signature, recovery) else {
                continue;
            };
            assert!(es256(&mut admin, &es256_case(&key, b"edge", &signature)));
            accepted[usize::from(is_x_reduced)] += 1;
        }
    }
    assert!(accepted[0] > 0 && accepted[1] > 0, "{accepted:?}");
}

#[test]
fn es256_refuses_scalars_out_of_range_and_loose_der() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let (mut admin, mut random) = (stack.admin(), Rng::with_seed(2));
    let valid = sign_es256(&bytes(&mut random, 32), &mut random);
    let (r, rest) = valid.signature[4..].split_at(valid.signature[3].into());
    let s = &rest[2..];
    assert_eq!(der(&[r, s]), valid.signature);
    let order = [&[0][..], &order_minus(0)].concat();
    let long_length = [&[0x30, 0x81], &valid.signature[1..]].concat();
    let signatures = [
        der(&[&[0], &[0]]),
        der(&[r, &[0]]),
        der(&[&[0], s]),
        der(&[r, &order]),
        der(&[&order, s]),
        der(&[&[&[0], r].concat(), s]),
        der(&[&[0x80], s]),
        der(&[&[], s]),
        der(&[r]),
        der(&[&[1], &[1], &[1]]),
        long_length,
        Vec::new(),
    ];
    for signature in signatures {
        assert!(!es256(
            &mut admin,
            &Case {
                signature,
                ..valid.clone()
            }
        ));
    }
    for key in [
        Vec::new(),
        vec![0],
        [&[4][..], &[0; 64]].concat(),
        valid.key[..33].to_vec(),
    ] {
        assert!(!es256(
            &mut admin,
            &Case {
                key,
                ..valid.clone()
            }
        ));
    }
    let nulls = admin.query_one("select basalt_guard.verify_es256(null, null, null)", &[]);
    assert!(!nulls.expect("a verdict").get::<_, bool>(0));
}

#[test]
fn rs256_agrees_with_ring_on_valid_and_damaged_signatures() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let (mut admin, mut random) = (stack.admin(), Rng::with_seed(2048));
    for document in RSA_KEYS {
        let pair = RsaKeyPair::from_pkcs8(document).expect("the test key");
        for _ in 0..6 {
            let length = random.usize(..200);
            let message = bytes(&mut random, length);
            let signature = sign_rs256(&pair, &message);
            let mut case = Case {
                key: rsa_modulus(&pair),
                message,
                signature,
            };
            assert!(rs256(&mut admin, &case));
            for _ in 0..12 {
                rs256(&mut admin, &damaged(&case, &mut random));
            }
            let system = ring::rand::SystemRandom::new();
            let other_hash = pair.sign(
                &RSA_PKCS1_SHA512,
                &system,
                &case.message,
                &mut case.signature,
            );
            other_hash.expect("a signature");
            assert!(!rs256(&mut admin, &case));
        }
    }
}

/// The verdict that the guard and ring share.
#[track_caller]
fn es256(admin: &mut Client, case: &Case) -> bool {
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &case.key);
    let expected = key.verify(&case.message, &case.signature).is_ok();
    agree(
        admin,
        "select basalt_guard.verify_es256($1, $2, $3)",
        case,
        expected,
    )
}

#[track_caller]
fn rs256(admin: &mut Client, case: &Case) -> bool {
    let key = RsaPublicKeyComponents {
        n: &case.key[..],
        e: &[1, 0, 1][..],
    };
    let expected = key.verify(&RSA_PKCS1_2048_8192_SHA256, &case.message, &case.signature);
    agree(
        admin,
        "select basalt_guard.verify_rs256($1, 65537, $2, $3)",
        case,
        expected.is_ok(),
    )
}

#[track_caller]
fn agree(admin: &mut Client, sql: &str, case: &Case, expected: bool) -> bool {
    let row = admin.query_one(sql, &[&case.key, &case.message, &case.signature]);
    let verdict: bool = row
        .unwrap_or_else(|error| panic!("{error:?} on {case:02x?}"))
        .get(0);
    assert_eq!(verdict, expected, "{case:02x?}");
    verdict
}

fn damaged(valid: &Case, random: &mut Rng) -> Case {
    let mut case = valid.clone();
    let part = match random.u8(..4) {
        0 => &mut case.key,
        1 if !case.message.is_empty() => &mut case.message,
        _ => &mut case.signature,
    };
    damage(part, random);
    case
}

pub fn damage(part: &mut Vec<u8>, random: &mut Rng) {
    // Encodings keep their structure in the first bytes, so those get more than their share.
    let reach = if random.bool() {
        part.len()
    } else {
        part.len().min(6)
    };
    let at = random.usize(..reach);
    match random.u8(..6) {
        0 => part.truncate(at),
        1 => part.insert(at, 0),
        2 => part.push(random.u8(..)),
        _ => part[at] ^= 1 << random.u8(..8),
    }
}

fn sign_es256(secret: &[u8], random: &mut Rng) -> Case {
    let key = SigningKey::from_slice(secret).expect("a secret below the order");
    let length = random.usize(..200);
    let message = bytes(random, length);
    es256_case(key.verifying_key(), &message, &key.sign(&message))
}

fn es256_case(key: &VerifyingKey, message: &[u8], signature: &Signature) -> Case {
    Case {
        key: key.to_sec1_point(false).as_bytes().to_vec(),
        message: message.to_vec(),
        signature: signature.to_der().as_bytes().to_vec(),
    }
}

fn der(integers: &[&[u8]]) -> Vec<u8> {
    let tagged = |tag: u8, body: &[u8]| {
        [
            &[tag, u8::try_from(body.len()).expect("a short value")],
            body,
        ]
        .concat()
    };
    let body: Vec<u8> = integers
        .iter()
        .flat_map(|integer| tagged(0x02, integer))
        .collect();
    tagged(0x30, &body)
}

fn small(value: u8) -> Vec<u8> {
    [&[0; 31][..], &[value]].concat()
}

fn order_minus(value: u8) -> Vec<u8> {
    let mut order = hex::decode(GROUP_ORDER).expect("hex");
    order[31] -= value;
    order
}

fn bytes(random: &mut Rng, length: usize) -> Vec<u8> {
    std::iter::repeat_with(|| random.u8(..))
        .take(length)
        .collect()
}
