//! The folder that holds configuration and state.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use etcetera::BaseStrategy;

use super::ConfigError;

#[derive(Clone, Debug, PartialEq)]
pub struct Home(Arc<Path>);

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

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn state_dir(&self) -> PathBuf {
        self.0.join("state")
    }

    pub fn keys_dir(&self) -> PathBuf {
        self.0.join("keys")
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
