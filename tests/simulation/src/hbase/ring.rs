//! Tables that are in the order of their keys, through all that works by tokens; and what needs a whole ring.

use std::time::Duration;

use futures::future::{join, join_all};
use gyre_hbase::{Change, Edit, Error, Scan};
use gyre_model::Consistency::{LocalQuorum, One};
use gyre_model::{Token, TokenRange};
use gyre_replica::Disk;
use gyre_ring::message::TableReport;
use tokio::time::sleep;

use super::{TABLE, change, cql, filtered, lines, ring_with_table, scan, service};
use crate::world::{RACK, World, eventually, recovered, simulate};

const ROWS: usize = 60;

/// Returns the results of a full scan.
async fn fill(world: &World) -> Vec<String> {
    let cells: Vec<_> = (0..ROWS).map(|number| (format!("r{number:02}"), format!("v{}", number % 10))).collect();
    let put = cells
        .iter()
        .map(|(row, value)| Change { row: row.as_bytes(), edits: vec![Edit::Put(b"f:a", value.as_bytes())] });
    service(world, 0).mutate(TABLE, put.collect(), Some(1)).await.unwrap();
    sleep(Duration::from_millis(100)).await;
    cells.iter().map(|(row, value)| format!("{row} f:a@1={value}")).collect()
}

/// Of one node's SSTables, after a major compaction.
async fn report(world: &World, node: usize) -> TableReport {
    let (client, metadata) = (world.client(node, One), world.metadata());
    client.run("ADMIN LOCAL COMPACT hbase").await;
    let (_, reports) = client.coordinator.reports(&[world.id(node)], &metadata).await.remove(0);
    reports.unwrap().into_iter().find(|it| it.table == metadata.schema.table("hbase", "t").unwrap().id).unwrap()
}

/// Waits until each node holds exactly the rows whose tokens it is a replica of.
async fn expect_placed(world: &World, nodes: usize) {
    let placement = world.metadata().placement("hbase").unwrap().clone();
    for node in 0..nodes {
        let is_own = |number: &usize| {
            placement.replicas(Token::of(format!("r{number:02}").as_bytes())).contains(&world.id(node))
        };
        let own = (0..ROWS).filter(is_own).count() as u64;
        assert!(own < ROWS as u64 || nodes == 3);
        eventually("a node to hold its own rows", async || report(world, node).await.rows == own).await;
    }
}

#[test]
fn rows_follow_their_tokens_when_nodes_join() {
    simulate(async {
        let mut world = ring_with_table(1, 3).await;
        let mut rows = fill(&world).await;
        for _ in 0..2 {
            let spare = world.add_spare(RACK);
            world.join(spare).await;
            world.settle().await;
        }
        expect_placed(&world, 5).await;
        assert_eq!(lines(&scan(&service(&world, 4), &Scan::default(), 7).await), rows);
        let positive = (0..ROWS).filter(|number| Token::of(format!("r{number:02}").as_bytes()).0 > 0).count();
        assert_eq!(cql(&world, "SELECT row FROM hbase.t WHERE token(row) > 0").await.len(), positive);
        rows.reverse();
        assert_eq!(lines(&scan(&service(&world, 3), &Scan { is_reversed: true, ..Scan::default() }, 7).await), rows);
    });
}

#[test]
fn reconciling_gives_a_replica_its_own_ranges_and_no_others() {
    simulate(async {
        let world = ring_with_table(2, 5).await;
        world.network.deafen([1]);
        fill(&world).await;
        world.network.deafen([]);
        let (metadata, coordinator) = (world.metadata(), world.client(0, One).coordinator);
        let table = metadata.schema.table("hbase", "t").unwrap().id;
        for (range, replicas) in metadata.placement("hbase").unwrap().ranges() {
            assert_eq!(
                coordinator.reconcile(table, range, replicas, replicas, |_| ()).await.unwrap().reached,
                range.end
            );
        }
        expect_placed(&world, 5).await;
    });
}

