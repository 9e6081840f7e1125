//! Leaves the repeats out of a statement before it is parsed.
//!
//! A long statement is nearly always one thing many times: rows of `VALUES`, items of `IN (…)` or
//! `ARRAY[…]`, arms of a `CASE`, terms joined by `OR`. An entry that differs from an earlier one of
//! its run only in its literals calls the same functions on the same columns, so the rules need not
//! see it. That holds because a run ends wherever the meaning of a name could change, and because
//! an entry with a query in it is always kept: rules read literals and edit text only in those.

use std::borrow::Cow;
use std::collections::HashSet;

use pg_query::protobuf::Token as Lexeme;

use super::script::{Piece, Token};

/// Each level reads its entries once more, so deeper ones are left as they are.
const MAX_DEPTH: usize = 16;
/// The reserved words that can stand in an entry. Any other may begin a clause.
const WITHIN_ENTRY: [Lexeme; 13] = [
    Lexeme::And,
    Lexeme::Array,
    Lexeme::Cast,
    Lexeme::Default,
    Lexeme::FalseP,
    Lexeme::Ilike,
    Lexeme::InP,
    Lexeme::Is,
    Lexeme::Like,
    Lexeme::Not,
    Lexeme::NullP,
    Lexeme::Then,
    Lexeme::TrueP,
];

pub struct Thinned<'a> {
    /// With spaces for what is left out, so that everything else is where it was.
    pub sql: Cow<'a, str>,
    pub tokens: Vec<Token>,
}

pub fn thin<'a>(piece: &Piece<'a>) -> Thinned<'a> {
    let mut pass = Pass {
        piece,
        kept: Vec::new(),
        shape: String::new(),
        blanked: None,
        group: Group::default(),
        outer: Vec::new(),
        item: Mark::default(),
        last_query: 0,
    };
    (0..piece.tokens.len()).for_each(|index| pass.take(index));
    Thinned {
        sql: pass.blanked.map_or(piece.sql.into(), Cow::Owned),
        tokens: pass.kept,
    }
}

struct Pass<'a> {
    piece: &'a Piece<'a>,
    kept: Vec<Token>,
    /// The kept tokens, with literals set aside.
    shape: String,
    blanked: Option<String>,
    group: Group,
    outer: Vec<Group>,
    /// Just after the last token that can come before a lone value.
    item: Mark,
    /// The last token that began a query.
    last_query: usize,
}

/// What lies between two brackets.
#[derive(Default)]
struct Group {
    /// Whether its commas are, by now, those of a list of values.
    is_list: bool,
    run: Option<Box<Run>>,
}

/// Entries that each begin with the same separator.
struct Run {
    separator: Lexeme,
    entry: Mark,
    seen: HashSet<Box<str>>,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    token: usize,
    kept: usize,
    shape: usize,
}

