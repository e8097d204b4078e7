//! Reads of versioned tables, where one row's fate depends on others in its partition.
//!
//! Each replica proposes partitions and trims their versions by itself. Where all send the same, that is also what
//! their merge would give. Any other partition is *disputed*: it is read again as it is stored, which merges and mends
//! it, and is trimmed here.

use std::ops::ControlFlow::{Break, Continue};

use bytes::Bytes;
use gyre_model::versions::{Address, Fate, MARKERS, Trim, Window, written_at};
use gyre_model::{Filter, Seconds, Span, TokenRange, key};
use gyre_ring::NodeId;
use gyre_ring::message::{Entry, Purpose, Read, Versions};

use super::output::{Output, Step};
use super::route::Route;
use super::scan::{Halt, Scan};
use super::{Extent, Order};

/// What a scan of whole partitions lets replicas leave out. The sink must judge what it gets all the same.
#[derive(Clone, Debug)]
pub struct Screening {
    /// For the replicas' `ScreenMaker`.
    pub program: Option<Bytes>,
    /// A test of one cell, which some row passes in every partition that is wanted. Indexes may serve it.
    pub evidence: Filter,
    /// How many versions of a column can matter.
    pub newest: u32,
}

/// Trims a disputed partition.
pub(super) struct Dispute<'a> {
    trim: Trim<'a>,
    wanted: Vec<Span>,
}

impl Dispute<'_> {
    pub fn shows(&mut self, entry: Entry<'_>, now: Seconds) -> bool {
        let suffix = key::split(entry.key()).1;
        let version = Address::parse(suffix).zip(written_at(entry.record, now));
        let fate = version.map(|(address, written)| self.trim.judge(&address, written));
        matches!(fate, Some(Fate::Shown | Fate::Marker)) && Span::any_contains(&self.wanted, suffix)
    }
}

impl Scan<'_> {
    /// Whether replicas trim what they send.
    #[inline]
    pub(super) fn is_versioned(&self) -> bool {
        self.sources.query.table.is_versioned() && self.outer_rank.is_none()
    }

    /// Turns a read of rows into one of versions.
    pub(super) fn of_versions(&self, mut read: Read, node: NodeId, route: &Route) -> Read {
        let (screening, extent) = (self.sources.query.screening, self.sources.extent);
        if let (false, [first, .., last]) = (extent.is_broadcast(), &read.spans[..]) {
            read.spans = vec![Span { start: first.start.clone(), end: last.end.clone() }];
        }
        read.filter = screening.map_or(read.filter, |screening| screening.evidence.clone());
        read.purpose = Purpose::Versions(Box::new(Versions {
            slices: self.wanted_slices(),
            now: self.sources.context.started_at,
            tokens: extent
                .is_broadcast()
                .then(|| route.tokens_of(node))
                .filter(|own| *own != [key::token_span(TokenRange::ALL)]),
            newest: screening.map_or(u32::MAX, |screening| screening.newest),
            program: screening.and_then(|screening| screening.program.clone()),
            is_descending: self.order == Order::Descending,
            is_compared: route.required > 1,
            counts_partitions: screening.is_some(),
        }));
        read
    }

    /// To CQL, which reads with no screening, markers are not rows.
    fn wanted_slices(&self) -> Vec<Span> {
        let slices = self.sources.extent.slices();
        if self.sources.query.screening.is_some() {
            return slices;
        }
        let markers = [Span::under(MARKERS.to_vec())];
        slices.iter().flat_map(|slice| slice.without(&markers)).collect()
    }

    /// Emits the partitions of `entries`, which are in order and come from several replicas each.
    pub(super) async fn agree(
        &self,
        entries: &[(Entry<'_>, NodeId)],
        route: &Route,
        output: &mut Output<'_>,
    ) -> Result<Step, Halt> {
        let mut rest = entries;
        while let Some(&(first, _)) = rest.first() {
            let group = &first.position[..first.rank_len + key::split(first.key()).0.len()];
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(|(it, _)| it.position.starts_with(group)).count());
            let rows = || own.chunk_by(|(a, _), (b, _)| a.position == b.position);
            let is_agreed = |row: &[(Entry<'_>, NodeId)]| {
                row.len() == route.required && row.iter().all(|(entry, _)| entry.record == row[0].0.record)
            };
            // Replicas may have disagreed on the versions that an earlier page counted.
            let is_resumed = self.from.as_ref().is_some_and(|from| from.len() > group.len() && from.starts_with(group));
            let step = if output.ignores(first.position) {
                Continue(())
            } else if !is_resumed && rows().all(is_agreed) {
                rows().try_for_each(|row| self.emit(row[0].0, output))
            } else {
                self.settle(first, group, output).await?
            };
            if step.is_break() {
                return Ok(step);
            }
        }
        Ok(Continue(()))
    }

    /// Emits what is left of a disputed partition, whose positions begin with `group`.
    async fn settle(&self, entry: Entry<'_>, group: &[u8], output: &mut Output<'_>) -> Result<Step, Halt> {
        tracing::debug!(target: "recovery", "disputed versions merged");
        let (sources, partitions) = (&self.sources, [key::split(entry.key()).0.to_vec()]);
        let from = self.progress().and_then(|position| position.strip_prefix(group)).unwrap_or_default();
        let Window { wanted, read } = Window::new(&self.wanted_slices(), from);
        let extent = Extent::Partitions { partitions: &partitions, slices: &read };
        let mut scan = Scan::new(sources.coordinator, sources.query, extent, None, sources.context);
        (scan.outer_rank, scan.order) = (Some(entry.rank()), Order::Forward);

        output.dispute =
            Some(Box::new(Dispute { trim: Trim::new(output.table(), sources.context.started_at), wanted }));
        let end = scan.run_boxed(output).await;
        output.dispute = None;
        output.skip_group(entry);
        Ok(end.map_err(Halt::Error)?.map_or(Continue(()), Break))
    }
}

/// The keys that a descending scan has left at `position`: the earlier partitions, and the rest of the one it is in.
pub(super) fn left_descending(position: &[u8]) -> Vec<Span> {
    let inverted = key::descending_rank(position);
    let Some((partition, _)) = key::try_split(&inverted) else { return Vec::new() };
    let rest = Span { start: partition.max(&position[partition.len()..]).to_vec(), ..Span::under(partition.to_vec()) };
    [Span { start: Vec::new(), end: partition.to_vec() }, rest].into_iter().filter(|span| !span.is_empty()).collect()
}
