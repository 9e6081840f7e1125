//! The one allow-list of settings, for startup parameters, `options`, `SET` and `set_config`.

use std::time::Duration;

use uuid::Uuid;

use super::SearchPath;
use super::functions::GUARD_SCHEMAS;
use crate::limits;
use crate::problem::{Cause, Problem};

/// These change how values are written or found, never what a statement says or may do.
const FREE: &[&str] = &[
    "application_name",
    "bytea_output",
    "client_min_messages",
    "datestyle",
    "default_text_search_config",
    "default_transaction_deferrable",
    "default_transaction_isolation",
    "default_transaction_read_only",
    "extra_float_digits",
    "hnsw.ef_search",
    "hnsw.iterative_scan",
    "intervalstyle",
    "ivfflat.iterative_scan",
    "ivfflat.probes",
    "jit",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "pg_trgm.similarity_threshold",
    "pg_trgm.strict_word_similarity_threshold",
    "pg_trgm.word_similarity_threshold",
    "plan_cache_mode",
    "timezone",
    "transaction_deferrable",
    "transaction_isolation",
    "transaction_read_only",
];

/// A session may shorten these, but not lengthen them or turn them off.
pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_IN_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(30);

/// Longest part of a setting's name that a message repeats.
const NAME_BYTES: usize = 100;
/// Each name that exists in several schemas is looked for along the whole path.
const SEARCH_PATH_BYTES: usize = 8192;

/// A value that has passed, parsed where the engine acts on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    Intent(Option<String>),
    Run(Option<Uuid>),
    Wait(Duration),
    SearchPath(SearchPath),
    StatementTimeout(Duration),
    Other,
}

type Rule = fn(&str) -> Result<Setting, String>;

pub fn check(name: &str, value: &str) -> Result<Setting, Problem> {
    let name = name.to_ascii_lowercase();
    let rule = rule(&name)?;
    if name == "basalt.intent" {
        check_intent(value.trim())?;
    }
    rule(value).map_err(|complaint| {
        let message = format!("{name} {complaint}");
        if name.starts_with("basalt.") {
            Problem::invalid(message)
        } else {
            Problem::new(Cause::StatementNotAllowed).saying(message)
        }
    })
}

/// For a change whose value is the default, or is not known yet. The name is in lower case.
pub(super) fn check_name(name: &str) -> Result<(), Problem> {
    rule(name).map(drop)
}

pub(super) fn check_intent(intent: &str) -> Result<(), Problem> {
    let (length, limit) = (intent.chars().count(), limits::INTENT_CHARS);
    if length > limit {
        return Err(Problem::invalid(format!(
            "the intent has {length} characters; the limit is {limit}"
        )));
    }
    Ok(())
}

fn rule(name: &str) -> Result<Rule, Problem> {
    Ok(match name {
        "basalt.intent" => |value| Ok(Setting::Intent(not_blank(value).map(str::to_owned))),
        "basalt.run" => run,
        "basalt.wait" => wait,
        "search_path" => search_path,
        "client_encoding" => client_encoding,
        "standard_conforming_strings" => conforming_strings,
        "statement_timeout" => {
            |value| timeout(value, STATEMENT_TIMEOUT).map(Setting::StatementTimeout)
        }
        "lock_timeout" => |value| timeout(value, LOCK_TIMEOUT).map(|_| Setting::Other),
        "idle_in_transaction_session_timeout" => {
            |value| timeout(value, IDLE_IN_TRANSACTION_TIMEOUT).map(|_| Setting::Other)
        }
        _ if FREE.contains(&name) => |_| Ok(Setting::Other),
        _ => {
            let name = &name[..name.floor_char_boundary(NAME_BYTES)];
            return Err(Problem::new(Cause::StatementNotAllowed)
                .saying(format!("an agent may not change the setting {name}")));
        }
    })
}

fn not_blank(value: &str) -> Option<&str> {
    Some(value.trim()).filter(|value| !value.is_empty())
}

fn run(value: &str) -> Result<Setting, String> {
    let id = not_blank(value).map(Uuid::parse_str).transpose();
    id.map(Setting::Run)
        .map_err(|_| "must be the id of a run".to_owned())
}

