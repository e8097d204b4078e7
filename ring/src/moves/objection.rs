//! Why a change of the ring is refused.

use std::net::SocketAddr;

use gyre_model::schema::Replication;

use super::{Goal, Step};
use crate::{Member, Metadata, NodeId};

/// Each message names the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("the node is not a member of the ring")]
    NotAMember,
    #[error("{0} is the last node of the ring: add another first")]
    LastNode(String),
    #[error(
        "{node} holds the only copy of part of keyspace {keyspace}. Start it with the data folder that it had or, to \
         give that data up, run `gyre admin remove {node} --force`"
    )]
    OnlyCopy { node: String, keyspace: String },
    #[error(
        "keyspace {keyspace} keeps {factor} replicas in {place}, and without {node} the number of nodes there would \
         be {left}. Add or replace a node first, or lower the factor with ALTER KEYSPACE"
    )]
    TooFewNodes { node: String, keyspace: String, place: String, factor: u32, left: usize },
    #[error("{holder} has the address {address}: use another, or take the name {holder} to replace that node")]
    AddressTaken { holder: String, address: SocketAddr },
    #[error("{node} is in datacenter {datacenter}, so its replacement must be too: change that, or use another name")]
    OtherDatacenter { node: String, datacenter: String },
    #[error("this node has left the ring: delete its data folder to have it join as a new one")]
    Departed,
}

impl Metadata {
    /// Whether the ring, as it is now, allows what an operator asks for.
    pub fn check(&self, step: &Step) -> Result<(), Objection> {
        let member = |node| self.member(node).ok_or(Objection::NotAMember);
        match *step {
            Step::Admit(ref newcomer) => self.check_newcomer(newcomer),
            Step::Decommission(node) => self.check_enough_stay(member(node)?, false),
            Step::Remove { node, force: false } => {
                self.check_copies_exist(member(node)?).and(self.check_enough_stay(member(node)?, true))
            }
            Step::Remove { node, force: true } => self.check_not_last(member(node)?),
            _ => Ok(()),
        }
    }

    fn check_newcomer(&self, newcomer: &Member) -> Result<(), Objection> {
        if self.departed.contains(&newcomer.id) {
            return Err(Objection::Departed);
        }
        for other in self.members.iter().filter(|member| member.name != newcomer.name) {
            if let Some(address) = [Member::peer_address, Member::cql_address]
                .into_iter()
                .find_map(|address| Some(address(other)).filter(|taken| *taken == address(newcomer)))
            {
                return Err(Objection::AddressTaken { holder: other.name.clone(), address });
            }
        }
        match self.named(&newcomer.name).filter(|old| old.id != newcomer.id && old.is_owner()) {
            Some(old) if old.datacenter != newcomer.datacenter => {
                Err(Objection::OtherDatacenter { node: old.name.clone(), datacenter: old.datacenter.clone() })
            }
            Some(old) => self.check_copies_exist(old),
            None => Ok(()),
        }
    }

    fn check_copies_exist(&self, lost: &Member) -> Result<(), Objection> {
        for keyspace in self.schema.keyspaces.values().filter(|keyspace| !keyspace.tables.is_empty()) {
            let placement = self.place(&self.holders(), &keyspace.settings.replication);
            if placement.ranges().any(|(_, replicas)| replicas == [lost.id]) {
                return Err(Objection::OnlyCopy { node: lost.name.clone(), keyspace: keyspace.name.clone() });
            }
        }
        Ok(())
    }

    fn check_not_last(&self, leaver: &Member) -> Result<(), Objection> {
        self.staying(leaver.id)
            .find(|node| node.is_owner())
            .map(drop)
            .ok_or_else(|| Objection::LastNode(leaver.name.clone()))
    }

    /// A join waits for a dead node, so the removal of one counts on the nodes that wait to join.
    fn check_enough_stay(&self, leaver: &Member, is_dead: bool) -> Result<(), Objection> {
        self.check_not_last(leaver)?;
        let replaces = self.goals().any(|goal| matches!(goal, Goal::Replace { by, .. } if *by == leaver.id));
        for keyspace in self.schema.keyspaces.keys().filter(|_| leaver.is_owner() || replaces) {
            let (datacenter, factor) = match self.intended_replication(keyspace) {
                Some(Replication::Simple { factor }) => (None, *factor),
                Some(Replication::NetworkTopology(factors)) => {
                    (Some(&leaver.datacenter), factors.get(&leaver.datacenter).copied().unwrap_or(0))
                }
                _ => continue,
            };
            let left = self
                .staying(leaver.id)
                .filter(|node| is_dead || node.is_owner())
                .filter(|node| datacenter.is_none_or(|it| *it == node.datacenter))
                .count();
            if left < factor as usize {
                let place = datacenter.map_or("the ring", String::as_str).to_owned();
                let (node, keyspace) = (leaver.name.clone(), keyspace.clone());
                return Err(Objection::TooFewNodes { node, keyspace, place, factor, left });
            }
        }
        Ok(())
    }

    /// The members, apart from `leaver` and those that are to leave already.
    fn staying(&self, leaver: NodeId) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(move |node| node.id != leaver && self.goals().all(|goal| goal.leaver() != Some(node.id)))
    }
}
