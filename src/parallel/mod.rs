//! Threads, cancellation and progress.
//!
//! Threads live only as long as one parallel loop, so there is no pool to break in a forked child.
//! The calling thread works too, and it alone runs the progress callback.

mod loops;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
pub(crate) use crate::memory::cores;

const REPORT_INTERVAL: Duration = Duration::from_millis(50);

/// Total scratch memory below this size in bytes fits in the headroom that `memory` reserves.
const UNCHECKED_SCRATCH_BYTES: f64 = (4 << 20) as f64;

/// The progress of one stage of a long call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The name of the stage.
    pub stage: &'static str,
    /// Units of work finished.
    pub done: usize,
    /// Units of work in the stage.
    pub total: usize,
}

type Monitor = dyn Fn(Progress) -> Result<()> + Send + Sync;

/// The thread limit and the progress callback of a long call. Neither changes a result.
///
/// ```
/// use isospan::{Control, Error};
/// use std::time::{Duration, Instant};
///
/// let deadline = Instant::now() + Duration::from_secs(60);
/// let control = Control::new().threads(2).on_progress(move |progress| {
///     eprintln!("{}: {}/{}", progress.stage, progress.done, progress.total);
///     if Instant::now() < deadline { Ok(()) } else { Err(Error::Cancelled) }
/// });
/// ```
#[derive(Clone, Default)]
pub struct Control {
    threads: Option<usize>,
    monitor: Option<Arc<Monitor>>,
    /// See [`Exec::suggest_approximate_search`].
    pub(crate) can_approximate: Arc<AtomicBool>,
}

impl Control {
    /// Every available core, and no callback.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses at most `threads` threads, the caller's included, and never more than there are cores.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// Calls `monitor` on the calling thread at the start and end of each stage, and about every
    /// 50 ms between. An error from it, such as [`Error::Cancelled`], stops the call and is
    /// returned.
    pub fn on_progress(
        mut self,
        monitor: impl Fn(Progress) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.monitor = Some(Arc::new(monitor));
        self
    }

    /// A copy with the same thread limit and no progress callback.
    pub(crate) fn without_monitor(&self) -> Self {
        Self { monitor: None, ..self.clone() }
    }

    /// Starts a call. The current thread becomes the one that runs the progress callback.
    pub(crate) fn start(&self) -> Exec {
        let call = Call {
            monitor: self.monitor.clone(),
            can_approximate: Arc::clone(&self.can_approximate),
            caller: thread::current().id(),
            cancelled: AtomicBool::new(false),
            done: AtomicUsize::new(0),
            stage: Mutex::new(Stage { name: "", total: 0, reported: Instant::now() }),
        };
        let threads = self.threads.unwrap_or(usize::MAX).min(cores());
        Exec { threads, call: Arc::new(call) }
    }
}

impl std::fmt::Debug for Control {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Control").field("threads", &self.threads).finish_non_exhaustive()
    }
}

/// Locks a mutex whose data a panic cannot leave in an unusable state.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Stage {
    name: &'static str,
    total: usize,
    reported: Instant,
}

/// The execution context of one running call: its thread limit, progress and cancellation flag.
pub(crate) struct Exec {
    threads: usize,
    call: Arc<Call>,
}

struct Call {
    can_approximate: Arc<AtomicBool>,
    monitor: Option<Arc<Monitor>>,
    caller: ThreadId,
    cancelled: AtomicBool,
    done: AtomicUsize,
    stage: Mutex<Stage>,
}

impl Exec {
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// A context for the same call that uses at most `threads` threads.
    pub fn with_threads(&self, threads: usize) -> Self {
        Self { threads: threads.clamp(1, self.threads), call: Arc::clone(&self.call) }
    }

    /// A context for the same call, limited to the number of threads whose scratch buffers of
    /// `bytes` each fit in half of the available memory. The caller must `check_memory` for one
    /// thread's buffer.
    pub fn with_scratch(&self, bytes: f64) -> Self {
        if bytes * (self.threads as f64) < UNCHECKED_SCRATCH_BYTES {
            return self.with_threads(self.threads);
        }
        self.with_threads((crate::memory::available() as f64 / 2.0 / bytes) as usize)
    }

    /// Lets the call continue after an error, which cancels the parallel loop that it occurs in.
    pub fn resume(&self) {
        self.call.cancelled.store(false, Relaxed);
    }

    /// Runs `work` as the progress stage `name` of `total` units, which it reports with
    /// [`Self::advance`].
    pub fn stage<T>(
        &self,
        name: &'static str,
        total: usize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        *lock(&self.call.stage) = Stage { name, total, reported: Instant::now() };
        self.call.done.store(0, Relaxed);
        self.report()?;
        let result = work()?;
        self.call.done.store(lock(&self.call.stage).total, Relaxed);
        self.report()?;
        Ok(result)
    }

    /// Records whether an approximate search could replace the exact one that is about to run. The
    /// slow-fit warning of the Python package recommends it only then.
    pub fn suggest_approximate_search(&self, is_applicable: bool) {
        self.call.can_approximate.store(is_applicable, Relaxed);
    }

    /// Raises the total of the current stage so that at least `units` units remain.
    pub fn expect_at_least(&self, units: usize) {
        let stage = &mut lock(&self.call.stage);
        stage.total = stage.total.max(self.call.done.load(Relaxed) + units);
    }

    /// Reports `units` finished units, then calls [`Self::check_cancelled`].
    pub fn advance(&self, units: usize) -> Result<()> {
        self.call.done.fetch_add(units, Relaxed);
        self.check_cancelled()
    }

    /// Returns an error if the call is cancelled. Every thread should call it several times a
    /// second.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.call.cancelled.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        let runs_monitor =
            self.call.monitor.is_some() && thread::current().id() == self.call.caller;
        if runs_monitor && lock(&self.call.stage).reported.elapsed() >= REPORT_INTERVAL {
            return self.report();
        }
        Ok(())
    }

    fn report(&self) -> Result<()> {
        let Some(monitor) = &self.call.monitor else { return Ok(()) };
        let mut stage = lock(&self.call.stage);
        stage.reported = Instant::now();
        monitor(Progress {
            stage: stage.name,
            done: self.call.done.load(Relaxed).min(stage.total),
            total: stage.total,
        })
    }
}

/// Splits `0..len` into consecutive ranges of length `size`; the last may be shorter.
pub(crate) fn ranges(
    len: usize,
    size: usize,
) -> impl ExactSizeIterator<Item = std::ops::Range<usize>> + DoubleEndedIterator + Send {
    let size = size.max(1);
    (0..len).step_by(size).map(move |start| start..len.min(start.saturating_add(size)))
}

/// A fallible `OnceLock::get_or_init`. Racing threads may each run `build`; none blocks on another,
/// which might be cancelled or might not exist in a forked child.
pub(crate) fn cached<T>(cell: &OnceLock<T>, build: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => build().map(|value| cell.get_or_init(|| value)),
    }
}
