//! One table's memtables and files, and the changes from one set of them to the next.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use gyre_model::schema::{Index, IndexId};
use gyre_model::{Span, TableId};
use parking_lot::{Mutex, MutexGuard};

use crate::attach::{Attachment, IndexFiles};
use crate::folder::{Folder, Name};
use crate::log::Sequence;
use crate::loss::partitions_between;
use crate::manifest::{ListedIndex, ListedSsTable, Manifest};
use crate::memtable::{Memory, Memtable};
use crate::repaired::Repaired;
use crate::{Error, Indexer, Loss, Result, SortedFile, SsTable, TableSpec};

pub(crate) struct Store {
    pub id: TableId,
    pub version: ArcSwap<Version>,
    /// The keys that flushes and compactions leave out.
    pub unwanted: ArcSwap<Vec<Span>>,
    /// Held by whoever has set those.
    pub discarding: tokio::sync::Mutex<()>,
    /// The time that reads have lost on its having several SSTables, in rows that could have been rewritten instead.
    pub lost_rows: AtomicU64,
    folder: Arc<Folder>,
    dropped: AtomicBool,
    /// Held while anything but the memtables changes. It says whether there is a manifest on disk.
    has_manifest: Mutex<bool>,
}

/// What a table consists of for a while. Only its last memtable changes.
#[derive(Clone)]
pub(crate) struct Version {
    pub spec: TableSpec,
    pub indexes: Vec<Attachment>,
    /// Oldest first. All but the last are frozen.
    pub memtables: Vec<Arc<Memtable>>,
    pub sstables: Vec<Arc<SsTable>>,
    /// The table's writes before this are in its SSTables.
    pub flushed: Sequence,
    pub losses: Vec<Loss>,
    pub repaired: Arc<Repaired>,
}

impl Version {
    #[inline]
    pub fn active(&self) -> &Arc<Memtable> {
        self.memtables.last().expect("a table has a memtable")
    }

    /// The spec, with what repairs have achieved. It holds for all that was written before the call.
    pub fn repaired_spec(&self) -> TableSpec {
        TableSpec { repaired_before: self.spec.repaired_before.max(self.repaired.before()), ..self.spec.clone() }
    }

    pub fn frozen(&self) -> &[Arc<Memtable>] {
        &self.memtables[..self.memtables.len() - 1]
    }

    /// The first write that only the commit log has on disk.
    pub fn first_unflushed(&self) -> Option<Sequence> {
        self.memtables[0].first.get().copied()
    }

    /// The indexes that have to be built for `sstable`.
    pub fn lacking(&self, sstable: &SsTable) -> Vec<Attachment> {
        self.indexes.iter().filter(|attached| !sstable.is_indexed_by(attached)).cloned().collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<SortedFile>> {
        self.sstables.iter().flat_map(|sstable| sstable.files())
    }

    fn manifest(&self) -> Manifest {
        let index = |index: &IndexFiles| ListedIndex {
            id: index.id,
            round: index.round,
            files: index.files.iter().map(|file| file.number()).collect(),
        };
        let sstable = |sstable: &Arc<SsTable>| ListedSsTable {
            rows: sstable.number(),
            tokens: partitions_between(sstable.first_key(), sstable.last_key()),
            first_deletion: sstable.first_deletion(),
            indexes: sstable.indexes.iter().map(index).collect(),
        };
        Manifest {
            flushed: self.flushed,
            marks: self.repaired.marks(),
            rounds: self.indexes.iter().map(|attached| (attached.id, attached.round)).collect(),
            sstables: self.sstables.iter().map(sstable).collect(),
            losses: self.losses.clone(),
        }
    }

    /// Lets go of the files of indexes that were dropped, and returns whether there were any.
    fn prune(&mut self) -> bool {
        let is_wanted = |index: &IndexFiles| self.indexes.iter().any(|attached| attached.id == index.id);
        let mut pruned = false;
        for sstable in self.sstables.iter_mut().filter(|sstable| !sstable.indexes.iter().all(is_wanted)) {
            Arc::make_mut(sstable).indexes.retain(is_wanted);
            pruned = true;
        }
        pruned
    }
}

fn attach(spec: &TableSpec, indexer: Indexer, rounds: &[(IndexId, u32)]) -> Vec<Attachment> {
    let attach = |index: &Index| Attachment {
        id: index.id,
        index: indexer(&spec.table, index),
        round: rounds.iter().find(|(id, _)| *id == index.id).map_or(0, |&(_, round)| round),
    };
    spec.table.indexes.iter().map(attach).collect()
}

impl Store {
    /// Opens the files that the manifest lists. An index whose files do not open is left to be built again, and an
    /// SSTable that is too damaged to open becomes a loss. Nothing is written, so a full disk does not matter.
    pub fn open(
        folder: &Arc<Folder>,
        memory: &Arc<Memory>,
        indexer: Indexer,
        spec: TableSpec,
        manifest: Option<Manifest>,
    ) -> Result<Arc<Self>> {
        let (id, has_manifest, manifest) =
            (spec.table.id, Mutex::new(manifest.is_some()), manifest.unwrap_or_default());
        let indexes = attach(&spec, indexer, &manifest.rounds);
        let (mut sstables, mut losses) = (Vec::new(), manifest.losses);
        losses.iter().filter_map(|loss| loss.name()?.number()).for_each(|number| folder.reserve(number));
        losses.retain(|loss| {
            let returned = loss.name().filter(|_| loss.is_whole).and_then(|name| SsTable::open(folder, name).ok());
            returned.map(|sstable| sstables.push(Arc::new(sstable))).is_none()
        });
        for listed in manifest.sstables {
            let name = Name::Rows(id, listed.rows);
            folder.reserve(listed.rows);
            let mut sstable = match SsTable::open(folder, name) {
                Err(error @ Error::Corrupt { .. }) => {
                    tracing::error!("{error}");
                    tracing::debug!(target: "recovery", file = %name, "unreadable file given up");
                    let loss = Loss::new(name, &error, vec![listed.tokens], listed.first_deletion);
                    losses.push(Loss { is_whole: true, ..loss });
                    continue;
                }
                opened => opened?,
            };
            for ListedIndex { id: index, round, files } in listed.indexes {
                files.iter().for_each(|&number| folder.reserve(number));
                let Some(attached) = indexes.iter().find(|attached| attached.id == index) else { continue };
                let files = files.into_iter().map(|number| SortedFile::open(folder, Name::Index(id, number)));
                match files.collect::<Result<_>>().and_then(|files| attached.open(round, files)) {
                    Ok(opened) => sstable.indexes.push(opened),
                    Err(error) => tracing::warn!("an index of {} will be rebuilt: {error}", spec.table),
                }
            }
            sstables.push(Arc::new(sstable));
        }
        let memtables = vec![Memtable::new(memory)];
        let repaired = Repaired::new(manifest.marks, manifest.flushed);
        let flushed = manifest.flushed;
        let version = ArcSwap::from_pointee(Version { spec, indexes, memtables, sstables, flushed, losses, repaired });
        Ok(Arc::new(Self {
            id,
            version,
            unwanted: ArcSwap::default(),
            discarding: Default::default(),
            lost_rows: AtomicU64::new(0),
            folder: folder.clone(),
            dropped: AtomicBool::new(false),
            has_manifest,
        }))
    }

