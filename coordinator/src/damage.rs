//! Getting back from other replicas what this node has lost with a damaged file.
//!
//! The node refuses to answer for the lost keys until it has heard from enough replicas that one of them must have
//! each write which a quorum acknowledged: a quorum of the whole ring, or of this datacenter.

use std::time::Duration;

use gyre_model::{Span, TableId, TokenRange, key};
use gyre_ring::message::{Admin, Answer, DiskTask, LossReport, PAXOS_TABLE, Verb};
use gyre_ring::{Metadata, NodeId, Placement};
use tokio::time::sleep;

use crate::peers::REPLY_TIMEOUT;
use crate::{Coordinator, Setback};

/// How often a node looks for damage and other upkeep that no request has started.
const TEND_EVERY: Duration = Duration::from_secs(2);
/// The pause doubles up to this while fetching fails.
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// Lost keys that have the same replicas.
struct Gap<'a> {
    span: Span,
    /// It has their tokens.
    range: TokenRange,
    replicas: &'a [NodeId],
}

impl Coordinator {
    /// Runs until it is dropped.
    pub(crate) async fn mend_damage(&self) {
        let mut pause = TEND_EVERY;
        loop {
            sleep(pause).await;
            let Ok(Answer::Losses(losses)) = self.ask_own_disk(DiskTask::Tend).await else { continue };
            let mut has_failed = false;
            for loss in losses {
                if let Err(setback) = self.mend(&loss).await {
                    tracing::warn!("the rows that were lost with {} are not back yet: {setback}", loss.file);
                    has_failed = true;
                }
            }
            pause = if has_failed { LONGEST_PAUSE.min(2 * pause) } else { TEND_EVERY };
        }
    }

    /// Settles as much of a loss as the replicas that are up allow.
    async fn mend(&self, loss: &LossReport) -> Result<(), Setback> {
        let (metadata, table) = (self.services.log.current(), loss.table);
        let mut gaps = self.gaps(loss, &metadata);
        let (mut left, mut outcome) = (Vec::new(), Ok(()));
        self.fill_gaps(table, &mut gaps, &mut left, &mut outcome, &metadata).await;

        // What a lost tombstone hid here would come back if the others have forgotten both. So we keep only theirs.
        if self.may_have_forgotten(loss, &gaps, &metadata).await? {
            self.ask_own_disk(DiskTask::Discard(table, without(&loss.spans, &mut left))).await?;
            // By then the others have any write that we acknowledged with them, and have just discarded.
            sleep(REPLY_TIMEOUT).await;
            self.fill_gaps(table, &mut gaps, &mut left, &mut outcome, &metadata).await;
        }

        let spans = without(&loss.spans, &mut left);
        if !spans.is_empty() && self.services.log.current().placed_at == metadata.placed_at {
            self.ask_own_disk(DiskTask::Settle { table, file: loss.file.clone(), spans }).await?;
            tracing::debug!(target: "recovery", file = loss.file, "lost range mended");
        }
        outcome
    }

