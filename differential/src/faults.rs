//! Cassandra's own faults: the exceptions that it throws, and the rows that it gets wrong. Each is told by its cause,
//! so an exception that is not named here is an unexplained difference. `docs/differential.md` lists them.

use bytes::Bytes;
use gyre_model::{Column, CqlType};
use scylla::frame::response::result::{ColumnType, NativeType};

use crate::case::{Bound, Case};
use crate::server::{Answer, Outcome, Refusal};

/// Proved by asking Cassandra again without its indexes.
pub const WRONG_INDEX: &str = "Cassandra's index disagrees with its own scan (checked against it without indexes)";

/// Mistakes that it fails to refuse: the cause, words of Gyre's refusal, and words of Cassandra's exception.
const UNREFUSED: &[(&str, &[&str], &[&str])] = &[
    (
        "Cassandra throws on IN in a conditional batch",
        &["cannot pick keys by IN"],
        &["you cannot use IN", OUT_OF_BOUNDS],
    ),
    ("Cassandra throws on adding null", &["null cannot be added"], &[NULL_POINTER]),
    ("Cassandra throws on a null in a selected set", &["null is not allowed inside a set"], &[NULL_POINTER]),
    (
        "Cassandra throws on an empty LIMIT, list index or increment",
        &["LIMIT must be", "counts from 0", "index cannot be null or empty", "a counter changes by a number"],
        &[NULL_POINTER, OUT_OF_BOUNDS],
    ),
    (
        "Cassandra throws on a malformed user type, duration or decimal",
        &["Invalid value bound to", "a decimal has at least"],
        &["Not enough bytes", "AssertionError", "Zero length BigInteger"],
    ),
    (
        "Cassandra throws on a function's argument of the wrong type",
        &["Invalid value for an argument", "takes a vector of floats"],
        &[CLASS_CAST],
    ),
    ("Cassandra throws on NaN or infinity as a decimal", &["has no value as a decimal"], &["NumberFormatException"]),
    ("Cassandra throws on the logarithm of zero or less", &["has a logarithm"], &["of number zero or less"]),
];

// The JVM leaves out the message of one of these that it has thrown often.
const CLASS_CAST: &str = "ClassCastException";
const NULL_POINTER: &str = "NullPointerException";
const OUT_OF_BOUNDS: &str = "IndexOutOfBoundsException";

/// The cause of an internal error of Cassandra's, where Gyre answers or refuses.
pub fn exception(case: &Case, gyre: &Outcome, cassandra: &Refusal) -> Option<&'static str> {
    let has = |words| case.has(words);
    if cassandra.code == "ReadFailure" {
        return (has("GROUP BY") && has("LIMIT"))
            .then_some("Cassandra fails when a LIMIT on groups ends in a deleted range");
    }
    if cassandra.code != "ServerError" {
        return None;
    }
    let throws = |words: &str| cassandra.message.contains(words);
    let says = |words: &str| gyre.as_ref().is_err_and(|refusal| refusal.message.contains(words));
    let is_mistake = |(_, ours, theirs): &&(_, &[&str], &[&str])| {
        ours.iter().copied().any(says) && theirs.iter().copied().any(throws)
    };
    let has_column = |test: fn(&Column) -> bool| case.columns.iter().any(test);
    let is_descending_map = |column: &Column| column.descending && matches!(column.cql_type, CqlType::Map { .. });
    let mut values = case.statements.iter().flat_map(|text| &text.values);
    let adds_unset = (has("+ ?") || has("+= ?")) && values.any(|value| matches!(value.bound, Bound::Unset));
    Some(if let Some((cause, ..)) = UNREFUSED.iter().find(is_mistake) {
        cause
    } else if adds_unset && (throws(CLASS_CAST) || throws(NULL_POINTER)) {
        "Cassandra throws on adding an unset value"
    } else if !case.is_read() && case.has_empty_in() && throws(OUT_OF_BOUNDS) {
        "Cassandra throws on a write that reads a list first and has an empty IN"
    } else if has("{}") && has_column(is_descending_map) && throws(CLASS_CAST) {
        "Cassandra throws on {} for a DESC map"
    } else if throws("UnsupportedOperationException")
        && has_column(|column| column.cql_type == CqlType::Counter)
        && has("{")
    {
        "Cassandra throws on a counter in a selected set"
    } else if throws("Boolean.toString") && (has("JSON") || has("Json(") || has("json(")) {
        "Cassandra throws on an empty boolean in JSON"
    } else if throws(NULL_POINTER) && has("SELECT JSON") && shows_null_in_list(gyre) {
        "Cassandra throws on a null in a selected list in JSON"
    } else {
        return None;
    })
}

/// If Gyre refused a later row, that cannot be seen.
fn shows_null_in_list(gyre: &Outcome) -> bool {
    match gyre {
        Ok(answer) => answer.rows.iter().flatten().any(has_null_in_list),
        Err(refusal) => refusal.code == "FunctionFailure",
    }
}

