//! The differences that Gyre means to have. Each is as narrow as it can be told, and the report counts each.

use crate::case::Case;
use crate::server::Outcome;

/// Statements that Cassandra refuses with these words and Gyre runs, with the reason.
const ADDITIONS: &[(&str, &str)] =
    &[("Cannot page queries with both ORDER BY and a IN restriction", "Gyre pages a query with both IN and ORDER BY")];

pub fn reason(_case: &Case, _schema: &str, gyre: &Outcome, cassandra: &Outcome) -> Option<&'static str> {
    let refusal = cassandra.as_ref().err()?;
    match gyre {
        Ok(_) => ADDITIONS.iter().find(|(words, _)| refusal.message.contains(words)).map(|(_, reason)| *reason),
        Err(_) => None,
    }
}
