//! What nodes say to each other about the metadata log: both the asking and the answering end.

use std::sync::Arc;
use std::time::Duration;

use gyre_model::codec;
use gyre_ring::{NodeId, Unreachable};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendError, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{LogIdOf, SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2, ReadPolicy};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use uuid::Uuid;

use super::machine::{Outcome, Proposal};
use super::{Applied, Log, Raft, Types};
use crate::link::Links;
use crate::service::Question;

/// A message waits this long for a peer that is down, so that one that is starting is not missed.
const LINK_WAIT: Duration = Duration::from_secs(1);

/// Ends the wait for a peer whose link lives while its log is stuck.
const ANSWER_WAIT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub enum Rpc {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, Applied),
    TransferLeader(TransferLeaderRequest<Types>),
    Petition(Petition),
}

/// What only the leader can grant.
#[derive(Clone, Serialize, Deserialize)]
pub enum Petition {
    Propose(Proposal),
    /// Asks how far the log is agreed, which the leader first confirms with a majority.
    Barrier,
}

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    /// The entry that the petitioner must apply before it goes on.
    pub index: u64,
    pub outcome: Option<Outcome>,
}

type Appended = Result<Option<LogIdOf<Types>>, StreamAppendError<Types>>;

impl Log {
    pub async fn answer(&self, cluster_id: Uuid, rpc: Rpc) -> Option<Vec<u8>> {
        let raft = self.raft.get().filter(|_| cluster_id == self.peers.cluster_id)?;
        Some(match rpc {
            Rpc::Append(request) => {
                let appended: Appended = raft.append_entries(request).await.ok()?.map_err(Into::into);
                codec::encode(&appended)
            }
            Rpc::PreVote(request) => codec::encode(&raft.pre_vote(request).await.ok()?),
            Rpc::Vote(request) => codec::encode(&raft.vote(request).await.ok()?),
            Rpc::Snapshot(vote, applied) => {
                codec::encode(&raft.install_full_snapshot(vote, applied.into_snapshot()).await.ok()?)
            }
            Rpc::TransferLeader(request) => codec::encode(&raft.handle_transfer_leader(request).await.ok()?),
            Rpc::Petition(petition) => codec::encode(&grant(raft, petition).await?),
        })
    }
}

/// `None` if this node turns out not to lead.
pub async fn grant(raft: &Raft, petition: Petition) -> Option<Verdict> {
    match petition {
        Petition::Propose(proposal) => {
            let written = raft.client_write(proposal).await.ok()?;
            Some(Verdict { index: written.log_id.index, outcome: written.data })
        }
        Petition::Barrier => {
            let agreed = raft.ensure_linearizable(ReadPolicy::ReadIndex).await.ok()?;
            Some(Verdict { index: agreed.index(), outcome: None })
        }
    }
}

#[derive(Clone)]
pub struct Peers {
    pub cluster_id: Uuid,
    pub links: Arc<Links>,
}

impl Peers {
    pub async fn ask<A: DeserializeOwned>(&self, peer: NodeId, rpc: Rpc) -> Result<A, Unreachable> {
        let link = timeout(LINK_WAIT, self.links.wait_for(peer)).await.map_err(|_| Unreachable)?;
        let question = Question::Log { cluster_id: self.cluster_id, rpc: Box::new(rpc) };
        timeout(ANSWER_WAIT, link.ask(&question)).await.map_err(|_| Unreachable)?
    }
}

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, id: NodeId, (): &()) -> Peer {
        Peer { peers: self.clone(), id }
    }
}

pub struct Peer {
    peers: Peers,
    id: NodeId,
}

type Answered<T> = Result<T, RPCError<Types>>;

impl Peer {
    async fn ask<A: DeserializeOwned>(&self, rpc: Rpc) -> Result<A, openraft::errors::Unreachable<Types>> {
        self.peers.ask(self.id, rpc).await.map_err(|cause| openraft::errors::Unreachable::new(&cause))
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Applied;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answered<AppendResult<Types>> {
        Ok(self.ask::<Appended>(Rpc::Append(request)).await?.map_err(Into::into))
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        Ok(self.ask(Rpc::PreVote(request)).await?)
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Answered<VoteResponse<Types>> {
        Ok(self.ask(Rpc::Vote(request)).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answered<TransferLeaderResponse<Types>> {
        Ok(self.ask(Rpc::TransferLeader(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Applied>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            response = self.ask(Rpc::Snapshot(vote, snapshot.snapshot)) => Ok(response?),
            closed = cancel => Err(closed.into()),
        }
    }
}
