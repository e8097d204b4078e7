//! Whether two outcomes are the same: error codes, markers, column names and types, and rows in order. Messages are
//! not compared.

use std::collections::BTreeSet;

use bytes::Bytes;
use gyre_model::CqlType;
use gyre_model::types::{number, text, wire};
use scylla::deserialize::FrameSlice;
use scylla::deserialize::value::DeserializeValue;
use scylla::value::CqlValue;

use crate::case::Case;
use crate::generate::TTL_STEP_SECONDS;
use crate::server::{Answer, Column, Outcome};

pub enum Verdict {
    Same,
    /// With the reason from [`crate::deliberate`].
    Deliberate(&'static str),
    Different(Difference),
}

pub struct Difference {
    /// The same for differences that probably have one cause.
    pub kind: String,
    /// Whether it depends on what is stored, so that earlier writes matter.
    pub is_in_rows: bool,
    pub gyre: String,
    pub cassandra: String,
}

pub fn judge(case: &Case, gyre: &Outcome, cassandra: &Outcome) -> Verdict {
    let difference = match (gyre, cassandra) {
        (Ok(ours), Ok(theirs)) => compare(ours, theirs),
        (Err(ours), Err(theirs)) if ours.code == theirs.code => None,
        _ => Some(Difference {
            kind: format!("Gyre: {}; Cassandra: {}", gist(gyre), gist(cassandra)),
            is_in_rows: false,
            gyre: summary(gyre),
            cassandra: summary(cassandra),
        }),
    };
    let Some(difference) = difference else { return Verdict::Same };
    match crate::deliberate::reason(case, gyre, cassandra) {
        Some(reason) => Verdict::Deliberate(reason),
        None => Verdict::Different(Difference { kind: format!("{:?}: {}", case.kind, difference.kind), ..difference }),
    }
}

fn compare(ours: &Answer, theirs: &Answer) -> Option<Difference> {
    let is_conditional = ours.columns.first().is_some_and(|(name, _)| name == "[applied]");
    let is_in_rows = (&ours.markers, &ours.key_markers) == (&theirs.markers, &theirs.key_markers)
        && (is_conditional || ours.columns == theirs.columns);
    let differ = |kind: &str, show: &dyn Fn(&Answer) -> String| {
        Some(Difference { kind: kind.to_owned(), is_in_rows, gyre: show(ours), cassandra: show(theirs) })
    };
    for (what, of) in
        [("marker", (|answer| &answer.markers) as fn(&Answer) -> &Vec<Column>), ("column", |answer| &answer.columns)]
    {
        if let Some(at) = (0..of(ours).len().max(of(theirs).len())).find(|&at| of(ours).get(at) != of(theirs).get(at)) {
            let name = |answer| of(answer).get(at).map_or("", |(name, _)| name);
            let part = if name(ours) == name(theirs) { "type" } else { "name" };
            return differ(&format!("{part} of {what} {}", shape(name(theirs))), &|answer| {
                format!("{:?}", of(answer).get(at))
            });
        }
    }
    if ours.key_markers != theirs.key_markers {
        return differ("markers of the partition key", &|answer| format!("{:?}", answer.key_markers));
    }
    if ours.rows.len() != theirs.rows.len() {
        return differ("number of rows", &rows);
    }
    for (row, (left, right)) in ours.rows.iter().zip(&theirs.rows).enumerate() {
        for (at, column) in ours.columns.iter().enumerate() {
            if left[at] != right[at] && decode(column, &left[at]) != decode(column, &right[at]) {
                let show =
                    |answer: &Answer| format!("row {row}, {} = {}", column.0, decode(column, &answer.rows[row][at]));
                return differ(&format!("value of {}", shape(&column.0)), &show);
            }
        }
    }
    None
}

/// A value as the driver hands it to an application.
fn decode((name, column_type): &Column, value: &Option<Bytes>) -> String {
    match Option::<CqlValue>::deserialize(column_type, value.as_ref().map(FrameSlice::new)) {
        Ok(None) => "null".into(),
        Ok(Some(value)) if name.starts_with("ttl(") => format!("{:?}", as_written(value)),
        // The scale of a remainder, and the last of a logarithm's 32 digits, are accidents of Java's library.
        Ok(Some(CqlValue::Decimal(_))) if name.contains('%') || name.contains("log") => {
            format!("{:?}", text::format(&CqlType::Decimal, value.as_deref().unwrap_or_default()).parse::<f64>())
        }
        // Cassandra gives these in hash order.
        Ok(Some(CqlValue::Set(keys))) if name.starts_with("system.map_keys(") => {
            format!("{:?}", keys.iter().map(|key| format!("{key:?}")).collect::<BTreeSet<_>>())
        }
        Ok(Some(value)) => format!("{value:?}"),
        // That of a user type is a list, whatever type the column claims.
        Err(_) if name.starts_with("ttl(") => {
            let (list, bytes) = (CqlType::list(CqlType::Int), value.as_deref().unwrap_or_default());
            let each = wire::elements(&list, bytes).map(|(_, ttl)| ttl.map(|ttl| number::integer(ttl) as i32));
            format!("{:?}", each.map(|ttl| ttl.map(|ttl| as_written(CqlValue::Int(ttl)))).collect::<Vec<_>>())
        }
        Err(_) => format!("{value:?}"),
    }
}

/// A time to live before it began to run down, since the servers are not asked within the same second.
fn as_written(ttl: CqlValue) -> CqlValue {
    match ttl {
        CqlValue::Int(left) => CqlValue::Int((left.unsigned_abs().next_multiple_of(TTL_STEP_SECONDS)) as i32),
        CqlValue::List(each) => CqlValue::List(each.into_iter().map(as_written).collect()),
        other => other,
    }
}

fn rows(answer: &Answer) -> String {
    let row = |row: &Vec<_>| {
        answer.columns.iter().zip(row).map(|(column, value)| decode(column, value)).collect::<Vec<_>>().join(", ")
    };
    format!("{} rows: {}", answer.rows.len(), answer.rows.iter().take(4).map(row).collect::<Vec<_>>().join(" | "))
}

fn summary(outcome: &Outcome) -> String {
    outcome.as_ref().map_or_else(|refusal| format!("{}: {}", refusal.code, refusal.message), rows)
}

/// The code and the first plain words of an error, which leaves out most names and values.
fn gist(outcome: &Outcome) -> String {
    let Err(refusal) = outcome else { return "succeeded".into() };
    let is_plain = |word: &&str| word.contains("java.") || word.chars().all(|letter| letter.is_ascii_alphabetic());
    let words = refusal.message.split(' ').filter(is_plain);
    format!("{} ({})", refusal.code, words.take(4).collect::<Vec<_>>().join(" "))
}

/// The name of a result's column without its arguments and numbers.
fn shape(name: &str) -> String {
    name.split_inclusive(['(', '[', '{', ' '])
        .next()
        .unwrap_or_default()
        .replace(|letter: char| letter.is_ascii_digit(), "")
}

#[cfg(test)]
mod tests {
    use scylla::frame::response::result::{ColumnType, NativeType};

