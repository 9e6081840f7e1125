//! One touch for any number of requests, of any agents.

use serde::Serialize;
use uuid::Uuid;

use super::keys::rp_id;
use super::{Purpose, Request, Signed, request, sha256};
use crate::guard::signing::{self as calls, Base64};
use crate::pipeline::Agent;
use crate::problem::{Cause, Fact, Problem, Result};

/// The guard has the same bound.
pub const MAX_REQUESTS_PER_SIGNATURE: usize = 100;
const MAX_CODE_BYTES: usize = 96 * 1024;

/// What a page needs for `navigator.credentials.get`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "the names are WebAuthn's")]
pub struct Challenge {
    pub challenge: Base64,
    pub rp_id: String,
    /// The passkeys enrolled for the pages' origin.
    pub allow_credentials: Vec<Base64>,
    pub digests: Vec<Base64>,
    pub choice: Option<String>,
}

pub async fn challenge(requests: &[(&Agent, Uuid)], choice: Option<&str>) -> Result<Challenge> {
    let groups = by_agent(requests)?;
    let origin = &requests[0].0.site.origin;
    let (mut digests, mut allow_credentials) = (Vec::new(), Vec::new());
    for (agent, ids) in groups {
        let signable = calls::signable(&agent.guard, &ids).await?;
        digests.extend(signable.digests);
        let usable = signable.keys.into_iter().filter(|key| key.signs_on(origin));
        allow_credentials.extend(usable.map(|key| key.credential.credential_id));
    }
    allow_credentials.sort();
    allow_credentials.dedup();
    Ok(Challenge {
        challenge: Base64(joint_challenge(&digests, choice)),
        rp_id: rp_id(origin).map_err(Problem::internal)?,
        allow_credentials,
        digests,
        choice: choice.map(str::to_owned),
    })
}

/// Delivers a signature to the guard of each agent that it is for.
pub async fn sign(requests: &[(&Agent, Uuid)], signed: &Signed) -> Result<Vec<Request>> {
    if signed
        .choice
        .as_ref()
        .is_some_and(|choice| choice.contains('\0'))
    {
        return Err(Problem::invalid("a choice cannot contain a NUL character"));
    }
    let mut all_signed = Vec::new();
    for (agent, ids) in by_agent(requests)? {
        all_signed.extend(calls::sign(&agent.guard, &ids, signed).await?);
        agent.waiters.0.notify_waiters();
    }
    Ok(all_signed)
}

/// Delivers a signature that the person handed to the agent as a code.
pub async fn redeem_code(agent: &Agent, id: Uuid, purpose: Purpose, code: &str) -> Result<Request> {
    let (prefix, cause) = match purpose {
        Purpose::Undo => ("basalt-revert.1.", Cause::RevertBadSignature),
        _ => ("basalt-approval.1.", Cause::ApprovalBadSignature),
    };
    if code.len() > MAX_CODE_BYTES {
        return Err(Problem::invalid(format!(
            "a code has at most {MAX_CODE_BYTES} bytes"
        )));
    }
    // A chat window may have wrapped the code.
    let code: String = code.split_whitespace().collect();
    let Some(body) = code.strip_prefix(prefix) else {
        return Err(Problem::invalid(format!(
            "the code must start with {prefix}"
        )));
    };
    request(agent, id, purpose).await?;
    let signed = Base64::decode(body).and_then(|json| serde_json::from_slice(&json).ok());
    let signed = signed.ok_or_else(|| {
        let problem = Problem::new(cause).saying("the code is incomplete or was altered");
        problem.with(Fact::Id, id)
    })?;
    let request = sign(&[(agent, id)], &signed).await?.pop();
    request.ok_or_else(|| Problem::internal("the guard signed no request"))
}

/// Must equal `basalt_guard.joint_challenge`, or the guard refuses every signature.
pub fn joint_challenge(digests: &[Base64], choice: Option<&str>) -> Vec<u8> {
    let mut sorted: Vec<&[u8]> = digests.iter().map(|digest| &digest.0[..]).collect();
    sorted.sort_unstable();
    let choice_hash = sha256(choice.unwrap_or_default());
    sha256([&b"basalt-signature.1"[..], &choice_hash, &sorted.concat()].concat())
}

fn by_agent<'a>(requests: &[(&'a Agent, Uuid)]) -> Result<Vec<(&'a Agent, Vec<Uuid>)>> {
    if !(1..=MAX_REQUESTS_PER_SIGNATURE).contains(&requests.len()) {
        return Err(Problem::invalid(format!(
            "one signature covers 1 to {MAX_REQUESTS_PER_SIGNATURE} requests"
        )));
    }
    let mut groups: Vec<(&Agent, Vec<Uuid>)> = Vec::new();
    for &(agent, id) in requests {
        match groups
            .iter_mut()
            .find(|(known, _)| known.name == agent.name)
        {
            Some((_, ids)) => ids.push(id),
            None => groups.push((agent, vec![id])),
        }
    }
    Ok(groups)
}
