//! Comparing replicas that may disagree.
//!
//! A replica that is silent about a row which another proposed may hold the newer value or the deletion, so it is
//! asked for that key. The filter then judges the merged row.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use futures::future::try_join_all;
use gyre_model::difference::Lens;
use gyre_model::record::Record;
use gyre_model::{Filter, Row, Span, key};
use gyre_ring::NodeId;
use gyre_ring::message::{self, Entries, Entry, Purpose, Read};
use smallvec::SmallVec;

use super::output::{Output, Step, has_rank};
use super::route::Route;
use super::scan::{Halt, Rounds, Scan, is_static};
use super::sources::Trouble;
use super::{Extent, Order};

/// One row as each of its readers has it.
pub(super) struct Versions<'a> {
    pub entry: Entry<'a>,
    pub records: SmallVec<[(NodeId, &'a [u8]); 2]>,
    /// Unless they are all the same.
    pub merged: Option<Vec<u8>>,
}

impl Scan<'_> {
    /// Emits what the `proposed` entries, which are in order, come to once every reader has had its say.
    pub(super) async fn compare(
        &self,
        proposed: &[(Entry<'_>, NodeId)],
        rounds: &Rounds,
        output: &mut Output<'_>,
    ) -> Result<Step, Halt> {
        // The rows come to borrow from these.
        let mut replies = Vec::new();
        let same_position = proposed.chunk_by(|(a, _), (b, _)| a.position == b.position);
        let mut rows: Vec<_> = same_position
            .map(|group| Versions {
                entry: group[0].0,
                records: group.iter().map(|&(entry, node)| (node, entry.record)).collect(),
                merged: None,
            })
            .collect();

        let mut doubts = BTreeMap::<NodeId, Vec<Span>>::new();
        for row in &rows {
            for node in row.silent(&rounds.route) {
                doubts.entry(node).or_default().push(Span::only(row.entry.key().to_vec()));
            }
        }
        let lookups = doubts.into_iter().map(|(node, keys)| self.look_up(node, keys, &rounds.route));
        replies.extend(try_join_all(lookups).await.map_err(Halt::Trouble)?);
        let found: BTreeMap<_, _> = (replies.iter())
            .flat_map(|(node, replies)| {
                replies.iter().flat_map(Entries::iter).map(|entry| ((*node, entry.key()), entry.record))
            })
            .collect();
        for row in &mut rows {
            let silent: SmallVec<[_; 2]> = row.silent(&rounds.route).collect();
            row.records.extend(silent.into_iter().map(|node| (node, found[&(node, row.entry.key())])));
            if row.records.iter().any(|(_, record)| *record != row.records[0].1) {
                let records: SmallVec<[_; 4]> = row.records.iter().map(|(_, record)| Record::new(record)).collect();
                row.merged = Some(Lens::PLAIN.row(&records));
            }
        }
        self.mend_rows(&rows, rounds).await.map_err(Halt::Trouble)?;

        let mut position = Vec::new();
        for row in &rows {
            let mut entry = Entry { record: row.merged.as_deref().unwrap_or(row.entry.record), ..row.entry };
            if let Some(rank) = self.outer_rank {
                position.clear();
                position.extend(rank.iter().chain(entry.position));
                (entry.position, entry.rank_len) = (&position, rank.len());
            }
            let step = if output.ignores(entry.position) {
                Continue(())
            } else if !is_static(&entry) {
                output.row(entry, true)
            } else if self.is_disputed(row, rounds) {
                self.read_whole(entry, output).await?
            } else {
                let stands_alone = output.could_stand_alone(entry) && self.is_on_page(row.entry);
                output.enter(entry, stands_alone)
            };
            if step.is_break() {
                return Ok(step);
            }
        }
        Ok(Continue(()))
    }

    async fn look_up(
        &self,
        node: NodeId,
        mut keys: Vec<Span>,
        route: &Route,
    ) -> Result<(NodeId, Vec<Entries>), Option<Trouble>> {
        Span::normalize(&mut keys);
        let context = self.sources.context;
        context.trace(|| {
            format!("Asking {} for {} rows that only other replicas proposed", context.name_of(node), keys.len())
        });
        let mut replies = Vec::new();
        while !keys.is_empty() {
            let read = Read {
                table: route.table,
                spans: keys.clone(),
                order: message::Order::Forward,
                filter: Filter::ALL,
                purpose: Purpose::Lookup,
                now: context.now,
                max_rows: keys.len() as u32,
                needs_index: false,
                broadcast: self.sources.extent.is_broadcast(),
            };
            let batch = self.sources.ask(node, read).await?;
            keys.retain(|key| batch.reached.as_ref().is_some_and(|reached| key.start >= *reached));
            replies.push(batch.entries);
        }
        Ok((node, replies))
    }

    /// Whether a static row matches once merged, which brings in every row of its partition, while some reader did
    /// not know that and so kept its rows to itself.
    fn is_disputed(&self, statics: &Versions<'_>, rounds: &Rounds) -> bool {
        let (Some(merged), Some(relaxed), None) = (&statics.merged, &rounds.relaxed, self.outer_rank) else {
            return false;
        };
        let (entry, mut scratch) = (statics.entry, Vec::new());
        let mut matches = |record: &[u8]| {
            let row = Row::new(self.sources.query.table, entry.key(), record, record, self.sources.context.now);
            relaxed.matches(&row, &mut scratch) && has_rank(self.order, &row, entry.rank(), &mut scratch)
        };
        matches(merged) && !statics.records.iter().all(|(_, record)| matches(record))
    }

    /// Emits the partition of a disputed static row from a scan of its own, in which replicas filter nothing.
    async fn read_whole(&self, statics: Entry<'_>, output: &mut Output<'_>) -> Result<Step, Halt> {
        let (partitions, slices) = ([key::split(statics.key()).0.to_vec()], &self.sources.extent.slices());
        let from = self.from.as_ref().and_then(|from| from.strip_prefix(statics.rank()));
        let from = from.filter(|from| from.starts_with(&partitions[0]));
        let extent = Extent::Partitions { partitions: &partitions, slices };
        let mut scan = Scan::new(self.sources.coordinator, self.sources.query, extent, from, self.sources.context);
        scan.outer_rank = Some(statics.rank());
        if self.order != Order::Reverse {
            scan.order = Order::Forward;
        }
        let end = scan.run_boxed(output).await.map_err(Halt::Error)?;
        output.skip_group(statics);
        Ok(end.map_or(Continue(()), Break))
    }

    /// Whether a static row lies in the part of the table that this page reads.
    fn is_on_page(&self, statics: Entry<'_>) -> bool {
        Span::any_contains(&self.spans_from(self.from.as_deref()), statics.key())
            && (self.order == Order::Reverse || self.from.as_ref().is_none_or(|from| **from <= *statics.position))
    }
}

impl Versions<'_> {
    fn silent(&self, route: &Route) -> impl Iterator<Item = NodeId> {
        let readers = if self.records.len() < route.required { route.readers(self.entry.key()) } else { &[] };
        readers.iter().copied().filter(|reader| self.records.iter().all(|(node, _)| node != reader))
    }
}
