//! A disk in memory that fails on demand, for tests and simulations.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Disk, DiskFile};

const SECTOR_BYTES: usize = 512;

/// Clones are handles to the same disk. A folder within it is only a prefix of names, which a handle may carry.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<State>>, String);

#[derive(Default)]
struct State {
    names: Names,
    synced_names: Names,
    /// Each change to the folder since it was synced, as what it did to one or two names.
    unsynced_changes: Vec<Vec<(String, Option<Inode>)>>,
    changes: u64,
    /// The disk is dead once it has made this many changes.
    lifetime: Option<u64>,
    capacity_bytes: Option<usize>,
    syncs_fail: bool,
    cold: bool,
}

type Names = BTreeMap<String, Inode>;
type Inode = Arc<Mutex<Content>>;

#[derive(Default)]
struct Content {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    unsynced_writes: Vec<(usize, Vec<u8>)>,
}

impl MemoryDisk {
    pub fn new() -> Self {
        Self::default()
    }

    /// Kills this disk, and returns what is found on it when the power is back. The seed decides which unsynced
    /// sectors and changes to the folder survive. Four seeds in a row try none, the last change alone, half, and all.
    pub fn power_cut(&self, seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let (survival, last_survives) = [(0.0, false), (0.0, true), (0.5, false), (1.0, true)][seed as usize % 4];
        let mut state = self.0.lock();
        state.lifetime = Some(0);
        let mut names = state.synced_names.clone();
        for (change, count) in state.unsynced_changes.iter().zip(1..) {
            if random.random_bool(survival) || (last_survives && count == state.unsynced_changes.len()) {
                apply(change, &mut names);
            }
        }
        for inode in names.values_mut() {
            let content = inode.lock();
            let mut bytes = content.synced.clone();
            for (offset, written) in &content.unsynced_writes {
                for (sector, at) in written.chunks(SECTOR_BYTES).zip((*offset..).step_by(SECTOR_BYTES)) {
                    if random.random_bool(survival) {
                        overwrite(&mut bytes, at, sector);
                    }
                }
            }
            drop(content);
            *inode = Arc::new(Mutex::new(Content { synced: bytes.clone(), bytes, unsynced_writes: Vec::new() }));
        }
        Self(Arc::new(Mutex::new(State { synced_names: names.clone(), names, ..State::default() })), String::new())
    }

    /// How many writes, syncs and changes to the folder have been made.
    pub fn changes(&self) -> u64 {
        self.0.lock().changes
    }

    /// Makes everything fail after that many more changes.
    pub fn die_after(&self, changes: u64) {
        let mut state = self.0.lock();
        state.lifetime = Some(state.changes + changes);
    }

    pub fn set_capacity(&self, bytes: Option<usize>) {
        self.0.lock().capacity_bytes = bytes;
    }

    /// While on, syncing a file fails.
    pub fn set_syncs_fail(&self, fail: bool) {
        self.0.lock().syncs_fail = fail;
    }

    /// While on, nothing can be read without waiting.
    pub fn set_cold(&self, cold: bool) {
        self.0.lock().cold = cold;
    }

    pub fn used_bytes(&self) -> usize {
        self.0.lock().used_bytes()
    }

    fn full(&self, name: &str) -> String {
        format!("{}{name}", self.1)
    }

    fn change_folder(&self, change: impl FnOnce(&State) -> io::Result<Vec<(String, Option<Inode>)>>) -> io::Result<()> {
        let mut state = self.0.lock();
        state.begin_change()?;
        let change = change(&state)?;
        apply(&change, &mut state.names);
        state.unsynced_changes.push(change);
        Ok(())
    }
}

impl State {
    fn check_alive(&self) -> io::Result<()> {
        match self.lifetime {
            Some(lifetime) if self.changes >= lifetime => Err(io::Error::other("the power is off")),
            _ => Ok(()),
        }
    }

