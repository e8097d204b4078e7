//! Letting a node into a ring that exists, and finding out that this one is no longer in it.
//!
//! The log is not sent to a former member, so each node keeps asking its peers how they regard it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use gyre_ring::{Change, Member, MetadataLog, NodeId, Step};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use uuid::Uuid;

use crate::link::Links;
use crate::log::Log;
use crate::service::Question;

const INQUIRY_INTERVAL: Duration = Duration::from_secs(2);
const ANSWER_WAIT: Duration = Duration::from_millis(500);

/// Why an empty node is not let in.
#[derive(Serialize, Deserialize)]
pub enum Denial {
    NotYet(String),
    Refused(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Regard {
    Fellow,
    Departed,
    OtherRing,
}

/// Answers an empty node that asks to be let in.
pub async fn admit(log: &Log, newcomer: Member) -> Result<(), Denial> {
    let not_yet = |cause: &dyn ToString| Denial::NotYet(cause.to_string());
    log.catch_up().await.map_err(|cause| not_yet(&cause))?;
    let metadata = log.current();
    match metadata.named(&newcomer.name) {
        Some(namesake) if namesake.id == newcomer.id => return Ok(()),
        Some(namesake) if namesake.id == log.own() || log.links().contains(namesake.id) => {
            let (name, address) = (&namesake.name, namesake.peer_address());
            return Err(not_yet(&format!(
                "{name} seems to be running at {address}, and is replaced only once it is down"
            )));
        }
        _ => {}
    }
    let step = Step::Admit(newcomer);
    metadata.check(&step).map_err(|objection| Denial::Refused(objection.to_string()))?;
    log.propose(Change::Ring(step)).await.map(drop).map_err(|cause| not_yet(&cause))
}

pub fn regard(log: &Log, cluster_id: Uuid, node: NodeId) -> Regard {
    match log.current() {
        metadata if metadata.cluster_id != cluster_id => Regard::OtherRing,
        metadata if metadata.departed.contains(&node) => Regard::Departed,
        _ => Regard::Fellow,
    }
}

/// The ring's view of this node, by the peers that are up. It takes one to know that it has departed.
pub async fn inquire(log: &Log) -> Regard {
    let (cluster_id, node, links) = (log.current().cluster_id, log.own(), log.links());
    let ask = async |links: &Arc<Links>, peer| {
        timeout(ANSWER_WAIT, links.get(peer)?.ask(&Question::Regard { cluster_id, node })).await.ok()?.ok()
    };
    let peers = links.subscribe().borrow().clone();
    let answers: Vec<Option<Regard>> = join_all(peers.into_iter().map(|peer| ask(links, peer))).await;
    let count = |regard| answers.iter().filter(|&&answer| answer == Some(regard)).count();
    if count(Regard::Departed) > 0 || regard(log, cluster_id, node) == Regard::Departed {
        Regard::Departed
    } else if count(Regard::OtherRing) > count(Regard::Fellow) {
        Regard::OtherRing
    } else {
        Regard::Fellow
    }
}

/// Returns once this node is a former member.
pub async fn departure(log: &Log) {
    let mut peers = log.links().subscribe();
    while inquire(log).await != Regard::Departed {
        tokio::select! {
            _ = timeout(INQUIRY_INTERVAL, peers.changed()) => {}
            () = log.until(|metadata| metadata.departed.contains(&log.own())) => {}
        }
    }
}
