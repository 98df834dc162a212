//! Decides between the IVF index and brute force, and selects the number of PCA axes.

use ndarray::{Array2, s};

use super::cost_model::{
    BATCH_SIZE, CostModel, SAMPLE_RATIO, brute_force_cost, code_cost, quantized_cost,
    select_list_size,
};
use super::pca_codes::{Ball, MAX_COLUMNS, PcaEncoder};
use super::scalar_quantizer::ScalarQuantizer;
use crate::error::Result;
use crate::linalg::{orthonormal_rows, product, symmetric_eigen};
use crate::metric::Norm;
use crate::pairwise::sample::stratified_sample;
use crate::parallel::Exec;
use crate::rows::Rows;

/// With fewer pairs, the cost model would take a noticeable fraction of the brute-force time.
const MIN_PAIRS: f64 = 8e6;
/// Fewer vertices would give too few lists.
const MIN_VERTICES: usize = 1024;
/// The number of rows that PCA is trained on.
const PCA_TRAINING_ROWS: std::ops::RangeInclusive<usize> = 256..=2048;
/// Candidate axis counts. Each is odd, so that with the residual norm it fills whole words.
const AXIS_COUNTS: [usize; 11] = [7, 11, 15, 19, 23, 31, 39, 47, 63, 95, 127];
/// Subspace iterations. The bounds hold for any orthonormal axes, so they need not converge.
const PCA_ITERATIONS: usize = 1;
/// The maximum number of tasks per iteration.
const MAX_PCA_TASKS: usize = 8;
/// The minimum relative contrast, median distance / neighbor distance, at which bounds prune.
const MIN_CONTRAST: f64 = 1.6;
/// Columns per PCA axis in approximate search. That retains about 70% of the variance of sentence
/// embeddings; longer codes cost more than they prune.
const COLUMNS_PER_AXIS: usize = 3;
const MAX_AXES: usize = 511;

/// The trained encoders and the list size of an index.
pub(crate) struct Plan {
    pub(super) norm: Norm,
    pub(super) encoder: PcaEncoder,
    pub(super) quantizer: ScalarQuantizer,
    pub(super) list_size: usize,
}

impl Plan {
    /// A plan with `axis_count` PCA axes, or without PCA if that is 0 or too large for the rows.
    pub(crate) fn with_axes(
        norm: Norm,
        rows: &Rows<'_>,
        vertices: &[u32],
        axis_count: usize,
        exec: &Exec,
    ) -> Result<Self> {
        let training = stratified_sample(vertices, *PCA_TRAINING_ROWS.end(), 1);
        crate::neighbors::check_search_memory(
            16.0 * (training.len() * rows.width()) as f64,
            vertices.len(),
        )?;
        let ball = Ball::train(rows, &training);
        let quantizer = ScalarQuantizer::train(&ball.center, rows, &training);
        let encoder = if (1..rows.width().min(training.len())).contains(&axis_count) {
            let axes = compute_principal_axes(&ball.clip(rows, &training), axis_count, exec)?;
            PcaEncoder::with_axes(ball, axes.view(), axis_count)
        } else {
            PcaEncoder::without_pca(ball)
        };
        Ok(Self {
            norm,
            encoder,
            quantizer,
            list_size: select_list_size(vertices.len(), rows.width()),
        })
    }

    /// A plan for the approximate search of rows that exact bounds cannot prune.
    pub(super) fn approximate(
        norm: Norm,
        rows: &Rows<'_>,
        vertices: &[u32],
        exec: &Exec,
    ) -> Result<Option<Self>> {
        let column_count = rows.width();
        let axis_count = (column_count / COLUMNS_PER_AXIS).saturating_sub(1).min(MAX_AXES) | 1;
        // With few columns, PCA saves less in the scan than it adds in refinement.
        let axis_count = if code_cost(column_count) < quantized_cost(column_count) / 10.0 {
            0
        } else {
            axis_count
        };
        (column_count <= MAX_COLUMNS)
            .then(|| Self::with_axes(norm, rows, vertices, axis_count, exec))
            .transpose()
    }

