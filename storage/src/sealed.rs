//! Small files that hold one structure.
//!
//! ```text
//! file = magic (4) | version (4) | the structure, by `codec` | CRC-32 of all before (4)
//! ```

use gyre_model::codec;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::folder::{Folder, Name};

pub(crate) struct Format {
    pub magic: [u8; 4],
    pub version: u32,
}

impl Format {
    pub fn read<T: Serialize + DeserializeOwned>(&self, folder: &Folder, name: Name) -> Result<T> {
        let bytes = folder.read_all(name)?;
        let checked = bytes.split_last_chunk().filter(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() == **sum);
        let parts = checked.and_then(|(rest, _)| rest.strip_prefix(&self.magic)?.split_first_chunk());
        let (version, body) = parts.ok_or_else(|| folder.corrupt(name, "it fails its checksum"))?;
        folder.check_version(name, u32::from_le_bytes(*version), self.version)?;
        folder.decode(name, body)
    }

    /// Also syncs the file and the folder.
    pub fn write(&self, folder: &Folder, name: Name, structure: &impl Serialize) -> Result<()> {
        let mut bytes = [self.magic, self.version.to_le_bytes()].concat();
        codec::encode_into(structure, &mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let file = folder.create(name)?;
        file.write(0, &bytes).and_then(|()| file.sync()).map_err(folder.failed(name))?;
        folder.sync()
    }
}