    /// Starts a new memtable, unless the last has no writes. The caller keeps writes from being applied meanwhile,
    /// and `next` is the one that would be.
    pub fn freeze(&self, next: Sequence, memory: &Arc<Memory>) {
        let active = self.version.load().active().clone();
        if active.first.get().is_some() {
            active.frozen_at.get_or_init(|| next);
            let fresh = Memtable::new(memory);
            self.version.rcu(|version| {
                let mut version = Version::clone(version);
                version.memtables.push(fresh.clone());
                version
            });
        }
    }

    /// Waits for the change that is under way, if any.
    pub fn edit(&self) -> Edit<'_> {
        let has_manifest = self.has_manifest.lock();
        Edit { store: self, has_manifest, version: Version::clone(&self.version.load()) }
    }

    /// Takes on a new schema.
    pub fn alter(&self, spec: TableSpec, indexer: Indexer) {
        let mut edit = self.edit();
        edit.version.indexes = attach(&spec, indexer, &edit.version.manifest().rounds);
        edit.version.spec = spec;
        edit.publish();
        if edit.version.prune()
            && let Err(error) = edit.commit()
        {
            tracing::warn!("the files of a dropped index stay for now: {error}");
        }
    }

    /// Removes the table's files, each once its last reader is done.
    pub fn destroy(&self) {
        let edit = self.edit();
        self.dropped.store(true, Relaxed);
        edit.version.files().for_each(|file| file.set_kept(false));
        edit.version.losses.iter().filter_map(Loss::name).for_each(|name| self.folder.discard(name));
        if *edit.has_manifest {
            self.folder.discard(Name::Manifest(self.id));
        }
    }

    pub fn is_dropped(&self) -> bool {
        self.dropped.load(Relaxed)
    }
}

/// A change to a table, with all others held off. Nothing happens unless it is committed.
pub(crate) struct Edit<'a> {
    store: &'a Store,
    has_manifest: MutexGuard<'a, bool>,
    /// Its list of memtables is not used: a memtable goes when `flushed` passes it.
    pub version: Version,
}

impl Edit<'_> {
    /// Makes sure that there is a manifest. It comes before the first SSTable, so a table with files and no manifest
    /// has lost it.
    pub fn ensure_manifest(self) -> Result<()> {
        if *self.has_manifest { Ok(()) } else { self.commit() }
    }

    /// Makes the change durable, then visible. The files that it adds are already synced.
    pub fn commit(mut self) -> Result<()> {
        let Store { id, folder, .. } = self.store;
        if self.store.is_dropped() {
            return Ok(());
        }
        self.version.prune();
        self.version.manifest().draft(folder, *id)?;
        self.version.files().for_each(|file| file.set_kept(true));
        Manifest::adopt_draft(folder, *id)?;
        *self.has_manifest = true;
        let damaged = self.version.losses.iter().filter_map(|loss| loss.name()?.number());
        let live: BTreeSet<_> = self.version.files().map(|file| file.number()).chain(damaged).collect();
        self.publish().files().filter(|file| !live.contains(&file.number())).for_each(|file| file.set_kept(false));
        Ok(())
    }

    /// Returns the version that it replaces.
    fn publish(&self) -> Arc<Version> {
        self.store.version.rcu(|current| {
            let mut memtables = current.memtables.clone();
            memtables.retain(|memtable| {
                // One that is being frozen right now is after all that were flushed.
                memtable.frozen_at.get().is_none_or(|&frozen_at| frozen_at > self.version.flushed)
            });
            Version { memtables, ..self.version.clone() }
        })
    }
}
