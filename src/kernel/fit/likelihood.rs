//! The negative log marginal likelihood of a block-diagonal Gaussian process, and its derivatives.
//!
//! For n rows, C = K + alpha / weight, and the signal variance of each target y profiled out, the
//! cost is the sum over the targets of (n log(y' inv(C) y) + log det C) / 2. In place of its
//! Hessian this computes the average information matrix (Gilmour, Thompson and Cullis, 1995), which
//! is positive semidefinite and needs only the products of each derivative of C with v = inv(C) y.

use ndarray::{Array1, Array2, ArrayView1, ArrayViewMut2, Axis, concatenate, s};

use super::design::{Design, Embedding, compute_squared_distances};
use super::parameters::{LOG_ALPHA, MEAN_LOG_SCALE, MEAN_MIX, Parameters, Smoothness};
use crate::error::Result;
use crate::kernel::{Builtin, math};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::product;
use crate::parallel::Exec;
use crate::rows::Rows;
use crate::simd::tiles::LANES;
use crate::simd::*;

/// Below this scaled distance, the derivative of the Matérn 1/2 kernel, which has a pole, is 0.
const MIN_DISTANCE: f64 = 1e-7;

/// With fewer rows in all, starting a thread takes longer than an evaluation.
const MIN_PARALLEL_ROWS: usize = 64;

pub(super) struct Likelihood<'a> {
    design: &'a Design,
    blocks: Vec<RowBlock>,
    row_count: usize,
}

struct RowBlock {
    rows: Vec<usize>,
    targets: Array2<f64>,
    noise_factors: Array1<f64>,
    shared_distances: Option<Array2<f64>>,
}

pub(super) struct Evaluation {
    pub cost: f64,
    pub gradient: Array1<f64>,
    pub information: Array2<f64>,
}

/// A block's covariance matrix C, factored.
struct Factored {
    embedding: Embedding,
    /// The derivative of each kernel value by the squared distance.
    slopes: Array2<f64>,
    cholesky: Cholesky,
    /// v for each target.
    solutions: Array2<f64>,
    /// y' v for each target.
    quadratic_forms: Array1<f64>,
}

/// A block's terms of the derivatives. U has the column dC v for each parameter.
struct BlockTerms {
    log_determinant: f64,
    quadratic_forms: Array1<f64>,
    /// trace(inv(C) dC) for each parameter.
    traces: Array1<f64>,
    /// U' v and U' inv(C) U for each target.
    projections: Vec<(Array1<f64>, Array2<f64>)>,
}

impl<'a> Likelihood<'a> {
    pub fn new(design: &'a Design, blocks: &[Vec<usize>]) -> Self {
        let prepare = |rows: &Vec<usize>| RowBlock {
            rows: rows.clone(),
            targets: design.targets.select(Axis(0), rows),
            noise_factors: design.noise_factors.select(Axis(0), rows),
            shared_distances: design.compute_shared_distances(rows),
        };
        let row_count = blocks.iter().map(Vec::len).sum();
        Self { design, blocks: blocks.iter().map(prepare).collect(), row_count }
    }

    /// The cost of each of `candidates`, which is infinite if C is not positive definite.
    pub fn compute_costs(&self, candidates: &[Parameters], exec: &Exec) -> Result<Vec<f64>> {
        let compute = |(): &mut (), parameters: &Parameters| {
            let mut log_determinant = 0.0;
            let mut quadratic_forms = Array1::zeros(self.design.targets.ncols());
            for block in &self.blocks {
                let Some(factored) = block.factor(self.design, parameters) else {
                    return Ok(f64::INFINITY);
                };
                log_determinant += factored.cholesky.log_determinant();
                quadratic_forms += &factored.quadratic_forms;
            }
            Ok(self.combine(log_determinant, &quadratic_forms))
        };
        let threads = if self.row_count < MIN_PARALLEL_ROWS { 1 } else { exec.threads() };
        exec.with_threads(threads).map(candidates, || (), compute)
    }

    /// Each row's weighted squared leave-one-out error within its block, summed over the targets.
    /// It is infinite if C is not positive definite.
    pub fn cross_validate(&self, parameters: &Parameters, exec: &Exec) -> Result<Array1<f64>> {
        let compute = |(): &mut (), block: &RowBlock| {
            let Some(factored) = block.factor(self.design, parameters) else {
                return Ok(Array1::from_elem(block.rows.len(), f64::INFINITY));
            };
            let squares = factored.solutions.pow2().sum_axis(Axis(1));
            Ok(squares / factored.cholesky.inverse().diag().pow2() / &block.noise_factors)
        };
        Ok(exec.map(&self.blocks, || (), compute)?.into_iter().flatten().collect())
    }

