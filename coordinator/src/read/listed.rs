//! Reads of virtual tables, whose rows are listed afresh for each page.

use gyre_cql::Error;
use gyre_model::mutation::Edit;
use gyre_model::{Row, Span, record};
use gyre_ring::message::Entry;

use super::output::Output;
use super::{Order, Query, Sink, Target};
use crate::{Context, Coordinator};

impl Coordinator {
    pub(super) async fn read_listed(
        &self,
        query: &Query<'_>,
        sink: &mut dyn Sink,
        context: &Context,
    ) -> Result<Option<Vec<u8>>, Error> {
        let mutations = self.services.system.rows(query.table, self, context).await?;
        let spans = query.target.whole().spans(query.table);
        // Where the query lists the partition of a key or position.
        let turn = |position: &[u8]| match (&query.target, query.order) {
            (Target::Partitions { partitions, .. }, Order::Forward | Order::Reverse) => {
                partitions.iter().position(|partition| position.starts_with(partition))
            }
            _ => None,
        };
        let compare = |a: &[u8], b: &[u8]| {
            turn(a).cmp(&turn(b)).then(if query.order == Order::Reverse { b.cmp(a) } else { a.cmp(b) })
        };

        let mut rows = Vec::new();
        for (mutation, edit) in mutations.iter().flat_map(|mutation| mutation.edits().map(move |edit| (mutation, edit)))
        {
            let Edit::Put { suffix, record } = edit else { continue };
            let (key, mut position) = ([mutation.partition(), suffix].concat(), Vec::new());
            if let Order::Ranked(ranking) = query.order {
                ranking.rank(&Row::new(query.table, &key, record, record::EMPTY, context.now), &mut position);
            }
            let rank_len = position.len();
            position.extend_from_slice(&key);
            let is_left = query.from.as_ref().is_none_or(|from| match query.order {
                Order::Reverse => compare(&position, from).is_gt(),
                _ => compare(&position, from).is_ge(),
            });
            if is_left && Span::any_contains(&spans, &key) {
                rows.push((position, rank_len, record));
            }
        }
        rows.sort_by(|(a, ..), (b, ..)| compare(a, b));

        let mut output = Output::new(query, sink, context.now);
        for (position, rank_len, record) in &rows {
            if !output.ignores(position)
                && let Some(end) = output.row(Entry { position, rank_len: *rank_len, record }, true).break_value()
            {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }
}
