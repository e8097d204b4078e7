//! Rows that are written, deleted, and read by key, by scan and by each kind of index, all at QUORUM.
//!
//! Each write has a timestamp of its own, which is also the *version* that it stores. A row's *floor* is the highest
//! version that was acknowledged or read. A read must show each row at its floor or later: so no acknowledged write is
//! lost, no deleted row returns, no index hides or invents a match, and reads do not go back in time.

use std::collections::BTreeMap;
use std::ops::Range;

use gyre_model::Consistency::Quorum;

use super::{Database, Failure, Row, Workload, numbers, same_rows};

/// Each names a kind of index, the index of that kind, and its column, which holds the version modulo `COLOURS`.
pub const INDEXES: [&str; 3] = ["legacy_local_table", "sasi", "sai"];
pub const TABLE: &str =
    "item (k int, c int, version bigint, legacy_local_table int, sasi int, sai int, PRIMARY KEY (k, c))";
pub const SELECT: &str = "SELECT k, c, version, legacy_local_table, sasi, sai FROM ks.item";

const COLOURS: i64 = 3;
const ROWS: usize = 4;
/// Statements go to this many partitions in a row. The window moves on after so many writes, and wraps round.
const WINDOW: usize = 5;
const WRITES_PER_STEP: usize = 6;
const PARTITIONS: usize = 400;

#[derive(Default)]
pub struct Items {
    /// By partition and then by row.
    rows: Vec<History>,
    writes: usize,
}

#[derive(Debug, Default)]
struct History {
    /// The versions that may have been written.
    versions: BTreeMap<i64, Change>,
    floor: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Put,
    Delete,
}

impl<D: Database> Workload<'_, D> {
    pub(super) async fn use_items(&self) {
        let k = self.items.borrow_mut().partition(self.draw(WINDOW));
        let (c, version, colour) = (self.draw(ROWS), self.tick(), self.draw(COLOURS as usize) as i64);
        let (first, all, index) = (k * ROWS, 0..PARTITIONS * ROWS, INDEXES[self.draw(INDEXES.len())]);
        let (row, partition) = (first + c..first + c + 1, first..first + ROWS);
        let delete = async |rows, condition: String| {
            let statement = format!("DELETE FROM ks.item USING TIMESTAMP {version} WHERE k = {k}{condition}");
            self.change(rows, version, Change::Delete, &statement).await;
        };
        match self.draw(20) {
            0..9 => {
                let values = format!("{k}, {c}, {version}, {0}, {0}, {0}", version % COLOURS);
                let columns = format!("k, c, version, {}", INDEXES.join(", "));
                let statement = format!("INSERT INTO ks.item ({columns}) VALUES ({values}) USING TIMESTAMP {version}");
                self.change(row, version, Change::Put, &statement).await;
            }
            9 | 10 => delete(row, format!(" AND c = {c}")).await,
            11 => delete(row.start..partition.end, format!(" AND c >= {c}")).await,
            12 => delete(partition, String::new()).await,
            13..16 => self.read("keyed read", partition, None, &format!("WHERE k = {k}")).await,
            16 => {
                self.read("index read", partition, Some(colour), &format!("WHERE k = {k} AND {index} = {colour}")).await
            }
            17 | 18 => self.read("index read", all, Some(colour), &format!("WHERE {index} = {colour}")).await,
            _ => self.read("scan", all, None, "").await,
        }
    }

    /// Asks each index through each node.
    pub(super) async fn compare_indexes(&self, scanned: &[Row]) -> Result<(), String> {
        for (node, index) in self.database.nodes().into_iter().flat_map(|node| INDEXES.map(|index| (node, index))) {
            let colour = self.draw(COLOURS as usize) as i64;
            let found = self.read_at_one(node, &format!("{SELECT} WHERE {index} = {colour}")).await?;
            let expected =
                Vec::from_iter(scanned.iter().filter(|row| numbers::<3>(row)[2] % COLOURS == colour).cloned());
            same_rows(&found, &expected)
                .map_err(|rows| format!("{index} = {colour} on node {node} and a scan {rows}"))?;
        }
        Ok(())
    }

    async fn change(&self, rows: Range<usize>, version: i64, change: Change, statement: &str) {
        self.items.borrow_mut().writes += 1;
        self.items.borrow_mut().rows[rows.clone()].iter_mut().for_each(|row| _ = row.versions.insert(version, change));
        let outcome = self.send(if change == Change::Put { "insert" } else { "delete" }, Quorum, statement).await;
        for row in &mut self.items.borrow_mut().rows[rows] {
            match outcome {
                Ok(_) => row.floor = row.floor.max(version),
                Err(Failure::Unavailable) => _ = row.versions.remove(&version),
                Err(Failure::Unknown(_)) => {}
            }
        }
    }

    async fn read(&self, kind: &str, rows: Range<usize>, colour: Option<i64>, condition: &str) {
        let (floors, statement) = (self.items.borrow().floors(rows), format!("{SELECT} {condition}"));
        let Ok(found) = self.send(kind, Quorum, &statement).await else { return };
        let items = &mut *self.items.borrow_mut();
        for (at, version) in items.check(&statement, &floors, colour, &found) {
            items.rows[at].floor = items.rows[at].floor.max(version);
        }
    }
}

impl Items {
    pub fn keys(&self) -> usize {
        self.rows.len() / ROWS
    }

    pub fn check_all(&self, found: &[Row]) {
        self.check("the last read", &self.floors(0..self.rows.len()), None, found);
    }

    fn partition(&mut self, in_window: usize) -> usize {
        let k = (self.writes / WRITES_PER_STEP + in_window) % PARTITIONS;
        self.rows.resize_with(self.rows.len().max((k + 1) * ROWS), History::default);
        k
    }

    fn floors(&self, rows: Range<usize>) -> BTreeMap<usize, i64> {
        rows.filter_map(|at| Some((at, self.rows.get(at)?.floor))).collect()
    }

    /// Checks an answer against the `floors` from when its read began. Returns the version of each row in it.
    fn check(
        &self,
        read: &str,
        floors: &BTreeMap<usize, i64>,
        colour: Option<i64>,
        found: &[Row],
    ) -> BTreeMap<usize, i64> {
        let matches = |version: i64| colour.is_none_or(|colour| version % COLOURS == colour);
        let mut versions = BTreeMap::new();
        for row in found {
            let [k, c, version, colours @ ..] = numbers::<6>(row);
            let at = k as usize * ROWS + c as usize;
            let (history, floor) = (&self.rows[at], floors.get(&at).copied().unwrap_or(0));
            assert!(colours == [version % COLOURS; 3] && matches(version), "{read} gave a wrong row: {row:?}");
            assert!(versions.insert(at, version).is_none(), "{read} gave a row twice: {row:?}");
            let wrong = match (history.versions.get(&version), history.versions.get(&floor)) {
                (None | Some(Change::Delete), _) => "a write that was refused or never made shows",
                _ if version >= floor => continue,
                (_, Some(Change::Delete)) => "a deleted row came back",
                _ => "a write was lost",
            };
            panic!("{wrong}: {read} gave {row:?}, which had reached version {floor} of {:?}", history.versions);
        }
        for (&at, &floor) in floors.iter().filter(|&(at, &floor)| floor > 0 && !versions.contains_key(at)) {
            let (history, k, c) = (&self.rows[at].versions, at / ROWS, at % ROWS);
            assert!(
                history.range(floor..).any(|(&version, &change)| change == Change::Delete || !matches(version)),
                "a write was lost: {read} lacks row ({k}, {c}), which had reached version {floor} of {history:?}"
            );
        }
        versions
    }
}