    fn begin_change(&mut self) -> io::Result<()> {
        self.check_alive()?;
        self.changes += 1;
        Ok(())
    }

    fn inode(&self, name: &str) -> io::Result<Inode> {
        self.names.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn used_bytes(&self) -> usize {
        let mut seen = BTreeSet::new();
        self.names.values().filter(|inode| seen.insert(Arc::as_ptr(inode))).map(|inode| inode.lock().bytes.len()).sum()
    }
}

fn apply(change: &[(String, Option<Inode>)], names: &mut Names) {
    for (name, inode) in change {
        match inode {
            Some(inode) => names.insert(name.clone(), inode.clone()),
            None => names.remove(name),
        };
    }
}

fn overwrite(bytes: &mut Vec<u8>, offset: usize, written: &[u8]) {
    let end = offset + written.len();
    if let Some(missing) = end.checked_sub(bytes.len()) {
        bytes.extend_from_slice(&vec![0; missing]);
    }
    bytes[offset..end].copy_from_slice(written);
}

impl Disk for MemoryDisk {
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let inode = Inode::default();
        self.change_folder(|_| Ok(vec![(self.full(name), Some(inode.clone()))]))?;
        Ok(Box::new(MemoryFile { disk: self.clone(), inode }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let state = self.0.lock();
        state.check_alive()?;
        Ok(Box::new(MemoryFile { disk: self.clone(), inode: state.inode(&self.full(name))? }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change_folder(|state| {
            Ok(vec![(self.full(from), None), (self.full(to), Some(state.inode(&self.full(from))?))])
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.change_folder(|state| state.inode(&self.full(name)).map(|_| vec![(self.full(name), None)]))
    }

    fn link(&self, name: &str, path: &str) -> io::Result<()> {
        self.change_folder(|state| Ok(vec![(self.full(path), Some(state.inode(&self.full(name))?))]))
    }

    fn within(&self, path: &str) -> io::Result<Arc<dyn Disk>> {
        Ok(Arc::new(Self(self.0.clone(), self.full(path) + "/")))
    }

    fn create_folder(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn remove_folder(&self, path: &str) -> io::Result<()> {
        let prefix = self.full(path) + "/";
        let is_inside = |name: &&String| name.starts_with(&prefix);
        self.change_folder(|state| Ok(state.names.keys().filter(is_inside).map(|name| (name.clone(), None)).collect()))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let state = self.0.lock();
        let names = state.names.keys().filter_map(|name| name.strip_prefix(&self.1)?.split('/').next());
        Ok(BTreeSet::from_iter(names).into_iter().map(Into::into).collect())
    }

    fn sync_folder(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        state.begin_change()?;
        state.synced_names = state.names.clone();
        state.unsynced_changes.clear();
        Ok(())
    }

    fn release(&self) -> io::Result<()> {
        Ok(())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.full(name).into()
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    inode: Inode,
}

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.inode.lock().bytes.len() as u64)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.disk.0.lock().check_alive()?;
        let (content, wanted) = (self.inode.lock(), offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(content.bytes.get(wanted).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if self.disk.0.lock().cold {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.read(offset, buffer)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.begin_change()?;
        let room = state.capacity_bytes.map_or(usize::MAX, |capacity| capacity.saturating_sub(state.used_bytes()));
        let mut content = self.inode.lock();
        let fitting = content.bytes.len().saturating_add(room).saturating_sub(offset as usize).min(bytes.len());
        if fitting > 0 {
            overwrite(&mut content.bytes, offset as usize, &bytes[..fitting]);
            content.unsynced_writes.push((offset as usize, bytes[..fitting].to_vec()));
        }
        if fitting < bytes.len() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.begin_change()?;
        if state.syncs_fail {
            return Err(io::Error::other("the sync failed"));
        }
        let Content { synced, unsynced_writes, .. } = &mut *self.inode.lock();
        unsynced_writes.drain(..).for_each(|(offset, written)| overwrite(synced, offset, &written));
        Ok(())
    }
}