    use super::*;
    use crate::case::Kind;
    use crate::server::Refusal;

    fn answer(name: &str, native: NativeType, values: &[i32]) -> Outcome {
        let rows = values.iter().map(|value| vec![Some(Bytes::copy_from_slice(&value.to_be_bytes()))]).collect();
        Ok(Answer { columns: vec![(name.into(), ColumnType::Native(native))], rows, ..Answer::default() })
    }

    fn refusal(code: &str, message: &str) -> Outcome {
        Err(Refusal { code: code.into(), message: message.into() })
    }

    #[test]
    fn names_types_order_and_codes_count_and_messages_do_not() {
        let case = Case::plain(Kind::Select, "SELECT a FROM t".into());
        let differs =
            |gyre: Outcome, cassandra: Outcome| matches!(judge(&case, &gyre, &cassandra), Verdict::Different(_));
        let usual = || answer("a", NativeType::Int, &[1, 2]);
        assert!(!differs(usual(), usual()));
        assert!(differs(usual(), answer("b", NativeType::Int, &[1, 2])));
        assert!(differs(usual(), answer("a", NativeType::Float, &[1, 2])));
        assert!(differs(usual(), answer("a", NativeType::Int, &[2, 1])));
        assert!(differs(usual(), answer("a", NativeType::Int, &[1])));
        assert!(differs(usual(), refusal("Invalid", "no")));
        assert!(differs(refusal("SyntaxError", "no"), refusal("Invalid", "no")));
        assert!(!differs(refusal("Invalid", "no"), refusal("Invalid", "never")));
    }
}
