//! Step 3, classical MDS: the coordinates of a connected graph, and the linear map from squared
//! geodesics to coordinates.

mod approximate;
mod exact;
mod inverse;
mod nystrom;
mod orientation;
mod out_of_sample;
mod scaling;
mod verification;

use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayView2, Axis};

pub use inverse::Smoothing;
pub(super) use out_of_sample::OutOfSampleMap;

use super::cluster::Cluster;
use super::geodesics::{Geodesics, Passes};
use super::settings::Isomap;
use crate::duplicates::UniqueRows;
use crate::error::Result;
use crate::ids::Vertex;
use crate::metric::WeightedMean;
use crate::parallel::Exec;
use crate::paths::Precision;
use crate::rows::Rows;
use exact::ExactSolver;
use inverse::{EmbeddingIndex, InverseMap};

/// A coordinate is `unit * (weights . (geodesics / unit)^2) + origin`.
pub(crate) struct Embedding {
    /// The source vertices of those geodesics: all fitted vertices, or the landmarks.
    pub sources: Vec<Vertex>,
    pub unit: f64,
    /// The precision of the geodesics. `transform` uses the same.
    pub precision: Precision,
    /// A row for each source vertex in `sources`.
    pub weights: Array2<f64>,
    pub origin: Array1<f64>,
    /// A row for each vertex.
    pub coordinates: Array2<f64>,
    pub eigenvalues: Vec<f64>,
    pub passes: usize,
    /// The estimated Frobenius distance from the exact coordinates, relative to their norm.
    pub landmark_error: f64,
    pub searchable: OnceLock<EmbeddingIndex>,
}

/// The shape of the embedding to compute.
#[derive(Clone, Copy)]
pub(super) struct EmbeddingRequest<'a> {
    /// The number of vertices, including those outside the fitted connected component.
    pub vertex_count: usize,
    pub component_count: usize,
    /// A warm start for the eigensolver, with a row for each vertex.
    pub initial_coordinates: Option<ArrayView2<'a, f64>>,
}

impl Embedding {
    pub(in crate::isomap) fn new(
        geodesics: &Geodesics<'_>,
        request: EmbeddingRequest<'_>,
        settings: &Isomap,
        cluster: Option<&dyn Cluster>,
        exec: &Exec,
    ) -> Result<Self> {
        let Geodesics { blocks, masses, landmarks, .. } = geodesics;
        let rows: Vec<_> = blocks.paths.order().iter().map(|vertex| vertex.index()).collect();
        let solve = || match landmarks {
            None => {
                let start = request
                    .initial_coordinates
                    .map(|start| start.select(Axis(0), &rows).reversed_axes());
                let exact = ExactSolver { geodesics, settings, cluster, exec };
                let (axes, precision) = exact.compute_axes(request.component_count, start)?;
                Ok((axes, precision, 0.0))
            }
            Some(sources) => {
                let blocks = blocks.with_precision(blocks.precision);
                let blocks = blocks.with_pass_cache(settings.max_memory, exec.threads());
                let passes = Passes::new(&blocks, cluster)?;
                let (axes, error) = approximate::compute_axes(
                    &passes,
                    sources,
                    masses,
                    request.component_count,
                    exec,
                )?;
                Ok((axes, blocks.precision, error))
            }
        };
        let passes = geodesics.estimate_pass_count();
        let (axes, precision, landmark_error) =
            exec.stage("geodesics", passes * blocks.source_count(), solve)?;

        let unit = blocks.unit;
        let mut coordinates = Array2::zeros((request.vertex_count, request.component_count));
        for (&row, point) in rows.iter().zip(axes.coordinates.outer_iter()) {
            coordinates.row_mut(row).zip_mut_with(&point, |out, value| *out = value * unit);
        }
        let is_weighted =
            |&source: &usize| landmarks.as_ref().is_none_or(|all| all.weights[source] > 0.0);
        let sources: Vec<_> = (0..blocks.source_count()).filter(is_weighted).collect();
        let vertices = blocks.source_vertices();
        let weight = |(index, axis): (usize, usize)| axes.weights[[axis, sources[index]]];
        Ok(Self {
            sources: sources.iter().map(|&source| vertices[source]).collect(),
            unit,
            precision,
            weights: Array2::from_shape_fn((sources.len(), request.component_count), weight),
            origin: axes.origin * unit,
            coordinates,
            eigenvalues: axes.eigenvalues.iter().map(|value| value * unit * unit).collect(),
            passes: axes.passes,
            landmark_error,
            searchable: OnceLock::new(),
        })
    }

    pub fn component_count(&self) -> usize {
        self.origin.len()
    }

    /// The coordinates of each input row. Duplicate rows repeat those of their vertex.
    pub fn expand_to_rows(&self, unique_rows: &UniqueRows) -> Array2<f64> {
        Array2::from_shape_fn((unique_rows.vertex.len(), self.component_count()), |(row, axis)| {
            self.coordinates[[unique_rows.vertex[row] as usize, axis]]
        })
    }

    /// Features for points of the embedding. `rows` holds those of each vertex.
    pub fn reconstruct(
        &self,
        rows: &Rows<'_>,
        weighted_mean: &WeightedMean,
        points: ArrayView2<'_, f64>,
        smoothing: Smoothing,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let index =
            crate::parallel::cached(&self.searchable, || EmbeddingIndex::new(&self.coordinates))?;
        InverseMap { index, rows, weighted_mean }.reconstruct(points, smoothing, exec)
    }
}
