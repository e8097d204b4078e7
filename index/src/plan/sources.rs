//! The memtables and SSTables that a read concerns, and how much of each.

use std::ops::Range;
use std::sync::Arc;

use gyre_model::schema::{Index, IndexKind};
use gyre_model::{Span, key};
use gyre_storage::{Access, Direction, Error, MemtableView, Result, Snapshot, SsTable};

use super::{NO_WAIT_COST, Planner, SMALL_ROWS};
use crate::dictionary::Dictionary;
use crate::file::IndexFile;
use crate::memtable::MemtableIndex;

/// How many rows a memtable is taken to hold of a partition that it has.
const GUESSED_ROWS: f64 = 16.0;

pub(super) struct Source<'a> {
    pub place: Place<'a>,
    pub all_rows: f64,
    /// An estimate of its rows in the spans.
    pub rows: f64,
}

pub(super) enum Place<'a> {
    Memtable(MemtableView<'a>),
    SsTable {
        position: usize,
        /// The numbers of its rows in the hull.
        window: Range<u32>,
    },
}

/// One index's part for one source.
pub(super) enum Part<'a, 's> {
    Memtable(Arc<MemtableIndex>),
    Hidden(&'a IndexFile),
    Postings { file: &'a IndexFile, sstable: &'a SsTable, window: &'s Range<u32> },
}

impl Source<'_> {
    pub fn is_indexed(&self, snapshot: &Snapshot, index: &Index) -> bool {
        match self.place {
            Place::Memtable(_) => true,
            Place::SsTable { position, .. } => snapshot.attached::<IndexFile>(position, index.id).is_some(),
        }
    }
}

impl<'a> Planner<'a> {
    /// `spans` are normalized. If they are `keyed`, each lies in one partition.
    pub fn new(snapshot: &'a Snapshot, spans: &'a [Span], keyed: bool, access: Access) -> Result<Self> {
        let mut hull = match (spans.first(), spans.last()) {
            (Some(first), Some(last)) => Span { start: first.start.clone(), end: last.end.clone() },
            _ => Span { start: Vec::new(), end: Vec::new() },
        };
        let partition = key::try_split(&hull.start).map(|(partition, _)| partition.len());
        if let Some(len) = partition.filter(|_| snapshot.table().has_statics()) {
            hull.start.truncate(len);
        }
        let partition = partition.map(|len| &hull.start[..len]).filter(|partition| hull.end.starts_with(partition));

        let (mut sources, mut table_rows, mut is_guess) = (Vec::new(), 0.0, false);
        for memtable in snapshot.memtables().filter(|memtable| memtable.rows() > 0) {
            let all_rows = memtable.rows() as f64;
            table_rows += all_rows;
            if partition.is_none_or(|partition| memtable.holds(partition)) {
                is_guess = keyed;
                let rows = if keyed { all_rows.min(GUESSED_ROWS * spans.len() as f64) } else { all_rows };
                sources.push(Source { place: Place::Memtable(memtable), all_rows, rows });
            }
        }
        for (position, sstable) in snapshot.sstables().iter().enumerate() {
            table_rows += f64::from(sstable.rows());
            if !partition.map_or(Ok(true), |partition| sstable.may_hold(partition, access))? {
                continue;
            }
            let mut cursor = sstable.cursor(access);
            let mut number = |bound: &[u8]| match bound {
                _ if bound <= sstable.first_key() => Ok(0),
                _ if bound > sstable.last_key() => Ok(sstable.rows()),
                _ => cursor.seek(bound).map(|()| cursor.number()),
            };
            let window = number(&hull.start)?..number(&hull.end)?;
            let rows = match partition {
                None if keyed => spans.iter().map(|span| Ok(number(&span.end)? - number(&span.start)?)).sum(),
                _ => Ok::<_, Error>(window.len() as u32),
            }?;
            if !window.is_empty() {
                let place = Place::SsTable { position, window };
                sources.push(Source { place, all_rows: sstable.rows().into(), rows: rows.into() });
            }
        }
        let rows = sources.iter().map(|source| source.rows).sum();
        Ok(Self { snapshot, access, spans, hull, sources, rows, is_guess, is_small: table_rows <= SMALL_ROWS })
    }

    /// Whether the spans hold fewer rows than this. Where that is a guess, it counts them.
    pub(super) fn has_fewer_rows_than(&self, limit: f64) -> Result<bool> {
        if !self.is_guess || self.rows > limit + GUESSED_ROWS * self.spans.len() as f64 {
            return Ok(self.rows < limit);
        }
        let (mut cursor, mut counted) = (self.snapshot.cursor(Direction::Forward, self.access), 0.0);
        for span in self.spans {
            cursor.seek(&span.start, &span.end)?;
            while cursor.next()?.is_some() {
                counted += 1.0;
                if counted >= limit {
                    return Ok(false);
                } else if counted > NO_WAIT_COST && self.access == Access::NoWait {
                    return Err(Error::WouldBlock);
                }
            }
        }
        Ok(counted < limit)
    }

    /// `index` is usable.
    pub(super) fn part<'s>(&self, source: &'s Source<'a>, index: &Index) -> Result<Part<'a, 's>> {
        let (position, window) = match &source.place {
            Place::SsTable { position, window } => (*position, window),
            Place::Memtable(memtable) => {
                return MemtableIndex::of(*memtable, self.snapshot.table(), index, self.access).map(Part::Memtable);
            }
        };
        let file = self.snapshot.attached(position, index.id).expect("a usable index has a file for each SSTable");
        Ok(match index.kind {
            IndexKind::Classic => Part::Hidden(file),
            _ => Part::Postings { file, sstable: &self.snapshot.sstables()[position], window },
        })
    }

    pub(crate) fn dictionaries(&self, index: &Index) -> Result<Vec<Dictionary<'a>>> {
        self.sources.iter().map(|source| Ok(self.part(source, index)?.dictionary(self.access))).collect()
    }
}

impl<'a> Part<'a, '_> {
    pub fn dictionary(&self, access: Access) -> Dictionary<'a> {
        match self {
            Self::Memtable(index) => Dictionary::Memtable { index: index.clone(), entry: Vec::new(), term_len: None },
            Self::Hidden(file) => Dictionary::Hidden(file.sorted.cursor(access)),
            Self::Postings { file, .. } => Dictionary::Postings(file.sorted.cursor(access)),
        }
    }
}
