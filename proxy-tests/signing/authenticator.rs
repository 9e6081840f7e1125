//! A passkey in software, for tests that need an approval but no browser.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use postgres::Client;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::rsa::PublicKeyComponents;
use ring::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use crate::harness::text;

pub const USER_PRESENT: u8 = 0x01;
pub const USER_VERIFIED: u8 = 0x04;
const CARRIES_CREDENTIAL: u8 = 0x40;

/// Made with `openssl genpkey` for these tests, because ring cannot generate RSA keys.
pub const RSA_KEYS: [&[u8]; 2] = [
    include_bytes!("test-key-rsa-2048.der"),
    include_bytes!("test-key-rsa-3072.der"),
];

pub struct Authenticator {
    /// The guard's id of the key; nil until it is enrolled.
    pub key_id: Uuid,
    credential_id: [u8; 16],
    origin: String,
    key: PrivateKey,
}

/// The parts of an assertion before they are signed, for a test to alter.
pub struct Ceremony {
    pub client_data: Value,
    pub rp_id: String,
    pub flags: u8,
    pub counter: u32,
}

enum PrivateKey {
    Es256(EcdsaKeyPair),
    Rs256(RsaKeyPair),
}

impl Authenticator {
    /// A new ES256 passkey that the guard knows.
    pub fn enrol(admin: &mut Client, origin: &str) -> Self {
        Self::new(origin).enrolled(admin, "Test passkey")
    }

    pub fn new(origin: &str) -> Self {
        let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
        let document = EcdsaKeyPair::generate_pkcs8(algorithm, &random).expect("a new key");
        let pair = EcdsaKeyPair::from_pkcs8(algorithm, document.as_ref(), &random);
        Self::with_key(origin, PrivateKey::Es256(pair.expect("the new key")))
    }

    pub fn new_rsa(origin: &str) -> Self {
        let pair = RsaKeyPair::from_pkcs8(RSA_KEYS[0]).expect("the test key");
        Self::with_key(origin, PrivateKey::Rs256(pair))
    }

    fn with_key(origin: &str, key: PrivateKey) -> Self {
        Self {
            key_id: Uuid::nil(),
            credential_id: Uuid::new_v4().into_bytes(),
            origin: origin.to_owned(),
            key,
        }
    }

    /// Puts the key straight into the guard, as the admin's command does at the end of enrolment.
    pub fn enrolled(mut self, admin: &mut Client, label: &str) -> Self {
        let (algorithm, public_key, exponent) = match &self.key {
            PrivateKey::Es256(pair) => ("ES256", pair.public_key().as_ref().to_vec(), None),
            PrivateKey::Rs256(pair) => ("RS256", rsa_modulus(pair), Some(65_537)),
        };
        let key = json!({
            "kind": "PASSKEY", "label": label, "credentialId": base64url(self.credential_id),
            "algorithm": algorithm, "publicKey": base64url(public_key), "rsaExponent": exponent,
            "origin": self.origin, "rpId": self.rp_id(),
        });
        let added = admin.query_one("select (basalt_guard.add_key($1) ->> 'id')::uuid", &[&key]);
        self.key_id = added.expect("the key is enrolled").get(0);
        self
    }

    pub fn remove(&self, admin: &mut Client) {
        let removed = admin.execute("select basalt_guard.remove_key($1)", &[&self.key_id]);
        removed.expect("the key is removed");
    }

    /// Signs a hold, an undo or an allowance. `agent` is the agent's direct connection.
    #[track_caller]
    pub fn approve(&self, agent: &mut Client, id: Uuid) {
        if let Err(error) = self.try_approve(agent, &[id], None) {
            panic!("the guard refused to approve {id}: {error:#?}");
        }
    }

    pub fn try_approve(
        &self,
        agent: &mut Client,
        ids: &[Uuid],
        choice: Option<&str>,
    ) -> Result<Value, postgres::Error> {
        let signed = self.sign(&challenge(agent, ids, choice)?);
        deliver(agent, ids, &signed)
    }

    /// The code that a page shows when it cannot deliver the signature itself.
    pub fn code(&self, agent: &mut Client, id: Uuid, prefix: &str) -> String {
        let signed = self.sign(&challenge(agent, &[id], None).expect("a challenge"));
        format!("{prefix}{}", base64url(signed.to_string()))
    }

    /// What a page posts after the person's touch.
    pub fn sign(&self, challenge: &Value) -> Value {
        self.sign_altered(challenge, |_| ())
    }

