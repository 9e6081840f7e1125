//! A statement that has passed the rules, and the text to send for it.

use std::ops::Range;
use std::sync::Arc;

use super::settings::check_intent;
use super::{Piece, Refused, Verdict};

#[derive(Clone, Debug)]
pub struct Statement {
    pub verdict: Arc<Verdict>,
    sql: Arc<str>,
    intent: Option<Arc<str>>,
    rewritten: Option<Arc<str>>,
    /// The bytes of `sql` that each of the verdict's edits replaced.
    replaced: Vec<Range<usize>>,
    chars_before: usize,
}

impl Statement {
    pub fn new(piece: &Piece, verdict: Arc<Verdict>) -> Result<Self, Box<Refused>> {
        if let Some(Err(problem)) = piece.intent.map(check_intent) {
            return Err(Box::new(Refused {
                problem,
                op: verdict.op(),
                intent: None,
            }));
        }
        let replaced: Vec<_> = verdict.edits.iter().map(|edit| edit.bytes(piece)).collect();
        let rewritten = (!replaced.is_empty()).then(|| {
            let added: usize = verdict.edits.iter().map(|edit| edit.text.len()).sum();
            let mut text = String::with_capacity(piece.sql.len() + added);
            let mut copied = 0;
            for (edit, bytes) in verdict.edits.iter().zip(&replaced) {
                text.push_str(&piece.sql[copied..bytes.start]);
                text.push_str(&edit.text);
                copied = bytes.end;
            }
            text.push_str(&piece.sql[copied..]);
            text.into()
        });
        Ok(Self {
            verdict,
            sql: piece.sql.into(),
            intent: piece.intent.map(Arc::from),
            rewritten,
            replaced,
            chars_before: piece.chars_before,
        })
    }

    /// As the client wrote it, with its comments and without its semicolon.
    pub fn sql(&self) -> &Arc<str> {
        &self.sql
    }

    /// What Postgres is to run. It can end in a `--` comment.
    pub fn text(&self) -> &str {
        self.rewritten.as_ref().unwrap_or(&self.sql)
    }

    pub fn is_rewritten(&self) -> bool {
        self.rewritten.is_some()
    }

    pub fn intent(&self) -> Option<&str> {
        self.intent.as_deref()
    }

    /// Turns an error's position in `text` into one in the client's whole string. Both count
    /// characters from 1. A position in added text becomes the place where it was added.
    pub fn position(&self, position: usize) -> usize {
        let mut ahead = position.saturating_sub(1);
        let mut behind = self.chars_before + 1;
        let mut passed = 0;
        for (edit, bytes) in self.verdict.edits.iter().zip(&self.replaced) {
            let kept = self.sql[passed..bytes.start].chars().count();
            let Some(beyond) = ahead.checked_sub(kept + edit.text.chars().count()) else {
                return behind + ahead.min(kept);
            };
            ahead = beyond;
            behind += kept + self.sql[bytes.clone()].chars().count();
            passed = bytes.end;
        }
        behind + ahead
    }
}