#[test]
fn repair_does_not_bring_back_what_one_replica_has_compacted_away() {
    simulate(async {
        let world = ring_with_table(10, 3).await;
        let hbase = service(&world, 0);
        cql(&world, "ALTER TABLE hbase.t WITH gc_grace_seconds = 0").await;
        for (row, version) in [("deleted", 1), ("kept", 1), ("kept", 2)] {
            change(&hbase, row, Edit::Put(b"g:a", b""), Some(version)).await;
        }
        change(&hbase, "deleted", Edit::DeleteRow, None).await;
        assert_eq!(report(&world, 0).await.rows, 2);
        let coordinator = world.client(0, One).coordinator;
        eventually("the marker to go", async || {
            cql(&world, "ADMIN REPAIR hbase").await;
            report(&world, 0).await.rows == 1
        })
        .await;
        let (table, nodes) = (world.metadata().schema.table("hbase", "t").unwrap().id, world.metadata().nodes());
        assert_eq!(coordinator.reconcile(table, TokenRange::ALL, &nodes, &nodes, |_| ()).await.unwrap().mended_rows, 0);
        assert_eq!(lines(&scan(&hbase, &Scan::default(), 9).await), ["kept g:a@2="]);
    });
}

#[test]
fn a_lost_file_is_mended_and_a_snapshot_is_restored() {
    for ending in [".rows", ".manifest"] {
        simulate(async {
            let mut world = ring_with_table(3, 5).await;
            let rows = fill(&world).await;
            cql(&world, "ADMIN FLUSH").await;
            cql(&world, "ADMIN SNAPSHOT before").await;
            world.cut_power(1);
            let names = world.disk(1).list().unwrap();
            let name = names.iter().find(|name| name.starts_with("100") && name.ends_with(ending)).unwrap();
            let file = world.disk(1).open(name).unwrap();
            file.write(file.size().unwrap() - 4, b"gone").and_then(|()| file.sync()).unwrap();
            world.start(1);
            assert_eq!(lines(&scan(&service(&world, 1), &Scan::default(), 100).await), rows);
            eventually("the mending", async || recovered("lost range mended") > 0).await;
            expect_placed(&world, 5).await;

            cql(&world, "DROP TABLE hbase.t").await;
            cql(&world, "ADMIN RESTORE SNAPSHOT before hbase.t").await;
            assert_eq!(lines(&scan(&service(&world, 2), &Scan::default(), 100).await), rows);
        });
    }
}

#[test]
fn a_scan_goes_on_when_a_replica_dies() {
    for (is_reversed, victim) in [(false, 1), (true, 1), (false, 2), (true, 3)] {
        simulate(async {
            let mut world = ring_with_table(4, 4).await;
            let (mut rows, hbase) = (fill(&world).await, service(&world, 0));
            let id = hbase.open_scanner(TABLE, &Scan { is_reversed, ..Scan::default() }).unwrap();
            let mut found = hbase.next_rows(id, 10).await.unwrap();
            world.cut_power(victim);
            found.extend(hbase.next_rows(id, 100).await.unwrap());
            if is_reversed {
                rows.reverse();
            }
            assert_eq!(lines(&found), rows);
        });
    }
}

#[test]
fn a_row_wider_than_any_buffer_is_filtered_and_split() {
    simulate(async {
        let world = ring_with_table(5, 3).await;
        let (hbase, value) = (service(&world, 0), vec![b'x'; 100_000]);
        for (row, last) in [("a", b"yes"), ("b", b"not"), ("c", b"yes")] {
            for number in 0..25 {
                world.network.deafen((number == 17 && row == "c").then_some(0));
                change(&hbase, row, Edit::Put(format!("f:{number:02}").as_bytes(), &value), Some(1)).await;
            }
            change(&hbase, row, Edit::Put(b"g:last", last), Some(1)).await;
        }
        for is_reversed in [false, true] {
            let request =
                Scan { batch: 10, is_reversed, ..filtered("SingleColumnValueFilter('g', 'last', =, 'binary:yes')") };
            let found = scan(&hbase, &request, 1).await;
            let (first, second) = if is_reversed { (b'c', b'a') } else { (b'a', b'c') };
            let shape: Vec<_> = found.iter().map(|result| (result.row[0], result.cells().len())).collect();
            assert_eq!(shape, [(first, 10), (first, 10), (first, 6), (second, 10), (second, 10), (second, 6)]);
        }
    });
}

