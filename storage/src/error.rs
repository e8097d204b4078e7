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
    #[error("{} has format version {version}, which this release cannot read: run a newer one", file.display())]
    TooNew { file: PathBuf, version: u32 },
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
    pub(crate) fn io(file: PathBuf, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::WouldBlock => Self::WouldBlock,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull { file },
            io::ErrorKind::UnexpectedEof => Self::Corrupt { file, reason: "it ends too soon".into() },
            _ => Self::Io { file, cause: Arc::new(cause) },
        }
    }
}
