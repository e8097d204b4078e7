//! Damaged files and full disks.

mod snapshots;

use std::time::Duration;

use gyre_model::Consistency::{All, One, Quorum};
use gyre_model::{Seconds, TokenRange};
use gyre_replica::{Disk, MemoryDisk};
use gyre_ring::message::{Admin, PAXOS_TABLE, Repair, Request, Verb};
use tokio::time::sleep;

use crate::world::{Client, Lines, World, eventually, for_seeds, recovered, simulate};

const ROWS: usize = 120;

/// A ring with table `t`, which has an index and many small blocks.
async fn filled(seed: u64, nodes: usize, replicas: usize) -> (World, Lines) {
    let world = World::new(seed, nodes);
    world.create_keyspace(replicas).await;
    let client = world.client(0, All);
    let compression = "{'class': 'LZ4Compressor', 'chunk_length_in_kb': 1}";
    client.run(&format!("CREATE TABLE t (k int PRIMARY KEY, v int, pad text) WITH compression = {compression}")).await;
    client.run("CREATE INDEX ON t (v) USING 'sai'").await;
    for k in 0..ROWS {
        client.run(&format!("INSERT INTO t (k, v, pad) VALUES ({k}, {}, '{k:0100}')", k % 3)).await;
    }
    client.run("ADMIN FLUSH").await;
    let rows = client.run("SELECT * FROM t").await;
    (world, rows)
}

fn files(disk: &MemoryDisk, ending: &str) -> Vec<String> {
    disk.list().unwrap().into_iter().filter(|name| name.starts_with("100") && name.ends_with(ending)).collect()
}

/// `at` picks a byte, given the size.
fn flip(disk: &MemoryDisk, name: &str, at: impl Fn(u64) -> u64) {
    let (file, mut byte) = (disk.open(name).unwrap(), [0]);
    let offset = at(file.size().unwrap());
    file.read(offset, &mut byte).unwrap();
    file.write(offset, &[!byte[0]]).and_then(|()| file.sync()).unwrap();
}

async fn refusal(client: &Client, statement: &str) -> String {
    client.try_run(statement).await.expect_err(statement).to_string()
}

async fn damage(world: &World, node: usize) -> Vec<String> {
    let client = world.client(node, One);
    let (_, report) = client.coordinator.reports(&[world.id(node)], &world.metadata()).await.remove(0);
    report.unwrap().into_iter().flat_map(|table| table.damage).collect()
}

/// Each table of each snapshot: the snapshot's name, and whether it is complete.
async fn snapshots(client: &Client) -> Vec<(String, bool)> {
    let listed = client.coordinator.snapshots(&client.coordinator.begin(One, false)).await;
    listed.into_iter().map(|it| (it.name, it.complete)).collect()
}

#[test]
fn damage_is_never_served_and_is_mended_whoever_finds_it() {
    for_seeds(0..7, async |seed| {
        let (mut world, rows) = filled(seed, 3, 3).await;
        world.cut_power(0);
        let (disk, name) = (world.disk(0), &files(world.disk(0), ".rows").remove(0));
        match seed % 7 {
            0..=3 => flip(disk, name, |size| size / 3),
            4 => flip(disk, name, |size| size - 1),
            5 => disk.remove(name).unwrap(),
            _ => flip(disk, &files(disk, ".manifest")[0], |size| size / 2),
        }
        world.start(0);
        let client = world.client(0, One);
        match seed % 7 {
            1 => assert!(refusal(&client, "ADMIN LOCAL COMPACT ks").await.contains(name.as_str())),
            2 => _ = client.run("ADMIN LOCAL REBUILD INDEX t t_v_idx").await,
            3 => {
                let (table, nodes) = (world.metadata().schema.table("ks", "t").unwrap().id, world.metadata().nodes());
                let all = TokenRange::ALL;
                assert!(client.coordinator.reconcile(table, all, &nodes, &nodes, |_| ()).await.is_err());
            }
            _ => {
                for k in 0..ROWS {
                    assert_eq!(client.run(&format!("SELECT v FROM t WHERE k = {k}")).await, [(k % 3).to_string()]);
                }
            }
        }
        eventually("the mending", async || recovered("lost range mended") > 0 && damage(&world, 0).await.is_empty())
            .await;
        [1, 2].into_iter().for_each(|node| world.cut_power(node));
        world.restart(0);
        assert_eq!(world.client(0, One).run("SELECT * FROM t").await, rows);
        assert_eq!(world.client(0, One).run("SELECT k FROM t WHERE v = 1").await.len(), ROWS / 3);
    });
}

