//! Writes an index's file in bounded memory: whenever that is full it writes a sorted run, and at the end it merges
//! the runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use gyre_model::schema::{Index, IndexKind};
use gyre_model::{Table, varint};
use gyre_storage::{Access, IndexBuilder, Layout, Result, SortedFile, Workspace};

use super::sort::Pairs;
use super::{ROWS_PER_ENTRY, Summary, write_postings};
use crate::extract::Extractor;
use crate::term;

const LAYOUT: Layout = Layout { block_bytes: 4096, compressed: true };
/// Keeps offsets into a run's buffers within 32 bits, whatever the budget.
const MAX_RUN_BYTES: usize = 1 << 30;

pub(super) struct Builder {
    extractor: Extractor,
    grams: bool,
    runs: Runs,
}

struct Runs {
    workspace: Workspace,
    memory_bytes: usize,
    /// A pair's number is that of its row or, for a hidden table, where its key is in `keys`.
    pairs: Pairs,
    keys: Option<Vec<u8>>,
    written: Vec<Arc<SortedFile>>,
    summary: Summary,
}

impl Builder {
    pub fn new(table: &Arc<Table>, index: &Index, workspace: Workspace) -> Self {
        let runs = Runs {
            memory_bytes: workspace.memory_bytes().min(MAX_RUN_BYTES),
            workspace,
            pairs: Pairs::default(),
            keys: (index.kind == IndexKind::Classic).then(Vec::new),
            written: Vec::new(),
            summary: Summary::default(),
        };
        Self { extractor: Extractor::new(table, index), grams: index.substrings, runs }
    }
}

impl IndexBuilder for Builder {
    fn add(&mut self, row: u32, key: &[u8], record: &[u8]) -> Result<()> {
        let (mut outcome, mut number) = (Ok(()), None);
        let mut add = |term: &[u8]| {
            if outcome.is_ok() && self.runs.is_full() {
                (outcome, number) = (self.runs.write_run(), None);
            }
            let number = *number.get_or_insert_with(|| self.runs.number_for(row, key));
            self.runs.pairs.push(term, number);
        };
        self.extractor.terms(key, record, &mut |term| {
            add(&term::stored(term));
            if self.grams {
                term::grams(&term[1..]).for_each(|gram| add(&gram));
            }
        });
        outcome
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<Arc<SortedFile>>> {
        self.runs.write_run()?;
        if self.runs.written.len() == 1 { Ok(self.runs.written) } else { Ok(vec![self.runs.merge()?]) }
    }
}

impl Runs {
    #[inline]
    fn is_full(&self) -> bool {
        self.pairs.memory_bytes() + self.keys.as_ref().map_or(0, Vec::capacity) > self.memory_bytes
    }

    fn number_for(&mut self, row: u32, key: &[u8]) -> u32 {
        let Some(keys) = &mut self.keys else { return row };
        let at = keys.len() as u32;
        varint::put_bytes(keys, key);
        at
    }

    fn write_run(&mut self) -> Result<()> {
        let mut writer = self.workspace.create(LAYOUT)?;
        let (keys, mut key, mut value) = (self.keys.as_mut().map(std::mem::take), Vec::new(), Vec::new());
        self.pairs.drain(|term, pairs| {
            if term > term::VALUES {
                self.summary.entries += pairs.len() as u64;
                self.summary.terms.add(term);
            }
            pairs.chunks(if keys.is_some() { 1 } else { ROWS_PER_ENTRY }).try_for_each(|pairs| {
                key.clear();
                key.extend_from_slice(term);
                value.clear();
                if let Some(keys) = &keys {
                    key.extend_from_slice(varint::take_bytes(&mut &keys[pairs[0].number as usize..]));
                    value.push(term.len() as u8);
                } else {
                    write_postings(pairs.iter().map(|pair| pair.number), &mut key, &mut value);
                }
                writer.add(&key, &value)
            })
        })?;
        self.written.push(writer.finish(&self.summary.footer())?);
        Ok(())
    }

    /// Later runs hold later rows, so entries are copied as they are. A row that was split between runs can give one
    /// key twice, and then the earlier entry holds all that the later one does.
    fn merge(&self) -> Result<Arc<SortedFile>> {
        let mut writer = self.workspace.create(LAYOUT)?;
        let mut cursors: Vec<_> = self
            .written
            .iter()
            .map(|run| run.cursor(Access::Bulk).within(self.memory_bytes / self.written.len()))
            .collect();
        let mut heads = BinaryHeap::new();
        for (run, cursor) in cursors.iter_mut().enumerate() {
            cursor.seek(&[])?;
            heads.extend(cursor.is_valid().then(|| Reverse((cursor.key().to_vec(), run))));
        }
        let mut previous = Vec::new();
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, run)) = &mut *head;
            let cursor = &mut cursors[*run];
            if *key != previous {
                writer.add(key, cursor.value())?;
                std::mem::swap(key, &mut previous);
            }
            cursor.advance()?;
            if cursor.is_valid() {
                cursor.key().clone_into(key);
            } else {
                PeekMut::pop(head);
            }
        }
        writer.finish(&self.summary.footer())
    }
}
