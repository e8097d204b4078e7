//! Random histories and random filter trees, against a table in memory.
//!
//! Writes often miss a replica, and nodes flush and compact on their own, none of which may change an answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use gyre_hbase::{Change, Edit, Get, Scan};
use gyre_model::Consistency::LocalQuorum;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use super::tree::{Cell, FAMILIES, QUALIFIERS, ROWS, Tree, VALUES, VERSIONS, columns, pick};
use super::{TABLE, cql, lines, ring_with_table, scan, service};
use crate::world::{Client, World, for_seeds, recovered};

/// Each row's cells, in order. A surplus version is dropped at once.
#[derive(Default)]
struct Model(BTreeMap<&'static str, Vec<Cell>>);

#[test]
fn scans_gets_and_cql_agree_with_the_model() {
    let disputes = for_seeds(0..4, async |seed| {
        let (nodes, mut random) = ([3, 4, 5, 1][seed as usize % 4], StdRng::seed_from_u64(seed));
        let (world, mut model) = (ring_with_table(seed, nodes).await, Model::default());
        if seed % 5 != 2 {
            cql(&world, "ALTER TABLE hbase.t WITH read_repair = 'NONE'").await;
        }
        for (column, class) in [("f:a", "sai"), ("g:a", "legacy_local_table")].into_iter().take(seed as usize % 3) {
            let index =
                format!("CREATE INDEX ON hbase.t (value) USING '{class}' WITH OPTIONS = {{'column': '{column}'}}");
            cql(&world, &index).await;
        }
        for _ in 0..3 {
            for _ in 0..50 {
                model.write(&world, nodes, &mut random).await;
            }
            if random.random_bool(0.3) {
                cql(&world, "ADMIN REPAIR hbase").await;
            }
            for _ in 0..30 {
                model.check_scan(&world, nodes, &mut random).await;
            }
            model.check_gets_and_cql(&world, nodes, &mut random).await;
        }
        recovered("disputed versions merged")
    });
    assert!(disputes.iter().sum::<u64>() > 0);
}

impl Model {
    async fn write(&mut self, world: &World, nodes: usize, random: &mut StdRng) {
        let (row, version, node) = (pick(random, &ROWS), random.random_range(VERSIONS), random.random_range(0..nodes));
        let (cells, mut edits) = (self.0.entry(row).or_default(), Vec::new());
        for _ in 0..random.random_range(1..5) {
            let (column, value) = ((pick(random, &FAMILIES), pick(random, &QUALIFIERS)), pick(random, &VALUES));
            let (name, kind) = (format!("{}:{}", column.0, column.1), random.random_range(0..20));
            cells.retain(|cell| match kind {
                0 => cell.version > version,
                1 => cell.version > version || cell.column.0 != column.0,
                2..=4 => cell.version > version || cell.column != column,
                _ => cell.version != version || cell.column != column,
            });
            cells.extend((kind > 4).then_some(Cell { column, version, value, is_key_only: false }));
            cells.sort_by_key(|cell| (cell.column, Reverse(cell.version)));
            let kept = columns(cells).flat_map(|all| all.iter().take(if all[0].column.0 == "f" { 3 } else { 1 }));
            *cells = kept.cloned().collect();
            edits.push((kind, name, value));
        }
        let edits = edits.iter().map(|(kind, name, value)| match kind {
            0 => Edit::DeleteRow,
            1 => Edit::Delete(&name.as_bytes()[..1]),
            2..=4 => Edit::Delete(name.as_bytes()),
            _ => Edit::Put(name.as_bytes(), value.as_bytes()),
        });
        world.network.deafen((nodes > 1 && random.random_bool(0.3)).then(|| random.random_range(0..nodes)));
        let changes = vec![Change { row: row.as_bytes(), edits: edits.collect() }];
        service(world, node).mutate(TABLE, changes, Some(version)).await.unwrap();
        sleep(Duration::from_millis(20)).await;
        world.network.deafen([]);
        if random.random_bool(0.15) {
            let verb = pick(random, &["FLUSH", "FLUSH", "COMPACT"]);
            world.client(node, LocalQuorum).run(&format!("ADMIN LOCAL {verb} hbase")).await;
        }
    }

    async fn check_scan(&self, world: &World, nodes: usize, random: &mut StdRng) {
        let (is_reversed, depth) = (random.random_bool(0.4), random.random_range(0..4));
        let mut tree = Tree::draw(random, depth, is_reversed);
        let [start, stop] = [(); 2].map(|()| if random.random_bool(0.2) { pick(random, &ROWS) } else { "" });
        let asked = pick::<&[&str]>(random, &[&[], &[], &[], &["f"], &["g", "f:a"], &["f:", "g:b"]]);
        let (before, batch) =
            (random.random_bool(0.2).then(|| random.random_range(VERSIONS)), pick(random, &[0, 0, 1, 3]));

        let mut rows: Vec<_> = self.0.iter().collect();
        if is_reversed {
            rows.reverse();
        }
        let precedes = |a: &str, b: &str| if is_reversed { a > b } else { a < b };
        rows.retain(|(row, _)| {
            (start.is_empty() || !precedes(row, start)) && (stop.is_empty() || precedes(row, stop))
                || start == stop && **row == start
        });
        let mut expected = Vec::new();
        for (row, cells) in rows {
            let is_asked = |Cell { column: (family, qualifier), version, .. }: &&Cell| {
                (asked.is_empty() || asked.contains(family) || asked.contains(&&*format!("{family}:{qualifier}")))
                    && before.is_none_or(|before| *version < before)
            };
            let kept = tree.keep(row, &cells.iter().filter(is_asked).cloned().collect::<Vec<_>>());
            let newest: Vec<_> = columns(&kept).map(|versions| versions[0].clone()).collect();
            expected.extend(newest.chunks(if batch == 0 { usize::MAX } else { batch }).map(|cells| line(row, cells)));
        }

        let (columns, filter) = (asked.iter().map(|name| name.as_bytes().to_vec()).collect(), tree.text.clone().into());
        let (start, stop) = (start.into(), stop.into());
        let request = Scan { start, stop, is_reversed, columns, before, filter, batch, sorts_columns: false };
        let found = scan(&service(world, random.random_range(0..nodes)), &request, pick(random, &[1, 2, 100])).await;
        assert_eq!(lines(&found), expected, "{:?}, in {request:?}", tree.text);
    }

    async fn check_gets_and_cql(&self, world: &World, nodes: usize, random: &mut StdRng) {
        let rows = || self.0.iter().filter(|(_, cells)| !cells.is_empty());
        let get = Get {
            rows: ROWS.iter().rev().map(|&row| row.into()).collect(),
            columns: vec![],
            before: None,
            versions: 9,
        };
        let found = service(world, random.random_range(0..nodes)).get(TABLE, &get).await.unwrap();
        assert_eq!(lines(&found), rows().rev().map(|(row, cells)| line(row, cells)).collect::<Vec<_>>());

        let clients: Vec<_> = (0..nodes).map(|node| world.client(node, LocalQuorum)).collect();
        type Test = fn(&str, &Cell) -> bool;
        let tests: [(&str, Test); 3] = [
            ("version > 0", |_, _| true),
            ("value = 0x78", |_, cell| cell.value == "x"),
            ("row IN (0x61, 0x62) AND family = 'f' AND qualifier = 0x61 AND version < 4", |row, cell| {
                matches!(row, "a" | "b") && cell.column == ("f", "a") && cell.version < 4
            }),
        ];
        for (condition, test) in tests {
            let cells = rows().flat_map(|(row, cells)| cells.iter().filter(|cell| test(row, cell)));
            let expected: Vec<_> = cells.map(|cell| format!("'{}', {}", cell.column.0, cell.version)).collect();
            let rest = format!("FROM hbase.t WHERE {condition} ALLOW FILTERING");
            let found =
                Client::paged(&clients, &format!("SELECT family, version {rest}"), pick(random, &[2, 7, 500])).await;
            assert_eq!(found.unwrap(), expected, "{condition}");
            assert_eq!(cql(world, &format!("SELECT count(*) {rest}")).await, [expected.len().to_string()]);
        }
    }
}

fn line(row: &str, cells: &[Cell]) -> String {
    let cell = |Cell { column: (family, qualifier), version, value, is_key_only }: &Cell| {
        format!(" {family}:{qualifier}@{version}={}", if *is_key_only { "" } else { value })
    };
    format!("{}{}", row.as_bytes().escape_ascii(), cells.iter().map(cell).collect::<String>())
}
