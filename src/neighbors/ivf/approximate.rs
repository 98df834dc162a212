//! Approximate search, with pruning parameters that are calibrated to a target recall.
//!
//! The exact bounds assume the worst case: that a neighbor lies along the normal of a list's
//! hyperplane, and that its PCA residual is parallel to the query's. [`PruningParams`] replaces
//! both by quantiles of one sample's true neighbors. The recall is measured on a second sample.

use super::cost_model::{brute_force_cost, code_cost, quantized_cost};
use super::dot_i16::{compute_squared_distance, coordinates, score};
use super::probe_list::{PruningParams, PruningRule};
use super::{IvfIndex, Plan};
use crate::adjacency::{Adjacency, arange};
use crate::error::Result;
use crate::metric::Norm;
use crate::neighbors::{Approximate, Filter, QueryKind, Search};
use crate::pairwise::sample::{quantile, stratified_sample};
use crate::parallel::Exec;
use crate::rows::Rows;

/// The recall that a search must reach on the test sample.
const TARGET_RECALL: f64 = 0.995;
/// The recall that a trial must reach. The margin avoids repeating the full search.
const TRIAL_RECALL: f64 = 0.9955;
/// The quantiles that initialize the parameters. Thresholds are loose early in a scan, so the
/// recall is higher than these.
const RADIUS_QUANTILE: f64 = 0.994;
const COSINE_QUANTILE: f64 = 0.999;
/// The size of the calibration sample, and of the test sample.
const SAMPLE_SIZE: usize = 1000;
/// With fewer vertices, the exact search of the samples would cancel most of the gain.
pub(super) const MIN_VERTICES: usize = 8 * SAMPLE_SIZE;
/// If the recall is too low, `radius_fraction` is multiplied by `RADIUS_GROWTH`, and `COSINE_STEP`
/// is added to `residual_cosine`.
const RADIUS_GROWTH: f32 = 1.04;
const MIN_RADIUS_FRACTION: f32 = 0.05;
const COSINE_STEP: f32 = 0.015;
/// The maximum cost relative to brute force. The remainder covers the calibration.
const MAX_RELATIVE_COST: f64 = 0.8;

/// Whether [`approximate_without_pruning`] applies.
pub(crate) fn can_approximate_without_pruning(norm: Norm, rows: &Rows<'_>) -> bool {
    // With another norm, every pair that passes the Euclidean bounds needs its exact distance.
    norm == Norm::L2 && !rows.is_sparse() && rows.len() >= MIN_VERTICES
}

/// Approximate search of rows for which exact search is brute force. `None` if it is not faster.
pub(crate) fn approximate_without_pruning(
    norm: Norm,
    rows: &Rows<'_>,
    neighbor_count: usize,
    exec: &Exec,
) -> Result<Option<Approximate>> {
    if !can_approximate_without_pruning(norm, rows) {
        return Ok(None);
    }
    let all = arange(rows.len());
    let Some(plan) = Plan::approximate(norm, rows, &all, exec)? else { return Ok(None) };
    let budget = MAX_RELATIVE_COST * 0.5 * rows.len() as f64 * brute_force_cost(norm, rows.width());
    search(&IvfIndex::new(plan, rows, &all, exec)?, rows, neighbor_count, budget, exec)
}

