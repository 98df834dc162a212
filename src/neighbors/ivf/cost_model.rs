//! The estimated cost of an IVF search, from a sample. Costs are in CPU cycles, measured with AVX2.

use ndarray::Array2;

use super::pca_codes::{Ball, MAX_COORDINATES, row_slices, squared_length};
use super::residual_codes::MAX_RESIDUAL_COLUMNS;
use super::scalar_quantizer::ScalarQuantizer;
use crate::error::Result;
use crate::linalg::product;
use crate::metric::Norm;
use crate::pairwise::sample::{quantile, stratified_sample};
use crate::parallel::Exec;
use crate::rows::Rows;

/// The sample has `1 / SAMPLE_RATIO` of the vertices, so that a query's nearest neighbor in it is
/// about as far as its k-th neighbor among all vertices.
pub(super) const SAMPLE_RATIO: usize = 16;
const MAX_SAMPLE_SIZE: usize = 1 << 14;
/// The number of queries that the cost model evaluates.
const SAMPLE_QUERY_COUNT: usize = 48;
/// Rows per projection onto the axes.
pub(super) const BATCH_SIZE: usize = 256;
/// A query scans roughly the codes within `SCANNED_RADIUS_FACTOR` times its threshold.
const SCANNED_RADIUS_FACTOR: f64 = 1.8;

/// With smaller lists, too few queries would probe each list together.
const MIN_LIST_SIZE: usize = 128;

/// The cost of comparing two PCA codes.
pub(super) fn code_cost(code_length: usize) -> f64 {
    0.25 + code_length as f64 / 28.0
}

/// The cost of comparing two scalar-quantized rows.
pub(super) fn quantized_cost(column_count: usize) -> f64 {
    25.0 + column_count as f64 / 6.0
}

/// The cost of one exact distance.
fn exact_cost(norm: Norm, column_count: usize) -> f64 {
    let per_column = if let Norm::Lp(_) = norm { 12.0 } else { 0.5 };
    100.0 + per_column * column_count as f64
}

/// The cost per pair of a brute-force search.
pub(super) fn brute_force_cost(norm: Norm, column_count: usize) -> f64 {
    let per_column = match norm {
        Norm::L2 => 1.0 / 28.0,
        Norm::L1 | Norm::LInf => 1.0 / 8.0,
        Norm::Lp(_) => 1.5,
    };
    0.5 + per_column * column_count as f64
}

/// The largest ratio of a vector's Euclidean norm to its `norm`, by Hölder's inequality.
pub(super) fn l2_factor(norm: Norm, column_count: usize) -> f64 {
    let p = match norm {
        Norm::L1 | Norm::L2 => return 1.0,
        Norm::LInf => f64::INFINITY,
        Norm::Lp(p) => p,
    };
    (column_count as f64).powf((0.5 - p.recip()).max(0.0))
}

/// The target vertices per list. Larger lists prune less, and smaller ones need more centroid
/// comparisons.
pub(super) fn select_list_size(vertex_count: usize, column_count: usize) -> usize {
    // An 8-bit scan is cheaper per code, so it favors longer lists.
    let divisor = if column_count <= MAX_RESIDUAL_COLUMNS { 1 } else { 2 };
    (vertex_count.isqrt() / divisor).max(MIN_LIST_SIZE)
}

/// Sample queries and their distances to a sample of the vertices, from which costs are estimated.
pub(super) struct CostModel<'a> {
    norm: Norm,
    rows: &'a Rows<'a>,
    vertex_count: usize,
    pub sample: Vec<u32>,
    sample_queries: Vec<SampleQuery>,
}

struct SampleQuery {
    vertex: u32,
    /// The Euclidean distance to each sampled vertex.
    distances: Vec<f64>,
    /// The Euclidean search radius that contains its nearest sampled vertex.
    radius: f64,
}

impl<'a> CostModel<'a> {
    pub fn new(norm: Norm, rows: &'a Rows<'a>, vertices: &[u32], exec: &Exec) -> Result<Self> {
        let sample =
            stratified_sample(vertices, (vertices.len() / SAMPLE_RATIO).min(MAX_SAMPLE_SIZE), 2);
        let indices = stratified_sample(vertices, SAMPLE_QUERY_COUNT, 3);
        crate::neighbors::check_search_memory(
            16.0 * (SAMPLE_QUERY_COUNT * sample.len()) as f64,
            vertices.len(),
        )?;
        let queries: Vec<_> = indices
            .iter()
            .map(|&vertex| rows.read(vertex as usize, &mut Vec::new()).values.to_vec())
            .collect();
        let mut sample_queries: Vec<_> = indices
            .iter()
            .map(|&vertex| SampleQuery { vertex, distances: Vec::new(), radius: 0.0 })
            .collect();
        let compute_distances = |buffer: &mut Vec<f64>, batch: &[u32]| {
            let mut distances = Vec::with_capacity(batch.len() * queries.len());
            for &vertex in batch {
                let row = rows.read(vertex as usize, buffer);
                distances.extend(
                    queries.iter().map(|query| Norm::L2.distance(query.as_slice().into(), row)),
                );
            }
            Ok(distances)
        };
        exec.fold(sample.chunks(BATCH_SIZE), Vec::new, compute_distances, |distances| {
            for distances in distances.chunks(queries.len()) {
                sample_queries
                    .iter_mut()
                    .zip(distances)
                    .for_each(|(sample_query, &distance)| sample_query.distances.push(distance));
            }
        })?;

        let mut buffer = Vec::new();
        for (sample_query, query) in sample_queries.iter_mut().zip(&queries) {
            let others = sample
                .iter()
                .zip(&sample_query.distances)
                .filter(|other| *other.0 != sample_query.vertex);
            let nearest = others
                .min_by(|a, b| a.1.total_cmp(b.1))
                .map_or(sample_query.vertex, |other| *other.0);
            let distance =
                norm.distance(query.as_slice().into(), rows.read(nearest as usize, &mut buffer));
            sample_query.radius = distance * l2_factor(norm, rows.width());
        }
        Ok(Self { norm, rows, vertex_count: vertices.len(), sample, sample_queries })
    }

