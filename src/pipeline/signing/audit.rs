//! Verifying stored signatures again, with none of the guard's code.

use ring::signature::{
    ECDSA_P256_SHA256_ASN1, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents, UnparsedPublicKey,
};
use serde_json::Value;

use super::challenge::joint_challenge;
use super::{Key, Standing, keys, sha256};
use crate::config::Home;
use crate::guard::signing::{self as calls, Algorithm, Base64, Credential, SignedRequest};
use crate::pipeline::Agent;
use crate::problem::{Problem, Result};

/// The flags of an assertion by a person who was there and whom the authenticator recognised.
pub const PRESENT_AND_VERIFIED: u8 = 0b101;

#[derive(Default)]
pub struct Audit {
    pub checked: u64,
    pub faults: Vec<String>,
}

/// Checks that this computer vouches for every key that can sign, or has signed.
pub async fn audit_keys(agent: &Agent, home: &Home) -> Result<Audit> {
    let mut audit = Audit::default();
    for key in keys(agent).await? {
        audit.checked += 1;
        let (label, fingerprint) = (&key.credential.label, key.credential.fingerprint());
        let fault = match Standing::of(home, &key.credential).map_err(Problem::internal)? {
            Standing::Unknown if key.is_active() || key.last_used_at.is_some() => format!(
                "was not enrolled on this computer. If `basalt passkey list` shows this \
                 fingerprint as trusted where it was, run `basalt passkey trust {fingerprint}`"
            ),
            Standing::Removed if key.is_active() => "was removed, and can sign again".to_owned(),
            _ => continue,
        };
        audit.faults.push(format!("the key \"{label}\" {fault}"));
    }
    Ok(audit)
}

/// Checks every request of this agent that the guard holds to be signed, and that every change
/// which names a request has one.
pub async fn audit_signatures(agent: &Agent) -> Result<Audit> {
    let unsigned = calls::unsigned_changes(&agent.guard).await?;
    let describe = |id| format!("change {id} names an approval that has no signature");
    let mut audit = Audit {
        checked: 0,
        faults: unsigned.iter().map(describe).collect(),
    };
    let mut after = None;
    loop {
        let page = calls::signed_requests(&agent.guard, after).await?;
        let Some(last) = page.last() else {
            return Ok(audit);
        };
        after = Some(last.id);
        // Read after the page, so that a key enrolled meanwhile is among them.
        let keys = keys(agent).await?;
        for request in &page {
            audit.checked += 1;
            if let Some(fault) = fault(&agent.name, request, &keys) {
                audit
                    .faults
                    .push(format!("the signature of {} {fault}", request.id));
            }
        }
    }
}

fn fault(agent: &str, request: &SignedRequest, keys: &[Key]) -> Option<&'static str> {
    let Some(Key { credential, .. }) = keys.iter().find(|key| key.id == request.key_id) else {
        return Some("was made by an unknown key");
    };
    let client: Value = serde_json::from_slice(&request.client_data_json.0).unwrap_or_default();
    let challenge = Base64::encode(joint_challenge(&request.digests, request.choice.as_deref()));
    let data = &request.authenticator_data.0;
    let message = [&data[..], &sha256(&request.client_data_json.0)].concat();
    let is_verified = |flags: &u8| flags & PRESENT_AND_VERIFIED == PRESENT_AND_VERIFIED;
    if !is_signature(credential, &message, &request.signature.0) {
        Some("does not match its key")
    } else if client["type"] != "webauthn.get"
        || client["challenge"] != challenge
        || !request.digests.contains(&digest(agent, request))
    {
        Some("was given for something else")
    } else if request.has_other_contents {
        Some("was given for other contents than are stored now")
    } else if client["origin"] != credential.origin || !data.starts_with(&sha256(&credential.rp_id))
    {
        Some("was made on another origin")
    } else if !data.get(32).is_some_and(is_verified) {
        Some("was made without verifying the person")
    } else {
        None
    }
}

/// What `basalt_guard.open_request` computes.
fn digest(agent: &str, request: &SignedRequest) -> Base64 {
    let purpose: &str = request.purpose.into();
    let SignedRequest {
        install_id,
        id,
        subject_hash,
        ..
    } = request;
    let expiry = request.expires_at.as_microsecond();
    Base64(sha256(format!(
        "basalt-request.1\n{purpose}\n{install_id}\n{id}\n{agent}\n{subject_hash}\n{expiry}"
    )))
}

fn is_signature(key: &Credential, message: &[u8], signature: &[u8]) -> bool {
    let verdict = match key.algorithm {
        Algorithm::Es256 => UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &key.public_key.0)
            .verify(message, signature),
        Algorithm::Rs256 => {
            let exponent = key.rsa_exponent.unwrap_or_default().to_be_bytes();
            let e: Vec<u8> = exponent.into_iter().skip_while(|&byte| byte == 0).collect();
            RsaPublicKeyComponents {
                n: &key.public_key.0,
                e: &e,
            }
            .verify(&RSA_PKCS1_2048_8192_SHA256, message, signature)
        }
    };
    verdict.is_ok()
}
