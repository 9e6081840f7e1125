//! Reading and writing files that hold secrets.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml_edit::DocumentMut;

use super::ConfigError;

/// Replaces a file in one step, readable by its owner alone, and makes its folders likewise.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

pub(super) fn write(path: &Path, text: &str) -> Result<(), ConfigError> {
    write_private(path, text.as_bytes()).map_err(|error| ConfigError::Write {
        path: path.to_owned(),
        error,
    })
}

/// The file's text, or `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<String>, ConfigError> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(ConfigError::Read {
            path: path.to_owned(),
            error,
        }),
    }
}

pub(super) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, ConfigError> {
    toml::from_str(text).map_err(|error| located(path, text, error.span(), error.message()))
}

/// Parses for editing, so that the person's comments and layout stay.
pub(super) fn document(path: &Path, text: &str) -> Result<DocumentMut, ConfigError> {
    text.parse()
        .map_err(|error: toml_edit::TomlError| located(path, text, error.span(), error.message()))
}

pub(super) fn invalid(path: &Path, message: impl Into<String>) -> ConfigError {
    ConfigError::Invalid {
        path: path.to_owned(),
        line: None,
        message: message.into(),
    }
}

/// The parser's own rendering quotes the line, which may hold a password.
fn located(
    path: &Path,
    text: &str,
    span: Option<std::ops::Range<usize>>,
    message: &str,
) -> ConfigError {
    let before = span.and_then(|span| text.get(..span.start));
    ConfigError::Invalid {
        path: path.to_owned(),
        line: before.map(|before| before.matches('\n').count() + 1),
        message: message.to_owned(),
    }
}
