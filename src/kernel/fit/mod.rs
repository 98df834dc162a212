//! Fitting a kernel to a regression's data by maximum marginal likelihood.
//!
//! The kernel is a Matérn or an RBF with a length scale per column (automatic relevance
//! determination). Each column may be warped toward its ranks, which suits heavy tails. The
//! likelihood is a product over blocks of a few hundred rows, so its cost does not grow with the
//! data: first random blocks, which find the relevant columns, and then blocks of nearest
//! neighbors, which reveal the smoothness and the short length scales.

mod blocks;
mod design;
mod likelihood;
mod optimizer;
mod parameters;

use std::cmp::Ordering;

use ndarray::ArrayView2;

use super::bandwidth::ColumnStats;
use super::builtin::Builtin;
use super::warp::warp_rows;
use crate::error::Result;
use crate::parallel::Exec;
use crate::rows::Rows;
use design::Design;
use likelihood::Likelihood;
use optimizer::Estimate;
use parameters::{Parameters, Smoothness};

/// Log inverse squared length scales that are tried for one column, or for all, as a second start.
/// From the default of 0, a function with dozens of periods is mistaken for noise.
const SHORT_SCALE_STARTS: [f64; 2] = [3.5, 7.0];

/// The paired t statistic of the leave-one-out errors above which the fitted kernel replaces the
/// default. A gain from one or two rows stays below it, since k equal gains give about sqrt(k).
const MIN_T_STATISTIC: f64 = 1.5;

/// Below this ratio of the squared errors no test is needed. A few rows dominate the errors of an
/// exponential target too, whose ratio is far lower; overfitting leaves it near 1.
const DECISIVE_ERROR_RATIO: f64 = 0.5;

/// The rows to fit to: `rows` of `batch`, which are validated and have positive weights.
pub(crate) struct FitData<'a, B> {
    pub batch: &'a B,
    pub rows: &'a [usize],
    pub targets: ArrayView2<'a, f64>,
    pub weights: Option<&'a [f64]>,
}

pub(crate) struct FitOptions<'a, K> {
    /// The maximum number of rows in the likelihood.
    pub max_rows: usize,
    /// The maximum number of Gauss-Newton iterations in each stage.
    pub max_iterations: usize,
    /// Whether columns may be warped toward their ranks.
    pub use_ranks: bool,
    /// A previously fitted kernel to start from, instead of trying several starts.
    pub start: Option<&'a K>,
}

impl<K> Default for FitOptions<'_, K> {
    /// The effort of a batch fit, which takes about 0.1 s.
    fn default() -> Self {
        Self { max_rows: 2560, max_iterations: 12, use_ranks: true, start: None }
    }
}

pub(crate) struct FittedKernel<K> {
    pub kernel: K,
    /// The noise variance of a row of mean weight, divided by the signal variance.
    pub alpha: f64,
    /// The effective number of kernel parameters that the data determined.
    pub parameter_count: f64,
}

/// Fits a kernel to `data`, whose rows must be sorted by [`compare_rows`].
pub(super) fn fit_kernel(
    data: &FitData<'_, Rows<'_>>,
    options: &FitOptions<'_, Builtin>,
    exec: &Exec,
) -> Result<FittedKernel<Builtin>> {
    let design = Design::new(data, options.use_ranks)?;
    let default_kernel = Builtin::rbf_per_column(design.default_gammas.clone());
    if !design.is_informative() {
        return Ok(FittedKernel { kernel: default_kernel, alpha: 1.0, parameter_count: 0.0 });
    }
    let max_iterations = options.max_iterations;
    let random_blocks = blocks::split_randomly(design.row_count(), options.max_rows);
    let mut likelihood = Likelihood::new(&design, &random_blocks);
    let start = Parameters::initial(&design, options.start);
    let mut estimate = Estimate::optimize(&likelihood, start, max_iterations, exec)?;
    if options.start.is_none() {
        estimate = try_short_scales(
            &design,
            &random_blocks[..1],
            &likelihood,
            estimate,
            max_iterations,
            exec,
        )?;
    }
    if random_blocks.len() > 1 {
        let points = design.embed_all(&estimate.parameters);
        let local_blocks = blocks::split_locally(points.view(), random_blocks, options.max_rows);
        likelihood = Likelihood::new(&design, &local_blocks);
        let start = estimate.parameters.with_weak_columns_restored();
        estimate = Estimate::optimize(&likelihood, start, max_iterations / 2, exec)?;
    }
    let Estimate { parameters, cost, parameter_count } =
        select_smoothness(&likelihood, estimate, max_iterations, exec)?;

    // On a few rows or on noise, the fitted parameters do not justify their number.
    let (default_cost, default) = optimizer::integrate_default(&design, &likelihood, exec)?;
    Ok(if cost < default_cost && has_lower_error(&likelihood, &parameters, &default, exec)? {
        let kernel = design.to_kernel(&parameters);
        FittedKernel { kernel, alpha: parameters.alpha(), parameter_count }
    } else {
        FittedKernel { kernel: default_kernel, alpha: default.alpha(), parameter_count: 0.0 }
    })
}

