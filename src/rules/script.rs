//! A client's string as tokens, cut into statements. This is all the work that a cached verdict costs.

use std::ops::Range;

use pg_query::protobuf::{KeywordKind, Token as Lexeme};

use super::{Mode, SearchPath};
use crate::problem::{Cause, Problem};

const WIRE_SQL_BYTES: usize = 1 << 20;
const WIRE_STATEMENTS: usize = 25_000;
const TOOL_SQL_CHARS: usize = 16_384;
/// Longest part of a parser's message that is passed on; it can quote the whole statement.
const MESSAGE_BYTES: usize = 200;

/// The text of a statement, if Postgres would read the same characters from these bytes.
pub fn utf8(bytes: &[u8]) -> Result<&str, Problem> {
    str::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to() + 1;
        Problem::new(Cause::ParseError)
            .saying(format!("the statement is invalid UTF-8 at byte {at}"))
    })
}

/// Whether the text has only whole tokens and begins as a query does, whatever else is wrong with it.
pub fn starts_as_query(sql: &str) -> bool {
    let starts = [
        Lexeme::Select,
        Lexeme::With,
        Lexeme::Values,
        Lexeme::Table,
        Lexeme::Ascii40,
    ];
    Script::split(sql).is_ok_and(|script| {
        script
            .tokens
            .first()
            .is_some_and(|first| starts.iter().any(|start| first.is(*start)))
    })
}

pub(super) fn syntax_error(error: &pg_query::Error) -> Problem {
    let message = match error {
        pg_query::Error::Conversion(_) => "the statement contains a NUL character",
        pg_query::Error::Parse(text)
            if text.contains("too deeply") || text.starts_with("stack depth") =>
        {
            "the statement is nested too deeply"
        }
        pg_query::Error::Parse(text) | pg_query::Error::Scan(text) => text,
        _ => "the statement cannot be parsed",
    };
    Problem::new(Cause::ParseError).saying(&message[..message.floor_char_boundary(MESSAGE_BYTES)])
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub start: usize,
    pub end: usize,
    lexeme: i32,
    keyword_kind: i32,
}

impl Token {
    pub fn is(self, lexeme: Lexeme) -> bool {
        self.lexeme == lexeme as i32
    }

    /// Whether it is a keyword that cannot name a column.
    pub fn is_reserved(self) -> bool {
        self.keyword_kind >= KeywordKind::TypeFuncNameKeyword as i32
    }

    /// A stand-in for the literals that a shape sets aside. No token starts with one of these.
    pub fn placeholder(self) -> Option<char> {
        [
            (Lexeme::Iconst, ' '),
            (Lexeme::Fconst, '\t'),
            (Lexeme::Sconst, '\n'),
        ]
        .into_iter()
        .find_map(|(lexeme, mark)| self.is(lexeme).then_some(mark))
    }
}

pub struct Script<'a> {
    sql: &'a str,
    /// Without comments and the semicolons between statements.
    tokens: Vec<Token>,
    parts: Vec<Part<'a>>,
}

struct Part<'a> {
    bytes: Range<usize>,
    tokens: Range<usize>,
    intent: Option<&'a str>,
}

impl<'a> Script<'a> {
    pub fn scan(sql: &'a str, mode: Mode) -> Result<Self, Problem> {
        check_size(sql, mode)?;
        let script = Self::split(sql)?;
        match (mode, script.parts.len()) {
            (Mode::Wire, count) if count > WIRE_STATEMENTS => Err(Problem::invalid(format!(
                "the string holds {count} statements; the limit is {WIRE_STATEMENTS}"
            ))),
            (Mode::Wire, _) | (_, 1) => Ok(script),
            (_, 0) => Err(Problem::new(Cause::ParseError).saying("the statement is empty")),
            (_, count) => Err(Problem::new(Cause::MultipleStatements)
                .saying(format!("the call holds {count} statements"))),
        }
    }

    pub(super) fn split(sql: &'a str) -> Result<Self, Problem> {
        let mut script = Self {
            sql,
            tokens: Vec::new(),
            parts: Vec::new(),
        };
        // pg_query makes a slice of a null pointer when there are no tokens.
        if sql.trim_start_matches(is_space).is_empty() {
            return Ok(script);
        }
        let scanned = pg_query::scan_tokens(sql).map_err(|error| syntax_error(&error))?;
        script.tokens.reserve(scanned.len());
        let starts = scanned
            .iter()
            .map(|token| token.start.unsigned_abs() as usize);
        let limits = starts.clone().skip(1).chain([sql.len()]);
        let mut open = None;
        for ((scanned, start), limit) in scanned.iter().zip(starts).zip(limits) {
            // A token runs up to the next one, so no character can fall between two.
            let end = start + sql[start..limit].trim_end_matches(is_space).len();
            script.take(
                Token {
                    start,
                    end,
                    lexeme: scanned.token,
                    keyword_kind: scanned.keyword_kind,
                },
                &mut open,
            );
        }
        script.close(open);
        Ok(script)
    }

