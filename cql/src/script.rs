//! Finds the statements in a file, or in what has been typed so far, without parsing them.

use crate::lexer::{Kind, Token, tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    /// From its first token to its last, without the `;`.
    pub text: &'a str,
    /// Where `text` starts, counting from one.
    pub line: usize,
    /// Whether a `;` ended it. Only the last piece can lack one.
    pub complete: bool,
}

/// The statements of `script`, leaving out empty ones. A `;` inside a string, a quoted name, a comment or a batch
/// ends nothing.
pub fn split(script: &str) -> impl Iterator<Item = Piece<'_>> {
    let is_semicolon = |token: &Token| token.kind == Kind::Symbol && token.text == ";";
    let mut tokens = tokens(script);
    let (mut line, mut counted_to) = (1, 0);
    std::iter::from_fn(move || {
        let first = tokens.find(|token| !is_semicolon(token))?;
        line += script[counted_to..first.offset].matches('\n').count();
        counted_to = first.offset;
        let (mut last, mut in_batch, mut complete) = (first, first.is("BEGIN"), false);
        for token in tokens.by_ref() {
            if is_semicolon(&token) && !in_batch {
                complete = true;
                break;
            }
            in_batch &= !(last.is("APPLY") && token.is("BATCH"));
            last = token;
        }
        Some(Piece { text: &script[first.offset..last.end()], line, complete })
    })
}

/// Whether `script` stops between two statements, so that a shell need not ask for another line.
pub fn is_complete(script: &str) -> bool {
    split(script).all(|piece| piece.complete)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let script = "\u{feff}-- one; two\r\nUSE a;;\r\n\r\nSELECT ';', \";\", $$;\n$$ /* ; */ FROM t; // ;\n\
                      begin batch DELETE FROM t; apply batch ; USE b -- last";
        let found: Vec<_> = split(script).map(|piece| (piece.line, piece.text, piece.complete)).collect();
        assert_eq!(
            found,
            [
                (2, "USE a", true),
                (4, "SELECT ';', \";\", $$;\n$$ /* ; */ FROM t", true),
                (6, "begin batch DELETE FROM t; apply batch", true),
                (6, "USE b", false),
            ]
        );
    }

    #[test]
    fn whatever_is_left_open_needs_another_line() {
        for open in ["USE a", "USE 'a;", "USE 'a'';", "USE \"a;", "USE $$a;", "USE a; /* ;", "BEGIN BATCH USE a;"] {
            assert!(!is_complete(open), "{open}");
        }
        for closed in ["", " -- why", "USE a; /* ; */", "USE 'a''';", "nonsense # ;"] {
            assert!(is_complete(closed), "{closed}");
        }
    }
}
