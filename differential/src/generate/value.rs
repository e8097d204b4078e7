//! Values of every type, each as a literal and as bytes to bind. They come from few enough that queries find them.

use std::collections::BTreeSet;

use gyre_model::CqlType::{self, *};
use gyre_model::mutation::path;
use gyre_model::schema::quoted;
use gyre_model::types::{assemble, text};

use super::Dice;
use crate::case::{Bound, Value};

/// The first two of each are the usual ones, and the rest are edges and other spellings. No two decimals are equal, as
/// Cassandra may show either for a key, and no time before 1970 is within a day, as it gives that the next day's date.
fn literals(native: &CqlType) -> &'static str {
    match native {
        Ascii => "'a'|'b'|''|'A'|'ab'|'it''s'|'a\"b\\c'|'10'",
        Text => "'a'|'b'|''|'A'|'ab'|'it''s'|'서울'|'é'|'😀'|'a\"b\\c'|'10'|'a\tb'",
        Blob => "0x01|0x02|0x|0x00|0x0000|0xff|0xFF00|0x00000001|0x0100",
        Boolean => "true|false",
        TinyInt => "1|2|0|-1|3|127|-128",
        SmallInt => "1|2|0|-1|3|32767|-32768|256",
        Int => "1|2|0|-1|3|7|2147483647|-2147483648|65536",
        BigInt | Counter => "1|2|0|-1|3|9223372036854775807|-9223372036854775808|4294967296|1700000000000",
        VarInt => "1|2|0|-1|127|128|-128|-129|9223372036854775808|-1000000000000000000000000000001",
        Decimal => "1|2.5|0|-1|3.0|4.50|-0.001|1e3|123456789012345678901234567890.123|1E-10",
        Float => "1|2.5|0|-0.0|-1.5|0.1|1e10|3.4e38|1.5e-10|NaN|Infinity|-Infinity",
        Double => "1|2.5|0|-0.0|-1.5|0.1|1e10|1.5e300|1.5e-10|NaN|Infinity|-Infinity",
        Date => "'2024-02-29'|'1970-01-01'|'1969-12-31'|'2000-01-31'|'9999-12-31'|2147483649",
        Time => "'12:00:00'|'00:00:00'|'23:59:59.999999999'|'01:02:03.004'|1000",
        Timestamp => {
            "'2024-02-29 12:30:45+0000'|1000|0|'2024-02-29T12:30:45.123Z'|'2000-01-31 09:00+0900'|'1969-07-20+0000'"
        }
        Duration => "1h|2d|-1h30m|1mo|1y2mo3d4h5m6s|P1Y2M|PT30S|P2W|1500ms|7ns",
        Inet => "'10.0.0.1'|'::1'|'0.0.0.0'|'255.255.255.255'|'2001:db8::ff00:42:8329'|'128.0.0.1'",
        Uuid => {
            "00000000-0000-4000-8000-000000000001|f0000000-0000-4000-8000-000000000000|\
             50554d6e-29bb-11e5-b345-feff819cdc9f|ffffffff-0000-11e5-b345-feff819cdc9f|\
             00000000-0000-0000-0000-000000000000|FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF"
        }
        TimeUuid => {
            "50554d6e-29bb-11e5-b345-feff819cdc9f|ffffffff-0000-11e5-b345-feff819cdc9f|\
             50554d6e-29bb-11e5-8080-808080808080|50554d6e-29bb-11e5-7f7f-7f7f7f7f7f7f|00000000-0000-11f0-8000-000000000000"
        }
        _ => unreachable!("a native type"),
    }
}

