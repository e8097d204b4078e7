//! The node's one cache of decompressed blocks.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::folder::FileNumber;

/// A file and an offset in it.
type Key = (FileNumber, u64);

/// What the cache and the allocator spend on a block besides its bytes.
const OVERHEAD_BYTES: u64 = 128;

pub(crate) struct BlockCache(Cache<Key, Arc<[u8]>, ByBytes>);

impl BlockCache {
    pub fn new(capacity_bytes: usize) -> Self {
        Self(Cache::with_weighter(capacity_bytes / 4096 + 1, capacity_bytes as u64, ByBytes))
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<Arc<[u8]>> {
        self.0.get(&key)
    }

    pub fn insert(&self, key: Key, block: Arc<[u8]>) {
        self.0.insert(key, block);
    }

    /// Frees the blocks of a file that is gone.
    pub fn forget(&self, file: FileNumber) {
        self.0.retain(|key, _| key.0 != file);
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Arc<[u8]>> for ByBytes {
    fn weight(&self, _: &Key, block: &Arc<[u8]>) -> u64 {
        block.len() as u64 + OVERHEAD_BYTES
    }
}
