//! What comparisons mean, with and without indexes.

use super::Operator::*;
use super::*;
use crate::mutation::RowBuilder;
use crate::schema::{Index, IndexId};
use crate::types::wire;
use crate::{Column, ColumnKind, CqlType, Invalid, Seconds, Table, TableId, Timestamp, key, record};

const NONE: [&str; 0] = [];

/// A table whose column `v` has an index for each text: a class, then options as `name=value`.
fn table(cql_type: CqlType, part: Part, indexes: &[&str]) -> Result<Table, Invalid> {
    let columns = [("k", CqlType::Text, ColumnKind::PartitionKey), ("v", cql_type, ColumnKind::Regular)];
    let mut table = Table::new(TableId(1), "ks", "t", Column::numbered(columns));
    for (text, id) in indexes.iter().zip(0..) {
        let mut words = text.split(' ');
        let class = words.next().map(str::to_owned);
        let options = words.filter_map(|word| word.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect();
        table.indexes.push(Index::define(IndexId(id), "i".into(), &table.columns()[1], part, class, options)?);
    }
    Ok(table)
}

fn text(indexes: &[&str]) -> Table {
    table(CqlType::Text, Part::Whole, indexes).unwrap()
}

fn holds(table: &Table, value: Option<&[u8]>, operator: Operator, operands: &[impl AsRef<[u8]>]) -> bool {
    let (mut row, mut bytes) = (RowBuilder::new(Timestamp(1), Seconds(1), 0), Vec::new());
    row.mark();
    row.assign(&table.columns()[1], value.map(Into::into));
    row.write(&mut bytes);
    let key = [&key::partition(&["k"]).unwrap(), key::ROWS].concat();
    let filter = Filter::compare(table, &table.columns()[1], operator, operands).unwrap();
    filter.matches(&Row::new(table, &key, &bytes, record::EMPTY, Seconds(1)), &mut Vec::new())
}

fn is_like(table: &Table, value: &str, pattern: &str) -> bool {
    holds(table, Some(value.as_bytes()), Like, &[pattern])
}

#[test]
fn like_agrees_with_the_string_functions_whatever_needs_escaping() {
    let letters = ["", "\0", "@", "ÿ"];
    let strings: Vec<_> = (0..64).map(|n| [letters[n % 4], letters[n / 4 % 4], letters[n / 16]].concat()).collect();
    let table = text(&[]);
    for (value, part) in strings.iter().flat_map(|value| strings[1..16].iter().map(move |part| (value, part))) {
        let found = [format!("{part}%"), format!("%{part}"), format!("%{part}%"), part.clone()];
        let expected = [value.starts_with(part), value.ends_with(part), value.contains(part), value == part];
        assert_eq!(found.map(|pattern| is_like(&table, value, &pattern)), expected, "{value:?} {part:?}");
    }
}

#[test]
fn a_null_or_an_empty_collection_is_null_and_unequal_to_nothing() {
    let set = |elements: &[&str]| {
        let mut out = Vec::new();
        wire::put_collection(&mut out, elements, |out, element| wire::put(out, Some(element.as_bytes())));
        out
    };
    let (loose, frozen) = (CqlType::set(CqlType::Text), CqlType::set(CqlType::Text).frozen());
    for table in [table(loose, Part::Values, &[]), table(frozen.clone(), Part::Whole, &["sai"])].map(Result::unwrap) {
        for (value, is_null) in [(None, true), (Some(set(&[])), true), (Some(set(&["a"])), false)] {
            assert_eq!(holds(&table, value.as_deref(), IsNull, &NONE), is_null);
            assert_eq!(holds(&table, value.as_deref(), IsNotNull, &NONE), !is_null);
            assert_eq!(holds(&table, value.as_deref(), NotContains, &["b"]), !is_null);
            assert_eq!(holds(&table, value.as_deref(), NotEq, &[set(&["b"])]), !is_null);
        }
    }
    assert!(holds(&table(frozen, Part::Whole, &[]).unwrap(), Some(&set(&[])), Eq, &[set(&[])]));
    assert!(holds(&text(&[]), Some(b""), NotIn, &["a"]) && !holds(&text(&[]), Some(b""), IsNull, &NONE));
    assert!(!holds(&text(&[]), None, Lt, &["a"]) && !holds(&text(&[]), Some(b"b"), Between, &["c", "a"]));
}

#[test]
fn an_exact_index_decides_equality_and_an_analyzer_decides_like() {
    let folding = "sai case_sensitive=false";
    assert!(holds(&text(&[folding]), Some(b"Held"), Eq, &["hELD"]));
    for both in [[folding, "sai"], ["sai", folding], [folding, "legacy_local_table"]] {
        assert!(!holds(&text(&both), Some(b"Held"), Eq, &["held"]));
        assert!(is_like(&text(&both), "Held", "he%"));
    }
}

#[test]
fn a_tokenized_column_is_like_all_the_words_of_a_pattern() {
    let table = text(&["sasi analyzer_class=StandardAnalyzer tokenization_skip_stop_words=true"]);
    let like = |pattern| is_like(&table, "the walrus of theatres", pattern);
    assert!(["walrus", "theatres the walrus", "wal thea%", "the%", "%rus"].into_iter().all(like));
    assert!(!["wal", "walrus carpenter", "of the", "!%"].into_iter().any(like));
    assert!(holds(&table, Some(b"of the"), Eq, &["of the"]) && holds(&table, Some(b"of the"), IsNotNull, &NONE));
}

#[test]
fn what_cannot_be_obeyed_is_refused_by_name() {
    for (cql_type, index, named) in [
        (CqlType::Text, "sai mode=PREFIX", "'mode'"),
        (CqlType::Text, "sai ascii=yes", "'ascii'"),
        (CqlType::Text, "legacy_local_table scope=rack", "'scope'"),
        (CqlType::Text, "sasi delimeter=,", "'delimeter'"),
        (CqlType::Text, "sasi analyzer_class=DelimiterAnalyzer delimiter=ab", "'delimiter'"),
        (CqlType::Text, "sasi analyzer_class=Mine", "'Mine'"),
        (CqlType::Int, "sai case_sensitive=false", "type int"),
        (CqlType::Counter, "sai", "counter"),
        (CqlType::set(CqlType::Int), "sai", "frozen"),
    ] {
        let refusal = table(cql_type, Part::Whole, &[index]).unwrap_err().0;
        assert!(refusal.contains(named), "{refusal}");
    }
}
