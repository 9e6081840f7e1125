//! Bounds a statement's parse tree before the parser builds it.
//!
//! A tree takes kilobytes for each token. Worse, it has a copy of `source` for each column in
//! `SET (a, b) = source`, and these can nest, so a few kilobytes of SQL could fill any memory.

use pg_query::protobuf::Token as Lexeme;
use pg_query::{ParseResult, ParserOptions};

use super::repeats::thin;
use super::script::{Piece, Token, syntax_error};
use crate::problem::{Cause, Problem};

/// A literal counts 1 and takes up to 1.5 KB, so this bounds a tree to 150 MB.
const TREE_WEIGHT: usize = 100_000;
const LIGHT_WEIGHT: usize = 5_000;
/// A name, keyword or operator brings lists with it.
const WORD_WEIGHT: usize = 5;

/// What lies between two brackets.
struct Group {
    /// How many copies of the group the tree has.
    copies: usize,
    /// The same for the entry of its list that is being read.
    entry_copies: usize,
    entries: usize,
    may_name_columns: bool,
}

/// The tree of a statement without its repeats.
pub fn parse(piece: &Piece) -> Result<ParseResult, Problem> {
    let thinned = thin(piece);
    if !weighs_at_most(TREE_WEIGHT, &thinned.tokens) {
        return Err(Problem::new(Cause::ParseError).saying(
            "the statement has too many parts to check; send values as arrays, or in batches",
        ));
    }
    pg_query::parse(&thinned.sql, ParserOptions::DEFAULT).map_err(|error| syntax_error(&error))
}

/// Whether the statement's tree is sure to be small.
pub fn is_light(piece: &Piece) -> bool {
    weighs_at_most(LIGHT_WEIGHT, piece.tokens)
}

fn weighs_at_most(limit: usize, tokens: &[Token]) -> bool {
    let mut outer = Vec::new();
    let mut group = Group {
        copies: 1,
        entry_copies: 1,
        entries: 1,
        may_name_columns: false,
    };
    let (mut total, mut after_set) = (0_usize, false);
    for (index, token) in tokens.iter().enumerate() {
        total = total.saturating_add(group.entry_copies.saturating_mul(weight(*token)));
        if total > limit {
            return false;
        }
        let follows = |lexeme| index > 0 && tokens[index - 1].is(lexeme);
        after_set |= token.is(Lexeme::Set);
        if token.is(Lexeme::Ascii40) || token.is(Lexeme::Ascii91) {
            let may_name_columns = after_set && (follows(Lexeme::Set) || follows(Lexeme::Ascii44));
            let copies = group.entry_copies;
            outer.push(std::mem::replace(
                &mut group,
                Group {
                    copies,
                    entry_copies: copies,
                    entries: 1,
                    may_name_columns,
                },
            ));
        } else if token.is(Lexeme::Ascii41) || token.is(Lexeme::Ascii93) {
            let Some(enclosing) = outer.pop() else {
                continue;
            };
            let closed = std::mem::replace(&mut group, enclosing);
            if closed.may_name_columns
                && tokens
                    .get(index + 1)
                    .is_some_and(|next| next.is(Lexeme::Ascii61))
            {
                group.entry_copies = group.entry_copies.saturating_mul(closed.entries);
            }
        } else if token.is(Lexeme::Ascii44)
            || (token.is(Lexeme::Where) && !follows(Lexeme::Ascii46))
        {
            group.entries += 1;
            group.entry_copies = group.copies;
        }
    }
    true
}

fn weight(token: Token) -> usize {
    if token.placeholder().is_some() || token.is(Lexeme::Param) {
        1
    } else if [Lexeme::Ascii41, Lexeme::Ascii44, Lexeme::Ascii93]
        .iter()
        .any(|lexeme| token.is(*lexeme))
    {
        0
    } else {
        WORD_WEIGHT
    }
}
