//! Conversion of the samples that `isospan._isomap` prepares.

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::metric::PyMetric;
use crate::error::Result;
use crate::isomap::{CallbackInput, Input};
use crate::neighbors::{PairwiseDistances, Tiling};
use crate::python::convert::PyRows;
use crate::{Isomap, Metric, MetricParams, Rows};

/// The classes of `isospan._isomap.metrics`.
#[derive(FromPyObject)]
pub(super) enum PyInput<'py> {
    Features {
        features: PyRows<'py>,
        /// `None` for query rows, which use the model's metric.
        metric: Option<PyMetric<'py>>,
    },
    Distances {
        distances: PyRows<'py>,
    },
    Callback {
        row_count: usize,
        rows: Option<PyRows<'py>>,
        compute_tile: PyDistanceCallback,
        tile_shape: (usize, usize),
    },
}

impl PyInput<'_> {
    /// The built-in metric and its parameters, or the defaults for input other than feature rows.
    pub fn metric(&self) -> PyResult<(Metric, MetricParams)> {
        match self {
            Self::Features { metric: Some(metric), .. } => Ok((metric.metric()?, metric.params())),
            Self::Features { .. } | Self::Distances { .. } | Self::Callback { .. } => {
                Ok(Default::default())
            }
        }
    }

    /// Returns `isomap` with this input's metric.
    pub fn configure(&self, isomap: Isomap) -> PyResult<Isomap> {
        let (metric, params) = self.metric()?;
        Ok(isomap.metric(metric).metric_params(params))
    }

    /// Borrows the samples in a form that is usable without the GIL.
    pub fn borrow(&self) -> PyResult<Input<'_>> {
        Ok(match self {
            Self::Features { features, .. } => Input::Features(features.rows()?),
            Self::Distances { distances } => Input::Distances(distances.rows()?),
            Self::Callback { row_count, rows, compute_tile, tile_shape } => {
                let &(queries, vertices) = tile_shape;
                Input::Callback(CallbackInput {
                    row_count: *row_count,
                    rows: rows.as_ref().map(PyRows::rows).transpose()?,
                    pairs: compute_tile,
                    tiling: Tiling {
                        queries,
                        candidates: vertices,
                        parallel: false,
                        symmetric: true,
                    },
                })
            }
        })
    }
}

/// A Python function that maps two arrays of row indices to their distance matrix.
#[derive(FromPyObject)]
pub(super) struct PyDistanceCallback(Py<PyAny>);

impl PairwiseDistances for PyDistanceCallback {
    fn fill(&self, queries: &[u32], rows: &[u32], out: &mut Vec<f64>) -> Result<()> {
        Python::attach(|py| {
            let array =
                |rows: &[u32]| PyArray1::from_iter(py, rows.iter().map(|&row| row as isize));
            let tile = self.0.bind(py).call1((array(queries), array(rows)))?;
            let tile: PyReadonlyArray2<'_, f64> = tile.extract()?;
            out.extend_from_slice(Rows::from(tile.as_array()).values());
            Ok(())
        })
    }
}
