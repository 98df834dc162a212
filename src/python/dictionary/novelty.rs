//! Bindings for `isospan.KernelNoveltyDetector`.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::callable::PyKernel;
use super::kernel::AnyPyKernel;
use super::model::{Either, build, configure, either, model_methods};
use super::samples::{ProjectionCost, with_samples};
use super::shared::Shared;
use crate::dictionary::KernelNoveltyDetector;
use crate::python::convert::PyRun;

/// Takes samples as `Finder` does.
#[pyclass(frozen, module = "isospan._core")]
pub(super) struct Novelty(Shared<Either<KernelNoveltyDetector, KernelNoveltyDetector<PyKernel>>>);

model_methods! {
    impl Novelty {
        #[new]
        fn new(
            kernel: Option<AnyPyKernel<'_>>,
            max_size: usize,
            contamination: f64,
            seed: u64,
        ) -> PyResult<Self> {
            let builder = KernelNoveltyDetector::builder().contamination(contamination).seed(seed);
            Ok(Self(build!(configure(builder, kernel, max_size, None))))
        }

        /// `contamination` and the seed.
        fn parameters(&self, py: Python<'_>) -> PyResult<(f64, u64)> {
            let settings = self.0.read(py, |any| Ok(either!(any, model => model.settings)))?;
            Ok((settings.contamination, settings.seed))
        }

        fn offset(&self, py: Python<'_>) -> PyResult<f64> {
            self.0.read(py, |any| Ok(either!(any, model => model.offset())))
        }

        /// `partial_fit` if `is_partial`, and otherwise `fit`.
        fn fit(&self, samples: &Bound<'_, PyAny>, is_partial: bool, run: PyRun) -> PyResult<()> {
            let py = samples.py();
            let exec = run.control().start();
            self.0.write(py, |any| {
                either!(any, model => with_samples(ProjectionCost::of(model.finder()), samples, |batch, gil| {
                    Ok(gil.run(py, || match is_partial {
                        true => model.partial_fit_batch(batch, &exec),
                        false => model.fit_batch(batch, &exec),
                    })?)
                }))
            })
        }

        fn score<'py>(
            &self,
            samples: &Bound<'py, PyAny>,
            run: PyRun,
        ) -> PyResult<Bound<'py, PyArray1<f64>>> {
            let py = samples.py();
            let exec = run.control().start();
            self.0.read(py, |any| {
                either!(any, model => with_samples(ProjectionCost::of(model.finder()), samples, |batch, gil| {
                    Ok(gil.run(py, || model.score_batch(batch, &exec))?.into_pyarray(py))
                }))
            })
        }
    }
}
