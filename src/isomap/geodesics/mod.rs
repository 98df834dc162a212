//! Step 2: the geodesics from every vertex or from landmarks, one block of sources at a time.

mod blocks;
mod budget;
mod extension;
mod landmarks;
mod matvec;
mod products;
mod sample;
mod sums;

use std::sync::Arc;

pub(super) use blocks::{Blocks, Scratch};
pub(super) use landmarks::LandmarkRequest;
pub(super) use matvec::Passes;
#[cfg(feature = "python")]
pub(super) use matvec::Request;
pub(super) use products::Padded;
pub(super) use sample::{WeightedIndex, importance_sample, stratified_sample};

use super::graph::Neighborhood;
use super::settings::Isomap;
use crate::error::Result;
use crate::ids::Position;
use crate::metric::floor_power_of_two;
use crate::parallel::Exec;
use crate::paths::{DistanceScale, PathMethod, Paths, Precision, ReorderedGraph};
use landmarks::{LandmarkSelection, select_precision};

/// Below this number of vertices, an exact fit is faster without a warm start from landmarks.
const MIN_VERTICES_FOR_START: usize = 1000;

/// An exact fit starts from at most one landmark per `VERTICES_PER_LANDMARK` vertices.
const VERTICES_PER_LANDMARK: usize = 24;

/// From this number of vertices, the `MAX_START_LANDMARKS` that save the last pass cost less than
/// that pass. Below it, `LANDMARKS_PER_COMPONENT` give two passes, where half as many often need
/// four. Both numbers double for high-dimensional data, whose approximation converges more slowly.
const MIN_LARGE_FIT: usize = 24_000;
const MAX_START_LANDMARKS: usize = 1024;
const LANDMARKS_PER_COMPONENT: usize = 128;

/// Quantization alone produces eigenvalues of about `step / longest` times the first. Those below
/// `ROUNDING_NOISE` times that level are unresolved.
const ROUNDING_NOISE: f64 = 10.0;

/// The input of classical MDS.
pub(super) struct Geodesics<'a> {
    /// The source blocks, with no cache yet. Without landmarks, step 3 may reduce the precision.
    pub blocks: Blocks<'a>,
    pub extent: DistanceScale,
    /// The multiplicity of the vertex at each position.
    pub masses: Vec<f64>,
    pub landmarks: Option<LandmarkSources>,
    /// For a large exact fit, the landmarks of its warm start, and the number of rows nearest to
    /// each.
    pub start_landmarks: Option<(Blocks<'a>, Vec<f64>)>,
    /// The rows of the landmarks, sampled or specified, even if they cover every vertex.
    pub landmark_rows: Option<Vec<usize>>,
}

/// The role of each source in a landmark fit.
pub(super) struct LandmarkSources {
    /// The number of rows nearest to each source. It is zero for a probe.
    pub weights: Vec<f64>,
    /// Random held-out sources, on which the error of the fit is estimated.
    pub probes: Vec<WeightedIndex>,
}

impl<'a> Geodesics<'a> {
    /// Precomputed distances, as a row-major `len` by `len` matrix.
    pub fn from_matrix(len: usize, matrix: &'a [f64]) -> Self {
        let farthest = matrix[..len].iter().copied().fold(0.0, f64::max);
        let extent = DistanceScale { longest: 2.0 * farthest, median_edge: 0.0, short_edges: 0 };
        let paths = Arc::new(Paths::from_matrix(len, matrix));
        let blocks = Blocks::new(paths, None, unit(extent), Precision::F64);
        let masses = vec![1.0; len];
        let start_landmarks = count_start_landmarks(len, usize::MAX, Precision::F64).map(|count| {
            let sample = stratified_sample(&masses, count, 0);
            let positions = sample.iter().map(|sample| Position::new(sample.index)).collect();
            let masses = sample.iter().map(|sample| sample.weight).collect();
            (blocks.with_sources(positions, Precision::F64), masses)
        });
        Self { blocks, extent, masses, landmarks: None, start_landmarks, landmark_rows: None }
    }

