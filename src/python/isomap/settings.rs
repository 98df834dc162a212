//! Conversion between the estimator's parameters and the core's settings.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::metric::MetricFields;
use crate::{
    Control, Disconnected, Isomap, Landmarks, Metric, MetricParams, Neighbors, PathMethod, Refine,
};

const DISCONNECTED: [(&str, Disconnected); 4] = [
    ("bridge", Disconnected::Bridge),
    ("bridge_all", Disconnected::BridgeAll),
    ("largest", Disconnected::Largest),
    ("raise", Disconnected::Fail),
];

const PATH_METHODS: [(&str, PathMethod); 3] =
    [("auto", PathMethod::Auto), ("D", PathMethod::Dijkstra), ("FW", PathMethod::FloydWarshall)];

const REFINEMENTS: [(&str, Refine); 2] = [("local", Refine::Local), ("global", Refine::Global)];

/// An `isospan._isomap.settings.Settings`.
#[derive(FromPyObject)]
pub(super) struct PySettings {
    n_neighbors: Option<usize>,
    radius: Option<f64>,
    n_components: Option<usize>,
    approximate: bool,
    disconnected: String,
    mutual: bool,
    conformal: bool,
    auto_landmarks: bool,
    landmark_count: Option<usize>,
    landmark_rows: Option<Vec<usize>>,
    refine: Option<String>,
    max_memory: usize,
    path_method: String,
    accuracy: Option<f64>,
    max_passes: Option<usize>,
}

impl PySettings {
    pub fn isomap(self) -> PyResult<Isomap> {
        let neighbors = match (self.n_neighbors, self.radius) {
            (Some(count), _) => Neighbors::Nearest(count),
            (None, Some(radius)) => Neighbors::Within(radius),
            (None, None) => Neighbors::Auto,
        };
        let automatic = self.auto_landmarks.then_some(Landmarks::Auto);
        let counted = self.landmark_count.map(Landmarks::from).or(automatic);
        Ok(Isomap {
            neighbors,
            components: self.n_components,
            metric: Metric::default(),
            metric_params: MetricParams::new(),
            approximate: self.approximate,
            disconnected: choose("disconnected", &self.disconnected, &DISCONNECTED)?,
            mutual: self.mutual,
            conformal: self.conformal,
            landmarks: counted.or(self.landmark_rows.map(Landmarks::Rows)),
            refine: self.refine.map(|name| choose("refine", &name, &REFINEMENTS)).transpose()?,
            max_memory: self.max_memory,
            path_method: path_method(&self.path_method)?,
            accuracy: self.accuracy,
            max_passes: self.max_passes,
            control: Control::new(),
        })
    }
}

/// The constructor arguments of the estimator that has the settings `isomap`.
pub(super) fn parameters<'py>(
    py: Python<'py>,
    isomap: &Isomap,
    has_features: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let parameters = PyDict::new(py);
    match isomap.neighbors {
        Neighbors::Nearest(count) => parameters.set_item("n_neighbors", count)?,
        Neighbors::Auto => parameters.set_item("n_neighbors", "auto")?,
        Neighbors::Within(radius) => {
            parameters.set_item("n_neighbors", py.None())?;
            parameters.set_item("radius", radius)?;
        }
    }
    match isomap.components {
        Some(count) => parameters.set_item("n_components", count)?,
        None => parameters.set_item("n_components", "auto")?,
    }
    match &isomap.landmarks {
        Some(Landmarks::Farthest(count)) => parameters.set_item("landmarks", count)?,
        Some(Landmarks::Rows(rows)) => parameters.set_item("landmarks", rows)?,
        Some(Landmarks::Auto) => parameters.set_item("landmarks", "auto")?,
        None => {}
    }
    if isomap.approximate {
        parameters.set_item("neighbors_algorithm", "approximate")?;
    }
    match has_features {
        true => {
            let fields = MetricFields::new(py, isomap.metric, isomap.metric_params.clone());
            parameters.set_item("metric", fields)?
        }
        false => parameters.set_item("metric", "precomputed")?,
    }
    parameters.set_item("disconnected", name_of(isomap.disconnected, &DISCONNECTED))?;
    parameters.set_item("mutual", isomap.mutual)?;
    parameters.set_item("conformal", isomap.conformal)?;
    parameters.set_item("refine", isomap.refine.and_then(|mode| name_of(mode, &REFINEMENTS)))?;
    parameters.set_item("max_memory", isomap.max_memory)?;
    parameters.set_item("path_method", name_of(isomap.path_method, &PATH_METHODS))?;
    parameters.set_item("tol", isomap.accuracy.unwrap_or(0.0))?;
    parameters.set_item("max_iter", isomap.max_passes)?;
    Ok(parameters)
}

pub(super) fn path_method(name: &str) -> PyResult<PathMethod> {
    choose("the path method", name, &PATH_METHODS)
}

fn choose<T: Copy>(what: &str, name: &str, options: &[(&str, T)]) -> PyResult<T> {
    options.iter().find(|option| option.0 == name).map(|option| option.1).ok_or_else(|| {
        let names: Vec<_> = options.iter().map(|option| option.0).collect();
        PyValueError::new_err(format!("{what} must be one of {names:?}, not {name:?}"))
    })
}

fn name_of<T: PartialEq>(value: T, options: &[(&'static str, T)]) -> Option<&'static str> {
    options.iter().find(|option| option.1 == value).map(|option| option.0)
}
