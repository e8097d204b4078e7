//! The node's identity and its metadata log on disk, in sled.
//!
//! Every value is a format version of one byte followed by the record in [`codec`]'s encoding. Log entries are kept
//! under `entry/` and their index in big-endian order; the other keys are the [`Key`]s here.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use gyre_model::codec;
use gyre_ring::NodeId;
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::founding::Charter;
use crate::log::{Applied, Types};
use crate::reserve;
use crate::tasks::blocking;

const FORMAT_VERSION: u8 = 2;
const CACHE_BYTES: u64 = 256 << 10;
const ROOM_RETRY: Duration = Duration::from_secs(1);

pub struct Key<T>(&'static str, PhantomData<T>);

/// The id lives with the votes, so that a node which has forgotten them is a new node.
const IDENTITY: Key<Identity> = Key("identity", PhantomData);
pub const CHARTER: Key<Charter> = Key("charter", PhantomData);
/// Set once the node has heard that it is a former member.
pub const DEPARTED: Key<()> = Key("departed", PhantomData);
pub const VOTE: Key<VoteOf<Types>> = Key("vote", PhantomData);
pub const PURGED: Key<LogIdOf<Types>> = Key("purged", PhantomData);
pub const APPLIED: Key<Applied> = Key("applied", PhantomData);

#[derive(Clone, Copy, Serialize, serde::Deserialize)]
struct Identity {
    node: NodeId,
    starts: u64,
}

#[derive(Clone)]
pub struct Store {
    files: Arc<Files>,
    identity: Identity,
}

struct Files {
    db: sled::Db,
    folder: PathBuf,
    is_stopping: AtomicBool,
    /// Dropped after `db`, which tells its receivers that the files are closed.
    open: watch::Sender<()>,
}

/// Changes that are made all or none.
#[derive(Default)]
pub struct Batch(sled::Batch);

impl Store {
    /// Blocks. The first time, it draws the node's id.
    pub fn open(folder: &Path) -> io::Result<Self> {
        reserve::make_room(folder).map_err(|cause| failure(folder, cause))?;
        let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = config.open().map_err(|cause| failure(folder, cause))?;
        let files =
            Arc::new(Files { db, folder: folder.to_owned(), is_stopping: false.into(), open: watch::Sender::new(()) });
        let node = NodeId(uuid::Builder::from_random_bytes(rand::random()).into_uuid());
        let mut store = Self { files, identity: Identity { node, starts: 0 } };
        store.identity = store.get(IDENTITY)?.unwrap_or(store.identity);
        store.identity.starts += 1;
        store.commit_blocking(Batch::default().put(IDENTITY, &store.identity))?;
        sync(folder).and_then(|()| sync(&folder.join(".."))).map_err(|cause| failure(folder, cause))?;
        Ok(store)
    }

    pub fn node(&self) -> NodeId {
        self.identity.node
    }

    /// How often the store has been opened.
    pub fn starts(&self) -> u64 {
        self.identity.starts
    }

    pub fn folder(&self) -> &Path {
        &self.files.folder
    }

    pub fn get<T: DeserializeOwned>(&self, key: Key<T>) -> io::Result<Option<T>> {
        self.files.db.get(key.0).transpose().map(|value| self.decode(value)).transpose()
    }

    pub fn entries(
        &self,
        indexes: impl RangeBounds<u64>,
    ) -> impl DoubleEndedIterator<Item = io::Result<EntryOf<Types>>> {
        let key = |bound: Bound<&u64>, furthest| match bound {
            Bound::Unbounded => Bound::Included(entry_key(furthest)),
            bound => bound.map(|&index| entry_key(index)),
        };
        let keys = (key(indexes.start_bound(), 0), key(indexes.end_bound(), u64::MAX));
        self.files.db.range(keys).values().map(|value| self.decode(value))
    }

    /// Returns once the batch is on disk.
    pub async fn commit(&self, batch: Batch) -> io::Result<()> {
        self.await_room().await?;
        let store = self.clone();
        blocking(move || store.commit_blocking(batch)).await
    }

    /// Call it before [`Self::commit_blocking`]. One failed write would stop the store until the node restarts, so on a
    /// disk that is full beyond the reserve it waits instead.
    pub async fn await_room(&self) -> io::Result<()> {
        let make_room = || {
            let folder = self.files.folder.clone();
            blocking(move || reserve::make_room(&folder))
        };
        let mut has_warned = false;
        while let Err(cause) = make_room().await
            && cause.kind() == io::ErrorKind::StorageFull
        {
            if self.files.is_stopping.load(Relaxed) {
                return Err(failure(self.folder(), cause));
            }
            if !std::mem::replace(&mut has_warned, true) {
                tracing::error!("{}", failure(self.folder(), cause));
            }
            tokio::time::sleep(ROOM_RETRY).await;
        }
        Ok(())
    }

    /// From now on a full disk fails a change, so that it cannot keep the node from stopping.
    pub fn stop_waiting(&self) {
        self.files.is_stopping.store(true, Relaxed);
    }

    pub fn commit_blocking(&self, batch: Batch) -> io::Result<()> {
        let Files { db, folder, .. } = &*self.files;
        db.apply_batch(batch.0).and_then(|()| db.flush()).map_err(|cause| failure(folder, cause))?;
        sync_files(folder).map_err(|cause| failure(folder, cause))
    }

    /// Returns once all clones are gone too.
    pub async fn close(self) {
        let mut open = self.files.open.subscribe();
        blocking(move || drop(self)).await;
        _ = open.changed().await;
    }

    fn decode<T: DeserializeOwned>(&self, value: sled::Result<sled::IVec>) -> io::Result<T> {
        let folder = self.folder();
        match value.map_err(|cause| failure(folder, cause))?.split_first() {
            Some((&FORMAT_VERSION, record)) => codec::decode(record).map_err(|cause| failure(folder, cause)),
            _ => Err(failure(folder, "a record is in an unknown format: run the release of Gyre that wrote it")),
        }
    }
}

impl Batch {
    pub fn put<T: Serialize>(mut self, key: Key<T>, value: &T) -> Self {
        self.0.insert(key.0, encode(value));
        self
    }

    pub fn put_entry(mut self, entry: EntryOf<Types>) -> Self {
        self.0.insert(entry_key(entry.log_id.index), encode(&entry));
        self
    }

    pub fn remove_entry(mut self, index: u64) -> Self {
        self.0.remove(entry_key(index));
        self
    }
}

fn entry_key(index: u64) -> Vec<u8> {
    [&b"entry/"[..], &index.to_be_bytes()].concat()
}

fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut value = vec![FORMAT_VERSION];
    codec::encode_into(record, &mut value);
    value
}

/// sled's flush does not outlast a power cut: on Linux it may only call `sync_file_range`, and it never syncs the
/// files in which it keeps large values.
fn sync_files(folder: &Path) -> io::Result<()> {
    let blobs = folder.join("blobs");
    for blob in std::fs::read_dir(&blobs)? {
        match sync(&blob?.path()) {
            // sled deletes in the background the blobs that it has replaced.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            synced => synced?,
        }
    }
    sync(&blobs)?;
    sync(&folder.join("db"))
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn failure(folder: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot use the metadata store {}: {cause}", folder.display()))
}
