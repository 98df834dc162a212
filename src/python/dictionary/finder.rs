//! Bindings for `isospan.DictionaryFinder`.

use ndarray::Ix1;
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::callable::PyKernel;
use super::kernel::AnyPyKernel;
use super::model::{Either, build, configure, either, model_methods};
use super::samples::{ProjectionCost, as_plain_array, with_samples};
use super::shared::Shared;
use crate::dictionary::{DictionaryFinder, Strategy, WhenFull};
use crate::python::convert::PyRun;

/// The name of a strategy, its `sampling_size` and its seed.
#[derive(FromPyObject)]
pub(super) struct PyStrategy(String, usize, u64);

impl PyStrategy {
    pub fn parse(self) -> PyResult<Strategy> {
        let Self(name, sampling_size, seed) = self;
        match name.as_str() {
            "random" => Ok(Strategy::Random { sampling_size, seed }),
            "max_error" => Ok(Strategy::MaxError),
            "mean_error" => Ok(Strategy::MeanError { seed }),
            _ => Err(PyValueError::new_err(format!(
                "strategy must be 'random', 'max_error' or 'mean_error', not '{name}'"
            ))),
        }
    }
}

/// Samples are rows in the form of `PyRows` for a built-in kernel, and a list for any other.
#[pyclass(frozen, module = "isospan._core")]
pub(super) struct Finder(pub Shared<Either<DictionaryFinder, DictionaryFinder<PyKernel>>>);

model_methods! {
    impl Finder {
        #[new]
        fn new(kernel: AnyPyKernel<'_>, max_size: usize, tolerance: f64) -> PyResult<Self> {
            let builder = DictionaryFinder::builder();
            Ok(Self(build!(configure(builder, Some(kernel), max_size, Some(tolerance)))))
        }

        fn set_tolerance(&self, py: Python<'_>, tolerance: f64) -> PyResult<()> {
            self.0.write(py, |any| Ok(either!(any, finder => finder.set_tolerance(tolerance))?))
        }

        fn clear(&self, py: Python<'_>) -> PyResult<()> {
            self.0.write(py, |any| {
                either!(any, finder => finder.clear());
                Ok(())
            })
        }

        fn copy(&self, py: Python<'_>) -> PyResult<Self> {
            self.0.read(py, |any| Ok(Self(Shared::new(any.clone()))))
        }

        /// `add`, or `None` unless the kernel is built in and the sample needs no conversion.
        fn try_add(&self, sample: &Bound<'_, PyAny>) -> PyResult<Option<bool>> {
            let py = sample.py();
            let Some(vector) = as_plain_array::<Ix1>(sample) else { return Ok(None) };
            let vector = vector.as_array();
            self.0.write(py, |any| {
                let Either::Builtin(finder) = any else { return Ok(None) };
                Ok(Some(ProjectionCost::of(finder).gil_policy(1).run(py, || finder.add(&vector))?))
            })
        }

        /// `projection_error`, or `None` under the same conditions as `try_add`.
        fn try_error(&self, sample: &Bound<'_, PyAny>) -> PyResult<Option<f64>> {
            let py = sample.py();
            let Some(vector) = as_plain_array::<Ix1>(sample) else { return Ok(None) };
            let vector = vector.as_array();
            self.0.read(py, |any| {
                let Either::Builtin(finder) = any else { return Ok(None) };
                Ok(Some(ProjectionCost::of(finder).gil_policy(1).run(py, || finder.projection_error(&vector))?))
            })
        }

        fn add_many<'py>(
            &self,
            samples: &Bound<'py, PyAny>,
            run: PyRun,
        ) -> PyResult<Bound<'py, PyArray1<bool>>> {
            let py = samples.py();
            let exec = run.control().start();
            let admitted = self.0.write(py, |any| {
                either!(any, finder => with_samples(ProjectionCost::of(finder), samples, |batch, gil| {
                    Ok(gil.run(py, || finder.add_batch(batch, WhenFull::Replace, &exec))?)
                }))
            })?;
            Ok(admitted.into_pyarray(py))
        }

        fn fill<'py>(
            &self,
            samples: &Bound<'py, PyAny>,
            strategy: PyStrategy,
            run: PyRun,
        ) -> PyResult<Bound<'py, PyArray1<isize>>> {
            let py = samples.py();
            let strategy = strategy.parse()?;
            let exec = run.control().start();
            let added = self.0.write(py, |any| {
                either!(any, finder => with_samples(ProjectionCost::of(finder), samples, |batch, gil| {
                    Ok(gil.run(py, || finder.fill_batch(batch, strategy, &exec))?)
                }))
            })?;
            Ok(PyArray1::from_iter(py, added.into_iter().map(usize::cast_signed)))
        }

        /// The kernel matrix, or its inverse.
        fn matrix<'py>(
            &self,
            py: Python<'py>,
            inverse: bool,
            run: PyRun,
        ) -> PyResult<Bound<'py, PyArray2<f64>>> {
            let exec = run.control().start();
            self.0.read(py, |any| {
                let matrix = either!(any, finder => ProjectionCost::of(finder).gil_policy(finder.len()).run(py, || {
                    if inverse { finder.members_inverse(&exec) } else { finder.members_gram(&exec) }
                }));
                Ok(matrix?.into_pyarray(py))
            })
        }

        fn strengths<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
            self.0.read(py, |any| Ok(either!(any, finder => finder.strengths()).into_pyarray(py)))
        }
    }
}