    pub fn sign_altered(&self, challenge: &Value, alter: impl FnOnce(&mut Ceremony)) -> Value {
        let mut ceremony = self.ceremony("webauthn.get", text(&challenge["challenge"]));
        alter(&mut ceremony);
        let client_data = ceremony.client_data.to_string();
        let authenticator_data = ceremony.authenticator_data();
        let client_hash = digest(&SHA256, client_data.as_bytes());
        let message = [&authenticator_data, client_hash.as_ref()].concat();
        let signature = match &self.key {
            PrivateKey::Es256(pair) => {
                let signature = pair.sign(&SystemRandom::new(), &message);
                signature.expect("a signature").as_ref().to_vec()
            }
            PrivateKey::Rs256(pair) => sign_rs256(pair, &message),
        };
        json!({
            "digests": challenge["digests"], "choice": challenge["choice"],
            "credentialId": base64url(self.credential_id),
            "authenticatorData": base64url(authenticator_data),
            "clientDataJson": base64url(client_data),
            "signature": base64url(signature),
        })
    }

    /// What `navigator.credentials.create(options)` gives, with no attestation.
    pub fn register(&self, options: &Value) -> Value {
        let challenge = text(&options["publicKey"]["challenge"]);
        let mut ceremony = self.ceremony("webauthn.create", challenge);
        ceremony.flags |= CARRIES_CREDENTIAL;
        let (model, id_length) = ([0; 16], [0, 16]);
        let authenticator_data = [
            &ceremony.authenticator_data()[..],
            &model,
            &id_length,
            &self.credential_id,
            &self.cose_key(),
        ];
        let attestation = [
            &b"\xa3\x63fmt\x64none\x67attStmt\xa0\x68authData"[..],
            &cbor_bytes(&authenticator_data.concat()),
        ];
        let id = base64url(self.credential_id);
        json!({"id": id, "rawId": id, "type": "public-key", "response": {
            "attestationObject": base64url(attestation.concat()),
            "clientDataJSON": base64url(ceremony.client_data.to_string()),
        }})
    }

    fn ceremony(&self, kind: &str, challenge: &str) -> Ceremony {
        Ceremony {
            client_data: json!({
                "type": kind, "challenge": challenge, "origin": self.origin, "crossOrigin": false,
            }),
            rp_id: self.rp_id(),
            flags: USER_PRESENT | USER_VERIFIED,
            counter: 0,
        }
    }

    fn rp_id(&self) -> String {
        let origin = Url::parse(&self.origin).expect("an origin");
        origin.host_str().expect("a host").to_owned()
    }

    /// RFC 9053 for the curve, RFC 8230 for RSA.
    fn cose_key(&self) -> Vec<u8> {
        match &self.key {
            PrivateKey::Es256(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                let header = &b"\xa5\x01\x02\x03\x26\x20\x01\x21"[..];
                [header, &cbor_bytes(x), b"\x22", &cbor_bytes(y)].concat()
            }
            PrivateKey::Rs256(pair) => {
                let header = &b"\xa4\x01\x03\x03\x39\x01\x00\x20"[..];
                [
                    header,
                    &cbor_bytes(&rsa_modulus(pair)),
                    b"\x21\x43\x01\x00\x01",
                ]
                .concat()
            }
        }
    }
}

impl Ceremony {
    fn authenticator_data(&self) -> Vec<u8> {
        let rp_hash = digest(&SHA256, self.rp_id.as_bytes());
        [rp_hash.as_ref(), &[self.flags], &self.counter.to_be_bytes()].concat()
    }
}

pub fn challenge(
    agent: &mut Client,
    ids: &[Uuid],
    choice: Option<&str>,
) -> Result<Value, postgres::Error> {
    let row = agent.query_one("select basalt.challenge($1, $2)", &[&ids, &choice])?;
    Ok(row.get(0))
}

pub fn deliver(agent: &mut Client, ids: &[Uuid], signed: &Value) -> Result<Value, postgres::Error> {
    let row = agent.query_one("select basalt.sign($1, $2)", &[&ids, signed])?;
    Ok(row.get(0))
}

pub fn rsa_modulus(pair: &RsaKeyPair) -> Vec<u8> {
    PublicKeyComponents::<Vec<u8>>::from(pair.public()).n
}

pub fn sign_rs256(pair: &RsaKeyPair, message: &[u8]) -> Vec<u8> {
    let mut signature = vec![0; pair.public().modulus_len()];
    let signed = pair.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        message,
        &mut signature,
    );
    signed.expect("a signature");
    signature
}

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn cbor_bytes(bytes: &[u8]) -> Vec<u8> {
    let length = u16::try_from(bytes.len()).expect("a short string");
    [&[0x59][..], &length.to_be_bytes(), bytes].concat()
}
