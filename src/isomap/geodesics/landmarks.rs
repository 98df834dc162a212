//! Landmark selection by k-means++ seeding along the graph. A landmark's weight is the number of
//! rows in its Voronoi cell.

use std::collections::BTreeSet;

use super::LandmarkSources;
use super::sample::{WeightedIndex, count_stratified_draws, importance_sample};
use crate::adjacency::arange;
use crate::error::Result;
use crate::ids::{Position, RowId, Vertex};
use crate::isomap::graph::Neighborhood;
use crate::isomap::settings::{Isomap, check_landmark_count};
use crate::parallel::Exec;
use crate::paths::{DistanceScale, Paths, Precision, ReorderedGraph, VoronoiPartition};

/// The number of held-out sources for the error estimate, which then varies by about 20%.
const PROBE_COUNT: usize = 32;

/// Landmarks are sampled in batches: first `1 / FIRST_BATCH_DIVISOR` of the total, then `1 /
/// BATCH_DIVISOR` of the number selected so far. Sampling one at a time is twice as slow and no
/// more accurate.
const FIRST_BATCH_DIVISOR: usize = 8;
const BATCH_DIVISOR: usize = 3;

/// Below this number of vertices, sweeps are fast enough in `f64`.
const MIN_QUANTIZED_VERTICES: usize = 4096;

/// `u16` and `u32` labels are used if the longest path is at most `MAX_U16_EDGES` or
/// `MAX_U32_EDGES` median edges. An edge is then hundreds of quantization steps, and rounding is
/// far below the landmark error.
const MAX_U16_EDGES: f64 = 128.0;
const MAX_U32_EDGES: f64 = 1e6;

/// Shortest paths prefer edges that were rounded down, so a chain of short edges shrinks in 16
/// bits. `MAX_SHORT_EDGES` of them shorten the longest path by at most 0.2%.
const MAX_SHORT_EDGES: usize = 256;

/// Which landmarks to use.
#[derive(Clone)]
pub(crate) struct LandmarkRequest {
    /// Rows that must be landmarks.
    pub required_rows: Vec<usize>,
    /// The number of further landmarks to sample.
    pub sample_count: usize,
}

pub(super) struct LandmarkSelection {
    /// Each landmark, with the number of rows in its Voronoi cell.
    pub landmarks: Vec<(Vertex, f64)>,
    pub probes: Vec<(Vertex, f64)>,
}

impl LandmarkRequest {
    pub fn sampled(count: usize) -> Self {
        Self { required_rows: Vec::new(), sample_count: count }
    }

    /// The number of distinct fitted vertices that the request selects.
    pub fn count_vertices(&self, neighborhood: &Neighborhood) -> usize {
        let vertices =
            self.required_rows.iter().map(|&row| neighborhood.vertex_of(RowId::new(row)));
        let required: BTreeSet<_> =
            vertices.filter(|&vertex| neighborhood.is_fitted(vertex)).collect();
        required.len().saturating_add(self.sample_count).min(neighborhood.fitted_count())
    }

    /// The rows of the landmarks, and the selection, which is `None` if it would include every
    /// vertex.
    pub(super) fn select(
        &self,
        neighborhood: &Neighborhood,
        graph: &ReorderedGraph,
        extent: DistanceScale,
        settings: &Isomap,
        exec: &Exec,
    ) -> Result<(Option<Vec<usize>>, Option<LandmarkSelection>)> {
        let vertex_of = |row: usize| neighborhood.vertex_of(RowId::new(row));
        let mut rows = self.required_rows.clone();
        rows.retain(|&row| neighborhood.is_fitted(vertex_of(row)));
        let mut is_required = vec![false; neighborhood.graph.len()];
        rows.iter().for_each(|&row| is_required[vertex_of(row).index()] = true);
        let len = graph.order.len();
        let mut required = arange(len);
        required.retain(|&index| is_required[graph.order[index as usize].index()]);
        let count = self.count_vertices(neighborhood);
        check_landmark_count(count, len, settings.components.unwrap_or(1))?;

        let row_of = |vertex: Vertex| neighborhood.first_row(vertex).index();
        let first_sampled = rows.len();
        if count >= len {
            let others = graph.order.iter().filter(|vertex| !is_required[vertex.index()]);
            rows.extend(others.map(|&vertex| row_of(vertex)));
            rows[first_sampled..].sort_unstable();
            return Ok((Some(rows), None));
        }
        let multiplicities = neighborhood.unique_rows.multiplicities();
        let select =
            || LandmarkSelection::new(graph, extent, &multiplicities, &required, count, exec);
        let selection = exec.stage("landmarks", count, select)?;
        rows.extend(
            selection.landmarks[required.len()..].iter().map(|&(vertex, _)| row_of(vertex)),
        );
        Ok((Some(rows), Some(selection)))
    }
}

