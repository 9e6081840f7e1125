//! Bounds a statement's parse tree before the parser builds it.
//!
//! A tree takes hundreds of bytes for each token. Worse, it has a copy of `source` for each column in
//! `SET (a, b) = source`, and these can nest, so a few kilobytes of SQL could fill any memory.

use pg_query::protobuf::Token as Lexeme;

use super::script::Token;
use crate::problem::{Cause, Problem};

/// Enough for an INSERT with as many parameters as the protocol can carry.
const TREE_TOKENS: usize = 300_000;

/// What lies between two brackets.
struct Group {
    /// How many copies of the group the tree has.
    copies: usize,
    /// The same for the entry of its list that is being read.
    entry_copies: usize,
    entries: usize,
    may_name_columns: bool,
}

pub fn check(tokens: &[Token]) -> Result<(), Problem> {
    let mut outer = Vec::new();
    let mut group = Group {
        copies: 1,
        entry_copies: 1,
        entries: 1,
        may_name_columns: false,
    };
    let (mut total, mut after_set) = (0_usize, false);
    for (index, token) in tokens.iter().enumerate() {
        total = total.saturating_add(group.entry_copies);
        if total > TREE_TOKENS {
            return Err(Problem::new(Cause::ParseError)
                .saying(format!("the statement has more than {TREE_TOKENS} tokens")));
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
    Ok(())
}
