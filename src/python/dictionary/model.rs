//! Code shared by the bindings of all dictionary models.

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;

use super::callable::{Object, PyKernel};
use super::kernel::{AnyPyKernel, Description};
use super::samples::{Convert, ProjectionCost, with_samples};
use super::shared::Shared;
use crate::dictionary::serialization::{
    Persist, decode, decode_with_samples, encode, encode_without_samples,
};
use crate::dictionary::{Builder, DictionaryFinder};
use crate::kernel::Builtin;
use crate::python::convert::PyRun;

/// A model with a built-in kernel or with a Python kernel.
#[derive(Clone)]
pub(super) enum Either<B, P> {
    Builtin(B),
    Python(P),
}

/// Evaluates one expression for either kind of model.
macro_rules! either {
    ($either:expr, $model:ident => $body:expr) => {
        match $either {
            Either::Builtin($model) => $body,
            Either::Python($model) => $body,
        }
    };
}
pub(super) use either;

/// Applies the parameters common to all models. `None` keeps the default.
pub(super) fn configure<M>(
    mut builder: Builder<M>,
    kernel: Option<AnyPyKernel<'_>>,
    max_size: impl Into<Option<usize>>,
    tolerance: Option<f64>,
) -> Either<Builder<M>, Builder<M, PyKernel>> {
    if let Some(max_size) = max_size.into() {
        builder = builder.max_size(max_size);
    }
    if let Some(tolerance) = tolerance {
        builder = builder.tolerance(tolerance);
    }
    match kernel {
        None => Either::Builtin(builder),
        Some(AnyPyKernel::Builtin(kernel)) => {
            Either::Builtin(builder.kernel(kernel.get().0.clone()))
        }
        Some(AnyPyKernel::Python(kernel)) => Either::Python(builder.kernel(kernel)),
    }
}

/// Builds either kind of model from what [`configure`] returned.
macro_rules! build {
    ($configured:expr) => {
        Shared::new(match $configured {
            Either::Builtin(builder) => Either::Builtin(builder.build()?),
            Either::Python(builder) => Either::Python(builder.build()?),
        })
    };
}
pub(super) use build;

/// The serialized bytes and, for a Python kernel, the members and the retained samples.
pub(super) type SerializedModel = (Vec<u8>, Option<(Py<PyAny>, Py<PyAny>)>);

/// The kernel, the members and the retained samples, for bytes that do not contain them.
pub(super) type PickledObjects = Option<(PyKernel, Vec<Object>, Vec<Object>)>;

/// The settings of a model's dictionary, as a dict.
#[derive(IntoPyObject)]
pub(super) struct Settings {
    max_size: usize,
    tolerance: f64,
    automatic_kernel: bool,
    automatic_tolerance: bool,
}

/// Defines the common methods of `$class`, followed by its own.
macro_rules! model_methods {
    (impl $class:ident { $($own:tt)* }) => {
        #[pymethods]
        impl $class {
            fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
                self.0.len(py)
            }

            fn settings(&self, py: Python<'_>) -> PyResult<super::model::Settings> {
                self.0.settings(py)
            }

            #[pyo3(signature = (index=None))]
            fn members(&self, py: Python<'_>, index: Option<isize>) -> PyResult<Py<PyAny>> {
                self.0.members(py, index)
            }

            fn errors<'py>(&self, samples: &Bound<'py, PyAny>, run: PyRun) -> PyResult<Bound<'py, numpy::PyArray1<f64>>> {
                self.0.errors(samples, run)
            }

            fn describe_kernel(&self, py: Python<'_>) -> PyResult<super::kernel::Description> {
                self.0.describe_kernel(py)
            }

            fn description(&self, py: Python<'_>) -> PyResult<String> {
                self.0.description(py)
            }

            fn dump(&self, py: Python<'_>, description: &str) -> PyResult<super::model::SerializedModel> {
                self.0.dump(py, description)
            }

            #[staticmethod]
            fn restore(bytes: &[u8], objects: super::model::PickledObjects) -> PyResult<Self> {
                Shared::restore(bytes, objects).map(Self)
            }

            fn __traverse__(&self, visit: pyo3::PyVisit<'_>) -> Result<(), pyo3::PyTraverseError> {
                self.0.traverse(&visit)
            }

            $($own)*
        }
    };
}
pub(super) use model_methods;

