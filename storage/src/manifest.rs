//! A table's manifest: which of its files are live. It is replaced whole, so a flush or compaction happens all at once
//! or not at all. It is [`crate::sealed`].

use gyre_model::schema::IndexId;
use gyre_model::{Seconds, Span, TableId};
use serde::{Deserialize, Serialize};

use crate::folder::{FileNumber, Folder, Name};
use crate::log::Sequence;
use crate::loss::all_partitions;
use crate::sealed::Format;
use crate::{Error, Loss, Result};

const FORMAT: Format = Format { magic: *b"GYRM", version: 1 };

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The table's writes before this are in its SSTables.
    pub flushed: Sequence,
    /// For each index, how many rebuilds have been asked for.
    pub rounds: Vec<(IndexId, u32)>,
    pub sstables: Vec<ListedSsTable>,
    pub losses: Vec<Loss>,
    pub marks: crate::RepairMarks,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedSsTable {
    pub rows: FileNumber,
    /// With `first_deletion`, what would be lost with the file.
    pub tokens: Span,
    pub first_deletion: Seconds,
    pub indexes: Vec<ListedIndex>,
}

impl ListedSsTable {
    /// For a file that is known only by its name.
    pub fn unknown(rows: FileNumber) -> Self {
        Self { rows, tokens: all_partitions(), first_deletion: Seconds(0), indexes: Vec::new() }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedIndex {
    pub id: IndexId,
    pub round: u32,
    pub files: Vec<FileNumber>,
}

impl Manifest {
    /// `None` if the table has no files among `names`, which are in order. If the manifest is damaged or missing, one
    /// is made up of all the table's SSTables, and every key counts as lost: nothing says that they are the right ones.
    pub fn read(folder: &Folder, table: TableId, names: &[Name]) -> Result<Option<Self>> {
        let name = Name::Manifest(table);
        let own = || names.iter().filter(|it| matches!(it, Name::Rows(of, _) if *of == table));
        if names.binary_search(&name).is_err() && own().next().is_none() {
            return Ok(None);
        }
        match FORMAT.read(folder, name) {
            Err(error @ Error::Corrupt { .. }) => {
                tracing::error!("{error}");
                let sstables = own().filter_map(|it| it.number()).map(ListedSsTable::unknown).collect();
                let losses = vec![Loss::new(name, &error, vec![all_partitions()], Seconds(0))];
                let marks = crate::RepairMarks { repaired_before: Seconds(0), claims: Vec::new() };
                Ok(Some(Self { sstables, losses, marks, ..Self::default() }))
            }
            outcome => outcome.map(Some),
        }
    }

    /// Writes it beside the live one, and makes the names of the files that it lists durable.
    pub fn draft(&self, folder: &Folder, table: TableId) -> Result<()> {
        FORMAT.write(folder, Name::Draft(table), self)
    }

    /// Makes the draft the live one. After an error, either may be.
    pub fn adopt_draft(folder: &Folder, table: TableId) -> Result<()> {
        folder.rename(Name::Draft(table), Name::Manifest(table))?;
        folder.sync()
    }
}
