//! Refinement of the stress of all geodesics, in linear memory.
//!
//! A weighted sample of the vertices, the pivots, is laid out by the stress of all its pairs. Each
//! other vertex then minimizes its own stress against the fixed pivots, as a new sample does. The
//! pivots must not move in that step: the stress between two disjoint sets has a degenerate minimum
//! in which one set collapses. In a small graph every vertex is a pivot.

use std::sync::{Arc, OnceLock};

use ndarray::{Array2, ArrayViewMut2, Axis};

use super::anchors::Anchors;
use super::pair_terms::{PairTerms, TERMS_PER_TASK, get_row};
use super::stress::{MAX_ITERATIONS, MIN_DISTANCE_FLOOR, Stress, normalize_stress};
use super::{QueryTerms, Refinement};
use crate::adjacency::Adjacency;
use crate::error::Result;
use crate::ids::Vertex;
use crate::isomap::embedding::Embedding;
use crate::isomap::geodesics::{Blocks, Scratch, WeightedIndex, stratified_sample};
use crate::parallel::{Exec, cached};
use crate::paths::{GROUP_SIZE, Paths};

/// Fewer pivots would represent the rows too coarsely. This count costs 1 kB per vertex.
const MIN_PIVOTS: usize = 256;

/// The pivot count is this number of terms divided by the vertex count, within its bounds.
const TERM_BUDGET: usize = 1 << 24;

/// A distance floor that makes the weights about uniform, and the iterations to run with it.
const UNIFORM_FLOOR: f64 = 1.0;
const UNIFORM_ITERATIONS: usize = 30;

pub(in crate::isomap) struct Pivots {
    /// The vertex of each pivot, and the number of rows that it represents.
    pub sample: Vec<WeightedIndex>,
    /// The result of [`compute_distances`]. Not serialized: a loaded model rebuilds it on first
    /// use.
    pub distances: OnceLock<Array2<f32>>,
}

/// Refines `points`, which has a row per vertex. Vertices outside the fitted connected component
/// have 0 in `multiplicities`.
pub(super) fn refine(
    points: &mut Array2<f64>,
    multiplicities: &[f64],
    embedding: &Embedding,
    paths: &Arc<Paths<'static>>,
    exec: &Exec,
) -> Result<Refinement> {
    let fitted: Vec<_> =
        (0..points.nrows()).filter(|&vertex| multiplicities[vertex] > 0.0).collect();
    let weights: Vec<_> = fitted.iter().map(|&vertex| multiplicities[vertex]).collect();
    let pivot_count = (TERM_BUDGET / fitted.len()).clamp(MIN_PIVOTS, Pivots::MAX_COUNT);
    let mut sample = stratified_sample(&weights, pivot_count, 0);
    sample.iter_mut().for_each(|pivot| pivot.index = fitted[pivot.index]);
    let mut distances = compute_distances(&sample, embedding, paths, exec)?;
    if merge_coincident_pivots(&mut sample, &distances) {
        drop(distances);
        distances = compute_distances(&sample, embedding, paths, exec)?;
    }

    let vertices: Vec<_> = sample.iter().map(|pivot| pivot.index).collect();
    let mut terms = PairTerms {
        distance_floor: MIN_DISTANCE_FLOOR,
        weights: sample.iter().map(|pivot| pivot.weight).collect(),
        distances: distances.select(Axis(0), &vertices).as_standard_layout().into_owned(),
    };
    let classical_points = points.select(Axis(0), &vertices);
    let classical_anchors = terms.to_anchors(&classical_points.flatten().to_vec());
    let pivot_points = lay_out_pivots(&mut terms, classical_points, exec)?;
    let anchors = terms.to_anchors(&pivot_points.flatten().to_vec());

    // The sums of w (e - d)^2 before and after, and of w d^2.
    let mut totals = [0.0; 3];
    let mut refined = points.clone();
    let chunk_length = TERMS_PER_TASK.div_ceil(sample.len());
    let embed_chunk = |gradient: &mut Vec<f64>,
                       (chunk, mut points): (usize, ArrayViewMut2<'_, f64>)| {
        let mut sums = [0.0; 3];
        for (point, vertex) in points.outer_iter_mut().zip(chunk * chunk_length..) {
            if multiplicities[vertex] == 0.0 {
                continue;
            }
            let (point, distances) =
                (point.into_slice().unwrap_or_default(), get_row(&distances, vertex));
            let before = classical_anchors.evaluate(point, distances, gradient);
            let (after, weighted_squares) = if anchors.move_to_nearest(point, distances) == 0.0 {
                (anchors.evaluate(point, distances, gradient), anchors.sum_weights(distances).1)
            } else {
                anchors.minimize(point, distances)
            };
            for (sum, value) in sums.iter_mut().zip([before, after, weighted_squares]) {
                *sum += multiplicities[vertex] * value;
            }
        }
        exec.advance(1)?;
        Ok(sums)
    };
    let chunks = refined.axis_chunks_iter_mut(Axis(0), chunk_length).enumerate();
    exec.expect_at_least(chunks.len());
    exec.fold(
        chunks,
        || vec![0.0; points.ncols()],
        embed_chunk,
        |sums| {
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        },
    )?;

    let [before, after, weighted_squares] = totals;
    if after < before {
        *points = refined;
    }
    Ok(Refinement {
        stress: normalize_stress(after.min(before), weighted_squares),
        terms: QueryTerms::Global(Pivots { sample, distances: distances.into() }),
    })
}

