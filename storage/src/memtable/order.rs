//! The keys of a memtable in order: a list of short sorted lists.
//!
//! Each slot has its key's *lead*, which for a token nearly always decides a comparison without a look at the arena.

use gyre_model::key;

use super::arena::{Address, Arena};
use super::rows::key_at;

const LEAF_SLOTS: usize = 64;
/// Enough of a version for its header and a usual key.
const PREFETCHED_KEY_BYTES: usize = 48;

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub lead: u64,
    /// The row's first version, which has its key.
    pub row: Address,
    pub newest: Address,
}

/// What a key costs, with leaves about two thirds full.
pub(super) const BYTES_PER_SLOT: usize = size_of::<Slot>() * 3 / 2 + 1;

/// A place before a slot, or at the end of a leaf.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    leaf: usize,
    slot: usize,
}

#[derive(Default)]
pub(super) struct Order {
    /// None is empty.
    leaves: Vec<Vec<Slot>>,
    /// The last slot of each leaf but the last.
    fences: Vec<Slot>,
    /// How many different leads there are.
    pub leads: usize,
    /// Where the last slot was inserted. It may have moved since.
    inserted: Place,
}

/// A key to find among the rows in an arena.
#[derive(Clone, Copy)]
pub(super) struct Sought<'a> {
    arena: &'a Arena,
    key: &'a [u8],
    pub lead: u64,
}

impl<'a> Sought<'a> {
    #[inline]
    pub fn new(arena: &'a Arena, key: &'a [u8]) -> Self {
        Self { arena, key, lead: lead(key) }
    }

    #[inline]
    pub fn is_after(self, slot: &Slot) -> bool {
        slot.lead < self.lead || slot.lead == self.lead && key_at(self.arena, slot.row) < self.key
    }

    /// How many of `slots` it is after. Those with its lead come first. Each of them is a cache miss, and rows mostly
    /// arrive at one end of their partition, so it tries the ends first.
    #[inline]
    fn count_less(self, slots: &[Slot]) -> usize {
        if slots.first().is_none_or(|slot| slot.lead != self.lead) {
            return 0;
        }
        let (last, others) =
            slots[..slots.partition_point(|slot| slot.lead == self.lead)].split_last().expect("one is");
        if self.is_after(last) {
            return others.len() + 1;
        }
        if others.len() < LEAF_SLOTS {
            others.iter().for_each(|slot| self.arena.prefetch(slot.row, PREFETCHED_KEY_BYTES));
        }
        match others {
            [first, rest @ ..] if self.is_after(first) => 1 + rest.partition_point(|slot| self.is_after(slot)),
            _ => 0,
        }
    }
}

impl Order {
    /// The place of the first key that is not less than the one sought.
    #[inline]
    pub fn find(&self, sought: Sought<'_>) -> Place {
        let leaf = self.fences.partition_point(|fence| fence.lead < sought.lead);
        let leaf = leaf + sought.count_less(&self.fences[leaf..]);
        let slots = self.leaves.get(leaf).map_or(&[][..], Vec::as_slice);
        // A leaf is seldom in the processor's cache. Unlike a binary search, this waits for all its lines at once.
        let slot = slots.iter().filter(|slot| slot.lead < sought.lead).count();
        Place { leaf, slot: slot + sought.count_less(&slots[slot..]) }
    }

    /// The same for a write. The rows of a mutation mostly follow each other, so it first tries after the last.
    #[inline]
    pub fn find_next(&self, sought: Sought<'_>) -> Place {
        let Place { leaf, slot } = self.inserted;
        match self.leaves.get(leaf).and_then(|slots| slots.get(slot..)) {
            Some([last, next, ..]) if last.lead == sought.lead && sought.is_after(last) && !sought.is_after(next) => {
                Place { leaf, slot: slot + 1 }
            }
            _ => self.find(sought),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, place: Place) -> Option<&mut Slot> {
        self.leaves.get_mut(place.leaf)?.get_mut(place.slot)
    }

    /// `place` is what [`Self::find`] gave for the slot's key.
    #[inline]
    pub fn insert(&mut self, place: Place, slot: Slot) {
        if self.leaves.is_empty() {
            self.leaves.push(Vec::new());
        }
        let leaf = &mut self.leaves[place.leaf];
        let before = place.slot.checked_sub(1).map_or(self.fences[..place.leaf].last(), |at| leaf.get(at));
        self.leads += usize::from(before.into_iter().chain(leaf.get(place.slot)).all(|next| next.lead != slot.lead));
        leaf.insert(place.slot, slot);
        self.inserted = place;
        if leaf.len() == LEAF_SLOTS {
            let mut upper = Vec::with_capacity(LEAF_SLOTS);
            upper.extend(leaf.drain(LEAF_SLOTS / 2..));
            self.fences.insert(place.leaf, leaf[leaf.len() - 1]);
            self.leaves.insert(place.leaf + 1, upper);
        }
    }

    /// The slots after `place`, ascending.
    #[inline]
    pub fn after(&self, place: Place) -> impl Iterator<Item = &Slot> + Clone {
        let first = self.leaves.get(place.leaf).map_or(&[][..], |leaf| &leaf[place.slot..]);
        first.iter().chain(self.leaves.iter().skip(place.leaf + 1).flatten())
    }

    /// The slots before `place`, descending.
    pub fn before(&self, place: Place) -> impl Iterator<Item = &Slot> + Clone {
        let last = self.leaves.get(place.leaf).map_or(&[][..], |leaf| &leaf[..place.slot]);
        self.leaves[..place.leaf].iter().flatten().chain(last).rev()
    }
}

/// A number that never falls as keys and bounds rise: the token, or the start of an ordered partition's key.
#[inline]
pub(super) fn lead(key: &[u8]) -> u64 {
    match first_bytes(key) {
        0 if key::is_ordered(key) => first_bytes(&key::ordered_form(key)[1..]) >> 1,
        0 if key.get(8).is_none_or(|&byte| byte < 0x40) => 0,
        token => token >> 1 | 1 << 63,
    }
}

/// Padded with zeros.
#[inline]
fn first_bytes(key: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|at| key.get(at).copied().unwrap_or(0));
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded))
}
