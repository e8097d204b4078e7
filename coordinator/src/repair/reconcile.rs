//! Gives some nodes all that others have in a range of tokens, and moves only what differs.
//!
//! All nodes digest the next few megabytes at once. Between two fences that they all have, equal sums mean equal
//! rows. Where the sums differ, the rows are read from all of them and merged, and each is sent the cells that it lacks.

use std::time::Duration;

use futures::future::try_join_all;
use gyre_model::difference::{DeletedRange, Lens};
use gyre_model::record::{self, Record};
use gyre_model::{Deletion, Seconds, Span, TableId, Token, TokenRange, key};
use gyre_ring::message::{Answer, Batch, LEAF_BYTES, Refusal, Repair, Standing, Stretch, Verb};
use gyre_ring::{Epoch, NodeId};
use smallvec::SmallVec;

use super::mends::Mends;
use crate::{Coordinator, Setback};

/// How long a node may take over one request. Repair waits behind other work, so it is generous.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

/// The node that kept the work from going on, and why.
pub(crate) type Obstacle = (NodeId, Setback);

/// What a reconciliation has done so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reconciled {
    /// The tokens up to this one are done.
    pub reached: Token,
    /// About how much of the table the fullest node has gone through.
    pub read_bytes: u64,
    /// Rows and deleted ranges that were written, counted for each node that lacked them.
    pub mended_rows: u64,
    pub mended_bytes: u64,
}

impl Reconciled {
    pub(super) fn at(reached: Token) -> Self {
        Self { reached, read_bytes: 0, mended_rows: 0, mended_bytes: 0 }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.read_bytes += other.read_bytes;
        self.mended_rows += other.mended_rows;
        self.mended_bytes += other.mended_bytes;
    }
}

pub(crate) struct Reconciliation<'a> {
    coordinator: &'a Coordinator,
    table: TableId,
    range: TokenRange,
    epoch: Epoch,
    /// Each once.
    nodes: Vec<Party>,
    lens: Lens,
    /// The keys that have not been digested.
    left: Span,
    /// Those before them that differ and are not yet mended.
    differing: Vec<Span>,
    pub done: Reconciled,
}

#[derive(Clone, Copy)]
struct Party {
    node: NodeId,
    gives: bool,
    takes: bool,
}

impl Coordinator {
    /// Afterwards each of `to` has everything, tombstones included, that any of `from` had in `range` when this began.
    /// Only tombstones that every giver is free to forget are left out. It fails as `Stale` if replicas change or the
    /// table is dropped meanwhile, and may simply be run again.
    pub async fn reconcile(
        &self,
        table: TableId,
        range: TokenRange,
        from: &[NodeId],
        to: &[NodeId],
        mut progress: impl FnMut(&Reconciled),
    ) -> Result<Reconciled, (NodeId, Setback)> {
        let epoch = self.services.log.current().epoch;
        // Replicas have all had the repaired tombstones. A newcomer has not, and needs those still in their grace.
        let has_newcomer = to.iter().any(|node| !from.contains(node));
        let needless = |standing: &Standing| {
            standing.repaired_before.min(if has_newcomer { standing.graced_before } else { Seconds::MAX })
        };
        let repaired_before =
            self.survey_table(from, table, epoch).await?.iter().map(needless).min().unwrap_or_default();
        let mut work = Reconciliation::new(self, table, range, from, to, repaired_before, epoch);
        while !work.is_done() {
            work.step().await?;
            progress(&work.done);
        }
        Ok(work.done)
    }

    /// How `table` stands on each of `nodes`.
    pub(super) async fn survey_table(
        &self,
        nodes: &[NodeId],
        table: TableId,
        epoch: Epoch,
    ) -> Result<Vec<Standing>, Obstacle> {
        let tables = [table];
        Ok(try_join_all(nodes.iter().map(|&node| self.survey(node, &tables, epoch))).await?.concat())
    }

    /// How each of `tables` stands on `node`.
    pub(crate) async fn survey(
        &self,
        node: NodeId,
        tables: &[TableId],
        epoch: Epoch,
    ) -> Result<Vec<Standing>, Obstacle> {
        match self.ask_patiently(node, Verb::Repair(Repair::Survey(tables.to_vec())), epoch).await? {
            Answer::Standings(standings) if standings.len() == tables.len() => Ok(standings),
            _ => Err(strange(node)),
        }
    }

    pub(crate) async fn ask_patiently(&self, node: NodeId, verb: Verb, epoch: Epoch) -> Result<Answer, Obstacle> {
        self.ask_within(STEP_TIMEOUT, node, verb, epoch, None).await.map_err(|setback| (node, setback))
    }
}