impl Pass<'_> {
    fn take(&mut self, index: usize) {
        use Lexeme::{Ascii40, Ascii41, Ascii44, Ascii91, Ascii93, Or, Then, When};
        let is = |lexeme| self.is(index, lexeme);
        let opens = is(Ascii40) || is(Ascii91);
        let closes = is(Ascii41) || is(Ascii93);
        let separator = [Ascii44, Or, When].into_iter().find(|it| is(*it));
        let starts_item = opens || is(Ascii44) || is(Then);

        if closes || is(Ascii44) || is(When) {
            self.end_item(index);
        }
        if opens {
            let follows = |lexeme| index > 0 && self.is(index - 1, lexeme);
            let inner = Group {
                is_list: follows(Lexeme::InP) || follows(Lexeme::Array),
                run: None,
            };
            self.outer.push(std::mem::replace(&mut self.group, inner));
        } else if closes {
            self.group = self.outer.pop().unwrap_or_default();
        } else if let Some(separator) = separator {
            self.separate(index, separator);
        } else {
            self.word(index);
        }
        self.keep(index);
        if starts_item {
            self.item = self.mark(index + 1);
        }
    }

    fn word(&mut self, index: usize) {
        let is = |lexeme| self.is(index, lexeme);
        let is_values = is(Lexeme::Values) && self.is(index + 1, Lexeme::Ascii40);
        let is_query = is_values || is(Lexeme::Select) || is(Lexeme::Table);
        let may_begin_clause = self.piece.tokens[index].is_reserved()
            && !self.is_attribute(index)
            && !WITHIN_ENTRY.into_iter().any(is);
        if is_query {
            self.last_query = index;
        }
        if is_query || may_begin_clause {
            self.group = Group {
                is_list: is_values,
                run: None,
            };
        }
    }

    fn separate(&mut self, index: usize, separator: Lexeme) {
        let is_usable = separator != Lexeme::Ascii44 || self.group.is_list;
        let before = self.group.run.take();
        if !is_usable || self.outer.len() > MAX_DEPTH {
            return;
        }
        let mut seen = HashSet::new();
        if let Some(run) = before.filter(|run| run.separator == separator) {
            seen = run.seen;
            let entry = &self.shape[run.entry.shape..];
            if self.last_query <= run.entry.token && !seen.insert(entry.into()) {
                self.leave_out(run.entry, index);
            }
        }
        self.group.run = Some(Box::new(Run {
            separator,
            entry: self.mark(index),
            seen,
        }));
    }

    fn leave_out(&mut self, from: Mark, until: usize) {
        let piece = self.piece;
        let bytes = piece.token_bytes(from.token).start..piece.token_bytes(until).start;
        let text = self.blanked.get_or_insert_with(|| piece.sql.to_owned());
        text.replace_range(bytes.clone(), &" ".repeat(bytes.len()));
        self.kept.truncate(from.kept);
        self.shape.truncate(from.shape);
    }

    /// Gives all lone values one shape, or rows would differ by where they have a null or a sign.
    fn end_item(&mut self, index: usize) {
        use Lexeme::{Ascii45, Default, FalseP, Fconst, Iconst, NullP, Param, Sconst, TrueP};
        let is_any = |token: &Token, of: &[Lexeme]| of.iter().any(|it| token.is(*it));
        let is_lone = match &self.piece.tokens[self.item.token..index] {
            [value] => is_any(
                value,
                &[Iconst, Fconst, Sconst, Param, NullP, TrueP, FalseP, Default],
            ),
            [sign, number] => sign.is(Ascii45) && is_any(number, &[Iconst, Fconst]),
            _ => false,
        };
        if is_lone {
            self.shape.truncate(self.item.shape);
            self.shape.push('\r');
        }
    }

    fn keep(&mut self, index: usize) {
        let token = self.piece.tokens[index];
        self.kept.push(token);
        match token.placeholder() {
            Some(mark) => self.shape.push(mark),
            None if token.is(Lexeme::Param) => self.shape.push('$'),
            None => self.shape.push_str(self.piece.token_text(index)),
        }
        self.shape.push('\0');
    }

    fn mark(&self, token: usize) -> Mark {
        Mark {
            token,
            kept: self.kept.len(),
            shape: self.shape.len(),
        }
    }

    fn is(&self, index: usize, lexeme: Lexeme) -> bool {
        let token = self.piece.tokens.get(index);
        token.is_some_and(|token| token.is(lexeme)) && !self.is_attribute(index)
    }

    /// After a dot, any keyword is a name.
    fn is_attribute(&self, index: usize) -> bool {
        index > 0 && self.piece.tokens[index - 1].is(Lexeme::Ascii46)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::Script;

    fn thinned(sql: &str) -> String {
        let script = Script::split(sql).expect("tokens");
        let text = thin(&script.pieces().next().expect("a statement")).sql;
        assert_eq!(text.len(), sql.len());
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn entries_that_differ_only_in_their_values_are_left_out() {
        for (sql, left) in [
            (
                "select a in (1, 2, 'é', -4, null, $1, 7)",
                "select a in (1, 2 , 7)",
            ),
            (
                "values (1, 'a'), (2, f(1)), (3, null), (4, f(2)), (-5, 'e'), (6, 'f')",
                "values (1, 'a'), (2, f(1)), (3, null) , (6, 'f')",
            ),
            (
                "select array[array[1, 2], array[3, 4, 5, 6], array[7, 8, 9], array[0]]",
                "select array[array[1, 2], array[3, 4 , 6] , array[0]]",
            ),
            (
                "select case when a = 1 then 'x' when a = 2 then null when a = 3 then 'z' end",
                "select case when a = 1 then 'x' when a = 3 then 'z' end",
            ),
            (
                "select a = 1 or t.end = 2 or t.end = 3 or a = 4",
                "select a = 1 or t.end = 2 or a = 4",
            ),
        ] {
            assert_eq!(thinned(sql), left);
        }
    }

    #[test]
    fn whatever_could_mean_something_else_stays() {
        for sql in [
            "select a, a, a, a, f(a, a, a, a), s.in(a, a, a, a), s.values(a), a, a, a",
            "select 1 as values, a, a, a",
            "select a in (select a, a, a, a), a in ((table t) order by 1, 1, 1, 1)",
            "select a in (1, (select 1 order by 1), (select 1 order by 2), 2)",
            "select a in (1, -1, -$1, -'1', 2)",
            "select a in (1, U&\"a!0062\" uescape '?', U&\"a!0062\" uescape '!', 2)",
            "select from t join u on a or b or c join v on a or b or c",
            "select a or b or c, a or b or c",
            "values (1) order by a, a, a, a",
            "select case when a then case when b then 1 end when a then case when c then 1 end end",
        ] {
            assert_eq!(thinned(sql), sql);
        }
    }
}
