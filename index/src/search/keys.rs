//! Streams of candidate keys, in key order or its reverse.
//!
//! A *bound* admits the keys from it on or, in reverse, those before it. A stream is opened at a bound and always
//! stands at its first admitted key, or is exhausted. Seeking to a bound that admits that key does nothing.

use std::collections::VecDeque;
use std::ops::Range;

use gyre_storage::{Direction, FileCursor, Result, RowPlace};

use super::Rows;
use super::ahead::Ahead;
use crate::dictionary::Dictionary;

pub(crate) enum Keys<'a> {
    Numbered(Box<Numbered<'a>>),
    Term(Box<Term<'a>>),
    /// The first is at the end.
    Listed(Vec<Vec<u8>>),
    /// Those in any member. Members are in the order of their keys, and none is exhausted.
    Any(VecDeque<Keys<'a>>),
    /// Those in every member. All stand at the same key, or there are none left.
    All(Vec<Keys<'a>>),
}

/// The keys of an SSTable's rows.
pub(crate) struct Numbered<'a> {
    rows: Ahead<'a>,
    sstable: FileCursor<'a>,
    /// The rows that have not been passed, starting with the current one. Empty once exhausted.
    left: Range<u32>,
}

/// The keys of one term in a hidden table or a memtable.
pub(crate) struct Term<'a> {
    dictionary: Dictionary<'a>,
    /// The term, then the bound last sought.
    sought: Vec<u8>,
    term_len: usize,
}

#[inline]
fn admits(bound: &[u8], key: &[u8], direction: Direction) -> bool {
    (key >= bound) == (direction == Direction::Forward)
}

impl<'a> Keys<'a> {
    pub fn numbered(rows: Rows<'a>, sstable: FileCursor<'a>, window: Range<u32>, direction: Direction) -> Result<Self> {
        let mut numbered = Box::new(Numbered { rows: Ahead::new(rows), sstable, left: window });
        numbered.settle(direction)?;
        Ok(Self::Numbered(numbered))
    }

    pub fn term(dictionary: Dictionary<'a>, term: &[u8], bound: &[u8], direction: Direction) -> Result<Self> {
        let mut keys = Box::new(Term { dictionary, sought: [term, bound].concat(), term_len: term.len() });
        keys.dictionary.seek(&keys.sought, direction)?;
        Ok(Self::Term(keys))
    }

    pub fn listed(mut keys: Vec<Vec<u8>>, direction: Direction) -> Self {
        keys.sort_unstable_by(|a, b| if direction == Direction::Forward { b.cmp(a) } else { a.cmp(b) });
        Self::Listed(keys)
    }

    pub fn any(mut members: Vec<Self>, direction: Direction) -> Self {
        members.retain(|member| member.key().is_some());
        if members.len() == 1 {
            return members.remove(0);
        }
        members.sort_by(
            |a, b| if direction == Direction::Forward { a.key().cmp(&b.key()) } else { b.key().cmp(&a.key()) },
        );
        Self::Any(members.into())
    }

    pub fn all(mut members: Vec<Self>, direction: Direction) -> Result<Self> {
        align(&mut members, direction)?;
        Ok(Self::All(members))
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        match self {
            Self::Numbered(numbered) => (!numbered.left.is_empty()).then(|| numbered.sstable.key()),
            Self::Term(term) => term.key(),
            Self::Listed(keys) => keys.last().map(Vec::as_slice),
            Self::Any(members) => members.front()?.key(),
            Self::All(members) => members.first()?.key(),
        }
    }

    /// Where an SSTable has the row with [`Self::key`], if that is known.
    #[inline]
    pub fn place(&self) -> Option<RowPlace> {
        match self {
            Self::Numbered(numbered) => Some(numbered.sstable.place()),
            Self::Term(_) | Self::Listed(_) => None,
            Self::Any(members) => members.front()?.place(),
            Self::All(members) => members.iter().find_map(Self::place),
        }
    }

    pub fn seek(&mut self, bound: &[u8], direction: Direction) -> Result<()> {
        while self.key().is_some_and(|key| !admits(bound, key, direction)) {
            match self {
                Self::Numbered(numbered) => return numbered.leave_for(bound, direction),
                Self::Term(term) => return term.leave_for(bound, direction),
                Self::Listed(keys) => _ = keys.pop(),
                Self::Any(members) => {
                    let mut first = members.pop_front().expect("it has a key");
                    first.seek(bound, direction)?;
                    if let Some(key) = first.key() {
                        let precedes = |other: &Self| other.key().is_some_and(|other| !admits(key, other, direction));
                        members.insert(members.partition_point(precedes), first);
                    }
                }
                Self::All(members) => {
                    members[0].seek(bound, direction)?;
                    return align(members, direction);
                }
            }
        }
        Ok(())
    }
}

/// Moves `members` to the first key that they all have, or removes them if there is none.
fn align(members: &mut Vec<Keys<'_>>, direction: Direction) -> Result<()> {
    let (mut target, mut agreeing, mut at) = (Vec::new(), 0, 0);
    let just_after = &[0][..usize::from(direction == Direction::Reverse)];
    while agreeing < members.len() {
        if agreeing > 0 {
            members[at].seek(&target, direction)?;
        }
        match members[at].key() {
            Some(key) if target.strip_suffix(just_after) == Some(key) => agreeing += 1,
            Some(key) => {
                target.clear();
                target.extend(key.iter().chain(just_after));
                agreeing = 1;
            }
            None => {
                members.clear();
                break;
            }
        }
        at = (at + 1) % members.len();
    }
    Ok(())
}

impl Numbered<'_> {
    /// Most often the next row will do. Otherwise the bound is turned into a row number.
    fn leave_for(&mut self, bound: &[u8], direction: Direction) -> Result<()> {
        if direction == Direction::Forward {
            self.left.start += 1
        } else {
            self.left.end -= 1
        }
        self.settle(direction)?;
        if self.left.is_empty() || admits(bound, self.sstable.key(), direction) {
            return Ok(());
        }
        self.sstable.seek(bound)?;
        *if direction == Direction::Forward { &mut self.left.start } else { &mut self.left.end } =
            self.sstable.number();
        self.settle(direction)
    }

    fn settle(&mut self, direction: Direction) -> Result<()> {
        let Some(row) = self.rows.first_in(self.left.clone(), direction, &self.sstable)? else {
            self.left = 0..0;
            return Ok(());
        };
        if direction == Direction::Forward {
            self.left.start = row
        } else {
            self.left.end = row + 1
        }
        self.sstable.seek_number(row)
    }
}

impl Term<'_> {
    #[inline]
    fn key(&self) -> Option<&[u8]> {
        self.dictionary.entry().filter(|(term, _)| **term == self.sought[..self.term_len]).map(|(_, key)| key)
    }

    fn leave_for(&mut self, bound: &[u8], direction: Direction) -> Result<()> {
        self.dictionary.try_step(direction)?;
        if self.key().is_none_or(|key| admits(bound, key, direction)) {
            return Ok(());
        }
        self.sought.truncate(self.term_len);
        self.sought.extend_from_slice(bound);
        self.dictionary.seek(&self.sought, direction)
    }
}
