//! Checking a SELECT against its table, and choosing its order and grouping.

use gyre_cql::{Error, ast};
use gyre_model::{ColumnKind, CqlType, Ranking, Table};

use super::selection::Selection;
use super::{Grouping, Select};
use crate::expression::{Operation, Scope};
use crate::read::Order;
use crate::statement::comparison::{Comparison, names};
use crate::statement::restrictions::Restrictions;

impl Select {
    pub fn plan(statement: &ast::Select, mut scope: Scope<'_>) -> Result<Self, Error> {
        let table = scope.table;
        let mut selection = Selection::plan(statement, &mut scope)?;
        let restrictions = Restrictions::plan(&statement.conditions, &mut scope)?;
        let selected = selection.positions(table);
        check_selected(statement, &selected, &restrictions, table)?;

        let grouping = match plan_groups(statement, &restrictions, &mut scope)? {
            Grouping::None if selection.has_aggregate() => Grouping::All,
            grouping => grouping,
        };
        if statement.per_partition_limit.is_some() && (statement.distinct || matches!(grouping, Grouping::All)) {
            return Err(Error::invalid(
                "PER PARTITION LIMIT cannot go with DISTINCT, or with aggregates that have no GROUP BY: remove it",
            ));
        }
        if !matches!(grouping, Grouping::None) {
            selection.gather();
        }
        let (order, depth) = plan_order(statement, &restrictions, &scope)?;
        let is_merged =
            !restrictions.partition.iter().all(Comparison::is_equality) && !matches!(grouping, Grouping::All);
        let cells = selected.iter().map(|&position| &table.columns()[position]).filter(|c| !c.is_primary_key());
        let mut cells: Vec<_> = cells.map(|column| column.id).collect();
        if let Order::Ranked(Ranking { column, .. }) = order
            && table.column(column).is_some_and(|column| !column.is_primary_key())
            && !cells.contains(&column)
        {
            cells.push(column);
        }
        let all_cells = table.columns().len() - table.partition_key().len() - table.clustering().len();
        let runs_code = scope.calls_users_code();
        let mut limit = |limit: &Option<_>, name| limit.as_ref().map(|term| scope.term(term, name, &CqlType::Int));
        let mut select = Self {
            table: table.clone(),
            restrictions,
            selection,
            columns_read: (cells.len() < all_cells).then_some(cells),
            order,
            merge_depth: depth.filter(|_| is_merged),
            grouping,
            distinct: statement.distinct,
            per_partition_limit: limit(&statement.per_partition_limit, "[per_partition_limit]").transpose()?,
            limit: limit(&statement.limit, "[limit]").transpose()?,
            needs_index: false,
            runs_code,
        };
        select.needs_index = select.check_indexes(statement.allow_filtering)?;
        Ok(select)
    }
}

/// Checks the columns that are selected against DISTINCT and WHERE.
fn check_selected(
    statement: &ast::Select,
    selected: &[usize],
    restrictions: &Restrictions,
    table: &Table,
) -> Result<(), Error> {
    let kind = |position: usize| table.columns()[position].kind;
    let is_per_row = |position: usize| matches!(kind(position), ColumnKind::Clustering | ColumnKind::Regular);
    let per_row = selected.iter().copied().find(|&position| is_per_row(position));
    if statement.distinct {
        let restricted = restrictions.all().map(|comparison| comparison.columns.start).find(|&at| is_per_row(at));
        if let Some(position) = per_row.or(restricted) {
            return Err(Error::Invalid(format!(
                "SELECT DISTINCT can select and restrict only the partition key and static columns, and not {}",
                names([&table.columns()[position]])
            )));
        }
        if !restrictions.is_keyed() && !(0..table.partition_key().len()).all(|position| selected.contains(&position)) {
            let key = names(table.partition_key());
            return Err(Error::Invalid(format!("SELECT DISTINCT must select the whole partition key: {key}")));
        }
    }
    if per_row.is_none()
        && selected.iter().any(|&position| kind(position) == ColumnKind::Static)
        && restrictions.all().any(|comparison| kind(comparison.columns.start) == ColumnKind::Clustering)
    {
        return Err(Error::invalid(
            "Clustering columns cannot be restricted when only static columns are selected: select one of them too",
        ));
    }
    Ok(())
}

