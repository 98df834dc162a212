//! Fits the variances or the covariance of a metric to the training rows, unless the user set them.
//!
//! Sums run over the unique rows in sorted order, so results are bitwise identical for any row
//! order.

use ndarray::{Array1, Array2, Axis};

use super::{Metric, MetricParams, is_single_precision};
use crate::error::{Result, ensure};
use crate::linalg::{add_product, product, symmetric_eigen};
use crate::memory;
use crate::parallel::{Exec, ranges};
use crate::rows::Rows;

/// A direction with less than this fraction of the largest variance is rounding error, and is
/// dropped.
const MIN_RELATIVE_VARIANCE: f64 = 1e-12;
/// A negative eigenvalue of up to this fraction of the largest may be f32 rounding error.
const MAX_NEGATIVE_EIGENVALUE: f64 = 1e-6;
/// A column with `std <= F64_NOISE * |mean|` varies only by rounding error.
const F64_NOISE: f64 = 8.0 * f64::EPSILON;
/// The relative noise level of non-integer values that were rounded to f32, which then take only a
/// few adjacent values.
const F32_NOISE: f64 = 2.0 * f32::EPSILON as f64;
/// Rows that one task adds to the covariance.
const ROWS_PER_TASK: usize = 1024;

impl MetricParams {
    /// Whether `metric` needs a parameter that must be fitted to the training rows.
    pub(crate) fn needs_fitting(&self, metric: Metric) -> bool {
        let has_covariance = self.covariance.is_some() || self.inverse_covariance.is_some();
        (metric == Metric::StandardizedEuclidean && self.variances.is_none())
            || (metric == Metric::Mahalanobis && !has_covariance)
    }

    /// Returns these parameters with the variances or the inverse covariance that `metric` needs.
    /// Row `i` has the weight `multiplicities[i]`.
    pub(crate) fn fit_missing(
        &self,
        metric: Metric,
        rows: &Rows<'_>,
        multiplicities: &[f64],
        exec: &Exec,
    ) -> Result<Self> {
        let mut params = self.clone();
        if metric == Metric::StandardizedEuclidean && params.variances.is_none() {
            params.variances = Some(compute_variances(rows, multiplicities)?);
        }
        if metric == Metric::Mahalanobis && params.inverse_covariance.is_none() {
            check_covariance_memory(rows.width(), exec)?;
            let covariance = match params.covariance.take() {
                Some(covariance) => covariance,
                None => compute_covariance(rows, multiplicities, exec)?,
            };
            params.inverse_covariance = Some(pseudo_inverse(&covariance)?);
        }
        Ok(params)
    }
}

fn check_covariance_memory(column_count: usize, exec: &Exec) -> Result<()> {
    let matrix_count = 8 + 4 * exec.threads();
    memory::check_memory(
        8.0 * matrix_count as f64 * (column_count as f64).powi(2),
        || format!("the Mahalanobis distance on {column_count} columns"),
        "use fewer columns or another metric",
    )
}

/// For each column, the sum over all rows of `multiplicity * term(column, value)`.
fn sum_columns(
    rows: &Rows<'_>,
    multiplicities: &[f64],
    term: impl Fn(usize, f64) -> f64,
) -> Vec<f64> {
    let row_count: f64 = multiplicities.iter().sum();
    let mut sums = vec![0.0; rows.width()];
    let mut nonzero_counts = vec![0.0; rows.width()];
    let mut buffer = Vec::new();
    for (index, multiplicity) in multiplicities.iter().enumerate() {
        // Stored and implicit zeros are both added last, so sparse and dense sums are bitwise
        // identical.
        for (column, value) in rows.read(index, &mut buffer).entries() {
            let multiplicity = if value == 0.0 { 0.0 } else { *multiplicity };
            sums[column] += multiplicity * term(column, value);
            nonzero_counts[column] += multiplicity;
        }
    }
    for (column, sum) in sums.iter_mut().enumerate() {
        let zero_count = row_count - nonzero_counts[column];
        *sum += if zero_count > 0.0 { zero_count * term(column, 0.0) } else { 0.0 };
    }
    sums
}

/// Sums offsets from the first row, so that the mean of a constant column is exact.
fn compute_means(rows: &Rows<'_>, multiplicities: &[f64]) -> Vec<f64> {
    let row_count: f64 = multiplicities.iter().sum();
    let mut means = vec![0.0; rows.width()];
    rows.read(0, &mut Vec::new()).write_dense(&mut means);
    let shifts = sum_columns(rows, multiplicities, |column, value| value - means[column]);
    means.iter_mut().zip(shifts).for_each(|(mean, shift)| *mean += shift / row_count);
    means
}

fn degrees_of_freedom(multiplicities: &[f64]) -> f64 {
    (multiplicities.iter().sum::<f64>() - 1.0).max(1.0)
}

/// For each column, the variance up to which it varies only by rounding error.
fn compute_noise_variances(rows: &Rows<'_>, multiplicities: &[f64], means: &[f64]) -> Vec<f64> {
    let mut relative_errors = vec![F64_NOISE; means.len()];
    if is_single_precision(rows) {
        // Integers are exact, so only a column with non-integer values has been rounded.
        let fractions = sum_columns(rows, multiplicities, |_, value| value.fract().abs());
        for (error, _) in relative_errors.iter_mut().zip(fractions).filter(|pair| pair.1 > 0.0) {
            *error = F32_NOISE;
        }
    }
    means.iter().zip(relative_errors).map(|(mean, error)| (mean * error).powi(2)).collect()
}

