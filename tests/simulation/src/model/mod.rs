//! The model test: one random history goes to a table with no index, to one for each index kind and to a plain
//! in-memory model, and random queries must give the same rows from all of them at every page size.

mod query;
mod table;
mod write;

use std::time::Duration;

use gyre_model::Consistency::{self, All, One, Quorum};
use gyre_ring::message::{Admin, Answer};
use query::Select;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use table::Model;
use tokio::time::sleep;
use write::Write;

use crate::world::{Client, World, for_seeds};

const NODES: usize = 3;
const COLUMNS: &str = "(p int, q int, c int, d text, s int STATIC, a int, b text, tags set<int>, m map<int, int>, \
    PRIMARY KEY ((p, q), c, d)) WITH CLUSTERING ORDER BY (c ASC, d DESC)";
const SCALARS: &[&str] = &["q", "c", "d", "s", "a", "b"];
const COLLECTIONS: &[&str] = &["tags", "keys(m)", "values(m)", "entries(m)"];
/// Each table's name, and what follows `USING` in its indexes.
const TABLES: [(&str, &[&str]); 5] = [
    ("plain", &[]),
    ("classic", &["'legacy_local_table'"]),
    ("sasi", &["'sasi' WITH OPTIONS = {'mode': 'CONTAINS'}"]),
    ("sai", &["'sai'"]),
    ("mixed", &["'legacy_local_table'", "'sasi'", "'sai'"]),
];

/// How the replicas are kept and read. A read always meets one of the replicas that got a write.
struct Setup {
    replicas: usize,
    reads: Consistency,
    /// How many nodes may miss a write.
    max_deaf: usize,
    /// Whether tombstones are dropped at once. Timestamps then rise, as a late old write could undo a deletion.
    purges: bool,
}

const SETUPS: [Setup; 4] = [
    Setup { replicas: 3, reads: All, max_deaf: 2, purges: false },
    Setup { replicas: 1, reads: One, max_deaf: 0, purges: true },
    Setup { replicas: 3, reads: Quorum, max_deaf: 1, purges: false },
    Setup { replicas: 2, reads: One, max_deaf: 0, purges: false },
];

#[test]
fn every_index_kind_and_filtering_agree_with_the_model() {
    let rows: usize = for_seeds(0..4, run).into_iter().sum();
    assert!(rows > 100, "the queries found only {rows} rows");
}

/// Returns how many rows the queries found.
async fn run(seed: u64) -> usize {
    let (mut world, mut random) = (World::unattended(seed, NODES), StdRng::seed_from_u64(seed));
    let setup = &SETUPS[seed as usize % SETUPS.len()];
    let mut indexes = create(&world, setup, &mut random).await;
    let (mut model, mut rows) = (Model::default(), 0);
    for step in 1..=300 {
        let node = random.random_range(0..NODES);
        let client = world.client(node, All);
        match random.random_range(0..100) {
            0..6 => _ = client.run("ADMIN LOCAL FLUSH").await,
            6..8 => _ = client.run("ADMIN LOCAL COMPACT").await,
            8 => world.restart(node),
            9..12 => sleep(Duration::from_secs(100)).await,
            12..16 if !indexes.is_empty() => _ = client.run(&indexes.pop().unwrap()).await,
            16..40 if step > 40 => rows += check(&world, setup, &model, &mut random).await,
            _ => {
                let timestamp = if setup.purges { 2 * step } else { step / 8 + random.random_range(1..6) };
                let write = Write::random(timestamp, &mut random);
                let mut nodes = [0, 1, 2];
                nodes.shuffle(&mut random);
                world.network.deafen(nodes.into_iter().take(random.random_range(0..=setup.max_deaf)));
                model.apply(&write, world.now().seconds().0);
                let statements = TABLES.map(|(table, _)| write.to_cql(table)).join("; ");
                client.run(&format!("BEGIN UNLOGGED BATCH {statements} APPLY BATCH")).await;
                world.network.deafen([]);
            }
        }
        if step % 100 == 99 {
            assert_indexes_are_used(&world, setup).await;
        }
    }
    rows
}

/// Creates the tables and most indexes, and returns the statements for the rest.
async fn create(world: &World, setup: &Setup, random: &mut StdRng) -> Vec<String> {
    world.create_keyspace(setup.replicas).await;
    let client = world.client(0, All);
    let grace = if setup.purges { 0 } else { 864_000 };
    let mut later = Vec::new();
    for (table, classes) in TABLES {
        let repair = if random.random_ratio(1, 5) { "BLOCKING" } else { "NONE" };
        client
            .run(&format!("CREATE TABLE {table} {COLUMNS} AND gc_grace_seconds = {grace} AND read_repair = '{repair}'"))
            .await;
        for target in SCALARS.iter().chain(COLLECTIONS) {
            let class = classes.choose(random).filter(|class| SCALARS.contains(target) || !class.contains("sasi"));
            let Some(class) = class else { continue };
            let statement = format!("CREATE INDEX ON {table} ({target}) USING {class}");
            if *target != "a" && random.random_ratio(1, 4) {
                later.push(statement)
            } else {
                _ = client.run(&statement).await
            }
        }
    }
    later.shuffle(random);
    later
}

/// Asks every table one query, and returns how many rows it has.
async fn check(world: &World, setup: &Setup, model: &Model, random: &mut StdRng) -> usize {
    let select = Select::random(random);
    let mut clients = [0, 1, 2].map(|node| world.client(node, setup.reads));
    let mut rows = 0;
    for (table, _) in TABLES {
        clients.shuffle(random);
        let (statement, page_size) = (select.to_cql(table), *[1, 2, 3, 7, 5000].choose(random).unwrap());
        // Cells expire on whole seconds, so a query that straddles an expiry may show either side of it.
        let expected = select.answer(model.rows(world.now().seconds().0));
        let found =
            Client::paged(&clients, &statement, page_size).await.unwrap_or_else(|error| panic!("{statement}: {error}"));
        if expected == select.answer(model.rows(world.now().seconds().0)) {
            assert_eq!(found, expected, "{statement}, in pages of {page_size}");
            rows = expected.len();
        }
    }
    rows
}

/// Agreement would prove nothing if the planner only ever scanned.
async fn assert_indexes_are_used(world: &World, setup: &Setup) {
    let client = world.client(0, setup.reads);
    for (table, _) in &TABLES[1..] {
        client.run(&format!("SELECT p FROM {table} WHERE a = 1")).await;
    }
    let (services, metadata) = (client.coordinator.services(), client.coordinator.services().log.current());
    let Ok(Answer::Report(reports)) =
        client.coordinator.ask_all(&[services.node], Admin::Report, metadata.epoch).await.remove(0).1
    else {
        panic!("no report");
    };
    let used = reports.iter().filter(|table| table.indexes.iter().any(|index| index.usage.broadcast_queries > 0));
    assert_eq!(used.count(), TABLES.len() - 1);
}
