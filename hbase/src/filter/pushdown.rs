//! What replicas can leave out of a scan without changing what its filter keeps.
//!
//! A row can be left out if the filter keeps nothing of it and no `PageFilter` or `WHILE` would have seen it. A column
//! can be left out if it is rejected before any term whose decision depends on other cells.

use gyre_coordinator::read::Screening;
use gyre_model::filter::{Pattern, Predicate, Test};
use gyre_model::schema::{Index, IndexKind};
use gyre_model::versions::{self, Address};
use gyre_model::{Span, Table, codec};

use super::screen::{Need, Program};
use super::{CellTest, ColumnTest, Filter, RowTest, ranges};
use crate::Scan;

pub(crate) struct Pushdown {
    /// The ranges of row keys to read.
    pub rows: Vec<Span>,
    /// The suffixes to read in each.
    pub slices: Vec<Span>,
    pub screening: Screening,
}

impl Pushdown {
    /// `slices` are those of the columns that `scan` asks for.
    pub fn new(filter: &Filter, table: &Table, mut slices: Vec<Span>, scan: &Scan) -> Self {
        // Whether a stored version of the column proves that the filter will see one.
        let shows = |column: &[u8]| {
            let family = Address::parse(column).map(|address| String::from_utf8_lossy(&address.family()).into_owned());
            let family = family.and_then(|name| table.options.families.get(&name));
            scan.before.is_none() && family.is_some_and(|it| it.ttl_seconds == 0) && Span::any_contains(&slices, column)
        };
        let need = need_of(filter, &shows, true);
        let (columns, max_columns) = leading_columns(filter);
        for test in &columns {
            slices = Span::intersect_all(&slices, &slices_of(test, table));
        }
        let (rows, evidence) = (rows_of(&need), indexed(&need, table).unwrap_or(gyre_model::Filter::ALL));
        let newest = if scan.before.is_none() && !looks_back(filter) { 1 } else { u32::MAX };
        let is_idle = need.is_always() && columns.is_empty() && max_columns.is_none();
        let program = Program { need, columns, max_columns, before: scan.before, is_reversed: scan.is_reversed };
        Self {
            rows,
            slices,
            screening: Screening { program: (!is_idle).then(|| codec::encode(&program).into()), evidence, newest },
        }
    }
}

/// What a row must have to matter. `is_intact` tells that the filter is offered all of a row's cells or none.
fn need_of(filter: &Filter, shows: &dyn Fn(&[u8]) -> bool, mut is_intact: bool) -> Need {
    match filter {
        Filter::Row(test) => Need::Key(test.clone()),
        Filter::Cell(test) | Filter::Dependent { reference: test, .. } => Need::cell(test, false),
        Filter::SingleColumn { test, if_missing: true, .. } => Need::cell(test, false),
        Filter::SingleColumn { test, .. } if is_intact && test.column.as_deref().is_some_and(shows) => {
            Need::cell(test, true)
        }
        Filter::Skip(term) => need_of(term, shows, is_intact),
        Filter::Or(branches) => {
            let needs: Vec<_> = branches.iter().map(|branch| need_of(branch, shows, is_intact)).collect();
            if needs.iter().any(Need::is_always) { Need::ALWAYS } else { Need::Any(needs) }
        }
        Filter::And(terms) => {
            let mut needs = Vec::new();
            for term in terms {
                needs.extend(Some(need_of(term, shows, is_intact)).filter(|need| !need.is_always()));
                is_intact &= matches!(term, Filter::Row(_) | Filter::KeyOnly(_) | Filter::SingleColumn { .. });
                if term.remembers() {
                    break;
                }
            }
            Need::All(needs)
        }
        _ => Need::ALWAYS,
    }
}

/// Whether versions other than the newest can change the result.
fn looks_back(filter: &Filter) -> bool {
    match filter {
        Filter::Cell(_) | Filter::Dependent { .. } | Filter::Skip(_) | Filter::While(_) => true,
        Filter::SingleColumn { latest_only, .. } => !latest_only,
        Filter::And(terms) | Filter::Or(terms) => terms.iter().any(looks_back),
        _ => false,
    }
}

