//! What each filter keeps of one small table, what the parser refuses, and what replicas are spared.

use gyre_model::versions::{self, Address, Admission};
use gyre_model::{Column, ColumnKind, CqlType, Table, TableId, key};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::parse::BadFilter;
use super::screen::make_screen;
use super::{Cell, Filter, Form, Pushdown, Run, ranges};
use crate::Scan;

type Stored<'a> = (&'a str, &'a str, i64, &'a [u8]);

const CELLS: &[(&str, &[Stored<'_>])] = &[
    ("a1", &[("f", "a", 2, b"new"), ("f", "a", 1, b"old"), ("f", "ab", 1, b"Line\nTwo!"), ("g", "c", 2, b"x")]),
    ("b1", &[("f", "ab", 3, b"new"), ("f", "ac", 3, b"it's")]),
    ("b2", &[("f", "a", 3, b"old"), ("g", "c", 4, b"")]),
];
const ALL: &str = "a1 a2 a1 ab1 c2, b1 ab3 ac3, b2 a3 c4";

/// Each filter, and the rows that it keeps with the qualifier and version of their cells.
const CASES: &[(&str, &str)] = &[
    (" ", ALL),
    ("RowFilter(<, 'binary:b1')", "a1 a2 a1 ab1 c2"),
    ("RowFilter(<=, 'binaryprefix:b')", ALL),
    ("RowFilter( > , 'BINARY:b1' )", "b2 a3 c4"),
    ("RowFilter(>=,'binary:b1')", "b1 ab3 ac3, b2 a3 c4"),
    ("RowFilter(!=, 'regexstring:1$')", "b2 a3 c4"),
    ("RowFilter(NO_OP, 'binary:b1')", ""),
    ("PrefixFilter('b')", "b1 ab3 ac3, b2 a3 c4"),
    ("RangeFilter('a1', false, 'b2', FALSE)", "b1 ab3 ac3"),
    ("MultiRowRangeFilter('b2', true, '', false, '', false, 'a1', true)", "a1 a2 a1 ab1 c2, b2 a3 c4"),
    ("InclusiveStopFilter('b1')", "a1 a2 a1 ab1 c2, b1 ab3 ac3"),
    ("InclusiveStopFilter('')", ""),
    ("FuzzyRowFilter('?2', '10', 'a?', '\0\x01')", "a1 a2 a1 ab1 c2, b2 a3 c4"),
    ("RandomRowFilter(1) AND RandomRowFilter(1.5, 3)", ALL),
    ("RandomRowFilter(0.0) OR RandomRowFilter(-2)", ""),
    ("FirstKeyOnlyFilter()", "a1 a2, b1 ab3, b2 a3"),
    ("FirstKeyValueMatchingQualifiersFilter('ab', 'z')", "a1 a2 a1 ab1, b1 ab3, b2 a3 c4"),
    ("FamilyFilter(=, 'binary:g')", "a1 c2, b2 c4"),
    ("QualifierFilter(>, 'binary:ab')", "a1 c2, b1 ac3, b2 c4"),
    ("TimestampsFilter(4, 1)", "a1 a1 ab1, b2 c4"),
    ("TimeRangeFilter(2, 4)", "a1 a2 c2, b1 ab3 ac3, b2 a3"),
    ("ColumnCountGetFilter(1)", "a1 a2 a1, b1 ab3, b2 a3"),
    ("ColumnPaginationFilter(1, 1)", "a1 ab1, b1 ac3, b2 c4"),
    ("ColumnPrefixFilter('ab')", "a1 ab1, b1 ab3"),
    ("MultipleColumnPrefixFilter('a', 'ab')", "a1 a2 a1 ab1, b1 ab3 ac3, b2 a3"),
    ("MultipleColumnPrefixFilter()", ALL),
    ("ColumnRangeFilter('a', false, 'ac', true)", "a1 ab1, b1 ab3 ac3"),
    ("DependentColumnFilter('f', 'a')", "a1 a2 ab1 c2, b2 a3"),
    ("DependentColumnFilter('f', 'a', true, =, 'binary:old')", "a1 ab1"),
    ("ValueFilter(=, 'binary:it''s')", "b1 ac3"),
    ("ValueFilter(=, 'regexstring:e.T')", "a1 ab1"),
    ("ValueFilter(=, 'regexstringnocase:^LINE') AND ValueFilter(=, 'substring:tWO')", "a1 ab1"),
    ("ValueFilter(!=, 'long:0') OR ValueFilter(=, 'null:')", ""),
    ("ValueFilter(!=, 'null:')", ALL),
    ("ColumnValueFilter('f', 'a', =, 'binary:old')", "a1 a1, b2 a3"),
    ("SingleColumnValueFilter('f', 'a', =, 'binary:old')", "b1 ab3 ac3, b2 a3 c4"),
    ("SingleColumnValueFilter('f', 'a', =, 'binary:old', true, false)", "a1 a2 a1 ab1 c2, b2 a3 c4"),
    ("SingleColumnValueExcludeFilter('f', 'a', =, 'binary:new', true, true)", "a1 ab1 c2"),
    ("SKIP ValueFilter(!=, 'binary:old')", "b1 ab3 ac3"),
    ("SKIP PrefixFilter('b2')", "b2 a3 c4"),
    ("WHILE ValueFilter(!=, 'binary:it''s')", "a1 a2 a1 ab1 c2, b1 ab3"),
    ("WHILE PrefixFilter('b')", ""),
    ("KeyOnlyFilter() AND ValueFilter(=, 'binary:x')", "a1 c2:Key"),
    ("ValueFilter(=, 'binary:x') AND KeyOnlyFilter(true)", "a1 c2:Length"),
    ("PrefixFilter('b') AND PageFilter(1)", "b1 ab3 ac3"),
    ("PageFilter(1) AND PrefixFilter('b')", "b1 ab3 ac3"),
    ("PageFilter(1) AND (TimestampsFilter(4) OR ColumnPrefixFilter('ac'))", "b1 ac3"),
    ("PageFilter(2) AND SingleColumnValueFilter('f', 'a', =, 'binary:old')", "b1 ab3 ac3"),
    ("SingleColumnValueFilter('f', 'a', =, 'binary:old') AND PageFilter(2)", "b1 ab3 ac3, b2 a3 c4"),
    ("WHILE ValueFilter(!=, 'binary:x') AND PrefixFilter('b')", "b1 ab3 ac3, b2 a3 c4"),
    ("FamilyFilter(=, 'binary:g') AND WHILE RowFilter(!=, 'binary:b1')", "a1 c2"),
    (
        "SingleColumnValueExcludeFilter('f', 'a', >, 'binary:m', true, true) \
         AND SingleColumnValueExcludeFilter('f', 'a', <, 'binary:o', true, true)",
        "a1 ab1 c2",
    ),
    ("(PrefixFilter('b2') OR PrefixFilter('a') AND FirstKeyOnlyFilter())", "a1 a2, b2 a3 c4"),
];

fn table() -> Table {
    let columns = [("row", CqlType::Blob, ColumnKind::PartitionKey), ("value", CqlType::Blob, ColumnKind::Regular)];
    let mut table = Table::new(TableId(1), "hbase", "t", Column::numbered(columns));
    table.options.families.entry("f".into()).or_default();
    table
}

fn partition(row: &str) -> Vec<u8> {
    key::partition_in(&table(), &[row]).unwrap()
}

fn kept(filter: Filter, rows: &[(&str, &[Stored<'_>])]) -> String {
    let (mut run, mut lines) = (Run::new(filter), Vec::new());
    for (row, stored) in rows {
        let suffix = |&(family, qualifier, version, _): &Stored<'_>| {
            let mut suffix = versions::column(family.as_bytes(), qualifier.as_bytes());
            versions::push_version(&mut suffix, version);
            suffix
        };
        let suffixes: Vec<_> = stored.iter().map(suffix).collect();
        let cells = || {
            suffixes.iter().zip(*stored).map(|(it, stored)| Cell {
                partition: &[],
                address: Address::parse(it).unwrap(),
                value: stored.3,
            })
        };
        run.begin_row(&partition(row));
        while run.needs_survey() {
            cells().for_each(|cell| run.survey(&cell));
            run.end_survey();
        }
        let shown = cells().zip(*stored).filter_map(|(cell, (_, qualifier, version, _))| match run.keep(&cell)? {
            Form::Whole => Some(format!(" {qualifier}{version}")),
            form => Some(format!(" {qualifier}{version}:{form:?}")),
        });
        lines.extend(Some(shown.collect::<String>()).filter(|it| !it.is_empty()).map(|it| format!("{row}{it}")));
        run.end_row();
    }
    lines.join(", ")
}

fn parse(text: &[u8], is_reversed: bool) -> Result<Filter, BadFilter> {
    Filter::parse(text, is_reversed, 0, &|_, _| Err("there is no function".into()))
}

fn parsed(text: impl AsRef<[u8]>) -> Filter {
    parse(text.as_ref(), false).unwrap()
}

fn pushdown(filter: &Filter) -> Pushdown {
    Pushdown::new(filter, &table(), vec![gyre_model::Span::under(versions::family(b"f"))], &Scan::default())
}

#[test]
fn each_filter_keeps_what_it_should() {
    for (text, expected) in CASES {
        assert_eq!(kept(parsed(text), CELLS), *expected, "{text}");
    }
}

#[test]
fn longs_compare_as_signed_numbers_also_in_an_index() {
    let values = [-5i64, 1, 2, 3, 21].map(i64::to_be_bytes);
    let cells: Vec<Stored<'_>> = values.iter().zip(0..).map(|(value, at)| ("f", "n", 9 - at, &value[..])).collect();
    assert_eq!(kept(parsed("ValueFilter(>, 'long:0') AND ValueFilter(<, 'long:3')"), &[("r", &cells)]), "r n8 n7");
    for text in ["<, 'long:-4'", "<=, 'long:2'", ">, 'long:-6'", ">=, 'long:3'", "!=, 'long:-5'"] {
        let Filter::Cell(test) = parsed(format!("ValueFilter({text})")) else { panic!("{text}") };
        let comparison = test.value.unwrap();
        for value in &values {
            let is_in_range = gyre_model::Span::any_contains(&comparison.ranges(), &ranges::only(value).start);
            assert_eq!(is_in_range, comparison.passes(value), "{text}");
        }
    }
}

#[test]
fn one_seed_gives_one_sample_of_about_the_right_size() {
    let names: Vec<_> = (0..1000).map(|number| number.to_string()).collect();
    let rows: Vec<_> = names.iter().map(|name| (name.as_str(), CELLS[1].1)).collect();
    let sample = |seed| kept(parsed(format!("RandomRowFilter(0.1, {seed})")), &rows);
    assert!((70..130).contains(&sample(1).split(',').count()));
    assert!(sample(1) == sample(1) && sample(1) != sample(2));
}

#[test]
fn a_bad_filter_gets_its_position_and_reason() {
    let (deep, long) = ("(".repeat(100_000), "PageFilter(1) OR ".repeat(5000));
    for (text, position, reason) in [
        ("ValueFilter(=, 'binary:\0\0\0\0\0\0\0'')", 15, "not closed"),
        ("ValueFilter(=, 'binary:\0\0\0'\0\0\0\0')", 27, "written twice"),
        ("PrefixFilter('a') and PageFilter(1)", 18, "expected AND, OR or the end"),
        ("PageFilter(1) AND ", 18, "the name of a filter"),
        (" Nonsense()", 1, "no filter 'Nonsense'"),
        ("CustomFilter('mine')", 0, "there is no function"),
        ("PageFilter(-1)", 11, "0 or more"),
        ("PageFilter()", 11, "a whole number"),
        ("PageFilter(1, 2)", 14, "one too many"),
        ("PrefixFilter(a)", 13, "single quotes"),
        ("RowFilter(==, 'binary:a')", 10, "one of <"),
        ("RowFilter(<, 'substring:a')", 13, "use = or !="),
        ("RowFilter(=, 'text:a')", 13, "no comparator 'text'"),
        ("RowFilter(=, 'regexstring:(a')", 13, "unclosed group"),
        ("RowFilter(=, 'regexstring:a(?=b)')", 13, "look-ahead is Java's"),
        ("RowFilter(=, 'regexstring:(a)\\1')", 13, "backreference is Java's"),
        ("RowFilter(=, 'regexstring:[++]\\p{L}+a++')", 13, "possessive quantifier is Java's"),
        ("RowFilter(=, 'regexstring:\\061')", 13, "\\e is Java's"),
        ("FuzzyRowFilter('ab', '0')", 21, "for each byte"),
        (&deep, 65, "nested 64 deep"),
        (&long, 17 * 4096, "4096 terms"),
    ] {
        let error = parse(text.as_bytes(), false).unwrap_err();
        assert!(error.position == position && error.reason.contains(reason), "{text:.80}: {error}");
    }
}

#[test]
fn damaged_filters_are_refused_or_run() {
    let (mut random, mut accepted) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..5000 {
        let mut case = || CASES.choose(&mut random).unwrap().0;
        let mut text = format!("{} OR SKIP ({})", case(), case()).into_bytes();
        for _ in 0..random.random_range(1..3) {
            let at = random.random_range(0..text.len());
            let new = [*b"'(),: 9-\\\0\xff".choose(&mut random).unwrap(), random.random()];
            text.splice(at..at + random.random_range(0..2), new.into_iter().take(random.random_range(0..3)));
        }
        match parse(&text, random.random()) {
            Ok(filter) => {
                accepted += 1;
                assert!(
                    pushdown(&filter).screening.program.is_none_or(|program| make_screen(
                        &program,
                        true,
                        &|| unreachable!()
                    )
                    .is_ok())
                );
                assert!(kept(filter, CELLS).split(',').count() <= CELLS.len());
            }
            Err(error) => assert!(error.position <= text.len()),
        }
    }
    assert!(accepted > 200, "{accepted}");
}

#[test]
fn replicas_seek_to_rows_and_columns_unless_an_earlier_term_counts_them() {
    let seeking = pushdown(&parsed(
        "PageFilter(1) AND ColumnPrefixFilter('q') AND FirstKeyOnlyFilter() AND ColumnPrefixFilter('r') AND PrefixFilter('b')",
    ));
    assert_eq!(seeking.rows, [ranges::prefixed(b"b")]);
    let is_read =
        |qualifier: &[u8]| gyre_model::Span::any_contains(&seeking.slices, &versions::column(b"f", qualifier));
    assert_eq!([b"p\xff", b"q\xff", b"r\0"].map(|qualifier| is_read(qualifier)), [false, true, false]);

    let program = pushdown(&parsed("FuzzyRowFilter('??m', '110')")).screening.program.unwrap();
    let mut screen = make_screen(&program, false, &|| unreachable!()).unwrap();
    for (row, next) in [("abc", "abm"), ("abz", "ac")] {
        let bound = key::ordered_span(&ranges::only(next.as_bytes())).start;
        assert_eq!(screen.enter(&partition(row)), Admission::RejectUntil(bound));
    }
}
