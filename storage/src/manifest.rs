//! A table's manifest: which of its files are live. It is replaced whole, so a flush or compaction happens all at once
//! or not at all.
//!
//! ```text
//! manifest = "GYRM" | version (4) | the structure below, by `codec` | CRC-32 of all before (4)
//! ```

use gyre_model::schema::IndexId;
use gyre_model::{TableId, codec};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::folder::{FileNumber, Folder, Name};
use crate::log::Sequence;

const MAGIC: &[u8; 4] = b"GYRM";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The table's writes before this are in its SSTables.
    pub flushed: Sequence,
    /// For each index, how many rebuilds have been asked for.
    pub rounds: Vec<(IndexId, u32)>,
    pub sstables: Vec<ListedSsTable>,
    pub marks: crate::RepairMarks,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedSsTable {
    pub rows: FileNumber,
    pub indexes: Vec<ListedIndex>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedIndex {
    pub id: IndexId,
    pub round: u32,
    pub files: Vec<FileNumber>,
}

impl Manifest {
    pub fn read(folder: &Folder, table: TableId) -> Result<Self> {
        let name = Name::Manifest(table);
        let bytes = folder.read_all(name)?;
        let checked = bytes.split_last_chunk().filter(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() == **sum);
        let Some((version, body)) = checked.and_then(|(rest, _)| rest.strip_prefix(MAGIC)?.split_first_chunk()) else {
            return Err(folder.corrupt(name, "it fails its checksum"));
        };
        folder.check_version(name, u32::from_le_bytes(*version), VERSION)?;
        codec::decode(body).map_err(|error| folder.corrupt(name, error.to_string()))
    }

    /// Writes it beside the live one, and makes the names of the files that it lists durable.
    pub fn draft(&self, folder: &Folder, table: TableId) -> Result<()> {
        let mut bytes = [*MAGIC, VERSION.to_le_bytes()].concat();
        codec::encode_into(self, &mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let file = folder.create(Name::Draft(table))?;
        file.write(0, &bytes).and_then(|()| file.sync()).map_err(folder.failed(Name::Draft(table)))?;
        folder.sync()
    }

    /// Makes the draft the live one. After an error, either may be.
    pub fn adopt_draft(folder: &Folder, table: TableId) -> Result<()> {
        folder.rename(Name::Draft(table), Name::Manifest(table))?;
        folder.sync()
    }
}
