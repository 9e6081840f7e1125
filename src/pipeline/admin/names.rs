//! Names of tables and columns as people type them.

use anyhow::{Result, bail};

/// One part of a dotted name.
#[derive(Debug, PartialEq)]
pub enum Part {
    Star,
    Quoted(String),
    /// A shell eats double quotes, so a bare `Pets` may mean `"Pets"` as well as `pets`.
    Bare(String),
}

impl Part {
    /// The names that this part may stand for.
    pub fn readings(&self) -> Vec<String> {
        match self {
            Self::Star => Vec::new(),
            Self::Bare(name) if name.contains(|c: char| c.is_ascii_uppercase()) => {
                vec![name.to_ascii_lowercase(), name.clone()]
            }
            Self::Bare(name) | Self::Quoted(name) => vec![name.clone()],
        }
    }
}

/// The entries of comma-separated lists. A comma inside double quotes is part of a name.
pub fn split_list(lists: &[String]) -> Vec<String> {
    let entries = lists
        .iter()
        .flat_map(|list| split_outside_quotes(list, ','));
    entries
        .filter(|entry| !entry.is_empty())
        .map(str::to_owned)
        .collect()
}

pub fn parts(name: &str) -> Result<Vec<Part>> {
    let part = |text: &str| {
        let inner = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        match inner {
            Some(inner) if !inner.is_empty() && !inner.replace("\"\"", "").contains('"') => {
                Ok(Part::Quoted(inner.replace("\"\"", "\"")))
            }
            None if text == "*" => Ok(Part::Star),
            None if !text.is_empty() && !text.contains('"') => Ok(Part::Bare(text.to_owned())),
            _ => bail!("`{name}` is not a name: check its dots and double quotes"),
        }
    };
    split_outside_quotes(name, '.').map(part).collect()
}

fn split_outside_quotes(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    })
    .map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_protect_commas_dots_and_stars() {
        let list = split_list(&[r#"a, "x,y"."p.""q""" ,,"*".*"#.to_owned()]);
        let parsed: Vec<_> = list.iter().map(|it| parts(it).expect(it)).collect();
        let quoted = |name: &str| Part::Quoted(name.to_owned());
        assert_eq!(
            parsed,
            [
                vec![Part::Bare("a".to_owned())],
                vec![quoted("x,y"), quoted("p.\"q\"")],
                vec![quoted("*"), Part::Star],
            ]
        );
    }

    #[test]
    fn broken_names_are_refused() {
        for name in ["a.", ".a", "\"a", "a\"b\"", "\"\"", "\"a\"b\"", "\""] {
            assert!(parts(name).is_err(), "{name}");
        }
    }
}
