//! SELECT: [`plan`] decides what to read, a [`page`] turns rows into a result, and [`paging`] says where it goes on.

mod explain;
mod indexes;
mod merge;
mod page;
mod paging;
mod plan;
mod reduce;
mod selection;
mod serial;

use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::message::{Columns, Parameters, Rows};
use gyre_model::types::number;
use gyre_model::{ColumnId, Table};
use page::{BestOfEach, Page};
use paging::Bookmark;
use selection::Selection;

use super::restrictions::Restrictions;
use crate::expression::{Expression, Inputs};
use crate::read::{Order, Query};
use crate::{Context, Reading};

pub struct Select {
    pub table: Arc<Table>,
    pub restrictions: Restrictions,
    selection: Selection,
    /// The static and regular columns that it looks at, unless that is all of them.
    columns_read: Option<Vec<ColumnId>>,
    order: Order,
    /// If the rows of several partitions are interleaved by ORDER BY, how many clustering columns decide.
    merge_depth: Option<usize>,
    grouping: Grouping,
    distinct: bool,
    per_partition_limit: Option<Expression>,
    limit: Option<Expression>,
    /// Whether it is allowed only thanks to indexes.
    needs_index: bool,
    /// Whether it calls users' functions or aggregates.
    runs_code: bool,
}

enum Grouping {
    /// Each row is a row of the result.
    None,
    /// All rows make one, and so do none.
    All,
    /// Rows make one if they share a partition, `depth` clustering values, and the value of `bucket`.
    By { depth: usize, bucket: Option<Expression> },
}

/// What one request may return.
#[derive(Clone, Copy)]
struct Limits {
    /// Of this page.
    rows: usize,
    per_partition: Option<u32>,
    /// Whether the client will ask for more.
    is_paged: bool,
}

impl Select {
    pub fn columns(&self) -> &Arc<Columns> {
        &self.selection.columns
    }

    pub async fn run(&self, inputs: &Inputs<'_>, parameters: &Parameters, context: &Context) -> Result<Rows, Error> {
        let mut bookmark = Bookmark::decode(parameters.paging_state.as_deref(), self)?;
        let limit = bind_limit(self.limit.as_ref(), "LIMIT", inputs)?;
        let left = limit.map_or(u32::MAX, |limit| limit.saturating_sub(bookmark.rows_shown));
        let limits = Limits {
            rows: parameters.page_size.unwrap_or(u32::MAX).min(left) as usize,
            per_partition: self.bind_per_partition(inputs)?,
            is_paged: parameters.page_size.is_some(),
        };
        let mut query = self.query(inputs, limits.per_partition)?;
        context.confine(&self.table, &mut query.filter)?;
        if self.runs_code
            && matches!(self.grouping, Grouping::All)
            && self.selection.gatherings.iter().any(|gathering| gathering.user_aggregate().is_some())
            && let Some(rows) = Box::pin(self.reduce(&query, inputs, context)).await?
        {
            return Ok(rows);
        }
        let mut rows = match (self.merge_depth, self.order, &self.grouping) {
            _ if left == 0 => return Ok(Rows::new(self.columns().clone())),
            (Some(depth), ..) => Box::pin(self.merge(query, depth, limits, &mut bookmark, inputs, context)).await?,
            (_, Order::Ranked(_), Grouping::By { .. }) => {
                Box::pin(self.merge(query, 0, limits, &mut bookmark, inputs, context)).await?
            }
            (_, Order::Ranked(ranking), _) if limits.per_partition.is_some() => {
                Box::pin(BestOfEach::read(self, &query, ranking, limits, &mut bookmark, inputs, context)).await?
            }
            (_, _, Grouping::All)
                if self.selection.can_fold()
                    && !self.distinct
                    && !Reading::of(&query.target).is_reviewed_in(&self.table) =>
            {
                Box::pin(self.fold(&query, inputs, context)).await?
            }
            _ => {
                query.may_end_early = limits.is_paged && matches!(self.grouping, Grouping::None);
                let mut page = Page::new(self, inputs, limits);
                page.fill(&mut query, &mut bookmark, context).await?;
                page.finish()?
            }
        };
        if bookmark.position.is_some() && rows.count < left as usize {
            if !limits.is_paged {
                return Err(page::too_large());
            }
            bookmark.rows_shown = bookmark.rows_shown.saturating_add(rows.count as u32);
            rows.paging_state = Some(bookmark.encode(self));
        }
        Ok(rows)
    }

    /// Calls the hooks that come before the read, once however often that is tried.
    pub async fn announce(&self, inputs: &Inputs<'_>) -> Result<(), Error> {
        let (target, level) = (self.restrictions.target(&self.table, inputs)?, inputs.context.consistency);
        let mut context = inputs.context.at(if level.is_serial() { level.majority() } else { level });
        inputs.coordinator.before_read(&self.table, &target, &context).await?;
        context.take_warnings().into_iter().for_each(|warning| inputs.context.warn(warning));
        Ok(())
    }

    fn query(&self, inputs: &Inputs<'_>, per_partition: Option<u32>) -> Result<Query<'_>, Error> {
        self.check_patterns(inputs)?;
        self.selection.check_markers(inputs)?;
        Ok(Query {
            screening: None,
            order: self.order,
            filter: self.restrictions.bind_filter(&self.table, inputs)?,
            needs_index: self.needs_index,
            runs_code: self.runs_code,
            per_partition: per_partition.filter(|_| self.distinct || matches!(self.grouping, Grouping::None)),
            columns: self.columns_read.as_deref(),
            ..Query::new(&self.table, self.restrictions.target(&self.table, inputs)?)
        })
    }

    /// Leaves the aggregates to the replicas, where the consistency level allows that.
    async fn fold(&self, query: &Query<'_>, inputs: &Inputs<'_>, context: &Context) -> Result<Rows, Error> {
        let mut folds = self.selection.folds(&self.table);
        inputs.coordinator.fold(query, &mut folds, context).await?;
        let gathered = folds.iter().map(|fold| fold.finish()).collect::<Result<Vec<_>, _>>()?;
        let mut rows = Rows::new(self.columns().clone());
        self.selection.push(&Inputs { gathered: &gathered, ..*inputs }, &mut rows)?;
        Ok(rows)
    }

    fn bind_per_partition(&self, inputs: &Inputs<'_>) -> Result<Option<u32>, Error> {
        if self.distinct {
            Ok(Some(1))
        } else {
            bind_limit(self.per_partition_limit.as_ref(), "PER PARTITION LIMIT", inputs)
        }
    }
}

#[inline]
fn bind_limit(limit: Option<&Expression>, clause: &str, inputs: &Inputs<'_>) -> Result<Option<u32>, Error> {
    let Some(limit) = limit.filter(|limit| !limit.is_unset(inputs)) else { return Ok(None) };
    match number::integer(&limit.evaluate(inputs)?.unwrap_or_default()) {
        rows @ 1.. => Ok(Some(rows as u32)),
        _ => Err(Error::Invalid(format!("{clause} must be a number above zero"))),
    }
}
