//! The hooks before and after gets and scans.

use gyre_coprocessor::Value;
use gyre_coprocessor::event::{self, Held};
use gyre_cql::Error;
use gyre_model::schema::Hook;
use gyre_model::{Table, key, record};

use super::Observation;
use crate::paxos::{Seen, Transaction};
use crate::read::{Query, Sink, Target};
use crate::{Context, Coordinator};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// It names its partitions.
    Get,
    Scan,
}

impl Reading {
    pub fn of(target: &Target) -> Self {
        if matches!(target, Target::Partitions { .. }) { Self::Get } else { Self::Scan }
    }

    /// Whether hooks see the rows that are read from `table` in this way.
    #[inline]
    pub fn is_reviewed_in(self, table: &Table) -> bool {
        table.has_hook(&[self.after()])
    }

    fn after(self) -> Hook {
        if self == Self::Get { Hook::AfterGet } else { Hook::AfterScan }
    }
}

impl Coordinator {
    /// Calls the hooks before a client's read, which may refuse it.
    #[inline]
    pub async fn before_read(&self, table: &Table, target: &Target, context: &Context) -> Result<(), Error> {
        if !table.has_hook(&[Hook::BeforeGet, Hook::BeforeScan]) {
            return Ok(());
        }
        Box::pin(async {
            let observation = Observation::new(self, context);
            match target {
                Target::Partitions { partitions, .. } => observation.before_get(table, partitions).await?,
                Target::Tokens(_) | Target::Keys { .. } => observation.before_scan(table).await?,
            }
            observation.finish().await
        })
        .await
    }

    /// [`Self::read`] for a client: `sink` gets the rows as the table's hooks show them.
    #[inline]
    pub async fn read_observed(
        &self,
        query: &Query<'_>,
        reading: Reading,
        sink: &mut dyn Sink,
        context: &Context,
    ) -> Result<Option<Vec<u8>>, Error> {
        if !query.runs_code && !reading.is_reviewed_in(query.table) {
            return self.read(query, sink, context).await;
        }
        Box::pin(async {
            let observation = Observation::new(self, context);
            let position = observation.read(query, reading, sink).await?;
            observation.finish().await.map(|()| position)
        })
        .await
    }
}

impl Observation<'_> {
    pub async fn before_get(&self, table: &Table, partitions: &[Vec<u8>]) -> Result<(), Error> {
        for observer in table.observers.iter().filter(|observer| observer.has(Hook::BeforeGet)) {
            for partition in partitions {
                self.call(observer, Hook::BeforeGet, [&event::show_key(table, partition), &Value::Nil], None).await?;
            }
        }
        Ok(())
    }

    async fn before_scan(&self, table: &Table) -> Result<(), Error> {
        for observer in table.observers.iter().filter(|observer| observer.has(Hook::BeforeScan)) {
            self.call(observer, Hook::BeforeScan, [&Value::Nil; 2], None).await?;
        }
        Ok(())
    }

    pub async fn read(
        &self,
        query: &Query<'_>,
        reading: Reading,
        sink: &mut dyn Sink,
    ) -> Result<Option<Vec<u8>>, Error> {
        let review = reading.is_reviewed_in(query.table).then_some((self, reading));
        if review.is_none() && !query.runs_code {
            return self.coordinator.read(query, sink, self.context).await;
        }
        self.coordinator.read_in_stages(query, review, sink, self.context).await
    }

    /// Shows a row to the hooks after a read, and leaves what they make of it, which is nothing if one hides it. In a
    /// table with families, `held` is all of a partition.
    pub(crate) async fn review(&self, table: &Table, reading: Reading, held: &mut Vec<Held>) -> Result<(), Error> {
        let now = self.context.now;
        for observer in table.observers.iter().filter(|observer| observer.has(reading.after())) {
            if held.is_empty() {
                break;
            }
            let shown = event::show_read(table, held, now);
            match self.call(observer, reading.after(), [&shown, &Value::Nil], None).await? {
                Some(left) => event::with_changes(table, held, (&shown, &left), now)
                    .map_err(|cause| self.blame(observer, &cause.0))?,
                None => held.clear(),
            }
        }
        Ok(())
    }

    /// Makes what a conditional write has `seen` into what a get would show. Taking a hidden row for absent would let
    /// the write replace it, and testing it would tell what it holds, so that is refused.
    pub(crate) async fn review_seen(
        &self,
        Transaction { table, partition, suffixes, .. }: &Transaction<'_>,
        seen: &mut Seen,
        tests_statics: bool,
    ) -> Result<(), Error> {
        let has_statics = suffixes.first().is_some_and(|first| first == key::STATIC);
        let statics = if has_statics { seen.records[0].clone() } else { record::EMPTY.to_vec() };
        let mut has_row = false;
        // The static row comes last, and is shown by itself only if no other is.
        for (at, suffix) in suffixes.iter().enumerate().rev() {
            let stored = Held {
                key: [partition, &suffix[..]].concat(),
                record: seen.records[at].clone(),
                statics: statics.clone(),
            };
            if suffix == key::STATIC && has_row || !stored.row(table, self.context.now).is_live() {
                continue;
            }
            let mut held = vec![stored];
            self.review(table, Reading::Get, &mut held).await?;
            match held.pop() {
                Some(shown) if has_statics => [seen.records[at], seen.records[0]] = [shown.record, shown.statics],
                Some(shown) => seen.records[at] = shown.record,
                None if suffix == key::STATIC && !tests_statics => seen.records[at] = record::EMPTY.to_vec(),
                None => {
                    let refusal = format!("An observer of {table} hides this row, so no condition can be tested on it");
                    return Err(Error::Invalid(refusal));
                }
            }
            has_row = true;
        }
        Ok(())
    }
}
