//! Bindings for `isospan.EmpiricalKernelMap`.

use numpy::PyArray2;
use pyo3::prelude::*;

use super::callable::PyKernel;
use super::finder::{Finder, PyStrategy};
use super::kernel::AnyPyKernel;
use super::model::{Either, build, configure, either, model_methods};
use super::samples::{Convert, ProjectionCost, create_matrix, with_samples};
use super::shared::Shared;
use crate::dictionary::{DictionaryFinder, EmpiricalKernelMap};
use crate::python::convert::PyRun;

/// Takes samples as `Finder` does.
#[pyclass(frozen, module = "isospan._core")]
pub(super) struct Map(Shared<Either<EmpiricalKernelMap, EmpiricalKernelMap<PyKernel>>>);

model_methods! {
    impl Map {
        #[new]
        fn new(
            kernel: Option<AnyPyKernel<'_>>,
            max_size: usize,
            tolerance: Option<f64>,
        ) -> PyResult<Self> {
            Ok(Self(build!(configure(EmpiricalKernelMap::builder(), kernel, max_size, tolerance))))
        }

        /// A map on a copy of the finder.
        #[staticmethod]
        fn from_finder(finder: &Bound<'_, Finder>) -> PyResult<Self> {
            let copy = finder.get().0.read(finder.py(), |any| Ok(any.clone()))?;
            Ok(Self(Shared::new(match copy {
                Either::Builtin(finder) => Either::Builtin(finder.into()),
                Either::Python(finder) => Either::Python(finder.into()),
            })))
        }

        fn fit(
            &self,
            samples: &Bound<'_, PyAny>,
            strategy: PyStrategy,
            run: PyRun,
        ) -> PyResult<()> {
            let py = samples.py();
            let strategy = strategy.parse()?;
            let exec = run.control().start();
            self.0.write(py, |any| {
                either!(any, map => with_samples(ProjectionCost::of(map.finder()), samples, |batch, gil| {
                    Ok(gil.run(py, || map.fit_batch(batch, strategy, &exec).map(drop))?)
                }))
            })
        }

        fn partial_fit(&self, samples: &Bound<'_, PyAny>, run: PyRun) -> PyResult<()> {
            let py = samples.py();
            let exec = run.control().start();
            self.0.write(py, |any| {
                either!(any, map => with_samples(ProjectionCost::of(map.finder()), samples, |batch, gil| {
                    Ok(gil.run(py, || map.add_batch(batch, &exec).map(drop))?)
                }))
            })
        }

        fn transform<'py>(
            &self,
            samples: &Bound<'py, PyAny>,
            run: PyRun,
        ) -> PyResult<Bound<'py, PyArray2<f64>>> {
            self.0.read(samples.py(), |any| {
                either!(any, map => transform_samples(map.finder(), samples, run))
            })
        }
    }
}

fn transform_samples<'py, K: Convert>(
    finder: &DictionaryFinder<K>,
    samples: &Bound<'py, PyAny>,
    run: PyRun,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let py = samples.py();
    let exec = run.control().start();
    with_samples(ProjectionCost::of(finder), samples, |batch, gil| {
        create_matrix(py, K::count(batch), finder.len(), |out| {
            gil.run(py, || finder.write_coordinates(batch, out, &exec))
        })
    })
}
