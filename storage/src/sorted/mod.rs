//! Sorted files: immutable maps from bytes to bytes, whose entries are numbered in key order. An SSTable is one, and
//! so is each file of an index.
//!
//! ```text
//! file    = (data block+ | section)* | contents | footer | trailer
//! section = a block that lists up to 128 data blocks | Bloom filter | length of the filter (4)
//! listing = key: the least that may be in the part listed, value: extent | number of its first entry (4)
//! extent  = offset (8) | length (4)
//! trailer = extent of the contents | extent of the footer | entries (4) | version (4) | "GYRS" | CRC-32 (4)
//! ```
//!
//! The contents are a [`block`] that lists the sections. Only they and the footer stay in memory, which is some 90
//! bytes for half a megabyte; sections and data blocks go through the cache. Each part is stored as
//! `bytes | length before LZ4, or 0 if not compressed (4) | CRC-32 (4)`. The checksum starts from the part's offset,
//! so that the right bytes in the wrong place fail it too. Numbers are little-endian.

mod block;
mod cache;
mod cursor;
mod filter;
mod listing;
mod read_ahead;
mod writer;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use block::Block;
pub(crate) use cache::{BlockCache, Loan};
pub use cursor::{FileCursor, RowPlace};
pub(crate) use filter::FilterHash;
use gyre_model::varint::take_array;
use listing::{Contents, Listing, Section};
use read_ahead::ReadAhead;
pub use writer::{Layout, SortedWriter};

use crate::folder::{FileNumber, Folder, Name};
use crate::{Class, DiskFile, Error, Result};

const VERSION: u32 = 1;
const MAGIC: &[u8; 4] = b"GYRS";
const TRAILER_BYTES: usize = 40;
/// What follows each stored part.
const SEAL_BYTES: usize = 8;

/// How a read may use the disk and the block cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Uses only the block cache and the system's page cache, and otherwise fails with [`Error::WouldBlock`].
    NoWait,
    Wait,
    /// Waits, and adds no data to the cache.
    Bulk,
}

pub struct SortedFile {
    file: Handle,
    contents: Arc<Contents>,
    footer: Arc<[u8]>,
    len: u32,
    disk_bytes: u64,
}

impl SortedFile {
    /// Opens a file that a manifest lists.
    pub(crate) fn open(folder: &Arc<Folder>, name: Name) -> Result<Arc<Self>> {
        Self::load(Handle::new(folder, name, folder.open_file(name)?, true))
    }

    fn load(file: Handle) -> Result<Arc<Self>> {
        let failed = || file.folder.unreadable(file.name);
        let disk_bytes = file.io().size().map_err(failed())?;
        let mut trailer = [0; TRAILER_BYTES];
        file.io().read(disk_bytes.saturating_sub(TRAILER_BYTES as u64), &mut trailer).map_err(failed())?;
        let rest = &mut &trailer[..];
        let (contents, footer) = (Extent::take(rest), Extent::take(rest));
        let (len, version, magic, checksum) = (take_u32(rest), take_u32(rest), take_array(rest), take_u32(rest));
        if magic != *MAGIC || checksum != crc32fast::hash(&trailer[..TRAILER_BYTES - 4]) {
            return Err(file.corrupt("its trailer fails its checksum"));
        }
        file.folder.check_version(file.name, version, VERSION)?;
        let fits = |part: Extent, least: usize| {
            part.len as usize >= least + SEAL_BYTES && part.offset.saturating_add(part.len.into()) <= disk_bytes
        };
        if !fits(contents, block::HEADER_BYTES) || !fits(footer, 0) {
            return Err(Error::UnknownLayout { file: file.folder.path(file.name) });
        }
        let (contents, footer) = (Block::new(file.read(contents, Access::Wait)?), file.read(footer, Access::Wait)?);
        let contents = Listing::new(contents, 0..len, &file.folder.cache);
        Ok(Arc::new(Self { file, contents, footer, len, disk_bytes }))
    }

