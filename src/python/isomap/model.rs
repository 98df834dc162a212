//! Bindings of a fitted Isomap model.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::cluster::PyCluster;
use super::input::PyInput;
use super::metric::PyMetric;
use super::settings::{PySettings, parameters};
use super::steps::{Csr, Indices, csr, indices};
use crate::isomap::{Candidate, Cluster, Smoothing};
use crate::neighbors::MetricSpace;
use crate::python::convert::{PyRows, PyRun};

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// Python checks the kind of input at run time, so the model has no type marker.
type Model = crate::IsomapModel<()>;

#[pyclass(frozen, module = "isospan._core")]
pub(super) struct IsomapModel(Model);

impl IsomapModel {
    /// Calls `method` without the GIL, with the thread count and progress callback of `run`.
    fn call<T: Send>(
        &self,
        py: Python<'_>,
        run: PyRun,
        method: impl FnOnce(Model) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let model = self.0.clone().with_control(run.control());
        Ok(py.detach(|| method(model))?)
    }
}

#[pymethods]
impl IsomapModel {
    #[staticmethod]
    fn fit(
        py: Python<'_>,
        input: PyInput<'_>,
        settings: PySettings,
        cluster: Option<PyCluster>,
        run: PyRun,
    ) -> PyResult<Self> {
        let isomap = input.configure(settings.isomap()?)?.control(run.control());
        let input = input.borrow()?;
        let cluster = cluster.as_ref().map(|cluster| cluster as &dyn Cluster);
        Ok(Self(py.detach(|| isomap.fit_input(input, cluster))?))
    }

    /// Returns a new model with the added samples. `self` is unchanged.
    fn with_added_rows(
        &self,
        py: Python<'_>,
        input: PyInput<'_>,
        settings: PySettings,
        cluster: Option<PyCluster>,
        run: PyRun,
    ) -> PyResult<Self> {
        let (settings, input) = (settings.isomap()?, input.borrow()?);
        let cluster = cluster.as_ref().map(|cluster| cluster as &dyn Cluster);
        let add_rows =
            |mut model: Model| model.add_rows(input, Some(&settings), cluster).map(|()| model);
        self.call(py, run, add_rows).map(Self)
    }

    /// The training rows at the indices `rows`, in COO format: (values, (rows, columns)).
    fn training_rows(&self, rows: Vec<usize>) -> (Vec<f64>, (Vec<usize>, Vec<usize>)) {
        let selected = self.0.training_rows(&rows);
        let mut entries: (Vec<_>, (Vec<_>, Vec<_>)) = Default::default();
        for (index, row) in selected.iter().flat_map(|rows| rows.iter()).enumerate() {
            let stored = row.entries().filter(|&(_, value)| value != 0.0);
            entries.extend(stored.map(|(column, value)| (value, (index, column))));
        }
        entries
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        Ok(Self(py.detach(|| Model::decode(bytes))?))
    }

    /// Decodes a version 1 model whose named metric was computed in Python, which stored the
    /// `rows`.
    #[staticmethod]
    fn from_bytes_and_rows(
        py: Python<'_>,
        bytes: &[u8],
        rows: PyRows<'_>,
        metric: PyMetric<'_>,
        has_fitted_params: bool,
    ) -> PyResult<Self> {
        let rows = rows.rows()?;
        let (metric, params) = (metric.metric()?, metric.params());
        let restore =
            |distinct| MetricSpace::from_parts(distinct, metric, params, has_fitted_params);
        Ok(Self(py.detach(|| Model::decode_with_rows(bytes, &rows, restore))?))
    }

    fn to_bytes(&self, py: Python<'_>, description: &str) -> PyResult<Vec<u8>> {
        Ok(py.detach(|| self.0.encode(description))?)
    }

    fn description(&self) -> &str {
        self.0.description()
    }

