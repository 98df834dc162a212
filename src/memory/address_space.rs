//! Available memory under `ulimit -v` and `ulimit -d`, which count mapped pages, resident or not.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

/// Address space mapped per additional thread: its stack and a 64 MB glibc arena. Later threads
/// reuse both.
const THREAD_BYTES: u64 = 66 << 20;

/// Threads may map at most 1 / `THREAD_LIMIT_DIVISOR` of the limit.
const THREAD_LIMIT_DIVISOR: u64 = 8;

/// 1 / `MARGIN_DIVISOR` of the mapped size stays free, for the unchecked per-row arrays, which grow
/// with the data as the process does.
const MARGIN_DIVISOR: u64 = 16;

/// Fields of `/proc/self/statm`, which counts pages.
const MAPPED_FIELD: usize = 0;
const DATA_FIELD: usize = 5;

/// The peak number of worker threads so far, whose address space is already mapped.
static PEAK_WORKERS: AtomicU64 = AtomicU64::new(0);

/// The bytes that can still be mapped, after reserving space for worker threads that may yet start.
pub(super) fn read_available() -> u64 {
    let data = Limit::read(Resource::Data, DATA_FIELD).map(|limit| limit.available);
    let mapped = Limit::read(Resource::As, MAPPED_FIELD)
        .map(|limit| limit.available - limit.count_startable_workers() * THREAD_BYTES);
    data.into_iter().chain(mapped).fold(isize::MAX as u64, u64::min)
}

/// How many of the `requested` threads, the caller's included, can run within the space that
/// [`read_available`] reserved.
pub(crate) fn admit_threads(requested: usize) -> usize {
    let started = PEAK_WORKERS.load(Relaxed);
    let mut worker_count = requested.saturating_sub(1) as u64;
    if worker_count <= started {
        return requested;
    }
    if let Some(limit) = Limit::read(Resource::As, MAPPED_FIELD) {
        worker_count = worker_count.min(started + limit.count_startable_workers());
    }
    PEAK_WORKERS.fetch_max(worker_count, Relaxed);
    worker_count as usize + 1
}

struct Limit {
    total: u64,
    available: u64,
}

impl Limit {
    fn read(resource: Resource, field: usize) -> Option<Self> {
        let total = getrlimit(resource).current?;
        let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
        let pages: u64 = statm.split_whitespace().nth(field)?.parse().ok()?;
        let used = pages * rustix::param::page_size() as u64;
        Some(Self { total, available: total.saturating_sub(used + used / MARGIN_DIVISOR) })
    }

    /// The number of worker threads that may still start. They take at most half of the available
    /// space.
    fn count_startable_workers(&self) -> u64 {
        let other_cores = super::cores() as u64 - 1;
        let allowed = other_cores.min(self.total / THREAD_LIMIT_DIVISOR / THREAD_BYTES);
        let unstarted = allowed.saturating_sub(PEAK_WORKERS.load(Relaxed));
        unstarted.min(self.available / 2 / THREAD_BYTES)
    }
}
