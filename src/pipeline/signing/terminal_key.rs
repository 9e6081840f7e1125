//! A key in a file, for machines with no browser. It makes the same assertions as a passkey, and
//! its passphrase stands for the authenticator's check of the person.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};
use argon2::{Argon2, Params, Version};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair as _};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret as _, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::audit::PRESENT_AND_VERIFIED;
use super::keys::admin_call;
use super::{Challenge, Key, KeyKind, Signed, Standing, random, sha256};
use crate::config::{Home, write_private};
use crate::guard::signing::{Algorithm, Base64, Credential};

/// No browser can report this origin, so a page can never pass for the terminal.
const ORIGIN: &str = "basalt://terminal";
const RP_ID: &str = "terminal.basalt.invalid";

/// The second choice of RFC 9106, section 4.
const STRETCH_MEMORY_KIB: u32 = 64 * 1024;
const STRETCH_PASSES: u32 = 3;
const STRETCH_LANES: u32 = 4;

/// A key file: PKCS #8 under ChaCha20-Poly1305, keyed by Argon2id of the passphrase.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TerminalKey {
    format: Format,
    credential_id: Base64,
    has_passphrase: bool,
    salt: Base64,
    sealed: Base64,
}

#[derive(Serialize, Deserialize)]
enum Format {
    #[serde(rename = "basalt-terminal-key.1")]
    First,
}

/// Makes a key, stores it on this machine and adds it to the guard.
pub async fn enrol_terminal_key(
    admin: &Client,
    home: &Home,
    label: &str,
    passphrase: Option<&SecretString>,
) -> anyhow::Result<Key> {
    let (key, public_key) = TerminalKey::generate(passphrase)?;
    let path = path(home, &key.credential_id);
    write_private(&path, &serde_json::to_vec_pretty(&key)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    let credential = Credential {
        kind: KeyKind::Terminal,
        label: label.to_owned(),
        credential_id: key.credential_id,
        algorithm: Algorithm::Es256,
        public_key,
        rsa_exponent: None,
        origin: ORIGIN.to_owned(),
        rp_id: RP_ID.to_owned(),
    };
    Standing::Trusted.keep(home, &credential)?;
    admin_call(
        admin,
        "select basalt_guard.add_key($1)",
        &[(&serde_json::to_value(credential)?, Type::JSONB)],
    )
    .await
}

impl TerminalKey {
    /// The newest of a guard's keys whose file is on this machine.
    pub fn find(home: &Home, keys: &[Key]) -> anyhow::Result<Option<Self>> {
        for key in keys.iter().rev().filter(|key| key.signs_on(ORIGIN)) {
            let path = path(home, &key.credential.credential_id);
            let found = Self::read(&path);
            if let Some(key) = found.with_context(|| format!("cannot read {}", path.display()))? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    pub fn has_passphrase(&self) -> bool {
        self.has_passphrase
    }

    /// `None` if the passphrase is wrong.
    pub fn sign(
        &self,
        challenge: &Challenge,
        passphrase: Option<&SecretString>,
    ) -> anyhow::Result<Option<Signed>> {
        let mut buffer = Zeroizing::new(self.sealed.0.clone());
        let (cipher, nonce) = cipher(passphrase, &self.salt.0)?;
        let bound = Aad::from(&self.credential_id.0);
        let Ok(document) = cipher.open_in_place(nonce, bound, &mut buffer) else {
            return Ok(None);
        };
        let client_data = serde_json::to_vec(&json!({
            "type": "webauthn.get", "challenge": challenge.challenge, "origin": ORIGIN,
        }))?;
        let no_counter = [0; 4];
        let authenticator_data =
            [&sha256(RP_ID)[..], &[PRESENT_AND_VERIFIED], &no_counter].concat();
        let message = [&authenticator_data[..], &sha256(&client_data)].concat();
        let signature = key_pair(document)?.sign(&SystemRandom::new(), &message);
        Ok(Some(Signed {
            digests: challenge.digests.clone(),
            choice: challenge.choice.clone(),
            credential_id: self.credential_id.clone(),
            authenticator_data: Base64(authenticator_data),
            client_data_json: Base64(client_data),
            signature: Base64(signature.map_err(crypto_failure)?.as_ref().to_vec()),
        }))
    }

    /// The key and its public half.
    fn generate(passphrase: Option<&SecretString>) -> anyhow::Result<(Self, Base64)> {
        let document =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new())
                .map_err(crypto_failure)?;
        let public_key = key_pair(document.as_ref())?.public_key().as_ref().to_vec();
        let (credential_id, salt) = (random()?[..16].to_vec(), random()?.to_vec());
        let mut sealed = document.as_ref().to_vec();
        let (cipher, nonce) = cipher(passphrase, &salt)?;
        cipher
            .seal_in_place_append_tag(nonce, Aad::from(&credential_id), &mut sealed)
            .map_err(crypto_failure)?;
        let key = Self {
            format: Format::First,
            credential_id: Base64(credential_id),
            has_passphrase: passphrase.is_some(),
            salt: Base64(salt),
            sealed: Base64(sealed),
        };
        Ok((key, Base64(public_key)))
    }

    fn read(path: &Path) -> anyhow::Result<Option<Self>> {
        match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        }
    }
}

fn path(home: &Home, credential_id: &Base64) -> PathBuf {
    home.keys_dir()
        .join(format!("{}.json", hex::encode(&credential_id.0)))
}

/// The salt is new for each file and a file is sealed once, so a fixed nonce is never reused.
fn cipher(passphrase: Option<&SecretString>, salt: &[u8]) -> anyhow::Result<(LessSafeKey, Nonce)> {
    let passphrase = passphrase.map_or("", |passphrase| passphrase.expose_secret());
    let params = Params::new(STRETCH_MEMORY_KIB, STRETCH_PASSES, STRETCH_LANES, None);
    let mut key = Zeroizing::new([0; 32]);
    Argon2::new(
        argon2::Algorithm::Argon2id,
        Version::V0x13,
        params.map_err(crypto_failure)?,
    )
    .hash_password_into(passphrase.as_bytes(), salt, &mut *key)
    .map_err(crypto_failure)?;
    let key = UnboundKey::new(&CHACHA20_POLY1305, &*key).map_err(crypto_failure)?;
    Ok((
        LessSafeKey::new(key),
        Nonce::assume_unique_for_key([0; NONCE_LEN]),
    ))
}

fn key_pair(pkcs8: &[u8]) -> anyhow::Result<EcdsaKeyPair> {
    EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, pkcs8, &SystemRandom::new())
        .map_err(crypto_failure)
}

fn crypto_failure(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the terminal key cannot be used: {error}")
}
