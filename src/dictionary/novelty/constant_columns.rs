//! Gammas for the columns that are constant in the training rows.
//!
//! The default kernel ignores such a column, but for a detector any other value in it is novel.
//! The exception is data such as word counts, where normal rows often have a value in a column that
//! no training row had. The Good-Turing estimate of that rate is the fraction of training rows
//! that are the only nonzero one in some column.

use crate::kernel::Builtin;
use crate::rows::Rows;

/// The length scale of a constant column, relative to its value. It is 100 times the rounding
/// error of float32.
const RELATIVE_LENGTH_SCALE: f64 = 1e-5;

/// The length scale of a column of zeros, which has no unit to be relative to.
const ZERO_LENGTH_SCALE: f64 = 1e-12;

/// `gammas` with each 0 replaced by a value that makes any deviation in that column novel, or
/// `None` if that would flag more than the fraction `max_rate` of normal rows.
pub(super) fn include_constant_columns(
    gammas: &[f64],
    rows: &Rows<'_>,
    max_rate: f64,
) -> Option<Builtin> {
    if !gammas.contains(&0.0) {
        return None;
    }
    let nonzero_columns = |row: usize| {
        rows.row(row).entries().filter(|&(_, value)| value != 0.0).map(|(column, _)| column)
    };
    let mut nonzero_counts = vec![0_usize; gammas.len()];
    (0..rows.len()).flat_map(nonzero_columns).for_each(|column| nonzero_counts[column] += 1);
    let is_singleton =
        |&row: &usize| nonzero_columns(row).any(|column| nonzero_counts[column] == 1);
    let singleton_count = (0..rows.len()).filter(is_singleton).count();
    if singleton_count as f64 > max_rate * rows.len() as f64 {
        return None;
    }
    let replace_zero = |(column, &gamma): (usize, &f64)| {
        let length_scale = RELATIVE_LENGTH_SCALE * rows.row(0).get(column).abs();
        if gamma > 0.0 { gamma } else { length_scale.max(ZERO_LENGTH_SCALE).powi(-2) }
    };
    Some(Builtin::rbf_per_column(Vec::from_iter(gammas.iter().enumerate().map(replace_zero))))
}