/// The unbiased variance of each column, or 1 for a constant column. A column that varies only by
/// rounding error gets at least its squared mean, which keeps that error negligible.
fn compute_variances(rows: &Rows<'_>, multiplicities: &[f64]) -> Result<Vec<f64>> {
    let column_count = rows.width();
    let what = || format!("the variances of {column_count} columns");
    memory::check_memory(64.0 * column_count as f64, what, "use fewer columns or another metric")?;
    let means = compute_means(rows, multiplicities);
    let noise_variances = compute_noise_variances(rows, multiplicities, &means);
    let degrees = degrees_of_freedom(multiplicities);
    let mut variances =
        sum_columns(rows, multiplicities, |column, value| (value - means[column]).powi(2));
    for (column, variance) in variances.iter_mut().enumerate() {
        ensure!(variance.is_finite(), InvalidInput, "the variance of column {column} overflows");
        *variance /= degrees;
        if *variance < f64::MIN_POSITIVE {
            *variance = 1.0;
        } else if *variance <= noise_variances[column] {
            *variance = means[column].powi(2).clamp(1.0, f64::MAX);
        }
    }
    Ok(variances)
}

/// The unbiased covariance. A column that varies only by rounding error is treated as constant.
fn compute_covariance(rows: &Rows<'_>, multiplicities: &[f64], exec: &Exec) -> Result<Array2<f64>> {
    let column_count = rows.width();
    let means = compute_means(rows, multiplicities);
    let scatter = |buffer: &mut Vec<f64>, batch: std::ops::Range<usize>| {
        let mut centered = Array2::zeros((batch.len(), column_count));
        for (mut out, index) in centered.outer_iter_mut().zip(batch) {
            let out = out.as_slice_mut().unwrap_or_default();
            rows.read(index, buffer).write_dense(out);
            let weight = multiplicities[index].sqrt();
            out.iter_mut().zip(&means).for_each(|(value, mean)| *value = (*value - mean) * weight);
        }
        Ok(product(centered.t(), centered.view()))
    };
    let mut sum = Array2::zeros((column_count, column_count));
    exec.fold(ranges(rows.len(), ROWS_PER_TASK), Vec::new, scatter, |part| sum += &part)?;
    let is_finite = sum.iter().all(|value: &f64| value.is_finite());
    ensure!(is_finite, InvalidInput, "the covariance of the columns overflows");
    let mut covariance = sum / degrees_of_freedom(multiplicities);
    let noise_variances = compute_noise_variances(rows, multiplicities, &means);
    for (column, noise_variance) in noise_variances.into_iter().enumerate() {
        if covariance[[column, column]] <= noise_variance {
            covariance.row_mut(column).fill(0.0);
            covariance.column_mut(column).fill(0.0);
        }
    }
    Ok(covariance)
}

/// The decomposition `S V' diag(values) V S` of a symmetric matrix. `S = diag(scales)` equilibrates
/// it to a unit diagonal, so that columns of small magnitude keep their precision.
pub(super) struct ScaledEigen {
    pub scales: Array1<f64>,
    /// Eigenvalues, descending and nonnegative.
    pub values: Vec<f64>,
    /// Eigenvectors, one per row.
    pub vectors: Array2<f64>,
}

impl ScaledEigen {
    /// Decomposes the symmetric part of `matrix`, which determines its quadratic form.
    pub fn new(matrix: &Array2<f64>) -> Result<Self> {
        let scales = matrix.diag().mapv(|value| if value > 0.0 { value.sqrt() } else { 1.0 });
        let entry = |(i, j)| 0.5 * (matrix[[i, j]] + matrix[[j, i]]) / scales[i] / scales[j];
        let scaled = Array2::from_shape_fn(matrix.dim(), entry);
        let (mut values, vectors) = symmetric_eigen(scaled.view())?;
        let min_eigenvalue = -MAX_NEGATIVE_EIGENVALUE * values[0].max(0.0);
        ensure!(
            values.iter().all(|&value| value >= min_eigenvalue),
            InvalidParameter,
            "the covariance or its inverse must be positive semi-definite"
        );
        values.iter_mut().for_each(|value| *value = value.max(0.0));
        Ok(Self { scales, values, vectors })
    }
}

fn pseudo_inverse(covariance: &Array2<f64>) -> Result<Array2<f64>> {
    let ScaledEigen { scales, values, vectors } = ScaledEigen::new(covariance)?;
    let threshold = MIN_RELATIVE_VARIANCE * values[0];
    let inverse_root = |&value: &f64| if value > threshold { value.sqrt().recip() } else { 0.0 };
    let roots: Array1<f64> = values.iter().map(inverse_root).collect();
    let mut factor = vectors * roots.insert_axis(Axis(1)) / scales;
    // Removes the rounding error that the eigenvectors have in a constant column.
    for (mut column, &variance) in factor.columns_mut().into_iter().zip(covariance.diag()) {
        if variance == 0.0 {
            column.fill(0.0);
        }
    }
    let mut inverse = Array2::zeros(covariance.dim());
    add_product(inverse.view_mut(), 1.0, factor.t(), factor.view());
    Ok(inverse)
}