    fn take(&mut self, mut token: Token, open: &mut Option<Part<'a>>) {
        // CREATE can hold semicolons of its own. It is refused, so what follows need not be cut.
        let in_create = || {
            open.as_ref()
                .and_then(|part| self.tokens.get(part.tokens.start))
                .is_some_and(|first| first.is(Lexeme::Create))
        };
        if token.is(Lexeme::Ascii59) && !in_create() {
            return self.close(open.take());
        }
        let next = self.tokens.len();
        let part = open.get_or_insert(Part {
            bytes: token.start..token.end,
            tokens: next..next,
            intent: None,
        });
        part.bytes.end = token.end;
        if token.is(Lexeme::CComment) || token.is(Lexeme::SqlComment) {
            part.intent = part
                .intent
                .or_else(|| intent_of(&self.sql[token.start..token.end]));
        } else {
            // The string in `U&"a!0062" UESCAPE '!'` decides what the name is, so it is no literal.
            if token.is(Lexeme::Sconst)
                && self.tokens.last().is_some_and(|it| it.is(Lexeme::Uescape))
            {
                token.lexeme = Lexeme::Uescape as i32;
            }
            self.tokens.push(token);
            part.tokens.end += 1;
        }
    }

    /// Comments with no statement of their own, as in `UPDATE …; -- intent: …`, go to the one before.
    fn close(&mut self, part: Option<Part<'a>>) {
        let Some(part) = part else { return };
        if !part.tokens.is_empty() {
            self.parts.push(part);
        } else if let Some(last) = self.parts.last_mut() {
            last.intent = last.intent.or(part.intent);
        }
    }

    pub fn pieces(&self) -> impl ExactSizeIterator<Item = Piece<'_>> {
        let (mut bytes_before, mut chars_before) = (0, 0);
        self.parts.iter().map(move |part| {
            chars_before += self.sql[bytes_before..part.bytes.start].chars().count();
            bytes_before = part.bytes.start;
            Piece {
                sql: &self.sql[part.bytes.clone()],
                bytes_before,
                chars_before,
                tokens: &self.tokens[part.tokens.clone()],
                intent: part.intent,
            }
        })
    }
}

/// One statement of a script.
pub struct Piece<'a> {
    pub sql: &'a str,
    pub(super) intent: Option<&'a str>,
    bytes_before: usize,
    pub(super) chars_before: usize,
    pub(super) tokens: &'a [Token],
}

impl Piece<'_> {
    /// The key for its verdict: its tokens with literals set aside, and what else a verdict rests on.
    pub fn shape(&self, mode: Mode, path: &SearchPath) -> String {
        let mut shape = String::with_capacity(self.sql.len() + self.tokens.len() + 2);
        shape.push(char::from(b'0' + mode as u8));
        for (index, token) in self.tokens.iter().enumerate() {
            match token.placeholder() {
                Some(mark) => shape.push(mark),
                None => shape.push_str(self.token_text(index)),
            }
            shape.push('\0');
        }
        if let Some(schemas) = path.schemas() {
            shape.push('\0');
            shape.extend(schemas.iter().flat_map(|schema| [schema, "\0"]));
        }
        shape
    }

    /// The intent, unless it is over the limit.
    pub fn recordable_intent(&self) -> Option<String> {
        self.intent
            .filter(|intent| super::settings::check_intent(intent).is_ok())
            .map(str::to_owned)
    }

    /// Where a token lies in `sql`.
    pub(super) fn token_bytes(&self, index: usize) -> Range<usize> {
        let token = self.tokens[index];
        token.start - self.bytes_before..token.end - self.bytes_before
    }

    pub(super) fn token_text(&self, index: usize) -> &str {
        &self.sql[self.token_bytes(index)]
    }

    /// The token of a constant in the parse tree, whose location can be that of a sign before it.
    pub(super) fn literal_from(&self, location: i32) -> Option<usize> {
        (self.token_at(location)?..self.tokens.len())
            .find(|index| self.tokens[*index].placeholder().is_some())
    }

    /// The token at a location in the parse tree of `sql`.
    pub(super) fn token_at(&self, location: i32) -> Option<usize> {
        let start = self.bytes_before + usize::try_from(location).ok()?;
        self.tokens
            .binary_search_by_key(&start, |token| token.start)
            .ok()
    }
}

fn check_size(sql: &str, mode: Mode) -> Result<(), Problem> {
    let (size, limit, unit) = match mode {
        Mode::Wire | Mode::ReadOnly => (sql.len(), WIRE_SQL_BYTES, "bytes"),
        Mode::Query | Mode::Write => (sql.chars().count(), TOOL_SQL_CHARS, "characters"),
    };
    if size > limit {
        return Err(Problem::invalid(format!(
            "sql has {size} {unit}; the limit is {limit}"
        )));
    }
    Ok(())
}

fn is_space(character: char) -> bool {
    character.is_ascii_whitespace() || character == '\x0b'
}

fn intent_of(comment: &str) -> Option<&str> {
    let body = match comment.strip_prefix("--") {
        Some(line) => line,
        None => comment.strip_prefix("/*")?.strip_suffix("*/")?,
    };
    let (label, intent) = body.split_once(':')?;
    Some(intent.trim())
        .filter(|intent| label.trim().eq_ignore_ascii_case("intent") && !intent.is_empty())
}
