//! A node's data folder: its layout, its format version, and the lock that keeps a second process out.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gyre_replica::SNAPSHOTS_FOLDER;

/// Holds the version of the layout. A running node keeps it locked.
const FORMAT_FILE: &str = "format";
const FORMAT: &str = "gyre 1";
/// An empty file among the tables, from before there is any metadata. It tells a node with no rows from one that has
/// lost them.
const MARK_FILE: &str = "mark";

/// The lock lasts until this is dropped or the process ends.
pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    /// Creates the folder if need be, closed to other users.
    pub fn lock(path: PathBuf) -> Result<Self> {
        let shown = path.display();
        let unusable = || format!("cannot use the data folder {shown} (set `data_dir` to a folder that you can write)");
        DirBuilder::new().recursive(true).mode(0o700).create(&path).with_context(unusable)?;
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
        let (tables, metadata) = (folder.tables(), folder.metadata());
        let lost = |kept, lost: &Path| {
            format!(
                "the data folder {shown} has {kept} but has lost {}: put that back, or delete the whole folder",
                lost.display()
            )
        };
        if holds_more_than(&metadata, &[]) {
            // Otherwise the node would answer for its ranges, and find nothing in them.
            ensure!(holds_more_than(&tables, &[SNAPSHOTS_FOLDER]), lost("metadata", &tables));
        } else {
            // Otherwise a new ring would give the old tables' ids to new tables.
            ensure!(!holds_more_than(&tables, &[SNAPSHOTS_FOLDER, MARK_FILE]), lost("tables", &metadata));
            mark(&tables).with_context(unusable)?;
        }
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

fn holds_more_than(folder: &Path, names: &[&str]) -> bool {
    folder.read_dir().into_iter().flatten().flatten().any(|file| names.iter().all(|name| file.file_name() != *name))
}

fn mark(tables: &Path) -> io::Result<()> {
    std::fs::create_dir_all(tables)?;
    File::create(tables.join(MARK_FILE))?;
    File::open(tables)?.sync_all()?;
    File::open(tables.join(".."))?.sync_all()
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

    #[test]
    fn metadata_without_its_tables_is_refused() {
        let root = tempfile::tempdir().unwrap();
        DataFolder::lock(root.path().into()).unwrap();
        std::fs::create_dir_all(root.path().join("metadata/db")).unwrap();
        DataFolder::lock(root.path().into()).unwrap();
        std::fs::remove_dir_all(root.path().join("tables")).unwrap();
        assert!(refusal(root.path()).contains("has metadata but has lost"));
        std::fs::create_dir_all(root.path().join("tables/snapshots")).unwrap();
        assert!(refusal(root.path()).contains("has metadata but has lost"));
    }
}
