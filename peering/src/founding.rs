//! How empty nodes become a ring, or find the one that exists.
//!
//! An empty node keeps asking the others on its list where they stand. The node whose name sorts first writes the
//! [`Charter`] once all are empty and have the same list. Any other adopts the charter from a peer that has it, if the
//! charter names its id. A charter is on disk before anyone hears of it, so after a crash at any point the nodes just
//! ask again. A node that the charter does not name asks a peer to admit it, and then adopts the charter too: the log
//! starts from there.

use std::net::SocketAddr;
use std::time::Duration;

use futures::future::join_all;
use gyre_ring::{Change, Member, Metadata, NodeId};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use crate::Error;
use crate::link::Network;
use crate::membership::Denial;
use crate::service::Question;
use crate::store::{self, Batch, Store};

/// How often a node asks while it has links to all the others, so that the charter is about to be written.
const EAGER_INTERVAL: Duration = Duration::from_millis(25);
const PATIENT_INTERVAL: Duration = Duration::from_millis(500);

/// A ring whose nodes start together is founded without a word about waiting.
const QUIET_TIME: Duration = Duration::from_millis(500);

/// The nodes that a cluster file lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Roster {
    pub(crate) cluster_name: String,
    /// By name.
    nodes: Vec<Member>,
}

/// What a ring is founded with. The first member is its founder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charter {
    pub cluster_name: String,
    pub cluster_id: Uuid,
    pub members: Vec<Member>,
}

/// Where a node stands.
#[derive(Clone, Serialize, Deserialize)]
pub enum Standing {
    Empty(Roster),
    InRing(Charter),
}

enum Step {
    Adopt(Charter),
    /// The peers at these addresses have a ring, with these charters.
    Join(Vec<(SocketAddr, Charter)>),
    Wait(String),
}

/// Returns once the node belongs to a ring.
pub async fn found(roster: &Roster, name: &str, store: &Store, network: &Network) -> Result<Charter, Error> {
    network.connect(roster.addresses());
    let (began, mut reported, mut links) = (Instant::now(), String::new(), network.links().subscribe());
    loop {
        let ask = async |node: &Member| {
            if node.name == name {
                return Some((store.node(), Standing::Empty(roster.clone())));
            }
            let link = network.links().at(node.peer_address())?;
            Some((link.peer().id, link.ask(&Question::Standing).await.ok()?))
        };
        let answers = join_all(roster.nodes.iter().map(ask)).await;
        let all_answered = answers.iter().all(Option::is_some);
        let step = decide(roster, store.node(), answers);
        let is_joining = matches!(step, Step::Join(_));
        let step = match step {
            Step::Join(peers) => {
                let newcomer = Member { id: store.node(), ..roster.node(name).expect("it is listed").clone() };
                apply(newcomer, peers, network).await?
            }
            step => step,
        };
        match step {
            Step::Adopt(charter) => {
                store.commit(Batch::default().put(store::CHARTER, &charter)).await?;
                network.service().adopt(charter.clone());
                tracing::info!("{name} is a member of the ring `{}`", charter.cluster_name);
                return Ok(charter);
            }
            Step::Wait(reason) if reason != reported && began.elapsed() > QUIET_TIME => {
                match is_joining {
                    true => tracing::warn!("{name} cannot join the ring yet: {reason}"),
                    false => tracing::info!("{name} cannot found the ring yet: {reason}"),
                }
                reported = reason;
            }
            _ => {}
        }
        _ = timeout(if all_answered && !is_joining { EAGER_INTERVAL } else { PATIENT_INTERVAL }, links.changed()).await;
    }
}

/// Asks one peer after another to let this node in.
async fn apply(newcomer: Member, peers: Vec<(SocketAddr, Charter)>, network: &Network) -> Result<Step, Error> {
    let mut reason = "waiting for a member of the ring to answer".to_owned();
    for (address, charter) in peers {
        let Some(link) = network.links().at(address) else { continue };
        match link.ask(&Question::Admit(newcomer.clone())).await {
            Ok(Ok(())) => return Ok(Step::Adopt(charter)),
            Ok(Err(Denial::Refused(cause))) => return Err(Error::Denied { name: newcomer.name, cause }),
            Ok(Err(Denial::NotYet(cause))) => reason = cause,
            Err(_) => {}
        }
    }
    Ok(Step::Wait(reason))
}

