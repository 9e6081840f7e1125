//! The folder that holds configuration and state.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;

use super::ConfigError;

#[derive(Clone, Debug, PartialEq)]
pub struct Home(Arc<Path>);

#[derive(PartialEq)]
pub struct Revision(Vec<(u64, i64, i64, u64)>);

impl Home {
    pub const VARIABLE: &str = "BASALT_HOME";

    /// `BASALT_HOME`, or else the platform's place for it.
    pub fn locate() -> Result<Self, ConfigError> {
        match std::env::var_os(Self::VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => Self::at(Path::new(&path)),
            None => Self::by_convention(),
        }
    }

    pub fn by_convention() -> Result<Self, ConfigError> {
        let platform = etcetera::choose_base_strategy().map_err(|_| ConfigError::NoHome)?;
        Self::at(&platform.config_dir().join("basalt"))
    }

    pub fn at(path: &Path) -> Result<Self, ConfigError> {
        let absolute = std::path::absolute(path).map_err(|error| ConfigError::Read {
            path: path.to_owned(),
            error,
        })?;
        Ok(Self(absolute.into()))
    }

    /// The home of `basalt demo`, apart from the person's own agents.
    pub fn demo(&self) -> Self {
        Self(self.0.join("demo").into())
    }

    /// Locked by the demo that runs in this home.
    pub fn demo_lock(&self) -> PathBuf {
        self.0.join("demo.lock")
    }

    /// Differs from an earlier one whenever a configuration file has changed since.
    pub fn revision(&self) -> Revision {
        let agents = fs::read_dir(self.agents_dir())
            .into_iter()
            .flatten()
            .flatten();
        let paths = agents
            .map(|entry| entry.path())
            .chain([self.settings_file()]);
        let stamps = paths.filter_map(|path| path.metadata().ok());
        Revision(
            stamps
                .map(|it| (it.ino(), it.ctime(), it.ctime_nsec(), it.len()))
                .collect(),
        )
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn state_dir(&self) -> PathBuf {
        self.0.join("state")
    }

    pub fn keys_dir(&self) -> PathBuf {
        self.0.join("keys")
    }

    pub fn known_keys_dir(&self) -> PathBuf {
        self.0.join("known-keys")
    }

    pub fn settings_file(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub(super) fn agents_dir(&self) -> PathBuf {
        self.0.join("agents")
    }

    pub fn agent_file(&self, name: &str) -> PathBuf {
        self.agents_dir().join(format!("{name}.toml"))
    }
}