#[test]
fn a_filter_finds_rare_values_in_any_file_and_not_those_that_another_has_replaced() {
    simulate(async {
        let world = ring_with_table(14, 1).await;
        let (hbase, rows) = (service(&world, 0), Vec::from_iter((0..3000).map(|number| format!("{number:04}"))));
        let put = async |step: usize, value: &'static [u8]| {
            let edits = vec![Edit::Put(b"f:a", b"rare"), Edit::Put(b"g:a", value)];
            let changes = rows.iter().step_by(step).map(|row| Change { row: row.as_bytes(), edits: edits.clone() });
            hbase.mutate(TABLE, changes.collect(), Some(1)).await.unwrap();
        };
        for (step, value) in [(1, &b"common"[..]), (700, b"rare"), (1400, b"replaced")] {
            put(step, value).await;
            cql(&world, "ADMIN FLUSH").await;
        }
        change(&hbase, "2999", Edit::Put(b"g:a", b"rare"), Some(2)).await;
        let rare = "SingleColumnValueFilter('g', 'a', =, 'binary:rare', true, true)";
        let in_ranges = format!("MultiRowRangeFilter('', true, '0701', true, '2000', true, '', true) AND {rare}");
        for (filter, is_reversed) in [(rare, false), (rare, true), (&in_ranges, false), (&in_ranges, true)] {
            let found = scan(&hbase, &Scan { is_reversed, ..filtered(filter) }, 2).await;
            let expected = if is_reversed { [b"2999", b"2100", b"0700"] } else { [b"0700", b"2100", b"2999"] };
            assert_eq!(Vec::from_iter(found.iter().map(|result| &result.row[..])), expected);
        }
    });
}

#[test]
fn an_index_on_a_column_serves_a_filter_and_holds_no_other_cells() {
    simulate(async {
        let world = ring_with_table(6, 1).await;
        let (rows, hbase) = (fill(&world).await, service(&world, 0));
        change(&hbase, "other", Edit::Put(b"f:b", b"v3"), None).await;
        cql(&world, "CREATE INDEX ON hbase.t (value) USING 'sai' WITH OPTIONS = {'column': 'f:a'}").await;
        let mut expected: Vec<_> = rows.into_iter().skip(3).step_by(10).collect();
        for is_reversed in [false, true] {
            assert_eq!(report(&world, 0).await.indexes[0].entries, ROWS as u64);
            let filter = filtered("SingleColumnValueFilter('f', 'a', =, 'binaryprefix:v3', true, true)");
            assert_eq!(lines(&scan(&hbase, &Scan { is_reversed, ..filter }, 100).await), expected);
            expected.reverse();
        }
        let usage = report(&world, 0).await.indexes[0].usage;
        assert_eq!((usage.broadcast_queries, usage.candidates), (2, 12));
        assert_eq!(cql(&world, "SELECT row FROM hbase.t WHERE value = 0x7633 ALLOW FILTERING").await.len(), 7);
    });
}

#[test]
fn settings_apply_to_reads_at_once_and_to_files_at_a_major_compaction() {
    simulate(async {
        let world = ring_with_table(7, 1).await;
        let (hbase, now) = (service(&world, 0), world.now().0 / 1000);
        for age_seconds in [1, 100, 2, 300] {
            change(&hbase, "kept", Edit::Put(b"f:a", b""), Some(now - age_seconds * 1000)).await;
        }
        change(&hbase, "deleted", Edit::Put(b"g:a", b""), None).await;
        cql(&world, "ADMIN FLUSH").await;
        change(&hbase, "deleted", Edit::DeleteRow, None).await;
        for (settings, versions) in [("max_versions = 3", 3), ("time_to_live = 50", 2), ("max_versions = 1", 1)] {
            cql(&world, &format!("ALTER TABLE hbase.t WITH families = {{'f': '{settings}'}}")).await;
            assert_eq!(cql(&world, "SELECT version FROM hbase.t").await.len(), versions);
            assert_eq!(report(&world, 0).await.rows, versions as u64 + 1);
        }
        cql(&world, "ALTER TABLE hbase.t WITH gc_grace_seconds = 0").await;
        sleep(Duration::from_secs(2)).await;
        assert_eq!(report(&world, 0).await.rows, 1);

        let described = cql(&world, "DESCRIBE TABLE hbase.t").await.remove(0);
        assert!(described.contains("max_versions = 1, time_to_live = 50"), "{described}");
        for refused in ["ALTER TABLE hbase.t DROP value", "SELECT * FROM hbase.t WHERE row = 0x61 ORDER BY family DESC"]
        {
            let error = world.client(0, LocalQuorum).try_run(refused).await.unwrap_err();
            assert!(error.to_string().contains("A table with families"), "{error}");
        }
    });
}

