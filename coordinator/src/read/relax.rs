//! The filter that replicas apply when none of them can be trusted to hold the whole row.
//!
//! If the merged row passes a positive test of one cell, so does the row of whichever replica holds the winning cell.
//! That fails for two cells at once, which may lie on different replicas, and for the absence of a value, which may be
//! another replica's deletion. So one such test is kept for each OR branch, with the tests of the key, which is the
//! same everywhere.

use gyre_model::filter::{Part, Pattern, Predicate, Test};
use gyre_model::{ColumnKind, CqlType, Filter, Ranking, Span, Table};

/// A filter that at least one replica passes whenever the merged row passes `filter`. In a ranked read that replica
/// must also give the row its true rank, so only the ranked column and the key are tested.
pub(super) fn relax(filter: &Filter, table: &Table, ranking: Option<Ranking>) -> Filter {
    match filter {
        Filter::Predicate(predicate) => {
            let is_safe = table.column(predicate.terms.column).is_some_and(|column| {
                let is_one_cell = column.cql_type != CqlType::Counter
                    && (!column.cql_type.is_multi_cell() || predicate.terms.part != Part::Whole);
                let keeps_rank = match (ranking.and_then(|ranking| table.column(ranking.column)), column.kind) {
                    (None, _) | (_, ColumnKind::PartitionKey) => true,
                    (Some(ranked), ColumnKind::Clustering) => ranked.kind != ColumnKind::Static,
                    (Some(ranked), _) => ranked.id == column.id,
                };
                matches!(predicate.test, Test::Any(_)) && is_one_cell && keeps_rank
            });
            if is_safe { filter.clone() } else { Filter::ALL }
        }
        Filter::Or(branches) => {
            let branches: Vec<_> = branches.iter().map(|branch| relax(branch, table, ranking)).collect();
            if branches.iter().any(Filter::is_all) { Filter::ALL } else { Filter::Or(branches) }
        }
        Filter::And(members) => {
            let members = members.iter().map(|member| relax(member, table, ranking)).filter(|member| !member.is_all());
            let tests = |filter: &Filter, kind| tests_column(filter, table, kind);
            let (on_cells, mut kept): (Vec<_>, Vec<_>) =
                members.partition(|member| tests(member, ColumnKind::Static) || tests(member, ColumnKind::Regular));
            let Some(best) =
                on_cells.iter().max_by_key(|member| (promise(member, table), !tests(member, ColumnKind::Static)))
            else {
                return Filter::And(kept);
            };
            if tests(best, ColumnKind::Static) {
                // A static match stands for rows that only other replicas may hold, whatever their clustering.
                kept.retain(|member| !tests(member, ColumnKind::Clustering));
            }
            let single_cell = |filter: &Filter| match filter {
                Filter::Predicate(predicate) => {
                    table.column(predicate.terms.column).filter(|column| column.is_single_cell())
                }
                _ => None,
            };
            let same_cell = |member: &&Filter| {
                *member == best || single_cell(best).is_some() && single_cell(best) == single_cell(member)
            };
            kept.extend(on_cells.iter().filter(same_cell).cloned());
            Filter::And(kept)
        }
    }
}

pub(super) fn tests_column(filter: &Filter, table: &Table, kind: ColumnKind) -> bool {
    filter
        .any_predicate(&mut |predicate| table.column(predicate.terms.column).is_some_and(|column| column.kind == kind))
}

/// Whether an index can serve it, then whether it asks for single values.
fn promise(filter: &Filter, table: &Table) -> (bool, bool) {
    match filter {
        Filter::Predicate(Predicate { terms, test }) => {
            let is_point = |span: &Span| span.end.strip_suffix(&[0]) == Some(&span.start);
            let asks_points = matches!(test, Test::Any(Pattern::Within(spans)) if spans.iter().all(is_point));
            (table.indexes.iter().any(|index| index.terms == *terms), asks_points)
        }
        Filter::And(members) => members.iter().map(|member| promise(member, table)).max().unwrap_or_default(),
        Filter::Or(branches) => branches.iter().map(|branch| promise(branch, table)).min().unwrap_or((true, true)),
    }
}