impl<B, P> Shared<Either<B, P>>
where
    B: Persist<Builtin> + Send + Sync,
    P: Persist<PyKernel> + Send + Sync,
{
    pub fn restore(bytes: &[u8], objects: PickledObjects) -> PyResult<Self> {
        Ok(Self::new(match objects {
            None => Either::Builtin(decode(bytes)?),
            Some((kernel, members, retained)) => {
                Either::Python(decode_with_samples(bytes, kernel, members, retained)?)
            }
        }))
    }

    pub fn dump(&self, py: Python<'_>, description: &str) -> PyResult<SerializedModel> {
        self.read(py, |any| match any {
            Either::Builtin(model) => Ok((encode(model, description)?, None)),
            Either::Python(model) => {
                let members = export(py, model.dictionary(), None)?;
                let retained = model.retained_samples().cloned().unwrap_or_default();
                let retained = PyKernel::export(py, &retained, 0..retained.len())?;
                Ok((encode_without_samples(model)?, Some((members, retained))))
            }
        })
    }

    pub fn len(&self, py: Python<'_>) -> PyResult<usize> {
        self.read(py, |any| Ok(either!(any, model => model.dictionary().len())))
    }

    pub fn settings(&self, py: Python<'_>) -> PyResult<Settings> {
        self.read(py, |any| {
            Ok(either!(any, model => Settings {
                max_size: model.dictionary().max_size(),
                tolerance: model.dictionary().tolerance(),
                automatic_kernel: model.automatic().kernel,
                automatic_tolerance: model.automatic().tolerance,
            }))
        })
    }

    pub fn description(&self, py: Python<'_>) -> PyResult<String> {
        self.read(py, |any| Ok(either!(any, model => model.dictionary().description.clone())))
    }

    /// All the members, or the one at a Python index.
    pub fn members(&self, py: Python<'_>, index: Option<isize>) -> PyResult<Py<PyAny>> {
        self.read(py, |any| either!(any, model => export(py, model.dictionary(), index)))
    }

    pub fn errors<'py>(
        &self,
        samples: &Bound<'py, PyAny>,
        run: PyRun,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let py = samples.py();
        let exec = run.control().start();
        self.read(py, |any| {
            either!(any, model => with_samples(ProjectionCost::of(model.dictionary()), samples, |batch, gil| {
                Ok(gil.run(py, || model.dictionary().batch_projection_errors(batch, &exec))?.into_pyarray(py))
            }))
        })
    }

    pub fn describe_kernel(&self, py: Python<'_>) -> PyResult<Description> {
        self.read(py, |any| match any {
            Either::Builtin(model) => Ok(Description::from_kernel(model.dictionary().kernel())),
            Either::Python(_) => {
                Err(PyTypeError::new_err("describe_kernel requires a built-in kernel"))
            }
        })
    }

    /// Reports the owned Python objects to the garbage collector, so that it can free reference
    /// cycles.
    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        let guard = self.peek();
        let Some(Either::Python(model)) = guard.as_deref() else { return Ok(()) };
        let kernel = model.dictionary().kernel();
        let samples = model
            .dictionary()
            .members()
            .iter()
            .chain(model.retained_samples().into_iter().flatten());
        [&kernel.function, &kernel.keep]
            .into_iter()
            .chain(samples)
            .try_for_each(|object| visit.call(&object.0))
    }
}

fn export<K: Convert>(
    py: Python<'_>,
    finder: &DictionaryFinder<K>,
    index: Option<isize>,
) -> PyResult<Py<PyAny>> {
    let member_count = finder.len();
    let Some(index) = index else { return K::export(py, &finder.members, 0..member_count) };
    let position =
        if index < 0 { member_count.checked_add_signed(index) } else { Some(index.unsigned_abs()) };
    match position.filter(|&position| position < member_count) {
        Some(position) => K::export(py, &finder.members, position..position + 1),
        None => Err(PyIndexError::new_err(format!(
            "index {index} is out of range for {member_count} members"
        ))),
    }
}