/// Adds centers up to `count`, each with probability proportional to its multiplicity times its
/// squared distance from the earlier ones. They cover the data without concentrating on outliers.
fn sample_centers(
    cells: &mut VoronoiPartition<'_>,
    multiplicities: &[f64],
    count: usize,
    exec: &Exec,
) -> Result<()> {
    let mut probabilities = multiplicities.to_vec();
    while cells.centers().len() < count {
        let selected_count = cells.centers().len();
        let batch = if selected_count == 0 {
            count / FIRST_BATCH_DIVISOR
        } else {
            selected_count / BATCH_DIVISOR
        };
        if selected_count > 0 {
            for (vertex, probability) in probabilities.iter_mut().enumerate() {
                *probability = multiplicities[vertex] * cells.distance(vertex).powi(2);
            }
        }
        let sampled = count_stratified_draws(
            &probabilities,
            batch.clamp(1, count - selected_count),
            selected_count as u64,
        );
        let sampled: Vec<_> = sampled.iter().map(|&(vertex, _)| vertex as u32).collect();
        cells.add(&sampled, exec)?;
        exec.advance(sampled.len())?;
    }
    Ok(())
}

impl LandmarkSelection {
    /// Selects the indices `required` of `graph`, and samples more up to `count`. `multiplicities`
    /// has an entry for each vertex.
    pub fn new(
        graph: &ReorderedGraph,
        extent: DistanceScale,
        multiplicities: &[f64],
        required: &[u32],
        count: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let order = &graph.order;
        let multiplicities: &Vec<_> =
            &order.iter().map(|vertex| multiplicities[vertex.index()]).collect();
        let mut cells = VoronoiPartition::new(&graph.adjacency, extent.longest);
        cells.add(required, exec)?;
        sample_centers(&mut cells, multiplicities, count, exec)?;
        let mut landmarks: Vec<_> =
            cells.centers().iter().map(|&center| (order[center as usize], 0.0)).collect();
        for (vertex, weight) in multiplicities.iter().enumerate() {
            landmarks[cells.center_index(vertex)].1 += weight;
        }
        // Rows far from every landmark have the largest errors.
        let gaps: Vec<_> =
            (0..multiplicities.len()).map(|vertex| cells.distance(vertex).powi(2)).collect();
        let probes = importance_sample(multiplicities, &[&gaps], PROBE_COUNT, u64::MAX);
        let probes = probes.iter().map(|probe| (order[probe.index], probe.weight)).collect();
        Ok(Self { landmarks, probes })
    }

    /// The landmarks and the probes, sorted by position so that the sources of a block are close
    /// together.
    pub fn into_sources(self, paths: &Paths<'_>) -> (Vec<Position>, LandmarkSources) {
        let source = |is_probe| move |(vertex, weight)| (paths.position(vertex), weight, is_probe);
        let mut all: Vec<_> = self.landmarks.into_iter().map(source(false)).collect();
        all.extend(self.probes.into_iter().map(source(true)));
        all.sort_by_key(|source| source.0);
        let mut sources = LandmarkSources { weights: Vec::new(), probes: Vec::new() };
        for (index, &(_, weight, is_probe)) in all.iter().enumerate() {
            sources.weights.push(if is_probe { 0.0 } else { weight });
            if is_probe {
                sources.probes.push(WeightedIndex { index, weight });
            }
        }
        (all.iter().map(|source| source.0).collect(), sources)
    }
}

/// The narrowest label type whose rounding is negligible in a landmark embedding of `len` vertices.
pub(super) fn select_precision(len: usize, extent: DistanceScale) -> Precision {
    let DistanceScale { longest, median_edge, short_edges } = extent;
    // The quantization step and its reciprocal must be normal floats.
    let can_quantize = len >= MIN_QUANTIZED_VERTICES && longest > 1e-280;
    if can_quantize && longest <= MAX_U16_EDGES * median_edge && short_edges <= MAX_SHORT_EDGES {
        Precision::u16_for(longest)
    } else if can_quantize && longest <= MAX_U32_EDGES * median_edge {
        Precision::u32_for(longest)
    } else {
        Precision::F64
    }
}
