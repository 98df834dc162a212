//! A limit on resident memory that a supervisor enforces, such as a Dask worker's nanny.

use std::cell::Cell;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

thread_local! {
    /// The limit in bytes. It is per thread, since a worker may share its client's process.
    static LIMIT: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Runs `work` with the memory checks of this thread keeping the resident set below `limit` bytes.
#[cfg(feature = "python")]
pub(crate) fn with_resident_limit<T>(limit: Option<u64>, work: impl FnOnce() -> T) -> T {
    let previous = LIMIT.replace(limit);
    let result = work();
    LIMIT.set(previous);
    result
}

/// The bytes left under the limit, or `u64::MAX` if there is none.
pub(super) fn read_available() -> u64 {
    LIMIT.get().map_or(u64::MAX, |limit| limit.saturating_sub(read_resident_bytes().unwrap_or(0)))
}

fn read_resident_bytes() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let memory_only = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory_only);
    Some(system.process(pid)?.memory())
}
