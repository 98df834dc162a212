//! The built-in kernels.

use numpy::{PyArray2, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::callable::PyKernel;
use super::samples::create_matrix;
use crate::Result;
use crate::kernel::evaluate::Evaluate;
use crate::kernel::{Builtin, Formula, Warp};
use crate::python::convert::{PyRows, PyRun};

/// A kernel for Python: its class name in `isospan.kernels`, operands, scalar parameters,
/// per-column gammas, warps and offsets.
#[derive(IntoPyObject)]
pub(in crate::python) struct Description(
    &'static str,
    Vec<Description>,
    Vec<f64>,
    Option<Vec<f64>>,
    Option<Vec<WarpFields>>,
    Vec<f64>,
);

/// The slope, knots and values of a `Warp`.
type WarpFields = (f64, Vec<f64>, Vec<f64>);

impl Description {
    pub fn from_kernel(kernel: &Builtin) -> Self {
        let (name, parameters) = match kernel.formula() {
            Formula::Rbf { gamma } => ("RBF", vec![gamma]),
            Formula::Laplacian { gamma } => ("Laplacian", vec![gamma]),
            Formula::Matern { gamma, nu } => ("Matern", vec![gamma, nu]),
            Formula::Linear => ("Linear", vec![]),
            Formula::Polynomial { gamma, coef0, degree } => {
                ("Polynomial", vec![gamma, coef0, degree])
            }
            Formula::Sigmoid { gamma, coef0 } => ("Sigmoid", vec![gamma, coef0]),
            Formula::HistogramIntersection => ("HistogramIntersection", vec![]),
            Formula::Sum => ("Sum", vec![]),
            Formula::Product => ("Product", vec![]),
            Formula::Scaled { factor } => ("Scaled", vec![factor]),
        };
        let parts = kernel.parts().iter().map(Self::from_kernel).collect();
        let gammas = kernel.column_gammas().map(<[f64]>::to_vec);
        let to_fields = |Warp { slope, knots, values }| (slope, knots, values);
        let warps = kernel.warps().map(|warps| warps.iter().cloned().map(to_fields).collect());
        Self(name, parts, parameters, gammas, warps, kernel.offsets().to_vec())
    }
}

#[pyclass(frozen, module = "isospan._core")]
pub(in crate::python) struct BuiltinKernel(pub Builtin);

#[pymethods]
impl BuiltinKernel {
    /// Takes the first four items of a `Description`.
    #[new]
    fn new(
        name: &str,
        parts: Vec<Bound<'_, Self>>,
        parameters: Vec<f64>,
        gammas: Option<Vec<f64>>,
    ) -> PyResult<Self> {
        let formula = match (name, parameters.as_slice()) {
            ("RBF", &[gamma]) => Formula::Rbf { gamma },
            ("Laplacian", &[gamma]) => Formula::Laplacian { gamma },
            ("Matern", &[gamma, nu]) => Formula::Matern { gamma, nu },
            ("Linear", []) => Formula::Linear,
            ("Polynomial", &[gamma, coef0, degree]) => Formula::Polynomial { gamma, coef0, degree },
            ("Sigmoid", &[gamma, coef0]) => Formula::Sigmoid { gamma, coef0 },
            ("HistogramIntersection", []) => Formula::HistogramIntersection,
            ("Sum", []) => Formula::Sum,
            ("Product", []) => Formula::Product,
            ("Scaled", &[factor]) => Formula::Scaled { factor },
            _ => return Err(PyValueError::new_err(format!("{name} is not a built-in kernel"))),
        };
        let parts = parts.iter().map(|part| part.get().0.clone()).collect();
        let kernel = Builtin { parts, column_gammas: gammas, ..formula.into() };
        kernel.validate()?;
        Ok(Self(kernel))
    }

    fn warped(&self, warps: Vec<WarpFields>) -> Result<Self> {
        let warps = warps.into_iter().map(|(slope, knots, values)| Warp { slope, knots, values });
        let kernel = self.0.clone().warped(warps.collect());
        kernel.validate()?;
        Ok(Self(kernel))
    }

    fn offset(&self, offset: f64) -> Self {
        Self(self.0.clone().offset(offset))
    }

    fn value(&self, a: PyReadonlyArray1<'_, f64>, b: PyReadonlyArray1<'_, f64>) -> Result<f64> {
        self.0.value(&a.as_array(), &b.as_array())
    }

    fn gram<'py>(
        &self,
        py: Python<'py>,
        a: PyRows<'py>,
        b: PyRows<'py>,
        run: PyRun,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let a = a.rows()?;
        let b = b.rows()?;
        let exec = run.control().start();
        create_matrix(py, a.len(), b.len(), |out| {
            py.detach(|| self.0.write_gram(&a, &b, out, &exec))
        })
    }
}

/// The `kernel` argument of a constructor.
#[derive(FromPyObject)]
pub(super) enum AnyPyKernel<'py> {
    Builtin(Bound<'py, BuiltinKernel>),
    Python(PyKernel),
}
