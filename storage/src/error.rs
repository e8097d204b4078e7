//! What can go wrong, sorted by what the caller does next.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Only under [`crate::Access::NoWait`]: go on from a thread that may wait.
    #[error("the read would have to wait for the disk")]
    WouldBlock,
    #[error("{} is damaged: {reason}", file.display())]
    Corrupt { file: PathBuf, reason: String },
    #[error("{} has format version {version}, which this release cannot read: run the one that wrote it", file.display())]
    UnknownVersion { file: PathBuf, version: u32 },
    /// Its checksum is right, so it is not damaged.
    #[error("{} has a layout that this release does not know: run the one that wrote it", file.display())]
    UnknownLayout { file: PathBuf },
    #[error(
        "{cause}. This node lacks rows of {table} until other replicas have given them back. If there are none, \
         restore a snapshot, or give the rows up with ADMIN ACCEPT LOSS {table}"
    )]
    Lost { table: String, cause: String },
    #[error("a snapshot's name has 1 to {limit} letters, digits, underscores and hyphens")]
    BadName { limit: usize },
    #[error("snapshot {name} already exists: delete it, or choose another name")]
    SnapshotExists { name: String },
    #[error("the disk is full, so {} cannot be written: free some space", file.display())]
    DiskFull { file: PathBuf },
    #[error("cannot use {}: {cause}", file.display())]
    Io { file: PathBuf, cause: Arc<io::Error> },
    #[error("the data folder {} is in use by another process: stop it, or choose another data_dir", folder.display())]
    InUse { folder: PathBuf },
    #[error(
        "{} holds table {table}, which the schema has never had: the node's metadata is missing or is another \
         ring's. Restore it, or move the data folder away", file.display()
    )]
    UnknownTable { file: PathBuf, table: u32 },
    #[error("a write of {bytes} bytes exceeds the limit of {limit}: split it")]
    TooLarge { bytes: usize, limit: usize },
    #[error("the node is shutting down")]
    Closed,
}

impl Error {
    /// For a file that should be there and be readable.
    pub(crate) fn reading(file: PathBuf, cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::NotFound {
            Self::Corrupt { file, reason: "it is missing".into() }
        } else if rustix::io::Errno::from_io_error(&cause) == Some(rustix::io::Errno::IO) {
            Self::Corrupt { file, reason: cause.to_string() }
        } else {
            Self::io(file, cause)
        }
    }

    pub(crate) fn io(file: PathBuf, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::WouldBlock => Self::WouldBlock,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull { file },
            io::ErrorKind::UnexpectedEof => Self::Corrupt { file, reason: "it ends too soon".into() },
            _ => Self::Io { file, cause: Arc::new(cause) },
        }
    }
}
