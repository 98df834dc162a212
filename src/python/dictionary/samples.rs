//! Conversion of samples, as numeric rows or as Python objects, and the policy for releasing the
//! GIL.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, Dimension};
use numpy::prelude::*;
use numpy::{PyArray, PyArray2, PyReadonlyArray, PyReadonlyArray2, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::callable::{Object, PyKernel};
use crate::dictionary::DictionaryFinder;
use crate::kernel::{AnyKernel, Builtin};
use crate::memory::check_result_memory;
use crate::python::convert::PyRows;
use crate::{Result, Rows};

/// Below `MAX_COST_WITH_GIL` multiply-adds, a call takes less time than reacquiring a contended
/// GIL.
const MAX_COST_WITH_GIL: usize = 1 << 21;

/// A batch can grow the dictionary, so the cost estimate holds only for a small one.
const MAX_SAMPLES_WITH_GIL: usize = 8;

/// Converts a kernel's samples between Python and Rust.
pub(super) trait Convert: AnyKernel {
    /// Whether evaluating the kernel needs the GIL.
    const NEEDS_GIL: bool;

    fn with_batch<R>(
        samples: &Bound<'_, PyAny>,
        work: impl FnOnce(&Self::Batch<'_>) -> PyResult<R>,
    ) -> PyResult<R>;

    /// Exports the members in `range`, in the form that `with_batch` takes.
    fn export(py: Python<'_>, members: &Self::Members, range: Range<usize>) -> PyResult<Py<PyAny>>;
}

impl Convert for Builtin {
    const NEEDS_GIL: bool = false;

    fn with_batch<R>(
        samples: &Bound<'_, PyAny>,
        work: impl FnOnce(&Rows<'_>) -> PyResult<R>,
    ) -> PyResult<R> {
        match samples.extract::<PyReadonlyArray2<'_, f64>>() {
            Ok(array) => work(&array.as_array().into()),
            Err(_) => work(&samples.extract::<PyRows<'_>>()?.rows()?),
        }
    }

    fn export(py: Python<'_>, members: &Self::Members, range: Range<usize>) -> PyResult<Py<PyAny>> {
        let rows = members.to_rows(range);
        if !rows.is_sparse() {
            return Array2::from(&rows).into_pyarray(py).into_py_any(py);
        }
        let mut starts = vec![0];
        let mut columns = Vec::new();
        for row in rows.iter() {
            columns.extend(row.entries().map(|(column, _)| column as i64));
            starts.push(columns.len() as i64);
        }
        let values = rows.values().to_vec().into_pyarray(py);
        (rows.width(), starts.into_pyarray(py), columns.into_pyarray(py), values).into_py_any(py)
    }
}

impl Convert for PyKernel {
    const NEEDS_GIL: bool = true;

    fn with_batch<R>(
        samples: &Bound<'_, PyAny>,
        work: impl FnOnce(&&[Object]) -> PyResult<R>,
    ) -> PyResult<R> {
        work(&samples.extract::<Vec<Object>>()?.as_slice())
    }

    fn export(py: Python<'_>, members: &Vec<Object>, range: Range<usize>) -> PyResult<Py<PyAny>> {
        PyList::new(py, members[range].iter().map(|member| &member.0))?.into_py_any(py)
    }
}

/// Converts `samples` for the kernel `K`, and calls `work` with the batch and its GIL policy.
pub(super) fn with_samples<K: Convert, R>(
    cost: ProjectionCost<K>,
    samples: &Bound<'_, PyAny>,
    work: impl FnOnce(&K::Batch<'_>, GilPolicy) -> PyResult<R>,
) -> PyResult<R> {
    K::with_batch(samples, |batch| work(batch, cost.gil_policy(K::count(batch))))
}

/// The multiply-adds of projecting one sample with the kernel `K`.
pub(super) struct ProjectionCost<K>(usize, PhantomData<K>);

impl<K: Convert> ProjectionCost<K> {
    pub fn of(finder: &DictionaryFinder<K>) -> Self {
        Self(finder.projection_cost(), PhantomData)
    }

    pub fn gil_policy(&self, sample_count: usize) -> GilPolicy {
        let is_cheap =
            sample_count <= MAX_SAMPLES_WITH_GIL && sample_count * self.0 < MAX_COST_WITH_GIL;
        GilPolicy { release: !K::NEEDS_GIL && !is_cheap }
    }
}

/// Whether a call releases the GIL.
#[derive(Clone, Copy)]
pub(super) struct GilPolicy {
    release: bool,
}

impl GilPolicy {
    pub fn run<R: Send>(
        self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<R> + Send,
    ) -> Result<R> {
        if self.release { py.detach(work) } else { work() }
    }
}

/// `value` as an array, if it is an aligned float64 `ndarray` and not a subclass such as a masked
/// array.
pub(super) fn as_plain_array<'py, D: Dimension>(
    value: &Bound<'py, PyAny>,
) -> Option<PyReadonlyArray<'py, f64, D>> {
    let array = value.cast::<PyArray<f64, D>>().ok()?;
    let exact = value.get_type().is(value.py().get_type::<PyUntypedArray>());
    if exact && array.is_aligned() { array.try_readonly().ok() } else { None }
}

/// Allocates a matrix through NumPy, which requests huge pages, and fills it with `write`.
pub(super) fn create_matrix<'py>(
    py: Python<'py>,
    rows: usize,
    columns: usize,
    write: impl FnOnce(ArrayViewMut2<'_, f64>) -> Result<()>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    static EMPTY: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
    check_result_memory(rows, columns)?;
    let matrix: Bound<'py, PyArray2<f64>> =
        EMPTY.import(py, "numpy", "empty")?.call1(((rows, columns),))?.cast_into()?;
    write(matrix.readwrite().as_array_mut())?;
    Ok(matrix)
}
