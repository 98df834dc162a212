//! Trustworthiness, continuity and the intrinsic dimension.

use pyo3::prelude::*;

use super::input::PyInput;
use crate::isomap::Input;
use crate::python::convert::{PyRows, PyRun};
use crate::{Metric, MetricParams, Original};

fn original(input: Input<'_>, (metric, params): (Metric, MetricParams)) -> Original<'_> {
    match input {
        Input::Features(rows) => Original::rows_with(rows, metric, params),
        Input::Distances(matrix) => Original::distances(matrix),
        Input::Callback(callback) => {
            let pairs = callback.pairs;
            let fill = |a: &[u32], b: &[u32], out: &mut Vec<f64>| pairs.fill(a, b, out);
            Original::from_callback(callback.row_count, fill, callback.tiling)
        }
    }
}

#[pyfunction]
pub(super) fn trustworthiness(
    py: Python<'_>,
    input: PyInput<'_>,
    embedding: PyRows<'_>,
    neighbors: usize,
    run: PyRun,
) -> PyResult<f64> {
    let (samples, metric) = (input.borrow()?, input.metric()?);
    let (embedding, control) = (embedding.rows()?, run.control());
    let compute =
        || crate::trustworthiness(original(samples, metric), embedding, neighbors, &control);
    Ok(py.detach(compute)?)
}

#[pyfunction]
pub(super) fn continuity(
    py: Python<'_>,
    input: PyInput<'_>,
    embedding: PyRows<'_>,
    neighbors: usize,
    run: PyRun,
) -> PyResult<f64> {
    let (samples, metric) = (input.borrow()?, input.metric()?);
    let (embedding, control) = (embedding.rows()?, run.control());
    let compute = || crate::continuity(original(samples, metric), embedding, neighbors, &control);
    Ok(py.detach(compute)?)
}

#[pyfunction]
pub(super) fn estimate_dimension(
    py: Python<'_>,
    input: PyInput<'_>,
    neighbor_counts: Vec<usize>,
    run: PyRun,
) -> PyResult<Vec<f64>> {
    let (samples, metric, control) = (input.borrow()?, input.metric()?, run.control());
    let compute =
        || crate::estimate_dimension(original(samples, metric), &neighbor_counts, &control);
    Ok(py.detach(compute)?)
}
