//! Rows scaled to unit length, for the cosine, angular and correlation distances.

use std::ops::Range;

use super::{Transform, transform_dense, transform_sparse};
use crate::error::{Result, ensure};
use crate::metric::params::PerColumn;
use crate::metric::{Norm, floor_power_of_two};
use crate::parallel::Exec;
use crate::rows::{Row, Rows};
use crate::simd::vectorized;

pub(crate) struct Normalize {
    weights: PerColumn,
    centering: Centering,
}

#[derive(Clone, Copy, PartialEq)]
enum Centering {
    /// No centering. A zero row maps to the unit vector of an extra last column.
    None,
    /// Each row's mean is subtracted. Holds the sum of the weights.
    Explicit(f64),
    /// Rows are divided by their centered norm, but stay sparse. The accumulator centers them.
    Implicit(f64),
}

impl Normalize {
    pub fn cosine(weights: Option<&[f64]>) -> Self {
        Self { weights: PerColumn::weights(weights), centering: Centering::None }
    }

    pub fn correlation(weights: Option<&[f64]>, column_count: usize) -> Self {
        let weights = PerColumn::weights(weights);
        Self { centering: Centering::Explicit(weights.sum(column_count)), weights }
    }

    pub fn sparse_correlation(weights: Option<&[f64]>, column_count: usize) -> Self {
        let weights = PerColumn::weights(weights);
        Self { centering: Centering::Implicit(weights.sum(column_count)), weights }
    }

    pub fn check_not_constant(rows: &Rows<'_>, weights: Option<&[f64]>) -> Result<()> {
        let has_weight = |column: usize| weights.is_none_or(|weights| weights[column] > 0.0);
        let weighted_column_count =
            weights.map_or(rows.width(), |all| (0..all.len()).filter(|&c| has_weight(c)).count());
        let mut buffer = Vec::new();
        for index in 0..rows.len() {
            let row = rows.read(index, &mut buffer);
            let values = row.entries().filter(|entry| has_weight(entry.0)).map(|entry| entry.1);
            let first = values.clone().next().unwrap_or(0.0);
            let varies = values.clone().any(|value| value != first)
                || (first != 0.0 && values.count() < weighted_column_count);
            ensure!(
                varies,
                InvalidInput,
                "row {index} is constant, so its correlation with any other row is NaN"
            );
        }
        Ok(())
    }

    /// Multiplies the values of a row's columns by the roots of their weights.
    fn apply_weights(&self, columns: impl Iterator<Item = usize>, values: &mut [f64]) {
        if let PerColumn::Each(weights) = &self.weights {
            values.iter_mut().zip(columns).for_each(|(value, c)| *value *= weights[c].sqrt());
        }
    }

    /// Subtracts the mean in two passes. The second removes the rounding error of a large mean.
    fn center(&self, values: &mut [f64], weight_sum: f64) {
        for _ in 0..2 {
            let sum = match &self.weights {
                PerColumn::All(_) => sum(values),
                PerColumn::Each(weights) => values.iter().zip(weights).map(|(x, w)| x * w).sum(),
            };
            let mean = sum / weight_sum;
            vectorized!(_ => values.iter_mut().for_each(|value| *value -= mean));
        }
    }

    /// The weighted norm of `row - mean`, computed from the stored entries only.
    fn centered_norm(&self, row: Row<'_>, weight_sum: f64) -> f64 {
        let weight = |column| self.weights.get(column);
        let mean = row.entries().map(|(c, value)| weight(c) * value).sum::<f64>() / weight_sum;
        let implicit_weight = weight_sum - row.entries().map(|entry| weight(entry.0)).sum::<f64>();
        let mut centered: Vec<_> = row.values.iter().map(|value| value - mean).collect();
        self.apply_weights(row.entries().map(|entry| entry.0), &mut centered);
        centered.push(mean * implicit_weight.max(0.0).sqrt());
        Norm::L2.length(centered.as_slice().into())
    }

    fn transform_dense_row(&self, row: Row<'_>, out: &mut [f64]) {
        let (values, last) = out.split_at_mut(row.width);
        row.write_dense(values);
        if let Centering::Explicit(weight_sum) = self.centering {
            self.center(values, weight_sum);
        }
        self.apply_weights(0..row.width, values);
        if !normalize(values) {
            last.fill(1.0);
        }
    }
}

