//! Parallel loops.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Condvar, Mutex};
use std::thread;

use super::{Exec, REPORT_INTERVAL, lock};
use crate::error::{Error, Result};

/// Tasks per thread that may be running or awaiting the fold. More would hold more results in
/// memory; fewer would idle the threads whenever one task is slow.
pub(super) const OPEN_TASKS_PER_THREAD: usize = 3;

/// Sets the cancellation flag if this thread panics, so that no other thread waits for its task.
struct CancelOnPanic<'a>(&'a AtomicBool);

impl Drop for CancelOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.store(true, Relaxed);
        }
    }
}

/// The reorder buffer of an ordered fold.
struct ReorderBuffer<R, F> {
    /// The results from the first unfolded task onward; `None` for a task that is still running.
    pending: VecDeque<Option<R>>,
    fold: F,
}

/// The sliding window of task indices that an ordered fold may start.
struct Window {
    size: usize,
    /// The index of the first unfolded task.
    start: Mutex<usize>,
    advanced: Condvar,
}

impl Window {
    /// The earliest unfinished task never waits, so there is no deadlock.
    fn wait_until_open(&self, index: usize, exec: &Exec) -> Result<()> {
        loop {
            let start = lock(&self.start);
            if index - *start < self.size {
                return Ok(());
            }
            drop(self.advanced.wait_timeout(start, REPORT_INTERVAL));
            exec.check_cancelled()?;
        }
    }

    fn advance(&self) {
        *lock(&self.start) += 1;
        self.advanced.notify_all();
    }
}

impl Exec {
    /// Runs `work` on each task in parallel. Each thread has its own state, created by `scratch`.
    ///
    /// A single task runs inline. If several fail, the earliest one's error is returned.
    pub fn for_each<T: Send, S>(
        &self,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<()> + Sync,
    ) -> Result<()> {
        let tasks = tasks.into_iter();
        let max_task_count = tasks.size_hint().1.unwrap_or(usize::MAX);
        let queue = Mutex::new(tasks.enumerate());
        self.run_workers(max_task_count, &|| {
            let mut state = None;
            while !self.call.cancelled.load(Relaxed) {
                let Some((index, task)) = lock(&queue).next() else { break };
                let state = state.get_or_insert_with(&scratch);
                let result = work(state, task).and_then(|()| self.check_cancelled());
                result.map_err(|error| (index, error))?;
            }
            Ok(())
        })
    }

    /// Runs `worker` on up to `max_task_count` threads, the caller's included. A worker returns
    /// the index of its failed task with the error.
    ///
    /// This is not generic, so that the thread handling is compiled once and not per loop.
    fn run_workers(
        &self,
        max_task_count: usize,
        worker: &(dyn Fn() -> Result<(), (usize, Error)> + Sync),
    ) -> Result<()> {
        let threads = crate::memory::admit_threads(max_task_count.min(self.threads));
        let cancelled = &self.call.cancelled;
        let failures = Mutex::new(Vec::new());
        let fail = |index, error| {
            lock(&failures).push((index, error));
            cancelled.store(true, Relaxed);
        };
        let run = || {
            let _guard = CancelOnPanic(cancelled);
            if let Err((index, error)) = worker() {
                fail(index, error);
            }
        };
        thread::scope(|scope| {
            let (alive, finished) = mpsc::channel::<()>();
            for _ in 1..threads {
                let (alive, run) = (alive.clone(), &run);
                // If the thread cannot be spawned, the other threads run its tasks.
                let _ = thread::Builder::new().spawn_scoped(scope, move || {
                    run();
                    drop(alive);
                });
            }
            drop(alive);
            run();
            while finished.recv_timeout(REPORT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = self.check_cancelled() {
                    fail(usize::MAX, error);
                }
            }
        });
        let failures = std::mem::take(&mut *lock(&failures));
        let cause = failures
            .into_iter()
            .min_by_key(|(index, error)| (matches!(error, Error::Cancelled), *index));
        match cause {
            Some((_, error)) => Err(error),
            None => self.check_cancelled(),
        }
    }

    /// Like [`Self::for_each`], for work that needs no scratch state and cannot fail.
    pub fn each<T: Send>(
        &self,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        work: impl Fn(T) + Sync,
    ) -> Result<()> {
        self.for_each(
            tasks,
            || (),
            |_, task| {
                work(task);
                Ok(())
            },
        )
    }

    /// Like [`Self::for_each`], passing the results to `fold` in task order, so that sums are
    /// bitwise identical for any thread count. At most [`OPEN_TASKS_PER_THREAD`] results per thread
    /// exist at once.
    pub fn fold<T: Send, S, R: Send>(
        &self,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<R> + Sync,
        fold: impl FnMut(R) + Send,
    ) -> Result<()> {
        self.fold_within(OPEN_TASKS_PER_THREAD * self.threads, tasks, scratch, work, fold)
    }

    /// Like [`Self::for_each`], collecting the results in the order of the tasks.
    pub fn map<T: Send, S, R: Send>(
        &self,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results = Vec::new();
        self.fold_within(usize::MAX, tasks, scratch, work, |result| results.push(result))?;
        Ok(results)
    }

    /// An ordered fold in which a task starts only when its index is less than `window` past the
    /// first unfolded task.
    fn fold_within<T: Send, S, R: Send>(
        &self,
        window: usize,
        tasks: impl IntoIterator<Item = T, IntoIter: Send>,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<R> + Sync,
        fold: impl FnMut(R) + Send,
    ) -> Result<()> {
        let buffer = Mutex::new(ReorderBuffer { pending: VecDeque::new(), fold });
        let window = Window { size: window, start: Mutex::new(0), advanced: Condvar::new() };
        self.for_each(tasks.into_iter().enumerate(), scratch, |state, (index, task)| {
            window.wait_until_open(index, self)?;
            let result = work(state, task)?;
            let ReorderBuffer { pending, fold } = &mut *lock(&buffer);
            let offset = index - *lock(&window.start);
            pending.resize_with(pending.len().max(offset + 1), || None);
            pending[offset] = Some(result);
            while let Some(result) = pending.pop_front_if(|result| result.is_some()).flatten() {
                fold(result);
                window.advance();
            }
            Ok(())
        })
    }

    /// Runs uninterruptible `work` on its own thread. If the call is cancelled, the thread is
    /// detached and its result is discarded.
    pub fn run_detached<R: Send + 'static>(
        &self,
        work: impl FnOnce() -> R + Send + 'static,
    ) -> Result<R> {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || sender.send(catch_unwind(AssertUnwindSafe(work))))?;
        loop {
            match receiver.recv_timeout(REPORT_INTERVAL) {
                Ok(outcome) => return outcome.map_err(|panic| panic_to_error(&*panic)),
                Err(RecvTimeoutError::Timeout) => self.check_cancelled()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(panic_to_error(&"its thread ended"));
                }
            }
        }
    }
}

fn panic_to_error(panic: &dyn std::any::Any) -> Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let literal = panic.downcast_ref::<&str>().copied();
    Error::Panicked(formatted.or(literal).unwrap_or("no message").to_owned())
}
