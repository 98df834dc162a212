//! The memory budget of a pass: thread scratch space first, and the block cache from the remainder.

use serde::{Deserialize, Serialize};

use crate::memory;

/// Below `MIN_CHECKED_BYTES`, the available memory is not queried.
const MIN_CHECKED_BYTES: usize = 4 << 20;

/// Threads may use `MIN_SCRATCH_BYTES` in total even under a lower `max_memory`, which is meant to
/// bound the cache.
const MIN_SCRATCH_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Budget {
    pub threads: usize,
    /// The size of the block cache, in bytes.
    pub cache: usize,
}

impl Budget {
    pub const NO_CACHE: Self = Self { threads: usize::MAX, cache: 0 };

    /// Divides `limit` bytes among up to `threads` threads that need `scratch` bytes each, and a
    /// cache of at most `max_cache` bytes. Half of the available memory is left for the other
    /// stages of the fit.
    pub fn new(limit: usize, threads: usize, scratch: usize, max_cache: usize) -> Self {
        let required = max_cache.min(limit).saturating_add(threads.saturating_mul(scratch));
        let free = if required <= MIN_CHECKED_BYTES {
            usize::MAX
        } else {
            (memory::available() / 2) as usize
        };
        let for_threads = limit.max(MIN_SCRATCH_BYTES).min(free);
        let threads = (for_threads / scratch).clamp(1, threads);
        Self { threads, cache: limit.min(free).saturating_sub(threads * scratch).min(max_cache) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_and_cache_together_stay_within_the_limit() {
        let (limit, scratch) = (300 << 20, 40 << 20);
        for (requested, expected) in [(2, 2), (64, 7)] {
            let budget = Budget::new(limit, requested, scratch, usize::MAX);
            assert_eq!((budget.threads, budget.cache), (expected, limit - expected * scratch));
        }
    }
}
