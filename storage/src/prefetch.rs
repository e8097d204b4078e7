//! Asking the processor for memory before it is needed. A read mostly waits for cache lines that it could have named
//! earlier, and many such waits at once cost little more than one.

const CACHE_LINE_BYTES: usize = 64;

/// Starts to load the lines of `items`, but no more than `max_bytes` of them.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], max_bytes: usize) {
    let start = items.as_ptr().cast::<u8>();
    let skew = start.addr() % CACHE_LINE_BYTES;
    for offset in (0..skew + size_of_val(items).min(max_bytes)).step_by(CACHE_LINE_BYTES) {
        branches::prefetch_read_data::<_, 0>(start.wrapping_add(offset).wrapping_sub(skew));
    }
}