/// Finds `neighbor_count` neighbors of each row, or returns `None` if that costs more than `budget`
/// cycles per row. Requires an index of all the rows.
pub(super) fn search(
    index: &IvfIndex,
    rows: &Rows<'_>,
    neighbor_count: usize,
    budget: f64,
    exec: &Exec,
) -> Result<Option<Approximate>> {
    if rows.len() < MIN_VERTICES {
        return Ok(None);
    }
    let all = arange(rows.len());
    let search_rows = |queries: &[u32], pruning: PruningRule<'_>| {
        index.search_dense(
            rows,
            rows,
            Search {
                queries,
                candidates: None,
                kind: QueryKind::Nearest(neighbor_count),
                filter: Filter::Itself,
            },
            pruning,
            exec,
        )
    };
    let sample = stratified_sample(&all, 2 * SAMPLE_SIZE, 4);
    let ground_truth = search_rows(&sample, PruningRule::Ball)?.0;
    let half = |first: u32| (first..sample.len() as u32).step_by(2).collect::<Vec<_>>();
    let vertices = |positions: &[u32]| {
        positions.iter().map(|&position| sample[position as usize]).collect::<Vec<_>>()
    };
    let (calibration, test) = (half(0), half(1));
    let mut params =
        calibrate(index, rows.len(), &vertices(&calibration), &ground_truth.select(&calibration));

    let (test_vertices, ground_truth) = (vertices(&test), ground_truth.select(&test));
    // A trial on the test sample is cheap. The full search probes lists in a different order, so
    // the reported recall is measured on its results.
    while params.radius_fraction < 1.0 {
        let (found, stats) = search_rows(&test_vertices, PruningRule::Approximate(params))?;
        let cost = stats.codes as f64 * code_cost(2 * index.encoder.word_count())
            + stats.quantized as f64 * quantized_cost(rows.width());
        if cost > budget * test_vertices.len() as f64 {
            break;
        }
        if compute_recall(&found, &ground_truth) >= TRIAL_RECALL {
            let results = search_rows(&all, PruningRule::Approximate(params))?.0;
            let recall = compute_recall(&results.select(&test_vertices), &ground_truth);
            if recall >= TARGET_RECALL {
                return Ok(Some(Approximate { lists: results, recall }));
            }
        }
        params = PruningParams {
            radius_fraction: params.radius_fraction * RADIUS_GROWTH,
            residual_cosine: (params.residual_cosine + COSINE_STEP).min(1.0),
        };
    }
    Ok(None)
}

/// Fits the most aggressive parameters that retain the target quantiles of `ground_truth`.
fn calibrate(
    index: &IvfIndex,
    row_count: usize,
    vertices: &[u32],
    ground_truth: &Adjacency,
) -> PruningParams {
    let mut positions = vec![(0, 0); row_count];
    for (list, assigned_list) in index.lists.iter().zip(0u32..) {
        for (&vertex, slot) in list.vertices.iter().zip(0u32..) {
            positions[vertex as usize] = (assigned_list, slot);
        }
    }
    let get_code = |vertex: u32| {
        let (assigned_list, slot) = positions[vertex as usize];
        index.lists[assigned_list as usize].codes.vector(slot as usize).collect::<Vec<_>>()
    };
    let get_centroid = |vertex: u32| index.centroids.get(positions[vertex as usize].0 as usize);
    let square = |a: &[i32], b: &[i32]| f64::from(compute_squared_distance(a, b));
    let mut radius_fractions = Vec::new();
    let mut cosines = Vec::new();
    for (&vertex, neighbors) in vertices.iter().zip(ground_truth.iter()) {
        let (code, query_centroid) = (get_code(vertex), get_centroid(vertex));
        let threshold = neighbors.last().map_or(0.0, |neighbor| neighbor.distance);
        let radius =
            threshold * index.l2_factor * index.encoder.ball.scale + index.code_error_bound;
        for neighbor in neighbors {
            let centroid = get_centroid(neighbor.index);
            let score_difference = f64::from(score(&code, query_centroid) - score(&code, centroid));
            radius_fractions
                .push(score_difference / square(query_centroid, centroid).max(1.0).sqrt() / radius);

            let other = get_code(neighbor.index);
            let residual_product = index.encoder.residual_column().map_or(0.0, |column| {
                f64::from(coordinates(&code)[column]) * f64::from(coordinates(&other)[column])
            });
            let margin = radius * radius - square(&code, &other);
            cosines.push(1.0 - margin / (2.0 * residual_product).max(1.0));
        }
    }
    PruningParams {
        radius_fraction: (quantile(&mut radius_fractions, RADIUS_QUANTILE) as f32)
            .max(MIN_RADIUS_FRACTION),
        residual_cosine: (quantile(&mut cosines, COSINE_QUANTILE) as f32).clamp(0.0, 1.0),
    }
}

/// The fraction of the neighbors in `ground_truth` that are in `found`.
fn compute_recall(found: &Adjacency, ground_truth: &Adjacency) -> f64 {
    let hit_counts = found.iter().zip(ground_truth.iter()).map(|(found, ground_truth)| {
        // Both lists are sorted, so every result up to the last true neighbor is a true neighbor.
        let last = ground_truth.last().map(|neighbor| neighbor.key());
        found.partition_point(|neighbor| Some(neighbor.key()) <= last)
    });
    hit_counts.sum::<usize>() as f64 / ground_truth.entries().len().max(1) as f64
}
