//! Flushing, compacting and building indexes. Each job writes new files, then swaps them in with one commit; if it
//! fails or gives up, they are removed and nothing has changed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gyre_model::record::Record;
use gyre_model::{Pruner, Seconds, Span};

use super::discard::lies_in;
use super::salvage::salvage;
use super::sweep::{Inputs, Sweeper};
use crate::attach::{Attachment, Builders};
use crate::log::Sequence;
use crate::sstable::SsTableWriter;
use crate::store::Store;
use crate::{Access, Class, Cursor, Direction, Engine, Error, Loss, MemtableView, Result, SsTable, Workspace};

/// Flushes the oldest memtable, compacts `inputs`, or indexes or salvages the only input.
pub(super) fn run(engine: &Engine, store: &Store, class: Class, inputs: &[Arc<SsTable>]) -> Result<()> {
    let job = Job { engine, store, class };
    job.check_wanted()?;
    match class {
        Class::Flush => {
            store.edit().ensure_manifest()?;
            let memtable = store.version.load().memtables[0].clone();
            let output = job.rewrite(Inputs { memtable: Some(&memtable), sstables: &[] })?;
            job.commit(&[], output, *memtable.frozen_at.get().expect("only frozen memtables are flushed"), None)
        }
        Class::Build => {
            tracing::debug!(target: "recovery", "index built for an SSTable that lacked it");
            job.commit(inputs, Some(SsTable::clone(&inputs[0])), Sequence(0), None)
        }
        _ if inputs.is_empty() => Ok(()),
        _ if inputs.len() == 1 && inputs[0].file.is_damaged() => job.salvage(inputs),
        _ => job.commit(inputs, job.rewrite(Inputs { memtable: None, sstables: inputs })?, Sequence(0), None),
    }
}

struct Job<'a> {
    engine: &'a Engine,
    store: &'a Store,
    class: Class,
}

impl Job<'_> {
    /// Merges the inputs into an SSTable with all its indexes, unless nothing is left of them.
    fn rewrite(&self, inputs: Inputs<'_>) -> Result<Option<SsTable>> {
        let (spec, mut builders, is_whole) = {
            let version = self.store.version.load();
            let is_whole = inputs.memtable.is_none() && inputs.sstables.len() == version.sstables.len();
            (
                version.repaired_spec(),
                self.builders(&version.indexes, inputs.bytes()),
                is_whole && version.losses.is_empty(),
            )
        };
        let now = self.engine.clock.now().seconds();
        let mut sweeper = Sweeper::new(self.store, inputs, &spec, now);
        let mut writer = SsTableWriter::create(&self.engine.folder, &spec.table, now, spec.forgets_before(now))?;

        let moment = inputs.memtable.map(|memtable| (memtable, memtable.moment()));
        let memtables = moment.iter().map(|(memtable, moment)| MemtableView { memtable, moment });
        let (mut cursor, all) =
            (Cursor::new(memtables, inputs.sstables, Direction::Forward, Access::Bulk), Span::all());
        cursor.seek(&all.start, &all.end)?;
        let (mut rows, unwanted) = (0, self.store.unwanted.load_full());
        let is_unwanted = |key: &[u8]| !unwanted.is_empty() && lies_in(key, &unwanted);
        let complete_before = if is_whole { spec.repaired_before } else { Seconds(0) };
        let mut pruner = spec.table.is_versioned().then(|| Pruner::new(&spec.table, now, complete_before));
        while cursor.step()? {
            self.check_wanted()?;
            let (key, record) = cursor.first_head();
            let needs_sweeping = sweeper.visit(key, record);
            let (key, record) = cursor.entry(needs_sweeping, &mut sweeper);
            let record = pruner.as_mut().map_or(record, |pruner| pruner.prune(key, record, &mut sweeper));
            if !Record::new(record).is_redundant() && !is_unwanted(key) {
                writer.add(key, record)?;
                builders.add(rows, key, record)?;
                rows += 1;
            }
        }
        let Some(mut sstable) = writer.finish()? else { return Ok(None) };
        sstable.attach(builders.finish()?);
        Ok(Some(sstable))
    }

    fn salvage(&self, damaged: &[Arc<SsTable>]) -> Result<()> {
        let table = self.store.version.load().spec.table.clone();
        let mut writer = SsTableWriter::create(&self.engine.folder, &table, self.engine.now(), Default::default())?;
        let loss = salvage(&damaged[0], &mut writer, || self.check_wanted())?;
        loss.iter().for_each(|loss| tracing::error!("{}: keeping the rest of it", loss.cause));
        self.commit(damaged, writer.finish()?, Sequence(0), loss)?;
        tracing::debug!(target: "recovery", %table, "damaged file salvaged");
        Ok(())
    }

    /// Puts `output` in the place of `replaced`. First it builds the indexes that `output` lacks, also those created
    /// meanwhile, so that an index that is usable stays so.
    fn commit(
        &self,
        replaced: &[Arc<SsTable>],
        mut output: Option<SsTable>,
        flushed: Sequence,
        loss: Option<Loss>,
    ) -> Result<()> {
        let mut edit = self.store.edit();
        while let Some(sstable) = &mut output
            && let lacking = edit.version.lacking(sstable)
            && !lacking.is_empty()
        {
            drop(edit);
            let outcome = self.index(sstable, &lacking);
            sstable.rows_indexed.store(0, Relaxed);
            outcome?;
            edit = self.store.edit();
        }
        let (version, written_bytes) = (&mut edit.version, output.as_ref().map_or(0, SsTable::disk_bytes));
        version.sstables.retain(|sstable| replaced.iter().all(|old| old.number() != sstable.number()));
        version.sstables.extend(output.map(Arc::new));
        version.flushed = version.flushed.max(flushed);
        version.losses.extend(loss);
        edit.commit().map(|()| self.engine.upkeep.tally.add(self.class, written_bytes))
    }

    fn index(&self, sstable: &mut SsTable, indexes: &[Attachment]) -> Result<()> {
        let (mut builders, mut cursor) = (self.builders(indexes, sstable.disk_bytes()), sstable.cursor(Access::Bulk));
        for row in 0..sstable.rows() {
            self.check_wanted()?;
            cursor.seek_number(row)?;
            builders.add(row, cursor.key(), cursor.value())?;
            sstable.rows_indexed.store(row, Relaxed);
        }
        drop(cursor);
        sstable.attach(builders.finish()?);
        Ok(())
    }

    fn builders(&self, indexes: &[Attachment], bytes: u64) -> Builders {
        let Engine { folder, budgets, .. } = self.engine;
        let workspace =
            Workspace { folder: folder.clone(), table: self.store.id, memory_bytes: budgets.builder_bytes() };
        Builders::new(indexes, workspace, bytes)
    }

    #[inline]
    fn check_wanted(&self) -> Result<()> {
        let gives_way = self.class != Class::Flush && self.engine.upkeep.closing.load(Relaxed);
        if gives_way || self.store.is_dropped() { Err(Error::Closed) } else { Ok(()) }
    }
}
