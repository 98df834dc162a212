//! Conversion of errors, rows and run settings between Python and Rust.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::parallel::lock;
use crate::{Control, Error, Progress};

pub(super) use super::rows::PyRows;

/// Minimum time between signal checks in a call without a progress callback. Each check takes the
/// GIL, which can cost 5 ms when another thread holds it.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(40);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::InvalidParameter(_) | Error::InvalidInput(_) | Error::Format(_) => {
                PyValueError::new_err(message)
            }
            Error::Disconnected { .. } | Error::NotConverged { .. } | Error::Panicked(_) => {
                PyRuntimeError::new_err(message)
            }
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::Io(error) => error.into(),
            Error::Callback(error) => {
                error.downcast().map_or_else(|_| PyRuntimeError::new_err(message), |error| *error)
            }
        }
    }
}

/// Boxes a Python exception, so that converting back re-raises the same object.
impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Callback(Box::new(error))
    }
}

/// What `isospan._parallel.configure_run` yields: a thread count, and a progress callback.
#[derive(FromPyObject)]
pub(super) struct PyRun(usize, Option<Py<PyAny>>);

impl PyRun {
    /// Returns a [`Control`] that reports progress and runs Python's signal handlers (Ctrl-C).
    pub fn control(self) -> Control {
        let Self(thread_count, monitor) = self;
        let last_check = Mutex::new(Instant::now());
        let control = Control::new().threads(thread_count);
        let can_approximate = Arc::clone(&control.can_approximate);
        control.on_progress(move |progress| {
            if monitor.is_none() && lock(&last_check).elapsed() < SIGNAL_INTERVAL {
                return Ok(());
            }
            *lock(&last_check) = Instant::now();
            Python::attach(|py| {
                py.check_signals()?;
                if let Some(monitor) = &monitor {
                    let Progress { stage, done, total } = progress;
                    monitor.call1(py, (stage, done, total, can_approximate.load(Relaxed)))?;
                }
                Ok(())
            })
        })
    }
}

#[pyfunction]
pub(super) fn cores() -> usize {
    crate::parallel::cores()
}
