//! Changes of the ring: a node joins, leaves, is removed or replaced, or a keyspace's replication changes.
//!
//! What is asked for is a [`Goal`]. Goals wait in the metadata, and one at a time becomes a [`Move`], which goes
//! through the [`Stage`]s. In each, some nodes have a duty and report when it is done, and the last report starts the
//! next stage. So nobody leads a move, and a node that restarts reads in the metadata what it has left to do.
//!
//! Until reads switch, a move may be rolled back, and its goal then waits again.

mod balance;
mod objection;
mod steps;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::BTreeMap;

use gyre_model::Token;
use gyre_model::schema::Replication;
pub use objection::Objection;
use serde::{Deserialize, Serialize};
pub use transfer::Transfer;

use crate::{Epoch, Member, Metadata, NodeId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    Join(NodeId),
    /// A new node takes over the tokens of a lost one.
    Replace {
        lost: NodeId,
        by: NodeId,
    },
    /// A node that is running hands over its ranges.
    Leave(NodeId),
    /// The ranges of a lost node get other replicas.
    Remove(NodeId),
    Replicate {
        keyspace: String,
        replication: Replication,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    /// Nodes that will gain ranges drop what they still hold of them from earlier, as it may have been deleted since.
    Preparing,
    /// Writes go to the old and the new replicas. Once the old ones have heard, none accepts a write that does not.
    Announcing,
    /// New replicas fetch what the old ones hold.
    Copying,
    /// Reads go to the new replicas, and writes still to both. Once the old ones have heard, none answers a read.
    Switching,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub goal: Goal,
    pub stage: Stage,
    /// When the stage began, which names it in steps.
    pub since: Epoch,
    /// The nodes that have a duty in this stage, and how many percent of it each has done.
    pub duties: BTreeMap<NodeId, u8>,
    /// The side that is not read: the new one until the switch, and then the old.
    pub(crate) other: Side,
}

/// The ring before or after a move.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Side {
    /// Those that have tokens, lost or not.
    pub holders: Vec<Member>,
    /// A keyspace whose replication differs between the sides.
    pub keyspace: Option<(String, Replication)>,
}

/// What the metadata log is told about a change of the ring.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Makes an empty node a member with no tokens. It replaces a node of its name, which is then lost.
    Admit(Member),
    Decommission(NodeId),
    /// Gives a node up for lost. With `force`, even if data goes with it or too few nodes are left.
    Remove {
        node: NodeId,
        force: bool,
    },
    /// Starts on a goal. `tokens` are added to the ring, and were chosen for it as it was placed at `based_on`.
    Begin {
        goal: Goal,
        based_on: Epoch,
        tokens: Vec<(NodeId, Token)>,
    },
    /// At 100 percent, the node's duty is done.
    Report {
        node: NodeId,
        since: Epoch,
        percent: u8,
    },
    RollBack {
        since: Epoch,
    },
}

impl Goal {
    /// The node that is to get its first tokens.
    pub fn newcomer(&self) -> Option<NodeId> {
        match *self {
            Self::Join(node) | Self::Replace { by: node, .. } => Some(node),
            _ => None,
        }
    }

    /// The node that is to give up its tokens.
    pub fn leaver(&self) -> Option<NodeId> {
        match *self {
            Self::Leave(node) | Self::Remove(node) | Self::Replace { lost: node, .. } => Some(node),
            _ => None,
        }
    }

    pub fn replication_of(&self, name: &str) -> Option<&Replication> {
        match self {
            Self::Replicate { keyspace, replication } if keyspace == name => Some(replication),
            _ => None,
        }
    }
}

impl Move {
    /// The nodes whose duty is not done.
    pub fn awaited(&self) -> impl Iterator<Item = NodeId> {
        self.duties.iter().filter(|&(_, &percent)| percent < 100).map(|(&node, _)| node)
    }

    pub fn awaits(&self, node: NodeId) -> bool {
        self.awaited().any(|awaited| awaited == node)
    }

    /// How much of the data has been copied.
    pub fn percent(&self) -> u8 {
        match self.stage {
            Stage::Preparing | Stage::Announcing => 0,
            Stage::Copying => {
                (self.duties.values().map(|&done| usize::from(done)).sum::<usize>() / self.duties.len()) as u8
            }
            Stage::Switching => 100,
        }
    }
}

impl Side {
    pub fn replication<'a>(&'a self, keyspace: &str, otherwise: &'a Replication) -> &'a Replication {
        self.keyspace.as_ref().filter(|(name, _)| name == keyspace).map_or(otherwise, |(_, replication)| replication)
    }
}

impl Metadata {
    /// The goal under way, and then those that wait.
    pub fn goals(&self) -> impl DoubleEndedIterator<Item = &Goal> {
        self.moving.iter().map(|moving| &moving.goal).chain(&self.waiting)
    }

    /// The members, but for those that only wait to join.
    pub fn in_service(&self) -> Vec<NodeId> {
        let waits = |node: &NodeId| self.waiting.iter().any(|goal| goal.newcomer() == Some(*node));
        self.nodes().into_iter().filter(|node| !waits(node)).collect()
    }

    /// The name of a member, or of a former one that a move is about.
    pub fn name_of(&self, node: NodeId) -> &str {
        let other = self.moving.iter().flat_map(|moving| &moving.other.holders);
        let known = self.members.iter().chain(&self.lost).chain(other).find(|known| known.id == node);
        known.map_or("a former member", |known| &known.name)
    }

    /// The node or keyspace that a goal is about.
    pub fn subject<'a>(&'a self, goal: &'a Goal) -> &'a str {
        match goal {
            Goal::Join(node) | Goal::Leave(node) | Goal::Remove(node) | Goal::Replace { lost: node, .. } => {
                self.name_of(*node)
            }
            Goal::Replicate { keyspace, .. } => keyspace,
        }
    }

    /// As in "decommission n3".
    pub fn describe(&self, goal: &Goal) -> String {
        let verb = match goal {
            Goal::Join(_) => "add",
            Goal::Replace { .. } => "replace",
            Goal::Leave(_) => "decommission",
            Goal::Remove(_) => "remove",
            Goal::Replicate { .. } => "change the replication of",
        };
        format!("{verb} {}", self.subject(goal))
    }

    /// A keyspace's replication once all goals are reached.
    pub fn intended_replication(&self, keyspace: &str) -> Option<&Replication> {
        let present = &self.schema.keyspaces.get(keyspace)?.settings.replication;
        Some(self.goals().rev().find_map(|goal| goal.replication_of(keyspace)).unwrap_or(present))
    }
}
