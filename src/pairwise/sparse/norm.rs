//! Lower bounds on a p-norm's reduced distance for sparse rows.
//!
//! With t(x) = |x|^p, a shared column's correction is t(a - b) - t(a) - t(b). An *outlier* column,
//! which holds a value far above the rest, would cancel all the digits of the other columns. So
//! outlier columns have row sums of their own, from which a shared one subtracts t(a) + t(b), while
//! its t(a - b) is added to the main sum.

use std::f64::consts::SQRT_2;

use rustc_hash::FxHashSet;

use super::{InvertedIndex, SparseKernel, collect_column_stats};
use crate::error::Result;
use crate::metric::{Norm, floor_power_of_two};
use crate::pairwise::with_constant_norm;
use crate::rows::{Row, Rows};
use crate::simd::vectorized;

/// The ratio to a typical term above which a column is an outlier. Sums keep about 13 digits, so
/// the other columns leave 5 to separate the neighbors.
const OUTLIER_RATIO: f64 = 1e8;
/// The outlier ratio for the maximum norm, where a shared peak hides all smaller values.
const OUTLIER_RATIO_FOR_MAX_NORM: f64 = 1e3;
/// The stored values from which the typical magnitude is estimated.
const SAMPLE_SIZE: usize = 255;
/// A prime, so that the sample does not stay in one column of rows of equal length.
const SAMPLE_STRIDE: usize = 1_000_003;
/// Scaled values are clamped to this magnitude, which never increases a difference.
const MAX_VALUE: f64 = 1e300;
/// A query with a larger sum gets NaN estimates.
const MAX_QUERY_SUM: f64 = 1e250;
/// The sums of indexed rows are clamped to this, so that no estimate overflows.
const MAX_ROW_SUM: f64 = 1e280;
/// Covers the terms that underflow.
const UNDERFLOW: f64 = 1e-300;

pub(crate) struct SparseNorm {
    norm: Norm,
    /// Holds scaled values.
    index: InvertedIndex,
    outlier_columns: FxHashSet<usize>,
    /// Each row's sum over the ordinary columns.
    row_sums: Vec<f64>,
    /// Each row's sum over the outlier columns. Empty if there are none.
    outlier_sums: Vec<f64>,
    /// Takes a typical value to about 1.
    scale: f64,
    /// The relative rounding error of one row's sum.
    row_error: f64,
    has_unit_rows: bool,
}

impl SparseNorm {
    /// If `has_unit_rows`, all rows have Euclidean length 1, and those with no column in common are
    /// at a distance of exactly sqrt(2), so that they tie.
    pub fn new(norm: Norm, rows: &Rows<'_>, vertices: &[u32], has_unit_rows: bool) -> Result<Self> {
        let scale = floor_power_of_two(estimate_typical_magnitude(rows)).recip();
        let stats = collect_column_stats(rows, if has_unit_rows { &[] } else { vertices })?;
        let index = InvertedIndex::new(rows, vertices, &stats, &|value| scale_value(value, scale));
        let ratio = if norm == Norm::LInf { OUTLIER_RATIO_FOR_MAX_NORM } else { OUTLIER_RATIO };
        let outliers = stats.iter().filter(|&(&column, stats)| {
            norm.term(stats.peak * scale) > ratio && !index.is_common(column)
        });
        let outlier_columns = outliers.map(|(&column, _)| column).collect();
        // A power multiplies a relative error by p, and t(a - b) <= 2^p (t(a) + t(b)). A maximum is
        // exact, so the many pairs that tie at one row's peak need no exact distance.
        let exponent = get_exponent(norm);
        let term_error = if norm == Norm::LInf {
            0.0
        } else {
            4.0 * (exponent + exponent.exp2()) * f64::EPSILON
        };
        let row_error = (term_error * (index.max_stored_count + 8) as f64).min(1.0);
        let (row_sums, outlier_sums) = (Vec::new(), Vec::new());
        let mut kernel = Self {
            norm,
            index,
            outlier_columns,
            row_sums,
            outlier_sums,
            scale,
            row_error,
            has_unit_rows,
        };
        let mut buffer = Vec::new();
        for &vertex in vertices {
            let [sum, outlier_sum, _] =
                kernel.sum_against_zero(rows.read(vertex as usize, &mut buffer));
            kernel.row_sums.push(sum.min(MAX_ROW_SUM));
            if !kernel.outlier_columns.is_empty() {
                kernel.outlier_sums.push(outlier_sum.min(MAX_ROW_SUM));
            }
        }
        Ok(kernel)
    }

    /// The sums of a row over its ordinary, outlier and common columns.
    fn sum_against_zero(&self, row: Row<'_>) -> [f64; 3] {
        if self.has_unit_rows {
            return [self.scale * self.scale, 0.0, 0.0];
        }
        let mut sums = [0.0; 3];
        for (column, value) in row.entries() {
            let is_outlier = self.outlier_columns.contains(&column);
            let sum =
                &mut sums[if self.index.is_common(column) { 2 } else { usize::from(is_outlier) }];
            *sum = self.norm.combine(*sum, self.norm.term(scale_value(value, self.scale)));
        }
        sums
    }

