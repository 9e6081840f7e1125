//! The `search_path` setting, read as Postgres reads it.

use std::sync::Arc;

/// Postgres cuts longer identifiers.
const IDENTIFIER_BYTES: usize = 63;

/// The schemas in which a session looks names up. The default is the role's own setting.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SearchPath(Option<Arc<[String]>>);

impl SearchPath {
    /// `None` if the value is not a list of identifiers.
    pub fn parse(value: &str) -> Option<Self> {
        Some(Self(Some(identifiers(value, ',')?.into())))
    }

    /// `None` for the role's own setting.
    pub fn schemas(&self) -> Option<&[String]> {
        self.0.as_deref()
    }
}

/// A list of identifiers, quoted or not, as the names that they stand for.
pub fn identifiers(text: &str, separator: char) -> Option<Vec<String>> {
    // Whether a vertical tab is a space depends on the version of Postgres.
    if text.contains('\x0b') {
        return None;
    }
    let mut names = Vec::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        if !names.is_empty() {
            rest = rest.strip_prefix(separator)?.trim_ascii_start();
        }
        let (mut name, after) = identifier(rest, separator)?;
        name.truncate(name.floor_char_boundary(IDENTIFIER_BYTES));
        names.push(name);
        rest = after.trim_ascii_start();
    }
    Some(names)
}

fn identifier(text: &str, separator: char) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let end = text
            .find(|c: char| c == separator || c.is_ascii_whitespace())
            .unwrap_or(text.len());
        return (end > 0).then(|| (text[..end].to_ascii_lowercase(), &text[end..]));
    };
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        name.push_str(part);
        let Some(more) = after.strip_prefix('"') else {
            return Some((name, after));
        };
        name.push('"');
        rest = more;
    }
}
