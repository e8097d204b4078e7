//! Finds where a password may stand in a statement, so that it is never shown or kept.
//!
//! It works on tokens, because a statement that does not parse can hold a password too.

use std::borrow::Cow;

use crate::lexer::{Kind, tokens};

/// In these, `password = '...'` is about a user's column.
const ABOUT_ROWS: [&str; 6] = ["SELECT", "INSERT", "UPDATE", "DELETE", "BEGIN", "EXPLAIN"];

/// `text`, cut off before anything that may be a password. It is borrowed if there is none.
pub fn conceal(text: &str) -> Cow<'_, str> {
    secret_start(text).map_or(text.into(), |start| format!("{} [hidden]", &text[..start]).into())
}

/// The end of the name in `CREATE ROLE` and its like if more follows, or else of a `PASSWORD` before a string.
pub(crate) fn secret_start(text: &str) -> Option<usize> {
    let mut rest = tokens(text).peekable();
    let (mut is_first, mut is_about_rows) = (true, false);
    while let Some(token) = rest.next() {
        if std::mem::replace(&mut is_first, token.text == ";") {
            is_about_rows = ABOUT_ROWS.iter().any(|word| token.is(word));
        }
        if token.is("PASSWORD") && !is_about_rows {
            rest.next_if(|next| next.text == "=");
            if rest.peek().is_some_and(|next| matches!(next.kind, Kind::String | Kind::QuotedName | Kind::Unclosed)) {
                return Some(token.end());
            }
        } else if (token.is("CREATE") || token.is("ALTER"))
            && let Some(noun) = rest.next_if(|next| next.is("ROLE") || next.is("USER"))
        {
            while rest.next_if(|next| next.is("IF") || next.is("NOT") || next.is("EXISTS")).is_some() {}
            let name = rest.next_if(|next| matches!(next.kind, Kind::Word | Kind::String | Kind::QuotedName));
            if rest.peek().is_some_and(|next| next.text != ";") {
                return Some(name.unwrap_or(noun).end());
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_password_shows_in_the_text_the_tree_or_an_error() {
        for text in [
            "CREATE ROLE ann WITH LOGIN = true AND PASSWORD = 'hunter2'",
            "alter user if exists ann with password $$hunter2$$",
            "CREATE ROLE ann WITH PASSWORD 'hunter2'",
            "CREATE ROLE ann WITH PASSWORD = hunter2",
            "CREATE ROLE ann WITH PASSWORD = \"hunter2\"",
            "CREATE ROLE ann WITH PASSWORD = 'it'hunter2'",
            "CREATE ROLE ann WITH PASSWORD = 'hunter2",
            "CREATE ROLE ann WITH PASWORD = 'hunter2'",
            "CREATE ROLE \"ann WITH PASSWORD = 'hunter2'",
            "CREATE USER ann IDENTIFIED BY 'hunter2'",
            "CREATE USER ann 'hunter2'",
            "CREAT ROLE ann WITH PASSWORD = 'hunter2'",
            "ALTER TABLE ann WITH PASSWORD 'hunter2'",
            "SELECT * FROM t; CREAT ROLE ann WITH PASSWORD = 'hunter2'",
            "CREATE ROLE staff; SELECT * FROM t; ALTER ROLE ann WITH PASSWORD = 'hunter2'",
        ] {
            let shown = format!("{} {:?}", conceal(text), crate::parse(text));
            assert!(!shown.contains("hunter2"), "{shown}");
        }
        assert_eq!(
            conceal("CREATE ROLE IF NOT EXISTS ann WITH PASSWORD = 'x'"),
            "CREATE ROLE IF NOT EXISTS ann [hidden]"
        );
    }

    #[test]
    fn other_statements_are_left_alone() {
        for text in [
            "CREATE ROLE staff;",
            "CREATE TABLE user (role text PRIMARY KEY, password text)",
            "SELECT role FROM user WHERE password = 'x'",
            "USE shop; UPDATE user SET password = 'x' WHERE role = 'y'",
            "GRANT ALTER ON ROLE ann TO bob",
        ] {
            assert_eq!(conceal(text), text);
        }
    }
}
