//! Per-column bandwidths of the default kernel, from the column variances.
//!
//! A column's gamma is 1 / (d var), for d non-constant columns. That is an RBF kernel on
//! standardized columns, whose value at the mean squared distance is exp(-2).

use ndarray::Array1;

use crate::error::Result;
use crate::memory;
use crate::rows::Rows;

/// A column with a smaller nonzero fraction is *rare*, like most words in texts. Standardizing it
/// would make its few rows outliers, so it is scaled as if it had `MIN_NONZERO_FRACTION`.
const MIN_NONZERO_FRACTION: f64 = 0.1;

/// A column whose std / |mean| is below `MIN_RELATIVE_STD` varies only by rounding error.
const MIN_RELATIVE_STD: f64 = 8.0 * f64::EPSILON;

/// A variance below this would have a gamma that overflows.
const MIN_VARIANCE: f64 = 1e-300;

/// A gamma `MAX_GAMMA_RATIO` times too large makes the length scale 3 times too short. Sample
/// variances from one stationary stream rarely differ that much.
const MAX_GAMMA_RATIO: f64 = 9.0;

/// The fraction of values in each tail that may be outliers. It is below [`MIN_NONZERO_FRACTION`],
/// so a column that is not rare still varies without them.
const TAIL_FRACTION: f64 = 0.05;

/// Values more than `OUTLIER_Z_SCORE` standard deviations from the mean are excluded if they
/// multiply the variance by more than `MAX_OUTLIER_INFLATION`, as sentinels such as -9999 do.
const OUTLIER_Z_SCORE: f64 = 4.0;
const MAX_OUTLIER_INFLATION: f64 = 4.0;

/// The same for a column that is mostly zero, such as a pixel near an edge, whose few large values
/// are its signal.
const MAX_SPARSE_OUTLIER_INFLATION: f64 = 1000.0;

/// A column with such outliers has at least this kurtosis.
const MIN_OUTLIER_KURTOSIS: f64 =
    OUTLIER_Z_SCORE * OUTLIER_Z_SCORE * (1.0 - 1.0 / MAX_OUTLIER_INFLATION);

/// Each round excludes the outliers of one order of magnitude, which may mask smaller ones.
const MAX_TRIMMING_ROUNDS: usize = 4;

/// The weighted moments of each column.
pub(super) struct ColumnStats(Vec<Moments>);

#[derive(Clone, Copy, Default)]
struct Moments {
    /// The number of nonzero rows, and the fraction of the total weight in those that are included.
    nonzero_rows: usize,
    nonzero_fraction: f64,
    mean: f64,
    /// The fraction of the total weight in the values that are included.
    included_fraction: f64,
    /// The mean deviation from `mean`, which would be 0 but for rounding.
    bias: f64,
    kurtosis: f64,
    /// Zero for a constant column.
    variance: f64,
}

impl Moments {
    #[inline]
    fn add_deviation(&mut self, value: f64, fraction: f64) {
        let deviation = value - self.mean;
        self.bias += fraction * deviation;
        self.variance += fraction * deviation * deviation;
        self.kurtosis += fraction * deviation * deviation * deviation * deviation;
    }

    /// Turns the sums of `add_deviation` into the variance and the kurtosis.
    fn normalize(&mut self) {
        let total = self.included_fraction;
        let variance = self.variance / total - (self.bias / total).powi(2);
        let min_variance = (MIN_RELATIVE_STD * self.mean).powi(2).max(MIN_VARIANCE);
        (self.variance, self.kurtosis) = match variance > min_variance && variance.is_finite() {
            true => (variance, self.kurtosis / total / variance / variance),
            false => (0.0, 0.0),
        };
    }

    /// The variance that the column is scaled by.
    fn effective_variance(&self) -> f64 {
        self.variance * (MIN_NONZERO_FRACTION / self.nonzero_fraction).max(1.0)
    }
}

impl ColumnStats {
    /// The statistics of the rows with positive weight. See [`compute_for`](Self::compute_for).
    pub fn compute(batch: &Rows<'_>, weights: Option<&[f64]>) -> Result<Self> {
        let samples =
            (0..batch.len()).map(|row| (row, weights.map_or(1.0, |weights| weights[row])));
        Self::compute_for(batch, &Vec::from_iter(samples.filter(|sample| sample.1 > 0.0)))
    }