impl<'a> Reconciliation<'a> {
    /// Tombstones dated before `repaired_before` are not compared.
    pub fn new(
        coordinator: &'a Coordinator,
        table: TableId,
        range: TokenRange,
        from: &[NodeId],
        to: &[NodeId],
        repaired_before: Seconds,
        epoch: Epoch,
    ) -> Self {
        let party = |&node: &NodeId| Party { node, gives: from.contains(&node), takes: to.contains(&node) };
        let nodes: Vec<_> = from.iter().chain(to.iter().filter(|node| !from.contains(node))).map(party).collect();
        Self {
            coordinator,
            table,
            range,
            epoch,
            nodes,
            lens: Lens { now: Seconds(0), repaired_before },
            left: Span { start: key::all_ordered().start, ..key::token_span(range) },
            differing: Vec::new(),
            done: Reconciled::at(range.start),
        }
    }

    pub fn is_done(&self) -> bool {
        let has_work = self.range.start < self.range.end
            && self.nodes.len() > 1
            && self.nodes.iter().any(|party| party.gives)
            && self.nodes.iter().any(|party| party.takes);
        !has_work || self.differing.is_empty() && self.left.is_empty()
    }

    /// The others go on among themselves.
    pub fn leave_out(&mut self, node: NodeId) {
        self.nodes.retain(|party| party.node != node);
    }

    /// Does a few megabytes of what is left.
    pub async fn step(&mut self) -> Result<(), Obstacle> {
        self.lens.now = self.coordinator.services.clock.now().seconds();
        if self.differing.is_empty() {
            self.digest().await?
        } else {
            self.exchange().await?
        }
        let next = self.differing.first().map_or(&self.left.start, |span| &span.start);
        let reached = Token(key::token_reached(next).0.saturating_sub(key::try_split(next).is_some().into()));
        self.done.reached = reached.max(self.range.start);
        Ok(())
    }

    async fn digest(&mut self) -> Result<(), Obstacle> {
        let replies = self.ask_all(Repair::Digest, vec![self.left.clone()], self.lens).await?;
        let lists: Vec<Vec<Fence<'_>>> = replies.iter().map(fences).collect();
        let most = lists.iter().map(Vec::len).max().unwrap_or(0);
        self.done.read_bytes += (most.saturating_sub(1) * LEAF_BYTES) as u64;

        let replied = || self.nodes.iter().zip(&replies).zip(&lists);
        let is_empty = |reply: &Batch, list: &[Fence<'_>]| reply.reached.is_none() && matches!(list, [(_, 0)]);
        let has_nothing_to_give = replied().all(|((party, reply), list)| !party.gives || is_empty(reply, list));
        // If a node lacks most of what is left, comparing would only double the reading.
        let lacks_most = replies.iter().any(|reply| reply.reached.is_some())
            && replied().any(|((party, reply), list)| party.takes && reply.reached.is_none() && 2 * list.len() < most);
        let (differing, end) = match () {
            () if has_nothing_to_give => (Vec::new(), self.left.end.clone()),
            () if lacks_most => (vec![self.left.clone()], self.left.end.clone()),
            () => differences(&self.left.start, &lists),
        };
        (self.differing, self.left.start) = (differing, end);
        Ok(())
    }

    async fn exchange(&mut self) -> Result<(), Obstacle> {
        let _era = self.coordinator.eras.enter();
        let (spans, lens) = (self.differing.clone(), self.lens.showing_all_tombstones());
        let replies = self.ask_all(Repair::Rows, spans, lens).await?;
        let frontier = replies.iter().filter_map(|reply| reply.reached.clone()).min().unwrap_or(Span::all().end);
        let mut mends = Mends::new(self.table);
        self.mend_ranges(&replies, &frontier, &mut mends);
        self.mend_rows(&replies, &frontier, &mut mends);

        let mutations = || mends.parcels.values().flatten();
        let (rows, bytes) = (mutations().count() as u64, mutations().map(|it| it.as_bytes().len() as u64).sum::<u64>());
        let write = |(node, mutations)| self.coordinator.ask_patiently(node, Verb::Write(mutations), self.epoch);
        try_join_all(mends.parcels.into_iter().map(write)).await?;
        if rows > 0 {
            tracing::debug!(target: "recovery", rows, "rows reconciled");
        }
        self.coordinator.activity.repair_mended_rows.add(rows);
        self.done.read_bytes += replies.iter().map(|reply| reply.entries.bytes() as u64).max().unwrap_or(0);
        self.done.mended_rows += rows;
        self.done.mended_bytes += bytes;
        self.differing = Span::intersect_all(&self.differing, &[Span { start: frontier, ..Span::all() }]);
        Ok(())
    }

    fn mend_ranges(&self, replies: &[Batch], frontier: &[u8], mends: &mut Mends) {
        let replied = || self.nodes.iter().zip(replies);
        let covered = Span { start: Vec::new(), end: frontier.to_vec() };
        let given = replied().filter(|(party, _)| party.gives).flat_map(|(_, reply)| &reply.deleted);
        let mut given: Vec<_> = (given.filter(|range| self.lens.shows(range.deletion)))
            .filter_map(|range| Some((range.span.intersection(&covered)?, range.deletion)))
            .collect();
        given.sort_unstable();
        given.dedup();
        for range in given.into_iter().map(|(span, deletion)| DeletedRange { span, deletion }) {
            for (party, reply) in replied().filter(|(party, _)| party.takes) {
                mends.add_range(party.node, &range, &reply.deleted);
            }
        }
    }

    fn mend_rows(&self, replies: &[Batch], frontier: &[u8], mends: &mut Mends) {
        let mut streams: Vec<_> = replies.iter().map(|reply| reply.entries.iter().peekable()).collect();
        while let Some(key) = streams.iter_mut().filter_map(|stream| Some(stream.peek()?.key())).min()
            && key < frontier
        {
            let records: SmallVec<[&[u8]; 4]> = (streams.iter_mut())
                .map(|stream| stream.next_if(|entry| entry.key() == key).map_or(record::EMPTY, |entry| entry.record))
                .collect();
            if records.iter().all(|record| *record == records[0]) {
                continue;
            }
            let versions = || {
                let covered = records.iter().zip(replies);
                self.nodes.iter().zip(
                    covered.map(|(record, reply)| Record::new(record).under(DeletedRange::cover(&reply.deleted, key))),
                )
            };
            let given: SmallVec<[_; 4]> = versions().filter(|(party, _)| party.gives).map(|(_, it)| it).collect();
            let whole = self.lens.showing_all_tombstones().row(&given);
            // A deleted range over the row is sent as such.
            let sent = given.iter().map(|record| record.header.cover).filter(|&cover| self.lens.shows(cover)).max();
            for (party, held) in versions().filter(|(party, _)| party.takes) {
                if let Some(lacking) =
                    self.lens.lacking(Record::new(&whole), held.under(sent.unwrap_or(Deletion::NONE)))
                {
                    mends.add_row(party.node, key, &lacking);
                }
            }
        }
    }

    async fn ask_all(&self, ask: fn(Stretch) -> Repair, spans: Vec<Span>, lens: Lens) -> Result<Vec<Batch>, Obstacle> {
        let ask = |party: &Party| {
            let stretch =
                Stretch { table: self.table, spans: spans.clone(), range: self.range, lens, is_source: party.gives };
            self.coordinator.ask_patiently(party.node, Verb::Repair(ask(stretch)), self.epoch)
        };
        let answers = try_join_all(self.nodes.iter().map(ask)).await?;
        let batch = |(answer, party): (Answer, &Party)| match answer {
            Answer::Rows(batch) => Ok(batch),
            _ => Err(strange(party.node)),
        };
        answers.into_iter().zip(&self.nodes).map(batch).collect()
    }
}

/// A key, and the sum of the hashes of what comes before it.
type Fence<'a> = (&'a [u8], u128);

