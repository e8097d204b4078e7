//! HBase's tables on simulated rings.

mod model;
mod protocol;
mod ring;
mod tree;

use gyre_hbase::{Change, Edit, Hbase, RowResult, Scan};
use gyre_model::Consistency::LocalQuorum;
use gyre_model::schema::Family;

use crate::world::World;

pub const TABLE: &[u8] = b"t";

pub fn service(world: &World, node: usize) -> Hbase {
    Hbase::new(world.client(node, LocalQuorum).coordinator)
}

/// A ring with the table `hbase.t`, whose family `f` keeps three versions and `g` one.
pub async fn ring_with_table(seed: u64, nodes: usize) -> World {
    let world = World::new(seed, nodes);
    let families = [("f".into(), Family::default()), ("g".into(), Family { max_versions: 1, ..Family::default() })];
    service(&world, 0).create_table(TABLE, &families).await.unwrap();
    world
}

async fn cql(world: &World, statement: &str) -> Vec<String> {
    world.client(0, LocalQuorum).run(statement).await
}

async fn change(hbase: &Hbase, row: &str, edit: Edit<'_>, version: Option<i64>) {
    hbase.mutate(TABLE, vec![Change { row: row.as_bytes(), edits: vec![edit] }], version).await.unwrap();
}

pub fn filtered(filter: &str) -> Scan {
    Scan { filter: filter.into(), ..Scan::default() }
}

/// Checks that every page but the last is full.
pub async fn scan(hbase: &Hbase, scan: &Scan, page_size: i32) -> Vec<RowResult> {
    let (id, mut results) = (hbase.open_scanner(TABLE, scan).unwrap(), Vec::new());
    loop {
        let page = hbase.next_rows(id, page_size).await.unwrap();
        if page.is_empty() {
            hbase.close_scanner(id).unwrap();
            return results;
        }
        assert_eq!(results.len() % page_size as usize, 0, "a short page was not the last");
        results.extend(page);
    }
}

/// Each result as `row column@version=value ...`.
fn lines(results: &[RowResult]) -> Vec<String> {
    let cell = |(column, value, version): (&[u8], &[u8], i64)| {
        format!(" {}@{version}={}", column.escape_ascii(), value.escape_ascii())
    };
    results.iter().map(|it| format!("{}{}", it.row.escape_ascii(), it.cells().map(cell).collect::<String>())).collect()
}