/// Whether the leave-one-out errors of `fitted` are significantly below those of `default`.
///
/// With a heavy-tailed target, a kernel can gain likelihood just by isolating a few extreme rows.
fn has_lower_error(
    likelihood: &Likelihood,
    fitted: &Parameters,
    default: &Parameters,
    exec: &Exec,
) -> Result<bool> {
    let fitted_errors = likelihood.cross_validate(fitted, exec)?;
    let default_errors = likelihood.cross_validate(default, exec)?;
    let gains = &default_errors - &fitted_errors;
    let standard_error = gains.std(0.0) * (gains.len() as f64).sqrt();
    let is_decisive = fitted_errors.sum() < DECISIVE_ERROR_RATIO * default_errors.sum();
    Ok(is_decisive || gains.sum() > MIN_T_STATISTIC * standard_error)
}

/// Restarts from a short length scale, if one is more likely than `estimate` on `probe_blocks`.
fn try_short_scales(
    design: &Design,
    probe_blocks: &[Vec<usize>],
    likelihood: &Likelihood,
    estimate: Estimate,
    max_iterations: usize,
    exec: &Exec,
) -> Result<Estimate> {
    let mut starts = vec![estimate.parameters.clone()];
    for log_scale in SHORT_SCALE_STARTS {
        starts.extend(estimate.parameters.with_short_scales(log_scale));
    }
    let costs = Likelihood::new(design, probe_blocks).compute_costs(&starts, exec)?;
    let best = (0..starts.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b])).unwrap_or(0);
    if best == 0 {
        return Ok(estimate);
    }
    let restarted = Estimate::optimize(likelihood, starts.swap_remove(best), max_iterations, exec)?;
    Ok(if restarted.cost < estimate.cost { restarted } else { estimate })
}

/// Hill climbing over the smoothness, with the other parameters optimized at each step.
fn select_smoothness(
    likelihood: &Likelihood,
    mut best: Estimate,
    max_iterations: usize,
    exec: &Exec,
) -> Result<Estimate> {
    let initial = best.parameters.smoothness;
    for step in [Smoothness::rougher, Smoothness::smoother] {
        while let Some(smoothness) = step(best.parameters.smoothness) {
            let start = Parameters { smoothness, ..best.parameters.clone() };
            let candidate = Estimate::optimize(likelihood, start, max_iterations / 3, exec)?;
            if candidate.cost >= best.cost {
                break;
            }
            best = candidate;
        }
        if best.parameters.smoothness != initial {
            break;
        }
    }
    Estimate::optimize(likelihood, best.parameters, max_iterations / 2, exec)
}

/// The lexicographic order of two finite rows, which is the same for dense and sparse storage.
pub(super) fn compare_rows(batch: &Rows<'_>, left: usize, right: usize) -> Ordering {
    let (left, right) = (batch.row(left), batch.row(right));
    if !batch.is_sparse() {
        return left.values.partial_cmp(right.values).unwrap_or(Ordering::Equal);
    }
    let mut order = Ordering::Equal;
    left.zip(right, |_, a, b| order = order.then(a.partial_cmp(&b).unwrap_or(Ordering::Equal)));
    order
}

impl Builtin {
    /// Each column's fraction of the mean squared distance between `rows` under this kernel, which
    /// must have a gamma per column. The fractions are equal if all distances are 0.
    pub(crate) fn compute_importances(&self, rows: &Rows<'_>) -> Result<Option<Vec<f64>>> {
        let Some(gammas) = self.column_gammas() else { return Ok(None) };
        let warped = self.warps().map(|warps| warp_rows(warps, rows.iter()));
        let stats = ColumnStats::compute(warped.as_ref().unwrap_or(rows), None)?;
        let terms: Vec<f64> = stats.variances().zip(gammas).map(|(a, b)| a * b).collect();
        let total: f64 = terms.iter().sum();
        Ok(Some(if total.is_normal() {
            terms.iter().map(|term| term / total).collect()
        } else {
            vec![1.0 / gammas.len() as f64; gammas.len()]
        }))
    }
}
