//! Writing a sorted file, in memory that hardly grows with it.

use std::sync::Arc;

use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

use super::block::{BlockBuilder, shared_len};
use super::{Extent, FilterHash, Handle, MAGIC, SortedFile, VERSION, checksum, filter};
use crate::Result;
use crate::folder::{Folder, Name};

const MAX_SECTION_BLOCKS: usize = 128;
const MAX_SECTION_HASHES: usize = 8192;
const BUFFER_BYTES: usize = 256 << 10;
/// Syncing as we go keeps the commit log's syncs from queueing behind one huge one.
const SYNC_EVERY_BYTES: u64 = 8 << 20;
/// After a block that does not compress, this many are not tried.
const BLOCKS_SKIPPED: u32 = 7;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Before compression. A larger entry gets a block of its own.
    pub block_bytes: usize,
    /// A block is stored compressed only if that saves an eighth.
    pub compressed: bool,
}

/// Dropping it removes the file.
pub struct SortedWriter {
    out: Output,
    layout: Layout,
    false_positive_chance: f64,
    block: BlockBuilder,
    /// The least key that belongs in `block`.
    separator: Vec<u8>,
    section: BlockBuilder,
    section_first: u32,
    hashes: Vec<FilterHash>,
    /// The last partition among `hashes`, and the last that has a deleted range.
    noted: [Option<FilterHash>; 2],
    contents: BlockBuilder,
    len: u32,
    scratch: Vec<u8>,
}

impl SortedWriter {
    pub(crate) fn create(folder: &Arc<Folder>, name: Name, layout: Layout, false_positive_chance: f64) -> Result<Self> {
        let file = Handle::new(folder, name, folder.create(name)?, false);
        Ok(Self {
            out: Output { file, buffer: Vec::new(), written: 0, synced: 0, lz4: Lz4::default() },
            layout,
            false_positive_chance,
            block: BlockBuilder::default(),
            separator: Vec::new(),
            section: BlockBuilder::default(),
            section_first: 0,
            hashes: Vec::new(),
            noted: [None; 2],
            contents: BlockBuilder::default(),
            len: 0,
            scratch: Vec::new(),
        })
    }

    /// Keys must ascend.
    #[inline]
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        debug_assert!(self.len == 0 || self.block.last_key() < key, "keys must ascend");
        if self.block.len() > 0 && self.block.size() + key.len() + value.len() > self.layout.block_bytes {
            let separator = &key[..=shared_len(self.block.last_key(), key)];
            self.end_block()?;
            self.separator.clear();
            self.separator.extend_from_slice(separator);
            if self.section.len() >= MAX_SECTION_BLOCKS || self.hashes.len() >= MAX_SECTION_HASHES {
                self.end_section()?;
            }
        }
        self.block.add(key, value);
        self.len = self.len.checked_add(1).expect("a file's entries can be numbered");
        Ok(())
    }

    pub(crate) fn entries(&self) -> u32 {
        self.len
    }

    /// Notes the entry that was just added: its partition, whether a deleted range touches it, and its key.
    #[inline]
    pub(crate) fn add_to_filter(&mut self, partition: FilterHash, touches_range: bool, key: Option<FilterHash>) {
        if self.hashes.is_empty() {
            self.noted = [None; 2];
        }
        for (noted, hash) in self.noted.iter_mut().zip([Some(partition), touches_range.then(|| partition.ranges())]) {
            if hash.is_some() && std::mem::replace(noted, hash) != hash {
                self.hashes.extend(hash);
            }
        }
        self.hashes.extend(key);
    }

    /// The footer stays in memory for as long as the file is open.
    pub fn finish(mut self, footer: &[u8]) -> Result<Arc<SortedFile>> {
        if self.len > 0 {
            self.end_block()?;
            self.end_section()?;
        }
        self.contents.finish(&mut self.scratch);
        let mut trailer = Vec::new();
        self.out.append(&self.scratch, false)?.put(&mut trailer);
        self.out.append(footer, false)?.put(&mut trailer);
        trailer.extend([self.len.to_le_bytes(), VERSION.to_le_bytes(), *MAGIC].as_flattened());
        trailer.extend(crc32fast::hash(&trailer).to_le_bytes());
        self.out.buffer.extend(trailer);
        self.out.drain()?;
        SortedFile::load(self.out.file)
    }

    fn end_block(&mut self) -> Result<()> {
        let first = self.len - self.block.len() as u32;
        self.block.finish(&mut self.scratch);
        let extent = self.out.append(&self.scratch, self.layout.compressed)?;
        self.section.add(&self.separator, listing(extent, first, &mut self.scratch));
        Ok(())
    }

    fn end_section(&mut self) -> Result<()> {
        let separator = self.section.first_key().to_vec();
        self.section.finish(&mut self.scratch);
        filter::write(&self.hashes, self.false_positive_chance, &mut self.scratch);
        self.hashes.clear();
        let extent = self.out.append(&self.scratch, false)?;
        self.contents.add(&separator, listing(extent, self.section_first, &mut self.scratch));
        self.section_first = self.len;
        Ok(())
    }
}

fn listing(extent: Extent, first: u32, out: &mut Vec<u8>) -> &[u8] {
    out.clear();
    extent.put(out);
    out.extend_from_slice(&first.to_le_bytes());
    out
}

/// Seals parts and writes them one after the other.
struct Output {
    file: Handle,
    buffer: Vec<u8>,
    written: u64,
    synced: u64,
    lz4: Lz4,
}

impl Output {
    fn append(&mut self, raw: &[u8], compress: bool) -> Result<Extent> {
        let start = self.buffer.len();
        let offset = self.written + start as u64;
        let compressed = if compress { self.lz4.compress(raw) } else { None };
        self.buffer.extend_from_slice(compressed.unwrap_or(raw));
        self.buffer.extend(compressed.map_or(0, |_| raw.len() as u32).to_le_bytes());
        self.buffer.extend(checksum(offset, &self.buffer[start..]).to_le_bytes());
        let extent = Extent { offset, len: u32::try_from(self.buffer.len() - start).expect("a block is under 4 GiB") };
        if self.buffer.len() >= BUFFER_BYTES {
            self.drain()?;
        }
        Ok(extent)
    }

    fn drain(&mut self) -> Result<()> {
        let failed = self.file.folder.failed(self.file.name);
        self.file.io().write(self.written, &self.buffer).map_err(&failed)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        if self.written - self.synced >= SYNC_EVERY_BYTES {
            self.file.io().sync().map_err(&failed)?;
            self.synced = self.written;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Lz4 {
    table: CompressTable,
    output: Vec<u8>,
    blocks_to_skip: u32,
}

impl Lz4 {
    fn compress(&mut self, raw: &[u8]) -> Option<&[u8]> {
        if self.blocks_to_skip > 0 {
            self.blocks_to_skip -= 1;
            return None;
        }
        self.output.resize(self.output.len().max(get_maximum_output_size(raw.len())), 0);
        let len = compress_into_with_table(raw, &mut self.output, &mut self.table).expect("the output is large enough");
        if len > raw.len() - raw.len() / 8 {
            self.blocks_to_skip = BLOCKS_SKIPPED;
            return None;
        }
        Some(&self.output[..len])
    }
}