    /// The lost keys that this node has to hold. There are none in its own hints, batches and traces, which no other
    /// node could give back and which it can do without.
    fn gaps<'a>(&self, loss: &LossReport, metadata: &'a Metadata) -> Vec<Gap<'a>> {
        let mut placements: Vec<&Placement> = Vec::new();
        for table in metadata.schema.tables().filter(|table| loss.table == table.id || loss.table == PAXOS_TABLE) {
            let placement = &*metadata.table(table.id).expect("every table is placed").placement;
            if !placements.contains(&placement) {
                placements.push(placement);
            }
        }
        // Ordered partitions may have any token, so those that are lost lie in a gap of every range.
        let mut ordered = Span::intersect_all(&loss.spans, &[key::all_ordered()]);
        ordered.retain(|_| metadata.table(loss.table).is_none_or(|placed| placed.table.is_versioned()));
        ordered.dedup_by(|next, hull| {
            hull.end.clone_from(&next.end);
            true
        });
        let (me, mut gaps) = (self.services.node, Vec::new());
        for placement in placements {
            for range in placement.write_ranges() {
                let replicas = placement.replicas(range.end);
                if placement.write_replicas(range.end).contains(&me) && (loss.table != PAXOS_TABLE || replicas != [me])
                {
                    let lost = Span::intersect_all(&loss.spans, &[key::token_span(range)]);
                    let tokens =
                        |span: &Span| TokenRange { start: key::token(&span.start), end: key::token(&span.end) };
                    gaps.extend(lost.into_iter().map(|span| Gap { range: tokens(&span), span, replicas }));
                    gaps.extend(ordered.iter().map(|span| Gap { span: span.clone(), range, replicas }));
                }
            }
        }
        gaps
    }

    /// Moves to `left` the gaps that could not be filled.
    async fn fill_gaps(
        &self,
        table: TableId,
        gaps: &mut Vec<Gap<'_>>,
        left: &mut Vec<Span>,
        outcome: &mut Result<(), Setback>,
        metadata: &Metadata,
    ) {
        for gap in std::mem::take(gaps) {
            match self.fill_gap(table, &gap, metadata).await {
                Ok(true) => gaps.push(gap),
                other => {
                    left.push(gap.span);
                    _ = other.map_err(|setback| *outcome = Err(setback));
                }
            }
        }
    }

    /// Returns false if too few replicas are up to try.
    async fn fill_gap(&self, table: TableId, gap: &Gap<'_>, metadata: &Metadata) -> Result<bool, Setback> {
        let (me, mut sources) = (self.services.node, self.live(gap.replicas));
        sources.retain(|node| *node != me);
        let mut setback = None;
        while are_enough(&sources, gap.replicas, me, metadata) {
            match self.reconcile(table, gap.range, &sources, &[me], |_| ()).await {
                Ok(_) => return Ok(true),
                Err((node, cause)) if node == me => return Err(cause),
                Err((node, cause)) => {
                    sources.retain(|source| *source != node);
                    setback = Some(cause);
                }
            }
        }
        setback.map_or(Ok(false), Err)
    }

    /// Whether a tombstone that was lost may be past its grace period on a replica of `gaps`. For a table that is
    /// this node's alone it is the node's own that counts, so that no old hint or batch is delivered again.
    async fn may_have_forgotten(
        &self,
        loss: &LossReport,
        gaps: &[Gap<'_>],
        metadata: &Metadata,
    ) -> Result<bool, Setback> {
        let is_private = loss.table < TableId::FIRST_FOR_USERS && loss.table != PAXOS_TABLE;
        let is_source = |node: &NodeId| match is_private {
            true => *node == self.services.node,
            false => gaps.iter().any(|gap| gap.replicas.contains(node)),
        };
        for node in self.live(&metadata.nodes()).into_iter().filter(is_source) {
            let standings = self.survey(node, &[loss.table], metadata.epoch).await.map_err(|(_, setback)| setback)?;
            if loss.first_deletion < standings[0].graced_before {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn ask_own_disk(&self, task: DiskTask) -> Result<Answer, Setback> {
        self.ask(self.services.node, Verb::Admin(Admin::Disk(task)), self.services.log.current().epoch, None).await
    }
}

/// Whether `sources` and `me` together meet every quorum of `replicas` in two nodes, or are all of them.
fn are_enough(sources: &[NodeId], replicas: &[NodeId], me: NodeId, metadata: &Metadata) -> bool {
    let suffice = |is_in: &dyn Fn(&&NodeId) -> bool| {
        let group = || replicas.iter().filter(is_in);
        let others = group().filter(|&&node| node != me).count();
        sources.iter().filter(is_in).count() >= others.min(group().count().div_ceil(2))
    };
    let datacenter = |node| metadata.member(node).map(|member| &member.datacenter);
    !sources.is_empty() && suffice(&|_| true) && suffice(&|node| datacenter(**node) == datacenter(me))
}

fn without(spans: &[Span], holes: &mut Vec<Span>) -> Vec<Span> {
    Span::normalize(holes);
    spans.iter().flat_map(|span| span.without(holes)).collect()
}