    /// The statistics of `samples`, which are row indices with positive weights, excluding outliers
    /// that dominate a column's variance. Dense and sparse rows give bitwise identical results. A
    /// non-finite column counts as constant.
    pub fn compute_for(batch: &Rows<'_>, samples: &[(usize, f64)]) -> Result<Self> {
        let bytes = (2 * size_of::<Moments>() + size_of::<f64>()) as f64 * batch.width() as f64;
        let operation = || format!("a bandwidth for each of {} columns", batch.width());
        memory::check_memory(bytes, operation, "pass a kernel with one gamma")?;
        let mut columns = accumulate(batch, samples, |_, _| true);
        for _ in 0..MAX_TRIMMING_ROUNDS {
            if !columns.iter().any(|moments| moments.kurtosis > MIN_OUTLIER_KURTOSIS) {
                break;
            }
            let is_inlier = |column: usize, value: f64| {
                let Moments { mean, variance, .. } = columns[column];
                (value - mean).powi(2) <= OUTLIER_Z_SCORE.powi(2) * variance
            };
            let trimmed_columns = accumulate(batch, samples, is_inlier);
            for (moments, trimmed) in columns.iter_mut().zip(trimmed_columns) {
                let is_sparse = moments.nonzero_fraction < 0.5;
                let max_inflation =
                    if is_sparse { MAX_SPARSE_OUTLIER_INFLATION } else { MAX_OUTLIER_INFLATION };
                if trimmed.variance > 0.0 && max_inflation * trimmed.variance < moments.variance {
                    *moments = trimmed;
                } else {
                    moments.kurtosis = 0.0;
                }
            }
        }
        Ok(Self(columns))
    }

    pub fn variances(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|moments| moments.variance)
    }

    /// The standard deviation that `column` is scaled by.
    pub fn scale(&self, column: usize) -> f64 {
        self.0[column].effective_variance().sqrt()
    }

    /// A gamma for each column, and 0 for a constant one.
    pub fn gammas(&self) -> Vec<f64> {
        let varying = self.0.iter().filter(|moments| moments.variance > 0.0);
        let dimension: f64 =
            varying.map(|moments| moments.variance / moments.effective_variance()).sum();
        let gamma = |moments: &Moments| {
            if moments.variance > 0.0 {
                1.0 / (dimension * moments.effective_variance())
            } else {
                0.0
            }
        };
        self.0.iter().map(gamma).collect()
    }
}

/// The moments of the values for which `is_included(column, value)`, in two passes.
fn accumulate(
    batch: &Rows<'_>,
    samples: &[(usize, f64)],
    is_included: impl Fn(usize, f64) -> bool,
) -> Vec<Moments> {
    let total_weight: f64 = samples.iter().map(|sample| sample.1).sum();
    let nonzero = |row: usize| batch.row(row).entries().filter(|&(_, value)| value != 0.0);
    let mut columns = vec![Moments { included_fraction: 1.0, ..Moments::default() }; batch.width()];
    for &(row, weight) in samples {
        let fraction = weight / total_weight;
        for (column, value) in nonzero(row) {
            let moments = &mut columns[column];
            moments.nonzero_rows += 1;
            if is_included(column, value) {
                moments.nonzero_fraction += fraction;
                moments.mean += fraction * value;
            } else {
                moments.included_fraction -= fraction;
            }
        }
    }
    for (column, moments) in columns.iter_mut().enumerate() {
        if moments.nonzero_rows == samples.len() || !is_included(column, 0.0) {
            moments.included_fraction = moments.nonzero_fraction;
        }
        moments.mean /= moments.included_fraction;
        moments.add_deviation(0.0, moments.included_fraction - moments.nonzero_fraction);
    }
    for &(row, weight) in samples {
        let fraction = weight / total_weight;
        for (column, value) in nonzero(row).filter(|&(column, value)| is_included(column, value)) {
            columns[column].add_deviation(value, fraction);
        }
    }
    columns.iter_mut().for_each(Moments::normalize);
    columns
}

/// Whether the `previous` gammas ignore a column that is not rare, or are far too large for its
/// winsorized variance in `batch`.
pub(super) fn are_too_narrow(batch: &Rows<'_>, previous: &[f64]) -> Result<bool> {
    let stats = ColumnStats::compute(batch, None)?;
    let mut columns = stats.0.iter().zip(stats.gammas()).zip(previous).enumerate();
    Ok(columns.any(|(column, ((moments, gamma), &previous))| {
        let is_too_narrow_for = |variance: f64| {
            let required = gamma * (moments.variance / variance);
            variance > 0.0 && (previous == 0.0 || previous > MAX_GAMMA_RATIO * required)
        };
        moments.nonzero_fraction >= MIN_NONZERO_FRACTION
            && is_too_narrow_for(moments.variance)
            && is_too_narrow_for(winsorized_variance(batch, column))
    }))
}

/// The variance of `column` after clipping `TAIL_FRACTION` of the values in each tail.
fn winsorized_variance(batch: &Rows<'_>, column: usize) -> f64 {
    let mut values: Vec<f64> = batch.iter().map(|row| row.get(column)).collect();
    values.sort_unstable_by(f64::total_cmp);
    let tail = (TAIL_FRACTION * values.len() as f64) as usize;
    let (lower, upper) = (values[tail], values[values.len() - 1 - tail]);
    Array1::from_iter(values.iter().map(|value| value.max(lower).min(upper) - lower)).var(0.0)
}