/// A valid value. It is a usual one with a chance of `usual` percent.
pub fn value(dice: &Dice, cql_type: &CqlType, usual: usize) -> Value {
    let is_usual = dice.percent(usual);
    if cql_type.element_type(0).is_none() {
        let choices: Vec<_> = literals(cql_type).split('|').take(if is_usual { 2 } else { usize::MAX }).collect();
        let literal = dice.pick(&choices);
        let bytes = text::parse(cql_type, &literal.trim_matches('\'').replace("''", "'")).expect("a valid literal");
        return Value { literal: literal.to_owned(), bound: Bound::Bytes(bytes) };
    }

    let size = if is_usual { 1 + dice.below(2) } else { dice.below(4) };
    let count = match cql_type {
        List { .. } | Set { .. } => size,
        Map { .. } => 2 * size,
        Vector { dimension, .. } => *dimension as usize,
        _ => cql_type.inner_types().count(),
    };
    let may_hold_null = matches!(cql_type, Tuple(_) | User { .. }) && !is_usual;
    let element = |at| match cql_type.element_type(at).expect("within its count") {
        _ if may_hold_null && dice.percent(30) => null(),
        inner => value(dice, inner, if is_usual { 100 } else { 50 }),
    };
    let mut elements: Vec<_> = (0..count).map(element).collect();
    // Which of two equal keys Cassandra keeps goes by hash order.
    if let Some(key_type) = cql_type.key_type() {
        let mut seen = BTreeSet::new();
        let is_new = |entry: &&[Value]| seen.insert(path::element(key_type, entry[0].bytes().expect("not null")));
        elements = elements.chunks(cql_type.inner_types().count()).filter(is_new).flatten().cloned().collect();
    }
    container(cql_type, elements)
}

pub fn container(cql_type: &CqlType, elements: Vec<Value>) -> Value {
    let literals: Vec<_> = elements.iter().map(|element| element.literal.clone()).collect();
    let pairs = |pairs: &mut dyn Iterator<Item = String>| format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "));
    let literal = match cql_type {
        Set { .. } => format!("{{{}}}", literals.join(", ")),
        Tuple(_) => format!("({})", literals.join(", ")),
        Map { .. } => pairs(&mut literals.chunks(2).map(|entry| entry.join(": "))),
        User { definition, .. } => pairs(
            &mut definition.fields.iter().zip(&literals).map(|((name, _), field)| format!("{}: {field}", quoted(name))),
        ),
        _ => format!("[{}]", literals.join(", ")),
    };
    let bytes = assemble(cql_type, &elements.iter().map(Value::bytes).collect::<Vec<_>>()).expect("valid elements");
    Value { literal, bound: Bound::Bytes(bytes) }
}

/// An `int` or a `bigint`.
pub fn integer(cql_type: &CqlType, number: i64) -> Value {
    let bytes = number.to_be_bytes()[if *cql_type == Int { 4 } else { 0 }..].to_vec();
    Value { literal: number.to_string(), bound: Bound::Bytes(bytes) }
}

pub fn null() -> Value {
    Value { literal: "null".into(), bound: Bound::Null }
}

/// A literal that suits few types or none, to give where a `cql_type` is wanted.
pub fn odd_literal(dice: &Dice, cql_type: &CqlType) -> &'static str {
    // Cassandra takes any constant for a tuple, and stores its bytes.
    let takes_constants = !cql_type.any(&|inner| matches!(inner, Tuple(_)));
    dice.word(match dice.below(4) {
        0 if takes_constants && !has_addresses(cql_type) => "'a'|''|'서울'|'1'|'2024-13-01'|'25:00:00'|['a', 1]",
        1 if takes_constants => {
            "1|-1|300|70000|3000000000|99999999999999999999|1.5|1e100|NaN|0x1|true|1h|\
             00000000-0000-4000-8000-000000000001"
        }
        2 if *cql_type == Int => "blobAsInt(0x)|(text) 'a'|1 + 1",
        2 if takes_constants => "[1]|{1}|{1: 1}|{1: null}|(1, 2, 3, 4)",
        _ => "[]|{}|[null]|{null}|{nope: 1}|nope(1)|blobAsInt(0x01)",
    })
}

/// Such a type is never given a stray string, which Cassandra would look up as a host name.
pub fn has_addresses(cql_type: &CqlType) -> bool {
    cql_type.any(&|inner| *inner == Inet)
}
