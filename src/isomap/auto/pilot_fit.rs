//! A cheap landmark fit, from which the component count is selected.

use crate::error::Result;
use crate::isomap::distortion::GeodesicPairs;
use crate::isomap::embedding::{Embedding, EmbeddingRequest};
use crate::isomap::geodesics::{Geodesics, LandmarkRequest};
use crate::isomap::graph::Neighborhood;
use crate::isomap::settings::Isomap;
use crate::parallel::Exec;

/// The eigensolver tolerance. Selection needs only a few significant digits.
const ACCURACY: f64 = 1e-5;

/// The residual variance of a fit on `landmarks` landmarks, for 1 to `components` columns.
pub(super) fn estimate_residual_variances(
    neighborhood: &Neighborhood,
    landmarks: usize,
    components: usize,
    max_memory: usize,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let settings = Isomap::new().components(components).accuracy(ACCURACY).max_memory(max_memory);
    let geodesics = Geodesics::new(
        neighborhood,
        Some(&LandmarkRequest::sampled(landmarks)),
        true,
        &settings,
        exec,
    )?;
    let request = EmbeddingRequest {
        vertex_count: neighborhood.graph.len(),
        component_count: components,
        initial_coordinates: None,
    };
    let embedding = Embedding::new(&geodesics, request, &settings, None, exec)?;
    let weights = geodesics.landmarks.as_ref().map(|sources| sources.weights.as_slice());
    let pairs = GeodesicPairs::new(
        &embedding,
        geodesics.blocks,
        weights,
        &neighborhood.unique_rows.multiplicities(),
    );
    pairs.residual_variance(exec)
}