    /// The number of passes in the initial total of the progress stage. Each further pass raises
    /// it.
    pub fn estimate_pass_count(&self) -> usize {
        let is_large = self.blocks.source_count() >= MIN_LARGE_FIT;
        match self.landmarks {
            Some(_) => 3,
            None if is_large && !self.blocks.is_sweep_expensive() => 1,
            None => 2,
        }
    }

    /// Whether all `eigenvalues` exceed the quantization noise of the blocks.
    pub fn resolves_eigenvalues(&self, eigenvalues: &[f64]) -> bool {
        let precision = self.blocks.precision;
        let noise = ROUNDING_NOISE * precision.step() / self.extent.longest;
        precision == Precision::F64
            || eigenvalues.iter().all(|&value| value > noise * eigenvalues[0])
    }
}

impl Geodesics<'static> {
    pub fn new(
        neighborhood: &Neighborhood,
        request: Option<&LandmarkRequest>,
        may_round: bool,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<Self> {
        let masses = neighborhood.unique_rows.multiplicities();
        let local = neighborhood.reorder_fitted_graph(exec)?;
        let extent = local.distance_scale();
        let (landmark_rows, selection) = match request {
            Some(request) => request.select(neighborhood, &local, extent, settings, exec)?,
            None => (None, None),
        };
        let len = local.order.len();
        let may_quantize = may_round
            && settings.path_method == PathMethod::Auto
            && settings.allows_reduced_precision();
        let reduced = if may_quantize { select_precision(len, extent) } else { Precision::F64 };
        let precision = if selection.is_some() { reduced } else { Precision::F64 };
        let component_count = settings.components.unwrap_or(usize::MAX);
        let start_selection = count_start_landmarks(len, component_count, reduced)
            .filter(|_| selection.is_none())
            .map(|count| LandmarkSelection::new(&local, extent, &masses, &[], count, exec))
            .transpose()?;

        let source_count = selection.as_ref().map_or(len, |selection| selection.landmarks.len());
        let paths = prepare(local, settings.path_method, source_count, precision, exec)?;
        let masses = paths.order().iter().map(|vertex| masses[vertex.index()]).collect();
        let (sources, landmarks) =
            selection.map(|selection| selection.into_sources(&paths)).unzip();
        let blocks = Blocks::new(paths, sources, unit(extent), precision);
        let start_landmarks = start_selection.map(|selection| {
            let selection = LandmarkSelection { probes: Vec::new(), ..selection };
            let (positions, sources) = selection.into_sources(&blocks.paths);
            (blocks.with_sources(positions, reduced), sources.weights)
        });
        Ok(Self { blocks, extent, masses, landmarks, start_landmarks, landmark_rows })
    }
}

/// Preprocesses a graph for sweeps from `source_count` sources. A loaded model repeats the
/// preprocessing of its fit, so its `transform` is bitwise identical.
pub(super) fn prepare(
    local: ReorderedGraph,
    method: PathMethod,
    source_count: usize,
    precision: Precision,
    exec: &Exec,
) -> Result<Arc<Paths<'static>>> {
    // Where paths have few edges, most vertices stay in the core, and contraction does not speed up
    // the landmarks' sweeps.
    let sources = if matches!(precision, Precision::U16(_)) { 0 } else { source_count };
    Ok(Arc::new(Paths::new(local, method, sources, exec)?))
}

/// The number of landmarks from which an exact fit starts, given the `precision` of their sweeps.
fn count_start_landmarks(
    vertex_count: usize,
    component_count: usize,
    precision: Precision,
) -> Option<usize> {
    let limit = match precision == Precision::F64 || vertex_count >= MIN_LARGE_FIT {
        true => MAX_START_LANDMARKS,
        false => {
            MAX_START_LANDMARKS.min(LANDMARKS_PER_COMPONENT.saturating_mul(component_count.max(2)))
        }
    };
    let limit = if matches!(precision, Precision::U16(_)) { 2 * limit } else { limit };
    let count = (vertex_count / VERTICES_PER_LANDMARK).next_multiple_of(Precision::MAX_SOURCES);
    (vertex_count >= MIN_VERTICES_FOR_START).then_some(count.min(limit))
}

/// A power of two near the longest geodesic. Squares in this unit neither overflow nor underflow.
fn unit(extent: DistanceScale) -> f64 {
    floor_power_of_two(extent.longest / 2.0)
}
