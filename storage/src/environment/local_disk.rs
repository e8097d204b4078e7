//! A folder of the real file system.
//!
//! The commit log and large files leave the last of the disk alone. So when it fills up, there is still room for the
//! small files and the metadata by which an operator frees space.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Disk, DiskFile, PAGE_BYTES};
use crate::{Error, Result};

const UNCACHED_WRITE_BYTES: usize = 256 << 10;
/// What is left alone, unless that is more than an eighth of the file system.
const SPARED_BYTES: u64 = 32 << 20;
/// A file may use the spared room while it is no larger.
const SMALL_FILE_BYTES: u64 = 64 << 10;

pub struct LocalDisk {
    path: PathBuf,
    /// Locked against other processes.
    folder: File,
}

impl LocalDisk {
    /// Creates the folder if need be, and fails if another process has it open.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io(path.to_owned(), cause);
        create_durably(&std::path::absolute(path).map_err(failed)?).map_err(failed)?;
        let folder = File::open(path).map_err(failed)?;
        match folder.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), folder }),
            Err(TryLockError::WouldBlock) => Err(Error::InUse { folder: path.to_owned() }),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}

fn create_durably(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_durably(parent)?;
    fs::create_dir_all(folder)?;
    File::open(parent)?.sync_all()
}

fn check_room(file: &File, bytes: usize) -> io::Result<()> {
    let space = rustix::fs::fstatvfs(file)?;
    let (free, total) = (space.f_bavail.saturating_mul(space.f_frsize), space.f_blocks.saturating_mul(space.f_frsize));
    // A file system that does not know its size says zero.
    let is_full = total > 0 && free < bytes as u64 + SPARED_BYTES.min(total / 8);
    if is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}

impl Disk for LocalDisk {
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(true).create(true).truncate(true).open(self.path(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(true).open(self.path(name))?))
    }

    fn open_uncached(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let file = File::options().write(true).open(self.path(name))?;
        // It only saves time, so a file system is free to refuse.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::DIRECT);
        let size = file.size()?.into();
        Ok(Box::new(UncachedFile { file, size, buffer: Mutex::new(vec![0; UNCACHED_WRITE_BYTES + PAGE_BYTES]) }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn link(&self, name: &str, path: &str) -> io::Result<()> {
        fs::hard_link(self.path(name), self.path(path))
    }

    fn within(&self, path: &str) -> io::Result<Arc<dyn Disk>> {
        Ok(Arc::new(Self { path: self.path(path), folder: File::open(self.path(path))? }))
    }

    fn create_folder(&self, path: &str) -> io::Result<()> {
        create_durably(&self.path(path))
    }

    fn remove_folder(&self, path: &str) -> io::Result<()> {
        fs::remove_dir_all(self.path(path))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.folder.sync_all()
    }

    fn release(&self) -> io::Result<()> {
        self.folder.unlock()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    /// Whatever keeps this from succeeding, a plain read either overcomes or reports.
    #[cfg(target_os = "linux")]
    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let wanted = buffer.len();
        match rustix::io::preadv2(self, &mut [io::IoSliceMut::new(buffer)], offset, rustix::io::ReadWriteFlags::NOWAIT)
        {
            Ok(read) if read == wanted => Ok(()),
            _ => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn read_cached(&self, _: u64, _: &mut [u8]) -> io::Result<()> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if offset + bytes.len() as u64 > SMALL_FILE_BYTES {
            check_room(self, bytes.len())?;
        }
        self.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Writes that bypass the page cache must come from memory that is aligned to a page.
struct UncachedFile {
    file: File,
    size: AtomicU64,
    buffer: Mutex<Vec<u8>>,
}

impl DiskFile for UncachedFile {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read(&self, _: u64, _: &mut [u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read(offset, buffer)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let end = offset + bytes.len() as u64;
        if end > self.size.load(Relaxed) {
            check_room(&self.file, bytes.len())?;
            self.size.store(end, Relaxed);
        }
        let mut buffer = self.buffer.lock();
        let start = buffer.as_ptr().align_offset(PAGE_BYTES);
        for (piece, offset) in bytes.chunks(UNCACHED_WRITE_BYTES).zip((offset..).step_by(UNCACHED_WRITE_BYTES)) {
            let aligned = &mut buffer[start..][..piece.len()];
            aligned.copy_from_slice(piece);
            self.file.write_all_at(aligned, offset)?;
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }
}
