//! The keys that this computer vouches for. The guard's own list is only as honest as its owner.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::Context as _;
use serde::{Deserialize, Serialize};

use super::sha256;
use crate::config::{Home, write_private};
use crate::guard::signing::{Base64, Credential};

const FINGERPRINT_BYTES: usize = 16;

/// What happened to a key on this computer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Standing {
    Unknown,
    Trusted,
    Removed,
}

impl Credential {
    /// Covers all that decides which signatures pass.
    pub fn fingerprint(&self) -> String {
        let parts = serde_json::json!([
            self.algorithm,
            Base64::encode(&self.public_key.0),
            self.rsa_exponent,
            self.origin,
            self.rp_id
        ]);
        hex::encode(&sha256(parts.to_string())[..FINGERPRINT_BYTES])
    }
}

impl Standing {
    pub fn of(home: &Home, key: &Credential) -> anyhow::Result<Self> {
        let path = path(home, key);
        let read = || match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => anyhow::Ok(Self::Unknown),
            json => Ok(serde_json::from_slice(&json?)?),
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn keep(self, home: &Home, key: &Credential) -> anyhow::Result<()> {
        let path = path(home, key);
        write_private(&path, &serde_json::to_vec(&self)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

fn path(home: &Home, key: &Credential) -> PathBuf {
    home.known_keys_dir().join(key.fingerprint())
}