#[test]
fn counters_appends_and_checks_are_atomic_across_nodes() {
    simulate(async {
        let world = ring_with_table(8, 3).await;
        world.skew_clock(1, 30_000);
        let nodes = [0, 1, 2].map(|node| service(&world, node));
        let turns = || nodes.iter().cycle().take(12);
        let counts = join_all(turns().map(|hbase| hbase.increment(TABLE, b"r", b"g:n", 1))).await;
        let mut counts: Vec<_> = counts.into_iter().map(Result::unwrap).collect();
        counts.sort_unstable();
        assert_eq!(counts, Vec::from_iter(1..=12));
        let appended = join_all(turns().map(|hbase| hbase.append(TABLE, b"r", &[(b"g:log", b"x")]))).await;
        assert_eq!(appended.into_iter().map(|it| it.unwrap().0[0].len()).sum::<usize>(), 12 * 13 / 2);
        let claims =
            turns().map(|hbase| hbase.check_and_put(TABLE, b"r", (b"f:owner", b""), (b"f:owner", Some(b"me"))));
        assert_eq!(join_all(claims).await.into_iter().filter(|won| *won == Ok(true)).count(), 1);
    });
}

#[test]
fn a_deletion_by_a_faster_clock_does_not_hide_the_atomic_changes_that_follow_it() {
    simulate(async {
        let world = ring_with_table(11, 3).await;
        world.skew_clock(1, 5_000_000);
        let (slow, fast) = (service(&world, 0), service(&world, 1));
        for (row, deletion) in [("a", Edit::DeleteRow), ("b", Edit::Delete(b"g")), ("c", Edit::Delete(b"g:n"))] {
            change(&fast, row, deletion, None).await;
            for count in 1..3 {
                assert_eq!(slow.increment(TABLE, row.as_bytes(), b"g:n", 1).await, Ok(count), "{deletion:?}");
            }
        }
    });
}

#[test]
fn no_two_increments_give_one_count_around_a_deletion() {
    simulate(async {
        let world = ring_with_table(12, 3).await;
        let (counting, deleting) = (service(&world, 0), service(&world, 1));
        for delay in 0..20 {
            let row = delay.to_string();
            let count = async || counting.increment(TABLE, row.as_bytes(), b"g:n", 1).await.unwrap();
            count().await;
            let delete = async {
                sleep(Duration::from_millis(delay)).await;
                change(&deleting, &row, Edit::DeleteRow, None).await;
            };
            let (during, ()) = join(count(), delete).await;
            assert_ne!((during, count().await), (1, 1), "after {delay} ms");
        }
    });
}

#[test]
fn a_time_to_live_ends_within_the_second() {
    simulate(async {
        let world = ring_with_table(13, 1).await;
        let hbase = service(&world, 0);
        cql(&world, "ALTER TABLE hbase.t WITH families = {'f': 'time_to_live = 1'}").await;
        for _ in 0..2 {
            change(&hbase, "r", Edit::Put(b"f:a", b""), None).await;
            for (pause_ms, rows) in [(800, 1), (400, 0)] {
                sleep(Duration::from_millis(pause_ms)).await;
                assert_eq!(scan(&hbase, &Scan::default(), 1).await.len(), rows);
            }
        }
    });
}

#[test]
fn scanners_are_limited_and_their_leases_end() {
    simulate(async {
        let world = ring_with_table(9, 1).await;
        let hbase = service(&world, 0);
        let open = || hbase.open_scanner(TABLE, &Scan::default());
        let ids: Vec<_> = (0..4096).map(|_| open().unwrap()).collect();
        assert!(open().unwrap_err().to_string().contains("4096 open scanners"));
        for _ in 0..2 {
            sleep(Duration::from_secs(200)).await;
            assert_eq!(hbase.next_rows(ids[0], 1).await, Ok(Vec::new()));
        }
        assert!(matches!(hbase.next_rows(ids[1], 1).await, Err(Error::IllegalArgument(_))));
        open().unwrap();
    });
}