fn wait(value: &str) -> Result<Setting, String> {
    let wait = duration(value).ok_or("must be a time such as '90s' or '5min', or 0")?;
    Ok(Setting::Wait(wait))
}

fn search_path(value: &str) -> Result<Setting, String> {
    if value.len() > SEARCH_PATH_BYTES {
        return Err(format!("may have at most {SEARCH_PATH_BYTES} bytes"));
    }
    let path = SearchPath::parse(value).ok_or("must be a list of schemas")?;
    match path
        .schemas()
        .into_iter()
        .flatten()
        .find(|schema| GUARD_SCHEMAS.contains(&schema.as_str()))
    {
        Some(schema) => Err(format!("may not include the schema {schema}")),
        None => Ok(Setting::SearchPath(path)),
    }
}

/// In other encodings, Postgres could find a quote or backslash where the rules saw none.
fn client_encoding(value: &str) -> Result<Setting, String> {
    let letters: String = value.chars().filter(char::is_ascii_alphanumeric).collect();
    match letters.to_ascii_lowercase().as_str() {
        "utf8" | "unicode" | "sqlascii" => Ok(Setting::Other),
        _ => Err("must be UTF8".to_owned()),
    }
}

fn conforming_strings(value: &str) -> Result<Setting, String> {
    match value.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(Setting::Other),
        _ => Err("must stay on".to_owned()),
    }
}

fn timeout(value: &str, limit: Duration) -> Result<Duration, String> {
    duration(value)
        .filter(|time| (Duration::from_millis(1)..=limit).contains(time))
        .ok_or_else(|| format!("must be between 1ms and {}s", limit.as_secs()))
}

/// A time as Postgres writes them, in milliseconds unless it has a unit.
fn duration(value: &str) -> Option<Duration> {
    let value = value.trim_ascii();
    let digits = value
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(value.len());
    let (number, unit) = value.split_at(digits);
    // Postgres first rounds a fraction to the next smaller unit, so '0.001min' is no time at all.
    let (smaller_units, smaller_unit_ms) = match unit.trim_ascii_start() {
        "us" => (1.0, 1e-3),
        "" | "ms" => (1e3, 1e-3),
        "s" => (1e3, 1.0),
        "min" => (60.0, 1e3),
        "h" => (60.0, 60e3),
        "d" => (24.0, 3600e3),
        _ => return None,
    };
    let amount: f64 = number.parse().ok()?;
    // Postgres reads a leading zero as octal and stops at an 8 or 9; neither is what was meant.
    let octal = number.starts_with('0') && number[1..].starts_with(|c: char| c.is_ascii_digit());
    let milliseconds =
        ((amount * smaller_units).round_ties_even() * smaller_unit_ms).round_ties_even();
    (!octal && milliseconds <= f64::from(i32::MAX))
        .then(|| Duration::from_secs_f64(milliseconds) / 1000)
}

/// The settings in the `options` startup parameter: `-c name=value` or `--name=value`.
pub fn split_options(options: &str) -> Result<Vec<(String, String)>, Problem> {
    let mut words = words(options).into_iter();
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let assignment = match word.strip_prefix("-c").or_else(|| word.strip_prefix("--")) {
            Some("") => words.next(),
            attached => attached.map(str::to_owned),
        };
        let Some((name, value)) = assignment.as_ref().and_then(|text| text.split_once('=')) else {
            let word = &word[..word.floor_char_boundary(NAME_BYTES)];
            return Err(Problem::invalid(format!(
                "options takes only -c name=value, with a backslash before each space in a value; it has \"{word}\""
            )));
        };
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

fn words(options: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut characters = options.chars();
    while let Some(character) = characters.next() {
        if character.is_ascii_whitespace() {
            words.push(String::new());
        } else if let Some(word) = words.last_mut() {
            word.extend(if character == '\\' {
                characters.next()
            } else {
                Some(character)
            });
        }
    }
    words.retain(|word| !word.is_empty());
    words
}
