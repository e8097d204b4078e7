//! Raft's state machine: the metadata that this node has applied.
//!
//! Each new state goes to the disk, then to the observers, and only then to readers. The state is its own snapshot.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use arc_swap::ArcSwap;
use futures::{Stream, TryStreamExt};
use gyre_ring::{Change, Conflict, Epoch, Metadata, MetadataObserver, NodeId};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, SnapshotMeta, StoredMembership};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Types;
use crate::store::{self, Batch, Store};
use crate::tasks::blocking;

pub type Outcome = Result<Epoch, Conflict>;

/// A node makes one proposal at a time, and repeats it until it hears the outcome or gives up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub author: NodeId,
    pub serial: Serial,
    pub change: Change,
}

/// Rises with each proposal of a node, across its restarts too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Serial {
    pub start: u64,
    pub count: u64,
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "proposal {}.{} of {}", self.serial.start, self.serial.count, self.author)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Applied {
    last: Option<LogIdOf<Types>>,
    voters: StoredMembershipOf<Types>,
    /// Each node's latest proposal, so that a repeat of it has the same outcome and no effect.
    outcomes: BTreeMap<NodeId, (Serial, Outcome)>,
    metadata: Arc<Metadata>,
}

impl Applied {
    pub fn starting_from(metadata: Metadata) -> Self {
        Self { last: None, voters: Default::default(), outcomes: BTreeMap::new(), metadata: Arc::new(metadata) }
    }

    pub fn index(&self) -> Option<u64> {
        self.last.map(|last| last.index)
    }

    pub fn epoch(&self) -> Epoch {
        self.metadata.epoch
    }

    /// Whether a node has no tokens and still votes.
    pub fn is_retiring(&self, node: NodeId) -> bool {
        !self.metadata.is_owner(node) && self.voters.voter_ids().any(|voter| voter == node)
    }

    pub fn into_snapshot(self) -> SnapshotOf<Types, Self> {
        Snapshot { meta: SnapshotMeta { last_log_id: self.last, last_membership: self.voters.clone() }, snapshot: self }
    }

    fn apply(&mut self, entry: EntryOf<Types>) -> Option<Outcome> {
        self.last = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Normal(proposal) => return Some(self.decide(proposal)),
            EntryPayload::Membership(voters) => self.voters = StoredMembership::new(self.last, voters),
            EntryPayload::Blank => {}
        }
        None
    }

    fn decide(&mut self, Proposal { author, serial, change }: Proposal) -> Outcome {
        match self.outcomes.get(&author) {
            Some(&(latest, outcome)) if latest == serial => return outcome,
            // Its author has given up on it and moved on.
            Some(&(latest, _)) if latest > serial => return Err(Conflict),
            _ => {}
        }
        let outcome = self.metadata.apply(change).map(|next| {
            self.metadata = Arc::new(next);
            self.metadata.epoch
        });
        self.outcomes.insert(author, (serial, outcome));
        outcome
    }
}

/// The applied state as the rest of the node sees it.
pub struct Published {
    metadata: ArcSwap<Metadata>,
    applied: watch::Sender<Applied>,
}

impl Published {
    pub fn new(applied: Applied) -> Self {
        Self { metadata: ArcSwap::new(applied.metadata.clone()), applied: watch::Sender::new(applied) }
    }

    pub fn metadata(&self) -> Arc<Metadata> {
        self.metadata.load_full()
    }

    pub async fn wait_until(&self, test: impl FnMut(&Applied) -> bool) {
        _ = self.applied.subscribe().wait_for(test).await;
    }
}

#[derive(Clone)]
pub struct Machine {
    observers: Vec<Weak<dyn MetadataObserver>>,
    published: Arc<Published>,
    store: Store,
}

impl Machine {
    pub fn new(observers: Vec<Weak<dyn MetadataObserver>>, published: Arc<Published>, store: Store) -> Self {
        Self { observers, published, store }
    }

    fn applied(&self) -> Applied {
        self.published.applied.borrow().clone()
    }

    async fn advance_to(&self, next: Applied) -> io::Result<()> {
        self.store.await_room().await?;
        let machine = self.clone();
        blocking(move || machine.save_and_publish(next)).await
    }

    fn save_and_publish(&self, next: Applied) -> io::Result<()> {
        let is_new = next.epoch() != self.published.metadata().epoch;
        let observers = || self.observers.iter().filter_map(Weak::upgrade);
        observers().filter(|_| is_new).for_each(|observer| observer.foresee(&next.metadata));
        self.store.commit_blocking(Batch::default().put(store::APPLIED, &next))?;
        if is_new {
            observers().for_each(|observer| observer.observe(&next.metadata));
            self.published.metadata.store(next.metadata.clone());
        }
        self.published.applied.send_replace(next);
        Ok(())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Applied;
    type SnapshotBuilder = Applied;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let Applied { last, voters, .. } = self.applied();
        Ok((last, voters))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut next, mut replies) = (self.applied(), Vec::new());
        while let Some((entry, responder)) = entries.try_next().await? {
            replies.extend(responder.zip(Some(next.apply(entry))));
        }
        self.advance_to(next).await?;
        replies.into_iter().for_each(|(responder, outcome)| responder.send(outcome));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Applied {
        self.applied()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, snapshot: Applied) -> io::Result<()> {
        self.advance_to(snapshot).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Applied>>> {
        Ok(Some(self.applied()).filter(|applied| applied.last.is_some()).map(Applied::into_snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for Applied {
    type SnapshotData = Self;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Self>> {
        Ok(self.clone().into_snapshot())
    }
}

#[cfg(test)]
mod tests {
    use gyre_model::access::Caller;
    use uuid::Uuid;

    use super::*;

    fn proposal(author: u128, (start, count): (u64, u64), based_on: u128, version: u128) -> Proposal {
        let [author, based_on, version] = [author, based_on, version].map(Uuid::from_u128);
        let change = Change::Schema { based_on, version, edits: Vec::new(), author: Caller::Unchecked };
        Proposal { author: NodeId(author), serial: Serial { start, count }, change }
    }

    #[test]
    fn a_repeated_proposal_has_its_first_outcome_and_no_effect() {
        let mut applied = Applied::starting_from(Metadata::default());
        assert_eq!(applied.decide(proposal(1, (1, 5), 0, 7)), Ok(Epoch(1)));
        assert_eq!(applied.decide(proposal(2, (1, 5), 7, 0)), Ok(Epoch(2)));
        assert_eq!(applied.decide(proposal(1, (1, 5), 0, 7)), Ok(Epoch(1)));
        assert_eq!(applied.decide(proposal(1, (2, 1), 9, 8)), Err(Conflict));
        assert_eq!(applied.decide(proposal(1, (1, 5), 0, 7)), Err(Conflict), "a straggler from before a restart");
        assert_eq!(applied.epoch(), Epoch(2));
    }
}