    /// The cost and its derivatives, or `None` if they are not finite.
    pub fn evaluate(&self, parameters: &Parameters, exec: &Exec) -> Result<Option<Evaluation>> {
        let differentiate = |(): &mut (), block: &RowBlock| {
            let factored = block.factor(self.design, parameters);
            Ok(factored.map(|factored| block.differentiate(&factored, parameters)))
        };
        let blocks = exec.map(&self.blocks, || (), differentiate)?;
        let Some(blocks) = blocks.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let total = blocks.into_iter().reduce(BlockTerms::add).expect("at least one block");

        let parameter_count = parameters.values.len();
        let mut gradient = total.traces * (0.5 * total.projections.len() as f64);
        let mut information = Array2::zeros((parameter_count, parameter_count));
        for ((projection, gram), &form) in total.projections.iter().zip(&total.quadratic_forms) {
            let factor = 0.5 * self.row_count as f64 / form;
            gradient.scaled_add(-factor, projection);
            information.scaled_add(factor, gram);
            // The Schur complement that profiles out the signal variance.
            for (mut row, &entry) in information.outer_iter_mut().zip(projection) {
                row.scaled_add(-factor * entry / form, projection);
            }
        }
        let cost = self.combine(total.log_determinant, &total.quadratic_forms);
        let is_finite = (cost + gradient.sum() + information.sum()).is_finite();
        Ok(is_finite.then_some(Evaluation { cost, gradient, information }))
    }

    fn combine(&self, log_determinant: f64, quadratic_forms: &Array1<f64>) -> f64 {
        let cost = |form: &f64| self.row_count as f64 * form.ln() + log_determinant;
        let total = 0.5 * quadratic_forms.iter().map(cost).sum::<f64>();
        if total.is_finite() { total } else { f64::INFINITY }
    }
}

impl BlockTerms {
    fn add(mut self, other: Self) -> Self {
        self.log_determinant += other.log_determinant;
        self.quadratic_forms += &other.quadratic_forms;
        self.traces += &other.traces;
        for (total, term) in self.projections.iter_mut().zip(other.projections) {
            total.0 += &term.0;
            total.1 += &term.1;
        }
        self
    }
}

impl RowBlock {
    fn factor(&self, design: &Design, parameters: &Parameters) -> Option<Factored> {
        let embedding = design.embed(&self.rows, parameters);
        let (row_count, column_count) = embedding.points.dim();
        let points = Rows::dense(row_count, column_count, embedding.points.as_slice()?);
        let mut covariance = match column_count {
            0 => Array2::zeros((row_count, row_count)),
            _ => compute_squared_distances(&Builtin::rbf(1.0), &points),
        };
        if let Some(distances) = &self.shared_distances {
            covariance.scaled_add(parameters.scale(column_count), distances);
        }
        let slopes = apply_kernel(parameters.smoothness, covariance.as_slice_mut()?);
        let mut slopes = Array2::from_shape_vec(covariance.dim(), slopes).ok()?;
        slopes.diag_mut().fill(0.0);
        covariance.diag_mut().scaled_add(parameters.alpha(), &self.noise_factors);
        let cholesky = Cholesky::new(covariance.t(), 0.0)?;
        let solutions = cholesky.solve(self.targets.view());
        let quadratic_forms = (&solutions * &self.targets).sum_axis(Axis(0));
        Some(Factored { embedding, slopes, cholesky, solutions, quadratic_forms })
    }

