//! A node's data folder: its layout, its format version, and the lock that keeps a second process out.

use std::fs::{DirEntry, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gyre_replica::SNAPSHOTS_FOLDER;

/// Holds the version of the layout. A running node keeps it locked.
const FORMAT_FILE: &str = "format";
const FORMAT: &str = "gyre 1";

/// The lock lasts until this is dropped or the process ends.
pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    /// Creates the folder if need be.
    pub fn lock(path: PathBuf) -> Result<Self> {
        let shown = path.display();
        let unusable = || format!("cannot use the data folder {shown} (set `data_dir` to a folder that you can write)");
        std::fs::create_dir_all(&path).with_context(unusable)?;
        let file = File::options().read(true).append(true).create(true).open(path.join(FORMAT_FILE));
        let mut file = file.with_context(unusable)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("the data folder {shown} is in use by another process: stop that node, or use another `data_dir`")
            }
            locked => locked.with_context(unusable)?,
        }
        let format = read_or_write_format(&mut file, &path).with_context(unusable)?;
        ensure!(
            format == FORMAT,
            "the data folder {shown} has the format `{format}`, and this release reads `{FORMAT}`: run the release of \
             Gyre that wrote it, or use another `data_dir`"
        );
        let folder = Self { path: path.clone(), _lock: file };
        // Otherwise a new ring would give the old tables' ids to new tables.
        let is_of_table = |file: io::Result<DirEntry>| !file.is_ok_and(|file| file.file_name() == SNAPSHOTS_FOLDER);
        let has_tables = folder.tables().read_dir().is_ok_and(|mut files| files.any(is_of_table));
        ensure!(
            !has_tables || folder.metadata().read_dir().is_ok_and(|mut files| files.next().is_some()),
            "the data folder {shown} has tables but has lost {}: put that back, or delete the whole folder",
            folder.metadata().display()
        );
        Ok(folder)
    }

    /// The node's identity, the ring and the schema.
    pub fn metadata(&self) -> PathBuf {
        self.path.join("metadata")
    }

    /// The commit log, SSTables and indexes.
    pub fn tables(&self) -> PathBuf {
        self.path.join("tables")
    }
}

fn read_or_write_format(file: &mut File, folder: &Path) -> io::Result<String> {
    let mut format = String::new();
    file.take(64).read_to_string(&mut format)?;
    if !format.is_empty() {
        return Ok(format.trim().to_owned());
    }
    file.write_all(format!("{FORMAT}\n").as_bytes())?;
    file.sync_all()?;
    File::open(folder.join(".."))?.sync_all()?;
    Ok(FORMAT.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(path: &Path) -> String {
        DataFolder::lock(path.into()).err().expect("the folder must be refused").to_string()
    }

    #[test]
    fn a_folder_has_one_user_at_a_time() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("data/n1");
        let first = DataFolder::lock(path.clone()).unwrap();
        assert!(refusal(&path).contains("in use by another process"));
        drop(first);
        DataFolder::lock(path).unwrap();
    }

    #[test]
    fn a_later_format_is_refused() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join(FORMAT_FILE), "gyre 2\n").unwrap();
        assert!(refusal(root.path()).contains("has the format `gyre 2`"));
    }

    #[test]
    fn tables_without_their_metadata_are_refused() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("tables/snapshots")).unwrap();
        DataFolder::lock(root.path().into()).unwrap();
        std::fs::write(root.path().join("tables/1000.manifest"), "").unwrap();
        assert!(refusal(root.path()).contains("has tables but has lost"));
    }
}
