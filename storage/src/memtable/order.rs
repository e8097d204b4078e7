//! The keys of a memtable in order: a list of short sorted lists.
//!
//! Each slot has its key's *lead*, which for a token nearly always decides a comparison without a look at the arena.

use gyre_model::key;

use super::arena::Address;

const LEAF_SLOTS: usize = 64;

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

impl Order {
    /// The place of the first key that is not less than the one sought. That begins with `lead`, and `is_less` says
    /// whether a row with the same lead is less.
    #[inline]
    pub fn find(&self, lead: u64, is_less: impl Fn(Address) -> bool) -> Place {
        let leaf = self.fences.partition_point(|fence| fence.lead < lead);
        let leaf = leaf + count_less(&self.fences[leaf..], lead, &is_less);
        let slots = self.leaves.get(leaf).map_or(&[][..], Vec::as_slice);
        // A leaf is seldom in the processor's cache. Unlike a binary search, this waits for all its lines at once.
        let slot = slots.iter().filter(|slot| slot.lead < lead).count();
        Place { leaf, slot: slot + count_less(&slots[slot..], lead, &is_less) }
    }

    /// The same for a write. The rows of a mutation mostly follow each other, so it first tries after the last.
    #[inline]
    pub fn find_next(&self, lead: u64, is_less: impl Fn(Address) -> bool) -> Place {
        let Place { leaf, slot } = self.inserted;
        match self.leaves.get(leaf).and_then(|slots| slots.get(slot..)) {
            Some([last, next, ..])
                if last.lead == lead && is_less(last.row) && (next.lead > lead || !is_less(next.row)) =>
            {
                Place { leaf, slot: slot + 1 }
            }
            _ => self.find(lead, is_less),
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
    pub fn after(&self, place: Place) -> impl Iterator<Item = &Slot> {
        let first = self.leaves.get(place.leaf).map_or(&[][..], |leaf| &leaf[place.slot..]);
        first.iter().chain(self.leaves.iter().skip(place.leaf + 1).flatten())
    }

    /// The slots before `place`, descending.
    pub fn before(&self, place: Place) -> impl Iterator<Item = &Slot> {
        let last = self.leaves.get(place.leaf).map_or(&[][..], |leaf| &leaf[..place.slot]);
        self.leaves[..place.leaf].iter().flatten().chain(last).rev()
    }
}

/// How many of the slots with this lead, which come first, are less. Each question is a cache miss, and rows mostly
/// arrive at one end of their partition, so it tries the ends first.
#[inline]
fn count_less(slots: &[Slot], lead: u64, is_less: impl Fn(Address) -> bool) -> usize {
    if slots.first().is_none_or(|slot| slot.lead != lead) {
        return 0;
    }
    match &slots[..slots.partition_point(|slot| slot.lead == lead)] {
        all @ [.., last] if is_less(last.row) => all.len(),
        [first, between @ .., _] if is_less(first.row) => 1 + between.partition_point(|slot| is_less(slot.row)),
        _ => 0,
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