    /// `norm` is `self.norm`, as a compile-time constant.
    #[inline(always)]
    fn fill_with(
        &self,
        norm: Norm,
        query: Row<'_>,
        query_sums: [f64; 3],
        out: &mut [f64],
        outlier_out: &mut [f64],
    ) {
        let factor = 1.0 - self.rounding_error(query.values.len());
        for (out, query_sum, row_sums) in [
            (&mut *out, query_sums[0], &self.row_sums),
            (&mut *outlier_out, query_sums[1], &self.outlier_sums),
        ] {
            out.iter_mut()
                .zip(row_sums)
                .for_each(|(out, &sum)| *out = norm.combine(query_sum, sum) * factor);
        }
        let entries = query.entries().filter(|entry| entry.1 != 0.0);
        let entries = entries.map(|(column, value)| (column, scale_value(value, self.scale)));
        for (column, a) in entries.clone().filter(|entry| !self.outlier_columns.contains(&entry.0))
        {
            for (row, b) in self.index.postings.column(column).iter() {
                out[row] = match norm {
                    Norm::L2 => out[row] - 2.0 * a * b,
                    Norm::LInf => remove_column(norm, out[row], a, b),
                    Norm::L1 | Norm::Lp(_) => {
                        remove_column(norm, out[row], a, b) + norm.term(a - b)
                    }
                };
            }
        }
        for (column, a) in entries.filter(|entry| self.outlier_columns.contains(&entry.0)) {
            for (row, b) in self.index.postings.column(column).iter() {
                outlier_out[row] = remove_column(norm, outlier_out[row], a, b);
                out[row] = norm.combine(out[row], norm.term(a - b));
            }
        }
        for (out, &sum) in out.iter_mut().zip(&*outlier_out) {
            *out = norm.combine(*out, if sum > 0.0 { sum } else { 0.0 });
        }
        for (&column, values) in self.index.common_columns.iter().zip(&self.index.common_values) {
            let a = scale_value(query.get(column), self.scale);
            out.iter_mut()
                .zip(values)
                .for_each(|(out, b)| *out = norm.combine(*out, norm.term(a - b)));
        }
    }
}

impl SparseKernel for SparseNorm {
    fn fill(&self, query: Row<'_>, out: &mut [f64], scratch: &mut Vec<f64>) {
        let sums = self.sum_against_zero(query);
        if sums.iter().any(|&sum| sum > MAX_QUERY_SUM)
            || self.rounding_error(query.values.len()) > 0.5
        {
            return out.fill(f64::NAN);
        }
        scratch.resize(self.outlier_sums.len(), 0.0);
        vectorized!(_ => with_constant_norm!(self.norm, norm => self.fill_with(norm, query, sums, out, scratch)));
    }

    /// Unit rows share one value, so that all their disjoint pairs have the same estimate.
    fn rounding_error(&self, stored_count: usize) -> f64 {
        self.row_error * if self.has_unit_rows { 2.0 } else { 1.0 + stored_count as f64 / 8.0 }
    }

    fn max_estimate(&self, stored_count: usize, distance: f64) -> f64 {
        self.norm.term(distance * self.scale) * (1.0 + self.rounding_error(stored_count))
            + UNDERFLOW
    }

    /// An estimate is within twice the rounding error of the two row sums plus the reduced
    /// distance. By the triangle inequality, the candidate's sum is at most 2^p times the other
    /// two. Requires any norm but the maximum.
    fn min_estimate(&self, query: Row<'_>, distance: f64) -> f64 {
        let [sum, outlier_sum, _] = self.sum_against_zero(query);
        let error =
            2.0 * self.rounding_error(query.values.len()) * (2.0 + get_exponent(self.norm).exp2());
        let reduced_distance = self.norm.term(distance * self.scale).min(MAX_QUERY_SUM);
        reduced_distance * (1.0 - error).max(0.0) - error * (sum + outlier_sum) - UNDERFLOW
    }

    fn resolve_distance(&self, estimate: f64, compute: &mut dyn FnMut() -> f64) -> f64 {
        if !self.has_unit_rows {
            return compute();
        }
        let disjoint_estimate = 2.0 * self.scale * self.scale * (1.0 - self.rounding_error(0));
        let distance = if estimate == disjoint_estimate { SQRT_2 } else { compute() };
        if (distance - SQRT_2).abs() <= self.row_error / 8.0 { SQRT_2 } else { distance }
    }
}

/// The power in the error bounds. 2 is an upper bound for the norms that are not general.
fn get_exponent(norm: Norm) -> f64 {
    if let Norm::Lp(p) = norm { p } else { 2.0 }
}

#[inline(always)]
fn scale_value(value: f64, scale: f64) -> f64 {
    (value * scale).clamp(-MAX_VALUE, MAX_VALUE)
}

/// The lower quartile of the stored magnitudes, which stays small even if most values are offsets.
fn estimate_typical_magnitude(rows: &Rows<'_>) -> f64 {
    let stored = rows.stored();
    let offsets =
        (0..SAMPLE_SIZE.min(stored.len())).map(|step| step * SAMPLE_STRIDE % stored.len());
    let mut magnitudes: Vec<_> =
        offsets.map(|offset| stored.get(offset).abs()).filter(|&x| x > 0.0).collect();
    magnitudes.sort_unstable_by(f64::total_cmp);
    magnitudes.get(magnitudes.len() / 4).copied().unwrap_or(1.0)
}

/// Removes a shared column with the values `a` and `b` from the combined row sums. Under the
/// maximum norm, `sum` remains a lower bound unless it may be the value in that column.
#[inline(always)]
fn remove_column(norm: Norm, sum: f64, a: f64, b: f64) -> f64 {
    match norm {
        Norm::LInf if a.abs().max(b.abs()) >= sum => 0.0,
        Norm::LInf => sum,
        Norm::L1 | Norm::L2 | Norm::Lp(_) => sum - (norm.term(a) + norm.term(b)),
    }
}