    /// The estimator's parameters, for a model that was saved without a description.
    fn parameters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        parameters(py, self.0.settings(), self.0.has_features())
    }

    /// The column count of the input: the feature count or, for precomputed distances, the training
    /// row count.
    fn column_count(&self) -> usize {
        self.0.column_count()
    }

    fn row_count(&self) -> usize {
        self.0.row_count()
    }

    fn has_features(&self) -> bool {
        self.0.has_features()
    }

    fn embedding<'py>(&self, py: Python<'py>) -> Matrix<'py> {
        self.0.embedding().into_pyarray(py)
    }

    fn eigenvalues(&self) -> &[f64] {
        self.0.eigenvalues()
    }

    fn graph<'py>(&self, py: Python<'py>) -> PyResult<Csr<'py>> {
        csr(py, &py.detach(|| self.0.checked_graph())?)
    }

    fn component_labels<'py>(&self, py: Python<'py>) -> Indices<'py> {
        indices(py, self.0.component_labels())
    }

    fn landmarks<'py>(&self, py: Python<'py>) -> Option<Indices<'py>> {
        self.0.landmarks().map(|rows| indices(py, rows.iter().copied()))
    }

    fn landmark_error(&self) -> f64 {
        self.0.landmark_error()
    }

    fn stress(&self) -> Option<f64> {
        self.0.stress()
    }

    fn neighbors(&self) -> Option<usize> {
        self.0.neighbors()
    }

    fn neighbor_recall(&self) -> f64 {
        self.0.neighbor_recall()
    }

    fn is_mutual(&self) -> bool {
        self.0.is_mutual()
    }

    fn passes(&self) -> usize {
        self.0.passes()
    }

    fn transform<'py>(
        &self,
        py: Python<'py>,
        input: PyInput<'py>,
        run: PyRun,
    ) -> PyResult<Matrix<'py>> {
        let input = input.borrow()?;
        Ok(self.call(py, run, |model| model.transform_input(input))?.into_pyarray(py))
    }

    fn score(&self, py: Python<'_>, input: PyInput<'_>, run: PyRun) -> PyResult<f64> {
        let input = input.borrow()?;
        self.call(py, run, |model| model.score_input(input))
    }

    fn novelty<'py>(
        &self,
        py: Python<'py>,
        input: PyInput<'py>,
        run: PyRun,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let input = input.borrow()?;
        Ok(self.call(py, run, |model| model.novelty_input(input))?.into_pyarray(py))
    }

    /// The rows of the table `candidates_`.
    fn candidates(&self) -> Vec<(usize, bool, f64, f64, String)> {
        let row = |&Candidate { neighbors, mutual, residual_variance, detour, verdict }| {
            (neighbors, mutual, residual_variance, detour, verdict.to_string())
        };
        self.0.candidates().iter().map(row).collect()
    }

    fn elbow_curve(&self) -> &[f64] {
        self.0.elbow_curve()
    }

    /// `training` supplies the training rows of a model with a Python metric.
    fn inverse_transform<'py>(
        &self,
        py: Python<'py>,
        points: PyReadonlyArray2<'py, f64>,
        smoothing: Option<usize>,
        training: Option<PyRows<'py>>,
        run: PyRun,
    ) -> PyResult<Matrix<'py>> {
        let training = training.as_ref().map(PyRows::rows).transpose()?;
        let points = points.as_array();
        let smoothing = smoothing.map_or(Smoothing::Auto, Smoothing::Neighbors);
        let rows =
            self.call(py, run, |model| model.reconstruct(points, smoothing, training.as_ref()))?;
        Ok(rows.into_pyarray(py))
    }

    fn residual_variance(&self, py: Python<'_>, run: PyRun) -> PyResult<Vec<f64>> {
        self.call(py, run, |model| model.residual_variance())
    }

    fn reconstruction_error(&self, py: Python<'_>, run: PyRun) -> PyResult<f64> {
        self.call(py, run, |model| model.reconstruction_error())
    }

    fn point_errors<'py>(
        &self,
        py: Python<'py>,
        run: PyRun,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.call(py, run, |model| model.point_errors())?.into_pyarray(py))
    }

    fn geodesic_path<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        end: usize,
        run: PyRun,
    ) -> PyResult<Indices<'py>> {
        Ok(indices(py, self.call(py, run, |model| model.geodesic_path(start, end))?))
    }
}