    /// The cheapest plan for dense rows, or `None` if brute force is cheaper. Assumes that every
    /// row is a query. If every row is also a vertex, brute force computes only half of the pairs.
    pub(crate) fn choose(
        norm: Norm,
        rows: &Rows<'_>,
        vertices: &[u32],
        exec: &Exec,
    ) -> Result<Option<Self>> {
        let (vertex_count, column_count) = (vertices.len(), rows.width());
        let pair_fraction = if vertex_count == rows.len() { 0.5 } else { 1.0 };
        let pair_count = pair_fraction * vertex_count as f64 * rows.len() as f64;
        if pair_count < MIN_PAIRS || vertex_count < MIN_VERTICES || column_count > MAX_COLUMNS {
            return Ok(None);
        }
        let model = CostModel::new(norm, rows, vertices, exec)?;
        if model.estimate_contrast() < MIN_CONTRAST {
            return Ok(None);
        }

        let training = stratified_sample(
            vertices,
            (vertex_count / SAMPLE_RATIO)
                .clamp(*PCA_TRAINING_ROWS.start(), *PCA_TRAINING_ROWS.end()),
            1,
        );
        let ball = Ball::train(rows, &training);
        let quantizer = ScalarQuantizer::train(&ball.center, rows, &training);
        let axis_counts: Vec<_> = AXIS_COUNTS
            .into_iter()
            .filter(|&axis_count| axis_count + 1 < column_count && axis_count < training.len() / 4)
            .collect();
        let max_axis_count = axis_counts.last().copied().unwrap_or(1);
        crate::neighbors::check_search_memory(
            8.0 * (2 * training.len() * column_count + model.sample.len() * max_axis_count) as f64,
            vertex_count,
        )?;
        let axes = compute_principal_axes(&ball.clip(rows, &training), max_axis_count, exec)?;

        let costs = model.estimate_costs(&ball, &quantizer, &axes, &axis_counts, exec)?;
        let (best, cost) = costs
            .iter()
            .copied()
            .enumerate()
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or((0, f64::INFINITY));
        let encoder = match axis_counts.get(best) {
            Some(&axis_count) => PcaEncoder::with_axes(ball, axes.view(), axis_count),
            None => PcaEncoder::without_pca(ball),
        };
        let is_faster = cost < pair_fraction * brute_force_cost(norm, column_count);
        Ok(is_faster.then(|| Self {
            norm,
            encoder,
            quantizer,
            list_size: select_list_size(vertex_count, column_count),
        }))
    }

    /// A plan with the given `axis_count` and `list_size`, regardless of its cost.
    #[cfg(test)]
    pub(crate) fn forced(
        norm: Norm,
        rows: &Rows<'_>,
        vertices: &[u32],
        axis_count: usize,
        list_size: usize,
        exec: &Exec,
    ) -> Self {
        Self { list_size, ..Self::with_axes(norm, rows, vertices, axis_count, exec).unwrap() }
    }
}

/// Approximates the `axis_count` leading principal axes by subspace iteration, as orthonormal rows.
/// Requires at least that many `centered` rows.
fn compute_principal_axes(
    centered: &Array2<f64>,
    axis_count: usize,
    exec: &Exec,
) -> Result<Array2<f64>> {
    let (vertex_count, column_count) = centered.dim();
    let multiply_by_covariance = |axes: &Array2<f64>| {
        let mut sum = Array2::zeros(axes.dim());
        let part = |_: &mut (), span: std::ops::Range<usize>| {
            let rows = centered.slice(s![span, ..]);
            Ok(product(product(axes.view(), rows.t()).view(), rows))
        };
        exec.fold(
            crate::parallel::ranges(
                vertex_count,
                vertex_count.div_ceil(MAX_PCA_TASKS).max(BATCH_SIZE / 2),
            ),
            || (),
            part,
            |part| sum += &part,
        )
        .map(|()| sum)
    };
    let mut basis;
    if 2 * axis_count >= column_count {
        basis = Array2::eye(column_count);
    } else {
        let first: Vec<_> = (0..axis_count).map(|axis| axis * vertex_count / axis_count).collect();
        basis = centered.select(ndarray::Axis(0), &first).as_standard_layout().into_owned();
        for _ in 0..PCA_ITERATIONS {
            basis = orthonormal_rows(multiply_by_covariance(&basis)?.view());
        }
    }
    let projected_covariance = product(multiply_by_covariance(&basis)?.view(), basis.t());
    let (_, rotation) = symmetric_eigen(projected_covariance.view())?;
    Ok(product(rotation.slice(s![..axis_count, ..]), basis.view()))
}