    /// A parameter that moves a coordinate z at the rate w has dC = 2 G Δz Δw elementwise, for
    /// slopes G. Expanding the differences turns each sum over pairs into matrix products.
    fn differentiate(&self, factored: &Factored, parameters: &Parameters) -> BlockTerms {
        let Factored { embedding, slopes, cholesky, solutions, quadratic_forms } = factored;
        let Embedding { points, mix_derivatives: rates } = embedding;
        let (row_count, column_count) = points.dim();
        let warp_count = rates.ncols();
        let scales = parameters.scale_deviations();
        let individual = scales.start..scales.start + column_count;
        let mixes = parameters.mix_deviations();
        let noise_rates = &self.noise_factors * parameters.values[LOG_ALPHA].exp();
        let inverse = cholesky.inverse();
        let warped = points.slice(s![.., ..warp_count]);
        let (squares, cross_terms) = (points * points, &warped * rates);
        let shared_derivative = (self.shared_distances.as_ref())
            .map(|distances| distances * slopes * parameters.scale(column_count));

        let weighted = &inverse * slopes;
        let row_sums = weighted.sum_axis(Axis(0));
        let laplacian =
            points * &row_sums.insert_axis(Axis(1)) - product(weighted.view(), points.view());
        let mut traces = Array2::zeros((1, parameters.values.len()));
        traces[(0, LOG_ALPHA)] = inverse.diag().dot(&noise_rates);
        let scale_traces = 2.0 * (&laplacian * points).sum_axis(Axis(0));
        traces.slice_mut(s![0, individual.clone()]).assign(&scale_traces);
        let mix_traces = 4.0 * (&laplacian.slice(s![.., ..warp_count]) * rates).sum_axis(Axis(0));
        traces.slice_mut(s![0, mixes.clone()]).assign(&mix_traces);
        if let Some(derivative) = &shared_derivative {
            traces[(0, individual.end)] = (derivative * &inverse).sum();
        }
        fill_means(traces.view_mut(), parameters);

        let ones = Array2::ones((row_count, 1));
        let factors = [&ones, points, &squares, rates, &cross_terms].map(|factor| factor.view());
        let factors = concatenate(Axis(1), &factors).expect("equal row counts");
        let project = |solution: ArrayView1<'_, f64>| {
            let scaled = &factors * &solution.insert_axis(Axis(1));
            let sums = product(slopes.view(), scaled.view());
            let (of_ones, sums) = sums.view().split_at(Axis(1), 1);
            let (of_points, sums) = sums.split_at(Axis(1), column_count);
            let (of_squares, sums) = sums.split_at(Axis(1), column_count);
            let (of_rates, of_cross_terms) = sums.split_at(Axis(1), warp_count);
            let of_warped = of_points.slice(s![.., ..warp_count]);

            let mut products = Array2::zeros((row_count, parameters.values.len()));
            products.column_mut(LOG_ALPHA).assign(&(&noise_rates * &solution));
            let by_scale = &squares * &of_ones - 2.0 * (points * &of_points) + of_squares;
            products.slice_mut(s![.., individual.clone()]).assign(&by_scale);
            let by_mix = &cross_terms * &of_ones - &warped * &of_rates - rates * &of_warped;
            products.slice_mut(s![.., mixes.clone()]).assign(&(2.0 * (by_mix + of_cross_terms)));
            if let Some(derivative) = &shared_derivative {
                products.column_mut(individual.end).assign(&derivative.dot(&solution));
            }
            fill_means(products.view_mut(), parameters);
            let solved = product(inverse.view(), products.view());
            (products.t().dot(&solution), product(products.t(), solved.view()))
        };
        BlockTerms {
            log_determinant: cholesky.log_determinant(),
            quadratic_forms: quadratic_forms.clone(),
            traces: traces.remove_axis(Axis(0)),
            projections: solutions.columns().into_iter().map(project).collect(),
        }
    }
}

/// In each row of `derivatives`, sets the derivative with respect to each shared mean to the sum of
/// the derivatives with respect to its per-column deviations.
fn fill_means(mut derivatives: ArrayViewMut2<'_, f64>, parameters: &Parameters) {
    for mut row in derivatives.outer_iter_mut() {
        row[MEAN_LOG_SCALE] = row.slice(s![parameters.scale_deviations()]).sum();
        row[MEAN_MIX] = row.slice(s![parameters.mix_deviations()]).sum();
    }
}

/// Replaces each squared distance by its kernel value, and returns the derivatives of the values.
fn apply_kernel(smoothness: Smoothness, values: &mut [f64]) -> Vec<f64> {
    let mut slopes = vec![0.0; values.len().next_multiple_of(LANES)];
    let (chunks, remainder) = values.as_chunks_mut::<LANES>();
    let mut last = [0.0; LANES];
    last[..remainder.len()].copy_from_slice(remainder);
    let pairs = chunks.iter_mut().chain([&mut last]).zip(slopes.as_chunks_mut::<LANES>().0);
    vectorized!(simd => for (values, slopes) in pairs {
        let square = f64x8::load_array_ref(simd, values);
        let s = match smoothness {
            Smoothness::Infinite => square * 0.5,
            _ => (square * (2.0 * smoothness.nu())).sqrt(),
        };
        // The clamp keeps products of negligible values out of the slow subnormal range.
        let s = s.min(50.0);
        let decay = math::exp(simd, -s);
        let (value, slope) = match smoothness {
            Smoothness::Half => {
                (decay, s.simd_lt(MIN_DISTANCE).select(f64x8::splat(simd, 0.0), decay / s * -0.5))
            }
            Smoothness::ThreeHalves => ((s + 1.0) * decay, decay * -1.5),
            Smoothness::FiveHalves => {
                (s.mul_add(1.0 / 3.0, 1.0).mul_add(s, 1.0) * decay, (s + 1.0) * decay * (-5.0 / 6.0))
            }
            Smoothness::Infinite => (decay, decay * -0.5),
        };
        value.store_array(values);
        slope.store_array(slopes);
    });
    remainder.copy_from_slice(&last[..remainder.len()]);
    slopes.truncate(values.len());
    slopes
}