fn rows_of(need: &Need) -> Vec<Span> {
    match need {
        Need::Key(RowTest::Within(ranges)) => ranges.clone(),
        Need::Key(RowTest::Compare(comparison)) => comparison.ranges(),
        Need::All(needs) => needs.iter().fold(vec![ranges::all()], |rows, it| Span::intersect_all(&rows, &rows_of(it))),
        Need::Any(needs) => ranges::union(needs.iter().flat_map(rows_of)),
        _ => vec![ranges::all()],
    }
}

/// The tests of columns that come first, and how many of the columns that pass them can matter.
fn leading_columns(filter: &Filter) -> (Vec<ColumnTest>, Option<u64>) {
    let terms = if let Filter::And(terms) = filter { terms } else { std::slice::from_ref(filter) };
    let (mut tests, mut has_all_versions) = (Vec::new(), true);
    for term in terms {
        match term {
            Filter::Row(_) | Filter::KeyOnly(_) => {}
            Filter::Cell(CellTest { column, .. }) => {
                has_all_versions = false;
                let qualifier = column.as_deref().and_then(Address::parse).map(|address| address.qualifier());
                tests.extend(qualifier.map(|qualifier| ColumnTest::Within(vec![ranges::only(&qualifier)])));
            }
            Filter::First if has_all_versions => return (tests, Some(1)),
            Filter::Columns { offset, limit, .. } if has_all_versions => return (tests, offset.checked_add(*limit)),
            _ => match as_column_test(term) {
                Some(test) => tests.push(test),
                None => break,
            },
        }
    }
    (tests, None)
}

fn as_column_test(filter: &Filter) -> Option<ColumnTest> {
    match filter {
        Filter::Column(test) => Some(test.clone()),
        Filter::Or(branches) => branches.iter().map(as_column_test).collect::<Option<_>>().map(ColumnTest::Any),
        _ => None,
    }
}

/// Suffixes that hold every column that passes.
fn slices_of(test: &ColumnTest, table: &Table) -> Vec<Span> {
    let families = table.options.families.keys().map(String::as_bytes);
    let qualifiers = match test {
        ColumnTest::Any(tests) => return ranges::union(tests.iter().flat_map(|test| slices_of(test, table))),
        ColumnTest::Family(comparison) => {
            return ranges::union(families.filter(|it| comparison.passes(it)).map(versions::family).map(Span::under));
        }
        ColumnTest::Qualifier(comparison) => comparison.ranges(),
        ColumnTest::Within(ranges) => ranges.clone(),
    };
    ranges::union(families.map(versions::family).flat_map(|family| {
        let within = move |bound: &[u8]| [&family[..], bound].concat();
        qualifiers.iter().map(move |range| Span { start: within(&range.start), end: within(&range.end) })
    }))
}

/// A predicate that indexes serve, and that some cell passes in each row that meets `need`.
fn indexed(need: &Need, table: &Table) -> Option<gyre_model::Filter> {
    match need {
        Need::Cell {
            test: CellTest { column: column @ Some(_), value: Some(comparison), .. },
            or_missing: false,
            ..
        } => {
            let (point, value) = (comparison.point(), versions::value_column(table).1);
            let serves = |index: &&Index| {
                (index.terms.column, &index.terms.within) == (value, column)
                    && (point.is_some() || index.kind != IndexKind::Classic)
                    && !index.partition_scoped
            };
            let terms = table.indexes.iter().find(serves)?.terms.clone();
            let spans = point.map_or_else(|| comparison.ranges(), |point| vec![point]);
            Some(gyre_model::Filter::Predicate(Predicate { terms, test: Test::Any(Pattern::Within(spans)) }))
        }
        Need::All(needs) => needs.iter().find_map(|need| indexed(need, table)),
        Need::Any(needs) => {
            needs.iter().map(|it| indexed(it, table)).collect::<Option<_>>().map(gyre_model::Filter::Or)
        }
        _ => None,
    }
}