fn has_null_in_list(json: &Option<Bytes>) -> bool {
    ["[null", "null]", ", null,"].iter().any(|part| text(json).contains(part))
}

fn text(value: &Option<Bytes>) -> &str {
    value.as_deref().and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
}

/// Rows that Cassandra gets wrong and the generators cannot keep away from.
pub fn wrong_rows(case: &Case, ours: &Answer, theirs: &Answer) -> Option<&'static str> {
    let cql = &case.statements.first()?.cql;
    if ours.columns != theirs.columns {
        return None;
    }
    if ours.rows.len() != theirs.rows.len() {
        let has_uneven_bounds = cql.contains("(c1) > (") && cql.contains("(c1, c2) <= (");
        let has_only_more = ours.rows.iter().all(|row| theirs.rows.contains(row));
        return (has_uneven_bounds && has_only_more).then_some("Cassandra gives a row that `(c1) > (x)` excludes");
    }
    let pairs = ours.rows.iter().zip(&theirs.rows).flat_map(|(ours, theirs)| ours.iter().zip(theirs).enumerate());
    let differing: Vec<_> = pairs.filter(|(_, (ours, theirs))| ours != theirs).collect();
    let (at, _) = *differing.first()?;
    let all = |test: &dyn Fn(&Option<Bytes>, &Option<Bytes>) -> bool| {
        differing.iter().all(|&(other, (ours, theirs))| other == at && test(ours, theirs))
    };
    let (name, column_type) = &ours.columns[at];
    let day = |value: &Option<Bytes>| Some(u32::from_be_bytes(value.as_deref()?.try_into().ok()?));
    let blank = |json: &Option<Bytes>| text(json).replace("null", "\"\"");
    Some(if name.contains("..") && format!("{column_type:?}").contains("Duration") && all(&|_, _| true) {
        "Cassandra empties the durations in a slice of a map"
    } else if name == "[json]" && all(&|ours, theirs| has_null_in_list(ours) && blank(ours) == blank(theirs)) {
        "Cassandra shows a null in a selected list as an empty string in JSON"
    } else if *column_type == ColumnType::Native(NativeType::Date)
        && name.contains('(')
        && all(&|ours, theirs| day(ours).is_some_and(|ours| ours < 1 << 31 && day(theirs) == Some(ours + 1)))
    {
        "Cassandra gives a time before 1970 the next day's date"
    } else if all(&|ours, theirs| has_only_needless_digits(text(ours), text(theirs))) {
        "Cassandra prints a large float or double with needless digits"
    } else {
        return None;
    })
}

/// Whether two texts differ only in numbers with an exponent that read back the same, and are longer in `theirs`.
fn has_only_needless_digits(ours: &str, theirs: &str) -> bool {
    /// A sign, nine digits, a point and an exponent.
    const MAX_FLOAT_CHARS: usize = 14;
    let is_mark = |letter: char| !matches!(letter, '0'..='9' | '.' | '-' | 'E');
    let is_same = |(ours, theirs): (&str, &str)| {
        let as_double = ours.parse::<f64>().is_ok_and(|number| theirs.parse() == Ok(number));
        let as_float = theirs.len() <= MAX_FLOAT_CHARS && ours.parse::<f32>().is_ok_and(|it| theirs.parse() == Ok(it));
        ours == theirs || ours.contains('E') && ours.len() < theirs.len() && (as_double || as_float)
    };
    ours != theirs
        && ours.matches(is_mark).eq(theirs.matches(is_mark))
        && ours.split(is_mark).zip(theirs.split(is_mark)).all(is_same)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Kind;

    #[test]
    fn only_a_longer_spelling_of_the_same_number_is_excused() {
        assert!(has_only_needless_digits(r#"{"a": 2.1474836E9}"#, r#"{"a": 2.14748365E9}"#));
        assert!(has_only_needless_digits("2.0E23", "1.9999999999999998E23"));
        for (ours, theirs) in [
            ("2.1474836E9", "2.14748465E9"),
            ("2.14748365E9", "2.1474836E9"),
            ("3.4E38", "3.3999999521443642E38"),
            ("[2.1474836E9]", "{2.14748365E9}"),
            ("1", "1.0"),
        ] {
            assert!(!has_only_needless_digits(ours, theirs), "{ours} {theirs}");
        }
    }

    #[test]
    fn an_exception_is_excused_only_by_its_cause() {
        let refusal = |code: &str, message: &str| Refusal { code: code.into(), message: message.into() };
        let (case, thrown) = (Case::plain(Kind::Update, "UPDATE t".into()), refusal("ServerError", NULL_POINTER));
        assert!(exception(&case, &Err(refusal("Invalid", "null cannot be added")), &thrown).is_some());
        assert!(exception(&case, &Err(refusal("Invalid", "Undefined column")), &thrown).is_none());
        assert!(exception(&case, &Ok(Answer::default()), &thrown).is_none());
        assert!(exception(&case, &Ok(Answer::default()), &refusal("ReadFailure", "")).is_none());
    }
}
