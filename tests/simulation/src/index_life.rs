//! Each kind of index through a truncation, restarts and a schema change that comes late.

use futures::future::join;
use gyre_cql::Error;
use gyre_model::Consistency::{All, One, Quorum};

use crate::world::{RACK, Settings, World, for_seeds};

const KINDS: [&str; 3] = ["legacy_local_table", "sasi", "sai"];
const PACKED: &str = "SELECT count(*) FROM parcel WHERE stage = 'packed'";

/// Every node has 100 packed parcels in an SSTable, and background jobs are slow to start.
async fn with_parcels(seed: u64, nodes: usize) -> World {
    let world = World::with(seed, &vec![RACK; nodes], Settings { longest_job_wait_millis: 50, ..Settings::default() });
    world.create_keyspace(nodes).await;
    let (client, ids) = (world.client(0, All), (0..100).map(|id| id.to_string()).collect::<Vec<_>>().join(", "));
    client.run("CREATE TABLE parcel (id int PRIMARY KEY, stage text)").await;
    client.run(&format!("UPDATE parcel SET stage = 'packed' WHERE id IN ({ids})")).await;
    client.run("ADMIN FLUSH ks").await;
    world
}

fn create_index(kind: &str) -> String {
    format!("CREATE INDEX by_stage ON parcel (stage) USING '{kind}'")
}

#[test]
fn a_truncation_during_the_build_leaves_the_index_usable() {
    for kind in KINDS {
        for_seeds(0..3, async |seed| {
            let world = with_parcels(seed, 2).await;
            let (creator, client) = (world.client(0, All), world.client(1, All));
            join(creator.run(&create_index(kind)), client.run("TRUNCATE parcel")).await;
            client.run("INSERT INTO parcel (id, stage) VALUES (1, 'new')").await;
            assert_eq!(client.run("SELECT id FROM parcel WHERE stage = 'new'").await, ["1"], "{kind}");
            assert_eq!(client.run(PACKED).await, ["0"], "{kind}");
            assert!(client.run(&format!("EXPLAIN {PACKED}")).await[2].contains("by_stage"), "{kind}");
        });
    }
}

#[test]
fn a_built_index_serves_as_soon_as_its_node_is_back() {
    for kind in KINDS {
        for_seeds(0..1, async |seed| {
            let mut world = with_parcels(seed, 3).await;
            world.client(0, All).run(&create_index(kind)).await;
            for node in 0..3 {
                world.restart(node);
                let plan = world.client(node, One).run(&format!("EXPLAIN {PACKED} AND id = 1")).await;
                assert_eq!(plan[1], format!("'nodes', 'n{node}'"));
                assert!(plan[2].contains("by_stage"), "{kind}");
                assert_eq!(world.client(node, Quorum).run(PACKED).await, ["100"], "{kind}");
            }
        });
    }
}

#[test]
fn a_replica_that_does_not_know_the_index_never_causes_part_of_an_answer() {
    for kind in KINDS {
        for_seeds(0..1, async |seed| {
            let world = with_parcels(seed, 4).await;
            // Node 3 still answers node 0, but cannot follow the metadata log.
            for other in [1, 2] {
                world.network.cut(3, other);
                world.network.cut(other, 3);
            }
            let client = world.client(0, All);
            client.run(&create_index(kind)).await;
            assert_eq!(world.client(0, Quorum).run(PACKED).await, ["100"], "{kind}");
            match client.try_run(PACKED).await {
                Ok(rows) => assert_eq!(rows, ["100"], "{kind}"),
                Err(error) => {
                    assert!(matches!(error, Error::ReadTimeout { .. } | Error::ReadFailure { .. }), "{error}")
                }
            }
            world.network.heal();
            world.settle().await;
            assert_eq!(client.run(PACKED).await, ["100"], "{kind}");
        });
    }
}
