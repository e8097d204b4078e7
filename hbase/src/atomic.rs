//! Changes that depend on what a row holds. Each is one Paxos transaction, so they are atomic against each other.
//!
//! Each is stamped later than all that it has read, deletions included, whatever the clocks say. Otherwise a deletion
//! that it saw would hide it, and the next change would start from nothing again.

use std::collections::BTreeMap;

use gyre_coordinator::read::{Flow, Sink};
use gyre_coordinator::{Decision, Observation, Reading, Seen, Transaction};
use gyre_model::access::Permission::{Modify, Select};
use gyre_model::versions::{self, Address, MARKERS};
use gyre_model::{Consistency, Mutation, Row, Span, Timestamp, key};

use crate::table::up_to;
use crate::write::Writer;
use crate::{Edit, Error, Hbase, Result, shown};

/// The newest value of each column that has one, by its name.
type Values<'a> = BTreeMap<&'a [u8], Vec<u8>>;

/// What the client is told of a transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shows {
    /// The values that it writes, which an observer may therefore not change.
    Writes,
    Verdict,
}

impl Hbase {
    /// Returns the new count. A family stands for its empty qualifier.
    pub async fn increment(&self, table: &[u8], row: &[u8], column: &[u8], amount: i64) -> Result<i64> {
        let column = &*[column, if column.contains(&b':') { b"" } else { b":" }].concat();
        let add = |values: &Values<'_>| {
            let old = values.get(column).map_or(&[0; 8][..], |old| old);
            let Ok(old) = old.try_into().map(i64::from_be_bytes) else {
                let (column, len) = (shown(column), old.len());
                return Err(Error::Io(format!("A counter has 8 bytes, and {column} has {len}: nothing was changed")));
            };
            let new = old.wrapping_add(amount);
            // Adding nothing is how clients read a counter.
            let writes = amount != 0 || !values.contains_key(column);
            Ok((Vec::from_iter(writes.then(|| (column, Some(new.to_be_bytes().to_vec())))), new))
        };
        Ok(self.transact(table, row, &[column], Shows::Writes, add).await?.0)
    }

    /// Returns the new value of each column, in the order of the columns, and their version.
    pub async fn append(&self, table: &[u8], row: &[u8], tails: &[(&[u8], &[u8])]) -> Result<(Vec<Vec<u8>>, i64)> {
        let columns: Vec<_> = tails.iter().map(|&(column, _)| column).collect();
        let extend = |values: &Values<'_>| {
            let mut new = BTreeMap::new();
            for &(column, tail) in tails {
                let old = || values.get(column).cloned().unwrap_or_default();
                new.entry(column).or_insert_with(old).extend_from_slice(tail);
            }
            let outcome = new.values().cloned().collect();
            Ok((new.into_iter().map(|(column, value)| (column, Some(value))).collect(), outcome))
        };
        self.transact(table, row, &columns, Shows::Writes, extend).await
    }

    /// Puts a value in a column, or deletes it, if `checked` holds `expected`. An empty value stands for none too.
    pub async fn check_and_put(
        &self,
        table: &[u8],
        row: &[u8],
        (checked, expected): (&[u8], &[u8]),
        (column, value): (&[u8], Option<&[u8]>),
    ) -> Result<bool> {
        let check = |values: &Values<'_>| {
            let holds = values.get(checked).map_or(&[][..], |found| found) == expected;
            Ok((Vec::from_iter(holds.then(|| (column, value.map(<[u8]>::to_vec)))), holds))
        };
        Ok(self.transact(table, row, &[checked, column], Shows::Verdict, check).await?.0)
    }

    /// Reads `columns`, and writes or deletes those that `decide` returns. Also returns the version that they get,
    /// which is never below that of a value that was read.
    async fn transact<'a, T>(
        &self,
        table: &[u8],
        row: &[u8],
        columns: &[&'a [u8]],
        shows: Shows,
        decide: impl Fn(&Values<'_>) -> Result<(Vec<(&'a [u8], Option<Vec<u8>>)>, T)>,
    ) -> Result<(T, i64)> {
        let opened = &self.open(table, &[Modify, Select])?;
        let (partition, mut names) = (&opened.partition(row)?, BTreeMap::new());
        for &name in columns {
            let column = opened.column(name)?;
            names.insert(versions::column(column.family, column.single()?), name);
        }
        let slices = &[MARKERS.to_vec()].into_iter().chain(names.keys().cloned()).map(Span::under).collect::<Vec<_>>();
        // Every deletion of a column covers its least version, and a ballot rises above what covers these rows.
        let least_version = |mut column| {
            versions::push_version(&mut column, 0);
            column
        };
        let suffixes = &names.keys().cloned().map(least_version).collect::<Vec<_>>();
        let (names, decide, screening) = (&names, &decide, up_to(1));
        let query = &opened.query(vec![partition.clone()], slices.clone(), &screening);
        let observation = &Observation::of_conditional(&self.coordinator, &opened.context);
        observation.before_get(&opened.table, std::slice::from_ref(partition)).await?;

        let attempt = |seen: Seen| async move {
            let (value, version) = (versions::value_column(&opened.table).0, seen.timestamp.0 / 1000);
            let mut newest = Newest { names, value, values: Values::new(), version, next_write: seen.timestamp };
            self.coordinator.read(query, &mut newest, &opened.context).await?;
            if Reading::Get.is_reviewed_in(&opened.table) {
                let mut visible = Newest { values: Values::new(), ..newest };
                Box::pin(observation.read(query, Reading::Get, &mut visible)).await?;
                if visible.values != newest.values {
                    return Err(Error::Io("An observer hides or changes a value that this call depends on".into()));
                }
            }
            let (writes, outcome) = decide(&newest.values)?;
            let next_write = newest.next_write.max(self.coordinator.unique_timestamp());
            let mut writer = Writer::new(opened, next_write, next_write);
            writer.version = newest.version;
            let edits =
                writes.iter().map(|(name, new)| new.as_ref().map_or(Edit::Delete(name), |it| Edit::Put(name, it)));
            let mutations = if writes.is_empty() { Vec::new() } else { vec![writer.mutation(row, edits)?] };
            let observed = Box::pin(observation.before_write(mutations.clone())).await?;
            if shows == Shows::Writes && !keeps(&observed, &mutations) {
                return Err(Error::Io("An observer may not change the result of an increment or an append".into()));
            }
            Ok::<_, Error>(Decision { outcome: Ok((outcome, newest.version, observed.clone())), mutations: observed })
        };
        // A refusal is an outcome too, since it rests on what was read.
        let attempt = |seen| {
            let attempt = attempt(seen);
            async { Ok(attempt.await.unwrap_or_else(|error| Decision { mutations: Vec::new(), outcome: Err(error) })) }
        };
        let transaction = Transaction { table: &opened.table, partition, suffixes, serial: Consistency::LocalSerial };
        let (outcome, version, written) =
            Box::pin(self.coordinator.transact(&transaction, attempt, &opened.context)).await??;
        self.coordinator.after_write(&written, &opened.context).await;
        Ok((outcome, version))
    }
}

/// Whether every edit of `original` is still among those that observers have left. They keep the order.
fn keeps(observed: &[Mutation], original: &[Mutation]) -> bool {
    let mut left = observed.iter().flat_map(Mutation::edits);
    original.iter().flat_map(Mutation::edits).all(|edit| left.any(|kept| kept == edit))
}

struct Newest<'a> {
    /// By the prefix of their suffixes.
    names: &'a BTreeMap<Vec<u8>, &'a [u8]>,
    value: usize,
    values: Values<'a>,
    /// With these, a write supersedes all that was read.
    version: i64,
    next_write: Timestamp,
}

impl Sink for Newest<'_> {
    fn wanted(&self) -> usize {
        1
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        if let Some(address) = Address::parse(key::split(row.key()).1)
            && let Some(name) = self.names.get(address.column)
        {
            self.values.entry(name).or_insert_with(|| row.value(self.value).unwrap_or_default().into_owned());
            self.version = self.version.max(address.version);
        }
        let written = row.cells(self.value).map(|cell| cell.stamp.timestamp).chain(row.marked_at());
        self.next_write = written.map(|at| Timestamp(at.0.saturating_add(1))).fold(self.next_write, Ord::max);
        Flow::Next
    }
}
