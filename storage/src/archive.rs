//! Archives: what this node keeps of one table for an operator's snapshot.
//!
//! ```text
//! snapshots/SNAPSHOT/PART/TABLE-NUMBER.rows      hard links to the SSTables, and one file for the memtables
//! snapshots/SNAPSHOT/PART/snapshot.description   the list of those files and the caller's description, `sealed`
//! ```
//!
//! The description is written last, so an archive that has one is whole. Everything here blocks.

use std::io;
use std::sync::Arc;

use gyre_model::record::Record;
use gyre_model::{Seconds, Span, Table, TableId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::folder::{FileNumber, Folder, Name};
use crate::log::Sequence;
use crate::repaired::Repaired;
use crate::sealed::Format;
use crate::sstable::SsTableWriter;
use crate::store::Version;
use crate::{Access, Cursor, Direction, Engine, Error, Result, Snapshot, SortedFile, SsTable, TableSpec};

/// Where archives are, in the folder of the tables.
pub const SNAPSHOTS_FOLDER: &str = "snapshots";
const FORMAT: Format = Format { magic: *b"GYRD", version: 2 };
const MAX_NAME_LEN: usize = 200;

/// A name that is safe as the name of a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label(String);

impl Label {
    pub fn new(name: &str) -> Result<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        match (1..=MAX_NAME_LEN).contains(&name.len()) && name.bytes().all(is_plain) {
            true => Ok(Self(name.into())),
            false => Err(Error::BadName { limit: MAX_NAME_LEN }),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Serialize, Deserialize)]
struct Contents<D> {
    table: TableId,
    /// With their sizes.
    files: Vec<(FileNumber, u64)>,
    description: D,
}

/// An archive whose files are all there.
pub struct Archive<D> {
    folder: Arc<Folder>,
    contents: Contents<D>,
}

impl<D> Archive<D> {
    pub fn description(&self) -> &D {
        &self.contents.description
    }

    /// Zero if the table was empty.
    pub fn disk_bytes(&self) -> u64 {
        self.contents.files.iter().map(|&(_, bytes)| bytes).sum()
    }

    /// Its rows, which `table` defines. They have no indexes.
    pub fn read(&self, table: Arc<Table>) -> Result<Snapshot> {
        let open =
            |&(number, _): &_| SsTable::open(&self.folder, Name::Rows(self.contents.table, number)).map(Arc::new);
        Ok(Snapshot::new(Arc::new(Version {
            spec: TableSpec { table, repaired_before: Seconds(0) },
            indexes: Vec::new(),
            memtables: Vec::new(),
            sstables: self.contents.files.iter().map(open).collect::<Result<_>>()?,
            flushed: Sequence(0),
            losses: Vec::new(),
            repaired: Repaired::new(Default::default(), Sequence(0)),
        })))
    }
}

impl Engine {
    /// Keeps all that `table` holds, in place of any archive of that name. After an error there is none.
    pub fn archive(&self, table: &Snapshot, snapshot: &Label, part: &Label, description: impl Serialize) -> Result<()> {
        self.delete_archives(snapshot, Some(part))?;
        let outcome = self.fill(table, &path(snapshot, Some(part)), description);
        if outcome.is_err() {
            _ = self.delete_archives(snapshot, Some(part));
        }
        outcome
    }

    pub fn open_archive<D: Serialize + DeserializeOwned>(&self, snapshot: &Label, part: &Label) -> Result<Archive<D>> {
        let folder = self.folder.within(&path(snapshot, Some(part)))?;
        let contents: Contents<D> = FORMAT.read(&folder, Name::Description)?;
        for &(number, bytes) in &contents.files {
            let name = Name::Rows(contents.table, number);
            if folder.open_file(name)?.size().map_err(folder.failed(name))? != bytes {
                return Err(folder.corrupt(name, format!("it should have {bytes} bytes")));
            }
        }
        Ok(Archive { folder, contents })
    }

    /// The snapshots on this node or, given one, its parts. They are in order, and names that we would not give are
    /// left out.
    pub fn list_archives(&self, snapshot: Option<&Label>) -> Result<Vec<Label>> {
        let (disk, path) = (&self.folder.disk, snapshot.map_or(SNAPSHOTS_FOLDER.into(), |it| path(it, None)));
        let names = or_absent(disk.within(&path).and_then(|folder| folder.list()));
        let names = names.map_err(|cause| Error::io(disk.path(&path), cause))?;
        let mut labels: Vec<_> = names.iter().filter_map(|name| Label::new(name).ok()).collect();
        labels.sort_unstable();
        Ok(labels)
    }

    /// Deletes one part of a snapshot, or all.
    pub fn delete_archives(&self, snapshot: &Label, part: Option<&Label>) -> Result<()> {
        let disk = &self.folder.disk;
        let remove = |path: &str| or_absent(disk.remove_folder(path)).map_err(|it| Error::io(disk.path(path), it));
        remove(&path(snapshot, part))?;
        if self.list_archives(Some(snapshot))?.is_empty() { remove(&path(snapshot, None)) } else { Ok(()) }
    }

    fn fill(&self, table: &Snapshot, path: &str, description: impl Serialize) -> Result<()> {
        let disk = &self.folder.disk;
        let unflushed = self.write_memtables(table)?;
        disk.create_folder(path).map_err(|cause| Error::io(disk.path(path), cause))?;
        let files: Vec<&Arc<SortedFile>> =
            table.sstables().iter().map(Arc::as_ref).chain(&unflushed).map(|sstable| &sstable.file).collect();
        for name in files.iter().map(|file| file.name()) {
            disk.link(&name.to_string(), &format!("{path}/{name}")).map_err(self.folder.failed(name))?;
        }
        let folder = self.folder.within(path)?;
        folder.sync()?;
        let files = files.iter().map(|file| (file.number(), file.disk_bytes())).collect();
        FORMAT.write(&folder, Name::Description, &Contents { table: table.table().id, files, description })
    }

    /// Unlike a flush, it waits for no other job and builds no index. The file is removed when it is dropped.
    fn write_memtables(&self, table: &Snapshot) -> Result<Option<SsTable>> {
        let (mut cursor, all) = (Cursor::new(table.memtables(), &[], Direction::Forward, Access::Bulk), Span::all());
        cursor.seek(&all.start, &all.end)?;
        let mut writer = SsTableWriter::create(&self.folder, table.table(), self.now(), Default::default())?;
        while let Some((key, record)) = cursor.next()? {
            if !Record::new(record).is_redundant() {
                writer.add(key, record)?;
            }
        }
        writer.finish()
    }
}

fn path(snapshot: &Label, part: Option<&Label>) -> String {
    let labels = [Some(snapshot), part].into_iter().flatten().map(Label::as_str);
    [SNAPSHOTS_FOLDER].into_iter().chain(labels).collect::<Vec<_>>().join("/")
}

/// A folder that is not there counts as an empty one, and so does a stray file.
fn or_absent<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(T::default())
        }
        outcome => outcome,
    }
}