    /// The relative contrast: the median ratio of the median distance to the search radius.
    pub fn estimate_contrast(&self) -> f64 {
        let contrast = |sample_query: &SampleQuery| {
            quantile(&mut sample_query.distances.clone(), 0.5) / sample_query.radius
        };
        quantile(&mut self.sample_queries.iter().map(contrast).collect::<Vec<_>>(), 0.5)
    }

    /// The estimated cost per pair for each of `axis_counts`, followed by the cost without PCA.
    pub fn estimate_costs(
        &self,
        ball: &Ball,
        quantizer: &ScalarQuantizer,
        axes: &Array2<f64>,
        axis_counts: &[usize],
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let column_count = self.rows.width();
        let project = |indices: &[u32]| {
            let clipped = ball.clip(self.rows, indices);
            let projected = product(clipped.view(), axes.t());
            let projections = row_slices(&clipped).zip(row_slices(&projected));
            projections
                .map(|(row, projection)| Projected::new(row, projection, axis_counts))
                .collect::<Vec<_>>()
        };
        let queries = project(
            &self.sample_queries.iter().map(|sample_query| sample_query.vertex).collect::<Vec<_>>(),
        );
        // A sample capped by `MAX_SAMPLE_SIZE` overestimates the radius, and so the refined pairs.
        let sampling_fraction =
            (self.sample.len() * SAMPLE_RATIO) as f64 / self.vertex_count as f64;
        let refine_cost = quantized_cost(column_count) * sampling_fraction.sqrt();

        let batch_costs = |_: &mut (), (batch, indices): (usize, &[u32])| {
            let mut costs = vec![0.0; axis_counts.len() + 1];
            let others = project(indices);
            for (sample_query, query) in self.sample_queries.iter().zip(&queries) {
                let radius = sample_query.radius * ball.scale;
                for (other, &distance) in
                    others.iter().zip(&sample_query.distances[batch * BATCH_SIZE..])
                {
                    let is_reranked = distance
                        <= sample_query.radius + 2.0 * quantizer.error_bound / quantizer.scale;
                    let rerank_cost =
                        if is_reranked { exact_cost(self.norm, column_count) } else { 0.0 };
                    let cost = |code_length: usize, square: f64| {
                        let radius = radius + (code_length as f64).sqrt();
                        let is_scanned = square <= (SCANNED_RADIUS_FACTOR * radius).powi(2);
                        let is_refined = square <= radius * radius;
                        f64::from(is_scanned) * code_cost(code_length)
                            + f64::from(is_refined) * (refine_cost + rerank_cost)
                    };
                    let mut square = 0.0;
                    let mut start = 0;
                    for (option, &axis_count) in axis_counts.iter().enumerate() {
                        let columns = query.leading[start..axis_count]
                            .iter()
                            .zip(&other.leading[start..axis_count]);
                        square += columns.map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
                        start = axis_count;
                        if square > (2.0 * SCANNED_RADIUS_FACTOR * radius).powi(2) {
                            break;
                        }
                        costs[option] += cost(
                            axis_count + 1,
                            square
                                + (query.residual_norms[option] - other.residual_norms[option])
                                    .powi(2),
                        );
                    }
                    // Without PCA, list pruning is still governed by the leading axes.
                    let is_near = distance <= sample_query.radius;
                    costs[axis_counts.len()] += cost(
                        column_count,
                        if is_near {
                            0.0
                        } else {
                            square
                                .max((distance * ball.scale).powi(2).min(square + radius * radius))
                        },
                    );
                }
            }
            Ok(costs)
        };
        let mut costs = vec![0.0; axis_counts.len() + 1];
        exec.fold(
            self.sample.chunks(BATCH_SIZE).enumerate(),
            || (),
            batch_costs,
            |batch| {
                costs.iter_mut().zip(batch).for_each(|(total, cost)| *total += cost);
            },
        )?;

        // Fixed costs per query: encoding, quantization, and the comparison with every centroid.
        let code_length = axis_counts.iter().map(|axis_count| axis_count + 1).chain([column_count]);
        for (cost, code_length) in costs.iter_mut().zip(code_length) {
            let encode_cost = if code_length < column_count {
                (code_length * column_count) as f64 / 6.0
            } else {
                0.0
            };
            let centroid_cost = 3.0
                * (self.vertex_count / select_list_size(self.vertex_count, column_count)) as f64
                * code_cost(code_length);
            *cost /= (self.sample_queries.len() * self.sample.len()) as f64;
            *cost += (encode_cost + centroid_cost + 150.0 * code_cost(code_length))
                / self.vertex_count as f64;
        }
        if column_count > MAX_COORDINATES {
            costs.pop();
        }
        Ok(costs)
    }
}

/// A row projected onto the PCA axes.
struct Projected {
    leading: Vec<f64>,
    /// The residual norm for each candidate axis count.
    residual_norms: Vec<f64>,
}

impl Projected {
    fn new(row: &[f64], projection: &[f64], axis_counts: &[usize]) -> Self {
        let square = squared_length(row);
        let residual_norm = |&axis_count: &usize| {
            (square - squared_length(&projection[..axis_count])).max(0.0).sqrt()
        };
        Self {
            leading: projection.to_vec(),
            residual_norms: axis_counts.iter().map(residual_norm).collect(),
        }
    }
}