    /// It is at no entry until it seeks.
    pub fn cursor(&self, access: Access) -> FileCursor<'_> {
        FileCursor::new(self, access)
    }

    /// What was given to [`SortedWriter::finish`].
    pub fn footer(&self) -> &[u8] {
        &self.footer
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn disk_bytes(&self) -> u64 {
        self.disk_bytes
    }

    /// Marks the file as damaged, and returns the error that says so.
    pub fn corrupt(&self, reason: impl Into<String>) -> Error {
        self.file.corrupt(reason)
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.file.damaged.load(Relaxed)
    }

    pub(crate) fn name(&self) -> Name {
        self.file.name
    }

    pub(crate) fn number(&self) -> FileNumber {
        self.file.number
    }

    /// A file that is not kept is removed when it is dropped. A new one is not kept.
    pub(crate) fn set_kept(&self, kept: bool) {
        self.file.kept.store(kept, Relaxed);
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.file.io().sync().map_err(self.file.folder.failed(self.file.name))
    }

    #[inline]
    fn section(&self, at: usize, access: Access) -> Result<Arc<Section>> {
        self.contents.get(at, access, |extent| {
            let keys = Block::new(self.file.read(extent, access)?);
            Ok(Listing::new(keys, self.contents.numbers_of(at), &self.file.folder.cache))
        })
    }

    #[inline]
    fn block(&self, section: &Arc<Section>, at: usize, access: Access, ahead: &mut ReadAhead) -> Result<Block> {
        section.get(at, access, |extent| {
            let held = (access == Access::Bulk).then(|| ahead.get(self.file.io(), self.disk_bytes, extent)).flatten();
            held.map_or_else(|| self.file.read(extent, access), |stored| self.file.unseal(stored, extent.offset))
                .map(Block::new)
        })
    }
}

/// Where a stored part is, its seal included.
#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    len: u32,
}

impl Extent {
    fn put(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.offset.to_le_bytes());
        out.extend_from_slice(&self.len.to_le_bytes());
    }

    #[inline]
    fn take(bytes: &mut &[u8]) -> Self {
        Self { offset: u64::from_le_bytes(take_array(bytes)), len: take_u32(bytes) }
    }
}

#[inline]
fn take_u32(bytes: &mut &[u8]) -> u32 {
    u32::from_le_bytes(take_array(bytes))
}

fn checksum(offset: u64, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset as u32);
    hasher.update(bytes);
    hasher.finalize()
}

/// An open file, finished or not.
struct Handle {
    folder: Arc<Folder>,
    name: Name,
    number: FileNumber,
    /// Taken only when it is dropped.
    io: Option<Box<dyn DiskFile>>,
    kept: AtomicBool,
    damaged: AtomicBool,
}

impl Handle {
    fn new(folder: &Arc<Folder>, name: Name, io: Box<dyn DiskFile>, kept: bool) -> Self {
        let number = name.number().expect("sorted files are numbered");
        Self { folder: folder.clone(), name, number, io: Some(io), kept: kept.into(), damaged: false.into() }
    }

    fn io(&self) -> &dyn DiskFile {
        self.io.as_deref().expect("not yet dropped")
    }

    fn read(&self, extent: Extent, access: Access) -> Result<Arc<[u8]>> {
        /// Larger parts are rare, and not worth holding memory for.
        const SCRATCH_BYTES: usize = 128 << 10;
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; SCRATCH_BYTES]));
        SCRATCH.with_borrow_mut(|scratch| match scratch.get_mut(..extent.len as usize) {
            Some(stored) => self.read_through(stored, extent.offset, access),
            None => self.read_through(&mut vec![0; extent.len as usize], extent.offset, access),
        })
    }

    fn read_through(&self, stored: &mut [u8], offset: u64, access: Access) -> Result<Arc<[u8]>> {
        let outcome = match access {
            Access::NoWait => self.io().read_cached(offset, stored),
            Access::Wait | Access::Bulk => self.io().read(offset, stored),
        };
        outcome.map_err(|cause| match self.folder.unreadable(self.name)(cause) {
            Error::Corrupt { reason, .. } => self.corrupt(reason),
            error => error,
        })?;
        self.unseal(stored, offset)
    }

    fn unseal(&self, stored: &[u8], offset: u64) -> Result<Arc<[u8]>> {
        let (bytes, mut seal) = stored.split_at(stored.len() - SEAL_BYTES);
        let raw_len = take_u32(&mut seal) as usize;
        if take_u32(&mut seal) != checksum(offset, &stored[..stored.len() - 4]) {
            return Err(self.corrupt(format!("the block at byte {offset} fails its checksum")));
        }
        if raw_len == 0 {
            return Ok(bytes.into());
        }
        let mut raw: Arc<[u8]> = std::iter::repeat_n(0, raw_len).collect();
        match lz4_flex::block::decompress_into(bytes, Arc::get_mut(&mut raw).expect("not yet shared")) {
            Ok(len) if len == raw_len => Ok(raw),
            _ => Err(self.corrupt(format!("the block at byte {offset} does not decompress"))),
        }
    }

    fn corrupt(&self, reason: impl Into<String>) -> Error {
        self.damaged.store(true, Relaxed);
        self.folder.corrupt(self.name, reason)
    }
}

impl Drop for Handle {
    /// The last reader may be on any thread, and freeing a large file is slow.
    fn drop(&mut self) {
        if !*self.kept.get_mut() {
            let (folder, name, io) = (self.folder.clone(), self.name, self.io.take());
            let remove = move || {
                drop(io);
                folder.discard(name);
            };
            self.folder.background.spawn(Class::Flush, Box::new(remove));
        }
    }
}
