//! Signatures as the guard checks them, and the passkey that other tests approve with.

mod arithmetic;
mod assertions;
mod authenticator;
mod requests;

use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

pub use self::authenticator::Authenticator;
use crate::harness::{CRM, CRM_GRANTS, Failure, Sql, Stack};

/// A guard with one passkey, and a direct connection of its agent.
struct Desk {
    admin: Client,
    agent: Client,
    passkey: Authenticator,
    stack: Stack,
}

impl Desk {
    fn new() -> Self {
        let stack = Stack::installed(CRM, CRM_GRANTS);
        let mut admin = stack.admin();
        let passkey = Authenticator::enrol(&mut admin, &stack.origin());
        Self {
            admin,
            agent: stack.direct(),
            passkey,
            stack,
        }
    }

    fn open(&mut self, purpose: &str) -> Uuid {
        let agent = self.stack.agent.clone();
        self.open_for(&agent, purpose)
    }

    fn open_for(&mut self, agent: &str, purpose: &str) -> Uuid {
        let id = Uuid::now_v7();
        self.admin.run(&format!(
            "select basalt_guard.open_request('{id}', '{purpose}', '{agent}', '{{}}', now() + '1 hour')"
        ));
        id
    }

    fn challenge(&mut self, ids: &[Uuid]) -> Value {
        authenticator::challenge(&mut self.agent, ids, None).expect("a challenge")
    }

    fn status(&mut self, id: Uuid) -> String {
        self.admin.value(&format!(
            "select basalt_guard.request_json('{id}') ->> 'status'"
        ))
    }

    /// Delivers a signature that must be refused, and gives `CODE/REASON`.
    #[track_caller]
    fn refusal(&mut self, ids: &[Uuid], signed: &Value) -> String {
        let refused = authenticator::deliver(&mut self.agent, ids, signed);
        cause(
            &refused
                .expect_err("the guard should refuse the signature")
                .into(),
        )
    }

    #[track_caller]
    fn deliver(&mut self, ids: &[Uuid], signed: &Value) {
        authenticator::deliver(&mut self.agent, ids, signed).expect("the guard accepts it");
    }
}

#[track_caller]
fn cause(failure: &Failure) -> String {
    assert!(
        failure.detail.is_object(),
        "not the guard's refusal: {failure:?}"
    );
    crate::harness::cause(&failure.detail)
}
