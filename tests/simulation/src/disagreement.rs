//! Two replicas that disagree, read at ALL with no repair. Each case runs with no index and with each kind, from
//! memtables and from SSTables, through both nodes and at several page sizes.

use gyre_model::Consistency::{All, One};

use crate::world::{Client, World, simulate};

const TABLES: [&str; 3] = [
    "parcel (id int PRIMARY KEY, stage text)",
    "flat (id int PRIMARY KEY, town text, rooms int, storey int)",
    "berth (pier int, slot int, harbour text STATIC, boat text, PRIMARY KEY (pier, slot))",
];

/// A write that starts with `A:` or `B:` reaches only that replica. `answers` pairs a query with its rows.
fn case(indexed: &[&str], writes: &[impl AsRef<str>], answers: &[(&str, &[&str])]) {
    for class in [None, Some("legacy_local_table"), Some("sasi"), Some("sai")] {
        simulate(async {
            let world = diverged(
                class
                    .map(|class| indexed.iter().map(move |target| format!("{target} USING '{class}'")))
                    .into_iter()
                    .flatten(),
                writes,
            )
            .await;
            for _flushed in [false, true] {
                for (query, rows) in answers {
                    expect(&world, &format!("{query} ALLOW FILTERING"), rows, class).await;
                }
                world.client(0, All).run("ADMIN FLUSH").await;
            }
        });
    }
}

async fn diverged(indexes: impl IntoIterator<Item = String>, writes: &[impl AsRef<str>]) -> World {
    let world = World::unattended(1, 2);
    world.create_keyspace(2).await;
    let client = world.client(0, All);
    for table in TABLES {
        client.run(&format!("CREATE TABLE {table} WITH read_repair = 'NONE'")).await;
    }
    for index in indexes {
        client.run(&format!("CREATE INDEX ON {index}")).await;
    }
    for write in writes.iter().map(AsRef::as_ref) {
        world.network.deafen(
            [("B:", 0), ("A:", 1)].into_iter().filter(|(only, _)| write.starts_with(only)).map(|(_, deaf)| deaf),
        );
        client.run(write.trim_start_matches("A:").trim_start_matches("B:")).await;
    }
    world.network.deafen([]);
    world
}

async fn expect(world: &World, query: &str, rows: &[&str], class: Option<&str>) {
    let clients = [0, 1].map(|node| world.client(node, All));
    for (page_size, first) in [(1, 0), (2, 1), (3, 0), (5000, 1)] {
        let found = Client::paged(&clients[first..], query, page_size).await.unwrap();
        assert_eq!(found, rows, "{query}, in pages of {page_size}, with {class:?}");
    }
}

fn batch(only: &str, statements: impl Iterator<Item = String>) -> String {
    format!("{only}BEGIN UNLOGGED BATCH {} APPLY BATCH", statements.collect::<Vec<_>>().join("; "))
}

#[test]
fn a_stale_replica_does_not_return_its_old_match() {
    case(
        &["parcel (stage)"],
        &["INSERT INTO parcel (id, stage) VALUES (7, 'packed')", "A:UPDATE parcel SET stage = 'sent' WHERE id = 7"],
        &[
            ("SELECT id FROM parcel WHERE stage = 'packed'", &[]),
            ("SELECT id FROM parcel WHERE stage LIKE 'pa%'", &[]),
            ("SELECT id FROM parcel WHERE stage = 'sent'", &["7"]),
        ],
    );
}

#[test]
fn a_row_split_over_replicas_matches_as_a_whole() {
    let writes = [
        "INSERT INTO flat (id, town) VALUES (4, 'Oslo')",
        "A:UPDATE flat SET rooms = 3 WHERE id = 4",
        "B:UPDATE flat SET storey = 9 WHERE id = 4",
    ];
    let answers: [(_, &[_]); 2] = [
        ("SELECT id FROM flat WHERE rooms = 3 AND storey = 9", &["4"]),
        ("SELECT id FROM flat WHERE town = 'Oslo' AND rooms = 3 AND storey = 9", &["4"]),
    ];
    case(&["flat (rooms)", "flat (storey)"], &writes, &answers);
    case(&["flat (town)"], &writes, &answers);
}

#[test]
fn a_deleted_cell_stays_deleted_in_a_filtered_row() {
    case(
        &["flat (rooms)"],
        &["INSERT INTO flat (id, rooms, town) VALUES (8, 3, 'Oslo')", "A:DELETE town FROM flat WHERE id = 8"],
        &[
            ("SELECT id, town FROM flat WHERE rooms = 3", &["8, null"]),
            ("SELECT id FROM flat WHERE town IS NULL", &["8"]),
        ],
    );
}

