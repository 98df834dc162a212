//! Bindings for `isospan.KernelRLS`.

use ndarray::{Axis, Ix1, Ix2};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::callable::PyKernel;
use super::kernel::AnyPyKernel;
use super::model::{Either, build, configure, either, model_methods};
use super::samples::{ProjectionCost, as_plain_array, with_samples};
use super::shared::Shared;
use crate::dictionary::{KernelRls, Labels};
use crate::python::convert::PyRun;

/// `alpha` and `forgetting`, each `None` for "auto", and `fit_intercept`.
type Parameters = (Option<f64>, Option<f64>, bool);

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// Takes samples as `Finder` does.
#[pyclass(frozen, module = "isospan._core")]
pub(super) struct Rls(Shared<Either<KernelRls, KernelRls<PyKernel>>>);

model_methods! {
    impl Rls {
        #[new]
        fn new(
            kernel: Option<AnyPyKernel<'_>>,
            max_size: Option<usize>,
            tolerance: Option<f64>,
            parameters: Parameters,
        ) -> PyResult<Self> {
            let (alpha, forgetting, fit_intercept) = parameters;
            let mut builder = KernelRls::builder().automatic_forgetting().fit_intercept(fit_intercept);
            if let Some(forgetting) = forgetting {
                builder = builder.forgetting(forgetting);
            }
            if let Some(alpha) = alpha {
                builder = builder.alpha(alpha);
            }
            Ok(Self(build!(configure(builder, kernel, max_size, tolerance))))
        }

        fn parameters(&self, py: Python<'_>) -> PyResult<Parameters> {
            let settings = self.0.read(py, |any| Ok(either!(any, model => model.settings)))?;
            let forgetting = (!settings.is_forgetting_automatic).then_some(settings.forgetting);
            Ok((settings.alpha, forgetting, settings.fit_intercept))
        }

        fn forgetting(&self, py: Python<'_>) -> PyResult<f64> {
            self.0.read(py, |any| Ok(either!(any, model => model.forgetting())))
        }

        fn set_forgetting(&self, py: Python<'_>, forgetting: Option<f64>) -> PyResult<()> {
            self.0.write(py, |any| Ok(either!(any, model => model.set_forgetting(forgetting))?))
        }

        fn is_size_automatic(&self, py: Python<'_>) -> PyResult<bool> {
            self.0.read(py, |any| Ok(either!(any, model => model.automatic.size)))
        }

        fn alpha(&self, py: Python<'_>) -> PyResult<f64> {
            self.0.read(py, |any| Ok(either!(any, model => model.alpha())))
        }

        fn feature_importances(&self, py: Python<'_>) -> PyResult<Option<Vec<f64>>> {
            self.0.read(py, |any| match any {
                Either::Builtin(model) => Ok(model.feature_importances()?),
                _ => Ok(None),
            })
        }

        fn intercepts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
            self.0.read(py, |any| Ok(either!(any, model => model.intercepts()).into_pyarray(py)))
        }

        fn weights<'py>(&self, py: Python<'py>) -> PyResult<Matrix<'py>> {
            self.0.read(py, |any| Ok(either!(any, model => model.weights()).into_pyarray(py)))
        }

        /// `fit` if `reset`, and otherwise `partial_fit`.
        fn learn(
            &self,
            samples: &Bound<'_, PyAny>,
            targets: PyReadonlyArray2<'_, f64>,
            weights: Option<PyReadonlyArray1<'_, f64>>,
            reset: bool,
            run: PyRun,
        ) -> PyResult<()> {
            let py = samples.py();
            let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
            let labels = Labels::new(targets.as_array(), weights);
            let exec = run.control().start();
            self.0.write(py, |any| {
                either!(any, model => with_samples(ProjectionCost::of(model.finder()), samples, |batch, gil| {
                    Ok(gil.run(py, || match reset {
                        true => model.fit_batch(batch, labels, &exec),
                        false => model.partial_fit_batch(batch, labels, &exec),
                    })?)
                }))
            })
        }

        /// Learns one row with one target, and returns true, if the kernel is built in and both
        /// are arrays that need no conversion.
        fn try_update(
            &self,
            rows: &Bound<'_, PyAny>,
            targets: &Bound<'_, PyAny>,
            width: usize,
        ) -> PyResult<bool> {
            let py = rows.py();
            let Some(rows) = as_plain_array::<Ix2>(rows) else { return Ok(false) };
            let Some(targets) = as_plain_array::<Ix1>(targets) else { return Ok(false) };
            let (rows, targets) = (rows.as_array(), targets.as_array());
            if rows.dim() != (1, width) || targets.len() != 1 {
                return Ok(false);
            }
            let row = rows.index_axis_move(Axis(0), 0);
            self.0.write(py, |any| {
                let Either::Builtin(model) = any else { return Ok(false) };
                ProjectionCost::of(model.finder()).gil_policy(1).run(py, || model.update(&row, targets[0]))?;
                Ok(true)
            })
        }

        /// The prediction of a model with one target for one row, under the same conditions as
        /// `try_update`.
        fn try_predict<'py>(
            &self,
            rows: &Bound<'py, PyAny>,
            width: usize,
        ) -> PyResult<Option<Bound<'py, PyArray1<f64>>>> {
            let py = rows.py();
            let Some(rows) = as_plain_array::<Ix2>(rows) else { return Ok(None) };
            let rows = rows.as_array();
            if rows.dim() != (1, width) {
                return Ok(None);
            }
            let row = rows.index_axis_move(Axis(0), 0);
            self.0.read(py, |any| {
                let Either::Builtin(model) = any else { return Ok(None) };
                let value = ProjectionCost::of(model.finder()).gil_policy(1).run(py, || model.predict_one(&row))?;
                Ok(Some(PyArray1::from_slice(py, &[value])))
            })
        }

        fn predict<'py>(&self, samples: &Bound<'py, PyAny>, run: PyRun) -> PyResult<Matrix<'py>> {
            let py = samples.py();
            let exec = run.control().start();
            self.0.read(py, |any| {
                either!(any, model => with_samples(ProjectionCost::of(model.finder()), samples, |batch, gil| {
                    Ok(gil.run(py, || model.predict_batch(batch, &exec))?.into_pyarray(py))
                }))
            })
        }

        fn predict_with_std<'py>(
            &self,
            samples: &Bound<'py, PyAny>,
            include_noise: bool,
            run: PyRun,
        ) -> PyResult<(Matrix<'py>, Matrix<'py>)> {
            let py = samples.py();
            let exec = run.control().start();
            let (means, deviations) = self.0.read(py, |any| {
                either!(any, model => with_samples(ProjectionCost::of(model.finder()), samples, |batch, gil| {
                    Ok(gil.run(py, || model.predict_batch_with_std(batch, include_noise, &exec))?)
                }))
            })?;
            Ok((means.into_pyarray(py), deviations.into_pyarray(py)))
        }

        fn predict_with_covariance<'py>(
            &self,
            samples: &Bound<'py, PyAny>,
            include_noise: bool,
            run: PyRun,
        ) -> PyResult<(Matrix<'py>, Bound<'py, PyArray3<f64>>)> {
            let py = samples.py();
            let exec = run.control().start();
            let (means, covariance) = self.0.read(py, |any| {
                either!(any, model => with_samples(ProjectionCost::of(model.finder()), samples, |batch, gil| {
                    let predict = || model.predict_batch_with_covariance(batch, include_noise, &exec);
                    Ok(gil.run(py, predict)?)
                }))
            })?;
            Ok((means.into_pyarray(py), covariance.into_pyarray(py)))
        }
    }
}
