//! Conversion of a metric and its parameters between Python and Rust.

use std::collections::BTreeMap;

use numpy::{PyArray2, PyReadonlyArray2, PyReadwriteArray2, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::kernel::Builtin;
use crate::metric::convert_gram_to_distances;
use crate::python::dictionary::{BuiltinKernel, Description};
use crate::{Metric, MetricParams};

/// An `isospan._isomap.builtin.BuiltinMetric`.
#[derive(FromPyObject)]
pub(in crate::python) struct PyMetric<'py> {
    /// `None` for a kernel.
    name: Option<String>,
    p: f64,
    weights: Option<Vec<f64>>,
    variances: Option<Vec<f64>>,
    covariance: Option<PyReadonlyArray2<'py, f64>>,
    inverse_covariance: Option<PyReadonlyArray2<'py, f64>>,
    periods: Option<Vec<f64>>,
    missing_value: Option<f64>,
    squared: bool,
    kernel: Option<Bound<'py, BuiltinKernel>>,
}

impl PyMetric<'_> {
    pub fn metric(&self) -> PyResult<Metric> {
        let Some(name) = self.name.as_deref() else { return Ok(Metric::Kernel) };
        let metric =
            Metric::list_all(self.p).into_iter().find(|metric| metric.names().contains(&name));
        metric.ok_or_else(|| PyValueError::new_err(format!("{name:?} is not a built-in metric")))
    }

    pub fn params(&self) -> MetricParams {
        let to_matrix = |array: &PyReadonlyArray2<'_, f64>| array.as_array().to_owned();
        MetricParams {
            weights: self.weights.clone(),
            variances: self.variances.clone(),
            covariance: self.covariance.as_ref().map(to_matrix),
            inverse_covariance: self.inverse_covariance.as_ref().map(to_matrix),
            periods: self.periods.clone(),
            missing_value: self.missing_value,
            squared: self.squared,
            kernel: self.kernel.as_ref().map(|kernel| kernel.get().0.clone()),
        }
    }
}

/// The fields of a [`PyMetric`] as a dict, with the description of the kernel.
#[derive(IntoPyObject)]
pub(super) struct MetricFields<'py> {
    name: Option<&'static str>,
    p: Option<f64>,
    weights: Option<Vec<f64>>,
    variances: Option<Vec<f64>>,
    covariance: Option<Bound<'py, PyArray2<f64>>>,
    inverse_covariance: Option<Bound<'py, PyArray2<f64>>>,
    periods: Option<Vec<f64>>,
    missing_value: Option<f64>,
    squared: Option<bool>,
    kernel: Option<Description>,
}

impl<'py> MetricFields<'py> {
    pub fn new(py: Python<'py>, metric: Metric, params: MetricParams) -> Self {
        let scale_weights = |gamma: f64| {
            let weights = params.weights.as_ref()?;
            Some(weights.iter().map(|weight| gamma * weight).collect::<Vec<_>>())
        };
        let kernel = match metric {
            Metric::Rbf(gamma) => {
                Some(scale_weights(gamma).map_or(Builtin::rbf(gamma), Builtin::rbf_per_column))
            }
            Metric::Laplacian(gamma) => Some(
                scale_weights(gamma)
                    .map_or(Builtin::laplacian(gamma), Builtin::laplacian_per_column),
            ),
            _ => params.kernel,
        };
        Self {
            name: metric.names().first().copied(),
            p: if let Metric::Minkowski(p) = metric { Some(p) } else { None },
            weights: params.weights,
            variances: params.variances,
            covariance: params.covariance.map(|matrix| matrix.to_pyarray(py)),
            inverse_covariance: params.inverse_covariance.map(|matrix| matrix.to_pyarray(py)),
            periods: params.periods,
            missing_value: params.missing_value,
            squared: params.squared.then_some(true),
            kernel: kernel.as_ref().map(Description::from_kernel),
        }
    }
}

/// Maps each metric name and alias to its `(field of BuiltinMetric, key in metric_params)` pairs.
#[pyfunction]
pub(super) fn get_metric_table() -> BTreeMap<&'static str, Vec<(&'static str, &'static str)>> {
    let mut table = BTreeMap::new();
    for metric in Metric::list_all(f64::NAN) {
        let parameters: Vec<_> = metric.parameters().iter().map(|item| item.names()).collect();
        table.extend(metric.names().iter().map(|&name| (name, parameters.clone())));
    }
    table
}

/// Replaces the values of a Python kernel in the C-contiguous `tile` by distances.
#[pyfunction(name = "convert_gram_to_distances")]
pub(super) fn convert_gram_tile(
    mut tile: PyReadwriteArray2<'_, f64>,
    row_diagonal: Vec<f64>,
    column_diagonal: Vec<f64>,
    are_distinct: bool,
) -> PyResult<()> {
    let diagonals = [&row_diagonal[..], &column_diagonal];
    Ok(convert_gram_to_distances(tile.as_slice_mut()?, diagonals, are_distinct)?)
}