#[test]
fn lost_keys_are_refused_until_enough_replicas_have_given_them_back() {
    simulate(async {
        let (mut world, _) = filled(1, 3, 3).await;
        world.cut_power(1);
        world.client(0, Quorum).run("UPDATE t SET v = 77 WHERE k = 1").await;
        world.client(0, One).run("ADMIN LOCAL FLUSH").await;
        [0, 2].into_iter().for_each(|node| world.cut_power(node));
        world.disk(0).remove(files(world.disk(0), ".rows").last().unwrap()).unwrap();
        world.disk(0).sync_folder().unwrap();
        [0, 1].into_iter().for_each(|node| world.start(node));
        sleep(Duration::from_secs(20)).await;
        world.restart(0);
        assert!(refusal(&world.client(0, Quorum), "SELECT v FROM t WHERE k = 1").await.contains("is missing"));
        world.start(2);
        eventually("the mending", async || damage(&world, 0).await.is_empty()).await;
        [1, 2].into_iter().for_each(|node| world.cut_power(node));
        assert_eq!(world.client(0, One).run("SELECT v FROM t WHERE k = 1").await, ["77"]);
    });
}

#[test]
fn a_row_does_not_come_back_with_the_loss_of_a_tombstone_that_the_others_have_forgotten() {
    simulate(async {
        let (mut world, _) = filled(2, 2, 2).await;
        let client = world.client(1, All);
        client.run("ALTER TABLE t WITH gc_grace_seconds = 1").await;
        // Its other rows make the file span many tokens.
        client.run("DELETE FROM t WHERE k IN (1, 2, 3, 4, 5, 6)").await;
        client.run("ADMIN FLUSH").await;
        sleep(Duration::from_secs(5)).await;
        // The replicas agree, so a repair would only tell them that they may forget.
        let (table, epoch) = (world.metadata().schema.table("ks", "t").unwrap().id, world.metadata().epoch);
        for repair in [Repair::Begin { table, ticket: 1 }, Repair::End { table, ticket: 1, limit: Seconds::MAX }] {
            let request = Request { epoch, traced: false, verb: Verb::Repair(repair) };
            client.coordinator.services().transport.call(world.id(1), request).await.unwrap().outcome.unwrap();
        }
        client.run("ADMIN LOCAL COMPACT").await;
        let (_, reports) = client.coordinator.reports(&[world.id(1)], &world.metadata()).await.remove(0);
        assert!(reports.unwrap().iter().any(|it| it.table == table && it.rows == ROWS as u64 - 6), "none is left");
        let rows = world.client(1, One).run("SELECT * FROM t").await;
        world.cut_power(0);
        let held = files(world.disk(0), ".rows");
        assert_eq!(held.len(), 2);
        world.disk(0).remove(&held[1]).unwrap();
        world.start(0);
        eventually("the mending", async || damage(&world, 0).await.is_empty()).await;
        world.cut_power(1);
        assert_eq!(world.client(0, One).run("SELECT * FROM t").await, rows);
    });
}

#[test]
fn an_acceptor_that_has_lost_its_state_takes_no_part_until_it_is_mended() {
    simulate(async {
        let (mut world, _) = filled(10, 3, 3).await;
        world.cut_power(2);
        world.client(0, Quorum).run("UPDATE t SET v = 7 WHERE k = 1 IF v = 1").await;
        let flush = Admin::Flush(vec![PAXOS_TABLE]);
        world.client(0, One).coordinator.ask_all(&[world.id(0)], flush, world.metadata().epoch).await[0]
            .1
            .as_ref()
            .unwrap();
        world.cut_power(0);
        let is_state = |name: &String| name.starts_with(&format!("{}-", PAXOS_TABLE.0));
        world.disk(0).remove(&world.disk(0).list().unwrap().into_iter().find(is_state).unwrap()).unwrap();
        world.start(0);
        let (client, update) = (world.client(0, Quorum), "UPDATE t SET v = 8 WHERE k = 1 IF v = 7");
        assert!(refusal(&client, update).await.contains("system.paxos"));
        world.start(2);
        eventually("the mending", async || damage(&world, 0).await.is_empty()).await;
        world.cut_power(1);
        assert_eq!(client.run(update).await, ["true"]);
    });
}