/// The better of two local minima: one from `classical_points`, and one from their refinement under
/// uniform weights. That stress has fewer local minima, which gains up to 4% on clustered data.
fn lay_out_pivots(
    terms: &mut PairTerms,
    classical_points: Array2<f64>,
    exec: &Exec,
) -> Result<Array2<f64>> {
    let mut uniform_points = classical_points.clone();
    terms.distance_floor = UNIFORM_FLOOR;
    Stress::new(terms, exec)?.minimize(&mut uniform_points, UNIFORM_ITERATIONS, exec)?;

    terms.distance_floor = MIN_DISTANCE_FLOOR;
    let stress = Stress::new(terms, exec)?;
    let minimize = |mut points| -> Result<_> {
        stress.add_jitter(&mut points);
        Ok((stress.minimize(&mut points, MAX_ITERATIONS, exec)?, points))
    };
    let (direct, continued) = (minimize(classical_points)?, minimize(uniform_points)?);
    Ok(if continued.0 < direct.0 { continued.1 } else { direct.1 })
}

impl Pivots {
    /// All pairs of this number of pivots take about 3 ms per iteration.
    pub const MAX_COUNT: usize = 2048;

    /// See [`Refinement::embed`].
    pub(super) fn embed<'a>(
        &self,
        edges: &Adjacency,
        embedding: &Embedding,
        get_paths: impl FnOnce() -> Result<&'a Arc<Paths<'static>>>,
        exec: &Exec,
    ) -> Result<Array2<f64>> {
        let rebuild = || compute_distances(&self.sample, embedding, get_paths()?, exec);
        let table = cached(&self.distances, rebuild)?;
        let mut anchors = Anchors::new(embedding.component_count(), MIN_DISTANCE_FLOOR);
        for pivot in &self.sample {
            let point = embedding.coordinates.row(pivot.index);
            anchors.push(pivot.weight, point.iter().map(|value| value / embedding.unit));
        }

        let mut points = Array2::zeros((edges.len(), embedding.component_count()));
        let chunk_length = TERMS_PER_TASK.div_ceil(self.sample.len());
        let chunks = points.axis_chunks_iter_mut(Axis(0), chunk_length).enumerate();
        exec.for_each(chunks, Vec::new, |distances: &mut Vec<f32>, (chunk, mut points)| {
            for (point, edges) in points.outer_iter_mut().zip(edges.iter_from(chunk * chunk_length))
            {
                // A shortest path to a pivot starts with one of the query's edges.
                distances.clear();
                distances.resize(table.ncols(), f32::INFINITY);
                for edge in edges {
                    let length = (edge.distance / embedding.unit) as f32;
                    let remainders = get_row(table, edge.index as usize);
                    for (distance, remainder) in distances.iter_mut().zip(remainders) {
                        *distance = distance.min(length + remainder);
                    }
                }
                let point = point.into_slice().unwrap_or_default();
                anchors.move_to_nearest(point, distances);
                if !anchors.minimize(point, distances).0.is_finite() {
                    point.fill(f64::NAN);
                }
            }
            Ok(())
        })?;
        Ok(points)
    }
}

/// The geodesics from the pivots: a row per vertex, and a column per pivot, padded to whole
/// vectors.
fn compute_distances(
    pivots: &[WeightedIndex],
    embedding: &Embedding,
    paths: &Arc<Paths<'static>>,
    exec: &Exec,
) -> Result<Array2<f32>> {
    let shape = (embedding.coordinates.nrows(), pivots.len().next_multiple_of(GROUP_SIZE));
    let describe = || format!("the geodesics from {} rows to {} pivots", shape.0, pivots.len());
    let bytes = size_of::<f32>() as f64 * shape.0 as f64 * shape.1 as f64;
    crate::memory::check_memory(bytes, describe, "refine fewer rows, and transform the others")?;

    let sources = pivots.iter().map(|pivot| paths.position(Vertex::new(pivot.index))).collect();
    let blocks = Blocks::new(Arc::clone(paths), Some(sources), embedding.unit, embedding.precision);
    let mut distances = Array2::zeros(shape);
    let columns = distances.axis_chunks_iter_mut(Axis(1), blocks.block_width()).enumerate();
    let exec = &exec.with_scratch(paths.workspace_bytes() as f64);
    exec.for_each(columns, Scratch::default, |scratch, (index, mut columns)| {
        let block = blocks.get_block(index, scratch, exec)?;
        for (position, vertex) in paths.order().iter().enumerate() {
            let row = columns.row_mut(vertex.index()).into_slice().unwrap_or_default();
            for (group, row) in row.as_chunks_mut().0.iter_mut().enumerate() {
                *row = block.get(group, position).map(|distance| (distance / blocks.unit) as f32);
            }
        }
        Ok(())
    })?;
    Ok(distances)
}

/// Merges the pivots that are at geodesic distance 0, whose weight 1 / d^2 would be infinite.
/// Returns whether there were any.
fn merge_coincident_pivots(pivots: &mut Vec<WeightedIndex>, distances: &Array2<f32>) -> bool {
    let pivot_count = pivots.len();
    for pivot in (0..pivot_count).rev() {
        let earlier = &get_row(distances, pivots[pivot].index)[..pivot];
        if let Some(first) = earlier.iter().position(|&distance| distance == 0.0) {
            pivots[first].weight += pivots.remove(pivot).weight;
        }
    }
    pivots.len() < pivot_count
}