/// `answers` has an item for each node of the roster.
fn decide(roster: &Roster, own: NodeId, answers: Vec<Option<(NodeId, Standing)>>) -> Step {
    let (mut members, mut silent, mut reasons, mut in_ring) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (node, answer) in roster.nodes.iter().zip(answers) {
        match answer {
            Some((_, Standing::InRing(charter))) if charter.members.iter().any(|member| member.id == own) => {
                return Step::Adopt(charter);
            }
            Some((_, Standing::InRing(charter))) => in_ring.push((node.peer_address(), charter)),
            Some((id, Standing::Empty(theirs))) => match roster.difference(&theirs) {
                Some(difference) => reasons.push(format!(
                    "the cluster file of {} differs: {difference}. Start all nodes with the same file",
                    node.name
                )),
                None => members.push(Member { id, ..node.clone() }),
            },
            None => silent.push(format!("{} ({})", node.name, node.peer_address())),
        }
    }
    if !in_ring.is_empty() {
        return Step::Join(in_ring);
    }
    if !silent.is_empty() {
        reasons.push(format!("waiting for {}", silent.join(", ")));
    }
    if !reasons.is_empty() {
        return Step::Wait(reasons.join("; "));
    }
    if members[0].id != own {
        return Step::Wait(format!("waiting for {} to found it", members[0].name));
    }
    gyre_ring::deal_tokens(&mut members);
    let cluster_id = uuid::Builder::from_random_bytes(rand::random()).into_uuid();
    Step::Adopt(Charter { cluster_name: roster.cluster_name.clone(), cluster_id, members })
}

impl Roster {
    /// The ids and tokens of `nodes` are not used: founding settles them.
    pub fn new(cluster_name: String, mut nodes: Vec<Member>) -> Self {
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        Self { cluster_name, nodes }
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.nodes.iter().map(Member::peer_address)
    }

    pub(crate) fn node(&self, name: &str) -> Option<&Member> {
        self.nodes.iter().find(|node| node.name == name)
    }

    /// The ring's members come from its metadata, so the file may list others, but may not contradict it on this node.
    pub(crate) fn check_against(&self, metadata: &Metadata, name: &str, store: &Store) -> Result<(), Error> {
        // A node that has just been admitted does not find itself there yet.
        let stored = metadata.member(store.node());
        let stored_name = stored.map_or(name, |member| &member.name);
        let difference = if self.cluster_name != metadata.cluster_name {
            Some(format!(
                "the cluster is named `{}` in the file and `{}` there",
                self.cluster_name, metadata.cluster_name
            ))
        } else if name != stored_name {
            Some(format!("the node is named {name} in the file, and the folder is that of {stored_name}"))
        } else {
            stored.and_then(|member| contrast(self.node(name)?, member, "in the file"))
        };
        difference.map_or(Ok(()), |difference| Err(Error::Contradiction { folder: store.folder().into(), difference }))
    }

    fn difference(&self, theirs: &Self) -> Option<String> {
        let extra = theirs.nodes.iter().find(|node| self.node(&node.name).is_none());
        extra.map(|node| format!("{} is listed only there", node.name)).or_else(|| {
            self.nodes.iter().find_map(|ours| match theirs.node(&ours.name) {
                Some(theirs) => contrast(ours, theirs, "here"),
                None => Some(format!("{} is not listed there", ours.name)),
            })
        })
    }
}

/// The first setting in which two descriptions of a node differ.
fn contrast(ours: &Member, theirs: &Member, where_ours_is: &str) -> Option<String> {
    let settings = |node: &Member| {
        [
            ("address", node.address.to_string()),
            ("cql_port", node.cql_port.to_string()),
            ("peer_port", node.peer_port.to_string()),
            ("datacenter", node.datacenter.clone()),
            ("rack", node.rack.clone()),
        ]
    };
    let ((key, here), (_, there)) = settings(ours).into_iter().zip(settings(theirs)).find(|(a, b)| a != b)?;
    Some(format!("the `{key}` of {} is {here} {where_ours_is} and {there} there", ours.name))
}

impl Charter {
    /// The state in which the metadata log starts.
    pub fn metadata(&self) -> Metadata {
        let Self { cluster_name, cluster_id, members } = self.clone();
        Metadata::default().apply(Change::Found { cluster_name, cluster_id, members }).expect("nothing came before")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::listed;

    /// What the first of three nodes waits for, when the second has `theirs` and the third is silent.
    fn reason(edit: impl FnOnce(&mut Vec<Member>)) -> String {
        let ours = Roster::new("test".into(), (1..=3).map(|number| listed(number, 7000)).collect());
        let mut theirs = ours.clone();
        edit(&mut theirs.nodes);
        let empty = |id, roster: &Roster| Some((NodeId(Uuid::from_u128(id)), Standing::Empty(roster.clone())));
        match decide(&ours, NodeId(Uuid::from_u128(1)), vec![empty(1, &ours), empty(2, &theirs), None]) {
            Step::Wait(reason) => reason,
            _ => panic!("the node must wait"),
        }
    }

    #[test]
    fn a_waiting_node_says_for_whom_and_how_the_lists_differ() {
        assert!(reason(|_| {}).starts_with("waiting for n3 ("));
        assert!(reason(|nodes| nodes.truncate(2)).contains("file of n2 differs: n3 is not listed there"));
        assert!(reason(|nodes| nodes.push(listed(4, 7000))).contains("n4 is listed only there"));
        assert!(reason(|nodes| nodes[2].rack = "b".into()).contains("the `rack` of n3 is a here and b there"));
    }
}
