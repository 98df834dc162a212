//! Writing saved models.

use std::path::PathBuf;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::Error;
use crate::envelope::write_atomically;

/// Writes `data` to `path` atomically. Fails as Python's `open` does, with
/// an `OSError` that has `errno` and `filename`.
#[pyfunction]
pub(super) fn write_file(path: &Bound<'_, PyAny>, data: &[u8]) -> PyResult<()> {
    let target: PathBuf = path.extract()?;
    let Err(error) = path.py().detach(|| write_atomically(&target, data)) else { return Ok(()) };
    let Error::Io(cause) = &error else { return Err(error.into()) };
    let Some(code) = cause.raw_os_error() else { return Err(error.into()) };
    let message = cause.to_string().replace(&format!(" (os error {code})"), "");
    let filename = path.clone().unbind();
    // On Windows `code` is a Win32 error code, from which Python derives `errno`.
    let windows_code = cfg!(windows).then_some(code);
    Err(PyOSError::new_err((code, message, filename, windows_code)))
}