/// GROUP BY follows the primary key, but may pass over columns that WHERE fixes. Its last may be inside `floor`.
fn plan_groups(statement: &ast::Select, restrictions: &Restrictions, scope: &mut Scope<'_>) -> Result<Grouping, Error> {
    let table = scope.table;
    let key = || table.partition_key().iter().chain(table.clustering());
    let disorder = || {
        Error::Invalid(format!(
            "GROUP BY must follow the primary key ({}) past its partition key, leaving out only columns that WHERE fixes \
             by =. The last may be a clustering column inside floor()",
            names(key())
        ))
    };
    let (mut next, mut bucket) = (0, None);
    for term in &statement.group_by {
        if bucket.is_some() {
            return Err(disorder());
        }
        let expression = scope.selector(term)?;
        let mut columns = Vec::new();
        expression.walk(&mut |part| columns.extend(part.column()));
        let is_floor = matches!(term, ast::Expression::Call(name, _) if name.name == "floor");
        let column = if is_floor { expression.operands[0].column() } else { expression.column() };
        let position =
            column.filter(|&at| columns.len() == 1 && (next..key().count()).contains(&at)).ok_or_else(disorder)?;
        if !(next..position).all(|skipped| restrictions.fixes(skipped)) {
            return Err(disorder());
        }
        next = position + usize::from(!is_floor);
        bucket = matches!(expression.operation, Operation::Call(_)).then_some(expression);
    }
    match next.checked_sub(table.partition_key().len()) {
        _ if statement.group_by.is_empty() => Ok(Grouping::None),
        Some(depth) if statement.distinct && (depth > 0 || bucket.is_some()) => {
            Err(Error::invalid("SELECT DISTINCT gives one row a partition, so it cannot group by clustering columns"))
        }
        Some(depth) => Ok(Grouping::By { depth, bucket }),
        None => Err(disorder()),
    }
}

/// The order and, if it is by clustering columns, how many of those decide it.
fn plan_order(
    statement: &ast::Select,
    restrictions: &Restrictions,
    scope: &Scope<'_>,
) -> Result<(Order, Option<usize>), Error> {
    let table = scope.table;
    let mut orderings: Vec<(usize, bool)> = Vec::new();
    for ast::Ordering { column, descending } in &statement.order_by {
        let position = scope.column(column)?;
        match orderings.iter_mut().find(|(earlier, _)| *earlier == position) {
            Some(earlier) => earlier.1 = *descending,
            None => orderings.push((position, *descending)),
        }
    }
    let Some(&(first, descending)) = orderings.first() else { return Ok((Order::Forward, None)) };
    let is_reversed = descending != table.columns()[first].descending;
    let mut next = table.partition_key().len();
    let follows_clustering = orderings.iter().all(|&(position, descending)| {
        let (column, skipped) = (&table.columns()[position], std::mem::replace(&mut next, position + 1));
        column.kind == ColumnKind::Clustering
            && skipped <= position
            && (skipped..position).all(|skipped| restrictions.fixes(skipped))
            && (descending != column.descending) == is_reversed
    });
    if follows_clustering && restrictions.is_keyed() {
        let order = if is_reversed { Order::Reverse } else { Order::Forward };
        return Ok((order, Some(next - table.partition_key().len())));
    }
    let column = &table.columns()[first];
    if orderings.len() > 1 {
        return Err(Error::Invalid(format!(
            "ORDER BY several columns needs the partition key in WHERE, and must follow the clustering columns ({}), all \
             in their own direction or all against it",
            names(table.clustering())
        )));
    }
    if column.cql_type.is_multi_cell() || !column.cql_type.has_order() {
        return Err(Error::Invalid(format!(
            "ORDER BY cannot use {}: a {} has no order",
            names([column]),
            column.cql_type
        )));
    }
    Ok((Order::Ranked(Ranking { column: column.id, descending }), None))
}
