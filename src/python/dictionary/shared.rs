//! A lock around a model that several Python threads may call concurrently.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// The lock timeout, after which a waiting thread checks for signals and retries.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// The addresses of the models with a call in progress on this thread, to detect reentrancy.
    static ENTERED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// A reader-writer lock that releases the GIL while it waits.
pub(super) struct Shared<T> {
    value: RwLock<T>,
    /// The number of calls that hold or await the lock. Unlike the lock, it changes only under the
    /// GIL.
    calls: AtomicUsize,
}

/// Registers one call, from before it requests the lock until after it releases it.
struct CallGuard<'a>(&'a AtomicUsize);

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        ENTERED.with_borrow_mut(Vec::pop);
        self.0.fetch_sub(1, Relaxed);
    }
}

impl<T: Send + Sync> Shared<T> {
    pub fn new(value: T) -> Self {
        Self { value: RwLock::new(value), calls: AtomicUsize::new(0) }
    }

    pub fn read<R>(&self, py: Python<'_>, work: impl FnOnce(&T) -> PyResult<R>) -> PyResult<R> {
        let (_call, guard) = self.acquire(
            py,
            || self.value.try_read(),
            || self.value.try_read_for(SIGNAL_POLL_INTERVAL),
        )?;
        work(&guard)
    }

    pub fn write<R>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut T) -> PyResult<R>,
    ) -> PyResult<R> {
        let (_call, mut guard) = self.acquire(
            py,
            || self.value.try_write(),
            || self.value.try_write_for(SIGNAL_POLL_INTERVAL),
        )?;
        work(&mut guard)
    }

    /// The value, or `None` while a call is in progress. This is for the garbage collector, which
    /// must not block, and must get the same result throughout a collection.
    pub fn peek(&self) -> Option<impl std::ops::Deref<Target = T>> {
        if self.calls.load(Relaxed) == 0 { self.value.try_read() } else { None }
    }

    fn acquire<G: Send>(
        &self,
        py: Python<'_>,
        try_lock: impl FnOnce() -> Option<G>,
        try_lock_with_timeout: impl Fn() -> Option<G> + Sync,
    ) -> PyResult<(CallGuard<'_>, G)> {
        let address = std::ptr::from_ref(self).addr();
        ENTERED.with_borrow_mut(|entered| entered.push(address));
        self.calls.fetch_add(1, Relaxed);
        let (call, mut guard) = (CallGuard(&self.calls), try_lock());
        loop {
            if let Some(guard) = guard {
                return Ok((call, guard));
            }
            if ENTERED.with_borrow(|entered| entered[..entered.len() - 1].contains(&address)) {
                return Err(PyRuntimeError::new_err(
                    "a dictionary cannot be used from inside one of its own calls, as by its kernel",
                ));
            }
            py.check_signals()?;
            guard = py.detach(&try_lock_with_timeout);
        }
    }
}