impl Transform for Normalize {
    fn apply(&self, rows: &Rows<'_>, exec: &Exec) -> Result<Rows<'static>> {
        let column_count = rows.width();
        let transform_dense_row = |row: Row<'_>, out: &mut [f64]| {
            self.transform_dense_row(rescale_extreme(row, &mut Vec::new()), out)
        };
        match self.centering {
            Centering::Explicit(_) => {
                transform_dense(rows, column_count, exec, transform_dense_row)
            }
            Centering::None if !rows.is_sparse() => {
                transform_dense(rows, column_count + 1, exec, transform_dense_row)
            }
            Centering::None => transform_sparse(rows, column_count + 1, |row, values| {
                let buffer = &mut Vec::new();
                let row = rescale_extreme(row, buffer);
                let start = values.len();
                values.extend(row.values);
                self.apply_weights(row.entries().map(|entry| entry.0), &mut values[start..]);
                let length = Norm::L2.length(Row { values: &values[start..], ..row });
                match length {
                    0.0 => values.push(1.0),
                    _ => values[start..].iter_mut().for_each(|value| *value /= length),
                }
            }),
            Centering::Implicit(weight_sum) => {
                transform_sparse(rows, column_count, |row, values| {
                    let buffer = &mut Vec::new();
                    let row = rescale_extreme(row, buffer);
                    let length = self.centered_norm(row, weight_sum);
                    values.extend(row.values.iter().map(|value| value / length));
                })
            }
        }
    }

    fn merges_rows(&self) -> bool {
        true
    }

    fn rounding_radius(&self, row: Row<'_>, relative_error: f64) -> f64 {
        match self.centering {
            Centering::None => relative_error,
            // The formula gives half the square of the chord.
            Centering::Implicit(_) => relative_error * relative_error,
            // Centering reduces the row's norm, but not its absolute rounding error.
            Centering::Explicit(_) => {
                let [min, max] = find_extrema(rescale_extreme(row, &mut Vec::new()));
                relative_error
                    * (min.abs().max(max.abs()) / (max - min) * RANGE_IN_STANDARD_DEVIATIONS)
            }
        }
    }
}

/// A row whose largest magnitude is in this range is summed without overflow or underflow.
const SAFE_MAGNITUDES: Range<f64> = 1e-150..1e150;

/// Returns `row`, scaled by a power of two if it is outside [`SAFE_MAGNITUDES`].
fn rescale_extreme<'a>(row: Row<'a>, buffer: &'a mut Vec<f64>) -> Row<'a> {
    let max_magnitude = Norm::LInf.length(row);
    if SAFE_MAGNITUDES.contains(&max_magnitude) {
        return row;
    }
    buffer.extend(row.values.iter().map(|value| value / floor_power_of_two(max_magnitude)));
    Row { values: buffer, ..row }
}

/// The approximate range of a row's values, in standard deviations.
const RANGE_IN_STANDARD_DEVIATIONS: f64 = 8.0;

/// The minimum and maximum of `row`, including implicit zeros.
fn find_extrema(row: Row<'_>) -> [f64; 2] {
    let start = if row.values.len() < row.width { 0.0 } else { row.values[0] };
    let (chunks, tail) = row.values.as_chunks::<8>();
    let mut min = [start; 8];
    let mut max = [start; 8];
    let mut include = |values: &[f64]| {
        for ((min, max), &value) in min.iter_mut().zip(&mut max).zip(values) {
            *min = if value < *min { value } else { *min };
            *max = if value > *max { value } else { *max };
        }
    };
    chunks.iter().for_each(|values| include(values));
    include(tail);
    [min.into_iter().fold(start, f64::min), max.into_iter().fold(start, f64::max)]
}

fn sum(values: &[f64]) -> f64 {
    let (chunks, tail) = values.as_chunks::<8>();
    let mut partial = [0.0; 8];
    for values in chunks {
        partial.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }
    partial.iter().chain(tail).sum()
}

/// Scales `values` to unit norm. Returns false if they are all zero.
fn normalize(values: &mut [f64]) -> bool {
    let length = Norm::L2.length((&*values).into());
    if length > 0.0 {
        vectorized!(_ => values.iter_mut().for_each(|value| *value /= length));
    }
    length > 0.0
}
