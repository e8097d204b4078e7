//! A file's contents or one of its sections, in memory: where its parts are, and those of them that are cached.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::block::Block;
use super::cache::{BlockCache, Holder};
use super::{Access, Extent, take_u32};
use crate::Result;
use crate::prefetch::prefetch;

pub(super) type Contents = Listing<Arc<Section>>;
pub(super) type Section = Listing<Block>;

pub(super) struct Listing<T: Cached> {
    pub keys: Block,
    parts: Box<[Part<T>]>,
    /// Those of the entries under it.
    pub numbers: Range<u32>,
    cache: Arc<BlockCache>,
}

struct Part<T> {
    offset: u64,
    len: u32,
    first: u32,
    /// With whether it has been used since eviction last came by.
    cached: Mutex<Option<(T, bool)>>,
}

pub(super) trait Cached: Send + Sync + 'static {
    /// Whether it must take its chance with the others in a full cache.
    const IS_DATA: bool;

    fn memory_bytes(&self) -> usize;

    /// Another handle on it, for a reader that is about to search it.
    fn share(&self) -> Self;
}

/// How to pick a part.
#[derive(Clone, Copy)]
pub(super) enum Sought<'a> {
    /// The one that would hold this key.
    Key(&'a [u8]),
    /// The one that holds the entry with this number.
    Number(u32),
}

impl<T: Cached> Listing<T> {
    pub fn new(keys: Block, numbers: Range<u32>, cache: &Arc<BlockCache>) -> Arc<Self> {
        let part = |at| {
            let value = &mut keys.value(at);
            let Extent { offset, len } = Extent::take(value);
            Part { offset, len, first: take_u32(value), cached: Mutex::new(None) }
        };
        Arc::new(Self { parts: (0..keys.len()).map(part).collect(), keys, numbers, cache: cache.clone() })
    }

    #[inline]
    pub fn find(&self, sought: Sought<'_>) -> usize {
        let number = match sought {
            Sought::Key(key) => return self.keys.floor(key),
            Sought::Number(number) => number,
        };
        let guess = self.guess(number);
        let near = [guess, guess + 1, guess.wrapping_sub(1)].into_iter();
        (near.filter(|&at| at < self.parts.len()).find(|&at| self.numbers_of(at).contains(&number)))
            .unwrap_or_else(|| self.parts.partition_point(|part| part.first <= number) - 1)
    }

    /// Parts mostly hold about as many entries as each other, so a search by number is seldom needed.
    #[inline]
    fn guess(&self, number: u32) -> usize {
        (u64::from(number - self.numbers.start) * self.parts.len() as u64 / self.numbers.len() as u64) as usize
    }

    /// What [`Self::find`] will look at for this number.
    #[inline]
    pub fn prefetch_near(&self, number: u32) {
        prefetch(&self.parts[self.guess(number).saturating_sub(1)..], 3 * size_of::<Part<T>>());
    }

    /// Shows `look` a part if there is one at `at` and it is cached. That does not count as a use.
    #[inline]
    pub fn peek(&self, at: usize, look: impl FnOnce(&T)) {
        if let Some(part) = self.parts.get(at)
            && let Some((cached, _)) = &*part.cached.lock()
        {
            look(cached);
        }
    }

    #[inline]
    pub fn numbers_of(&self, at: usize) -> Range<u32> {
        self.parts[at].first..self.parts.get(at + 1).map_or(self.numbers.end, |next| next.first)
    }

    /// A part, from the cache or else from `read`.
    #[inline]
    pub fn get(self: &Arc<Self>, at: usize, access: Access, read: impl FnOnce(Extent) -> Result<T>) -> Result<T> {
        let Part { offset, len, ref cached, .. } = self.parts[at];
        if let Some((part, was_used)) = &mut *cached.lock() {
            *was_used = true;
            return Ok(part.share());
        }
        let part = read(Extent { offset, len })?;
        if access != Access::Bulk && self.cache.admits(part.memory_bytes()) {
            self.keep(at, &part);
        }
        Ok(part)
    }

    fn keep(self: &Arc<Self>, at: usize, part: &T) {
        match &mut *self.parts[at].cached.lock() {
            Some(_) => return,
            vacant => *vacant = Some((part.share(), false)),
        }
        self.cache.add(Arc::downgrade(self) as _, at, part.memory_bytes(), T::IS_DATA);
    }
}

impl<T: Cached> Holder for Listing<T> {
    fn evict(&self, at: usize, spares_used: bool) -> bool {
        let evicted = self.parts[at].cached.lock().take_if(|(_, was_used)| !(std::mem::take(was_used) && spares_used));
        evicted.map(|(part, _)| self.cache.release(part.memory_bytes())).is_some()
    }
}

impl<T: Cached> Drop for Listing<T> {
    fn drop(&mut self) {
        for (part, _) in self.parts.iter_mut().filter_map(|part| part.cached.get_mut().as_ref()) {
            self.cache.release(part.memory_bytes());
        }
    }
}

impl Cached for Arc<Section> {
    const IS_DATA: bool = false;

    fn memory_bytes(&self) -> usize {
        self.keys.bytes().len() + size_of_val(&*self.parts)
    }

    #[inline]
    fn share(&self) -> Self {
        self.clone()
    }
}

impl Cached for Block {
    const IS_DATA: bool = true;

    fn memory_bytes(&self) -> usize {
        self.bytes().len()
    }

    #[inline]
    fn share(&self) -> Self {
        self.prefetch_slots();
        self.clone()
    }
}