#[test]
fn a_filter_on_a_key_column_does_not_return_a_deleted_row() {
    case(
        &["berth (slot)"],
        &["INSERT INTO berth (pier, slot) VALUES (1, 5)", "A:DELETE FROM berth WHERE pier = 1 AND slot = 5"],
        &[("SELECT pier FROM berth WHERE slot = 5", &[])],
    );
}

#[test]
fn a_static_match_brings_in_the_rows_of_every_replica() {
    case(
        &["berth (harbour)"],
        &[
            "B:INSERT INTO berth (pier, slot) VALUES (3, 20)",
            "A:DELETE FROM berth WHERE pier = 3",
            "A:INSERT INTO berth (pier, slot) VALUES (3, 40)",
            "B:INSERT INTO berth (pier, slot) VALUES (3, 30)",
            "A:INSERT INTO berth (pier, slot, harbour) VALUES (3, 10, 'west')",
        ],
        &[
            ("SELECT slot FROM berth WHERE harbour = 'west'", &["10", "30", "40"]),
            ("SELECT slot FROM berth WHERE pier = 3 AND harbour = 'west' ORDER BY slot DESC", &["40", "30", "10"]),
            ("SELECT slot FROM berth WHERE harbour = 'west' AND slot = 30", &["30"]),
        ],
    );
}

#[test]
fn a_range_tombstone_holds_across_pages() {
    let rows =
        batch("", (1..=9).map(|slot| format!("INSERT INTO berth (pier, slot, boat) VALUES (5, {slot}, 'yawl')")));
    case(
        &["berth (boat)"],
        &[&rows, "A:DELETE FROM berth WHERE pier = 5 AND slot >= 2 AND slot <= 8"],
        &[("SELECT slot FROM berth WHERE boat = 'yawl'", &["1", "9"])],
    );
}

#[test]
fn a_limit_is_not_spent_on_rows_that_the_merge_rejects() {
    let set = |stage, id| format!("UPDATE parcel SET stage = '{stage}' WHERE id = {id}");
    case(
        &["parcel (stage)"],
        &[
            batch("", (1..=20).map(|id| set("packed", id))),
            batch("A:", (1..=20).filter(|&id| id != 13).map(|id| set("sent", id))),
        ],
        &[
            ("SELECT id FROM parcel WHERE stage = 'packed' LIMIT 1", &["13"]),
            ("SELECT count(*) FROM parcel WHERE stage = 'packed'", &["1"]),
        ],
    );
}

#[test]
fn the_coordinator_compares_through_the_analyzer() {
    simulate(async {
        let index = "parcel (stage) USING 'sai' WITH OPTIONS = {'case_sensitive': 'false'}".to_owned();
        let world = diverged([index], &["A:INSERT INTO parcel (id, stage) VALUES (9, 'Held')"]).await;
        expect(&world, "SELECT id FROM parcel WHERE stage = 'HELD'", &["9"], Some("sai")).await;
    });
}

#[test]
fn wide_disagreement_gives_the_one_row_that_is_left() {
    const SLOTS: usize = 50_000;
    let batches = |only, boat, slots: usize| {
        let set = move |slot| format!("UPDATE berth SET boat = '{boat}' WHERE pier = 1 AND slot = {slot}");
        (0..slots).step_by(500).map(move |first| batch(only, (first..slots.min(first + 500)).map(set)))
    };
    let writes: Vec<_> = batches("", "yawl", SLOTS).chain(batches("A:", "ketch", SLOTS - 1)).collect();
    simulate(async {
        let world = diverged(["berth (boat) USING 'sai'".to_owned()], &writes).await;
        assert_eq!(world.client(0, All).run("SELECT slot FROM berth WHERE boat = 'yawl'").await, ["49999"]);
    });
}

#[test]
fn a_read_repairs_the_replica_that_it_found_behind() {
    simulate(async {
        let writes = [
            "ALTER TABLE berth WITH read_repair = 'BLOCKING'",
            "INSERT INTO berth (pier, slot) VALUES (1, 1)",
            "A:DELETE FROM berth WHERE pier = 1",
            "A:INSERT INTO berth (pier, slot, harbour) VALUES (1, 2, 'east')",
        ];
        let (world, query) = (diverged([], &writes).await, "SELECT slot, harbour FROM berth WHERE pier = 1");
        assert_eq!(world.client(1, One).run(query).await, ["1, null"]);
        assert_eq!(world.client(0, All).run(query).await, ["2, 'east'"]);
        assert_eq!(world.client(1, One).run(query).await, ["2, 'east'"]);
    });
}
