//! `kill -9` in the middle of concurrent writes loses nothing that was acknowledged.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use futures::future::join_all;

use crate::INDEX_CLASSES;
use crate::harness::{Cql, Ring, patiently};

const WRITERS: usize = 32;
const VALUES: i32 = 7;

#[tokio::test]
async fn every_acknowledged_write_survives_in_the_table_and_each_index() {
    // The rows are big and the budget is small, so that flushes run while the node is killed.
    let mut ring = Ring::start_with(1, |cluster| cluster.settings.memtable_mib = 1).await;
    let padding = "x".repeat(2000);
    let client = ring.client(0).await;
    client.keyspace("k", 1).await;
    client
        .run(&format!("CREATE TABLE t (k int PRIMARY KEY, padding text, {} int)", INDEX_CLASSES.join(" int, ")))
        .await;
    for class in INDEX_CLASSES {
        client.run(&format!("CREATE INDEX ON t ({class}) USING '{class}'")).await;
    }

    let (next_key, acknowledged) = (Cell::new(0), RefCell::new(BTreeSet::new()));
    for kill_at in [100, 700, 1500] {
        let client = ring.client(0).await;
        let insert = format!("INSERT INTO k.t (k, padding, {}) VALUES (?, ?, ?, ?, ?)", INDEX_CLASSES.join(", "));
        let insert = client.prepare(&insert).await.unwrap();
        let victim = RefCell::new(Some(&mut ring));
        let write = async |_| loop {
            let key: i32 = next_key.replace(next_key.get() + 1);
            let value = key % VALUES;
            if let Err(error) = client.execute(&insert, (key, &padding, value, value, value)).await {
                return assert!(victim.borrow().is_none(), "a write failed before the kill: {error}");
            }
            acknowledged.borrow_mut().insert(key);
            if let Some(ring) = victim.borrow_mut().take_if(|_| acknowledged.borrow().len() >= kill_at) {
                ring.kill(0);
            }
        };
        patiently("the writers", join_all((0..WRITERS).map(&write))).await;

        ring.restart([0]).await;
        let client = ring.client(0).await;
        let keys = async |condition: &str| -> BTreeSet<i32> {
            client.run(&format!("SELECT k FROM k.t {condition}")).await.iter().map(|key| key.parse().unwrap()).collect()
        };
        let stored = keys("").await;
        assert_eq!(acknowledged.borrow().difference(&stored).collect::<Vec<_>>(), [&0; 0], "these were lost");
        for value in 0..VALUES {
            let expected: BTreeSet<i32> = stored.iter().copied().filter(|key| key % VALUES == value).collect();
            for class in INDEX_CLASSES {
                assert_eq!(keys(&format!("WHERE {class} = {value}")).await, expected, "{class} = {value}");
            }
        }
    }
}
