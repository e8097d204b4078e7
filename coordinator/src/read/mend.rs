//! Read repair: replicas that were read and found behind are sent what they lack before the read goes on, so that no
//! later read at the same level sees anything older.

use futures::future::try_join_all;
use gyre_model::difference::{DeletedRange, Lens};
use gyre_model::record::Record;
use gyre_model::{Span, key};
use gyre_ring::NodeId;
use gyre_ring::message::Verb;

use super::Order;
use super::compare::Versions;
use super::scan::{Rounds, Scan};
use super::sources::Trouble;
use crate::repair::Mends;
use crate::write::Deliveries;

impl Scan<'_> {
    /// Mends the deleted ranges up to `frontier`, which every reader has covered, and keeps the rest for later.
    pub(super) async fn mend_ranges(
        &self,
        rounds: &mut Rounds,
        frontier: Option<&[u8]>,
    ) -> Result<(), Option<Trouble>> {
        let covered = [match frontier {
            None => Span::all(),
            Some(frontier) if self.order == Order::Reverse => Span { start: frontier.to_vec(), ..Span::all() },
            Some(frontier) => Span { end: frontier.to_vec(), ..Span::all() },
        }];
        let (mut due, left) = (Vec::new(), Span::all().without(&covered));
        for feed in &mut rounds.feeds {
            feed.deleted.sort_unstable_by(|a, b| a.span.cmp(&b.span));
            due.push((feed.node, within(&feed.deleted, &covered)));
            feed.deleted = within(&feed.deleted, &left);
        }

        let mut mends = Mends::new(rounds.route.table);
        for range in due.iter().flat_map(|(_, ranges)| ranges) {
            let (readers, before) = (rounds.route.readers(&range.span.start), mends.len());
            for (node, listed) in due.iter().filter(|(node, _)| readers.contains(node)) {
                mends.add_range(*node, range, listed);
            }
            if mends.len() > before {
                self.newcomers(&range.span.start, rounds).for_each(|node| mends.add_range(node, range, &[]));
            }
        }
        self.send(mends, rounds).await
    }

    pub(super) async fn mend_rows(&self, rows: &[Versions<'_>], rounds: &Rounds) -> Result<(), Option<Trouble>> {
        let repaired_before = rounds.feeds.iter().map(|feed| feed.repaired_before).min().unwrap_or_default();
        let lens = Lens { now: self.sources.context.now, repaired_before };
        let mut mends = Mends::new(rounds.route.table);
        for row in rows {
            let Some(merged) = row.merged.as_deref().map(Record::new) else { continue };
            let (key, before) = (row.entry.key(), mends.len());
            for &(node, record) in &row.records {
                if let Some(lacking) = lens.lacking(merged, Record::new(record)) {
                    mends.add_row(node, key, &lacking);
                }
            }
            if mends.len() > before {
                self.newcomers(key, rounds).for_each(|node| mends.add_row(node, key, &lens.row(&[merged])));
            }
        }
        self.send(mends, rounds).await
    }

    /// The nodes that are written and not read while the range of `key` moves.
    fn newcomers(&self, key: &[u8], rounds: &Rounds) -> impl Iterator<Item = NodeId> {
        let (placed, token) = (self.sources.metadata().table(rounds.route.table), key::token(key));
        let placement = &placed.expect("the route was made from this metadata").placement;
        let others = placement.other().into_iter().flat_map(move |other| other.replicas(token));
        others.copied().filter(move |node| !placement.replicas(token).contains(node))
    }

    /// A newcomer that misses its share gets a hint, as a read must not fail for a node that it does not need.
    async fn send(&self, mends: Mends, rounds: &Rounds) -> Result<(), Option<Trouble>> {
        if mends.parcels.is_empty() || !self.sources.query.table.options.read_repair {
            return Ok(());
        }
        tracing::debug!(target: "recovery", rows = mends.len(), "read repaired");
        let (coordinator, context) = (self.sources.coordinator, self.sources.context);
        let (readers, newcomers): (Vec<_>, Vec<_>) = mends.parcels.into_iter().partition(|(node, mutations)| {
            mutations.iter().any(|mutation| rounds.route.readers(mutation.partition()).contains(node))
        });
        let mut deliveries = Deliveries::new(coordinator, newcomers, self.sources.metadata().epoch, context);
        let writes = readers.into_iter().map(|(node, mutations)| {
            context.trace(|| format!("Repairing {} rows on {}", mutations.len(), context.name_of(node)));
            self.sources.call(node, Verb::Write(mutations))
        });
        try_join_all(writes).await?;
        while deliveries.next().await.is_some() {}
        Ok(())
    }
}

fn within(ranges: &[DeletedRange], spans: &[Span]) -> Vec<DeletedRange> {
    ranges.iter().flat_map(|range| spans.iter().filter_map(|span| range.within(span))).collect()
}