#[test]
fn with_no_other_replica_the_rest_is_served_until_the_loss_is_accepted() {
    simulate(async {
        let (mut world, _) = filled(3, 1, 1).await;
        let name = files(world.disk(0), ".rows").remove(0);
        flip(world.disk(0), &name, |size| size / 3);
        world.restart(0);
        assert!(refusal(&world.client(0, One), "SELECT * FROM t").await.contains(&name));
        sleep(Duration::from_secs(30)).await;
        world.restart(0);
        let (client, mut refused) = (world.client(0, One), 0);
        for k in 0..ROWS {
            match client.try_run(&format!("SELECT v FROM t WHERE k = {k}")).await.map_err(|it| it.to_string()) {
                Ok(rows) => assert_eq!(rows, [(k % 3).to_string()]),
                Err(error) if error.contains(&name) && error.contains("ADMIN ACCEPT LOSS ks.t") => refused += 1,
                Err(error) => panic!("{error}"),
            }
        }
        assert!((3..ROWS / 2).contains(&refused), "{refused}");
        assert!(refusal(&client, "SELECT k FROM t WHERE v = 1").await.contains(&name));
        assert!(refusal(&client, "ADMIN SNAPSHOT damaged").await.contains("lacks some tokens of ks.t"));
        assert_eq!(snapshots(&client).await, [("damaged".into(), false)]);
        client.run("ADMIN RESTORE PARTIAL SNAPSHOT damaged AS ks.rest").await;
        assert_eq!(client.run("SELECT k FROM rest").await.len(), ROWS - refused);

        client.run("ADMIN ACCEPT LOSS ks.t").await;
        // The partitions on either side of the hole were only in doubt.
        assert_eq!(client.run("SELECT k FROM t").await.len(), ROWS - refused + 2);
        assert!(!files(world.disk(0), ".rows").contains(&name));
    });
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_is_freed_by_dropping() {
    simulate(async {
        let (mut world, rows) = filled(4, 1, 1).await;
        let client = world.client(0, One);
        client.run("CREATE TABLE junk (k int PRIMARY KEY, pad text)").await;
        let capacity = Some(world.disk(0).used_bytes() + (256 << 10));
        world.disk(0).set_capacity(capacity);
        let insert = |table: &str, k: usize| format!("INSERT INTO {table} (k, pad) VALUES ({k}, '{k:09000}')");
        let mut written = 0;
        while client.try_run(&insert("junk", written)).await.is_ok() {
            written += 1;
        }
        world.cut_power(0);
        world.disk(0).set_capacity(capacity);
        world.start(0);
        let client = world.client(0, One);
        assert!(refusal(&client, &insert("t", ROWS)).await.contains("the disk is full"));
        assert_eq!(client.run("SELECT * FROM t").await, rows);
        assert_eq!(client.run("SELECT k FROM junk").await.len(), written);

        let changes = world.disk(0).changes();
        sleep(Duration::from_secs(60)).await;
        assert!(world.disk(0).changes() - changes < 1000, "it spins");
        client.run("DROP TABLE junk").await;
        eventually("room", async || client.try_run(&insert("t", ROWS)).await.is_ok()).await;
    });
}

#[test]
fn a_quorum_goes_on_without_a_full_replica_which_catches_up_when_it_has_room() {
    simulate(async {
        let (mut world, _) = filled(11, 3, 3).await;
        world.disk(0).set_capacity(Some(0));
        let (client, pad) = (world.client(0, Quorum), "x".repeat(9000));
        let insert = |k: usize| format!("INSERT INTO t (k, v, pad) VALUES ({k}, 7, '{pad}')");
        for k in 0..40 {
            client.run(&insert(k)).await;
        }
        assert!(refusal(&world.client(0, All), &insert(0)).await.contains("the disk is full"));
        assert_eq!(client.run("SELECT v FROM t WHERE k = 39").await, ["7"]);
        assert_eq!(client.run("SELECT k FROM t WHERE v = 7").await.len(), 40);

        world.disk(0).set_capacity(None);
        sleep(Duration::from_secs(90)).await;
        [1, 2].into_iter().for_each(|node| world.cut_power(node));
        assert_eq!(world.client(0, One).run("SELECT k FROM t WHERE v = 7").await.len(), 40);
    });
}

#[test]
fn a_replica_that_cannot_be_mended_keeps_no_others_from_being_repaired() {
    simulate(async {
        let (mut world, _) = filled(12, 3, 3).await;
        world.network.deafen([0, 2]);
        world.client(1, All).run("UPDATE t SET v = 77 WHERE k = 1").await;
        world.network.deafen([]);
        world.cut_power(0);
        world.disk(0).remove(&files(world.disk(0), ".rows")[0]).unwrap();
        world.disk(0).set_capacity(Some(0));
        world.start(0);
        sleep(Duration::from_secs(60)).await;
        assert_eq!(world.client(2, One).run("SELECT v FROM t WHERE k = 1").await, ["77"]);
        let problem = refusal(&world.client(1, One), "ADMIN REPAIR").await;
        assert!(problem.contains("The repair is incomplete. Node n0"), "{problem}");
    });
}
