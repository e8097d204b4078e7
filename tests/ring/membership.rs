//! Forming a ring, and sharing it out.

use std::collections::BTreeMap;

use crate::harness::{Cql, Ring, eventually};

#[tokio::test]
async fn nodes_started_in_any_order_form_an_even_ring_that_drivers_route_in() {
    let mut ring = Ring::configure(4, |_| {});
    for node in [2, 0, 3] {
        ring.spawn(node);
        eventually("a node to wait for the rest", async || {
            ring.log(node).to_lowercase().contains("waiting").then_some(())
        })
        .await;
    }
    ring.spawn(1);
    ring.ready(0..4).await;

    // An idle node holds under 50 MiB. Unoptimized code is far bigger than a release's, so it gets a flat 15 here.
    #[cfg(target_os = "linux")]
    for node in 0..4 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", ring.pid(node).as_raw_nonzero())).unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        let kib: u64 = resident.trim_end_matches("kB").trim().parse().unwrap();
        assert!(kib < (50 - 15) * 1024, "an idle node holds {kib} KiB besides its code");
    }

    // The shares are worked out from the tokens that a driver sees.
    let client = ring.client(3).await;
    client.keyspace("k", 1).await;
    client.run("CREATE TABLE t (k text PRIMARY KEY)").await;
    let driver = ring.driver().await;
    let state = driver.get_cluster_state();
    let tokens: Vec<_> = state.replica_locator().ring().iter().collect();
    let mut shares = BTreeMap::new();
    for ((previous, _), (token, node)) in tokens.iter().zip(tokens.iter().cycle().skip(1)) {
        let width = token.value().wrapping_sub(previous.value()) as u64;
        *shares.entry(node.host_id).or_insert(0.0) += width as f64 / u64::MAX as f64;
    }
    assert_eq!(shares.len(), 4);
    assert!(shares.values().all(|share| (0.225..=0.275).contains(share)), "{shares:?}");

    // The driver sends each read to a node that then needs no other.
    let mut read = driver.prepare("SELECT k FROM k.t WHERE k = ?").await.unwrap();
    read.set_tracing(true);
    for key in ["aaa", "서울", "a", "b", "c", "d", "é", "a much longer key than sixteen bytes: ÿ"] {
        let result = driver.execute_unpaged(&read, (key,)).await.unwrap();
        let trace = driver.get_tracing_info(&result.tracing_id().unwrap()).await.unwrap();
        assert_eq!(trace.nodes(), [ring.address(ring.owner(&driver, "k", "t", (key,))).ip()], "{key}");
    }
}
