//! The folder that holds all of a node's tables: how its files are named, and what they share.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gyre_model::{TableId, codec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log::Sequence;
use crate::sorted::BlockCache;
use crate::{Background, Disk, DiskFile, Environment, Error, Result};

/// Tells apart the sorted files of a node. Later files have higher numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FileNumber(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    /// A commit log segment, by the first write in it.
    Segment(Sequence),
    Manifest(TableId),
    /// A manifest that is being written.
    Draft(TableId),
    Rows(TableId, FileNumber),
    Index(TableId, FileNumber),
    /// Of an archive.
    Description,
}

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        let (stem, extension) = text.split_once('.')?;
        let table = || stem.split('-').next()?.parse().ok().map(TableId);
        let number = || stem.split_once('-')?.1.parse().ok().map(FileNumber);
        let name = match extension {
            "log" => Self::Segment(Sequence(stem.parse().ok()?)),
            "manifest" => Self::Manifest(table()?),
            "draft" => Self::Draft(table()?),
            "rows" => Self::Rows(table()?, number()?),
            "index" => Self::Index(table()?, number()?),
            "description" => Self::Description,
            _ => return None,
        };
        (name.to_string() == text).then_some(name)
    }

    pub fn table(self) -> Option<TableId> {
        match self {
            Self::Segment(_) | Self::Description => None,
            Self::Manifest(table) | Self::Draft(table) | Self::Rows(table, _) | Self::Index(table, _) => Some(table),
        }
    }

    pub fn number(self) -> Option<FileNumber> {
        match self {
            Self::Rows(_, number) | Self::Index(_, number) => Some(number),
            _ => None,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Segment(first) => write!(f, "{:016}.log", first.0),
            Self::Manifest(table) => write!(f, "{}.manifest", table.0),
            Self::Draft(table) => write!(f, "{}.draft", table.0),
            Self::Rows(table, number) => write!(f, "{}-{:06}.rows", table.0, number.0),
            Self::Index(table, number) => write!(f, "{}-{:06}.index", table.0, number.0),
            Self::Description => write!(f, "snapshot.description"),
        }
    }
}

pub(crate) struct Folder {
    pub disk: Arc<dyn Disk>,
    pub background: Arc<dyn Background>,
    pub cache: Arc<BlockCache>,
    next_number: AtomicU64,
}

impl Folder {
    /// Also returns the files that are there, in order. Those with names that are not ours are left alone.
    pub fn open(environment: &Environment) -> Result<(Arc<Self>, Vec<Name>)> {
        let Environment { disk, background, budgets, .. } = environment.clone();
        let listed = disk.list().map_err(|cause| Error::io(disk.path(""), cause))?;
        let mut names: Vec<_> = listed.iter().filter_map(|text| Name::parse(text)).collect();
        names.sort_unstable();
        let highest = names.iter().filter_map(|name| name.number()).max().map_or(0, |number| number.0);
        let cache = BlockCache::new(budgets.cache_bytes);
        let folder = Self { disk, background, cache, next_number: AtomicU64::new(highest + 1) };
        // A process that was killed may have left changes that we are about to rely on.
        folder.sync()?;
        Ok((Arc::new(folder), names))
    }

    /// A folder in this one, whose blocks are not cached.
    pub fn within(&self, path: &str) -> Result<Arc<Self>> {
        let disk = self.disk.within(path).map_err(|cause| Error::io(self.disk.path(path), cause))?;
        let (background, cache) = (self.background.clone(), BlockCache::new(0));
        Ok(Arc::new(Self { disk, background, cache, next_number: AtomicU64::default() }))
    }

    pub fn unused_number(&self) -> FileNumber {
        FileNumber(self.next_number.fetch_add(1, Relaxed))
    }

    /// Keeps a number that a manifest mentions from being given out, even if its file is missing.
    pub fn reserve(&self, number: FileNumber) {
        self.next_number.fetch_max(number.0 + 1, Relaxed);
    }

    pub fn create(&self, name: Name) -> Result<Box<dyn DiskFile>> {
        self.disk.create(&name.to_string()).map_err(self.failed(name))
    }

    pub fn open_file(&self, name: Name) -> Result<Box<dyn DiskFile>> {
        self.disk.open(&name.to_string()).map_err(self.unreadable(name))
    }

    pub fn read_all(&self, name: Name) -> Result<Vec<u8>> {
        let file = self.open_file(name)?;
        let mut bytes = vec![0; file.size().map_err(self.failed(name))? as usize];
        file.read(0, &mut bytes).map_err(self.unreadable(name))?;
        Ok(bytes)
    }

    pub fn rename(&self, from: Name, to: Name) -> Result<()> {
        self.disk.rename(&from.to_string(), &to.to_string()).map_err(self.failed(to))
    }

    pub fn remove(&self, name: Name) -> Result<()> {
        match self.disk.remove(&name.to_string()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(self.failed(name)),
        }
    }

    /// Removes a file that nothing refers to. If that fails, the next start does it.
    pub fn discard(&self, name: Name) {
        if let Err(error) = self.remove(name) {
            tracing::warn!("an unused file stays until the next start: {error}");
        }
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync_folder().map_err(|cause| Error::io(self.disk.path(""), cause))
    }

    pub fn path(&self, name: Name) -> std::path::PathBuf {
        self.disk.path(&name.to_string())
    }

    pub fn failed(&self, name: Name) -> impl Fn(io::Error) -> Error {
        move |cause| Error::io(self.path(name), cause)
    }

    pub fn unreadable(&self, name: Name) -> impl Fn(io::Error) -> Error {
        move |cause| Error::reading(self.path(name), cause)
    }

    pub fn corrupt(&self, name: Name, reason: impl Into<String>) -> Error {
        Error::Corrupt { file: self.path(name), reason: reason.into() }
    }

    /// Refuses a file whose format is not one from the first up to `known`.
    pub fn check_version(&self, name: Name, version: u32, known: u32) -> Result<()> {
        let unknown = || Error::UnknownVersion { file: self.path(name), version };
        if (1..=known).contains(&version) { Ok(()) } else { Err(unknown()) }
    }

    /// Bytes of another layout may happen to decode, but hardly ever encode the same again.
    pub fn decode<T: Serialize + DeserializeOwned>(&self, name: Name, bytes: &[u8]) -> Result<T> {
        let decoded = codec::decode(bytes).ok().filter(|decoded: &T| codec::encode(decoded) == bytes);
        decoded.ok_or_else(|| Error::UnknownLayout { file: self.path(name) })
    }
}
