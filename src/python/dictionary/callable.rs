//! Kernels implemented as Python callables.

use ndarray::ArrayViewMut2;
use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::Result;
use crate::error::ensure;
use crate::kernel::Kernel;

/// Samples per call of a `Batched` function, which amortizes the call overhead.
const BLOCK_ROWS: usize = 512;

/// Samples per call when only k(x, x) is needed. It is smaller, since the off-diagonal values are
/// discarded.
const DIAGONAL_BLOCK_ROWS: usize = 64;

/// Any Python object.
#[derive(FromPyObject)]
pub(super) struct Object(pub Py<PyAny>);

impl Clone for Object {
    fn clone(&self) -> Self {
        Python::attach(|py| Self(self.0.clone_ref(py)))
    }
}

/// The fields of `isospan._dictionary.handle.Callbacks`.
#[derive(Clone, FromPyObject)]
pub(super) struct PyKernel {
    /// Takes two samples, or two lists of them if `batched`.
    pub function: Object,
    batched: bool,
    /// Returns the copy of a sample to store.
    pub keep: Object,
}

impl PyKernel {
    fn evaluate_block<'a>(
        &self,
        a: &[&Object],
        b: impl ExactSizeIterator<Item = &'a Object>,
        mut out: ArrayViewMut2<'_, f64>,
    ) -> Result<()> {
        Python::attach(|py| {
            let a = PyList::new(py, a.iter().map(|sample| &sample.0))?;
            let b = PyList::new(py, b.map(|sample| &sample.0))?;
            let block = self.function.0.bind(py).call1((a, b))?;
            let block: PyReadonlyArray2<'_, f64> = block.extract()?;
            ensure!(
                block.as_array().dim() == out.dim(),
                InvalidInput,
                "the kernel returned a block of shape {:?}, expected {:?}",
                block.as_array().dim(),
                out.dim()
            );
            out.assign(&block.as_array());
            Ok(())
        })
    }

    fn evaluate_pair(&self, py: Python<'_>, a: &Object, b: &Object) -> PyResult<f64> {
        let value = self.function.0.bind(py).call1((&a.0, &b.0))?;
        // A product of two sparse rows is a matrix with one entry.
        value.extract().or_else(|_| value.call_method0("item")?.extract()).map_err(|_: PyErr| {
            PyTypeError::new_err(format!(
                "a kernel must return one real number, not {}; wrap a function of two blocks in Batched",
                value.get_type()
            ))
        })
    }
}

impl Kernel for PyKernel {
    type Sample = Object;

    fn value(&self, a: &Object, b: &Object) -> Result<f64> {
        Ok(Python::attach(|py| self.evaluate_pair(py, a, b))?)
    }

    fn values(&self, a: &[&Object], b: &[Object], mut out: ArrayViewMut2<'_, f64>) -> Result<()> {
        if self.batched {
            return self.evaluate_block(a, b.iter(), out);
        }
        Python::attach(|py| {
            for ((i, j), value) in out.indexed_iter_mut() {
                py.check_signals()?;
                *value = self.evaluate_pair(py, a[i], &b[j])?;
            }
            Ok(())
        })
    }

    fn self_values(&self, samples: &[&Object], out: &mut [f64]) -> Result<()> {
        let size = if self.batched { DIAGONAL_BLOCK_ROWS } else { 1 };
        for (samples, out) in samples.chunks(size).zip(out.chunks_mut(size)) {
            if self.batched {
                let mut block = ndarray::Array2::zeros((out.len(), out.len()));
                self.evaluate_block(samples, samples.iter().copied(), block.view_mut())?;
                out.iter_mut().zip(block.diag()).for_each(|(to, &from)| *to = from);
            } else {
                out[0] = self.value(samples[0], samples[0])?;
            }
        }
        Ok(())
    }

    fn block_size(&self) -> usize {
        if self.batched { BLOCK_ROWS } else { 1 }
    }

    fn is_parallel(&self) -> bool {
        false
    }

    fn keep(&self, sample: &Object) -> Result<Object> {
        Ok(Object(Python::attach(|py| self.keep.0.call1(py, (&sample.0,)))?))
    }
}
