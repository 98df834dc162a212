//! Memory checks, which return an error where the system would otherwise kill the process.

#[cfg(target_os = "linux")]
mod address_space;
#[cfg(target_os = "linux")]
mod cgroup;
mod resident;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndarray::Array2;

use crate::error::{Error, Result};
#[cfg(feature = "python")]
pub(crate) use resident::with_resident_limit;

/// Requests below this size in bytes skip the check, so that a single-row call makes no system
/// call.
const MIN_CHECKED_BYTES: u64 = 128 << 10;

/// Bytes requested between two readings of the available memory. A reading opens several files, and
/// costs about as much as the page faults of 0.5 MB.
const READING_INTERVAL: u64 = 8 << 20;

/// Bytes reserved for unchecked allocations: those below [`MIN_CHECKED_BYTES`], and those between
/// two readings.
const HEADROOM: u64 = 2 * READING_INTERVAL;

/// Returns `OutOfMemory` unless `bytes` more bytes are available. `bytes` is a float, so that a
/// product of sizes cannot overflow. `describe` names the allocation in the error.
///
/// Nothing is reserved, so check the sum of all upcoming allocations in one call.
pub(crate) fn check_memory(
    bytes: f64,
    describe: impl FnOnce() -> String,
    advice: &'static str,
) -> Result<()> {
    let needed = bytes as u64;
    match find_shortage(needed) {
        None => Ok(()),
        Some(available) => Err(Error::OutOfMemory { what: describe(), needed, available, advice }),
    }
}

/// The available bytes, if they are fewer than `needed`.
fn find_shortage(needed: u64) -> Option<u64> {
    static SINCE_READING: AtomicU64 = AtomicU64::new(0);

    if needed < MIN_CHECKED_BYTES {
        return None;
    }
    let counted = needed.min(READING_INTERVAL);
    let reading_is_due = SINCE_READING.fetch_add(counted, Relaxed) + counted >= READING_INTERVAL;
    let available = if reading_is_due {
        SINCE_READING.store(0, Relaxed);
        available()
    } else {
        read_address_space_available().saturating_sub(HEADROOM)
    };
    (needed > available).then_some(available)
}

/// Returns `OutOfMemory` unless an `f64` matrix of `rows` by `columns` fits.
pub(crate) fn check_result_memory(rows: usize, columns: usize) -> Result<()> {
    let describe = || format!("a result of {rows} by {columns}");
    check_memory(8.0 * rows as f64 * columns as f64, describe, "pass fewer rows at a time")
}

/// Allocates a zero matrix of `rows` by `columns`, after [`check_result_memory`].
pub(crate) fn allocate(rows: usize, columns: usize) -> Result<Array2<f64>> {
    check_result_memory(rows, columns)?;
    Ok(Array2::zeros((rows, columns)))
}

/// Like `Vec::reserve`, but checks the available memory before it doubles the capacity.
#[inline]
pub(crate) fn reserve<T>(
    list: &mut Vec<T>,
    additional: usize,
    describe: impl FnOnce() -> String,
    advice: &'static str,
) -> Result<()> {
    if list.capacity() - list.len() < additional {
        let capacity = (list.len() + additional).max(2 * list.capacity());
        check_memory(capacity as f64 * size_of::<T>() as f64, describe, advice)?;
        list.reserve_exact(capacity - list.len());
    }
    Ok(())
}

/// The bytes that this process can still allocate: the minimum of the limits set by the machine,
/// the process's cgroups, `ulimit -v`, `ulimit -d` and a cluster worker's supervisor.
pub(crate) fn available() -> u64 {
    let free =
        read_machine_available().min(read_cgroup_available()).min(read_address_space_available());
    free.min(resident::read_available()).saturating_sub(HEADROOM)
}

/// The number of cores that this process may use.
pub(crate) fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

fn read_machine_available() -> u64 {
    let readings = sysinfo::System::new().map(|mut system| {
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        [system.available_memory(), system.total_memory()]
    });
    select_nonzero(readings.unwrap_or_default())
}

/// The first nonzero value of `readings`, or no limit. sysinfo reports 0 for a value that it cannot
/// read.
fn select_nonzero(readings: [u64; 2]) -> u64 {
    readings.into_iter().find(|&bytes| bytes > 0).unwrap_or(isize::MAX as u64)
}

cfg_select! {
    target_os = "linux" => {
        pub(crate) use address_space::admit_threads;
        use {address_space::read_available as read_address_space_available, cgroup::read_available as read_cgroup_available};
    }
    _ => {
        fn read_address_space_available() -> u64 {
            isize::MAX as u64
        }

        fn read_cgroup_available() -> u64 {
            u64::MAX
        }

        /// Only Linux limits the address space, so elsewhere every requested thread may start.
        pub(crate) fn admit_threads(requested: usize) -> usize {
            requested
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_reading_means_no_limit() {
        assert_eq!(select_nonzero([5, 9]), 5);
        assert_eq!(select_nonzero([0, 9]), 9);
        assert_eq!(select_nonzero([0, 0]), isize::MAX as u64);
    }

    #[test]
    fn huge_request_returns_out_of_memory() {
        let request = |bytes| check_memory(bytes, String::new, "");
        assert!(request(1e6).is_ok());
        assert!(matches!(request(1e18), Err(Error::OutOfMemory { .. })));
        assert!(matches!(request(f64::INFINITY), Err(Error::OutOfMemory { .. })));
    }
}
