//! Reading what Basalt answers.

use serde_json::{Value, json};

use super::text;

/// An error body as `CODE/REASON`, or `CODE`.
#[track_caller]
pub fn cause(error: &Value) -> String {
    let code = text(&error["code"]);
    let reason = error["reason"].as_str();
    reason.map_or_else(|| code.to_owned(), |reason| format!("{code}/{reason}"))
}

/// A page's link, as its script sends it back.
#[track_caller]
pub fn link(url: &str) -> Value {
    let (page, secret) = url.trim().split_once("#s=").expect("a link has a secret");
    json!({"id": page.rsplit('/').next(), "secret": secret})
}
