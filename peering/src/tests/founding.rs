//! Founding a ring, and the nodes that may not take part in one.

use std::pin::pin;

use super::*;
use crate::store::{self, Store};

/// How long a node is watched to see that it does not start.
const A_WHILE: Duration = Duration::from_millis(700);

#[tokio::test]
async fn a_ring_is_founded_only_when_all_its_nodes_are_there() {
    let ring = Ring::new(3);
    let mut early = pin!(join_all([ring.start(2), ring.start(0)]));
    assert!(tokio::time::timeout(A_WHILE, &mut early).await.is_err());
    let (mut nodes, late) = tokio::join!(early, ring.start(1));
    nodes.push(late);
    let metadata = nodes[0].log.current();
    for node in &nodes {
        assert_eq!(
            (node.log.current().cluster_id, &node.log.current().members),
            (metadata.cluster_id, &metadata.members)
        );
        assert!(!metadata.member(node.id).unwrap().tokens.is_empty());
    }
}

#[tokio::test]
async fn nodes_with_different_files_or_keys_found_nothing() {
    let edits: [fn(&mut Options); 3] = [
        |options| options.roster.cluster_name = "other".into(),
        |options| options.trust = crate::Trust::SharedKey(options.folder.with_file_name("other.key")),
        |options| {
            let listed = |name| options.roster.node(name).unwrap().clone();
            options.roster =
                Roster::new("test".into(), vec![Member { rack: "b".into(), ..listed("n1") }, listed("n2")]);
        },
    ];
    let attempt = async |edit: fn(&mut Options)| {
        let ring = Ring::new(2);
        let mut other = ring.options(1);
        edit(&mut other);
        tokio::select! {
            _ = ring.start(0) => panic!("the first node started"),
            _ = Node::start(other) => panic!("the second node started"),
            () = tokio::time::sleep(A_WHILE * 2) => {}
        }
    };
    join_all(edits.map(attempt)).await;
}

#[tokio::test]
async fn founding_goes_on_after_a_crash() {
    // The founder wrote the charter and died; only the second node had heard of it.
    let ring = Ring::new(3);
    let stores = [0, 1, 2].map(|node| Store::open(&ring.options(node).folder).unwrap());
    let members = ring.nodes.iter().zip(&stores).map(|(node, store)| Member { id: store.node(), ..node.clone() });
    let mut members: Vec<_> = members.collect();
    gyre_ring::deal_tokens(&mut members);
    let cluster_id = uuid::Uuid::from_u128(7);
    let charter = crate::founding::Charter { cluster_name: ring.name.clone(), cluster_id, members };
    for (node, store) in stores.into_iter().enumerate() {
        if node < 2 {
            store.commit(store::Batch::default().put(store::CHARTER, &charter)).await.unwrap();
        }
        store.close().await;
    }
    let (_second, third) = tokio::join!(ring.start(1), ring.start(2));
    assert_eq!(third.log.current().cluster_id, cluster_id);
    assert_eq!(log::change_schema(&third).await, Epoch(2));
}

#[tokio::test]
async fn a_wiped_node_is_admitted_with_no_tokens_and_its_old_folder_is_refused() {
    let ring = Ring::new(3);
    let mut nodes = ring.start_all().await;
    nodes.pop().unwrap().stop().await;
    let (folder, aside) = (ring.options(2).folder, ring.folder.path().join("aside"));
    std::fs::rename(&folder, &aside).unwrap();
    let wiped = ring.start(2).await;
    assert_eq!(wiped.log.current().member(wiped.id).unwrap().tokens, []);
    assert_eq!(wiped.log.current().lost[0].name, "n3");
    wiped.stop().await;

    std::fs::remove_dir_all(&folder).unwrap();
    std::fs::rename(&aside, &folder).unwrap();
    let returned = match Node::start(ring.options(2)).await {
        Ok(node) => eventually(node.peering.departure()).await,
        Err(error) => error,
    };
    assert!(returned.to_string().starts_with("n3 has left the ring, or was removed"));
}

#[tokio::test]
async fn a_file_that_contradicts_the_stored_ring_is_refused() {
    let mut ring = Ring::new(1);
    ring.start(0).await.stop().await;
    ring.nodes[0].datacenter = "west".into();
    assert!(ring.refusal(0).await.contains("the `datacenter` of n1 is west in the file and east there"));
    ring.nodes[0].name = "n9".into();
    std::fs::rename(ring.folder.path().join("n1"), ring.options(0).folder).unwrap();
    assert!(ring.refusal(0).await.contains("named n9 in the file, and the folder is that of n1"));
    ring.name = "other".into();
    assert!(ring.refusal(0).await.contains("the cluster is named `other` in the file and `test` there"));
}

#[tokio::test]
async fn a_taken_port_is_refused_before_anything_is_written() {
    let ring = Ring::new(1);
    let _holder = UdpSocket::bind(ring.nodes[0].peer_address()).unwrap();
    assert!(ring.refusal(0).await.contains("Stop the process that holds it"));
    assert_eq!(ring.folder.path().read_dir().unwrap().count(), 0);
}
