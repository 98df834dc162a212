//! Version 1 of the format, and its upgrade to version 2.

use ndarray::{Array1, Array2};
use serde::Deserialize;

use super::v2;
use crate::rows::{Rows, TypedRows};

#[derive(Deserialize)]
pub(super) struct Model {
    first_rows: Vec<u32>,
    vertices: Vec<u32>,
    /// Each vertex's edges to vertices with a larger index.
    edges: Vec<Vec<(u32, f64)>>,
    labels: Vec<u32>,
    fitted_vertices: Option<Vec<u32>>,
    rule: Rule,
    mutual: bool,
    conformal: bool,
    scales: Vec<(f64, f64)>,
    landmark_rows: Option<Vec<usize>>,
    sources: Vec<u32>,
    /// The row count of each source's Voronoi cell. Unused after a fit.
    _multiplicities: Vec<f64>,
    unit: f64,
    weights: Array2<f64>,
    origin: Array1<f64>,
    coordinates: Array2<f64>,
    eigenvalues: Vec<f64>,
    passes: usize,
    max_memory: usize,
    features: Option<(Rows<'static>, Metric)>,
}

#[derive(Clone, Copy, Deserialize)]
enum Rule {
    Nearest(usize),
    Within(f64),
}

#[derive(Deserialize)]
enum Metric {
    Euclidean,
    SquaredEuclidean,
    Manhattan,
    Chebyshev,
    Minkowski(f64),
    Cosine,
    Rbf(f64),
    Laplacian(f64),
}

impl Model {
    pub fn upgrade(self) -> v2::Model<'static> {
        let settings = self.settings();
        let edges = self.edges.iter().map(|links| links.iter().copied()).collect();
        let is_exact =
            self.sources.len() == self.fitted_vertices.as_ref().map_or(self.labels.len(), Vec::len);
        let graph = v2::Graph {
            first_rows: self.first_rows.into(),
            vertices: self.vertices.into(),
            edges,
            labels: self.labels.into(),
            fitted_vertices: self.fitted_vertices,
            rule: self.rule.upgrade(),
            mutual: self.mutual,
            scales: self.scales,
            neighbors: None,
            recall: 1.0,
        };
        let embedding = v2::Embedding {
            landmark_rows: self.landmark_rows,
            sources: self.sources,
            unit: self.unit,
            precision: v2::Precision::Full,
            weights: self.weights,
            origin: self.origin,
            coordinates: self.coordinates,
            eigenvalues: self.eigenvalues,
            passes: self.passes,
            landmark_error: if is_exact { 0.0 } else { f64::NAN },
        };
        let features = self.features.map(|(rows, metric)| v2::Features {
            rows: TypedRows::from(rows),
            metric: metric.upgrade(),
            params: v2::MetricParams::default(),
            has_fitted_params: false,
        });
        let choices = v2::Choices::default();
        v2::Model {
            description: String::new(),
            settings,
            graph,
            embedding,
            features,
            choices,
            row_hashes: Vec::new(),
        }
    }

    /// Version 1 stores no settings, so this infers ones that reproduce the model.
    fn settings(&self) -> v2::Settings {
        v2::Settings {
            neighbors: Some(self.rule.upgrade()),
            components: Some(self.origin.len()),
            approximate: false,
            disconnected: match self.fitted_vertices {
                Some(_) => v2::Disconnected::Largest,
                None => v2::Disconnected::Bridge,
            },
            mutual: self.mutual,
            conformal: self.conformal,
            landmarks: self.landmark_rows.as_ref().map(|rows| v2::Landmarks::Count(rows.len())),
            max_memory: self.max_memory,
            path_method: v2::PathMethod::Auto,
            accuracy: None,
            max_passes: None,
        }
    }
}

impl Rule {
    fn upgrade(self) -> v2::Rule {
        match self {
            Self::Nearest(count) => v2::Rule::Nearest(count),
            Self::Within(radius) => v2::Rule::Within(radius),
        }
    }
}

impl Metric {
    fn upgrade(self) -> v2::Metric {
        match self {
            Self::Euclidean => v2::Metric::Euclidean,
            Self::SquaredEuclidean => v2::Metric::SquaredEuclidean,
            Self::Manhattan => v2::Metric::Manhattan,
            Self::Chebyshev => v2::Metric::Chebyshev,
            Self::Minkowski(p) => v2::Metric::Minkowski(p),
            Self::Cosine => v2::Metric::Cosine,
            Self::Rbf(gamma) => v2::Metric::Rbf(gamma),
            Self::Laplacian(gamma) => v2::Metric::Laplacian(gamma),
        }
    }
}