fn fences(reply: &Batch) -> Vec<Fence<'_>> {
    let sum = |bytes: &[u8]| u128::from_le_bytes(bytes.try_into().expect("a digest has 16 bytes"));
    reply.entries.iter().map(|entry| (entry.key(), sum(entry.record))).collect()
}

/// The spans from `start` on in which the nodes differ, and the bound up to which that is known.
fn differences(start: &[u8], lists: &[Vec<Fence<'_>>]) -> (Vec<Span>, Vec<u8>) {
    let mut rests: Vec<_> = lists.iter().map(|list| list.iter().peekable()).collect();
    // How each node's sum stands to the first's stays the same for as long as they agree.
    let (mut differing, mut previous, mut offsets) = (Vec::new(), start, vec![0; lists.len()]);
    for &(fence, first_sum) in lists[0].iter().filter(|(fence, _)| *fence > start) {
        let offset = |rest: &mut std::iter::Peekable<std::slice::Iter<'_, Fence<'_>>>| {
            while rest.next_if(|(key, _)| *key < fence).is_some() {}
            rest.peek().filter(|(key, _)| *key == fence).map(|(_, sum)| sum.wrapping_sub(first_sum))
        };
        let Some(now) = rests.iter_mut().map(offset).collect::<Option<SmallVec<[_; 4]>>>() else { continue };
        if *now != *offsets {
            differing.push(Span { start: previous.to_vec(), end: fence.to_vec() });
            offsets.copy_from_slice(&now);
        }
        previous = fence;
    }
    if previous == start {
        previous = lists.iter().filter_map(|list| Some(list.last()?.0)).min().expect("a digest ends with a fence");
        differing.push(Span { start: start.to_vec(), end: previous.to_vec() });
    }
    Span::normalize(&mut differing);
    (differing, previous.to_vec())
}

fn strange(node: NodeId) -> Obstacle {
    (node, Refusal::Failed("it gave an answer of the wrong kind".into()).into())
}
