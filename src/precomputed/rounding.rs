//! Distinguishes negative rounding errors from invalid distances.

use crate::error::{Error, Result};
use crate::rows::Row;

/// Bound on the relative rounding error of a long sum in `f32`.
pub(crate) const SINGLE_ROUNDING: f64 = 1e-6;
/// Bound on the absolute rounding error of `1 - cos` in `f32`, over thousands of columns.
const F32_COSINE_ERROR: f64 = 1e-5;
/// Bound on the absolute rounding error of `1 - cos` in `f64`.
const F64_COSINE_ERROR: f64 = 1e-14;
/// Cap on a rounding error, both absolute and as a fraction of the largest distance. The absolute
/// cap rejects a sentinel such as -1 next to huge distances.
const MAX_ROUNDING: f64 = 0.01;

/// Whether the negative `value` is a rounded zero, among distances of up to `max_distance`.
pub(super) fn is_rounding(value: f64, max_distance: f64) -> bool {
    let magnitude = -value;
    let is_relative = magnitude <= (SINGLE_ROUNDING * max_distance).min(MAX_ROUNDING);
    let is_absolute = magnitude <= F32_COSINE_ERROR
        && (is_f32_ulp_multiple(magnitude) || magnitude <= MAX_ROUNDING * max_distance);
    is_relative || is_absolute || magnitude <= F64_COSINE_ERROR
}

/// Whether `value` could be `1 - x` for an `f32` `x` near 1: an integer multiple of the ULP there.
pub(super) fn is_f32_ulp_multiple(value: f64) -> bool {
    (value / f64::from(f32::EPSILON / 2.0)).fract() == 0.0
}

/// Compares bit patterns: nonnegative floats sort by their bits, and negatives and NaN sort after.
fn are_all_below(values: &[f64], threshold_bits: u64) -> bool {
    values.iter().fold(true, |all, value| all & (value.to_bits() < threshold_bits))
}

pub(super) fn max_finite(values: &[f64]) -> f64 {
    values.iter().copied().filter(|value| value.is_finite()).fold(0.0, f64::max)
}

/// Sets negative rounding errors to zero. `Err` holds the index of a negative or non-finite value.
pub(crate) fn clamp_rounding(values: &mut [f64]) -> Result<(), usize> {
    if are_all_below(values, f64::INFINITY.to_bits()) {
        return Ok(());
    }
    let max_distance = max_finite(values);
    for (index, value) in values.iter_mut().enumerate() {
        if !value.is_finite() || (*value < 0.0 && !is_rounding(*value, max_distance)) {
            return Err(index);
        }
        *value = if *value > 0.0 { *value } else { 0.0 };
    }
    Ok(())
}

/// Requires that each entry of `row` is nonnegative, a rounded zero or infinity.
pub(crate) fn check_row(index: usize, row: Row<'_>) -> Result<()> {
    check_entries(index, row, |_| false)
}

/// Like [`check_row`], but skips the values for which `is_exempt` is true.
pub(super) fn check_entries(index: usize, row: Row<'_>, is_exempt: fn(f64) -> bool) -> Result<()> {
    if are_all_below(row.values, f64::INFINITY.to_bits() + 1) {
        return Ok(());
    }
    let max_distance = max_finite(row.values);
    let is_valid = |value| value >= 0.0 || is_rounding(value, max_distance) || is_exempt(value);
    match row.entries().find(|&(_, value)| !is_valid(value)) {
        Some((column, value)) => Err(invalid_distance_error(value, index, column)),
        None => Ok(()),
    }
}

/// The error for an invalid distance `value` between rows `a` and `b`.
#[cold]
pub(crate) fn invalid_distance_error(value: f64, a: usize, b: usize) -> Error {
    let pair = format!("the distance between rows {a} and {b}");
    Error::InvalidInput(match value {
        _ if value.is_nan() => format!("{pair} is NaN"),
        f64::INFINITY => format!("{pair} is infinity"),
        _ => format!("Negative values in data: {pair} is negative ({value})"),
    })
}
